package store

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/record"
)

const (
	// runsPerStep keeps upkeep's transactions short, so that writes go on between them.
	runsPerStep = 128
	// A tombstone outlasts the processor's memory of a waiting run.
	tombstoneLife = 8 * 24 * time.Hour
)

// Delete removes runs. Spans of theirs that come later are dropped. inFlight marks
// those that have a turn under way, which the store may not have heard of.
func (s *Store) Delete(ctx context.Context, keys []record.Key, inFlight map[record.Key]bool) error {
	for group := range slices.Chunk(keys, runsPerStep) {
		err := s.change(ctx, group, true, func(c *change) error {
			for _, r := range c.runs {
				switch {
				case inFlight[r.key], r.stage == stageUnderway, r.stage == stageOpen:
					c.bury(r, math.MaxInt64)
				case r.stage == stageOver:
					// What happens later under its id is a new run.
					c.bury(r, c.now)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// bury leaves a tombstone, which drops the run's spans up to a time.
func (c *change) bury(r *run, until record.Time) {
	c.clear(r)
	*r = run{key: r.key, num: r.num, stage: stageDeleted, started: until}
	r.setDue(c.now + record.Time(tombstoneLife))
	c.save(r)
}

// clear removes all of a run but its row.
func (c *change) clear(r *run) {
	c.index.replace(r, nil, 0)
	c.cleared = append(c.cleared, r.num)
}

// SettleDue looks at the runs whose time has come: those whose settling was put
// off, those that have waited long enough, and old tombstones.
func (s *Store) SettleDue(ctx context.Context) error {
	for now := int64(s.now()); ; {
		var (
			keys []record.Key
			key  record.Key
		)
		err := s.read(ctx).query(`SELECT id, tenant FROM runstitch_runs WHERE due <= ? ORDER BY due LIMIT ?`,
			[]any{now, runsPerStep}, []any{&key.ID, &key.Tenant}, func() error {
				keys = append(keys, key)
				return nil
			})
		if err != nil || len(keys) == 0 {
			return err
		}
		if err := s.change(ctx, keys, false, (*change).settleDue); err != nil || len(keys) < runsPerStep {
			return err
		}
	}
}

func (c *change) settleDue() error {
	var rebuilds []*rebuild
	for _, r := range c.runs {
		switch {
		case !r.due.Valid || r.due.V > int64(c.now):
			// Another collector was quicker.
		case r.stage == stageDeleted:
			c.removed = append(c.removed, r.num)
		default:
			rebuilds = append(rebuilds, &rebuild{run: r, builder: record.NewBuilder(r.key)})
		}
	}
	return c.settle(rebuilds)
}

// Expire removes the runs that ended longer ago than retention.
func (s *Store) Expire(ctx context.Context, retention time.Duration) error {
	cutoff := s.now() - record.Time(retention)
	w := Window{After: Place{Started: cutoff}, From: math.MinInt64}
	for {
		old, err := s.List(ctx, &record.Query{}, w, runsPerStep, func(row *record.Row) bool { return !row.Open() && row.EndedAt < cutoff })
		if err != nil || len(old) == 0 {
			return err
		}
		keys := make([]record.Key, len(old))
		for i, listed := range old {
			keys[i], w.After = listed.Row.Key(), listed.Place
		}
		err = s.change(ctx, keys, false, func(c *change) error {
			for _, r := range c.runs {
				if r.stage == stageOver && !r.due.Valid {
					c.clear(r)
					c.removed = append(c.removed, r.num)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}
