package stitch

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/internal/spanform"
)

// turnOf returns the turn that e belongs to, opening or reopening it if need be,
// or nil if e closes what has already ended.
func (g *Engine) turnOf(r *run, s *sequence, e *event.Event) *turnRow {
	t := r.turns.find(s.turn)
	if t != nil && t.value.closure == closureObserved && t.value.waits && e.Seq > t.value.lastSeq && !e.CloseOut {
		s.turn++
		t = r.turns.find(s.turn)
	}
	switch {
	case t == nil:
		t = g.openTurn(r, s.turn, e)
	case t.value.closure == closureOpen:
	case e.CloseOut:
		return nil
	case t.value.closure == closureInferred && e.Seq >= s.real:
		g.reopenTurn(r, t, at(e.Time))
	}
	turn := r.turns.change(t)
	turn.events++
	if turn.closure == closureOpen {
		turn.lastSeq = max(turn.lastSeq, e.Seq)
		if g.handle != nil {
			turn.handle, turn.live = g.handle, g.live
		}
	}
	return t
}

func (g *Engine) openTurn(r *run, number int, e *event.Event) *turnRow {
	scope := 1
	if before := r.turns.find(number - 1); before != nil {
		scope = before.value.scope
	}
	if g.live {
		if _, _, renumbered := g.handle.Renumbered(); renumbered || (number > 1 && r.lastTurn > 0 && !r.waits()) {
			scope = number
		}
	}
	t := r.turns.add(number)
	t.value = turn{start: at(e.Time), last: at(e.Time), clockedAt: g.now, scope: scope}
	r.openTurns, r.lastTurn, r.paused = append(r.openTurns, t), max(r.lastTurn, number), false
	if number == 1 || e.EndsTurn() {
		// A finish may be all that we get to see.
		g.advance(r, t, cmp.Or(earliest(at(e.RequestedAt), at(e.StartedAt)), at(e.Time)))
	}
	return t
}

// reopenTurn takes back an ending that we inferred.
func (g *Engine) reopenTurn(r *run, t *turnRow, when instant) {
	turn := r.turns.change(t)
	turn.closure, turn.clockedAt = closureOpen, g.now
	if r.ending.reason != event.ReasonIdleTimeout {
		turn.last = max(turn.last, when) // The time until a stream was sent again was not work.
	}
	r.openTurns = append(r.openTurns, t)
}

func (r *run) turnSpan(t *turnRow) [8]byte { return ids.TurnSpan(r.tenant, r.id, t.key) }

// endingOf completes what a sender wrote.
func (r *run) endingOf(e *event.Event) ending {
	state, reason := cmp.Or(e.State, event.StateCompleted), e.Reason
	if e.Type == event.TypeRunWaiting {
		state = event.StateAwaitingInput
	}
	if state.UsualReason() == "" {
		state = event.StateInterrupted
	}
	if reason == "" && state == event.StateAwaitingInput && r.approvals > 0 {
		reason = event.ReasonApproval
	}
	return ending{
		state: state, reason: cmp.Or(reason, state.UsualReason()), evidence: e.Evidence,
		errorType: e.ErrorType, errorText: e.Error, time: at(e.Time), closeOut: e.CloseOut,
	}
}

func (g *Engine) endTurn(r *run, t *turnRow, e *event.Event) {
	if t.value.closure >= closureOf(e) {
		return
	}
	end, turn := r.endingOf(e), r.turns.change(t)
	g.takeReportedDuration(r, t, e)
	turn.closure, turn.waits = closureOf(e), end.state == event.StateAwaitingInput
	turn.cut = !turn.waits && end.state != event.StateCompleted && end.reason != event.ReasonOutputLimit
	r.reckonTokens(t)
	g.judge(r, t, end.time, false)
	turn.handle = nil
	r.openTurns = slices.DeleteFunc(r.openTurns, func(open *turnRow) bool { return open == t })
	r.stopped = r.stopped || stoppedAt(end.state, end.reason) != ""
	if t.key == r.lastTurn {
		r.ending = end
	}
	if len(r.openTurns) > 0 {
		g.exportEnding(r, t, end)
		return
	}
	tally(g.stats.Runs, r.ending.state)
	g.settleItems(r)
	g.exportEnding(r, t, end)
	if t.key != r.lastTurn {
		g.revise(r)
	}
	g.wakeTrace(r)
}

// takeReportedDuration uses the producer's figure where we had no clock on the run.
func (g *Engine) takeReportedDuration(r *run, t *turnRow, e *event.Event) {
	const longestMS = 365 * 24 * 3600 * 1000
	reported := figureOf(e.DurationMS)
	reported.known = reported.known && reported.n >= 0 && reported.n <= longestMS
	took := time.Duration(reported.n) * time.Millisecond
	switch {
	case r.untimed:
		if r.timed = reported.known && (r.timed || len(r.turns.rows) == 1); r.timed {
			r.worked += took
		} else {
			r.worked = 0
		}
	case reported.known && !t.value.live && t.key == 1:
		g.advance(r, t, at(e.Time).plus(-took))
	}
}

// exportEnding exports the turn's span, or if that has gone out, an instant one.
func (g *Engine) exportEnding(r *run, t *turnRow, end ending) {
	turn := r.turns.change(t)
	kind := event.TypeRunFinished
	if end.state == event.StateAwaitingInput {
		kind = event.TypeRunWaiting
	}
	e := &event.Event{
		Type: kind, Time: end.time.time(), StartedAt: turn.start.time(), Turn: t.key, Seq: turn.lastSeq, Untimed: r.untimed,
		State: end.state, Reason: end.reason, Evidence: end.evidence, CloseOut: end.closeOut, ErrorType: end.errorType,
	}
	e.Error = end.errorText
	r.describe(e)
	if r.holes > 0 && !slices.Contains(e.Gaps, event.GapMissingEvents) {
		e.Gaps = append(e.Gaps, event.GapMissingEvents)
	}
	if len(r.turns.rows) < r.lastTurn && !slices.Contains(e.Gaps, event.GapEarlierTurn) {
		e.Gaps = append(e.Gaps, event.GapEarlierTurn)
	}
	span := r.endingSpan(t, e)
	span.Totals = g.totals(&r.ledger, e, r.doubtedTasks())
	span.Notes = func(yield func(*event.Event) bool) {
		for _, note := range r.notes.rows {
			if !yield(&note.value) {
				return
			}
		}
		if kind == event.TypeRunWaiting {
			g.noteOpenItems(r, t, end.time, yield)
		}
	}
	turn.exported = g.export(&r.ledger, span) || turn.exported
	r.notes = table[int, event.Event]{}
	if t.key == r.lastTurn {
		r.reviseAt = 0
	}
}

func (r *run) endingSpan(t *turnRow, e *event.Event) spanform.Finished {
	switch {
	case t.value.exported:
		localID := strconv.Itoa(t.key) + string(e.State) + strconv.FormatInt(r.spans, 10)
		return spanform.Finished{Event: e, ID: r.spanID("ending", localID), Parent: r.turnSpan(t), Restated: true}
	case t.key == 1:
		return spanform.Finished{Event: e, ID: r.turnSpan(t), Parent: r.trace.Parent}
	}
	return spanform.Finished{Event: e, ID: r.turnSpan(t), Parent: ids.TurnSpan(r.tenant, r.id, 1)}
}

// reviseSoon waits a moment, since what comes late seldom comes alone.
func (g *Engine) reviseSoon(r *run) {
	r.reviseAt = cmp.Or(r.reviseAt, g.now.plus(g.settings.Wait))
}

// revise restates the run's ending, with the totals as they are now.
func (g *Engine) revise(r *run) {
	r.reviseAt = 0
	if last := r.turns.find(r.lastTurn); last != nil && len(r.openTurns) == 0 {
		r.reckonTokens(nil)
		g.settleItems(r)
		g.exportEnding(r, last, r.ending)
	}
}

// inferEnding ends a turn at the last that was heard of it.
func (g *Engine) inferEnding(r *run, t *turnRow, reason event.Reason) {
	g.endTurn(r, t, &event.Event{
		Type: event.TypeRunFinished, Time: t.value.last.time(), State: event.StateInterrupted, Reason: reason,
		Evidence: event.EvidenceInferred, CloseOut: true,
	})
}

// endDeadTurns ends the turns whose connection died with the last process.
func (g *Engine) endDeadTurns(r *run) {
	for _, t := range slices.Clone(r.openTurns) {
		if t.value.live {
			g.touch(r.entry)
			r.addGap(event.GapRestart)
			g.inferEnding(r, t, event.ReasonCollectorRestarted)
		}
	}
}

func (r *run) expire(g *Engine, reason event.Reason) {
	r.hurry(g)
	if reason == event.ReasonAbandoned {
		g.giveUp(r, event.StateInterrupted, reason, g.now)
		return
	}
	if r.labels.Source == event.SourceFile {
		reason = event.ReasonStreamEnded
	}
	for len(r.openTurns) > 0 {
		g.inferEnding(r, r.openTurns[0], reason)
	}
}

// supersede ends the runs that wait in the conversation of a new one.
func (g *Engine) supersede(newer *run, when instant) {
	// A run may have begun to wait in this very call, and not be filed yet.
	for _, e := range g.touched[max(0, len(g.touched)-maxInspected):] {
		g.index.update(e, e.state.marks())
	}
	for _, e := range slices.Clone(g.index.waiting[conversation{newer.tenant, newer.labels.Route, newer.labels.ConversationID}]) {
		// A run that began before the other came to wait is no answer to it.
		if r, _ := g.touch(e).(*run); r != newer && (r.untimed || newer.began(when) >= r.began(when)) {
			e.heard = g.now
			g.giveUp(r, event.StateCancelled, event.ReasonSuperseded, when)
		}
	}
}

// began is when the run's newest turn began.
func (r *run) began(otherwise instant) instant {
	if t := r.turns.find(r.lastTurn); t != nil {
		return t.value.start
	}
	return otherwise
}

// giveUp ends the wait for a further turn.
func (g *Engine) giveUp(r *run, state event.State, reason event.Reason, when instant) {
	if !r.waits() {
		return
	}
	end := ending{state: state, reason: reason, evidence: event.EvidenceInferred, time: max(when, r.ending.time), closeOut: true}
	if r.ending.state == event.StateAwaitingInput {
		r.ending = end
		tally(g.stats.Runs, state)
	}
	g.closeItems(r, end, false)
	g.revise(r)
}
