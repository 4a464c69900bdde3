package stitch

import (
	"time"

	"github.com/runstitch/runstitch/internal/event"
)

// Cause says why telemetry was dropped.
type Cause string

// The causes.
const (
	CauseFault           Cause = "fault"
	CauseOutboxFull      Cause = "outbox_full"
	CauseRunTooLarge     Cause = "run_too_large"
	CauseTooManyRuns     Cause = "too_many_runs"
	CauseUnreadableState Cause = "unreadable_state"
)

// Crossing is a budget reaching a status.
type Crossing struct {
	Budget event.BudgetName
	Status event.BudgetStatus
}

// Stats counts from the engine's start. Every key is there from the start, so
// that an alert sees the step from 0 to 1.
type Stats struct {
	Runs      map[event.State]int64
	Calls     map[event.Outcome]int64
	Approvals map[event.Decision]int64
	Crossings map[Crossing]int64
	Dropped   map[Cause]int64
}

func newStats() Stats {
	var crossings []Crossing
	for _, name := range event.BudgetNames {
		crossings = append(crossings, Crossing{name, event.BudgetApproaching}, Crossing{name, event.BudgetExhausted})
	}
	stats := Stats{
		Runs: zeros(event.States), Calls: zeros(event.Outcomes), Approvals: zeros(event.Decisions), Crossings: zeros(crossings),
		Dropped: zeros([]Cause{CauseFault, CauseOutboxFull, CauseRunTooLarge, CauseTooManyRuns, CauseUnreadableState}),
	}
	delete(stats.Runs, event.StateRunning)
	delete(stats.Calls, event.OutcomeRunning)
	delete(stats.Calls, event.OutcomeWaiting)
	return stats
}

func zeros[K comparable](keys []K) map[K]int64 {
	counts := map[K]int64{}
	for _, key := range keys {
		counts[key] = 0
	}
	return counts
}

// tally ignores a key that is not one of ours, which keeps labels bounded.
func tally[K comparable](counts map[K]int64, key K) {
	if n, known := counts[key]; known {
		counts[key] = n + 1
	}
}

// Stats returns the counters, which go on changing.
func (g *Engine) Stats() *Stats { return &g.stats }

// OpenRuns is the number of runs and traces that have no ending yet.
func (g *Engine) OpenRuns() int { return g.phases[phaseOpen].Len() }

// WaitingRuns is the number of runs that wait for a further turn.
func (g *Engine) WaitingRuns() int { return g.phases[phaseWaiting].Len() }

// OldestPendingApproval is the age of the approval that has waited longest.
func (g *Engine) OldestPendingApproval(now time.Time) time.Duration {
	oldest := at(now)
	for e := range g.index.asking {
		oldest = min(oldest, e.askedAt)
	}
	return time.Duration(at(now) - oldest)
}

var dropMessages = map[Cause]string{
	CauseFault:           "A run was forgotten after a fault in agent_run; its record will be incomplete",
	CauseOutboxFull:      "Spans of live runs are being dropped: the next component does not take them, and limits::outbox_mib is used up",
	CauseRunTooLarge:     "A run has passed limits::items_per_run; its record will be incomplete",
	CauseTooManyRuns:     "The longest silent runs are being ended early, at limits::open_runs or limits::waiting_runs",
	CauseUnreadableState: "Part of the saved state is damaged and was left out",
}

// drop counts a loss. The logger is sampled, so a flood is a few lines.
func (g *Engine) drop(cause Cause) {
	g.stats.Dropped[cause]++
	g.settings.Logger.Warn(dropMessages[cause])
}
