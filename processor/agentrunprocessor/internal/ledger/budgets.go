package ledger

import (
	"slices"
	"strconv"
	"time"

	"github.com/runstitch/runstitch/internal/budget"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/internal/words"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/stats"
)

// crossing is the furthest status that was announced for a budget.
type crossing struct {
	name   event.BudgetName
	limit  int64
	status event.BudgetStatus
	// scope tells apart the allowances of quotas. It is empty for a budget.
	scope string
}

// Position is where in a run a budget notice belongs.
type Position struct {
	Turn   int
	Seq    int64
	Time   instant.Time
	Parent [8]byte
	// Closing says that the run spends nothing more here, so a crossing stops nothing.
	Closing bool
	Untimed bool
}

// Spending returns what the run has used. Budgets and totals read nothing else.
func (l *Ledger) Spending() budget.Spending {
	spending := budget.Spending{Usage: l.Usage.Usage}
	read := l.NotRead() == ""
	noCalls := l.Calls == 0 && read && !l.Labels.CallsHidden
	if calls := l.Calls + l.UnreadCalls; calls > 0 || noCalls {
		spending.ToolCalls = event.Known(calls)
	}
	if l.Retries > 0 || l.Calls > 0 || read {
		spending.Retries = event.Known(l.Retries)
	}
	if l.Repeats > 0 || noCalls {
		spending.Repeats = event.Known(l.Repeats)
	}
	if l.Timed {
		spending.DurationMS = event.Known(l.Worked.Milliseconds())
	}
	return spending
}

// NotRead returns the gap, if any, by which the run may have done anything without
// our seeing it.
func (l *Ledger) NotRead() event.Gap {
	for _, gap := range l.Gaps {
		if gap == event.GapUnreadableStream || gap == event.GapUnknownDialect || gap == event.GapNoModelTraffic {
			return gap
		}
	}
	return ""
}

// status leaves aside what the reading may lack.
func (l *Ledger) status(consumed event.Count, limit int64) event.BudgetStatus {
	switch {
	case !consumed.Known():
		return event.BudgetUnknown
	case consumed.Int() > limit:
		return event.BudgetExhausted
	case consumed.Int() >= l.settings.Budgets.WarningLevel(limit):
		return event.BudgetApproaching
	}
	return event.BudgetWithin
}

// Standing returns how near the run is to a limit. It is never within one when a
// part of unknown size is missing from the count.
func (l *Ledger) Standing(name event.BudgetName, limit int64) event.Budget {
	kind := budget.KindOf(name)
	b := event.Budget{Name: name, Limit: limit, Consumed: kind.Meter(l.Spending())}
	caveats := l.caveats(kind)
	b.Status = l.status(b.Consumed, limit)
	if b.Status == event.BudgetWithin && (caveats.NotRead != "" || caveats.NoPrice != "") {
		b.Status = event.BudgetUnknown
	}
	b.Explanation = words.Standing(&b, caveats)
	return b
}

func (l *Ledger) caveats(kind *budget.Kind) (caveats words.Caveats) {
	if kind.Name != event.BudgetDuration {
		caveats.NotRead, caveats.UsageMissing = l.NotRead(), kind.FromUsage && l.Usage.Partial
	}
	if kind.Name == event.BudgetToolCalls {
		caveats.UnreadEvents = l.UnreadCalls
	}
	if kind.Name == event.BudgetCost {
		caveats.AtListPrice = l.Usage.CostSource == event.CostList
		caveats.NoPrice = l.Usage.Advice(event.BudgetCost)
	}
	return caveats
}

// Overrun returns the first limit that the run has passed and should stop at.
func (l *Ledger) Overrun() (event.Budget, bool) {
	if l.Limits.Stop.IsZero() {
		return event.Budget{}, false
	}
	spending := l.Spending()
	for kind, limit := range l.Limits.Stop.All() {
		if kind.Meter(spending).Int() > limit {
			return l.Standing(kind.Name, limit), true
		}
	}
	return event.Budget{}, false
}

// OverTime reports whether the run has passed a duration at which it should stop.
func (l *Ledger) OverTime() bool {
	limit, ok := l.Limits.Stop.Get(event.BudgetDuration)
	return ok && l.Worked.Milliseconds() > limit
}

// StandingAtStop returns the run's standing against the limit that ended it, which
// the operator may have raised since. It reports false if we never held the run to one.
func (l *Ledger) StandingAtStop(name event.BudgetName) (event.Budget, bool) {
	if limit, ok := l.Limits.Stop.Get(name); ok && l.stoppedUnpriced(name) {
		return l.Standing(name, limit), true
	}
	if crossed := l.crossingOf(name, ""); crossed != nil {
		return l.Standing(name, crossed.limit), true
	}
	return event.Budget{}, false
}

// stoppedUnpriced reports whether a stop at this budget was for want of a price, or of usage to price.
func (l *Ledger) stoppedUnpriced(name event.BudgetName) bool {
	crossed := l.crossingOf(name, "")
	return name == event.BudgetCost && (l.Usage.Unpriced || l.Usage.Silent) && (crossed == nil || crossed.status != event.BudgetExhausted)
}

// HasCrossed reports whether the run has come close to a limit or passed one.
func (l *Ledger) HasCrossed() bool { return len(l.crossings) > 0 }

// HasExhausted reports whether the run has passed a limit.
func (l *Ledger) HasExhausted() bool {
	return slices.ContainsFunc(l.crossings, func(c crossing) bool { return c.status == event.BudgetExhausted })
}

func (l *Ledger) crossingOf(name event.BudgetName, scope string) *crossing {
	if i := slices.IndexFunc(l.crossings, func(c crossing) bool { return c.name == name && c.scope == scope }); i >= 0 {
		return &l.crossings[i]
	}
	return nil
}

func (l *Ledger) isNews(next crossing) bool {
	if next.status != event.BudgetApproaching && next.status != event.BudgetExhausted {
		return false
	}
	old := l.crossingOf(next.name, next.scope)
	return old == nil || (next != *old && (old.status != event.BudgetExhausted || next.limit > old.limit))
}

// newCrossings returns the limits that have reached a status which was not announced yet.
func (l *Ledger) newCrossings() (found []crossing) {
	if !l.Limits.Shown.IsZero() {
		spending := l.Spending()
		for kind, limit := range l.Limits.Shown.All() {
			if next := (crossing{name: kind.Name, limit: limit, status: l.status(kind.Meter(spending), limit)}); l.isNews(next) {
				found = append(found, next)
			}
		}
	}
	// The record of an allowance's refusals tells of its standing only in its ending.
	shared := &l.quota.standing
	if next := (crossing{shared.Name, shared.Limit, shared.Status, l.quota.scope}); l.isNews(next) && shared.Quota.Refusals == 0 {
		found = append(found, next)
	}
	return found
}

// MayCross reports whether AnnounceCrossings has anything to announce.
func (l *Ledger) MayCross() bool { return len(l.newCrossings()) > 0 }

// AnnounceCrossings exports a span for each new crossing, and returns their events.
func (l *Ledger) AnnounceCrossings(at Position) (notices []event.Event) {
	for _, next := range l.newCrossings() {
		kind := event.TypeBudgetExhausted
		if next.status == event.BudgetApproaching {
			kind = event.TypeBudgetApproaching
		}
		notice := event.Event{
			Type: kind, Time: at.Time.Time(), Turn: at.Turn, Seq: at.Seq, Untimed: at.Untimed,
			Evidence: event.EvidenceObserved, Budget: new(l.recordCrossing(next)), Spend: event.Spend{Closing: at.Closing},
			Labels: event.Labels{
				Source: l.Labels.Source, Route: l.Labels.Route, Agent: l.Labels.Agent, Trigger: l.Labels.Trigger, User: l.Labels.User, Tags: l.Labels.Tags,
			},
		}
		id := l.SpanID(ids.Kind(kind), string(next.name)+strconv.FormatInt(next.limit, 10)+next.scope)
		l.Export(spanform.Finished{Event: &notice, ID: id, Parent: at.Parent})
		notices = append(notices, notice)
	}
	return notices
}

// recordCrossing notes and counts a crossing, and returns its standing.
func (l *Ledger) recordCrossing(next crossing) event.Budget {
	if old := l.crossingOf(next.name, next.scope); old != nil {
		*old = next
	} else {
		l.crossings = append(l.crossings, next)
	}
	if next.name != event.BudgetQuota {
		l.settings.Stats.Crossings.Add(stats.Crossing{Budget: next.name, Status: next.status})
		return l.Standing(next.name, next.limit)
	}
	shared := &l.quota.standing.Quota
	limit := stats.QuotaLimit{Per: shared.Per, Every: shared.Every, Measure: shared.Measure}
	l.settings.Stats.QuotaCrossings.Add(stats.QuotaCrossing{QuotaLimit: limit, Status: next.status})
	return l.quota.standing
}

// NextTimeMark is the working time at which the duration budget next has news, or 0.
func (l *Ledger) NextTimeMark() time.Duration {
	shown, ok := l.Limits.Shown.Get(event.BudgetDuration)
	if !ok {
		return 0
	}
	stop, _ := l.Limits.Stop.Get(event.BudgetDuration)
	for _, ms := range [...]int64{l.settings.Budgets.WarningLevel(shown), shown + 1, stop + 1} {
		if ms > l.Worked.Milliseconds() {
			return time.Duration(ms) * time.Millisecond
		}
	}
	return 0
}

// StoppedBy returns the budget of ours that an ending names, if it names one.
func StoppedBy(state event.State, reason event.Reason) event.BudgetName {
	if name := event.BudgetName(reason); state == event.StateBudgetExhausted && budget.KindOf(name) != nil {
		return name
	}
	return ""
}
