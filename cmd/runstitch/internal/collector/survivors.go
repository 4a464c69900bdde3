package collector

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/otelcol"
	"go.opentelemetry.io/collector/pipeline"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/receiver"

	"github.com/runstitch/runstitch/internal/reload"
	"github.com/runstitch/runstitch/processor/agentrunprocessor"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver"
)

var (
	streamReceiverType = agentstreamreceiver.NewFactory().Type()
	runProcessorType   = agentrunprocessor.NewFactory().Type()
)

// survivors are the instances of agent_stream and agent_run, which hold the live
// conversations and can outlive the service that started them. A service is given
// stand-ins, which connect a survivor to that service for as long as it runs.
type survivors struct {
	// kept is set while one service is replaced by another.
	kept                  bool
	receivers, processors map[survivorKey]*survivor
	meters                *lastingMeters
}

type survivorKey struct {
	id     component.ID
	signal pipeline.Signal
}

// survivor is a component for one signal. It is also that component's host and next
// consumer, which both stand for those of the service that runs at the moment.
type survivor struct {
	component component.Component
	started   bool
	host      atomic.Pointer[component.Host]
	next      junction
}

// GetExtensions implements component.Host.
func (s *survivor) GetExtensions() map[component.ID]component.Component {
	return (*s.host.Load()).GetExtensions()
}

// Report implements componentstatus.Reporter.
func (s *survivor) Report(event *componentstatus.Event) {
	componentstatus.ReportStatus(*s.host.Load(), event)
}

// standIn is what one service knows of a survivor.
type standIn struct {
	all      *survivors
	survivor *survivor
	next     nextConsumer
}

func (s *standIn) Start(ctx context.Context, host component.Host) error {
	s.survivor.host.Store(&host)
	s.survivor.next.connect(s.next)
	if s.survivor.started {
		return nil
	}
	s.survivor.started = true
	return s.survivor.component.Start(ctx, s.survivor)
}

func (s *standIn) Shutdown(ctx context.Context) error {
	if s.all.kept {
		s.survivor.next.disconnect()
		return nil
	}
	return s.survivor.component.Shutdown(ctx)
}

// wrap makes the factories hand out stand-ins: for the survivors if they are kept, and
// else for new components.
func (s *survivors) wrap(all *otelcol.Factories, config *otelcol.Config) {
	if !s.kept {
		*s = survivors{receivers: map[survivorKey]*survivor{}, processors: map[survivorKey]*survivor{}}
	}
	all.Telemetry = s.wrapTelemetry(all.Telemetry)

	streams := all.Receivers[streamReceiverType]
	all.Receivers[streamReceiverType] = receiver.NewFactory(streamReceiverType, streams.CreateDefaultConfig,
		receiver.WithTraces(func(ctx context.Context, set receiver.Settings, cfg component.Config, next consumer.Traces) (receiver.Traces, error) {
			pipelines := nextConsumer{traces: next, onlyProcessor: feedsOnlyProcessor(config, set.ID)}
			return s.newStandIn(s.receivers, survivorKey{set.ID, pipeline.SignalTraces}, pipelines, func(next *junction) (component.Component, error) {
				return streams.CreateTraces(ctx, set, cfg, next)
			})
		}, streams.TracesStability()),
		receiver.WithLogs(func(ctx context.Context, set receiver.Settings, cfg component.Config, next consumer.Logs) (receiver.Logs, error) {
			return s.newStandIn(s.receivers, survivorKey{set.ID, pipeline.SignalLogs}, nextConsumer{logs: next}, func(next *junction) (component.Component, error) {
				return streams.CreateLogs(ctx, set, cfg, next)
			})
		}, streams.LogsStability()))

	runs := all.Processors[runProcessorType]
	all.Processors[runProcessorType] = processor.NewFactory(runProcessorType, runs.CreateDefaultConfig,
		processor.WithTraces(func(ctx context.Context, set processor.Settings, cfg component.Config, next consumer.Traces) (processor.Traces, error) {
			own, err := s.newStandIn(s.processors, survivorKey{set.ID, pipeline.SignalTraces}, nextConsumer{traces: next}, func(next *junction) (component.Component, error) {
				return newProcessorSlot(ctx, cfg, func(ctx context.Context, cfg component.Config) (processor.Traces, error) {
					return runs.CreateTraces(ctx, set, cfg, next)
				})
			})
			if err != nil {
				return nil, err
			}
			return struct {
				component.Component
				consumer.Traces
			}{own, own.survivor.component.(consumer.Traces)}, nil
		}, runs.TracesStability()))
}

func (s *survivors) newStandIn(kind map[survivorKey]*survivor, key survivorKey, next nextConsumer, create func(*junction) (component.Component, error)) (*standIn, error) {
	if !s.kept {
		created := &survivor{}
		var err error
		if created.component, err = create(&created.next); err != nil {
			return nil, err
		}
		kind[key] = created
	}
	return &standIn{all: s, survivor: kind[key], next: next}, nil
}

// each visits every component once, with its config in cfg. Processors come first, so
// that a new route is not open before its limits are.
func (s *survivors) each(cfg *otelcol.Config, visit func(reload.Component, component.Config)) {
	for _, kind := range []struct {
		survivors map[survivorKey]*survivor
		configs   map[component.ID]component.Config
	}{{s.processors, cfg.Processors}, {s.receivers, cfg.Receivers}} {
		visited := map[component.ID]bool{}
		for key, survivor := range kind.survivors {
			if !visited[key.id] {
				visited[key.id] = true
				visit(survivor.component.(reload.Component), kind.configs[key.id])
			}
		}
	}
}

func (s *survivors) canReload(cfg *otelcol.Config) bool {
	can := true
	s.each(cfg, func(c reload.Component, config component.Config) { can = can && config != nil && c.CanReload(config) })
	return can
}

func (s *survivors) reload(ctx context.Context, cfg *otelcol.Config) (err error) {
	s.each(cfg, func(c reload.Component, config component.Config) {
		if err == nil {
			err = c.Reload(ctx, config)
		}
	})
	return err
}

// without returns the rest of a config.
func (s *survivors) without(cfg *otelcol.Config) otelcol.Config {
	rest := *cfg
	rest.Receivers, rest.Processors = maps.Clone(cfg.Receivers), maps.Clone(cfg.Processors)
	for key := range s.receivers {
		delete(rest.Receivers, key.id)
	}
	for key := range s.processors {
		delete(rest.Processors, key.id)
	}
	return rest
}

// shutdown is for survivors that were left with no service.
func (s *survivors) shutdown(ctx context.Context) error {
	var errs []error
	for _, kind := range []map[survivorKey]*survivor{s.receivers, s.processors} {
		for _, survivor := range kind {
			if survivor.next.abandon() {
				errs = append(errs, survivor.component.Shutdown(ctx))
			}
		}
	}
	return errors.Join(errs...)
}
