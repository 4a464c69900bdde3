// Package live shows runs in flight, from the receiver's logs, on top of the
// stored records. It holds only what no span tells of yet, and it expires: no
// record depends on it.
package live

import (
	"context"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/runstitch/runstitch/exporter/runrecordexporter/internal/store"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/spanform"
)

const (
	// PublishInterval is how often Publish should be called.
	PublishInterval = time.Second

	// Runs are published by the shard: a write then costs a row for each shard
	// that changed, however many runs there are, and a reader of one run reads little.
	shardCount   = 32
	runsPerShard = 2048
	maxBodyBytes = 128 << 10

	shardLife    = 30 * time.Second
	shardRenewal = 10 * time.Second
	// endedLife bridges the time until a finished run's spans are stored.
	endedLife = 5 * time.Second
	// silentLife ends a flight of which neither logs nor spans brought an ending.
	silentLife = 6 * time.Hour
)

// View is one collector's runs in flight, and the reader of those of all
// collectors. It is safe for concurrent use.
type View struct {
	store     *store.Store
	clock     clockwork.Clock
	collector int64
	shards    [shardCount]shard
}

type shard struct {
	mu      sync.Mutex
	flights map[record.Key]*flight
	// changed says that the database's copy is out of date.
	changed bool
	// publishedAt is zero if the database has no copy.
	publishedAt time.Time
	size        int
}

// NewView returns an empty view on top of a store.
func NewView(records *store.Store, clock clockwork.Clock) *View {
	v := &View{store: records, clock: clock, collector: rand.Int64()}
	for i := range v.shards {
		v.shards[i].flights = map[record.Key]*flight{}
	}
	return v
}

// shardOf leaves the tenant out, so that a run can be found by its id alone.
func shardOf(id string) int { return int(crc32.ChecksumIEEE([]byte(id)) % shardCount) }

// Add takes in unified events, unread. It never waits for the database.
func (v *View) Add(logs plog.Logs) {
	now := v.clock.Now()
	for _, resource := range logs.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			if scope.Scope().Name() == spanform.EventScope {
				for _, log := range scope.LogRecords().All() {
					v.add(log, now)
				}
			}
		}
	}
}

func (v *View) add(log plog.LogRecord, now time.Time) {
	l := logged{kind: event.Type(log.EventName()), body: log.Body().Str()}
	id, ours := log.Attributes().Get(spanform.KeyRunID)
	if !ours || len(l.body) > maxBodyBytes || strings.Contains(l.body, fieldEnd) {
		return
	}
	key := record.Key{ID: event.Name(id.Str())}
	if tenant, ok := log.Attributes().Get(spanform.KeyTenant); ok {
		key.Tenant = event.Name(tenant.Str())
	}
	s := &v.shards[shardOf(key.ID)]
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.flights[key]
	if l.kind == event.TypeRunFinished || l.kind == event.TypeRunWaiting {
		if f != nil {
			f.ended, f.lastHeard, s.changed = true, now, s.changed || f.published
		}
		return
	}
	if f == nil && len(s.flights) >= runsPerShard {
		return
	}
	if f == nil || (f.ended && l.kind == event.TypeRunStarted) {
		f = &flight{firstHeard: now, head: record.Live{Turn: 1, StartedAt: record.Time(log.Timestamp()), TraceID: log.TraceID()}}
		s.flights[key] = f
	}
	f.unread, f.lastHeard, s.changed = append(f.unread, l), now, s.changed || f.published
	if len(f.unread) >= maxUnread {
		f.read()
	}
}

// Forget lets go of the turns whose endings are stored.
func (v *View) Forget(endings []store.Ending) {
	for _, ending := range endings {
		s := &v.shards[shardOf(ending.Key.ID)]
		s.mu.Lock()
		if f := s.flights[ending.Key]; f != nil {
			if len(f.unread) > 0 {
				f.head.Turn = max(f.head.Turn, int(glanceAt(f.unread[len(f.unread)-1].body).turn))
			}
			if f.head.Turn <= ending.Turn {
				s.remove(ending.Key, f)
			}
		}
		s.mu.Unlock()
	}
}

func (s *shard) remove(key record.Key, f *flight) {
	delete(s.flights, key)
	s.changed = s.changed || f.published
}

// Publish writes what has changed to the database, for other processes to read.
// It must not be called concurrently.
func (v *View) Publish(ctx context.Context) error {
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

// Withdraw empties the view, in the database too.
func (v *View) Withdraw(ctx context.Context) error {
	for i := range v.shards {
		s := &v.shards[i]
		s.mu.Lock()
		for key, f := range s.flights {
			s.remove(key, f)
		}
		s.mu.Unlock()
	}
	return v.Publish(ctx)
}

// snapshot drops what has expired, and returns the shard if it is to be written.
// A run that is younger than the interval is left out: most never get older.
func (s *shard) snapshot(now time.Time) (runs []byte, changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, f := range s.flights {
		switch silence := now.Sub(f.lastHeard); {
		case silence >= silentLife, f.ended && silence >= endedLife:
			s.remove(key, f)
		case !f.ended && !f.published && now.Sub(f.firstHeard) >= PublishInterval:
			f.published, s.changed = true, true
		}
	}
	if !s.changed && (s.publishedAt.IsZero() || now.Sub(s.publishedAt) < shardRenewal) {
		return nil, false
	}
	runs = make([]byte, 0, s.size+s.size/8)
	for key, f := range s.flights {
		if f.published = f.published && !f.ended; f.published {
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

// sightings returns the flights of all collectors: all of a tenant, which may be
// "" for every tenant, or with an id only those that have it, and their events.
func (v *View) sightings(ctx context.Context, tenant, id string) (map[record.Key]*sighting, error) {
	first, last := 0, shardCount-1
	if id != "" {
		first, last = shardOf(id), shardOf(id)
	}
	wanted := func(key record.Key) bool { return (tenant == "" || key.Tenant == tenant) && (id == "" || key.ID == id) }
	found := map[record.Key]*sighting{}
	add := func(key record.Key, s *sighting) {
		// A saved file's times are not facts, and it is read in a moment.
		if other := found[key]; s.head.Source != event.SourceFile && (other == nil || s.head.StartedAt > other.head.StartedAt) {
			found[key] = s
		}
	}
	for i := first; i <= last; i++ {
		s := &v.shards[i]
		s.mu.Lock()
		for key, f := range s.flights {
			if wanted(key) {
				f.read()
				seen := &sighting{head: f.head}
				if id != "" {
					seen.events = string(f.appendEvents(nil))
				}
				add(key, seen)
			}
		}
		s.mu.Unlock()
	}
	return found, v.store.Shards(ctx, v.collector, first, last, func(runs string) { parseShard(runs, wanted, add) })
}
