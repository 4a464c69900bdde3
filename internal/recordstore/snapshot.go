package recordstore

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/recordstore/index"
)

// snapshot is the index as one read sees it. It has three layers: the stored blocks,
// the runs that have changed since those were packed, and the turns in flight.
type snapshot struct {
	store   *Store
	session *session
	filter  index.Filter
	parts   []index.Part
	changed *changedRuns
	flying  map[int64]*record.Head
}

// changedRuns is an index of runs that were read from their heads. It is never changed.
type changedRuns struct {
	// stamps tell the state of each run. A run that has no head is gone.
	stamps map[int64]int64
	heads  map[int64]*record.Head
	blocks []*index.Block
}

// fewRuns are quicker to read from their heads than from the blocks that hold them.
const fewRuns = 128

func (s *Store) takeSnapshot(ctx context.Context, r *session, q *record.Query, flights []Flight) (snap *snapshot, err error) {
	snap = &snapshot{store: s, session: r, filter: index.Filter{Query: q}, flying: map[int64]*record.Head{}}
	if snap.filter.Named, err = lookUpNamed(r, q); err != nil {
		return nil, err
	}
	if snap.filter.Found, err = lookUpID(r, q.Search); err != nil {
		return nil, err
	}
	headsOnly := snap.filter.Named != nil && len(snap.filter.Named) <= fewRuns
	if headsOnly {
		snap.changed, err = snap.indexHeads(map[int64]*record.Head{}, slices.Collect(maps.Keys(snap.filter.Named)))
	} else {
		snap.changed, err = snap.readChanges()
	}
	if err != nil {
		return nil, err
	}
	if err := snap.addFlights(flights); err != nil {
		return nil, err
	}
	replacedByFlights := addAll(map[int64]bool{}, slices.Collect(maps.Keys(snap.flying)))
	snap.addBlocks(snap.changed.blocks, replacedByFlights)
	snap.addBlocks(blocksOf(snap.flying), nil)
	if headsOnly {
		return snap, nil
	}
	return snap, snap.addSegments(ctx)
}

// readChanges decodes only the heads that have changed since the query before.
func (snap *snapshot) readChanges() (*changedRuns, error) {
	if snap.session.version == 1 {
		return &changedRuns{}, nil
	}
	// A run's changes only grow in number until they are packed, so their sum tells its state.
	var num, stamp int64
	stamps := map[int64]int64{}
	err := snap.session.query(selectChanges, nil, []any{&num, &stamp}, func() error {
		stamps[num] += stamp
		return nil
	})
	if err != nil {
		return nil, err
	}
	before := snap.store.index.changed.Load()
	if before == nil {
		before = &changedRuns{}
	}
	if maps.Equal(stamps, before.stamps) {
		return before, nil
	}
	var unread []int64
	heads := make(map[int64]*record.Head, len(stamps))
	for num, stamp := range stamps {
		if head := before.heads[num]; head != nil && before.stamps[num] == stamp {
			heads[num] = head
		} else {
			unread = append(unread, num)
		}
	}
	changed, err := snap.indexHeads(heads, unread)
	if err != nil {
		return nil, err
	}
	changed.stamps = stamps
	snap.store.index.changed.Store(changed)
	return changed, nil
}

// indexHeads adds some runs to heads, and indexes all of them.
func (snap *snapshot) indexHeads(heads map[int64]*record.Head, unread []int64) (*changedRuns, error) {
	entries, err := snap.store.loadEntries(snap.session, unread)
	for _, entry := range entries {
		heads[entry.Num] = entry.Head
	}
	return &changedRuns{heads: heads, blocks: blocksOf(heads)}, err
}

func blocksOf(heads map[int64]*record.Head) (blocks []*index.Block) {
	entries := make([]index.Entry, 0, len(heads))
	for num, head := range heads {
		entries = append(entries, index.Entry{Num: num, Head: head})
	}
	for some := range slices.Chunk(entries, index.BlockSize) {
		blocks = append(blocks, index.Build(some))
	}
	return blocks
}

func (snap *snapshot) addBlocks(blocks []*index.Block, outdated map[int64]bool) {
	for _, block := range blocks {
		first, last := block.Bounds()
		snap.parts = append(snap.parts, index.Part{First: first, Last: last, Outdated: outdated, Load: func(index.Sections) (*index.Block, error) { return block, nil }})
	}
}

// addFlights lets each turn that is ahead of its stored run stand for that run.
func (snap *snapshot) addFlights(flights []Flight) error {
	runs, err := loadRuns(snap.session, keysOf(flights))
	if err != nil {
		return err
	}
	for _, f := range flights {
		// Stored runs have positive numbers.
		row := &run{num: -1 - int64(uint64(hash(f.Key.Tenant, f.Key.ID))>>2)}
		if stored := runs[f.Key]; stored != nil {
			row = stored
		}
		stored := snap.changed.heads[row.num]
		if stored == nil && row.head != nil {
			if stored, _, err = snap.store.headOf(snap.session, row); err != nil {
				return err
			}
		}
		if row.wasDeletedAt(f.Live.StartedAt) || !f.Live.Ahead(stored) {
			continue
		}
		head, q := f.Live.Head(f.Key, stored), snap.filter.Query
		snap.flying[row.num] = head
		if snap.filter.Named != nil {
			snap.filter.Named[row.num] = q.Names(&head.Row)
		}
		if q.Search != "" {
			snap.filter.Found[row.num] = q.Finds(&head.Row)
		}
	}
	return nil
}

// segment is one row of runstitch_segments.
type segment struct {
	number, stamp int64
	packed        bool
	first, last   int64
}

func (snap *snapshot) addSegments(ctx context.Context) error {
	segments, err := listSegments(snap.session)
	if err != nil {
		return err
	}
	snap.store.index.keepOnly(segments)
	outdated, named := bySegment(maps.Keys(snap.changed.stamps), maps.Keys(snap.flying)), bySegment(maps.Keys(snap.filter.Named))
	for _, seg := range segments {
		if snap.filter.Named != nil && named[seg.number] == nil {
			continue
		}
		part := index.Part{Number: seg.number, Stamp: seg.stamp, First: math.MinInt64, Last: math.MaxInt64, Outdated: outdated[seg.number], Load: func(wanted index.Sections) (*index.Block, error) {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			return snap.block(seg, wanted)
		}}
		if seg.packed {
			part.First, part.Last = record.Time(seg.first), record.Time(seg.last)
		}
		snap.parts = append(snap.parts, part)
	}
	return nil
}

func bySegment(lists ...iter.Seq[int64]) map[int64]map[int64]bool {
	sets := map[int64]map[int64]bool{}
	for _, nums := range lists {
		for num := range nums {
			if sets[segmentOf(num)] == nil {
				sets[segmentOf(num)] = map[int64]bool{}
			}
			sets[segmentOf(num)][num] = true
		}
	}
	return sets
}

func listSegments(r *session) (segments []segment, err error) {
	if r.version == 1 {
		numbers, err := segmentsOfVersion1(r)
		return convert(numbers, func(number int64) segment { return segment{number: number, stamp: stampOfVersion1} }), err
	}
	var seg segment
	err = r.query(selectSegments, nil, []any{&seg.number, &seg.stamp, &seg.packed, &seg.first, &seg.last}, func() error {
		segments = append(segments, seg)
		return nil
	})
	return segments, err
}

// stampOfVersion1 lets a command read such a database page by page at the cost of
// one pass. That version notes no changes, so the command sees it as it first was.
const stampOfVersion1 = -1

// block returns a segment's block, with at least the wanted sections.
func (snap *snapshot) block(seg segment, wanted index.Sections) (block *index.Block, err error) {
	block = snap.store.index.block(seg)
	if block.Lacks(wanted) == 0 {
		return block, nil
	}
	if seg.packed {
		if block, err = snap.addSections(block, seg, wanted); err != nil {
			return nil, err
		}
	}
	if block.Lacks(wanted) != 0 {
		if block, err = snap.store.buildBlock(snap.session, seg.number, nil); err != nil {
			return nil, err
		}
	}
	snap.store.index.addBlock(seg, block)
	return block, nil
}

var errMissingSection = errors.New("a section of the block is missing")

// addSections leaves out those that cannot be read, and has the block built again.
func (snap *snapshot) addSections(block *index.Block, seg segment, wanted index.Sections) (*index.Block, error) {
	var data sql.RawBytes
	damage := errMissingSection
	err := snap.session.query(selectSections, []any{seg.number, int64(block.Lacks(wanted))}, []any{&data}, func() error {
		if larger, err := block.With(data); err != nil {
			damage = err
		} else {
			block = larger
		}
		return nil
	})
	if err == nil && block.Lacks(wanted) != 0 {
		snap.store.damage.noteBlock(seg.number, damage)
	}
	return block, err
}
