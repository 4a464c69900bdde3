package agentstreamreceiver

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/metadata"
)

const (
	signalTraces = "traces"
	signalLogs   = "logs"
)

// reporter tells the operator what was missed. It counts every case, and logs
// each kind at most once a minute.
type reporter struct {
	metrics *metadata.TelemetryBuilder
	logger  *zap.Logger
	sampled *zap.Logger
	hinted  sync.Map
}

func newReporter(settings component.TelemetrySettings) (*reporter, error) {
	metrics, err := metadata.NewTelemetryBuilder(settings)
	if err != nil {
		return nil, err
	}
	r := &reporter{metrics: metrics, logger: settings.Logger}
	r.sampled = settings.Logger.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, time.Minute, 1, 0)
	}))
	// A counter that exists before its first case lets that case fire an alert.
	r.dropped(signalTraces, 0, nil)
	r.dropped(signalLogs, 0, nil)
	return r, nil
}

func (r *reporter) dropped(signal string, events int, cause error) {
	r.metrics.AgentStreamDroppedEvents.Add(context.Background(), int64(events), metric.WithAttributes(attribute.String("signal", signal)))
	if events > 0 {
		r.sampled.Warn("Events are being dropped from "+signal+"; conversations go on", zap.Error(cause))
	}
}

func (r *reporter) gap(route string, gap event.Gap, cause error) {
	r.metrics.AgentStreamGaps.Add(context.Background(), 1, metric.WithAttributes(attribute.String("gap", string(gap))))
	if gap != event.GapUnknownDialect {
		r.sampled.Warn("Could not read everything: "+string(gap), zap.String("route", route), zap.Error(cause))
	}
}

func (r *reporter) ignored() {
	r.metrics.AgentStreamIgnoredEvents.Add(context.Background(), 1)
}

func (r *reporter) hint(route, text string) {
	if _, said := r.hinted.LoadOrStore([2]string{route, text}, true); !said {
		r.logger.Warn(text, zap.String("route", route))
	}
}
