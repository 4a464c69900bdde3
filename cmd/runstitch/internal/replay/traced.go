package replay

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor"

	"github.com/runstitch/runstitch/cmd/runstitch/internal/collector"
	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/record"
)

// tracedRuns builds the records of instrumented agents, from spans in OTLP files. A
// trace's spans may be in any order and in any file, so its record comes at the end.
type tracedRuns struct {
	options *Options
	backend *backend
	// processor is started with the first spans.
	processor processor.Traces

	// mu guards all below. The processor sends from a goroutine of its own too.
	mu        sync.Mutex
	runs      map[record.Key]*openRun
	exportErr error
}

func (t *tracedRuns) add(ctx context.Context, traces ptrace.Traces) (err error) {
	if t.backend != nil && !t.options.ExportContent {
		return errors.New("its spans would be exported with whatever content their producer put in them; allow that with --content")
	}
	if t.processor == nil {
		t.runs = map[record.Key]*openRun{}
		if t.processor, err = collector.StartProcessor(ctx, t.options.Build, t.options.processorKeys(), nil, t); err != nil {
			return err
		}
	}
	return t.processor.ConsumeTraces(ctx, traces)
}

// Capabilities implements consumer.Traces.
func (*tracedRuns) Capabilities() consumer.Capabilities { return consumer.Capabilities{} }

// ConsumeTraces implements consumer.Traces, for the processor's spans.
func (t *tracedRuns) ConsumeTraces(ctx context.Context, traces ptrace.Traces) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, span := range record.Spans(traces, content.PolicyRedacted) {
		if t.runs[key] == nil {
			t.runs[key] = &openRun{builder: record.NewBuilder(key), number: len(t.runs)}
			t.runs[key].builder.MaxContentBytes = maxContentBytes
		}
		t.runs[key].builder.Add(span)
	}
	if t.backend != nil && t.exportErr == nil {
		own := ptrace.NewTraces()
		traces.CopyTo(own)
		t.exportErr = t.backend.export(ctx, own)
	}
	return nil
}

// finish ends the traces that have no root, and hands out all records.
func (t *tracedRuns) finish(ctx context.Context, out *output) error {
	if t.processor == nil {
		return nil
	}
	err := t.processor.Shutdown(context.WithoutCancel(ctx))
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.runs) == 0 && err == nil {
		return errors.New("the OTLP spans are not those of an agent that Runstitch knows")
	}
	for _, run := range inFileOrder(t.runs) {
		// Spans that turned out to belong to another run leave no record of their own.
		if !run.builder.Merged() {
			out.add(run)
		}
	}
	return cmp.Or(t.exportErr, err)
}
