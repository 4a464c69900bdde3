package foreign

import (
	"encoding/hex"
	"slices"
	"strconv"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// maxRuns bounds the runs of one trace.
const maxRuns = 1024

// run is one run of a trace.
type run struct {
	ledger.Ledger
	number runNumber
	// root is zero until the run's root has come. firstSpan is the first that came.
	root, firstSpan spanID
	// streamedRun is the streamed run that these spans also describe, if any. The
	// match is a guess until confirmed is set.
	streamedRun control.RunKey
	confirmed   bool
	// hasAgent says that there is more here than a model call.
	hasAgent bool
	// endingHash sums up what its last ending stated. It is 0 before the first.
	endingHash uint64
	// endedWithRoot says that one of its endings was that of a root.
	endedWithRoot bool
	// waiting says that its last ending was a wait, and resuming that it has gone on
	// since, in a part whose root has not come.
	waiting, resuming bool
	// merged says that its record was withdrawn in favour of another.
	merged bool

	// The rest is set when the trace is assembled, and is not saved.
	members []*nodeRow
	// parts has the root, and then the root of each part that came after a wait.
	parts  []*nodeRow
	ending ending
	// totals are the agents and tasks whose usage counts, since no model call under them has any.
	totals []*nodeRow
	// withdrawn has the ids of the spans that went out as this run's and are not.
	// successor is a run that they belong to.
	withdrawn  []string
	successor  *run
	start, end instant.Time
	doubtful   []ledger.DoubtfulTask
}

func (r *run) hasEnded() bool   { return r.endingHash != 0 }
func (r *run) hasRoot() bool    { return r.root != spanID{} }
func (r *run) awaitsRoot() bool { return r.hasAgent && !r.hasRoot() }
func (r *run) isJoined() bool   { return r.streamedRun != control.RunKey{} }

// runNumbered returns the run with a number, which must not be 0.
func (t *trace) runNumbered(number runNumber) *run { return t.runs[number-1] }

func (t *trace) newRun() *run {
	return &run{Ledger: ledger.New(&t.engine.ledgers, t.entry.Key.Tenant, "")}
}

func (t *trace) addRun(firstSpan spanID) *run {
	r := t.newRun()
	r.number, r.firstSpan = runNumber(len(t.runs)+1), firstSpan //nolint:gosec // maxRuns bounds it.
	t.runs = append(t.runs, r)
	t.identify(r)
	return r
}

// identify gives a run its id. The first is known by its trace, since that is all
// that its earliest spans tell.
func (t *trace) identify(r *run) {
	r.Trace.ID, r.Origin = t.entry.Key.TraceID, t.origin
	r.RunID = hex.EncodeToString(r.Trace.ID[:])
	if r.number > 1 {
		r.RunID += "-" + strconv.Itoa(int(r.number))
	}
}

// runOf returns a node's run. A root adopts the run that the spans under it were
// given before it came.
func (t *trace) runOf(n *nodeRow) *run {
	root := t.rootOf(n)
	if root != nil && root.Value.rootOf > 0 {
		if r := t.runNumbered(root.Value.rootOf); r.root == root.Key && (!r.merged || r.confirmed) {
			return r
		}
	}
	t.unclaimed = slices.DeleteFunc(append(t.unclaimed, t.runs[t.checkedRuns:]...), t.hasFinalRoot)
	t.checkedRuns = len(t.runs)
	var r *run
	if i := slices.IndexFunc(t.unclaimed, func(r *run) bool { return t.mayAdopt(root, r) }); i >= 0 {
		r = t.unclaimed[i]
	} else {
		r = t.addRun(n.Key)
	}
	r.root = spanID{}
	if root != nil {
		r.root, t.nodes.Change(root).rootOf = root.Key, r.number
	}
	return r
}

// mayAdopt reports whether r can stand for the run with a root, which may be nil.
func (t *trace) mayAdopt(root *nodeRow, r *run) bool {
	if r.merged && !r.confirmed {
		return false
	}
	if !r.hasRoot() {
		return root == nil || t.rootOf(t.nodes.Find(r.firstSpan)) == root
	}
	old := t.nodes.Find(r.root)
	if t.rootOf(old) == old && old.Value.Kind != vocabulary.KindAgent {
		// An outermost span stood in, and the agent's own may have come since.
		old = t.nodes.Find(r.firstSpan)
	}
	return t.rootOf(old) == root
}

// hasFinalRoot reports whether a run's root is an outermost agent, which no other can replace.
func (t *trace) hasFinalRoot(r *run) bool {
	root := t.nodes.Find(r.root)
	return root != nil && t.ancestryOf(root).root == root
}
