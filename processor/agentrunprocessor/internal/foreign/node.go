package foreign

import (
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/snapshot"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

type (
	spanID  = [8]byte
	nodeRow = snapshot.Row[spanID, node]
	// runNumber counts the runs of a trace from 1.
	runNumber = int32
)

// node is one span.
//
// Nodes are most of what is allocated and of what the garbage collector has to scan, so
// a row is kept to 256 bytes: it shares its Traits and Caller, and has its Spending and
// findings apart.
type node struct {
	vocabulary.Reading
	parent     spanID
	start, end instant.Time
	// resumes is set on a span of a later trace: it is the root of the run that it resumes.
	resumes spanID
	// sent is the role that it went out with.
	sent role
	// rootOf is the number of the run whose root it is or was, or 0.
	rootOf runNumber
	// remoteParent says that its parent is in another process.
	remoteParent bool
	// taken says that it goes out through the outbox, and so a repeat must not.
	taken bool
	// inMetrics says that the metrics have counted it.
	inMetrics bool

	// The rest is worked out from the whole tree, and is not saved.
	ancestry
	*findings
}

// findings are what assembling its trace tells of a node. Nothing else changes them.
type findings struct {
	lastSteps
	final   role
	isRetry bool
}

// noFindings are those of every node that has not been assembled.
var noFindings findings

// isStep reports whether the span is an agent, a task, a tool or a model call. The
// others only tell how those hang together.
func (v *node) isStep() bool { return v.Kind > vocabulary.KindGroup }

// showsAgent reports whether the span is more than a model call by itself.
func (v *node) showsAgent() bool { return v.isStep() && (v.Kind != vocabulary.KindModel || v.InAgent) }

// mayBeTask is true of an agent too, which is a task unless it is the root.
func (v *node) mayBeTask() bool {
	return v.Kind == vocabulary.KindTask || v.Kind == vocabulary.KindAgent
}

// role is what a span is to its run.
type role struct {
	// run is its run's number, or 0.
	run runNumber
	// listed says that it is a call, a task or a model call in that run's record.
	listed bool
	// joined says that it carries the id of a streamed run.
	joined bool
	id     string
	task   string
	// outcome is that of a call or a model call.
	outcome event.Outcome
	// taskEnding is nil unless it is a task. It is replaced, never changed.
	taskEnding *taskEnding
}

type taskEnding struct {
	state  event.State
	reason event.Reason
}

// ended returns how a task ended, and nothing for any other span.
func (r *role) ended() taskEnding {
	if r.taskEnding == nil {
		return taskEnding{}
	}
	return *r.taskEnding
}

// nodeTable has a trace's nodes.
type nodeTable struct{ snapshot.Table[spanID, node] }

// Find returns the node with an id, or nil. No node has the zero id, which stands for none.
func (t *nodeTable) Find(id spanID) *nodeRow {
	if id == (spanID{}) {
		return nil
	}
	return t.Table.Find(id)
}
