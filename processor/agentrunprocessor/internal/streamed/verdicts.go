package streamed

import (
	"iter"
	"slices"

	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
)

// review follows every change to what a run has spent. It announces the limits
// that the run has newly reached, and if the run is going on to spend more, stops
// it at one that it has passed.
func (r *run) review(t *turnRow, when instant.Time, goesOn bool) {
	r.reviewQuotas(t, goesOn)
	at := ledger.Position{Turn: t.Key, Seq: t.Value.lastSeq, Time: when, Closing: !goesOn, Untimed: r.untimed}
	if r.MayCross() {
		at.Parent = r.turnSpan(t)
		for _, notice := range r.AnnounceCrossings(at) {
			for handle := range r.handles() {
				handle.Notify(r.key(), notice)
			}
		}
	}
	if !goesOn {
		return
	}
	if verdict, ok := r.verdict(); ok {
		r.stop(verdict)
	}
}

// verdict says why the run must not go on, if it must not.
func (r *run) verdict() (control.Verdict, bool) {
	if r.byOperator {
		return control.OperatorVerdict(r.key()), true
	}
	standing, ok := r.Overrun()
	if name := ledger.StoppedBy(r.ending.state, r.ending.reason); !ok && name != "" {
		// The operator may have raised the limit since, but the run is over.
		standing, ok = r.StandingAtStop(name)
	}
	if ok {
		return control.BudgetVerdict(r.key(), standing), true
	}
	if shared, over := r.QuotaOverrun(); over {
		return control.QuotaVerdict(r.key(), shared, shared.Quota.RenewsAt), true
	}
	return control.Verdict{}, false
}

// stop gives a verdict to every connection of the run. It is the source that ends
// the turn, since only the source knows whether it stopped anything.
func (r *run) stop(verdict control.Verdict) {
	for handle := range r.handles() {
		r.stopped = true
		handle.Stop(verdict)
	}
}

func (r *run) handles() iter.Seq[*control.Handle] {
	return func(yield func(*control.Handle) bool) {
		for _, t := range r.openTurns {
			for _, handle := range t.Value.handles {
				if !yield(handle) {
					return
				}
			}
		}
	}
}

// refuses repeats the verdict of a stopped run to a connection that has not heard
// it, and reports whether the event must be dropped: a run that a verdict ended
// takes nothing more from a source that can be told.
func (r *run) refuses(e *event.Event) bool {
	if !r.stopped && !r.ending.byVerdict() {
		return false
	}
	handle := r.engine.handle
	if t := r.turns.Find(e.Turn); t != nil && slices.Contains(t.Value.handles, handle) {
		return false
	}
	verdict, ok := r.verdict()
	if !ok {
		return false // Its sender named a limit that we never held it to.
	}
	handle.Claim(true)
	handle.Stop(verdict)
	// A sender that pushes has only been asked to stop, so what it goes on to do belongs in the record.
	mayGoOn := verdict.Kind == control.KindOperator && !r.engine.live
	return r.ending.byVerdict() && !mayGoOn
}

// applyLateResult takes from a refused request the result of a call that ran
// before the stop.
func (r *run) applyLateResult(e *event.Event) {
	if e.Type != event.TypeToolFinished || e.CloseOut || !e.Outcome.Ran() {
		return
	}
	last, it := r.turns.Find(r.lastTurn), r.items.Find(itemKey{e.CallID, kindCall})
	if last == nil || it == nil || it.Value.ended != lifecycle.Inferred {
		return
	}
	e.Turn, e.Labels, e.Gaps, e.Evidence, e.Unaccepted = last.Key, event.Labels{}, nil, e.UsualEvidence(), false
	r.applyCall(last, e)
	r.restateEnding()
}

// claimHandle tells the source what the run's limits need of it.
func (r *run) claimHandle() {
	handle := r.engine.handle
	if handle == nil {
		return
	}
	handle.Claim(r.Limits.MayStop)
	if r.Limits.NeedUsage {
		handle.RequireUsage()
	}
}

// checkEnforceable marks a proxied run whose verdict could not reach the proxy.
func (r *run) checkEnforceable() {
	g := r.engine
	if g.handle == nil && r.Labels.Source == event.SourceProxy && !r.Limits.Stop.IsZero() && r.AddGap(event.GapBudgetNotEnforced) {
		g.settings.Logger.Error("A budget with action stop can only report, since agent_run does not directly follow the proxy. "+
			"Put it first in the pipeline, ahead of batch, or set action: report", zap.String("route", r.Labels.Route))
	}
}

// checkReadable marks a run whose limits could not act on its stream. Only the one
// on duration needs nothing of it.
func (r *run) checkReadable() {
	for kind := range r.Limits.Stop.All() {
		if kind.Name != event.BudgetDuration && r.NotRead() != "" {
			r.AddGap(event.GapBudgetNotEnforced)
		}
	}
}

// StopRun ends a run on an operator's word.
func (g *Engine) StopRun(verdict control.Verdict) control.StopResult {
	e := g.entryOf(verdict.Run)
	if e == nil {
		return control.StopNotFound
	}
	r := g.Touch(e)
	r.Flush()
	// A model API's client may still be running a long tool.
	mayReturn := r.clientWorksSince != 0 && r.ending.reason == event.ReasonAbandoned
	switch source := r.Labels.Source; {
	case len(r.openTurns) == 0 && !r.waits() && !mayReturn:
		return control.StopAlreadyOver
	case source != event.SourceProxy && source != event.SourcePush && source != event.SourceExec:
		return control.StopImpossible
	}
	r.stopped, r.byOperator, e.Heard = true, true, g.Now()
	r.stop(verdict)
	switch {
	case r.Connected():
		return control.StopSent
	case len(r.openTurns) > 0:
		r.endOpenTurns(verdict.State(), verdict.Reason())
	case r.waits():
		r.endWait(verdict.State(), verdict.Reason(), g.Now())
	default:
		r.ending.state, r.ending.reason, r.ending.time = verdict.State(), verdict.Reason(), g.Now()
		r.restateEnding()
	}
	return control.StopRecorded
}
