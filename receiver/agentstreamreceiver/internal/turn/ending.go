package turn

import (
	"cmp"
	"slices"
	"strings"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
)

// Ending is why a turn ended.
type Ending struct {
	State event.State
	// Reason may be left out where the state and what is open imply it.
	Reason event.Reason
	// Word is the producer's own word for an ending that we do not know.
	Word string
	// ErrorType is a short class, and Error the producer's text.
	ErrorType string
	Error     string
	// Inferred is set when the ending was derived and not seen.
	Inferred bool
	// Disconnected says that we left the agent, which may have gone on.
	Disconnected bool
}

// StreamEnded is the ending of a stream that showed none.
var StreamEnded = Ending{State: event.StateInterrupted, Reason: event.ReasonStreamEnded, Inferred: true}

// UnknownEnding is the ending for a word that the dialect does not know. It is
// the default of every table of endings. It copies the word.
func UnknownEnding(word string) Ending {
	return Ending{State: event.StateInterrupted, Reason: event.ReasonUnknownEnding, Word: producerWord(word)}
}

// producerWord returns a copy of a producer's word for an ending. It is kept
// under every content policy, so what reads like prose is replaced.
func producerWord(word string) string {
	const maxBytes, maxSpaces = 64, 2
	if len(word) > maxBytes || event.PlainPrefix(word) < len(word) || strings.Count(word, " ") > maxSpaces {
		return "_OTHER"
	}
	return strings.Clone(word)
}

// MayContinue reports whether the client is expected to go on with the run.
func (e *Ending) MayContinue() bool { return lifecycle.MayContinue(e.State, e.Reason) }

// Conclude notes the agent's own ending. It is emitted by Done or when the
// stream stops, so usage may still follow, and a later Conclude replaces it.
func (t *Turn) Conclude(ending Ending) {
	t.ending = &ending
	t.concludeModelRequest(&ending)
}

// Reopen takes back Conclude, for an agent that turns out to go on.
func (t *Turn) Reopen() {
	t.ending = nil
	t.concludeModelRequest(nil)
}

// Concluded returns the ending that was noted, or nil.
func (t *Turn) Concluded() *Ending { return t.ending }

// Over reports whether the turn's last event was emitted.
func (t *Turn) Over() bool { return t.over }

// Done ends the turn at the agent's last frame. Without a Conclude before it,
// the turn is interrupted.
func (t *Turn) Done() { t.Close(StreamEnded) }

// Close ends the turn and all that is open in it: as the agent concluded it,
// or else with fallback.
func (t *Turn) Close(fallback Ending) {
	switch {
	case t.over || t.frozen:
		return
	case t.askedToStop != nil && (t.ending == nil || t.ending.State == event.StateCancelled):
		t.ending, t.closing = t.askedToStop, t.ending == nil
	case t.ending == nil:
		t.ending, t.closing = &fallback, true
	}
	t.Begin()
	t.flushReply(false)
	t.endModelCalls()
	t.FinishCheck(event.OutcomeUnknown, "")
	for _, c := range t.calls.all() {
		t.endOpenCall(c)
	}
	for _, task := range slices.Backward(t.tasks.all()) {
		t.closeOutTask(task, lifecycle.TaskStateAtEnd(t.ending.State))
	}
	t.emitEnding()
}

// Freeze keeps the turn open until Stop, whatever the rest of the frame says.
func (t *Turn) Freeze() { t.frozen = true }

// Stop ends the turn as we chose, even if the agent had concluded it.
func (t *Turn) Stop(ending Ending) {
	t.frozen, t.ending = false, nil
	t.Close(ending)
}

// AskedToStop notes that a sender was told to stop. If its stream then aborts
// or breaks off, that is why it ended.
func (t *Turn) AskedToStop(ending Ending) { t.askedToStop = &ending }

// Refuse ends a turn whose request brought no stream. What an earlier turn left
// open stays as it was, since the request may be sent again. A model call that
// was started for the request ends as the turn does.
func (t *Turn) Refuse(ending Ending) {
	if !t.over {
		t.Conclude(ending)
		t.endModelCalls()
		t.emitEnding()
	}
}

// endOpenCall settles a call that is unfinished when the turn ends.
func (t *Turn) endOpenCall(c *Call) {
	outcome := t.outcomeAtEnd(c)
	if result := c.undecidedResult; result != nil {
		isPlaceholder := result.Outcome == event.OutcomeSucceeded || result.Outcome == event.OutcomeReturned
		if outcome != event.OutcomeWaiting || !isPlaceholder {
			t.finish(c, result)
			return
		}
		c.undecidedResult = nil // The run waits for the decision, so the call has not run.
	}
	if outcome == event.OutcomeWaiting && c.StartedAt.IsZero() && !c.carried {
		c.ReadyAt = t.tick() // The rest of this response was the model's time.
	}
	t.closeOut(c, outcome)
}

func (t *Turn) outcomeAtEnd(c *Call) event.Outcome {
	open := lifecycle.OpenCall{
		Decision: c.decision(), Incomplete: !c.Ready(),
		Unreachable: t.keptFromClient(c) || !c.Ready() && !t.ending.Disconnected,
	}
	return open.OutcomeAtEnd(t.ending.State)
}

// keptFromClient reports whether the client cannot have run a call of its own.
func (t *Turn) keptFromClient(c *Call) bool {
	switch {
	case !c.Client || c.carried:
		return false
	case t.ending.Reason == event.ReasonUnknownEnding:
		return false // We cannot tell what the client makes of it.
	case t.ending.Disconnected && t.models.request != nil:
		// Some clients of a model API run a call as soon as they have all of it.
		return !c.Ready() || t.withheldFrom != 0 && c.readyFrame >= t.withheldFrom
	}
	return true
}

// Withhold notes that the client gets neither the current frame nor a later one.
func (t *Turn) Withhold() { t.withheldFrom = cmp.Or(t.withheldFrom, t.frames) }

func (t *Turn) emitEnding() {
	end := t.ending
	kind, evidence, reason := event.TypeRunFinished, event.EvidenceObserved, end.State.UsualReason()
	if end.State == event.StateAwaitingInput {
		kind, reason = event.TypeRunWaiting, t.waitingFor()
	}
	if end.Inferred {
		evidence = event.EvidenceInferred
	}
	e := t.next(kind, evidence)
	e.State, e.Reason, e.Gaps, e.CloseOut = end.State, cmp.Or(end.Reason, reason), t.gaps, t.closing
	e.ProducerEnding, e.ErrorType, e.Error = end.Word, event.Name(end.ErrorType), t.content(end.Error)
	t.emit(e)
	t.over = true
}

func (t *Turn) waitingFor() event.Reason {
	switch {
	case t.approvals.open.Len() > 0:
		return event.ReasonApproval
	case t.calls.open.Len() > 0:
		return event.ReasonClientTool
	}
	return event.ReasonQuestion
}

// Gap marks the run as having missed something.
func (t *Turn) Gap(gap event.Gap) {
	if !slices.Contains(t.gaps, gap) {
		t.gaps = append(t.gaps, gap)
	}
}

// BrokeOff notes that the stream had no proper close, even if it showed an ending.
func (t *Turn) BrokeOff() { t.brokeOff = true }

// LostFrame reports whether a frame of this turn could not be read in full. Such
// a turn must not be concluded from the absence of an error.
func (t *Turn) LostFrame() bool {
	return slices.ContainsFunc(t.gaps, func(gap event.Gap) bool {
		return gap == event.GapUnreadableEvent || gap == event.GapUnreadableStream || gap == event.GapOversizedEvent
	})
}

// MayHideCall reports a frame that was too large to tell whether it was a call.
func (t *Turn) MayHideCall() {
	e := t.next(event.TypeProgress, event.EvidenceObserved)
	e.Gaps, e.MayHideCall = []event.Gap{event.GapOversizedEvent}, true
	t.emit(e)
}

// ShownCalls returns the open calls that the client knows of. With withheld,
// the current frame did not reach it.
func (t *Turn) ShownCalls(withheld bool) []*Call {
	return slices.DeleteFunc(t.calls.all(), func(c *Call) bool { return withheld && !c.carried && c.frame == t.frames })
}
