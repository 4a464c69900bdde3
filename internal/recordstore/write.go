package recordstore

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/runstitch/runstitch/internal/record"
)

const (
	runsPerWrite = 1024

	// Settling a run that is not cached reads all of it. Done for every small batch
	// of a long run, that would be quadratic, so it is put off by a time in
	// proportion to the run.
	smallRun     = 64
	delayPerSpan = 200 * time.Microsecond
)

// Ending says that a run's turn is over.
type Ending struct {
	Key  record.Key
	Turn int
}

// Written says what a write stored. A batch without runs stores nothing, and shows
// nothing of the database's health.
type Written struct {
	Runs    int
	Endings []Ending
}

// Write stores spans. It succeeds only once all are durable. After a failure they
// can be sent again.
func (s *Store) Write(ctx context.Context, spans iter.Seq2[record.Key, *record.Span]) (Written, error) {
	arrivals := s.gather(spans)
	written := Written{Runs: len(arrivals)}
	for group := range slices.Chunk(arrivals, runsPerWrite) {
		keys := make([]record.Key, len(group))
		for i, a := range group {
			keys[i] = a.key
			if a.endedTurn > 0 {
				written.Endings = append(written.Endings, Ending{Key: a.key, Turn: a.endedTurn})
			}
		}
		if err := s.change(ctx, keys, true, func(c *change) error { return c.append(group) }); err != nil {
			return Written{}, err
		}
	}
	return written, nil
}

// admits reports whether a run takes what happened at a time. After a deleted
// run's end, its id starts a new one.
func (r *run) admits(at record.Time) bool {
	if r.wasDeletedAt(at) {
		return false
	}
	if r.stage == stageDeleted {
		*r = run{key: r.key, num: r.num}
	}
	return true
}

func (c *change) append(arrivals []*arrival) error {
	var rebuilds []*rebuild
	for _, a := range arrivals {
		r := c.runs[a.key]
		if !r.admits(a.first) {
			continue
		}
		next := &rebuild{run: r, builder: a.builder, cached: a.cached, arriving: digest(a.chunk)}
		c.newChunks.add(r.num, next.arriving, int64(c.now), a.chunk)
		if err := next.dropStaleCache(a); err != nil {
			return err
		}
		switch {
		case r.head != nil && r.stage == stageRunning && a.endedTurn == 0:
			if next.cached != nil {
				c.stillOpen[r.key] = next.cached
			}
		case next.cached != nil, r.spans <= smallRun+4*a.spans, a.finished && r.stage != stageOver:
			rebuilds = append(rebuilds, next)
		default:
			if due := c.now + record.Time(time.Duration(r.spans)*delayPerSpan); !r.due.Known() || due < r.due {
				r.due = due
				c.save(r)
			}
		}
	}
	return c.settle(rebuilds)
}

// dropStaleCache starts over from the arriving chunk if another process may have
// written to the run since it was cached.
func (r *rebuild) dropStaleCache(a *arrival) error {
	if r.cached == nil {
		return nil
	}
	// Spans that another process added without a change to the row show at the next ending, which counts them.
	if was := &r.cached.row; r.spans == was.spans && r.due == was.due && bytes.Equal(r.head, was.head) {
		if _, missing := r.builder.State(); !missing || a.endedTurn == 0 && r.stage == stageRunning {
			return nil
		}
	}
	r.cached, r.builder = nil, newHeadBuilder(r.key)
	return new(chunkReader).addTo(r, a.chunk)
}

// Flight is a turn in flight, and its run.
type Flight struct {
	Key  record.Key
	Live *record.Live
}

// SaveFlights adds turns in flight to their records, so that they outlast this
// collector. Each replaces what the same collector saved of it before, and counts
// for nothing once its turn has an ending.
func (s *Store) SaveFlights(ctx context.Context, collector int64, flights []Flight) error {
	for group := range slices.Chunk(flights, runsPerStep) {
		err := s.change(ctx, keysOf(group), true, func(c *change) error { return c.saveFlights(collector, group) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *change) saveFlights(collector int64, flights []Flight) error {
	var (
		chunks   rows
		rebuilds []*rebuild
	)
	for _, f := range flights {
		r := c.runs[f.Key]
		if !r.admits(f.Live.StartedAt) {
			continue
		}
		if head, _, err := decodeHead(r); err == nil && !f.Live.Ahead(head) {
			continue
		}
		name := hash(strconv.FormatInt(collector, 10), strconv.Itoa(f.Live.Turn))
		chunks.add(r.num, name, int64(c.now), s2.Encode(nil, EncodeLive(f.Live)))
		next := &rebuild{run: r, builder: newHeadBuilder(r.key), lastHeard: c.now}
		if r.head == nil {
			next.builder.AddLive(f.Live)
		}
		rebuilds = append(rebuilds, next)
	}
	if err := c.execRows(replaceChunks, chunks); err != nil {
		return err
	}
	return c.settle(rebuilds)
}

func keysOf(flights []Flight) []record.Key {
	return convert(flights, func(f Flight) record.Key { return f.Key })
}
