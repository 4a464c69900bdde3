package agentrunprocessor

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/runstitch/runstitch/internal/event"
)

// observe publishes the engine's own counters, so that counting an event costs
// no more than an addition.
func (p *runProcessor) observe(ctx context.Context) error {
	t, stats := p.telemetry, p.engine.Stats()
	t.ProcessorAgentRunRefused.Add(ctx, 0)
	return errors.Join(
		t.RegisterProcessorAgentRunRunsCallback(p.locked(func(o metric.Int64Observer) { observeBy(o, "state", stats.Runs) })),
		t.RegisterProcessorAgentRunCallsCallback(p.locked(func(o metric.Int64Observer) { observeBy(o, "outcome", stats.Calls) })),
		t.RegisterProcessorAgentRunApprovalsCallback(p.locked(func(o metric.Int64Observer) { observeBy(o, "decision", stats.Approvals) })),
		t.RegisterProcessorAgentRunDroppedCallback(p.locked(func(o metric.Int64Observer) {
			observeBy(o, "cause", stats.Dropped)
			o.Observe(p.outbox.Rejected(), metric.WithAttributes(attribute.String("cause", "rejected")))
		})),
		t.RegisterProcessorAgentRunBudgetCrossingsCallback(p.locked(func(o metric.Int64Observer) {
			for crossing, n := range stats.Crossings {
				o.Observe(n, metric.WithAttributes(attribute.String("budget", string(crossing.Budget)), attribute.String("status", string(crossing.Status))))
			}
		})),
		t.RegisterProcessorAgentRunOpenRunsCallback(p.gauge(p.engine.OpenRuns)),
		t.RegisterProcessorAgentRunWaitingRunsCallback(p.gauge(p.engine.WaitingRuns)),
		t.RegisterProcessorAgentRunOutboxSizeCallback(p.gauge(p.outbox.Spans)),
		t.RegisterProcessorAgentRunOldestPendingApprovalCallback(func(_ context.Context, o metric.Float64Observer) error {
			p.mu.Lock()
			defer p.mu.Unlock()
			o.Observe(p.engine.OldestPendingApproval(time.Now()).Seconds())
			return nil
		}),
	)
}

func (p *runProcessor) locked(observe func(metric.Int64Observer)) metric.Int64Callback {
	return func(_ context.Context, o metric.Int64Observer) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		observe(o)
		return nil
	}
}

func (p *runProcessor) gauge(read func() int) metric.Int64Callback {
	return p.locked(func(o metric.Int64Observer) { o.Observe(int64(read())) })
}

func observeBy[K ~string](o metric.Int64Observer, label string, counts map[K]int64) {
	for value, n := range counts {
		o.Observe(n, metric.WithAttributes(attribute.String(label, string(value))))
	}
}

func (p *runProcessor) recordApprovalWait(decision event.Decision, waited time.Duration) {
	p.telemetry.ProcessorAgentRunApprovalWait.Record(context.Background(), waited.Seconds(), metric.WithAttributes(attribute.String("decision", string(decision))))
}
