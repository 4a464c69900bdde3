package ledger

import (
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/internal/words"
)

// A run that made this many identical calls may have been looping.
const minLoopCalls = 3

// MaxDoubtfulTasks bounds the tasks that are named in warnings.
const MaxDoubtfulTasks = 10

// DoubtfulTask is a task that was reported done, though some of its calls had trouble.
type DoubtfulTask struct {
	Name  string
	Calls *Outcomes
}

// Totals returns the run's account at an ending, which Describe has completed.
func (l *Ledger) Totals(ending *event.Event, doubtful []DoubtfulTask) *spanform.Totals {
	l.settings.logUnpriced(l.Usage.UnpricedModel)
	spending := l.Spending()
	t := &spanform.Totals{
		DurationMS:    spending.DurationMS,
		Usage:         spending.Usage,
		TokensPartial: l.Usage.Partial && spending.Tokens().Known(),
		CostPartial:   (l.Usage.Partial || l.Usage.Unpriced) && spending.Cost.Known(),
		ContextTokens: nonNegative(l.ContextTokens),
		Retries:       spending.Retries,
		Quiet:         ending.State == event.StateCompleted && !l.Busy && !l.Labels.CallsHidden && len(ending.Gaps) == 0 && !l.HasCrossed(),
	}
	// An unread frame spends the budget, but the record counts only the calls that were seen.
	if l.Calls > 0 || (l.NotRead() == "" && !l.Labels.CallsHidden) {
		t.ToolCalls = event.Known(l.Calls)
	}
	for kind, limit := range l.Limits.Shown.All() {
		if t.Budgets == nil {
			t.Budgets = make([]event.Budget, 0, len(event.StandingNames))
		}
		t.Budgets = append(t.Budgets, l.Standing(kind.Name, limit))
	}
	if l.quota.standing.Name != "" {
		t.Budgets = append(t.Budgets, l.quota.standing)
	}
	l.addWarnings(t, doubtful)
	summary := words.Summary{
		Ending: ending, StoppedBy: StoppedBy(ending.State, ending.Reason),
		Calls: words.CallOutcomes(event.Outcomes, l.Outcomes.Of), Budgets: t.Budgets, Looped: t.Looped,
	}
	if limit, ok := l.Limits.Stop.Get(summary.StoppedBy); ok {
		summary.StoppedAt, summary.Unpriced = event.Known(limit), l.stoppedUnpriced(summary.StoppedBy)
		summary.NoUsage = !l.Usage.Unpriced
	}
	t.Summary = summary.String()
	return t
}

func (l *Ledger) addWarnings(t *spanform.Totals, doubtful []DoubtfulTask) {
	t.Looped = l.mostRepeatedTimes >= minLoopCalls
	if t.Looped {
		t.Warnings = append(t.Warnings, words.LoopWarning(l.mostRepeated, l.mostRepeatedTimes))
	}
	if calls := words.CallOutcomes(troubles, l.Outcomes.Of); l.Replied && calls != "" {
		t.Warnings, t.ClaimedAfterFailure = append(t.Warnings, words.ReplyWarning(calls)), true
	}
	for _, task := range doubtful {
		if calls := words.CallOutcomes(troubles, task.Calls.Of); calls != "" && len(t.Warnings) < MaxDoubtfulTasks {
			t.Warnings, t.ClaimedAfterFailure = append(t.Warnings, words.TaskWarning(task.Name, calls)), true
		}
	}
}
