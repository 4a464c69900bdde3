// Package registry holds the runs, or the traces, of one engine. It bounds their
// number and size, wakes each at its deadline, packs those at rest into
// snapshots, and saves what has changed.
//
// An engine works in calls: Begin, then Touch for each entry that it changes,
// then End. A Registry reads no clock and is not safe for concurrent use.
package registry

import (
	"container/heap"
	"iter"
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/snapshot"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/stats"
)

// Key names a run by its id, or a trace by its id.
type Key struct {
	Tenant, RunID string
	TraceID       [16]byte
}

// Phase says how long an entry is kept, and which limit it counts against.
type Phase uint8

// The phases.
const (
	// PhaseOpen ends after the idle timeout.
	PhaseOpen Phase = iota
	// PhaseWaiting is between turns, and ends when the wait is abandoned.
	PhaseWaiting
	// PhaseFinished is remembered for a while, to recognise repeats and late data.
	PhaseFinished
	// PhaseContinuable has ended, but a later request may take it up again with its counts.
	PhaseContinuable
	// PhaseStopped is finished, and further requests must be refused. It has a limit
	// of its own, so that busy traffic cannot push such runs out.
	PhaseStopped
	phaseCount
)

// State is a run or a trace.
type State interface {
	comparable
	// Code lists the fields that are saved.
	Code(*snapshot.Codec)
	// Restore rebuilds all other fields, after the saved ones were read.
	Restore()
	Phase() Phase
	// Timeout is how long the state may stay silent in a phase.
	Timeout(Phase) time.Duration
	// Size estimates the bytes that the state takes while it is not packed.
	Size() int
	// Due returns when Tick next has work, or 0.
	Due() instant.Time
	Tick()
	// Flush does at once the work that is only being held back for a moment.
	Flush()
	// Connected reports whether an open connection stands behind the state.
	Connected() bool
	// Expire ends what is open or waiting.
	Expire(event.Reason)
}

// Limits are the operator's choices.
type Limits struct {
	// IdleTimeout ends a silent run that no connection stands behind.
	IdleTimeout time.Duration
	// AbandonAfter ends a waiting run.
	AbandonAfter time.Duration
	// Wait is how long something that came early waits for what should precede it.
	Wait time.Duration

	// MaxWaiting bounds the waiting entries, and separately the continuable ones.
	MaxOpen, MaxWaiting int
	// MaxRememberedBytes bounds the finished entries, and separately the stopped ones.
	MaxRememberedBytes int
	// MaxItems bounds the calls, tasks, approvals and checks of one run, and the
	// spans of one trace. The engines apply it.
	MaxItems int
}

// Timeout returns how long an entry may usually stay silent in a phase.
func (l *Limits) Timeout(phase Phase) time.Duration {
	switch phase {
	case PhaseOpen:
		return l.IdleTimeout
	case PhaseFinished:
		return rememberFor
	default:
		return l.AbandonAfter
	}
}

// Settings connect a Registry to its engine.
type Settings[S State] struct {
	Limits
	Stats *stats.Stats
	// Prefix begins the keys of what is saved.
	Prefix string
	// QuietAfter is the silence after which an open entry may be packed.
	QuietAfter time.Duration
	// New returns an empty state for an entry.
	New func(*Entry[S]) S
	// Filed, if set, is called after a state was changed or loaded, and Forgotten
	// when its entry is removed. They let the engine keep an index.
	Filed     func(S)
	Forgotten func(*Entry[S])
}

// Entry is a state's place in the Registry. It stays the same while the state
// is packed and unpacked.
type Entry[S State] struct {
	Key Key
	// Heard is when the entry last got news. Its timeout counts from then.
	Heard instant.Time

	// An entry has either a state or, at rest, the snapshot of it. A short run is
	// then a fifth of the size, and nothing for the garbage collector to scan.
	state  S
	packed snapshot.Snapshot
	// packAfter keeps a state that is in use from being packed again and again.
	packAfter instant.Time

	timeout time.Duration
	size    int
	// older and newer are its neighbours in its phase's list, while listed is set.
	older, newer    *Entry[S]
	phase           Phase
	listed, touched bool
	deadline
	saved
}

// IsOpen reports whether the entry was in PhaseOpen after the last call that touched it.
func (e *Entry[S]) IsOpen() bool { return e.phase == PhaseOpen }

// Packed reports whether reading the entry's state would have to unpack it.
func (e *Entry[S]) Packed() bool {
	var none S
	return e.state == none
}

// Registry holds every entry that is open, waiting or remembered.
type Registry[S State] struct {
	settings Settings[S]
	now      instant.Time

	entries map[Key]*Entry[S]
	// phases have their entries in the order in which they were last filed.
	phases    [phaseCount]entryList[S]
	deadlines deadlines[S]
	touched   []*Entry[S]
	// saver is nil unless state is being saved.
	saver *saver[S]
}

const (
	entryOverhead = 450
	// crowded is the number of open entries from which the quiet ones are packed. Below
	// it, that would save too little memory to be worth the time.
	crowded      = 2048
	maxOpenBytes = 512 << 20
	// maxWaitingBytes is smaller, since waiting entries are packed.
	maxWaitingBytes = maxOpenBytes / 4
	// maxPackedBytes is the size past which packing takes too long to do at once.
	maxPackedBytes = 8 << 20
	// packedBytesPerSecond lets a larger state stay unpacked for longer, which keeps
	// the time spent on packing a long run in proportion to its length.
	packedBytesPerSecond = 1000
	rememberFor          = 24 * time.Hour
)

// New returns an empty Registry.
func New[S State](settings Settings[S]) *Registry[S] {
	return &Registry[S]{settings: settings, entries: map[Key]*Entry[S]{}}
}

// Begin starts a call.
func (r *Registry[S]) Begin(now time.Time) { r.now = instant.Of(now) }

// Now returns the time of the call in progress.
func (r *Registry[S]) Now() instant.Time { return r.now }

// End files the entries that the call touched, and applies the limits.
func (r *Registry[S]) End() {
	r.fileTouched()
	r.enforceLimit(PhaseOpen, r.settings.MaxOpen, maxOpenBytes)
	r.enforceLimit(PhaseWaiting, r.settings.MaxWaiting, maxWaitingBytes)
	r.enforceLimit(PhaseContinuable, r.settings.MaxWaiting, maxWaitingBytes)
	r.enforceLimit(PhaseFinished, len(r.entries), r.settings.MaxRememberedBytes)
	r.enforceLimit(PhaseStopped, len(r.entries), r.settings.MaxRememberedBytes)
}

// Abort ends a call that panicked. It forgets the entries that the call touched,
// since they can no longer be trusted.
func (r *Registry[S]) Abort() {
	for _, e := range r.touched {
		if r.entries[e.Key] == e {
			r.settings.Stats.Drop(stats.CauseFault)
			r.Forget(e)
		}
	}
	r.touched = nil
}

// Len returns the number of entries.
func (r *Registry[S]) Len() int { return len(r.entries) }

// Count returns the number of entries in a phase.
func (r *Registry[S]) Count(phase Phase) int { return r.phases[phase].count }

// Find returns the entry with a key, or nil.
func (r *Registry[S]) Find(key Key) *Entry[S] { return r.entries[key] }

// Create adds an entry with an empty state. The caller must touch it.
func (r *Registry[S]) Create(key Key) *Entry[S] {
	e := &Entry[S]{Key: key, Heard: r.now, deadline: deadline{position: notQueued}}
	e.state = r.settings.New(e)
	r.entries[key] = e
	return e
}

// Touch returns an entry's state for changing.
func (r *Registry[S]) Touch(e *Entry[S]) S {
	if !e.touched {
		e.touched = true
		r.touched = append(r.touched, e)
	}
	return r.Read(e)
}

// FlushNow flushes an entry and files it, while the CPU's cache still has it. It
// must come after all else that the call does to entries.
func (r *Registry[S]) FlushNow(e *Entry[S]) {
	r.Touch(e).Flush()
	r.fileTouched()
}

// Touched returns the entries that the call in progress has touched.
func (r *Registry[S]) Touched() []*Entry[S] { return r.touched }

// Read returns an entry's state, which the caller must not change.
func (r *Registry[S]) Read(e *Entry[S]) S {
	if !e.Packed() {
		return e.state
	}
	packed := e.packed
	e.state, e.packed = r.settings.New(e), snapshot.Snapshot{}
	if err := packed.Decode(e.codeState); err != nil {
		panic(err) // We encoded it ourselves.
	}
	e.state.Restore()
	e.packAfter = r.now.Add(r.settings.Wait + time.Duration(packed.Size())*time.Second/packedBytesPerSecond)
	r.queue(e, instant.Earliest(e.due, e.packAfter))
	return e.state
}

// Open yields the states in PhaseOpen that are not packed. Those that were just loaded
// never are.
func (r *Registry[S]) Open() iter.Seq[S] {
	return func(yield func(S) bool) {
		for e := r.phases[PhaseOpen].oldest; e != nil; e = e.newer {
			if !e.Packed() && !yield(e.state) {
				return
			}
		}
	}
}

// Drain flushes every entry before a shutdown. Unless state is being saved, it
// also ends those that are open.
func (r *Registry[S]) Drain() {
	for _, e := range r.entries {
		if e.Packed() && (!e.IsOpen() || r.Saving()) {
			continue
		}
		state := r.Touch(e)
		state.Flush()
		if !r.Saving() && state.Phase() == PhaseOpen {
			state.Expire(event.ReasonCollectorRestarted)
		}
	}
}

// Forget removes an entry as it stands.
func (r *Registry[S]) Forget(e *Entry[S]) {
	delete(r.entries, e.Key)
	r.phases[e.phase].remove(e)
	if r.settings.Forgotten != nil {
		r.settings.Forgotten(e)
	}
	if e.position != notQueued {
		heap.Remove(&r.deadlines, e.position)
	}
	var none S
	e.state, e.packed = none, snapshot.Snapshot{}
	r.saver.remove(e)
}

func (r *Registry[S]) fileTouched() {
	for _, e := range r.touched {
		e.touched = false
		if !e.Packed() { // It has no state if it has been forgotten.
			r.saver.markChanged(e)
			r.file(e)
		}
	}
	clear(r.touched)
	r.touched = r.touched[:0]
}

// file lists an entry under its phase and its deadline, and packs it if it is at rest.
func (r *Registry[S]) file(e *Entry[S]) {
	if r.settings.Filed != nil {
		r.settings.Filed(e.state)
	}
	phase, due, size := e.state.Phase(), e.state.Due(), e.state.Size()
	e.timeout = e.state.Timeout(phase)
	packAfter := e.packAfter
	if phase == PhaseOpen {
		packAfter = max(packAfter, e.Heard.Add(r.settings.QuietAfter))
	}
	switch {
	case due != 0, phase == PhaseOpen && (r.Count(PhaseOpen) < crowded || size > maxPackedBytes || e.state.Connected()):
	case packAfter > r.now:
		due = packAfter
	case size <= maxPackedBytes || r.Saving():
		r.pack(e)
		size = e.packed.Size()
	}
	r.phases[e.phase].remove(e)
	e.phase, e.size = phase, size+entryOverhead
	r.phases[phase].add(e)
	r.queue(e, instant.Earliest(due, e.expiry()))
}

func (r *Registry[S]) pack(e *Entry[S]) {
	packed := snapshot.Encode(e.code)
	r.saver.writeHead(e, packed)
	packed.Pages = slices.DeleteFunc(packed.Pages, func(page snapshot.Page) bool { return page.Data == nil })
	var none S
	e.state, e.packed = none, packed
}

// connected reports whether an open connection stands behind an entry, which is then never packed.
func (e *Entry[S]) connected() bool { return !e.Packed() && e.state.Connected() }

// enforceLimit retires the longest silent entries of a phase that is too large.
func (r *Registry[S]) enforceLimit(phase Phase, maxCount, maxBytes int) {
	// A connected run is spared, since the number of connections bounds those.
	const maxSpared = 16
	entries := &r.phases[phase]
	for spared := 0; spared < maxSpared && entries.count > 1 && (entries.count > maxCount || entries.bytes > maxBytes); {
		e := entries.oldest
		if phase == PhaseOpen && e.connected() {
			entries.remove(e)
			entries.add(e)
			spared++
			continue
		}
		if phase == PhaseOpen || phase == PhaseWaiting {
			r.settings.Stats.Drop(stats.CauseTooManyRuns)
		}
		r.retire(e)
	}
}

// retire ends an entry that is open or waiting, and forgets any other.
func (r *Registry[S]) retire(e *Entry[S]) {
	switch e.phase {
	case PhaseOpen:
		r.Touch(e).Expire(event.ReasonIdleTimeout)
	case PhaseWaiting:
		r.Touch(e).Expire(event.ReasonAbandoned)
	default:
		if !e.Packed() {
			r.FlushNow(e)
		}
		r.Forget(e)
		return
	}
	e.Heard, e.packAfter = r.now, 0
	r.fileTouched()
}
