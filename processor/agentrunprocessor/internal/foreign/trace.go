package foreign

import (
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/registry"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/snapshot"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// maxInspected bounds the nodes that are looked through for each span.
const maxInspected = 256

// trace is the state of a trace that has an instrumented agent's spans in it.
type trace struct {
	engine *Engine
	entry  *entry
	// origin is that of the spans that we add, and service its service's name.
	origin  outbox.Origin
	service string
	nodes   nodeTable
	runs    []*run
	held    []heldSpan
	// settleAt is when held spans go on, and endings are brought up to date.
	settleAt instant.Time
	// expired is set once we have stopped waiting for more spans, for the reason given.
	expired       bool
	expiredReason event.Reason
	// movedTo is the earlier trace that has all of this one's spans, because they
	// resume the run with the root resumes.
	movedTo [16]byte
	resumes spanID
	// traits and callers have what the nodes point to, as far as those have been encoded.
	traits  snapshot.Shared[vocabulary.Traits]
	callers snapshot.Shared[vocabulary.Caller]

	// The rest follows from the above, and is not saved.
	// lastCaller is that of the last span that named one.
	lastCaller *vocabulary.Caller
	tree
	// troubleUnder has the tool spans that did not succeed by their parent, for a
	// wrapper that comes later. rulesMetUnder has the ParentRules likewise.
	troubleUnder  map[spanID]*nodeRow
	rulesMetUnder map[spanID][]uint64
	// waited has the last few spans that ended with a wait.
	waited []*nodeRow
	// oldestModel is the model call that started first, and newestModel the last to end.
	oldestModel, newestModel *nodeRow
	// offersStale says that the resumeIndex must look at the trace again.
	offersStale bool
	// assembledNodes is the number of nodes at the last assembly.
	assembledNodes int
	// estimated says that the runs' accounts are at least their true counts.
	estimated bool
	// assembleAfter keeps a long trace from being assembled for every span.
	assembleAfter instant.Time
}

// heldSpan waits for a moment: a root for its totals, or a tool for its task.
type heldSpan struct {
	span   ptrace.Span
	origin outbox.Origin
	// saved is the span's stripped form, if state is saved.
	saved []byte
}

// Restore implements registry.State.
func (t *trace) Restore() {
	for _, r := range t.runs {
		t.identify(r)
	}
	for _, n := range t.nodes.Rows() {
		t.index(n)
	}
	for i := range t.held {
		t.held[i].origin, t.held[i].span = outbox.DecodeSpan(t.held[i].saved)
	}
}

// Phase implements registry.State.
func (t *trace) Phase() registry.Phase {
	if t.settleAt != 0 {
		return registry.PhaseOpen
	}
	phase := registry.PhaseFinished
	for _, r := range t.runs {
		// What was taken for a root may have turned out to be under one that is still to come.
		ended := r.hasEnded() && ((r.hasRoot() && !r.resuming) || t.expired)
		if r.hasAgent && !ended && !r.merged && (!r.isJoined() || r.Spans > 0) {
			return registry.PhaseOpen
		}
		if r.waiting && !r.merged {
			phase = registry.PhaseWaiting
		}
	}
	return phase
}

// Timeout implements registry.State.
func (t *trace) Timeout(phase registry.Phase) time.Duration {
	return t.engine.settings.Limits.Timeout(phase)
}

// Size implements registry.State.
func (t *trace) Size() int {
	const runBytes, nodeBytes, heldBytes = 1400, 600, 2000
	return runBytes*len(t.runs) + nodeBytes*t.nodes.Len() + heldBytes*len(t.held)
}

// Connected implements registry.State.
func (*trace) Connected() bool { return false }

// Due implements registry.State.
func (t *trace) Due() instant.Time { return t.settleAt }

// Tick implements registry.State.
func (t *trace) Tick() {
	if t.settleAt <= t.engine.Now() {
		t.Flush()
	}
}

// Flush implements registry.State.
func (t *trace) Flush() {
	if t.settleAt != 0 {
		t.settle()
	}
}

// Expire implements registry.State.
func (t *trace) Expire(reason event.Reason) {
	t.expired, t.expiredReason = true, reason
	t.settle()
}

// assemblyTime is a generous measure of the time that assembling the trace takes.
func (t *trace) assemblyTime() time.Duration {
	return time.Duration(t.nodes.Len()) * 20 * time.Microsecond
}

func (t *trace) settleSoon() {
	if t.settleAt == 0 {
		t.settleAt = t.engine.Now().Add(t.engine.settings.Limits.Wait + t.assemblyTime())
	}
}
