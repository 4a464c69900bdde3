// Package live shows runs in flight, from the receiver's logs, on top of the
// stored records, and carries an operator's commands to the process that holds a
// run. It keeps only what no span tells of yet: no finished record depends on it.
package live

import (
	"context"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/recordstore"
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
	store     *recordstore.Store
	clock     clockwork.Clock
	collector int64
	startedAt time.Time
	shards    [shardCount]shard
	// publishing is held while the database's copy is written.
	publishing sync.Mutex
	urgent     chan struct{}
	commands   commandLog
	answerWait time.Duration
	holders    holders
}

type shard struct {
	mu      sync.Mutex
	flights map[record.Key]*flight
	// changed says that the database's copy is out of date.
	changed bool
	// publishedAt is zero if the database has no copy.
	publishedAt time.Time
	size        int
	// stored has the turns whose endings were stored in this interval and in the one
	// before. Their logs often come later, and would only be held for nothing.
	stored, storedBefore map[record.Key]int
}

// NewView returns an empty view on top of a store.
func NewView(records *recordstore.Store, clock clockwork.Clock) *View {
	v := &View{store: records, clock: clock, collector: rand.Int64(), startedAt: clock.Now(), urgent: make(chan struct{}, 1), answerWait: answerWait}
	v.holders = holders{StopRun: control.StopRun, ForgetRun: control.ForgetRun}
	for i := range v.shards {
		v.shards[i].flights, v.shards[i].stored = map[record.Key]*flight{}, map[record.Key]int{}
	}
	return v
}

// Urgent signals that Publish should be called before its interval is up.
func (v *View) Urgent() <-chan struct{} { return v.urgent }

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
		switch {
		case f == nil:
		case mayLeaveNoRecord(l.body):
			s.remove(key, f)
		default:
			f.ended, f.lastHeard, s.changed = true, now, s.changed || f.published
		}
		return
	}
	if f == nil && (len(s.flights) >= runsPerShard || s.isStored(key, l.body)) {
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
	// A wait for a person may be long, and no span tells of it until it is over.
	if l.kind == event.TypeApprovalRequested || l.kind == event.TypeApprovalDecided {
		f.read()
		f.saveDue = true
		if f.outlastsCollector() {
			select {
			case v.urgent <- struct{}{}:
			default:
			}
		}
	}
}

// Forget lets go of the turns whose endings are stored.
func (v *View) Forget(endings []recordstore.Ending) {
	for _, ending := range endings {
		v.shards[shardOf(ending.Key.ID)].forget(ending)
	}
}

func (s *shard) forget(ending recordstore.Ending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.flights[ending.Key]; f != nil {
		if len(f.unread) > 0 {
			f.head.Turn = max(f.head.Turn, turnOf(f.unread[len(f.unread)-1].body))
		}
		if f.head.Turn <= ending.Turn {
			s.remove(ending.Key, f)
		}
	}
	if len(s.stored) < runsPerShard {
		s.stored[ending.Key] = ending.Turn
	}
}

// isStored reports whether an event is of a turn whose ending has just been stored.
func (s *shard) isStored(key record.Key, body string) bool {
	stored := max(s.stored[key], s.storedBefore[key])
	return stored > 0 && turnOf(body) <= stored
}

func turnOf(body string) int { return int(gjson.Get(body, "turn").Int()) }

// withFlight calls do under the shard's lock, if the run is in flight here.
func (v *View) withFlight(key record.Key, do func(*shard, *flight)) {
	s := &v.shards[shardOf(key.ID)]
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.flights[key]; f != nil {
		do(s, f)
	}
}

func (s *shard) remove(key record.Key, f *flight) {
	delete(s.flights, key)
	s.changed = s.changed || f.published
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
				add(key, f.sighting(id != ""))
			}
		}
		s.mu.Unlock()
	}
	return found, v.store.Shards(ctx, v.collector, first, last, func(runs string) { parseShard(runs, wanted, add) })
}

// mayLeaveNoRecord reports whether no span may follow a turn's ending: the turn was
// withdrawn, or a quota refused the request that would have begun the run.
func mayLeaveNoRecord(ending string) bool {
	reason := event.Reason(gjson.Get(ending, "reason").Str)
	return reason == event.ReasonRedirected || reason == event.ReasonQuota && turnOf(ending) <= 1
}
