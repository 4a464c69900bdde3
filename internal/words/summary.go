package words

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/runstitch/runstitch/internal/event"
)

// Summary is what the summary of a run is made from.
type Summary struct {
	// Ending has the run's labels.
	Ending *event.Event
	// StoppedBy is the budget of ours that ended the run, if one did, and StoppedAt
	// its limit.
	StoppedBy event.BudgetName
	StoppedAt event.Count
	// Unpriced says that the run was not over that limit, but used a model with no price,
	// or with NoUsage one that reports no usage.
	Unpriced, NoUsage bool
	// Calls is the result of CallOutcomes.
	Calls   string
	Budgets []event.Budget
	Looped  bool
}

// String says in a few sentences how the run ended and what became of its calls.
func (s *Summary) String() string {
	var text string
	quota := slices.IndexFunc(s.Budgets, func(b event.Budget) bool { return b.Name == event.BudgetQuota })
	switch verb := stopVerb(s.Ending.Source); {
	case quota >= 0 && s.Budgets[quota].Quota.Refusals > 0:
		text = QuotaRefusals(s.Budgets[quota].Quota.Refusals) + "."
	case !s.StoppedAt.Known():
		text = Ending(s.Ending) + "."
	case s.Unpriced && s.NoUsage:
		text = verb + ", since the limit of " + Amount(s.StoppedBy, s.StoppedAt.Int()) + " cannot hold a model that reports no usage."
	case s.Unpriced:
		text = verb + ", since the limit of " + Amount(s.StoppedBy, s.StoppedAt.Int()) + " cannot hold a model that has no price."
	default:
		text = verb + " at the limit of " + Amount(s.StoppedBy, s.StoppedAt.Int()) + "."
	}
	if s.Calls != "" {
		text += " " + s.Calls + "."
	}
	for i := range s.Budgets {
		switch b := &s.Budgets[i]; {
		case b.Name == event.BudgetQuota && (b.Status == event.BudgetExhausted || s.Ending.Reason == event.ReasonQuota):
			text += " " + b.Explanation
		case b.Status == event.BudgetExhausted && b.Name != s.StoppedBy:
			text += " It went over the limit of " + Amount(b.Name, b.Limit) + "."
		}
	}
	if s.Looped && s.StoppedBy != "" {
		text += " It may have been looping."
	}
	return text
}

// SplitSummary returns a summary's first sentence, which says how the run ended,
// and the rest. It serves layout only: what a summary says is in the record's fields.
func SplitSummary(summary string) (headline, details string) {
	headline, details, _ = strings.Cut(summary, ". ")
	if details != "" {
		headline += "."
	}
	return headline, details
}

// outcomePhrases has the singular and the plural.
var outcomePhrases = map[event.Outcome][2]string{
	event.OutcomeRunning:   {"is running", "are running"},
	event.OutcomeWaiting:   {"is waiting", "are waiting"},
	event.OutcomeSucceeded: {"succeeded", "succeeded"},
	event.OutcomeFailed:    {"failed", "failed"},
	event.OutcomeReturned:  {"returned a result", "returned a result"},
	event.OutcomeDenied:    {"was denied", "were denied"},
	event.OutcomeNotRun:    {"did not run", "did not run"},
	event.OutcomeUnknown:   {"has no known result", "have no known result"},
}

// CallOutcomes writes how many calls had each of some outcomes: "2 calls
// succeeded, 1 failed". It is empty if none had.
func CallOutcomes(outcomes []event.Outcome, count func(event.Outcome) int64) string {
	var text strings.Builder
	for _, outcome := range outcomes {
		n := count(outcome)
		if n <= 0 {
			continue
		}
		if text.Len() == 0 {
			text.WriteString(Count(n, "call", "calls"))
		} else {
			text.WriteString(", " + strconv.FormatInt(n, 10))
		}
		text.WriteString(" " + outcomePhrases[outcome][min(n, 2)-1])
	}
	return text.String()
}

// LoopWarning warns of a tool that was called again and again.
func LoopWarning(tool string, times int64) string {
	return fmt.Sprintf("The run may have been looping: it called %s %d times with identical arguments.", tool, times)
}

// ReplyWarning warns of a reply that followed calls that did not work.
func ReplyWarning(calls string) string {
	return "The agent replied, but " + calls + ". A reply is not proof that an action worked."
}

// TaskWarning warns of a task that was reported done though some calls did not work.
func TaskWarning(task, calls string) string {
	return "Task " + task + " was reported done, but " + calls + "."
}
