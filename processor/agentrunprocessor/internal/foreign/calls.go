package foreign

import (
	"cmp"
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// endedTogether is how far apart the ends of spans that were ended at once may be.
// Some SDKs give each span a clock of its own, which starts at a whole millisecond.
const endedTogether = 5 * time.Millisecond

// outcomeOfUnseenCall is for a call that waited and has no later span. It may have
// been refused, or have run in a trace that we could not tie to its run.
var outcomeOfUnseenCall = lifecycle.OpenCall{EventsMissed: true}.OutcomeAtEnd(event.StateInterrupted)

func (v *node) isCall() bool { return v.Kind == vocabulary.KindTool && v.final.listed }

// callMatcher finds the tool spans that stand for one call: those that are nested
// or overlap, and the one that waited for an approval with the one that then ran.
type callMatcher struct {
	newestByID map[string]*nodeRow
	waiting    []*nodeRow
}

// assignCalls lists a run's calls, and gives each its outcome.
func (t *trace) assignCalls(r *run, root *nodeRow) {
	matcher := callMatcher{newestByID: make(map[string]*nodeRow, len(r.members)/2)}
	for _, n := range r.members {
		if n.Value.Kind == vocabulary.KindTool {
			t.assignCall(&matcher, n, cmp.Or(n.Value.part, root))
		}
	}
	var leftBehind []*node
	for _, n := range r.members {
		if v := &n.Value; v.isCall() && v.final.outcome == event.OutcomeWaiting && !t.stillWaits(r, n, root) {
			leftBehind = append(leftBehind, v)
		}
	}
	if len(leftBehind) == 0 {
		return
	}
	// Their spans may have no ids, so it takes a refusal for each to know of any.
	outcome := outcomeOfUnseenCall
	if r.countRefusals() >= len(leftBehind) {
		outcome, _ = lifecycle.Refusal(event.DecisionDenied)
	}
	for _, v := range leftBehind {
		v.final.outcome = outcome
	}
}

// countRefusals counts the calls that the run's models asked for, and were then told were refused.
func (r *run) countRefusals() (refusals int) {
	unanswered := map[uint64]bool{}
	for _, n := range r.members {
		for _, call := range n.Value.RefusedCalls {
			if unanswered[call] {
				refusals++
				delete(unanswered, call)
			}
		}
		for _, call := range n.Value.RequestedCalls {
			unanswered[call] = true
		}
	}
	return refusals
}

// assignCall lists a tool span as a call, or makes it part of the call that another
// span stands for. part is the root of the part of the run that it is in, or nil.
func (t *trace) assignCall(m *callMatcher, n, part *nodeRow) {
	v, outer := &n.Value, n
	for next := t.wrapper(n); next != nil; next = t.wrapper(next) {
		outer = next
	}
	outcome := outcomeWithin(v, part)
	if outer == n {
		if i := slices.IndexFunc(m.waiting, func(waited *nodeRow) bool { return v.goesOnFrom(&waited.Value) }); i >= 0 {
			outcome = outcomeAfter(&m.waiting[i].Value, outcome)
			m.waiting[i].Value.final.listed = false
			m.waiting = slices.Delete(m.waiting, i, i+1)
		} else if other := m.newestByID[v.ID]; other != nil && other.Value.Name == v.Name && v.start < other.Value.end {
			outer = other
		}
	}
	call := &outer.Value.final
	waited := call.outcome == event.OutcomeWaiting
	call.outcome = lessSuccessful(call.outcome, outcome)
	if !waited && call.outcome == event.OutcomeWaiting && len(m.waiting) < maxInspected {
		m.waiting = append(m.waiting, outer)
	}
	if outer == n {
		v.final.listed = true
		if v.ID != "" {
			m.newestByID[v.ID] = n
		}
	}
}

// outcomeWithin is a tool span's outcome, given what the root above it says.
func outcomeWithin(tool *node, root *nodeRow) event.Outcome {
	switch {
	case root != nil && slices.Contains(root.Value.RequestedCalls, vocabulary.CallKey(tool.ID)) && tool.Outcome != event.OutcomeFailed:
		return event.OutcomeWaiting
	case tool.Outcome == event.OutcomeSucceeded && mayBeCutOff(tool, root):
		return event.OutcomeUnknown
	}
	return tool.Outcome
}

// mayBeCutOff reports whether a tool span may have ended only because its producer
// gave up, which ends open spans with no word of how they went.
func mayBeCutOff(tool *node, root *nodeRow) bool {
	if tool.ResultBytes.Known() || tool.Explicit {
		return false
	}
	if step := tool.owner; step != nil && step.Value.Kind == vocabulary.KindModel && step.Value.State == event.StateCancelled {
		return true
	}
	return root != nil && root.Value.State == event.StateCancelled && tool.end.Add(endedTogether) >= root.Value.end
}

// bySuccess orders outcomes from the most successful to the least.
var bySuccess = []event.Outcome{
	event.OutcomeSucceeded, event.OutcomeReturned, event.OutcomeUnknown, event.OutcomeFailed,
	event.OutcomeNotRun, event.OutcomeDenied, event.OutcomeWaiting,
}

// lessSuccessful returns the outcome of a call that two spans tell of. The first may be empty.
func lessSuccessful(a, b event.Outcome) event.Outcome {
	if slices.Index(bySuccess, a) > slices.Index(bySuccess, b) {
		return a
	}
	return b
}

// goesOnFrom reports whether a tool span is that of a call which had waited.
func (v *node) goesOnFrom(waited *node) bool {
	if v.ID != "" && waited.ID != "" {
		return v.ID == waited.ID
	}
	if v.start < waited.start || v.Arguments != waited.Arguments || (v.Outcome == event.OutcomeWaiting && v.part == waited.part) {
		return false
	}
	// OpenLLMetry has no name for a tool that threw, as one does that asks for an answer.
	return v.Name == waited.Name || (waited.ToolDecides && v.Arguments != 0)
}

// outcomeAfter returns what a call's result means after its wait.
func outcomeAfter(waited *node, reported event.Outcome) event.Outcome {
	if waited.ToolDecides {
		return lifecycle.OutcomeOfResult(reported, event.DecisionAnswered)
	}
	return reported
}

// stillWaits reports whether the run has yet to go on from a call that waited.
func (t *trace) stillWaits(r *run, call, root *nodeRow) bool {
	switch {
	case root == nil:
		return true
	case cmp.Or(call.Value.part, root) != r.lastPart():
		return false
	}
	// Within one root, the call's agent may have been run again.
	task := t.taskAbove(call, root)
	if task == nil || task.Value.Kind != vocabulary.KindAgent {
		return true
	}
	namesakes := t.named[task.Value.ID]
	return len(namesakes) == 0 || !sameOwnerAndLater(namesakes[len(namesakes)-1], task)
}

func sameOwnerAndLater(a, b *nodeRow) bool {
	return a != b && a.Value.owner == b.Value.owner && a.Value.start >= b.Value.end
}

func (t *trace) countCalls(r *run, root *nodeRow) {
	callIDs, ofTasks := make(idUses, len(r.members)/2), map[*nodeRow]*ledger.Outcomes{}
	for _, n := range r.members {
		v := &n.Value
		if !v.isCall() {
			continue
		}
		v.final.id = callIDs.unique(localID(n))
		call := &ledger.Call{Name: v.Name, Task: v.final.task, Arguments: v.Arguments, Ended: v.end}
		v.isRetry = r.AddCall(call, v.start)
		v.isRetry = r.AddArguments(call) || v.isRetry
		task := t.taskAbove(n, root)
		doubtful := task != nil && task.Value.final.ended().state == event.StateCompleted && ledger.IsTrouble(v.final.outcome)
		if doubtful && ofTasks[task] == nil && len(r.doubtful) < ledger.MaxDoubtfulTasks {
			ofTasks[task] = new(ledger.Outcomes)
			r.doubtful = append(r.doubtful, ledger.DoubtfulTask{Name: task.Value.Name, Calls: ofTasks[task]})
		}
		r.SetOutcome(call, v.final.outcome, ofTasks[task])
	}
}
