package sharedcomponent

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Exporters makes one instance for each config of type C. An instance starts with
// its first signal and stops with its last, so that every pipeline can flush into it.
type Exporters[C comparable, V component.Component] struct {
	instances Map[C, V]
	create    func(context.Context, exporter.Settings, C) (V, error)
}

// NewExporters returns the Exporters of one factory.
func NewExporters[C comparable, V component.Component](create func(context.Context, exporter.Settings, C) (V, error)) *Exporters[C, V] {
	return &Exporters[C, V]{instances: Map[C, V]{instances: map[C]*instance[V]{}}, create: create}
}

// Share returns a new share of the config's instance.
func (e *Exporters[C, V]) Share(ctx context.Context, settings exporter.Settings, config C) (*Share[V], error) {
	return e.instances.LoadOrStore(config, func() (V, error) { return e.create(ctx, settings, config) })
}

// Traces returns the function that creates an exporter which only calls consume.
func (e *Exporters[C, V]) Traces(consume func(V, context.Context, ptrace.Traces) error) exporter.CreateTracesFunc {
	return func(ctx context.Context, settings exporter.Settings, config component.Config) (exporter.Traces, error) {
		share, err := e.Share(ctx, settings, config.(C))
		if err != nil {
			return nil, err
		}
		next, err := consumer.NewTraces(func(ctx context.Context, traces ptrace.Traces) error { return consume(share.Unwrap(), ctx, traces) })
		return struct {
			component.Component
			consumer.Traces
		}{share, next}, err
	}
}

// Logs is Traces for logs.
func (e *Exporters[C, V]) Logs(consume func(V, context.Context, plog.Logs) error) exporter.CreateLogsFunc {
	return func(ctx context.Context, settings exporter.Settings, config component.Config) (exporter.Logs, error) {
		share, err := e.Share(ctx, settings, config.(C))
		if err != nil {
			return nil, err
		}
		next, err := consumer.NewLogs(func(ctx context.Context, logs plog.Logs) error { return consume(share.Unwrap(), ctx, logs) })
		return struct {
			component.Component
			consumer.Logs
		}{share, next}, err
	}
}
