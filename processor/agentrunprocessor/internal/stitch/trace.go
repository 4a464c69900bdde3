package stitch

import (
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

type (
	spanID  = [8]byte
	nodeRow = row[spanID, node]
)

// trace is the state of a trace that has an instrumented agent's spans in it.
//
// A span usually comes before its parents, and is passed on at once with what
// can be told of it then. All that a record says is worked out later from the
// whole set of nodes, so it cannot depend on their order, and a run's ending
// amends whatever went out differently.
type trace struct {
	entry *entry
	// origin is that of the spans that we add, and service its service's name.
	origin  *outbox.Origin
	service string
	// moved says that they have changed since they were saved.
	moved bool
	nodes table[spanID, node]
	slots []*slot
	held  []heldSpan
	// settleAt is when held spans go on, and endings are brought up to date.
	settleAt instant
	// expired is set once the trace has been silent for the idle timeout.
	expired bool
	cause   event.Reason

	// These follow from the rest and are not saved.
	shape
	// failedIn has the failed tool spans by their parent, for a wrapper that comes later.
	failedIn map[spanID]*nodeRow
	// counted says that the slots' accounts are at least the true counts.
	counted bool
	// recountAt keeps a long trace from being assembled for every span.
	recountAt instant
}

// node is one span.
type node struct {
	vocabulary.Reading
	parent     spanID
	start, end instant
	// remote says that its parent is in another process.
	remote bool
	// slot is that of the run whose root it is or was, from 1.
	slot int32
	// sent is what it went out as.
	sent verdict
	// taken says that it goes out through the outbox, and so a repeat must not.
	taken bool
	// tallied says that the metrics have it.
	tallied bool

	lineage
	final verdict
	retry bool
}

// mayBeTask is true of an agent too, which is a task unless it is the root.
func (v *node) mayBeTask() bool {
	return v.Kind == vocabulary.KindTask || v.Kind == vocabulary.KindAgent
}

// verdict is what a span is to its run.
type verdict struct {
	// slot is its run's, from 1.
	slot int32
	// entry says that it is a call or a task of that run's record.
	entry bool
	// joined says that it carries the id of a streamed run.
	joined  bool
	id      string
	task    string
	outcome event.Outcome
}

// heldSpan waits for a moment: a root for its totals, or a tool for its task.
type heldSpan struct {
	span   ptrace.Span
	origin *outbox.Origin
	// saved is the span's stripped form, if state is saved.
	saved []byte
}

func newTrace(e *entry) *trace { return &trace{entry: e} }

func (t *trace) code(c *codec) {
	t.moved = t.moved || c.whole
	if c.flags(&t.moved); t.moved {
		c.origin(&t.origin)
		text(c, &t.service)
		t.moved = false
	}
	c.instant(&t.settleAt)
	c.flags(&t.expired)
	text(c, &t.cause)
	list(c, &t.slots, func(c *codec, s **slot) { optional(c, s, codeSlot) })
	list(c, &t.held, func(c *codec, h *heldSpan) { c.bytes(&h.saved) })
	t.nodes.code(c, codeNode)
}

func codeSlot(c *codec, s *slot) {
	s.code(c)
	number(c, &s.number)
	c.fixed(s.anchor[:])
	c.fixed(s.root[:])
	text(c, &s.joins.tenant)
	text(c, &s.joins.id)
	c.bits(&s.signature)
	c.flags(&s.firm, &s.evident, &s.merged, &s.hadRoot)
}

func codeNode(c *codec, id *spanID, n *node) {
	c.fixed(id[:])
	c.fixed(n.parent[:])
	c.instant(&n.start)
	c.instant(&n.end)
	number(c, &n.Kind)
	number(c, &n.slot)
	number(c, &n.sent.slot)
	choice(c, &n.State, event.States)
	sameID := n.sent.id == n.ID
	c.flags(&n.sent.entry, &n.taken, &n.tallied, &sameID, &n.In.Known, &n.Out.Known, &n.remote, &n.sent.joined, &n.Scheduled)
	text(c, &n.ErrorType)
	if n.Kind == vocabulary.KindNone {
		return
	}
	for _, s := range [...]*string{&n.Name, &n.ID, &n.InTask, &n.Agent, &n.Worker, &n.Conversation, &n.sent.task} {
		text(c, s)
	}
	if sameID {
		n.sent.id = n.ID
	} else {
		text(c, &n.sent.id)
	}
	choice(c, &n.Outcome, event.Outcomes)
	choice(c, &n.sent.outcome, event.Outcomes)
	text(c, &n.Reason)
	c.bits(&n.Arguments)
	number(c, &n.In.N)
	number(c, &n.Out.N)
}

func (t *trace) restore(*Engine) {
	for _, s := range t.slots {
		t.identify(s)
	}
	for _, n := range t.nodes.rows {
		t.note(n)
	}
	for i := range t.held {
		t.held[i].origin, t.held[i].span = outbox.DecodeSpan(t.held[i].saved)
	}
}

func (t *trace) phase() phase {
	if t.settleAt != 0 {
		return phaseOpen
	}
	for _, s := range t.slots {
		// What was taken for a root may have turned out to be under one that is still to come.
		ended := s.hasEnded() && (s.root != spanID{} || t.expired)
		if s.evident && !ended && !s.merged && (s.joins == key{} || s.spans > 0) {
			return phaseOpen
		}
	}
	return phaseFinished
}

func (t *trace) size() int {
	const slotBytes, nodeBytes, heldBytes = 900, 550, 2000
	return slotBytes*len(t.slots) + nodeBytes*len(t.nodes.rows) + heldBytes*len(t.held)
}

func (*trace) marks() marks          { return marks{} }
func (*trace) connected() bool       { return false }
func (t *trace) due(*Engine) instant { return t.settleAt }

func (t *trace) tick(g *Engine) {
	if t.settleAt <= g.now {
		t.hurry(g)
	}
}

func (t *trace) hurry(g *Engine) {
	if t.settleAt != 0 {
		g.settle(t)
	}
}

func (t *trace) expire(g *Engine, reason event.Reason) {
	t.expired, t.cause = true, reason
	g.settle(t)
}

// cost is a generous measure of the time that assembling the trace takes.
func (t *trace) cost() time.Duration { return time.Duration(len(t.nodes.rows)) * 20 * time.Microsecond }

func (g *Engine) settleSoon(t *trace) {
	if t.settleAt == 0 {
		t.settleAt = g.now.plus(g.settings.Wait + t.cost())
	}
}
