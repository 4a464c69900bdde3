package emit

import (
	"context"

	"github.com/cenkalti/backoff/v5"
	"go.opentelemetry.io/collector/consumer/consumererror"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
)

// fullBatchEvents is how many events gather while more input is at hand.
const fullBatchEvents = 1024

// Batch gathers one stream's events for the traces pipelines. Each way to send
// leaves it empty. It is not safe for concurrent use.
type Batch struct {
	emitter *Emitter
	// agent is the name of the service that the next events belong to.
	agent string
	list  *eventList
}

// NewBatch returns an empty Batch. Its events belong to agent until one of them
// has labels that name another.
func (m *Emitter) NewBatch(agent string) Batch { return Batch{emitter: m, agent: agent} }

// Add admits an event, and keeps a copy of it.
func (b *Batch) Add(e *event.Event) {
	b.emitter.Admit(e)
	b.AddAdmitted(e)
}

// AddAdmitted keeps a copy of an event that Emitter.Admit has seen.
func (b *Batch) AddAdmitted(e *event.Event) {
	if b.emitter.Traces == nil {
		return
	}
	if e.Source != "" {
		b.agent = e.Agent
	}
	if b.list == nil {
		b.list = newEventList(&batchLists)
	}
	b.list.add(b.agent, e)
}

// Empty reports whether there is nothing to send.
func (b *Batch) Empty() bool { return b.list == nil }

// Full reports whether the batch should be sent even though more input is at hand.
func (b *Batch) Full() bool { return b.list != nil && len(b.list.events) >= fullBatchEvents }

// Take moves the events to a new Batch, which can be sent outside a lock.
func (b *Batch) Take() Batch {
	taken := *b
	b.list = nil
	return taken
}

func (b *Batch) reset() {
	b.list.release()
	b.list = nil
}

// SendLive delivers without waiting for anything slow. A linked processor has
// answered through handle when it returns. It reports false if events were lost.
func (b *Batch) SendLive(handle *control.Handle) (delivered bool) {
	if b.Empty() {
		return true
	}
	defer b.reset()
	return b.emitter.sendLive(handle, b.list)
}

// Send returns once the pipelines have taken the events, or with their error.
// After a permanent error, which no retry would mend, the rest counts as dropped.
func (b *Batch) Send(ctx context.Context) error {
	if b.Empty() {
		return nil
	}
	defer b.reset()
	sent, err := b.sendFrom(ctx, 0)
	if consumererror.IsPermanent(err) {
		b.emitter.reporter.Dropped(signalTraces, len(b.list.events)-sent, err)
	}
	return err
}

// SendWithRetry is Send for a source that can wait. It gives up only on a
// permanent error or when ctx ends, and then counts the rest as dropped.
func (b *Batch) SendWithRetry(ctx context.Context) error {
	if b.Empty() {
		return nil
	}
	defer b.reset()
	sent := 0
	_, err := backoff.Retry(ctx, func() (_ struct{}, err error) {
		sent, err = b.sendFrom(ctx, sent)
		if consumererror.IsPermanent(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(0))
	if err != nil {
		b.emitter.reporter.Dropped(signalTraces, len(b.list.events)-sent, err)
	}
	return err
}

// sendFrom sends the events from the given index on, and returns the index of
// the first that was not taken. Each attempt encodes them anew, since a consumer
// owns what it is handed, even if it then fails.
func (b *Batch) sendFrom(ctx context.Context, first int) (next int, err error) {
	for spans, count := range asSpans(b.list) {
		if next >= first {
			if err := b.emitter.consumeSpans(ctx, spans, count); err != nil {
				return next, err
			}
		}
		next += count
	}
	return next, nil
}
