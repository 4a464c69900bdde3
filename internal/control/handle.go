// Package control is the way back from the processor to a source: budget
// notices and the verdict to stop.
package control

import (
	"context"
	"sync"

	"github.com/runstitch/runstitch/internal/event"
)

// Mode says what kind of source holds a Handle.
type Mode int

const (
	// ModeLive is a connection that a conversation or a watcher depends on. The
	// processor returns after its memory step and never refuses. The run never
	// idles out, and ends if the process does.
	ModeLive Mode = iota
	// ModeDurable is a sender that waits for the commit and can retry.
	ModeDurable
	// ModeSubscribed waits for the commit like ModeDurable, but its run never
	// idles out while the Handle is open.
	ModeSubscribed
)

// Handle travels in the context of every ConsumeTraces call of one turn. Its
// methods are safe for concurrent use and never block.
//
// A call with a Handle and no spans is a probe: the processor claims it with
// stops set if any configured budget could stop a run, and does nothing else.
type Handle struct {
	Mode Mode
	wake func()

	mu      sync.Mutex
	claimed bool
	stops   bool
	closed  bool
	notices []event.Event
	verdict *event.Budget
	turn    int
	seq     int64
}

// NewHandle returns a Handle that calls wake, which may be nil and must not
// block, after each notice or verdict.
func NewHandle(mode Mode, wake func()) *Handle {
	return &Handle{Mode: mode, wake: wake}
}

type contextKey struct{}

// NewContext returns a context that carries h.
func NewContext(ctx context.Context, h *Handle) context.Context {
	return context.WithValue(ctx, contextKey{}, h)
}

// FromContext returns the context's Handle, or nil.
func FromContext(ctx context.Context) *Handle {
	h, _ := ctx.Value(contextKey{}).(*Handle)
	return h
}

// Claim tells the source that a processor counts its run. With stops, the run
// has a budget that may bring a verdict. A later Claim can only turn stops on.
func (h *Handle) Claim(stops bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.claimed, h.stops = true, h.stops || stops
}

// Claimed returns what Claim was told.
func (h *Handle) Claimed() (claimed, stops bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.claimed, h.stops
}

// Renumber answers a live run.started whose turn the run has already had. The
// processor has taken that event as the given turn and Seq.
func (h *Handle) Renumber(turn int, seq int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.turn, h.seq = turn, seq
}

// Renumbered returns what Renumber was told. The source must use that turn from
// then on, and count its later events from seq+1.
func (h *Handle) Renumbered() (turn int, seq int64, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.turn, h.seq, h.turn != 0
}

// Notify passes on a budget.approaching or budget.exhausted event.
func (h *Handle) Notify(notice event.Event) {
	h.mu.Lock()
	h.notices = append(h.notices, notice)
	h.mu.Unlock()
	h.signal()
}

// Stop asks the source to end the run at the given exhausted budget. Only the
// source knows whether it did, so it is the source that sends run.finished.
// A verdict in answer to run.started refuses the turn. The first verdict stands.
func (h *Handle) Stop(budget event.Budget) {
	h.mu.Lock()
	if h.verdict == nil {
		h.verdict = &budget
	}
	h.mu.Unlock()
	h.signal()
}

// Take returns the notices since the last call, and the verdict if there is one.
func (h *Handle) Take() (notices []event.Event, verdict *event.Budget) {
	h.mu.Lock()
	defer h.mu.Unlock()
	notices, h.notices = h.notices, nil
	return notices, h.verdict
}

// Stopped reports whether there is a verdict.
func (h *Handle) Stopped() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.verdict != nil
}

// Close tells the processor that the source has let go of the run, which may
// from then on idle out.
func (h *Handle) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
}

// Connected reports whether an open connection still stands behind the run.
func (h *Handle) Connected() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.Mode != ModeDurable && !h.closed
}

func (h *Handle) signal() {
	if h.wake != nil {
		h.wake()
	}
}
