package lineage

import (
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// end files what an exchange leaves behind. It takes the events up to the turn's
// ending, and returns those to send, and the run's head if that is to be saved.
func (x *Exchange) end(events []event.Event) ([]event.Event, *storedRun) {
	last := events[len(events)-1]
	events = events[:len(events)-1]
	last.ModelAPI = x.isModelAPI()
	s, now := x.finalStep(&last), last.Time
	if x.agent != nil && !x.side && s.state == stepAnswered {
		finished := x.taskEvent(event.TypeTaskFinished, now)
		finished.State, finished.Evidence, finished.StartedAt = event.StateCompleted, event.EvidenceClaimed, x.agent.StartedAt
		events = append(events, finished)
	}

	t, r := x.table, x.run
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.erasing {
		s.eraseContent()
	}
	x.leave(s, &last)
	for _, gap := range last.Gaps {
		r.out.gaps = remember(r.out.gaps, gap, len(r.out.gaps)+1)
	}
	if r.active == 0 {
		r.out.open, r.erasing, last.Gaps = false, false, r.out.gaps
		last.Model, last.MessageID = r.labels.Model, r.labels.MessageID
		r.standing(&last).applyTo(&last)
		if !lifecycle.MayContinue(last.State, last.Reason) && last.Reason != event.ReasonUpstreamError {
			r.agents = nil // The processor ends their tasks.
		}
		events = append(events, last)
		if x.neverRan() {
			t.forget(r)
			return events, nil
		}
		if !t.file(r, now) {
			return events, nil
		}
	}
	return events, t.head(r, now)
}

// finalStep describes the exchange as it ended. It is a new step, since requests may
// be looking at the one that Publish added.
func (x *Exchange) finalStep(last *event.Event) *step {
	s := &step{run: x.run, scopes: slices.Clone(x.step.scopes), request: x.step.request, first: x.step.first, agent: x.step.agent, side: x.side, at: last.Time}
	switch {
	case x.verdict != nil:
		s.state = stepStopped
	case last.Reason == event.ReasonRedirected:
		s.state = stepWithdrawn
	case last.Reason == event.ReasonOutputLimit:
		s.state = stepUnfinished
	case last.Reason == event.ReasonPaused:
		s.state = stepPaused
	case lifecycle.MayContinue(last.State, last.Reason):
		s.state = stepWaiting
	case last.State == event.StateCompleted:
		s.state = stepAnswered
		return s
	default:
		s.state = stepFailed
	}
	x.describe(s)
	s.open = x.turn.Save(x.table.settings.Content)
	s.open.IDs = nil
	if last.ModelAPI {
		s.lost = x.lostCalls()
	} else if x.accepted && s.first {
		// No client of an agent resends a request that was served. A person does.
		s.request.Key = 0
	}
	return s
}

// lostCalls returns the calls that were closed out, and that the client may have run.
func (x *Exchange) lostCalls() (lost []turn.Call) {
	for _, c := range x.turn.Unanswered() {
		if c.Client && (c.Outcome == event.OutcomeUnknown || x.verdict == nil) {
			lost = append(lost, c.Reopened())
		}
	}
	return lost
}

// leave takes the exchange out of its run, and puts its final step in.
func (x *Exchange) leave(s *step, last *event.Event) {
	t, r := x.table, x.run
	if x.step.ended != nil {
		t.removeStep(x.step)
		close(x.step.ended)
	}
	r.active--
	r.shownSeq = max(r.shownSeq, x.shownSeq)
	if x.isMain() {
		r.working--
	}
	// A request that offered no tools and got calls was the work after all.
	isMain := x.isMain() || x.agent == nil && len(s.calls) > 0
	if isMain && s.state != stepWithdrawn || r.ending.State == "" || x.verdict != nil {
		r.hadMain = r.hadMain || isMain
		r.takeEnding(last, x.turn.Run().Labels, isMain || !x.continues)
	}
	r.labels.ModelAPI = r.labels.ModelAPI || last.ModelAPI
	if s.state != stepAnswered {
		if s.request.Key != 0 || len(s.calls)+len(s.keys) > 0 || s.hasWork() {
			t.addStep(s)
		}
		return
	}
	x.noteAnswer(s, isMain, last.Time)
}

// takeEnding makes an exchange's ending the run's, unless the run was stopped.
func (r *run) takeEnding(last *event.Event, labels event.Labels, withLabels bool) {
	if r.verdict == nil || last.State == r.verdict.State() && last.Reason == r.verdict.Reason() {
		r.ending = endingOf(last)
	}
	if withLabels {
		r.labels.Merge(labels)
	}
}

// noteAnswer deals with a response that left nothing open.
func (x *Exchange) noteAnswer(s *step, isMain bool, now time.Time) {
	t, r := x.table, x.run
	if x.agent != nil && !x.side {
		delete(r.agents, s.agent)
	}
	if x.summarizes {
		r.summarizedAt = now
		if x.inConversation {
			t.addName(r, summaryName(s.scopes[0]))
		}
	}
	if !isMain {
		return
	}
	if !s.first && x.hasHistory() && !x.summarizes {
		t.answered.add(answeredKey{s.scopes[0], s.request.Key})
	}
	for _, open := range r.open {
		open.passed = open.passed || open.agent == ""
	}
}

// standing returns how the run stands now that its last exchange has ended.
func (r *run) standing(last *event.Event) ending {
	if r.verdict != nil {
		if r.ending.State == r.verdict.State() && r.ending.Reason == r.verdict.Reason() {
			return r.ending
		}
		return ending{State: r.verdict.State(), Reason: r.verdict.Reason(), Evidence: event.EvidenceObserved}
	}
	// One loop's answer does not end a run in which another has calls out.
	if reason := r.waitsFor(last.Time); reason != "" && r.ending.State == event.StateCompleted {
		return ending{State: event.StateAwaitingInput, Reason: reason, Evidence: event.EvidenceObserved}
	}
	return r.ending
}
