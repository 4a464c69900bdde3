package outbox

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"
)

const (
	// linger lets spans gather into a batch when no commit does that.
	linger = 100 * time.Millisecond

	firstRetryDelay = 100 * time.Millisecond
	maxRetryDelay   = 5 * time.Second
	// shutdownWait is how long a shutdown waits for a batch to leave.
	shutdownWait = 5 * time.Second
)

// Start begins sending.
func (o *Outbox) Start() {
	ctx, cancel := context.WithCancel(context.Background())
	o.cancel = cancel
	go o.send(ctx)
}

// Shutdown sends what is queued, for as long as the next component takes it. The
// error tells of spans that are lost; with storage they go out after the next start.
func (o *Outbox) Shutdown(ctx context.Context) error {
	close(o.draining)
	for moving := true; moving; {
		o.mu.Lock()
		progress := o.progress
		o.mu.Unlock()
		moving = o.awaitSender(ctx, progress)
	}
	o.cancel()
	o.awaitSender(ctx, nil)
	if spans := o.Spans(); spans > 0 && !o.store.Opened() {
		return fmt.Errorf("%d finished spans were not delivered, and no storage keeps them", spans)
	}
	return nil
}

// awaitSender waits for the sender to stop, and reports whether progress came first.
func (o *Outbox) awaitSender(ctx context.Context, progress <-chan struct{}) bool {
	select {
	case <-progress:
		return true
	case <-o.stopped:
	case <-ctx.Done():
	case <-time.After(shutdownWait):
	}
	return false
}

func (o *Outbox) send(ctx context.Context) {
	defer close(o.stopped)
	wake := o.queued
	if o.store == nil {
		wake = o.opened
	}
	for draining := false; !draining; {
		select {
		case <-wake:
		case <-o.draining:
			draining = true
		}
		if o.store == nil {
			o.gather()
		}
		for b := o.oldest(); b != nil; b = o.oldest() {
			if !o.deliver(ctx, b) {
				return
			}
		}
	}
}

// gather queues the open batches, once one is full or a moment has passed.
func (o *Outbox) gather() {
	select {
	case <-time.After(linger):
	case <-o.filled:
	case <-o.draining:
	}
	o.Enqueue(o.settings.Take())
}

// oldest returns the next batch to send, or nil.
func (o *Outbox) oldest() *Batch {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.queue) == 0 {
		return nil
	}
	return o.queue[0]
}

// deliver returns false if it gave up for a shutdown.
func (o *Outbox) deliver(ctx context.Context, b *Batch) bool {
	var failed bool
	for delay := firstRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		err := o.attempt(ctx, b)
		if err == nil || consumererror.IsPermanent(err) {
			o.remove(b, err)
			if failed {
				o.settings.Logger.Info("The next component takes finished spans again")
				o.settings.Report(nil)
			}
			return true
		}
		if !failed {
			failed = true
			o.settings.Logger.Warn("The next component does not take finished spans; they are kept and tried again", zap.Error(err))
			o.settings.Report(err)
		}
		cutShort := o.draining
		select {
		case <-o.draining:
			if o.store.Opened() {
				return false
			}
			delay, cutShort = firstRetryDelay, nil
		default:
		}
		select {
		case <-time.After(delay):
		case <-cutShort:
		case <-ctx.Done():
			return false
		}
	}
}

// attempt keeps the batch whole, whatever the next component does with its copy.
func (o *Outbox) attempt(ctx context.Context, b *Batch) error {
	traces := b.traces
	if traces == (ptrace.Traces{}) {
		var err error
		if traces, err = decode(b.encoded); err != nil {
			return consumererror.NewPermanent(fmt.Errorf("a saved batch is damaged: %w", err))
		}
	} else if o.settings.Next.Capabilities().MutatesData && b.encoded == nil {
		b.encoded = encode(traces)
	}
	if b.encoded != nil {
		b.traces = ptrace.Traces{}
	}
	return o.settings.Next.ConsumeTraces(ctx, traces)
}

func (o *Outbox) remove(b *Batch, err error) {
	if err != nil {
		o.settings.Logger.Error("The next component rejected finished spans for good", zap.Int64("spans", b.spans), zap.Error(err))
		o.rejected.Add(b.spans)
	}
	o.store.Delete(b.key)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.queue[0] = nil
	o.queue = o.queue[1:]
	o.bytes.Add(-b.bytes)
	o.spans.Add(-b.spans)
	close(o.progress)
	o.progress = make(chan struct{})
}
