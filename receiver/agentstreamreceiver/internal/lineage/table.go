package lineage

import (
	"cmp"
	"container/list"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/internal/statestore"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// Settings are the receiver's choices.
type Settings struct {
	// MaxRuns bounds each class of runs that the Table keeps.
	MaxRuns int
	// Content says how much of an open call's arguments is kept.
	Content content.Policy
	// Clients are added to the built-in profiles. They must be valid.
	Clients []Profile
}

// class says why a run with no exchange is kept. Each class has its own bound, so
// that other traffic cannot push out a named or a stopped run. Its values are stored.
type class string

const (
	classWaiting class = "waiting"
	classNamed   class = "named"
	classStopped class = "stopped"
	// classRetried is a run that produced nothing. It is kept only for retryWindow,
	// and only in memory.
	classRetried class = "retried"
)

// Table holds the runs in memory, and mirrors them to storage. It is safe for
// concurrent use.
type Table struct {
	settings Settings
	clients  atomic.Pointer[[]*client]

	mu     sync.Mutex
	store  *statestore.Store
	maxAge time.Duration
	// runs are by tenant and id, and names by what clients call them.
	runs, names map[digest]*run
	index       index
	// resting has the runs of each class, oldest first.
	resting map[class]*list.List
	// answered keeps one user's finished work from being taken for another's, where
	// their histories begin alike.
	answered recentSet[answeredKey]
	// legacy finds the runs that format version 1 saved.
	legacy map[digest]*run

	snapshots snapshots
	loaded    loaded
}

// NewTable returns an empty Table.
func NewTable(settings Settings) *Table {
	const answersKept = 1 << 15
	t := &Table{
		settings: settings, maxAge: lifecycle.DefaultAbandonAfter,
		runs: map[digest]*run{}, names: map[digest]*run{}, legacy: map[digest]*run{}, index: index{},
		resting: map[class]*list.List{}, answered: recentSet[answeredKey]{size: answersKept},
		snapshots: snapshots{byName: map[digest]*list.Element{}},
	}
	for _, c := range [...]class{classWaiting, classNamed, classStopped, classRetried} {
		t.resting[c] = list.New()
	}
	t.SetClients(settings.Clients)
	return t
}

// SetClients replaces the profiles that are added to the built-in ones. They must be valid.
func (t *Table) SetClients(profiles []Profile) { t.clients.Store(new(newClients(profiles))) }

// SetMaxAge says how long a run can be continued, which is the processor's
// abandon_after, or 0 for its default. Nothing expires before the first lookup.
func (t *Table) SetMaxAge(maxAge time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.maxAge = cmp.Or(maxAge, lifecycle.DefaultAbandonAfter)
}

// expire forgets the runs that can no longer be continued.
func (t *Table) expire(now time.Time) {
	for c, resting := range t.resting {
		maxAge := t.maxAge
		if c == classRetried {
			maxAge = retryWindow
		}
		for resting.Len() > 0 && now.Sub(oldest(resting).restedAt) >= maxAge {
			t.forget(oldest(resting))
		}
	}
}

func oldest(resting *list.List) *run {
	r, _ := resting.Front().Value.(*run)
	return r
}

// rest files a run whose last exchange has ended.
func (t *Table) rest(r *run, c class, now time.Time) {
	t.wake(r)
	resting := t.resting[c]
	r.class, r.restedAt, r.element = c, now, resting.PushBack(r)
	if resting.Len() > t.settings.MaxRuns {
		t.forget(oldest(resting))
	}
}

// wake keeps a run from being forgotten while it has an exchange.
func (t *Table) wake(r *run) {
	if r.element != nil {
		t.resting[r.class].Remove(r.element)
		r.element = nil
	}
}

func (t *Table) forget(r *run) {
	t.wake(r)
	t.dropSteps(r)
	if t.runs[r.key()] == r {
		delete(t.runs, r.key())
	}
	for _, name := range r.names {
		if t.names[name] == r {
			delete(t.names, name)
		}
	}
	t.dropLegacyKeys(r)
	t.erase(r)
}

func (r *run) key() digest { return digestOf(r.tenant, r.id) }

func (t *Table) addName(r *run, name digest) {
	if len(r.names) >= maxNames && !slices.Contains(r.names, name) {
		return
	}
	if before := t.names[name]; before != nil && before != r {
		before.names = slices.DeleteFunc(before.names, func(other digest) bool { return other == name })
	}
	r.names = remember(r.names, name, maxNames)
	t.names[name] = r
}

func (t *Table) addStep(s *step) {
	r := s.run
	r.open = append(r.open, s)
	t.index.add(s)
	if len(r.open) > maxOpenSteps {
		t.continueStep(r.open[0])
	}
}

// removeStep takes an open step out of its run.
func (t *Table) removeStep(s *step) {
	t.index.remove(s)
	s.run.open = slices.DeleteFunc(s.run.open, func(open *step) bool { return open == s })
}

// continueStep moves an open step to its run's past. It is still found there, by a
// client that goes back to it.
func (t *Table) continueStep(s *step) {
	t.removeStep(s)
	s.continued, s.open, s.lost = true, turn.Saved{}, nil
	if len(s.calls)+len(s.keys) > 0 {
		t.addPast(s)
		s.run.spilled.newSteps++
	}
}

func (t *Table) addPast(s *step) {
	r := s.run
	r.past = append(r.past, s)
	t.index.add(s)
	t.trimPast(r, maxPastSteps)
}

func (t *Table) trimPast(r *run, keep int) {
	old := max(0, len(r.past)-keep)
	for _, s := range r.past[:old] {
		t.index.remove(s)
	}
	r.past = slices.Delete(r.past, 0, old)
}

func (t *Table) dropSteps(r *run) {
	for _, s := range slices.Concat(r.open, r.past) {
		t.index.remove(s)
	}
	r.open, r.past, r.spilled.newSteps = nil, nil, 0
}

// isOver reports whether the run has given its final answer.
func (r *run) isOver() bool {
	return r.active == 0 && r.verdict == nil && r.ending.State == event.StateCompleted &&
		!lifecycle.MayContinue(r.ending.State, r.ending.Reason) && !slices.ContainsFunc(r.open, (*step).waits)
}

func (s *step) waits() bool { return s.state == stepWaiting || s.state == stepPaused }

// file decides what becomes of a run whose last exchange has ended, and reports
// whether it is to be saved.
func (t *Table) file(r *run, now time.Time) (saved bool) {
	produced := len(r.past) > 0 || slices.ContainsFunc(r.open, func(s *step) bool { return !s.first || len(s.calls)+len(s.keys) > 0 || s.waits() })
	over := r.isOver() && r.summarizedAt.IsZero()
	if over {
		t.dropSteps(r)
	}
	switch {
	case r.verdict != nil:
		t.trimPast(r, stoppedPastSteps)
		t.rest(r, classStopped, now)
	case r.labels.Continuable:
		t.rest(r, classNamed, now)
	case over || len(r.open)+len(r.past) == 0:
		t.forget(r)
		return false
	case produced:
		t.rest(r, classWaiting, now)
	default:
		t.rest(r, classRetried, now)
		return false
	}
	return true
}
