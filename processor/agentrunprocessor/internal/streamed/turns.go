package streamed

import (
	"cmp"
	"slices"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/snapshot"
)

type turnRow = snapshot.Row[int, turn]

// turn is one exchange of a run, or several that overlap.
type turn struct {
	// start and last are the times of its first and its newest event.
	start, last instant.Time
	lastSeq     int64
	events      int64
	// scope tells apart requests that share a run id but know nothing of each
	// other, and so may use the same ids for different things.
	scope int

	ended lifecycle.Certainty
	// waits says that it ended waiting for input.
	waits bool
	// live says that it ends if this process does.
	live     bool
	exported bool
	usage    turnUsage
	// requestModel is the model that its newest request named.
	requestModel string
	// usageRequired says that a limit needed usage when it began, so that the proxy asked for it.
	usageRequired bool

	// The rest is not saved.

	// clockedAt is our own time when last was reached.
	clockedAt instant.Time
	// handles are its connections, the newest last.
	handles []*control.Handle
}

func (r *run) turnSpan(t *turnRow) [8]byte { return ids.TurnSpan(r.Tenant, r.RunID, t.Key) }

// renumber makes a live request a further turn if its run has had the one that it names.
func (r *run) renumber(e *event.Event) {
	if !r.engine.live {
		return
	}
	handle := r.engine.handle
	turn, seq, renumbered := handle.Renumbered()
	switch {
	case renumbered && e.Turn != turn:
		// The event came in one batch with run.started, so it still has the old numbers.
		e.Turn, e.Seq = turn, max(seq, r.sequences.Edit(turn).high)+1
	case !renumbered && e.Type == event.TypeRunStarted && e.Turn <= r.lastTurn && !r.belongsToOpenTurn(e):
		e.Turn, e.Seq = r.lastTurn+1, r.lastSeq+1
		handle.Renumber(e.Turn, e.Seq)
	}
}

// belongsToOpenTurn reports whether a run.started is a repeat from a connection of
// its turn, or a further exchange that the receiver has merged into that turn.
func (r *run) belongsToOpenTurn(e *event.Event) bool {
	t := r.turns.Find(e.Turn)
	return t != nil && t.Value.ended == lifecycle.NotEnded && (e.Seq > t.Value.lastSeq || slices.Contains(t.Value.handles, r.engine.handle))
}

// turnOf returns the turn that e belongs to, opening or reopening it if need be,
// or nil if e closes what has already ended.
func (r *run) turnOf(s *sequence, e *event.Event) *turnRow {
	t := r.turns.Find(s.turn)
	if t != nil && t.Value.ended == lifecycle.Observed && t.Value.waits && e.Seq > t.Value.lastSeq && !e.CloseOut {
		s.turn++
		t = r.turns.Find(s.turn)
	}
	switch {
	case t == nil:
		t = r.openTurn(s.turn, e)
	case t.Value.ended == lifecycle.NotEnded:
	case e.CloseOut:
		return nil
	case t.Value.ended == lifecycle.Inferred && e.Seq >= s.highestReal:
		r.reopenTurn(t, instant.Of(e.Time))
	}
	turn := r.turns.Change(t)
	turn.events++
	if turn.ended == lifecycle.NotEnded {
		turn.lastSeq = max(turn.lastSeq, e.Seq)
		turn.addHandle(r.engine.handle)
	}
	return t
}

func (t *turn) addHandle(handle *control.Handle) {
	if handle == nil || slices.Contains(t.handles, handle) {
		return
	}
	t.handles = slices.DeleteFunc(t.handles, func(other *control.Handle) bool { return !other.Connected() })
	t.handles, t.live = append(t.handles, handle), handle.Mode == control.ModeLive
}

func (r *run) openTurn(number int, e *event.Event) *turnRow {
	g, when, scope := r.engine, instant.Of(e.Time), 1
	if previous := r.turns.Find(number - 1); previous != nil {
		scope = previous.Value.scope
	}
	if g.live && g.handle != nil {
		if _, _, renumbered := g.handle.Renumbered(); renumbered || (number > 1 && r.lastTurn > 0 && !r.waits()) {
			scope = number
		}
	}
	r.countClientTime(when)
	t := r.turns.Add(number)
	t.Value = turn{start: when, last: when, clockedAt: g.Now(), scope: scope, usageRequired: r.Limits.NeedUsage}
	r.openTurns, r.lastTurn, r.paused = append(r.openTurns, t), max(r.lastTurn, number), false
	if number == 1 || e.EndsTurn() {
		// An event that finishes something may be all that we get to see.
		r.advanceClock(t, cmp.Or(instant.Earliest(instant.Of(e.RequestedAt), instant.Of(e.StartedAt)), when))
	}
	return t
}

// reopenTurn takes back an ending that we inferred.
func (r *run) reopenTurn(t *turnRow, when instant.Time) {
	turn := r.turns.Change(t)
	turn.ended, turn.clockedAt = lifecycle.NotEnded, r.engine.Now()
	if r.ending.reason != event.ReasonIdleTimeout {
		turn.last = max(turn.last, when) // The time until a stream was sent again was not work.
	}
	r.openTurns, r.clientWorksSince = append(r.openTurns, t), 0
}

func (r *run) endTurn(t *turnRow, e *event.Event) {
	if !lifecycle.CertaintyOf(e).Replaces(t.Value.ended) {
		return
	}
	end, turn := r.endingOf(e), r.turns.Change(t)
	r.takeReportedDuration(t, e)
	turn.ended, turn.waits = lifecycle.CertaintyOf(e), end.state == event.StateAwaitingInput
	r.closeUsage(t, &end)
	r.checkReadable()
	r.checkUsageReported(&end)
	r.review(t, end.time, false)
	turn.handles = nil
	r.openTurns = slices.DeleteFunc(r.openTurns, func(open *turnRow) bool { return open == t })
	r.stopped = r.stopped || end.byVerdict()
	if t.Key == r.lastTurn {
		r.ending = end
	}
	if len(r.openTurns) > 0 {
		r.exportEnding(t, end)
		return
	}
	r.erasing = false
	r.engine.stats.Runs.Add(r.ending.state)
	r.startClientTime()
	r.settleItems()
	r.exportEnding(t, end)
	if t.Key != r.lastTurn {
		r.restateEnding()
	}
	if notify := r.engine.settings.TurnEnded; notify != nil {
		notify(r.Tenant, r.Trace.ID)
	}
}

// inferEnding ends a turn at the last that was heard of it.
func (r *run) inferEnding(t *turnRow, state event.State, reason event.Reason) {
	r.endTurn(t, &event.Event{
		Type: event.TypeRunFinished, Time: t.Value.last.Time(), State: state, Reason: reason,
		Evidence: event.EvidenceInferred, CloseOut: true,
	})
}

func (r *run) endOpenTurns(state event.State, reason event.Reason) {
	for len(r.openTurns) > 0 {
		r.inferEnding(r.openTurns[0], state, reason)
	}
}

// endDeadTurns ends the turns whose connection died with the last process.
func (r *run) endDeadTurns() {
	for _, t := range slices.Clone(r.openTurns) {
		if t.Value.live && len(t.Value.handles) == 0 {
			r.engine.Touch(r.entry)
			r.AddGap(event.GapRestart)
			r.inferEnding(t, event.StateInterrupted, event.ReasonCollectorRestarted)
		}
	}
}
