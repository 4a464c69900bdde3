package ledger

import (
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/quota"
	"github.com/runstitch/runstitch/internal/words"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/snapshot"
)

// quotaState is a run's part in the limits that it shares with other runs.
type quotaState struct {
	account quota.Account
	// standing is the worst among the run's allowances when they were last checked.
	// It is zero if none was close to a limit.
	standing event.Budget
	// stops says that the standing ends the run, and scope names its allowance and measure.
	stops bool
	scope string
	// payer is set while the run's newest request is another caller's than its first.
	payer *payer
}

// payer has the labels of a caller that quotas go by.
type payer struct{ user, credential string }

// SetPayer makes the run spend the allowances of the caller of its newest request.
// Otherwise anyone who knew a run's id could spend its owner's, even with none left.
func (l *Ledger) SetPayer(request *event.Labels) {
	before := l.quota.payer
	sameCaller := request.Credential == l.Labels.Credential && (request.User == "" || request.User == l.Labels.User)
	l.quota.payer = nil
	if !sameCaller {
		l.quota.payer = &payer{request.User, request.Credential}
	}
	if before != nil || !sameCaller {
		l.quota.account.Unlabelled = nil // What one caller spent must not move to another.
	}
}

// quotaLabels returns the labels that choose the run's allowances.
func (l *Ledger) quotaLabels() *event.Labels {
	if l.quota.payer == nil {
		return &l.Labels
	}
	labels := l.Labels
	labels.User, labels.Credential = l.quota.payer.user, l.quota.payer.credential
	return &labels
}

// HasQuotas reports whether the operator has set a quota.
func (p *Policy) HasQuotas() bool { return len(p.Quotas.Quotas()) > 0 }

// ChargeQuotas brings the run's allowances up to date with what it has spent. With
// counts, it is also one of their runs. It reports whether anything has changed.
func (l *Ledger) ChargeQuotas(counts bool) (changed bool) {
	spent := quota.Amounts{Cost: l.Usage.Cost.Nanos().Int(), Tokens: l.Usage.Tokens().Int(), ToolCalls: l.Calls + l.UnreadCalls}
	if counts {
		spent.Runs = 1
	}
	changed = spent != l.quota.account.Charged
	l.charge(spent)
	return changed
}

// RefundQuotas takes back all that was charged, for a run that turned out to be
// none, or part of another.
func (l *Ledger) RefundQuotas() {
	l.charge(quota.Amounts{})
	l.quota.standing, l.quota.stops = event.Budget{}, false
}

func (l *Ledger) charge(spent quota.Amounts) {
	if l.settings.HasQuotas() {
		l.settings.Quotas.Charge(&l.quota.account, l.Tenant, l.quotaLabels(), spent, l.settings.Now().Time())
	}
}

// CountsInQuotas reports whether the run has been charged as one of its allowances' runs.
func (l *Ledger) CountsInQuotas() bool { return l.quota.account.Charged.Runs > 0 }

// CheckQuotas looks up where the allowances of a run in flight stand, for
// AnnounceCrossings, QuotaOverrun and Totals.
func (l *Ledger) CheckQuotas() {
	if !l.settings.HasQuotas() {
		return
	}
	if standing, found := l.settings.Quotas.Check(l.Tenant, l.quotaLabels(), l.settings.Now().Time()); found {
		l.SetQuotaStanding(&standing, 0)
	} else {
		l.quota.standing, l.quota.stops = event.Budget{}, false
	}
}

// AdmitToQuotas returns the standing that refuses the run, if one does. The run
// must not have been charged yet.
func (l *Ledger) AdmitToQuotas() (refusal quota.Standing, refused bool) {
	standing, found := l.settings.Quotas.Admit(l.Tenant, l.quotaLabels(), l.settings.Now().Time())
	return standing, found && standing.Stops()
}

// SetQuotaStanding makes a standing the run's. Refusals is 0 but in the record that counts them.
func (l *Ledger) SetQuotaStanding(standing *quota.Standing, refusals int64) {
	l.quota.standing = event.Budget{
		Name: event.BudgetQuota, Limit: standing.Limit.Amount, Consumed: event.Known(standing.Used), Status: standing.Status,
		Quota: event.Quota{
			Per: string(standing.Quota.Per), Every: string(standing.Quota.Every), Label: standing.Owner.Label,
			Measure: standing.Limit.Measure, RenewsAt: standing.RenewsAt.UTC(), Refusals: refusals,
		},
	}
	l.quota.standing.Explanation = words.QuotaStanding(&l.quota.standing, standing.RenewsAt)
	l.quota.stops, l.quota.scope = standing.Stops(), standing.AllowanceID()+"/"+string(standing.Limit.Measure)
}

// SetQuotaUnmetered ends the run at a quota that stops and that its model would
// escape. It reports whether there is one.
func (l *Ledger) SetQuotaUnmetered(found Unmetered) bool {
	for _, measure := range [...]event.BudgetName{event.BudgetCost, event.BudgetTokens} {
		stopping, limit := l.settings.Quotas.Stopping(measure)
		advice := found.Advice(measure)
		if stopping == nil || advice == "" {
			continue
		}
		l.quota.standing = event.Budget{
			Name: event.BudgetQuota, Limit: limit, Status: event.BudgetUnknown,
			Quota: event.Quota{Per: string(stopping.Per), Every: string(stopping.Every), Measure: measure},
		}
		l.quota.standing.Explanation = words.QuotaUnchecked(&l.quota.standing, advice)
		l.quota.stops = true
		return true
	}
	return false
}

// QuotaOverrun returns the standing at which the run should stop, until that renews.
func (l *Ledger) QuotaOverrun() (event.Budget, bool) {
	renews := l.quota.standing.Quota.RenewsAt
	return l.quota.standing, l.quota.stops && l.settings.HasQuotas() && (renews.IsZero() || l.settings.Now() < instant.Of(renews))
}

func (q *quotaState) code(c *snapshot.Codec) {
	c.Message(1, func(c *snapshot.Codec) { codeAmounts(&q.account.Charged, c) })
	snapshot.List(c, 2, &q.account.Unlabelled, func(u *quota.Unlabelled, c *snapshot.Codec) {
		snapshot.Text(c, 1, &u.ScopeID)
		snapshot.Int(c, 2, &u.Renews)
		c.Message(3, func(c *snapshot.Codec) { codeAmounts(&u.Charged, c) })
	})
	c.Bool(3, &q.stops)
	snapshot.Text(c, 4, &q.scope)

	b, renews := &q.standing, instant.Of(q.standing.Quota.RenewsAt)
	snapshot.Text(c, 5, &b.Name)
	snapshot.Int(c, 6, &b.Limit)
	c.Count(7, &b.Consumed)
	snapshot.Text(c, 8, &b.Status)
	snapshot.Text(c, 9, &b.Explanation)
	snapshot.Text(c, 10, &b.Quota.Per)
	snapshot.Text(c, 11, &b.Quota.Every)
	snapshot.Text(c, 12, &b.Quota.Label)
	snapshot.Text(c, 13, &b.Quota.Measure)
	snapshot.Int(c, 14, &renews)
	snapshot.Int(c, 15, &b.Quota.Refusals)
	b.Quota.RenewsAt = renews.Time()
	snapshot.Optional(c, 16, &q.payer, func(p *payer, c *snapshot.Codec) {
		snapshot.Text(c, 1, &p.user)
		snapshot.Text(c, 2, &p.credential)
	})
}

func codeAmounts(a *quota.Amounts, c *snapshot.Codec) {
	snapshot.Int(c, 1, &a.Cost)
	snapshot.Int(c, 2, &a.Tokens)
	snapshot.Int(c, 3, &a.ToolCalls)
	snapshot.Int(c, 4, &a.Runs)
}
