package stitch

import (
	"container/heap"
	linked "container/list"
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/event"
)

// key names a run by its id, or else a trace.
type key struct {
	tenant, id string
	trace      [16]byte
}

func (k *key) isTrace() bool { return k.id == "" }

func (k *key) code(c *codec) {
	text(c, &k.tenant)
	if text(c, &k.id); k.isTrace() {
		c.fixed(k.trace[:])
	}
}

// phase says which bound an entry counts against.
type phase uint8

const (
	phaseOpen phase = iota
	phaseWaiting
	phaseFinished
	// phaseStopped is kept apart, so that busy traffic cannot push out the runs
	// whose later requests must be refused.
	phaseStopped
	phaseCount
)

// state is a run or a trace.
type state interface {
	code(*codec)
	phase() phase
	// size estimates the memory that the state takes while it is not packed.
	size() int
	// due returns when tick next has work, or 0.
	due(*Engine) instant
	tick(*Engine)
	// hurry does now what waits only for a moment.
	hurry(*Engine)
	// connected reports whether a connection stands behind it.
	connected() bool
	// expire ends what is open or waiting.
	expire(*Engine, event.Reason)
	// marks returns what the entry is found by.
	marks() marks
	// restore rebuilds what follows from the coded fields.
	restore(*Engine)
}

// entry has either a state, or while it is at rest the same state packed. That
// is a fraction of the size, and nothing for the garbage collector to scan.
type entry struct {
	key    key
	state  state
	packed []byte
	// warmUntil delays packing again, which takes time in proportion to size.
	warmUntil instant
	heard     instant
	marks

	phase   phase
	size    int
	element *linked.Element
	touched bool

	// queued is its place among the deadlines, and may be earlier than due: a
	// deadline moves on with every event, and is only put right when it comes up.
	due, queued instant
	position    int

	record
}

const (
	entryOverhead = 450
	// maxOpenBytes bounds open runs by size, as waiting runs are by a quarter of it.
	maxOpenBytes = 512 << 20
	// maxPackedBytes is the size past which a copy costs more than packing saves.
	maxPackedBytes = 8 << 20
	rememberFor    = 24 * time.Hour
)

func newState(e *entry) state {
	if e.key.isTrace() {
		return newTrace(e)
	}
	return newRun(e)
}

func (g *Engine) create(k key) *entry {
	e := &entry{key: k, position: -1, heard: g.now}
	e.state = newState(e)
	g.entries[k] = e
	if k.isTrace() {
		g.traces++
	}
	return e
}

// touch returns the entry's state, for changing.
func (g *Engine) touch(e *entry) state {
	if !e.touched {
		e.touched = true
		g.touched = append(g.touched, e)
	}
	return g.unpack(e)
}

func (g *Engine) unpack(e *entry) state {
	if e.state == nil {
		e.state = newState(e)
		e.state.code(&codec{data: e.packed, reading: true, origins: &g.origins})
		e.state.restore(g)
		const bytesPerSecond = 1000
		e.warmUntil = g.now.plus(g.settings.Wait + time.Duration(len(e.packed))*time.Second/bytesPerSecond)
		e.packed = nil
		if e.element != nil {
			g.queue(e, e.warmUntil)
		}
	}
	return e.state
}

func (g *Engine) pack(e *entry) {
	e.packed, e.rewrite = slices.Clone(g.encode(e, true)), e.rewrite || e.changed
	if t, ok := e.state.(*trace); ok {
		g.recycle(t)
	}
	e.state = nil
}

func (g *Engine) encode(e *entry, whole bool) []byte {
	c := codec{data: g.packed[:0], whole: whole, origins: &g.origins}
	e.state.code(&c)
	if cap(c.data) <= maxPackedBytes {
		g.packed = c.data
	}
	return c.data
}

func (g *Engine) fileTouched() {
	for _, e := range g.touched {
		e.touched = false
		g.saved.change(e)
		g.file(e)
	}
	clear(g.touched)
	g.touched = g.touched[:0]
}

// file puts an entry under its phase, marks and deadline, and packs it if it is at rest.
func (g *Engine) file(e *entry) {
	g.index.update(e, e.state.marks())
	next, soon, size := e.state.phase(), e.state.due(g), e.state.size()
	switch {
	case next == phaseOpen || soon != 0:
	case e.warmUntil > g.now:
		soon = e.warmUntil
	case size > maxPackedBytes && g.saved == nil, hasShed(e.state):
	default:
		g.pack(e)
		size = len(e.packed)
	}
	if e.element != nil && e.phase == next {
		g.phases[next].MoveToBack(e.element)
		g.sizes[next] -= e.size
	} else {
		g.unlist(e)
		e.phase, e.element = next, g.phases[next].PushBack(e)
	}
	e.size = size + entryOverhead
	g.sizes[next] += e.size
	g.queue(e, earliest(soon, g.expiry(e)))
}

func (g *Engine) unlist(e *entry) {
	if e.element != nil {
		g.phases[e.phase].Remove(e.element)
		g.sizes[e.phase] -= e.size
		e.element = nil
	}
}

func (g *Engine) expiry(e *entry) instant {
	switch e.phase {
	case phaseOpen:
		return e.heard.plus(g.settings.IdleTimeout)
	case phaseFinished:
		return e.heard.plus(rememberFor)
	default:
		return e.heard.plus(g.settings.AbandonAfter)
	}
}

func (g *Engine) queue(e *entry, due instant) {
	switch e.due = due; {
	case e.position < 0:
		e.queued = due
		heap.Push(&g.deadlines, e)
	case due < e.queued:
		e.queued = due
		heap.Fix(&g.deadlines, e.position)
	}
}

// wake handles the entry at the head of the deadlines.
func (g *Engine) wake(e *entry) {
	heap.Pop(&g.deadlines)
	switch {
	case e.due > g.now:
		g.queue(e, e.due)
	case g.expiry(e) > g.now:
		g.touch(e).tick(g)
	case e.phase == phaseOpen && e.state.connected():
		e.heard = g.now
		g.file(e)
	default:
		g.retire(e)
	}
}

// retire moves an entry on from its phase: to an ending, or out of memory.
func (g *Engine) retire(e *entry) {
	switch e.phase {
	case phaseOpen:
		g.touch(e).expire(g, event.ReasonIdleTimeout)
	case phaseWaiting:
		g.touch(e).expire(g, event.ReasonAbandoned)
	default:
		if e.state != nil {
			g.touch(e).hurry(g)
			g.fileTouched()
		}
		g.forget(e)
		return
	}
	e.heard, e.warmUntil = g.now, 0
	g.fileTouched()
}

func (g *Engine) forget(e *entry) {
	delete(g.entries, e.key)
	if e.key.isTrace() {
		g.traces--
	}
	g.unlist(e)
	g.index.update(e, marks{})
	if e.position >= 0 {
		heap.Remove(&g.deadlines, e.position)
	}
	e.state, e.packed = nil, nil
	g.saved.remove(e)
}

// enforceBounds retires the longest silent entries of each phase that is too large.
func (g *Engine) enforceBounds() {
	g.boundPhase(phaseOpen, g.settings.MaxOpenRuns, maxOpenBytes)
	g.boundPhase(phaseWaiting, g.settings.MaxWaitingRuns, maxOpenBytes/4)
	g.boundPhase(phaseFinished, len(g.entries), g.settings.MaxRememberedBytes)
	g.boundPhase(phaseStopped, len(g.entries), g.settings.MaxRememberedBytes)
}

func (g *Engine) boundPhase(p phase, maxCount, maxBytes int) {
	// A connected run is spared: its connection is what bounds it.
	const maxSpared = 16
	entries := &g.phases[p]
	for spared := 0; spared < maxSpared && entries.Len() > 1 && (entries.Len() > maxCount || g.sizes[p] > maxBytes); {
		e, _ := entries.Front().Value.(*entry)
		if p == phaseOpen && e.state.connected() {
			entries.MoveToBack(e.element)
			spared++
			continue
		}
		if p <= phaseWaiting {
			g.drop(CauseTooManyRuns)
		}
		g.retire(e)
	}
}

// deadlines is a heap of entries, the earliest first.
type deadlines []*entry

func (d deadlines) Len() int           { return len(d) }
func (d deadlines) Less(i, j int) bool { return d[i].queued < d[j].queued }

func (d deadlines) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].position, d[j].position = i, j
}

func (d *deadlines) Push(value any) {
	e, _ := value.(*entry)
	e.position = len(*d)
	*d = append(*d, e)
}

func (d *deadlines) Pop() any {
	last := len(*d) - 1
	e := (*d)[last]
	(*d)[last], *d, e.position = nil, (*d)[:last], -1
	return e
}
