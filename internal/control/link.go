package control

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/runstitch/runstitch/internal/event"
)

// Processor is agent_run as a live source calls it.
type Processor interface {
	// ApplyLive takes events of one agent, and has answered through h when it
	// returns. It waits for neither disk nor network. It must not change the
	// events or what they point to, which other consumers also read.
	ApplyLive(h *Handle, agent string, events []event.Event) error
	// MayStop reports whether a configured limit could stop some run.
	MayStop() bool
	// AbandonAfter is how long a run may wait for its next request.
	AbandonAfter() time.Duration
}

// Pipelines may be implemented by a receiver's next consumer, if it knows the config.
// The Collector's own does not.
type Pipelines interface {
	// OnlyProcessor reports whether all that the consumer gets goes to one agent_run,
	// which would skip the queued copy of live events.
	OnlyProcessor() bool
}

// Link connects a receiver to the processors that directly follow it.
//
// The Collector calls a receiver's pipelines one after another, so a live stream
// that called them would wait for the slowest. Instead, the receiver sends one
// empty batch at start, with a Link in the context, and each processor attaches
// itself. Live events then go straight to those processors. A queued copy goes
// to the pipelines with the same Link, by which the processors know to skip it.
type Link struct {
	mu         sync.Mutex
	sealed     bool
	processors []Processor
}

type linkKey struct{}

// WithLink returns a context that carries l.
func WithLink(ctx context.Context, l *Link) context.Context {
	return context.WithValue(ctx, linkKey{}, l)
}

// LinkFromContext returns the context's Link, or nil.
func LinkFromContext(ctx context.Context) *Link {
	l, _ := ctx.Value(linkKey{}).(*Link)
	return l
}

// Attach adds p unless the Link is sealed, and reports whether p is attached. If
// it is, p must ignore the batch that brought the Link. A nil Link attaches nothing.
func (l *Link) Attach(p Processor) bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	attached := slices.Contains(l.processors, p)
	if attached || l.sealed {
		return attached
	}
	l.processors = append(l.processors, p)
	return true
}

// Seal returns the attached processors, and takes no more.
func (l *Link) Seal() []Processor {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sealed = true
	return l.processors
}
