package emit

import (
	"context"
	"slices"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/sampled"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/metadata"
)

const (
	signalTraces = "traces"
	signalLogs   = "logs"
)

// Reporter tells the operator what was missed. It counts every case, and logs
// each kind at most once a minute. It is safe for concurrent use.
type Reporter struct {
	// Sampled logs each message at most once a minute.
	Sampled *zap.Logger

	metrics *metadata.TelemetryBuilder
	logger  *zap.Logger
	hinted  sync.Map

	mu         sync.Mutex
	unenforced []control.Unenforced
}

// NewReporter returns a Reporter that uses the Collector's own telemetry.
func NewReporter(settings component.TelemetrySettings) (*Reporter, error) {
	metrics, err := metadata.NewTelemetryBuilder(settings)
	if err != nil {
		return nil, err
	}
	r := &Reporter{Sampled: sampled.Logger(settings.Logger), metrics: metrics, logger: settings.Logger}
	// A counter has to exist before its first case for that case to fire an alert.
	r.Dropped(signalTraces, 0, nil)
	r.Dropped(signalLogs, 0, nil)
	return r, nil
}

// Dropped reports events that a pipeline did not take.
func (r *Reporter) Dropped(signal string, events int, cause error) {
	r.metrics.AgentStreamDroppedEvents.Add(context.Background(), int64(events), metric.WithAttributes(attribute.String("signal", signal)))
	if events > 0 {
		r.Sampled.Warn("Events are being dropped from "+signal+"; conversations go on", zap.Error(cause))
	}
}

// Gap reports something that could not be read.
func (r *Reporter) Gap(route string, gap event.Gap, cause error) {
	r.metrics.AgentStreamGaps.Add(context.Background(), 1, metric.WithAttributes(attribute.String("gap", string(gap))))
	if gap != event.GapUnknownDialect { // That one has a hint of its own.
		r.Sampled.Warn("Could not read everything: "+string(gap), zap.String("route", route), zap.Error(cause))
	}
}

// Unenforced counts requests on which a limit could not act. With 0, it only
// makes the counter exist.
func (r *Reporter) Unenforced(route string, cause event.Gap, requests int64) {
	r.metrics.AgentStreamUnenforcedRequests.Add(context.Background(), requests,
		metric.WithAttributes(attribute.String("route", route), attribute.String("cause", string(cause))))
	if requests == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.unenforced, func(u control.Unenforced) bool { return u.Route == route && u.Cause == cause })
	if i < 0 {
		i, r.unenforced = len(r.unenforced), append(r.unenforced, control.Unenforced{Route: route, Cause: cause})
	}
	r.unenforced[i].Requests += requests
}

// UnenforcedSoFar returns the sums of what Unenforced was told.
func (r *Reporter) UnenforcedSoFar() []control.Unenforced {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.unenforced)
}

// Ignored counts an event of a kind that its dialect does not know.
func (r *Reporter) Ignored() {
	r.metrics.AgentStreamIgnoredEvents.Add(context.Background(), 1)
}

// OpenStreams changes the number of responses that the proxy is reading.
func (r *Reporter) OpenStreams(change int64) {
	r.metrics.AgentStreamOpenStreams.Add(context.Background(), change)
}

// Hint logs a fixed piece of advice, once for each route.
func (r *Reporter) Hint(route, text string) {
	if _, logged := r.hinted.LoadOrStore([2]string{route, text}, true); !logged {
		r.logger.Warn(text, zap.String("route", route))
	}
}

// ForRoute returns the reporting half of a turn.Sink and a stream.Source.
func (r *Reporter) ForRoute(route string) RouteReporter { return RouteReporter{r, route} }

// RouteReporter is meant to be embedded in a source's turn.Sink and stream.Source.
type RouteReporter struct {
	reporter *Reporter
	route    string
}

// Hint implements turn.Sink.
func (r RouteReporter) Hint(text string) { r.reporter.Hint(r.route, text) }

// Ignored implements turn.Sink.
func (r RouteReporter) Ignored(string) { r.reporter.Ignored() }

// Unreadable implements stream.Source.
func (r RouteReporter) Unreadable(_ int, gap event.Gap, cause error) {
	r.reporter.Gap(r.route, gap, cause)
}
