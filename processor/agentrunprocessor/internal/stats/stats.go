// Package stats holds the counters behind the processor's metrics. They are
// plain numbers under their engine's lock, and are read when metrics are collected.
package stats

import (
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/quota"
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

var dropMessages = map[Cause]string{
	CauseFault:           "A run was forgotten after a fault in agent_run; its record will be incomplete",
	CauseOutboxFull:      "Spans of live runs are being dropped: the next component does not take them, and limits::outbox_mib is used up",
	CauseRunTooLarge:     "A run has passed limits::items_per_run; its record will be incomplete",
	CauseTooManyRuns:     "The longest silent runs are being ended early, at limits::open_runs or limits::waiting_runs",
	CauseUnreadableState: "Part of the saved state is damaged and was left out",
}

// Crossing is a budget reaching a status.
type Crossing struct {
	Budget event.BudgetName
	Status event.BudgetStatus
}

// QuotaLimit is one limit of a quota.
type QuotaLimit struct {
	Per, Every string
	Measure    event.BudgetName
}

// QuotaLimitOf names a quota's limit on a measure.
func QuotaLimitOf(q *quota.Quota, measure event.BudgetName) QuotaLimit {
	return QuotaLimit{string(q.Per), string(q.Every), measure}
}

// QuotaCrossing is a run finding one of its allowances in a status.
type QuotaCrossing struct {
	QuotaLimit
	Status event.BudgetStatus
}

// Counter counts by a fixed set of keys. Every key is there from the start, so
// that an alert sees the step from 0 to 1.
type Counter[K comparable] map[K]int64

func newCounter[K comparable](keys []K, except ...K) Counter[K] {
	counter := Counter[K]{}
	for _, key := range keys {
		counter[key] = 0
	}
	for _, key := range except {
		delete(counter, key)
	}
	return counter
}

// Add counts one. It ignores an unknown key, which keeps the metric's labels bounded.
func (c Counter[K]) Add(key K) {
	if n, known := c[key]; known {
		c[key] = n + 1
	}
}

// Stats counts from an engine's start.
type Stats struct {
	Runs      Counter[event.State]
	Calls     Counter[event.Outcome]
	Approvals Counter[event.Decision]
	Crossings Counter[Crossing]
	Dropped   Counter[Cause]

	QuotaCrossings Counter[QuotaCrossing]
	QuotaRefusals  Counter[QuotaLimit]

	logger *zap.Logger
}

// New returns counters at 0. The logger should be sampled, since Drop logs each loss.
func New(logger *zap.Logger, quotas []quota.Quota) *Stats {
	var crossings []Crossing
	for _, name := range event.BudgetNames {
		crossings = append(crossings, Crossing{name, event.BudgetApproaching}, Crossing{name, event.BudgetExhausted})
	}
	s := &Stats{
		Runs:      newCounter(event.States, event.StateRunning),
		Calls:     newCounter(event.Outcomes, event.OutcomeRunning, event.OutcomeWaiting),
		Approvals: newCounter(event.Decisions),
		Crossings: newCounter(crossings),
		Dropped:   newCounter([]Cause{CauseFault, CauseOutboxFull, CauseRunTooLarge, CauseTooManyRuns, CauseUnreadableState}),
		logger:    logger,

		QuotaCrossings: Counter[QuotaCrossing]{},
		QuotaRefusals:  Counter[QuotaLimit]{},
	}
	s.AddQuotas(quotas)
	return s
}

// AddQuotas makes the counters of quotas exist. Those that do keep their counts.
func (s *Stats) AddQuotas(quotas []quota.Quota) {
	for i := range quotas {
		for _, limit := range quotas[i].Limits {
			key := QuotaLimitOf(&quotas[i], limit.Measure)
			s.QuotaRefusals[key] += 0
			s.QuotaCrossings[QuotaCrossing{key, event.BudgetApproaching}] += 0
			s.QuotaCrossings[QuotaCrossing{key, event.BudgetExhausted}] += 0
		}
	}
}

// Drop counts and logs a loss.
func (s *Stats) Drop(cause Cause) {
	s.Dropped.Add(cause)
	s.logger.Warn(dropMessages[cause])
}
