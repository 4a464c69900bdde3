package outline

import (
	"iter"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/runstitch/runstitch/internal/budget"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/words"
)

// Status is a state, an outcome, a decision or a budget's status.
type Status string

// Label is the status in words.
func (s Status) Label() string { return strings.ReplaceAll(string(s), "_", " ") }

// Mark is the kind of sign that goes with a status, so that colour never has to
// tell it alone.
type Mark string

// The marks.
const (
	MarkGood    Mark = "good"
	MarkEnded   Mark = "ended"
	MarkFailed  Mark = "failed"
	MarkRunning Mark = "running"
	MarkWaiting Mark = "waiting"
	MarkStopped Mark = "stopped"
	MarkUnknown Mark = "unknown"
	MarkNear    Mark = "near"
	MarkLimit   Mark = "limit"
	MarkNeutral Mark = "neutral"
)

// A completed run gets no tick, since it says nothing of the user's goal.
var marks = map[Status]Mark{
	Status(event.StateRunning):         MarkRunning,
	Status(event.StateAwaitingInput):   MarkWaiting,
	Status(event.StateCompleted):       MarkEnded,
	Status(event.StateFailed):          MarkFailed,
	Status(event.StateCancelled):       MarkStopped,
	Status(event.StateInterrupted):     MarkUnknown,
	Status(event.StateBudgetExhausted): MarkLimit,
	Status(event.OutcomeWaiting):       MarkWaiting,
	Status(event.OutcomeSucceeded):     MarkGood,
	Status(event.OutcomeDenied):        MarkStopped,
	Status(event.OutcomeNotRun):        MarkStopped,
	Status(event.OutcomeUnknown):       MarkUnknown,
	Status(event.DecisionPending):      MarkWaiting,
	Status(event.DecisionApproved):     MarkGood,
	Status(event.DecisionTimedOut):     MarkStopped,
	Status(event.BudgetWithin):         MarkGood,
	Status(event.BudgetApproaching):    MarkNear,
	Status(event.BudgetExhausted):      MarkLimit,
}

// Mark returns the status's sign.
func (s Status) Mark() Mark {
	if mark, ok := marks[s]; ok {
		return mark
	}
	return MarkNeutral
}

// NeedsAttention reports whether something went wrong or is still open.
func (s Status) NeedsAttention() bool {
	mark := s.Mark()
	return mark != MarkGood && mark != MarkEnded && mark != MarkNeutral
}

// StatusOf is the status that a timeline entry reports, if any.
func StatusOf(entry record.Entry) Status {
	switch entry.Type {
	case event.TypeBudgetApproaching:
		return Status(event.BudgetApproaching)
	case event.TypeBudgetExhausted:
		return Status(event.BudgetExhausted)
	case event.TypeApprovalRequested:
		return Status(event.DecisionPending)
	default:
		return Status(entry.Status)
	}
}

// Entries yields a timeline for reading. A call that started right after it was
// asked for gets one line for the two: the start, unless that is only inferred.
func Entries(timeline record.Timeline) iter.Seq2[int, record.Entry] {
	return func(yield func(int, record.Entry) bool) {
		for i := 0; i < timeline.Len(); i++ {
			place, entry := i, timeline.At(i)
			if entry.Type == event.TypeToolRequested && i+1 < timeline.Len() {
				if next := timeline.At(i + 1); next.Type == event.TypeToolStarted && next.Tool == entry.Tool {
					i++
					if next.Evidence == event.EvidenceObserved {
						place, entry = i, next
					}
				}
			}
			if !yield(place, entry) {
				return
			}
		}
	}
}

// Spent says how much of a budget is used, such as "3 of 20".
func Spent(b event.Budget) string {
	format := func(n int64) string {
		if kind := budget.KindOf(b.Measure()); kind == nil || kind.Unit == budget.UnitCount {
			return humanize.Comma(n)
		}
		return words.BareAmount(b.Measure(), n)
	}
	if !b.Consumed.Known() {
		return "limit " + format(b.Limit)
	}
	return format(b.Consumed.Int()) + " of " + format(b.Limit)
}

// Offset says how long after a run's start something happened. It is empty if
// either time is unknown.
func Offset(start, at record.Time) string {
	if !start.Known() || !at.Known() {
		return ""
	}
	const minuteMS = 60_000
	ms := max(at.Time().Sub(start.Time()).Milliseconds(), 0)
	if ms < minuteMS {
		return "+" + strconv.FormatFloat(float64(ms)/1000, 'f', 2, 64) + " s"
	}
	return "+" + words.FormatMS(ms)
}

// Facts lists the labels that a run has.
func Facts(r *record.Row) (facts []record.Figure) {
	add := func(label string, value record.Text) {
		if value != "" {
			facts = append(facts, record.Figure{Label: label, Value: string(value)})
		}
	}
	add("Agent", r.Agent)
	add("Model", r.Model)
	add("Dialect", r.Dialect)
	add("Route", r.Route)
	add("Trigger", r.Trigger)
	add("Tenant", r.Tenant)
	add("User", r.User)
	add("Tags", record.Text(record.FormatTags(r.Tags)))
	add("Conversation", r.ConversationID)
	add("Message", r.MessageID)
	return facts
}
