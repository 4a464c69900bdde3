package streamed

import (
	"cmp"
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/internal/quota"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/stats"
)

// spendsQuotas is false for a saved stream, which tells of the past.
func (r *run) spendsQuotas() bool {
	return r.engine.ledgers.HasQuotas() && !r.untimed && r.Labels.Source != event.SourceFile && !r.countsRefusals
}

// reviewQuotas charges what the run has spent, and looks up where its allowances stand.
func (r *run) reviewQuotas(t *turnRow, goesOn bool) {
	if !r.spendsQuotas() {
		return
	}
	if _, over := r.QuotaOverrun(); over && r.stopped {
		r.ChargeQuotas(r.accepted) // The standing that stopped it stays.
		return
	}
	// A request holds its place among the runs while the agent has not answered.
	open := t.Value.ended == lifecycle.NotEnded
	if r.ChargeQuotas(r.accepted || open) || goesOn || !open {
		r.CheckQuotas()
	}
}

// admit gives a verdict to the request that would begin a run, if a quota has no
// room for it. It reports whether that leaves no run at all. A pushed run has
// already happened, so it keeps its record and is charged.
func (r *run) admit(e *event.Event) (noRun bool) {
	g := r.engine
	if e.Type != event.TypeRunStarted || g.handle == nil || !r.spendsQuotas() || r.CountsInQuotas() {
		return false
	}
	standing, refused := r.AdmitToQuotas()
	if !refused {
		return false
	}
	r.SetQuotaStanding(&standing, 0)
	r.stopped = true
	verdict, _ := r.verdict()
	g.handle.Claim(true)
	g.handle.Stop(verdict)
	if !g.live || r.lastTurn > 0 {
		return false
	}
	g.Forget(r.entry)
	g.countRefusal(&standing, e.Time)
	return true
}

// wasNotAdmitted reports whether an event follows a request that left no run.
func (g *Engine) wasNotAdmitted(e *event.Event) bool {
	return g.live && slices.ContainsFunc(g.handle.Verdicts(), func(verdict *control.Verdict) bool {
		return verdict.Kind == control.KindQuota && verdict.Run == control.RunKey{Tenant: e.Tenant, ID: e.RunID}
	})
}

// countRefusal keeps one record for all the runs that an allowance refuses in a period.
func (g *Engine) countRefusal(standing *quota.Standing, when time.Time) {
	g.stats.QuotaRefusals.Add(stats.QuotaLimitOf(standing.Quota, standing.Limit.Measure))
	e := &event.Event{
		Type: event.TypeRunFinished, RunID: "quota-" + standing.AllowanceID(), Tenant: standing.Owner.Tenant, Time: when,
		State: event.StateBudgetExhausted, Reason: event.ReasonQuota, Evidence: event.EvidenceObserved,
	}
	labels := standing.Quota.Per.Labels(standing.Owner)
	labels.Source = event.SourceProxy
	r := g.runOf(Source{Origin: func() outbox.Origin { return outbox.AgentOrigin(labels.Agent) }}, e)
	r.entry.Heard = g.Now()
	r.SetQuotaStanding(standing, g.ledgers.Quotas.CountRefusal(standing))
	if r.lastTurn == 0 {
		r.Labels, r.Limits, r.countsRefusals = labels, ledger.Limits{}, true
		r.endTurn(r.turnOf(&sequence{turn: 1}, e), e)
		return
	}
	// Each new count is a span, so they come less and less often.
	const longestDelay = time.Minute
	r.ending.time = max(r.ending.time, instant.Of(when))
	r.restateAt = cmp.Or(r.restateAt, g.Now().Add(min(time.Duration(r.Spans)*time.Second/2, longestDelay)))
}
