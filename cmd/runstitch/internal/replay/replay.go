// Package replay runs saved streams through the real receiver and processor, in
// process and with no storage, and hands out their records.
package replay

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/receiver"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/cmd/runstitch/internal/collector"
	"github.com/runstitch/runstitch/internal/budget"
	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/processor/agentrunprocessor"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver"
)

// Options say what to read and where its traces go.
type Options struct {
	Build component.BuildInfo

	Files      []string
	Dialect    string
	Agent      string
	GatedTools []string
	// Mapping is the config of the custom dialect, if that is used.
	Mapping map[string]any
	Budget  budget.Limits

	Export        *collector.Backend
	ExportContent bool

	Hooks agentstreamreceiver.ReadHooks
}

// Read calls use with each run as soon as it has ended, and last with the runs
// that still wait. A file that cannot be read does not keep the others from
// being read; an error from use or from the backend ends the work at once.
func Read(ctx context.Context, options Options, use func(Run) error) error {
	receiverConfig, processorConfig, err := options.configs()
	if err != nil {
		return err
	}
	backend, err := startBackend(ctx, options)
	if err != nil {
		return err
	}
	defer backend.shutdown(ctx)

	reading, abort := context.WithCancel(ctx)
	defer abort()
	spans := newHandover()
	stitcher, err := startProcessor(ctx, options.Build, processorConfig, spans)
	if err != nil {
		return err
	}
	var readErr error
	go func() {
		settings := receiver.Settings{ID: component.NewID(agentstreamreceiver.NewFactory().Type()), TelemetrySettings: silence(), BuildInfo: options.Build}
		readErr = agentstreamreceiver.ReadFiles(reading, settings, receiverConfig, stitcher, options.Hooks)
		spans.closeAfter(reading, func() { readErr = errors.Join(readErr, stitcher.Shutdown(ctx)) })
	}()
	runs := newRuns(use)
	for traces := range spans.batches {
		// An error does not wait for the reader, which may be blocked on standard input.
		if err := backend.send(ctx, traces); err != nil {
			return err
		}
		if err := runs.add(traces); err != nil {
			return err
		}
	}
	return errors.Join(readErr, runs.finish())
}

func (o Options) configs() (*agentstreamreceiver.Config, component.Config, error) {
	file := map[string]any{"include": o.Files, "dialect": o.Dialect, "agent": o.Agent}
	if o.GatedTools != nil {
		file["gated_tools"] = o.GatedTools
	}
	if o.Mapping != nil {
		file["custom"] = o.Mapping
	}
	receiverConfig, err := configure(agentstreamreceiver.NewFactory(), map[string]any{"content": string(content.PolicyRedacted), "file": file})
	if err != nil {
		return nil, nil, err
	}
	limits := collector.Limits(o.Budget)
	limits["action"] = "report"
	processorConfig, err := configure(agentrunprocessor.NewFactory(), map[string]any{
		"budgets": map[string]any{"default": limits},
		// A pipe that is silent has not ended, and nothing comes late from a file.
		"idle_timeout": "8760h",
		"limits":       map[string]any{"remembered_mib": 1},
	})
	return receiverConfig.(*agentstreamreceiver.Config), processorConfig, err
}

// configure reads and checks a component's keys as the Collector would.
func configure(factory component.Factory, keys map[string]any) (component.Config, error) {
	config := factory.CreateDefaultConfig()
	if err := confmap.NewFromStringMap(keys).Unmarshal(config); err != nil {
		return nil, err
	}
	return config, confmap.Validate(config)
}

func startProcessor(ctx context.Context, build component.BuildInfo, config component.Config, next consumer.Traces) (processor.Traces, error) {
	factory := agentrunprocessor.NewFactory()
	settings := processor.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: silence(), BuildInfo: build}
	stitcher, err := factory.CreateTraces(ctx, settings, config, next)
	if err == nil {
		err = stitcher.Start(ctx, bareHost{})
	}
	if err != nil {
		return nil, fmt.Errorf("start the processor: %w", err)
	}
	return stitcher, nil
}

// silence turns a component's own telemetry off. What a reader needs to know is
// in the records, the hooks and the errors.
func silence() component.TelemetrySettings {
	return component.TelemetrySettings{
		Logger: zap.NewNop(), Resource: pcommon.NewResource(),
		MeterProvider: metricnoop.NewMeterProvider(), TracerProvider: tracenoop.NewTracerProvider(),
	}
}

type bareHost struct{}

func (bareHost) GetExtensions() map[component.ID]component.Component { return nil }
