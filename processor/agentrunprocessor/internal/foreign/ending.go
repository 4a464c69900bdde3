package foreign

import (
	"cmp"
	"slices"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// Many frameworks leave an agent's span OK whatever happened in it. Unless the span
// says more, the agent ended as its last step did.

// lastSteps is the end of the work that is directly under a root, an agent or a
// task. What is under one of its model spans counts as its own.
type lastSteps struct {
	// These are the model call, the group and the other step that ended last.
	lastModel, lastGroup, lastOther *nodeRow
	// answered says that one of its model calls shows an answer.
	answered bool
	// waitingCall is a call at any depth under it that still waits.
	waitingCall *nodeRow
}

// ending is how a root, an agent or a task ended.
type ending struct {
	vocabulary.Ending
	// inferred says that it was taken from a step, and not from the span itself.
	inferred bool
	// replied says that the last step was a model's answer.
	replied bool
	// callsNotRun says that the last step was a model that asked for tools.
	callsNotRun bool
}

// findLastSteps tells every span what ended last under it.
func (t *trace) findLastSteps() {
	for _, n := range t.nodes.Rows() {
		v := &n.Value
		if !v.mayBeLastStep() || t.ancestryOf(n).part == n {
			continue
		}
		owner := v.owner
		for owner != nil && owner.Value.Kind == vocabulary.KindModel {
			owner = owner.Value.owner
		}
		if owner == nil {
			owner = t.rootOf(n)
		}
		switch {
		case owner == nil, owner == n:
		case v.Kind == vocabulary.KindModel:
			owner.Value.lastModel = lastToEnd(owner.Value.lastModel, n)
			owner.Value.answered = owner.Value.answered || v.showsAnswer()
		case v.Kind == vocabulary.KindGroup:
			owner.Value.lastGroup = lastToEnd(owner.Value.lastGroup, n)
		default:
			owner.Value.lastOther = lastToEnd(owner.Value.lastOther, n)
		}
	}
}

// mayBeLastStep is true of a group only if it tells something, as a graph's node
// does that failed or paused.
func (v *node) mayBeLastStep() bool {
	if v.Kind == vocabulary.KindGroup {
		return v.State != event.StateCompleted || (v.Explicit && v.Word == "")
	}
	return v.isStep()
}

func (v *node) showsAnswer() bool { return v.Explicit || v.Usage.Tokens().Known() }

// lastToEnd takes a first node that may be nil.
func lastToEnd(a, b *nodeRow) *nodeRow {
	if a != nil && cmp.Or(cmp.Compare(a.Value.end, b.Value.end), byStart(a, b)) > 0 {
		return a
	}
	return b
}

// lastStep returns the step that the work ended with, or nil.
func (s *lastSteps) lastStep() *nodeRow {
	step := s.lastOther
	// A group says more than the step in it with which it ended.
	if group := s.lastGroup; group != nil {
		if step == nil || lastToEnd(step, group) == group || (within(step, group) && group.Value.end.Add(endedTogether) >= step.Value.end) {
			step = group
		}
	}
	if s.lastModel == nil || step == nil {
		return cmp.Or(step, s.lastModel)
	}
	// A tool may end before the span of the model that asked for it does.
	if model, other := &s.lastModel.Value, &step.Value; other.end < model.end && other.start <= model.start && other.owner != s.lastModel {
		return s.lastModel
	}
	return step
}

func unknownEnding(word string) ending {
	return ending{Ending: vocabulary.Ending{State: event.StateInterrupted, Reason: event.ReasonUnknownEnding, Word: word}, inferred: true}
}

func awaiting(reason event.Reason) ending {
	return ending{Ending: vocabulary.Ending{State: event.StateAwaitingInput, Reason: reason}, inferred: true}
}

// ending returns how a root, an agent or a task ended.
func (v *node) ending() ending {
	own := ending{Ending: v.Ending}
	switch {
	case own.State != event.StateCompleted:
		return own
	case v.waitingCall != nil:
		return awaiting(cmp.Or(v.waitingCall.Value.Reason, event.ReasonApproval))
	}
	step := v.lastStep()
	// A finish reason is that of the last call that finished. The AI SDK leaves it on
	// the root when the next call fails.
	staleReason := own.Word != "" && step != nil && step.Value.Kind != vocabulary.KindTool && step.Value.State == event.StateFailed
	if step == nil || (own.Explicit && !staleReason) {
		own.replied = own.Word != "" && own.Reason == ""
		return own
	}
	var last ending
	switch step.Value.Kind {
	case vocabulary.KindModel:
		last = v.endingOfLastModel()
	case vocabulary.KindTool:
		last = v.endingAfterLastTool()
	case vocabulary.KindGroup:
		last.Ending = step.Value.Ending
	default:
		last = step.Value.ending()
	}
	last.inferred = last.State != event.StateCompleted
	return last
}

func (s *lastSteps) endingOfLastModel() ending {
	model := &s.lastModel.Value
	last := ending{Ending: model.Ending}
	switch {
	case last.State != event.StateCompleted:
	case s.answered && !model.showsAnswer():
		return unknownEnding("")
	case last.Reason == event.ReasonStoppedAfterTools:
		last.callsNotRun = true
	default:
		last.replied = true
	}
	return last
}

func (s *lastSteps) endingAfterLastTool() ending {
	completed := ending{Ending: vocabulary.Ending{State: event.StateCompleted}}
	tool := &s.lastOther.Value
	// Without model spans, the answer that followed the call cannot be seen. A call
	// that waited was followed by the next part of the run.
	if s.lastModel == nil || tool.Outcome == event.OutcomeWaiting {
		return completed
	}
	switch model := &s.lastModel.Value; {
	case model.State != event.StateCompleted:
		return ending{Ending: model.Ending}
	case tool.Reason == event.ReasonUnknownEnding:
		return unknownEnding("")
	case tool.final.outcome == event.OutcomeFailed:
		return ending{Ending: vocabulary.Ending{State: event.StateFailed, ErrorType: tool.ErrorType}}
	case tool.final.outcome == event.OutcomeUnknown, tool.final.outcome == event.OutcomeReturned:
		return unknownEnding("")
	case model.Explicit:
		completed.Reason = event.ReasonStoppedAfterTools
	}
	return completed
}

// findEndings works out how a run and its tasks ended, once its calls are assigned.
func (t *trace) findEndings(r *run, root *nodeRow) {
	for _, n := range r.members {
		if !n.Value.isCall() || n.Value.final.outcome != event.OutcomeWaiting {
			continue
		}
		for task := n.Value.task; task != nil && task.Value.waitingCall == nil; task = task.Value.task {
			task.Value.waitingCall = n
		}
		if root != nil {
			r.lastPart().Value.waitingCall = n
		}
	}
	for _, n := range r.members {
		if v := &n.Value; v.mayBeTask() && v.final.listed {
			if ended := v.ending(); ended.inferred {
				v.final.taskEnding = &taskEnding{ended.State, ended.Reason}
			} else {
				v.final.taskEnding = &taskEnding{v.State, v.Reason}
			}
		}
	}
	r.ending = ending{}
	if root != nil {
		r.ending = t.endingOfRun(r)
	}
	r.Replied = r.ending.replied
	if t.expired && r.ending.State == event.StateInterrupted && r.ending.Reason == t.expiredReason {
		r.giveUpWaiting()
	}
}

func (t *trace) endingOfRun(r *run) ending {
	last := &r.lastPart().Value
	ended := last.ending()
	switch {
	case r.resuming:
		ended = awaiting(event.ReasonApproval)
	case ended.callsNotRun:
		// The run may have paused before its tools, or have taken the call for its answer.
		ended = unknownEnding(ended.Word)
		ended.callsNotRun = true
	case last.Explicit && ended.Reason == event.ReasonStoppedAfterTools && r.leftCallsUnrun(last.lastModel):
		ended = awaiting(event.ReasonClientTool)
	case ended.State == event.StateCompleted && ended.Reason == event.ReasonStoppedAfterTools && r.brokeOffLoop(last.lastModel):
		ended = unknownEnding(last.lastModel.Value.Word)
	}
	if (r.resuming && t.expired) || (t.abandoned() && ended.State == event.StateAwaitingInput) {
		return ending{Ending: vocabulary.Ending{State: event.StateInterrupted, Reason: t.expiredReason}, inferred: true}
	}
	return ended
}

// giveUpWaiting closes what still waits in a run that we have given up on.
func (r *run) giveUpWaiting() {
	for _, n := range r.members {
		final := &n.Value.final
		if final.outcome == event.OutcomeWaiting {
			final.outcome = outcomeOfUnseenCall
		}
		if final.ended().state == event.StateAwaitingInput {
			final.taskEnding = &taskEnding{lifecycle.TaskStateAtEnd(r.ending.State), r.ending.Reason}
		}
	}
}

// leftCallsUnrun reports whether a model, which may be nil, asked for more calls than ran.
func (r *run) leftCallsUnrun(model *nodeRow) bool {
	if model == nil {
		return false
	}
	ran := 0
	for _, n := range r.members {
		if n.Value.isCall() && n.Value.start >= model.Value.start {
			ran++
		}
	}
	return ran < max(1, len(model.Value.RequestedCalls))
}

// brokeOffLoop reports whether the run had gone on before after each of the tools
// that it ended with. None of them is then a tool that ends the run, and something
// that the spans do not name has, such as a limit on steps. The model may be nil.
func (r *run) brokeOffLoop(model *nodeRow) bool {
	if model == nil {
		return false
	}
	wentOnAfter := map[string]bool{}
	for _, n := range r.members {
		if v := &n.Value; v.isCall() && v.start < model.Value.start && v.final.outcome == event.OutcomeSucceeded {
			wentOnAfter[v.Name] = true
		}
	}
	return len(wentOnAfter) > 0 && !slices.ContainsFunc(r.members, func(n *nodeRow) bool {
		return n.Value.isCall() && n.Value.start >= model.Value.start && !wentOnAfter[n.Value.Name]
	})
}

func (t *trace) abandoned() bool { return t.expired && t.expiredReason == event.ReasonAbandoned }
