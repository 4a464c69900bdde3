package recordstore

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/internal/record"
)

// runsPerStep keeps upkeep's transactions short, so that writes go on between them.
const runsPerStep = 128

// Delete removes runs. Spans of theirs that come later are dropped. The flights are
// turns under way, which the store may not have heard of. Call Erase afterwards.
func (s *Store) Delete(ctx context.Context, keys []record.Key, flights map[record.Key]*record.Live) error {
	for group := range slices.Chunk(keys, runsPerStep) {
		err := s.change(ctx, group, true, func(c *change) error {
			for _, r := range c.runs {
				c.delete(r, flights[r.key])
			}
			return c.backend.markDeletion(c.session)
		})
		if err != nil {
			return err
		}
		s.eraseDue.Store(true)
	}
	return nil
}

func (c *change) delete(r *run, flight *record.Live) {
	inFlight := flight != nil && !r.wasDeletedAt(flight.StartedAt)
	if head, _, err := decodeHead(r); err == nil && inFlight {
		inFlight = flight.Ahead(head)
	}
	switch {
	case inFlight, r.stage == stageRunning, r.stage == stageWaiting:
		c.leaveTombstone(r, math.MaxInt64)
	case r.stage == stageOver:
		// What happens later under its id is a new run.
		c.leaveTombstone(r, c.now)
	}
	c.erased[segmentOf(r.num)] = true
}

// Erase takes what was deleted off the disk, and lets the file shrink. It works for
// about as long as it is given, while writes go on, and leaves the rest to the next call.
func (s *Store) Erase(ctx context.Context, within time.Duration) error {
	s.erasing.Lock()
	defer s.erasing.Unlock()
	more, err := s.backend.erase(ctx, s, s.eraseDue.Swap(false), time.Now().Add(within))
	if more {
		s.eraseDue.Store(true)
	}
	return err
}

// SettleDue looks at the runs whose time has come: those whose settling was put
// off, those that have waited long enough, old tombstones, and damaged heads.
func (s *Store) SettleDue(ctx context.Context) error {
	s.builders.age(s.settings.Clock.Now())
	for damaged := range slices.Chunk(s.damage.takeHeads(), runsPerStep) {
		if err := s.change(ctx, damaged, false, func(c *change) error { return c.settleWhere(func(r *run) bool { return r.head != nil }) }); err != nil {
			return err
		}
	}
	for now := int64(s.now()); ctx.Err() == nil; {
		var (
			keys []record.Key
			key  record.Key
		)
		err := s.read(ctx, func(r *session) error {
			return r.query(selectDue, []any{now, runsPerStep}, []any{&key.ID, &key.Tenant}, func() error {
				keys = append(keys, key)
				return nil
			})
		})
		if err != nil {
			return err
		}
		// Another collector may be quicker.
		err = s.change(ctx, keys, false, func(c *change) error {
			return c.settleWhere(func(r *run) bool { return r.due.Known() && r.due <= c.now })
		})
		if err != nil || len(keys) < runsPerStep {
			return err
		}
	}
	return ctx.Err()
}

// settleWhere settles some of the loaded runs, and removes the tombstones among those.
func (c *change) settleWhere(wanted func(*run) bool) error {
	var rebuilds []*rebuild
	for _, r := range c.runs {
		switch {
		case !wanted(r):
		case r.stage == stageDeleted:
			c.removed.add(r.num)
		default:
			c.store.builders.take(r.key)
			rebuilds = append(rebuilds, &rebuild{run: r, builder: newHeadBuilder(r.key)})
		}
	}
	return c.settle(rebuilds)
}

// Expire removes the runs that ended longer ago than retention. Call Erase afterwards.
func (s *Store) Expire(ctx context.Context, retention time.Duration) error {
	cutoff := s.now() - record.Time(retention)
	q := record.Query{States: slices.DeleteFunc(slices.Clone(event.States), lifecycle.IsOpen), To: cutoff.Time(), Sort: record.SortOldest, Limit: record.MaxLimit}
	for {
		page, err := s.List(ctx, q, nil)
		if err != nil {
			return err
		}
		var keys []record.Key
		for _, row := range page.Runs {
			if row.EndedAt < cutoff {
				keys = append(keys, row.Key())
			}
		}
		for group := range slices.Chunk(keys, runsPerStep) {
			if err := s.change(ctx, group, false, (*change).removeEnded); err != nil {
				return err
			}
			s.reportExpired(group)
		}
		if page.Next == "" {
			return nil
		}
		q.Cursor = string(page.Next)
		// The runs that were removed must not pile up as changes for each next page to read.
		if _, err := s.Pack(ctx); err != nil {
			return err
		}
	}
}

func (s *Store) reportExpired(keys []record.Key) {
	if s.settings.Expired == nil {
		return
	}
	for _, key := range keys {
		s.settings.Expired(key)
	}
}

func (c *change) removeEnded() error {
	for _, r := range c.runs {
		if r.stage == stageOver && !r.due.Known() {
			c.clear(r)
			c.removed.add(r.num)
			c.erased[segmentOf(r.num)] = true
		}
	}
	return nil
}
