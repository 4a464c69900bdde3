package stitch

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// Arrival is another producer's span.
type Arrival struct {
	Resource ptrace.ResourceSpans
	Scope    ptrace.ScopeSpans
	Span     ptrace.Span
	Reading  vocabulary.Reading

	trace  *trace
	node   *nodeRow
	repeat bool
}

// missingSpan stands for the parent of a span that would close a cycle.
var missingSpan = spanID([]byte("no span."))

// maxHolding bounds the traces that hold a span. Past it, the oldest go on early.
const maxHolding = 1024

// Tracks reports whether a trace has an agent's spans in it.
func (g *Engine) Tracks(tenant string, id pcommon.TraceID) bool {
	return g.entries[key{tenant: tenant, trace: id}] != nil
}

// Learn adds a span to its trace. Spans that came together are all learned
// before any is passed to Annotate, since they may be each other's parents.
func (g *Engine) Learn(tenant string, a *Arrival) {
	k := key{tenant: tenant, trace: a.Span.TraceID()}
	e := g.entries[k]
	if e == nil {
		e = g.create(k)
	}
	t, _ := g.touch(e).(*trace)
	e.heard = g.now
	if a.trace, a.node = t, t.nodes.find(a.Span.SpanID()); a.node != nil {
		a.repeat = true
		return
	}
	start, end := at(a.Span.StartTimestamp().AsTime()), at(a.Span.EndTimestamp().AsTime())
	if start <= 0 || start > end {
		start = end
	}
	if !t.hasRoom(g.settings.MaxRunItems, a.Reading.Kind, start, end) {
		g.drop(CauseRunTooLarge)
		return
	}
	if t.origin == nil || a.Reading.Kind == vocabulary.KindAgent {
		t.origin, t.service = g.serviceOf(a.Resource)
		t.moved = true
	}
	const parentIsRemote = 0x300
	a.node = t.nodes.adopt(a.Span.SpanID(), g.newNode())
	v := &a.node.value
	v.Reading, v.parent, v.remote = a.Reading, a.Span.ParentSpanID(), a.Span.Flags()&parentIsRemote == parentIsRemote
	v.start, v.end = start, end
	if v.Kind == vocabulary.KindNone {
		if v.State = event.StateCompleted; a.Span.Status().Code() == ptrace.StatusCodeError {
			v.State = event.StateFailed
		}
	}
	if t.isUnder(a.node, a.node) {
		v.parent = missingSpan
	}
	t.note(a.node)
}

// hasRoom favours the spans that may be a run's root, which comes last and ends it.
func (t *trace) hasRoom(maxItems int, kind vocabulary.Kind, start, end instant) bool {
	if kind == vocabulary.KindAgent {
		maxItems *= 2
	}
	if len(t.nodes.rows) >= maxItems {
		return false
	}
	if len(t.slots) < maxSlots {
		return true
	}
	// The runs so far may be the sub-agents of one that is around them.
	first := &t.nodes.find(t.slots[0].anchor).value
	return start <= first.start && first.end <= end
}

// maxSpareNodes bounds the nodes that are kept from packed traces for new ones.
// They are most of what a span would otherwise allocate.
const maxSpareNodes = 16384

func (g *Engine) newNode() *nodeRow {
	last := len(g.spareNodes) - 1
	if last < 0 {
		return new(nodeRow)
	}
	n := g.spareNodes[last]
	g.spareNodes = g.spareNodes[:last]
	return n
}

func (g *Engine) recycle(t *trace) {
	for _, n := range t.nodes.rows[:min(len(t.nodes.rows), maxSpareNodes-len(g.spareNodes))] {
		*n = nodeRow{}
		g.spareNodes = append(g.spareNodes, n)
	}
}

// serviceOf returns the origin for the spans that we add to a service's traces.
func (g *Engine) serviceOf(resource ptrace.ResourceSpans) (*outbox.Origin, string) {
	if g.last.resource != resource {
		service := pcommon.NewResource()
		vocabulary.KeepService(resource.Resource(), service)
		g.last.resource, g.last.service, g.last.name = resource, g.origins.of(service), ""
		if name, ok := service.Attributes().Get("service.name"); ok {
			g.last.name = name.AsString()
		}
	}
	return g.last.service, g.last.name
}

// lastOrigins saves copying a resource for each span of a batch.
type lastOrigins struct {
	resource ptrace.ResourceSpans
	service  *outbox.Origin
	name     string
	scope    ptrace.ScopeSpans
	whole    *outbox.Origin
}

// Annotate adds to a learned span what is known of it, and reports whether the
// engine has taken it out of its batch, leaving an empty span.
func (g *Engine) Annotate(a *Arrival) (taken bool) {
	t, n := a.trace, a.node
	switch {
	case n == nil:
		g.markTooLarge(t)
		return false
	case a.repeat && n.value.taken:
		ptrace.NewSpan().MoveTo(a.Span)
		return true
	case a.repeat:
		g.mark(t, n, a.Span)
		return false
	}
	t.reshape()
	root := t.rootOf(n)
	if root != nil || t.expired || len(t.roots) > 0 || slices.ContainsFunc(t.slots, (*slot).hasEnded) {
		g.settleSoon(t)
	}
	if n.value.Kind <= vocabulary.KindGroup && (root != n || !slices.ContainsFunc(t.slots, (*slot).awaitsRoot)) {
		return false
	}
	s := g.admit(t, n)
	switch {
	case root == n:
		g.hold(t, a)
	case n.value.InTask != "" && t.namedTask(n) == nil:
		g.hold(t, a)
	case t.lostTask(n) != nil:
		// Its parent may yet turn out to be under the task, unless that is known.
		if g.hold(t, a); n.value.parent == (spanID{}) || t.nodes.find(n.value.parent) != nil {
			last := len(t.held) - 1
			g.release(t, t.held[last])
			t.held = t.held[:last]
		}
	default:
		g.pass(t, s, n, a.Span)
	}
	return n.value.taken
}

// markTooLarge gives every run of a trace the gap, since a span that was not
// learned may be of any of them.
func (g *Engine) markTooLarge(t *trace) {
	for _, s := range t.slots {
		gaps := len(s.gaps)
		if s.addGap(event.GapRunTooLarge); len(s.gaps) > gaps && s.hasEnded() {
			g.settleSoon(t)
		}
	}
}

// admit finds a new node's slot, and adds the most that the node can add to its
// account. That is cheap, and tells when the exact count is worth taking.
func (g *Engine) admit(t *trace, n *nodeRow) *slot {
	v, s := &n.value, t.slotOf(n)
	if s.anchor == n.key {
		g.findJoin(t, s, []*nodeRow{n})
	}
	if s.joins != (key{}) {
		g.settleSoon(t)
	}
	s.evident = s.evident || (v.Kind > vocabulary.KindGroup && v.Kind != vocabulary.KindModel)
	if !g.budgeted {
		return s
	}
	if v.Kind == vocabulary.KindTool {
		s.calls++
		if t.failedIn != nil {
			s.retries += 2 // It may be a retry, and may make one of a call that came before it.
		}
	} else {
		s.tokens = s.tokens.plus(v.usage())
	}
	s.first, s.last = earliest(s.first, v.start), max(s.last, v.end)
	s.worked, s.timed = s.first.until(s.last), true
	if len(g.counting) == 0 || g.counting[len(g.counting)-1] != t {
		g.counting = append(g.counting, t)
	}
	if s.anchor == n.key || (s.labels.Agent == "" && v.Agent != "") {
		t.counted = false
	}
	return s
}

// countArrivals checks the budgets of the traces that got spans in this call.
func (g *Engine) countArrivals() {
	for _, t := range g.counting {
		switch {
		case t.counted && !slices.ContainsFunc(t.slots, func(s *slot) bool { return s.joins != key{} || g.mayCross(&s.ledger) }):
		case t.recountAt > g.now && len(t.nodes.rows) > maxInspected:
			g.settleSoon(t)
		default:
			g.assemble(t)
			t.recountAt = g.now.plus(t.cost())
		}
	}
	clear(g.counting)
	g.counting, g.last = g.counting[:0], lastOrigins{}
	for len(g.holding) > maxHolding {
		if e := g.holding[0]; e.state != nil && e.state.due(g) != 0 {
			g.touch(e).hurry(g)
		}
		g.holding[0], g.holding = nil, g.holding[1:]
	}
}
