package agentrunprocessor

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/statestore"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
)

var errNotRunning = errors.New("agent_run is not running")

// engine is a state machine that works in calls, and has no clock or lock of its own.
type engine interface {
	Begin(now time.Time)
	End()
	// Abort replaces End after a panic.
	Abort()
	// Due returns when Tick next has work, or the zero time.
	Due() time.Time
	Tick()
	Drain()
	Unsaved() bool
	StopSaving()
}

// runner gives an engine its lock and its timer.
type runner[E engine] struct {
	logger *zap.Logger
	// writer has the engine's finished spans.
	writer *outbox.Writer

	// mu guards all below, and writer.
	mu      sync.Mutex
	engine  E
	store   *statestore.Store
	running bool
	timer   *time.Timer
	// firesAt is zero unless the timer is set.
	firesAt time.Time
}

func (r *runner[E]) start(store *statestore.Store) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.store, r.running = store, true
}

// change runs one call of the engine. A fault in it costs the runs at hand, and
// not the conversations that pass through this process.
func (r *runner[E]) change(work func(E)) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.running {
		return errNotRunning
	}
	defer func() {
		if cause := recover(); cause != nil {
			r.logger.Error("Fault in agent_run; please report it", zap.Any("cause", cause), zap.Stack("stack"))
			r.engine.Abort()
			err = consumererror.NewPermanent(fmt.Errorf("fault in agent_run: %v", cause))
		}
		r.schedule()
	}()
	r.engine.Begin(time.Now())
	work(r.engine)
	r.engine.End()
	return nil
}

// inspect calls look, which must change nothing.
func (r *runner[E]) inspect(look func(E)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	look(r.engine)
}

// schedule asks for a commit and sets the timer, after a change.
func (r *runner[E]) schedule() {
	if r.engine.Unsaved() {
		r.store.Touch()
	}
	due := r.engine.Due()
	if due.IsZero() || (!r.firesAt.IsZero() && !due.Before(r.firesAt)) {
		return
	}
	r.firesAt = due
	if r.timer == nil {
		r.timer = time.AfterFunc(time.Until(due), r.tick)
	} else {
		r.timer.Reset(time.Until(due))
	}
}

func (r *runner[E]) tick() {
	_ = r.change(func(engine E) { // A fault has been logged.
		r.firesAt = time.Time{}
		engine.Tick()
	})
}

// stop drains the engine, and reports whether it was running.
func (r *runner[E]) stop() bool {
	err := r.change(func(engine E) {
		r.running = false
		if !r.store.Opened() {
			engine.StopSaving()
		}
		engine.Drain()
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
	}
	return !errors.Is(err, errNotRunning)
}
