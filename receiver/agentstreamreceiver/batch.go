package agentstreamreceiver

import (
	"context"

	"github.com/cenkalti/backoff/v5"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/spanform"
)

// batch gathers one stream's events for the next delivery.
type batch struct {
	pipeline *pipeline
	// agent is the name of the service that the next events belong to.
	agent  string
	traces ptrace.Traces
	spans  ptrace.SpanSlice
	count  int
}

func (b *batch) add(e *event.Event) {
	b.pipeline.admit(e)
	b.append(e)
}

// append takes an event that was admitted.
func (b *batch) append(e *event.Event) {
	if b.pipeline.traces == nil {
		return
	}
	if b.count == 0 {
		b.traces = ptrace.NewTraces()
	}
	renamed := e.Source != "" && e.Agent != b.agent
	if renamed {
		b.agent = e.Agent
	}
	if renamed || b.count == 0 {
		b.spans = spanform.AppendScope(b.traces, b.agent, spanform.EventScope)
	}
	spanform.PutEventSpan(b.spans.AppendEmpty(), e)
	b.count++
}

func (b *batch) take() (spans ptrace.Traces, count int) {
	spans, count = b.traces, b.count
	b.traces, b.spans, b.count = ptrace.Traces{}, ptrace.SpanSlice{}, 0
	return spans, count
}

// sendLive delivers without waiting for anything slow. It reports whether the
// events were dropped.
func (b *batch) sendLive(ctx context.Context) (dropped bool) {
	if b.count == 0 {
		return false
	}
	spans, count := b.take()
	var err error
	if b.pipeline.direct.Load() {
		err = b.pipeline.consume(ctx, spans, count)
	} else {
		err = b.pipeline.enqueue(spans, count)
	}
	if err != nil {
		b.pipeline.reporter.dropped(signalTraces, count, err)
	}
	return err != nil
}

// send delivers, and returns once the pipeline has taken over.
func (b *batch) send(ctx context.Context) error {
	if b.count == 0 {
		return nil
	}
	spans, count := b.take()
	return b.pipeline.consume(ctx, spans, count)
}

// sendPatiently is send for a source that can wait: it tries again until the
// pipeline takes the events. A consumer that refuses them must leave them whole.
func (b *batch) sendPatiently(ctx context.Context) error {
	if b.count == 0 {
		return nil
	}
	spans, count := b.take()
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := b.pipeline.consume(ctx, spans, count)
		if consumererror.IsPermanent(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(0))
	return err
}
