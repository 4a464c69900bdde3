// Package outbox holds finished spans until the next component has taken them.
// With storage, a batch is committed together with the state that produced it,
// then sent, and then deleted.
package outbox

import (
	"context"
	"maps"
	"slices"
	"sync"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/statestore"
)

// Prefix begins the keys of saved batches. Its number is the version of their
// format, which is OTLP's protobuf encoding.
const Prefix statestore.Prefix = "outbox/1/"

const (
	// maxBatchBytes stays well under the 4 MiB that gRPC servers take by default.
	maxBatchBytes = 256 << 10
	// busyBytes is a backlog that senders who can wait should not add to.
	busyBytes = 4 << 20
)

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
	MaxBytes int
	// Lock guards the Outbox. Callers hold it, except for Shutdown and for the
	// functions that Collect returns.
	Lock   sync.Locker
	Logger *zap.Logger
	// Strip returns other producers' spans in the form that may be saved.
	Strip func(ptrace.Traces) ptrace.Traces
	// Report is told when sending begins to fail, and with nil when it works again.
	Report func(error)
}

// Outbox is a queue of batches.
type Outbox struct {
	settings Settings
	store    *statestore.Store

	// batches are in order. Those before sealed take no more spans, and those
	// before ready may be sent.
	batches       []*batch
	sealed, ready int
	filling       *batch
	next          uint64
	bytes, spans  int
	rejected      int64
	// progress is closed, and replaced, whenever a batch leaves.
	progress chan struct{}

	wake     chan struct{}
	filled   chan struct{}
	draining chan struct{}
	stopped  chan struct{}
	cancel   context.CancelFunc
}

// batch has its spans as traces, as encoded, or as both.
type batch struct {
	number       uint64
	traces       ptrace.Traces
	encoded      []byte
	bytes, spans int
	// foreign spans may hold content, and so are saved stripped.
	foreign bool
	places  map[*Origin]ptrace.SpanSlice
}

// New returns an empty Outbox.
func New(settings Settings) *Outbox {
	return &Outbox{
		settings: settings, progress: make(chan struct{}),
		wake: make(chan struct{}, 1), filled: make(chan struct{}, 1), draining: make(chan struct{}), stopped: make(chan struct{}),
	}
}

// Load takes up the saved batches, before anything is added.
func (o *Outbox) Load(saved statestore.Series) {
	for _, number := range slices.Sorted(maps.Keys(saved)) {
		b := &batch{number: number, encoded: saved[number], bytes: len(saved[number])}
		if traces, err := decode(b.encoded); err == nil {
			b.spans = traces.SpanCount()
		}
		o.batches, o.next = append(o.batches, b), number+1
		o.bytes, o.spans = o.bytes+b.bytes, o.spans+b.spans
	}
	o.sealed, o.ready = len(o.batches), len(o.batches)
}

// Add returns a new span. Before it lets go of the lock, the caller fills it in
// and tells Grow about its encoded size.
func (o *Outbox) Add(origin *Origin) ptrace.Span {
	b := o.batchFor(origin.foreign())
	spans, ok := b.places[origin]
	if !ok {
		spans = origin.AppendTo(b.traces)
		b.places[origin] = spans
	}
	b.spans++
	o.spans++
	o.filling = b
	return spans.AppendEmpty()
}

// Grow adds to the size of the newest span.
func (o *Outbox) Grow(size int) {
	o.filling.bytes += size
	o.bytes += size
}

func (o *Outbox) batchFor(foreign bool) *batch {
	// Our spans and others' take turns, so each kind has an open batch.
	for _, b := range slices.Backward(o.batches[o.sealed:]) {
		if b.foreign == foreign {
			if b.bytes < maxBatchBytes {
				return b
			}
			signal(o.filled)
			break
		}
	}
	b := &batch{number: o.next, traces: ptrace.NewTraces(), foreign: foreign, places: map[*Origin]ptrace.SpanSlice{}}
	o.batches, o.next = append(o.batches, b), o.next+1
	if o.store == nil {
		signal(o.wake)
	}
	return b
}

// Level returns how full the Outbox is.
func (o *Outbox) Level() Level {
	switch limit := o.settings.MaxBytes; {
	case o.bytes >= limit:
		return LevelFull
	case o.bytes >= limit/4*3:
		return LevelEndingsOnly
	case o.bytes >= limit/2:
		return LevelLiveOnly
	case o.bytes >= busyBytes:
		return LevelBusy
	}
	return LevelFree
}

// Progress returns a channel that is closed when the next batch leaves.
func (o *Outbox) Progress() <-chan struct{} { return o.progress }

// Spans is the number of spans that wait.
func (o *Outbox) Spans() int { return o.spans }

// Rejected is the number of spans that the next component refused for good.
func (o *Outbox) Rejected() int64 { return o.rejected }

// Collect seals the open batches for a commit. The caller lets go of the lock,
// calls put to encode them, and done once the commit is over. They are sent even
// if it failed: a full disk should not cost the telemetry of live streams.
func (o *Outbox) Collect() (put, done func()) {
	fresh := slices.Clone(o.batches[o.sealed:])
	o.sealed = len(o.batches)
	backlog := o.Level() > LevelFree
	put = func() {
		for _, b := range fresh {
			b.places = nil
			if b.foreign {
				o.store.Put(Prefix.Key(b.number), encode(o.settings.Strip(b.traces)))
				continue
			}
			b.encoded = encode(b.traces)
			o.store.Put(Prefix.Key(b.number), b.encoded)
			if backlog {
				b.traces = ptrace.Traces{} // The encoded form is a quarter of the size.
			}
		}
	}
	return put, func() {
		if len(fresh) > 0 {
			o.settings.Lock.Lock()
			o.ready += len(fresh)
			o.settings.Lock.Unlock()
			signal(o.wake)
		}
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
