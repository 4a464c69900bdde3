package recordstore

import (
	"bytes"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/internal/record"
)

const (
	// missingGrace is how long an ending waits, after the last span, for spans
	// that came before it.
	missingGrace = 30 * time.Second
	// A running run is settled again after this, and then whenever its age doubles.
	firstRefresh = time.Minute
)

// change collects the writes of one transaction, to send them together.
type change struct {
	*session
	store *Store
	now   record.Time
	runs  map[record.Key]*run
	heads headWriter

	saved, removed, newChunks, clearedChunks, oldTerms, newTerms, changedRuns rows
	// erased are the segments whose blocks have the names of runs that are now gone.
	erased map[int64]bool
	// stillOpen goes to the builder cache once the transaction is committed.
	stillOpen map[record.Key]*cachedRun
}

// change locks and loads runs, lets decide change them, and commits. With create,
// a run that has no row is given a blank one.
func (s *Store) change(ctx context.Context, keys []record.Key, create bool, decide func(*change) error) error {
	if len(keys) == 0 {
		return nil
	}
	return s.withWriter(ctx, func(w *session) error {
		c := &change{session: w, store: s, now: s.now(), erased: map[int64]bool{}, stillOpen: map[record.Key]*cachedRun{}}
		err := w.transaction(beginWrite, func(*session) error {
			if err := c.load(keys, create); err != nil {
				return err
			}
			if err := decide(c); err != nil {
				return err
			}
			return c.flush()
		})
		if err != nil {
			return err
		}
		for key, cached := range c.stillOpen {
			s.builders.put(key, cached)
		}
		if len(c.changedRuns) > 0 {
			s.packDue.Store(true)
		}
		if len(c.erased) > 0 {
			s.eraseDue.Store(true)
		}
		return nil
	})
}

func (c *change) load(keys []record.Key, create bool) error {
	if err := c.backend.lock(c.session, keys); err != nil {
		return err
	}
	var scanner runScanner
	if err := c.query(selectRunsToChange, c.backend.keys(keys), append(scanner.into(), &scanner.next.spans), scanner.take); err != nil {
		return err
	}
	c.runs = scanner.byKey()
	if !create || len(c.runs) == len(keys) {
		return nil
	}
	nums, err := c.backend.allocate(c.session, len(keys)-len(c.runs))
	if err != nil {
		return err
	}
	for _, key := range keys {
		if c.runs[key] == nil {
			c.runs[key], nums = &run{key: key, num: nums[0]}, nums[1:]
		}
	}
	return nil
}

func (c *change) save(r *run) { c.saved.add(r.values()...) }

func (c *change) flush() error {
	// Pack locks a segment before it touches anything else, and so must this.
	if err := invalidateSegments(c.session, slices.Sorted(maps.Keys(c.erased))); err != nil {
		return err
	}
	for _, step := range []struct {
		statement statement
		rows      rows
	}{
		// A run may be cleared because of the very chunk that is being added.
		{insertChunks, c.newChunks},
		{deleteChunks, c.clearedChunks},
		{deleteRuns, c.removed},
		{upsertRuns, c.saved},
		{deleteTerms, c.oldTerms},
		{insertTerms, c.newTerms},
		{insertChanges, c.changedRuns},
	} {
		if err := c.execRows(step.statement, step.rows); err != nil {
			return err
		}
	}
	return nil
}

// settle brings the runs' rows and terms in line with their spans.
func (c *change) settle(rebuilds []*rebuild) error {
	if err := c.store.loadChunks(c.session, rebuilds); err != nil {
		return err
	}
	for _, r := range rebuilds {
		if r.builder.Merged() {
			c.leaveTombstone(r.run, math.MaxInt64)
			continue
		}
		if r.arriving != 0 {
			r.lastHeard = c.now
		}
		r.spans = r.builder.Spans()
		c.schedule(r)
		head := r.builder.Head(r.patience)
		encoded := c.heads.encode(head)
		started, terms := head.Order, termsOf(head)
		if !started.Known() {
			started = r.started // None of its spans can be read.
		}
		if r.started != started || !bytes.Equal(r.head, encoded) {
			c.reindex(r.run, r.cached, terms, started)
			r.started, r.head = started, encoded
		}
		c.save(r.run)
		if r.stage != stageOver && r.builder.Extensible() {
			c.stillOpen[r.key] = &cachedRun{builder: r.builder, row: *r.run, terms: terms}
		}
	}
	return nil
}

// reindex notes that a run's head changes, and gives the run new terms.
func (c *change) reindex(r *run, cached *cachedRun, terms []int64, started record.Time) {
	c.changedRuns.add(r.num, newStamp())
	var old []int64
	if cached != nil {
		old = cached.terms
	} else if r.head != nil {
		// A head that cannot be read leaves its terms behind. They lead to nothing.
		switch head, version, err := decodeHead(r); {
		case err != nil:
		case version == 1:
			old = append(termsOf(head), obsoleteTerms(head)...)
		default:
			old = termsOf(head)
		}
	}
	for _, term := range old {
		if started != r.started || !slices.Contains(terms, term) {
			c.oldTerms.add(term, int64(r.started), r.num)
		}
	}
	for _, term := range terms {
		if started != r.started || !slices.Contains(old, term) {
			c.newTerms.add(term, int64(started), r.num)
		}
	}
}

// schedule decides what the run's record still waits for, and until when.
func (c *change) schedule(r *rebuild) {
	after := func(silence time.Duration) record.Time { return r.lastHeard + record.Time(silence) }
	if r.lostItsEnding() {
		r.patience, r.due = record.AwaitNothing, 0
		return
	}
	state, missing := r.builder.State()
	// An ending that was once shown is not taken back.
	if missing && (r.patience != record.AwaitAll || c.now >= after(missingGrace)) {
		r.patience = record.AwaitEnding
	} else {
		r.patience = record.AwaitAll
	}
	var deadline record.Time
	switch {
	case missing && r.patience == record.AwaitAll:
		r.stage, r.due = stageWaiting, after(missingGrace)
	case state == event.StateRunning:
		r.stage, deadline = stageRunning, after(c.store.settings.GiveUpAfter)
		if r.builder.AwaitsApproval() {
			deadline = max(deadline, keepWaitingUntil(r.lastHeard, 0))
		}
		r.due = min(deadline, c.now+record.Time(firstRefresh))
		if r.head != nil {
			r.due = min(deadline, max(r.due, c.now+(c.now-r.started)))
		}
	case state == event.StateAwaitingInput:
		deadline = keepWaitingUntil(r.lastHeard, r.builder.WaitDeadline())
		r.stage, r.due = stageWaiting, deadline
	default:
		r.stage, r.due = stageOver, 0
	}
	if deadline.Known() && c.now >= deadline {
		r.stage, r.patience, r.due = stageOver, record.AwaitNothing, 0
	}
}

// keepWaitingUntil ignores a deadline that had passed when we heard of it.
func keepWaitingUntil(since, deadline record.Time) record.Time {
	if deadline < since {
		deadline = 0
	}
	return record.TimeOf(lifecycle.KeepWaitingUntil(since.Time(), deadline.Time()))
}

// leaveTombstone removes a run, and drops its spans up to a time should they come
// again. The tombstone lasts for as long as the run could have waited.
func (c *change) leaveTombstone(r *run, until record.Time) {
	c.clear(r)
	*r = run{key: r.key, num: r.num, stage: stageDeleted, started: until, due: max(r.due, keepWaitingUntil(c.now, 0))}
	c.save(r)
}

// clear removes all of a run but its row.
func (c *change) clear(r *run) {
	c.reindex(r, nil, nil, 0)
	c.clearedChunks.add(r.num)
	c.store.builders.take(r.key)
}
