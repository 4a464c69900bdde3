package agentrunprocessor

import (
	"context"
	"errors"
	"maps"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/quota"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/foreign"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/registry"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/stats"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/streamed"
)

// observe publishes the engines' own counters, so that counting an event costs
// no more than an addition.
func (p *runProcessor) observe(ctx context.Context) error {
	t := p.telemetry
	t.ProcessorAgentRunRefused.Add(ctx, 0)
	return errors.Join(
		t.RegisterProcessorAgentRunRunsCallback(counterBy(p, "state", func(s *stats.Stats) stats.Counter[event.State] { return s.Runs })),
		t.RegisterProcessorAgentRunCallsCallback(counterBy(p, "outcome", func(s *stats.Stats) stats.Counter[event.Outcome] { return s.Calls })),
		t.RegisterProcessorAgentRunApprovalsCallback(counterBy(p, "decision", func(s *stats.Stats) stats.Counter[event.Decision] { return s.Approvals })),
		t.RegisterProcessorAgentRunDroppedCallback(p.observeDropped),
		t.RegisterProcessorAgentRunBudgetCrossingsCallback(p.observeCrossings),
		t.RegisterProcessorAgentRunQuotaCrossingsCallback(p.observeQuotaCrossings),
		t.RegisterProcessorAgentRunQuotaRefusalsCallback(p.observeQuotaRefusals),
		t.RegisterProcessorAgentRunQuotaUseCallback(p.observeQuotaUse),
		t.RegisterProcessorAgentRunOpenRunsCallback(p.runsIn(registry.PhaseOpen)),
		t.RegisterProcessorAgentRunWaitingRunsCallback(p.runsIn(registry.PhaseWaiting)),
		t.RegisterProcessorAgentRunOutboxSizeCallback(func(_ context.Context, o metric.Int64Observer) error {
			o.Observe(p.outbox.Spans())
			return nil
		}),
		t.RegisterProcessorAgentRunOldestPendingApprovalCallback(func(_ context.Context, o metric.Float64Observer) error {
			p.streamed.inspect(func(engine *streamed.Engine) { o.Observe(engine.OldestPendingApproval(time.Now()).Seconds()) })
			return nil
		}),
	)
}

// sumOfEngines adds up one counter of both engines.
func sumOfEngines[K comparable](p *runProcessor, counter func(*stats.Stats) stats.Counter[K]) (sum map[K]int64) {
	p.streamed.inspect(func(engine *streamed.Engine) { sum = maps.Clone(counter(engine.Stats())) })
	p.foreign.inspect(func(engine *foreign.Engine) {
		for key, n := range counter(engine.Stats()) {
			sum[key] += n
		}
	})
	return sum
}

func counterBy[K ~string](p *runProcessor, label string, counter func(*stats.Stats) stats.Counter[K]) metric.Int64Callback {
	return func(_ context.Context, o metric.Int64Observer) error {
		for value, n := range sumOfEngines(p, counter) {
			o.Observe(n, metric.WithAttributes(attribute.String(label, string(value))))
		}
		return nil
	}
}

func (p *runProcessor) observeDropped(ctx context.Context, o metric.Int64Observer) error {
	o.Observe(p.outbox.Rejected(), metric.WithAttributes(attribute.String("cause", "rejected")))
	return counterBy(p, "cause", func(s *stats.Stats) stats.Counter[stats.Cause] { return s.Dropped })(ctx, o)
}

func (p *runProcessor) observeCrossings(_ context.Context, o metric.Int64Observer) error {
	for crossing, n := range sumOfEngines(p, func(s *stats.Stats) stats.Counter[stats.Crossing] { return s.Crossings }) {
		o.Observe(n, metric.WithAttributes(attribute.String("budget", string(crossing.Budget)), attribute.String("status", string(crossing.Status))))
	}
	return nil
}

func quotaAttributes(limit stats.QuotaLimit, more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributes(append(more,
		attribute.String("per", limit.Per), attribute.String("every", limit.Every), attribute.String("measure", string(limit.Measure)),
	)...)
}

func (p *runProcessor) observeQuotaCrossings(_ context.Context, o metric.Int64Observer) error {
	for crossing, n := range sumOfEngines(p, func(s *stats.Stats) stats.Counter[stats.QuotaCrossing] { return s.QuotaCrossings }) {
		o.Observe(n, quotaAttributes(crossing.QuotaLimit, attribute.String("status", string(crossing.Status))))
	}
	return nil
}

func (p *runProcessor) observeQuotaRefusals(_ context.Context, o metric.Int64Observer) error {
	for limit, n := range sumOfEngines(p, func(s *stats.Stats) stats.Counter[stats.QuotaLimit] { return s.QuotaRefusals }) {
		o.Observe(n, quotaAttributes(limit))
	}
	return nil
}

func (p *runProcessor) observeQuotaUse(_ context.Context, o metric.Float64Observer) error {
	// Allowances are ordered by their fullest limit, so the first few stand for all.
	const inspected = 100
	highest := map[stats.QuotaLimit]float64{}
	for _, use := range p.quotas.Report(quota.Selection{Max: inspected}, time.Now()) {
		for _, limit := range use.Quota.Limits {
			key := stats.QuotaLimitOf(use.Quota, limit.Measure)
			share := highest[key]
			for _, allowance := range use.Allowances {
				share = max(share, float64(allowance.Used.Of(limit.Measure))/float64(max(limit.Amount, 1)))
			}
			highest[key] = share
		}
	}
	for limit, share := range highest {
		o.Observe(share, quotaAttributes(limit))
	}
	return nil
}

func (p *runProcessor) runsIn(phase registry.Phase) metric.Int64Callback {
	return func(_ context.Context, o metric.Int64Observer) error {
		var count int
		p.streamed.inspect(func(engine *streamed.Engine) { count += engine.Count(phase) })
		p.foreign.inspect(func(engine *foreign.Engine) { count += engine.Count(phase) })
		o.Observe(int64(count))
		return nil
	}
}

func (p *runProcessor) recordApprovalWait(decision event.Decision, waited time.Duration) {
	p.telemetry.ProcessorAgentRunApprovalWait.Record(context.Background(), waited.Seconds(), metric.WithAttributes(attribute.String("decision", string(decision))))
}
