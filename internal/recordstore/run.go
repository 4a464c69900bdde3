package recordstore

import (
	"cmp"
	"database/sql"
	"slices"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/recordstore/index"
)

// stage is what a writer needs to know of a run's head without decoding it. The
// numbers are stored.
type stage int64

const (
	stageRunning stage = 0 // only an ending changes its head at once
	stageWaiting stage = 1 // it waits for input, or its ending waits for spans
	stageOver    stage = 2
	stageDeleted stage = 3 // a tombstone
)

// run is one row of runstitch_runs.
type run struct {
	key record.Key
	num int64
	// started places the run in lists. On a tombstone it is the time up to which
	// spans belong to the deleted run.
	started  record.Time
	stage    stage
	patience record.Patience
	// spans is the run's size when it was last settled. Only writers load it.
	spans int
	// due is when upkeep must look at the run again, or 0.
	due record.Time
	// head is nil on a tombstone, and on a run that is not stored yet.
	head []byte
}

func (r *run) values() []any {
	return []any{r.num, r.key.ID, r.key.Tenant, int64(r.started), int64(r.stage), int64(r.patience), int64(r.spans), int64(r.due), r.head}
}

// wasDeletedAt reports whether what happened at a time belongs to a deleted run.
func (r *run) wasDeletedAt(at record.Time) bool { return r.stage == stageDeleted && at <= r.started }

// runScanner collects the rows of a query for runColumns.
type runScanner struct {
	runs                          []*run
	next                          run
	started, stage, patience, due int64
}

func (s *runScanner) into() []any {
	return []any{&s.next.num, &s.next.key.ID, &s.next.key.Tenant, &s.started, &s.stage, &s.patience, &s.due, &s.next.head}
}

func (s *runScanner) take() error {
	r := s.next
	r.started, r.stage, r.patience, r.due = record.Time(s.started), stage(s.stage), record.Patience(s.patience), record.Time(s.due)
	if r.head == nil && r.stage != stageDeleted {
		r.head = []byte{} // It is damaged, and not absent.
	}
	s.runs = append(s.runs, &r)
	return nil
}

func (s *runScanner) byKey() map[record.Key]*run {
	runs := make(map[record.Key]*run, len(s.runs))
	for _, r := range s.runs {
		runs[r.key] = r
	}
	return runs
}

func numRows(nums []int64) rows {
	all := make(rows, 0, len(nums))
	for _, num := range nums {
		all.add(num)
	}
	return all
}

// loadRuns returns those of the runs that have a row.
func loadRuns(s *session, keys []record.Key) (map[record.Key]*run, error) {
	var scanner runScanner
	if len(keys) == 0 {
		return scanner.byKey(), nil
	}
	err := s.query(selectRunsByKey, s.backend.keys(keys), scanner.into(), scanner.take)
	return scanner.byKey(), err
}

// loadEntries returns the heads of those of the runs that exist.
func (s *Store) loadEntries(r *session, nums []int64) ([]index.Entry, error) {
	var scanner runScanner
	if err := r.queryRows(selectRunsByNum, numRows(nums), scanner.into(), scanner.take); err != nil {
		return nil, err
	}
	return s.entriesOf(r, scanner.runs, nil)
}

// entriesOf decodes the heads of all but tombstones. It calls ofVersion1, unless that
// is nil, for each that is still in that format.
func (s *Store) entriesOf(r *session, runs []*run, ofVersion1 func(index.Entry)) ([]index.Entry, error) {
	entries := make([]index.Entry, 0, len(runs))
	for _, row := range runs {
		if row.stage == stageDeleted {
			continue
		}
		head, version, err := s.headOf(r, row)
		if err != nil {
			return nil, err
		}
		entries = append(entries, index.Entry{Num: row.num, Head: head})
		if version == 1 && ofVersion1 != nil {
			ofVersion1(entries[len(entries)-1])
		}
	}
	return entries, nil
}

// headOf decodes a run's head. One that is damaged is built again from the run's spans.
func (s *Store) headOf(r *session, row *run) (head *record.Head, version int, err error) {
	head, version, err = decodeHead(row)
	if err == nil {
		return head, version, nil
	}
	s.damage.noteHead(row.key, err)
	rebuilt := &rebuild{run: row, builder: newHeadBuilder(row.key)}
	if err := s.loadChunks(r, []*rebuild{rebuilt}); err != nil {
		return nil, 0, err
	}
	head = rebuilt.builder.Head(rebuilt.patienceToRead())
	head.Order = row.started
	return head, formatVersion, nil
}

// rebuild is a run on its way to a head or a record.
type rebuild struct {
	*run
	builder *record.Builder
	// lastHeard is when its newest chunk came.
	lastHeard record.Time
	// savedTurns are turns that were saved while in flight.
	savedTurns []*record.Live
	// arriving is the digest of a chunk that is in the builder, but may not be
	// stored yet. It is cleared if the chunk turns out to be a repeat.
	arriving int64
	// damaged says that a chunk could not be read.
	damaged bool
	// cached is set if the builder has the stored spans already.
	cached *cachedRun
}

// lostItsEnding reports whether a run that is over would read as open, because
// of spans that can no longer be read.
func (r *rebuild) lostItsEnding() bool {
	return r.stage == stageOver && r.arriving == 0 && r.damaged && !r.builder.Complete()
}

func (r *rebuild) patienceToRead() record.Patience {
	if r.lostItsEnding() {
		return record.AwaitNothing
	}
	return r.patience
}

// loadChunks adds each run's stored spans to its builder. A chunk that cannot be
// read is a gap in its record, and costs nothing else.
func (s *Store) loadChunks(r *session, rebuilds []*rebuild) error {
	byNum := make(map[int64]*rebuild, len(rebuilds))
	var nums rows
	for _, one := range rebuilds {
		if one.head != nil && one.cached == nil {
			byNum[one.num] = one
			nums.add(one.num)
		}
	}
	var (
		num, sum, received int64
		chunk              sql.RawBytes
		reader             chunkReader
	)
	err := r.queryRows(selectChunks, nums, []any{&num, &sum, &received, &chunk}, func() error {
		one := byNum[num]
		one.lastHeard = max(one.lastHeard, record.Time(received))
		if sum == one.arriving {
			one.arriving = 0
		} else if err := reader.addTo(one, chunk); err != nil {
			one.damaged = true
			one.builder.AddGap(event.GapUnreadableEvent)
			s.damage.noteChunk(one.key, err)
		}
		return nil
	})
	for _, one := range byNum {
		one.addSavedTurns()
	}
	return err
}

func (r *rebuild) addSavedTurns() {
	slices.SortFunc(r.savedTurns, func(a, b *record.Live) int {
		return cmp.Or(cmp.Compare(a.Turn, b.Turn), cmp.Compare(a.StartedAt, b.StartedAt))
	})
	for _, turn := range r.savedTurns {
		r.builder.AddLive(turn)
	}
}
