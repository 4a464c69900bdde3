package live

import (
	"context"
	"errors"
	"time"

	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/recordstore"
)

// Publish writes what has changed to the database, for other processes to read,
// and saves the turns that have to outlast this one.
func (v *View) Publish(ctx context.Context) error {
	v.publishing.Lock()
	defer v.publishing.Unlock()
	shardsErr := v.publishShards(ctx)
	return errors.Join(shardsErr, v.save(ctx, false))
}

// Withdraw saves all turns that outlast this collector, and empties the view, in
// the database too.
func (v *View) Withdraw(ctx context.Context) error {
	v.publishing.Lock()
	defer v.publishing.Unlock()
	saveErr := v.save(ctx, true)
	v.eachShard(func(s *shard) {
		for key, f := range s.flights {
			s.remove(key, f)
		}
	})
	return errors.Join(saveErr, v.publishShards(ctx))
}

func (v *View) eachShard(visit func(*shard)) {
	for i := range v.shards {
		s := &v.shards[i]
		s.mu.Lock()
		visit(s)
		s.mu.Unlock()
	}
}

func (v *View) publishShards(ctx context.Context) error {
	now := v.clock.Now()
	changes := map[int][]byte{}
	for i := range v.shards {
		if runs, changed := v.shards[i].snapshot(now); changed {
			changes[i] = runs
		}
	}
	if len(changes) == 0 {
		return nil
	}
	err := v.store.PutShards(ctx, v.collector, changes, shardLife)
	if err != nil {
		for i := range changes {
			v.shards[i].mu.Lock()
			v.shards[i].changed = true
			v.shards[i].mu.Unlock()
		}
	}
	return err
}

// save stores the turns that are due, or all. A pushed run that has finished
// nothing yet has no span, and would otherwise vanish in a restart.
func (v *View) save(ctx context.Context, all bool) error {
	var flights []recordstore.Flight
	v.eachShard(func(s *shard) {
		for key, f := range s.flights {
			if f.ended || !all && !f.saveDue {
				continue
			}
			f.saveDue = false
			f.read()
			if f.outlastsCollector() {
				flights = append(flights, recordstore.Flight{Key: key, Live: f.sighting(true).withEvents()})
			}
		}
	})
	err := v.store.SaveFlights(ctx, v.collector, flights)
	if err != nil {
		for _, failed := range flights {
			v.withFlight(failed.Key, func(_ *shard, f *flight) { f.saveDue = true })
		}
	}
	return err
}

// snapshot drops what has expired, and returns the shard if it is to be written.
// A run that is younger than the interval is left out: most never get older.
func (s *shard) snapshot(now time.Time) (runs []byte, changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored, s.storedBefore = make(map[record.Key]int, len(s.stored)), s.stored
	for key, f := range s.flights {
		switch silence := now.Sub(f.lastHeard); {
		case silence >= silentLife, f.ended && silence >= endedLife:
			s.remove(key, f)
		case !f.ended && !f.published && now.Sub(f.firstHeard) >= PublishInterval:
			f.published, f.saveDue, s.changed = true, true, true
		}
	}
	if !s.changed && (s.publishedAt.IsZero() || now.Sub(s.publishedAt) < shardRenewal) {
		return nil, false
	}
	runs = make([]byte, 0, s.size+s.size/8)
	for key, f := range s.flights {
		f.published = f.published && !f.ended
		if f.published {
			f.read()
			runs = f.appendTo(runs, key)
		}
	}
	s.changed, s.size, s.publishedAt = false, len(runs), time.Time{}
	if len(runs) > 0 {
		s.publishedAt = now
	}
	return runs, true
}
