// Package outbox holds finished spans until the next component has taken them.
// With storage, a batch is committed together with the state that produced it,
// then sent, and then deleted.
package outbox

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/statestore"
)

// Prefix begins the keys of saved batches. Its number is the version of their
// format, which is OTLP's protobuf encoding.
const Prefix statestore.Prefix = "outbox/1/"

// MaxWaitForRoom is how long a sender that can retry waits for room.
const MaxWaitForRoom = 2 * time.Second

// busyBytes is a backlog that senders who can wait should not add to.
const busyBytes = 4 << 20

var errFull = errors.New("agent_run holds as many finished spans as limits::outbox_mib allows, since the next component does not take them")

// Level says how full the outbox is, and so who may still add to it.
type Level int

// The levels. Senders who can retry are refused first, to leave room for live
// streams, which cannot.
const (
	LevelFree Level = iota
	LevelBusy
	LevelLiveOnly
	LevelEndingsOnly
	LevelFull
)

// Settings connect an Outbox to its processor.
type Settings struct {
	Next     consumer.Traces
	MaxBytes int64
	Logger   *zap.Logger
	// Take returns the batches of all Writers. It is called only when there is no
	// storage, since otherwise each commit brings them.
	Take func() []*Batch
	// Strip returns other producers' spans in the form that may be saved.
	Strip func(ptrace.Traces) ptrace.Traces
	// Report is told when sending begins to fail, and with nil when it works again.
	Report func(error)
}

// Outbox is a queue of batches. It is safe for concurrent use.
type Outbox struct {
	settings Settings
	store    *statestore.Store
	// nextNumber belongs to the store's writer.
	nextNumber uint64

	// bytes and spans include the batches that Writers are filling.
	bytes, spans, rejected atomic.Int64

	// mu guards the three fields below.
	mu    sync.Mutex
	queue []*Batch
	// progress is closed, and replaced, whenever a batch leaves. stalled is the one
	// that a sender last waited for in vain.
	progress, stalled chan struct{}

	// These tell the sender that a batch was opened, is full, or is in the queue.
	opened, filled, queued chan struct{}
	draining, stopped      chan struct{}
	cancel                 context.CancelFunc
}

// New returns an empty Outbox.
func New(settings Settings) *Outbox {
	return &Outbox{
		settings: settings, progress: make(chan struct{}),
		opened: make(chan struct{}, 1), filled: make(chan struct{}, 1), queued: make(chan struct{}, 1),
		draining: make(chan struct{}), stopped: make(chan struct{}),
	}
}

// SaveTo must be called before Start, and before anything is added.
func (o *Outbox) SaveTo(store *statestore.Store) { o.store, o.nextNumber = store, store.FirstNumber() }

// Load takes up the saved batches. It may be called before the store's first commit, or by its writer.
func (o *Outbox) Load(saved statestore.Series) {
	for _, number := range slices.Sorted(maps.Keys(saved)) {
		b := &Batch{key: Prefix.Key(number), encoded: saved[number], bytes: int64(len(saved[number]))}
		if traces, err := decode(b.encoded); err == nil {
			b.spans = int64(traces.SpanCount())
		}
		o.nextNumber = max(o.nextNumber, number+1)
		o.bytes.Add(b.bytes)
		o.spans.Add(b.spans)
		o.Enqueue([]*Batch{b})
	}
}

// Save gives batches to the store, for the commit that it is collecting.
func (o *Outbox) Save(batches []*Batch) {
	backlog := o.level() > LevelFree
	for _, b := range batches {
		b.key = Prefix.Key(o.nextNumber)
		o.nextNumber++
		if b.foreign {
			o.store.Put(b.key, encode(o.settings.Strip(b.traces)))
			continue
		}
		b.encoded = encode(b.traces)
		o.store.Put(b.key, b.encoded)
		if backlog {
			b.traces = ptrace.Traces{} // The encoded form is a quarter of the size.
		}
	}
}

// Enqueue lets batches be sent.
func (o *Outbox) Enqueue(batches []*Batch) {
	if len(batches) == 0 {
		return
	}
	o.mu.Lock()
	o.queue = append(o.queue, batches...)
	o.mu.Unlock()
	signal(o.queued)
}

// WaitForRoom slows a sender that can retry while the outbox is busy. Once that
// has stopped moving, waiting is of no use: senders are let in for as long as
// there is room, and then refused.
func (o *Outbox) WaitForRoom(ctx context.Context) error {
	var timeout <-chan time.Time
	for timedOut := false; ; {
		o.mu.Lock()
		progress, stalled, level := o.progress, timedOut || o.progress == o.stalled, o.level()
		o.mu.Unlock()
		switch {
		case level == LevelFree, stalled && level == LevelBusy:
			return nil
		case stalled:
			return errFull
		case timeout == nil:
			timeout = time.After(MaxWaitForRoom)
		}
		select {
		case <-progress:
		case <-timeout:
			timedOut = true
			o.mu.Lock()
			o.stalled = progress
			o.mu.Unlock()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (o *Outbox) level() Level {
	switch bytes, limit := o.bytes.Load(), o.settings.MaxBytes; {
	case bytes >= limit:
		return LevelFull
	case bytes >= limit/4*3:
		return LevelEndingsOnly
	case bytes >= limit/2:
		return LevelLiveOnly
	case bytes >= busyBytes:
		return LevelBusy
	}
	return LevelFree
}

// Spans is the number of spans that wait.
func (o *Outbox) Spans() int64 { return o.spans.Load() }

// Rejected is the number of spans that the next component refused for good.
func (o *Outbox) Rejected() int64 { return o.rejected.Load() }

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
