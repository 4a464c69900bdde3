package outbox

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/statestore"
)

const (
	// linger lets spans gather into a batch when no commit does that.
	linger = 100 * time.Millisecond

	firstRetry = 100 * time.Millisecond
	lastRetry  = 5 * time.Second
	// patience is how long a shutdown waits for a batch to leave.
	patience = 5 * time.Second
)

// Start begins sending. The store may be nil.
func (o *Outbox) Start(store *statestore.Store) {
	ctx, cancel := context.WithCancel(context.Background())
	o.store, o.cancel = store, cancel
	signal(o.wake)
	go o.send(ctx)
}

// Shutdown sends what is ready, for as long as the next component takes it. The
// error tells of spans that are lost; with storage they go out after the next start.
func (o *Outbox) Shutdown(ctx context.Context) error {
	close(o.draining)
	for waiting := true; waiting; {
		o.settings.Lock.Lock()
		progress := o.progress
		o.settings.Lock.Unlock()
		select {
		case <-progress:
			continue
		case <-o.stopped:
		case <-ctx.Done():
		case <-time.After(patience):
		}
		waiting = false
	}
	o.cancel()
	select {
	case <-o.stopped:
	case <-ctx.Done():
	case <-time.After(patience):
	}
	o.settings.Lock.Lock()
	defer o.settings.Lock.Unlock()
	if o.spans > 0 && o.store == nil {
		return fmt.Errorf("%d finished spans were not delivered, and no storage keeps them", o.spans)
	}
	return nil
}

func (o *Outbox) send(ctx context.Context) {
	defer close(o.stopped)
	for draining := false; !draining; {
		select {
		case <-o.wake:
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

// gather makes the open batches ready, once one is full or a moment has passed.
func (o *Outbox) gather() {
	select {
	case <-time.After(linger):
	case <-o.filled:
	case <-o.draining:
	}
	o.settings.Lock.Lock()
	defer o.settings.Lock.Unlock()
	o.sealed, o.ready = len(o.batches), len(o.batches)
}

func pause(ctx context.Context, d time.Duration, cutShort <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-cutShort:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// oldest returns the next batch to send, or nil.
func (o *Outbox) oldest() *batch {
	o.settings.Lock.Lock()
	defer o.settings.Lock.Unlock()
	if o.ready == 0 {
		return nil
	}
	return o.batches[0]
}

// deliver returns false if it gave up for a shutdown.
func (o *Outbox) deliver(ctx context.Context, b *batch) bool {
	var failed bool
	for delay := firstRetry; ; delay = min(2*delay, lastRetry) {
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
			if o.store != nil {
				return false
			}
			delay, cutShort = firstRetry, nil
		default:
		}
		if !pause(ctx, delay, cutShort) {
			return false
		}
	}
}

// attempt keeps the batch whole, whatever the next component does with its copy.
func (o *Outbox) attempt(ctx context.Context, b *batch) (err error) {
	traces := b.traces
	if traces == (ptrace.Traces{}) {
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

func (o *Outbox) remove(b *batch, err error) {
	if err != nil {
		o.settings.Logger.Error("The next component rejected finished spans for good", zap.Int("spans", b.spans), zap.Error(err))
	}
	o.store.Delete(Prefix.Key(b.number))
	o.settings.Lock.Lock()
	defer o.settings.Lock.Unlock()
	if err != nil {
		o.rejected += int64(b.spans)
	}
	o.filling, o.batches[0], o.batches = nil, nil, o.batches[1:]
	o.sealed, o.ready, o.bytes, o.spans = o.sealed-1, o.ready-1, o.bytes-b.bytes, o.spans-b.spans
	close(o.progress)
	o.progress = make(chan struct{})
}
