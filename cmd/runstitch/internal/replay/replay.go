// Package replay runs saved streams through the real receiver and processor, in
// process and with no storage, and hands out their records.
package replay

import (
	"cmp"
	"context"
	"slices"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/receiver"

	"github.com/runstitch/runstitch/cmd/runstitch/internal/collector"
	"github.com/runstitch/runstitch/internal/budget"
	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/prices"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/savedfiles"
	"github.com/runstitch/runstitch/internal/spanform"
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
	Mapping collector.Keys
	Budget  budget.Limits
	Prices  []prices.Config

	Export        *collector.Backend
	ExportContent bool

	Hooks savedfiles.Hooks
}

// Read calls use with each run as soon as nothing more can come of it, in order
// and on a goroutine of its own. A file that cannot be read does not keep the others
// from being read; an error from use or from the backend ends the work.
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

	ctx, abort := context.WithCancel(ctx)
	defer abort()
	r := &replay{backend: backend, abort: abort, followsPipe: slices.Equal(options.Files, []string{"-"})}
	if r.stitcher, err = agentrunprocessor.NewFactory().(savedfiles.StitcherFactory).CreateStitcher(processorConfig, r.finished); err != nil {
		return err
	}
	out := startOutput(use)
	r.runs = newRuns(out)
	options.Hooks.Unanswerable = func(runID string) {
		r.stitcher.Forget(runID)
		r.runs.handOut(record.Key{ID: runID})
	}
	options.Hooks.Named = func(runID string) { r.runs.named[record.Key{ID: runID}] = true }
	traced := &tracedRuns{options: &options, backend: backend}
	options.Hooks.Traces = traced.add
	settings := receiver.Settings{ID: component.NewID(agentstreamreceiver.NewFactory().Type()), TelemetrySettings: collector.NoTelemetry(), BuildInfo: options.Build}
	readErr := agentstreamreceiver.NewFactory().(savedfiles.Reader).ReadFiles(ctx, settings, receiverConfig, r, options.Hooks)
	r.stitcher.Finish()
	if r.Flush(ctx, true) == nil {
		r.runs.finish()
	}
	tracedErr := traced.finish(ctx, out)
	return cmp.Or(out.close(), r.err, readErr, tracedErr)
}

// replay passes events to the processor, and its spans to the records and the backend.
type replay struct {
	stitcher savedfiles.Stitcher
	runs     *runs
	backend  *backend
	// followsPipe says that someone may be watching, so an ended run is not held back.
	followsPipe bool
	// err is the first failure, after which nothing more is handed out.
	err   error
	abort context.CancelFunc
}

// Event implements savedfiles.Consumer.
func (r *replay) Event(e *event.Event) { r.stitcher.Apply(e) }

// Flush implements savedfiles.Consumer.
func (r *replay) Flush(ctx context.Context, drained bool) error {
	if drained && r.followsPipe {
		r.runs.releaseHeld(0)
	}
	r.err = cmp.Or(r.err, r.runs.out.err())
	if r.err == nil && (drained || r.backend.full()) {
		r.err = r.backend.send(ctx)
	}
	if r.err != nil {
		r.abort()
	}
	return r.err
}

func (r *replay) finished(agent string, span spanform.Finished) {
	if r.err == nil {
		r.backend.add(agent, span)
		r.runs.add(&span)
	}
}

func (o Options) configs() (*agentstreamreceiver.Config, *agentrunprocessor.Config, error) {
	file := collector.Keys{"include": o.Files, "dialect": o.Dialect, "agent": o.Agent}
	if o.GatedTools != nil {
		file["gated_tools"] = o.GatedTools
	}
	if o.Mapping != nil {
		file["custom"] = o.Mapping
	}
	receiverConfig, err := collector.Configure(agentstreamreceiver.NewFactory(), collector.Keys{"content": string(content.PolicyRedacted), "file": file})
	if err != nil {
		return nil, nil, err
	}
	keys := o.processorKeys()
	// The processor has to remember the runs that are held back.
	keys["limits"] = collector.Keys{"remembered_mib": 8}
	processorConfig, err := collector.Configure(agentrunprocessor.NewFactory(), keys)
	if err != nil {
		return nil, nil, err
	}
	return receiverConfig.(*agentstreamreceiver.Config), processorConfig.(*agentrunprocessor.Config), nil
}

func (o Options) processorKeys() collector.Keys {
	keys := collector.ProcessorKeys(o.Budget, "report", o.Prices)
	keys["idle_timeout"] = "8760h" // A pipe that is silent has not ended.
	return keys
}
