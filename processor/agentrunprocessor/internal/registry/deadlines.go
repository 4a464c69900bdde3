package registry

import (
	"container/heap"
	"time"

	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
)

// deadline is when an entry next needs attention.
type deadline struct {
	due instant.Time
	// queued orders the heap, and may be earlier than due. A deadline moves on with
	// every event, so the heap is corrected only when the entry reaches its top.
	queued   instant.Time
	position int
}

const notQueued = -1

// Due returns when Tick next has work, or the zero time.
func (r *Registry[S]) Due() time.Time {
	if len(r.deadlines) == 0 {
		return time.Time{}
	}
	return r.deadlines[0].queued.Time()
}

// Tick does the work that has fallen due. It leaves the rest of a burst for the
// next call, so that live streams get the lock in between.
func (r *Registry[S]) Tick() {
	const maxPerTick = 256
	for range maxPerTick {
		if len(r.deadlines) == 0 || r.deadlines[0].queued > r.now {
			return
		}
		e, _ := heap.Pop(&r.deadlines).(*Entry[S])
		r.wake(e)
		r.fileTouched()
	}
}

func (r *Registry[S]) wake(e *Entry[S]) {
	switch {
	case e.due > r.now:
		r.queue(e, e.due)
	case e.expiry() > r.now && !e.Packed() && e.state.Due() == 0:
		r.file(e) // It woke only to be packed, so there is nothing new to save.
	case e.expiry() > r.now:
		r.Touch(e).Tick()
	case e.phase == PhaseOpen && e.connected():
		e.Heard = r.now
		r.file(e)
	default:
		r.retire(e)
	}
}

// expiry is when an entry will have been silent for too long.
func (e *Entry[S]) expiry() instant.Time { return e.Heard.Add(e.timeout) }

func (r *Registry[S]) queue(e *Entry[S], due instant.Time) {
	e.due = due
	switch {
	case e.position == notQueued:
		e.queued = due
		heap.Push(&r.deadlines, e)
	case due < e.queued:
		e.queued = due
		heap.Fix(&r.deadlines, e.position)
	}
}

// deadlines is a heap of entries, the earliest first.
type deadlines[S State] []*Entry[S]

func (d deadlines[S]) Len() int           { return len(d) }
func (d deadlines[S]) Less(i, j int) bool { return d[i].queued < d[j].queued }

func (d deadlines[S]) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].position, d[j].position = i, j
}

func (d *deadlines[S]) Push(value any) {
	e, _ := value.(*Entry[S])
	e.position = len(*d)
	*d = append(*d, e)
}

func (d *deadlines[S]) Pop() any {
	last := len(*d) - 1
	e := (*d)[last]
	(*d)[last] = nil
	*d = (*d)[:last]
	e.position = notQueued
	return e
}
