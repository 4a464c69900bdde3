package recordstore

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/recordstore/index"
)

// snapshot is the index as one read sees it. It has three layers: the stored blocks,
// the runs that have changed since those were packed, and the turns in flight.
type snapshot struct {
	store   *Store
	session *session
	flights []Flight
	// all is read by the first query that needs it.
	all *layers
}

// layers are those of all runs, or only of a few and of the flights.
type layers struct {
	parts   []index.Part
	changed *changedRuns
	flying  map[int64]*record.Head
}

// changedRuns is an index of runs that were read from their heads. It is never changed.
type changedRuns struct {
	// stamps tell the state of each run. A run that has no head is gone.
	stamps map[int64]int64
	heads  map[int64]*record.Head
	// nums has the key of each head.
	nums   map[record.Key]int64
	blocks []*index.Block
}

// fewRuns are quicker to read from their heads than from the blocks that hold them.
const fewRuns = 128

// prepare returns what a query has to read, and its filter.
func (snap *snapshot) prepare(ctx context.Context, q *record.Query) (l *layers, f index.Filter, err error) {
	f.Query = q
	if f.Named, err = lookUpNamed(snap.session, q); err != nil {
		return nil, f, err
	}
	if f.Found, err = lookUpID(snap.session, q.Search); err != nil {
		return nil, f, err
	}
	if snap.all == nil && f.Named != nil && len(f.Named) <= fewRuns {
		l, err = snap.readFew(q, slices.Collect(maps.Keys(f.Named)))
	} else {
		l, err = snap.readAll(ctx)
	}
	if err != nil {
		return nil, f, err
	}
	for num, head := range l.flying {
		if f.Named != nil {
			f.Named[num] = q.Names(&head.Row)
		}
		if q.Search != "" {
			f.Found[num] = q.Finds(&head.Row)
		}
	}
	return l, f, nil
}

// partsFor leaves out the segments that have none of the runs that a filter names.
func (l *layers) partsFor(f index.Filter) []index.Part {
	named := bySegment(maps.Keys(f.Named))
	return slices.DeleteFunc(slices.Clone(l.parts), func(p index.Part) bool { return f.Named != nil && p.Stamp != 0 && named[p.Number] == nil })
}

// readFew reads the stored runs of a conversation or a message, and the flights that may be of it.
func (snap *snapshot) readFew(q *record.Query, nums []int64) (*layers, error) {
	few, err := snap.indexHeads(map[int64]*record.Head{}, nums)
	if err != nil {
		return nil, err
	}
	return snap.withFlights(few, slices.DeleteFunc(slices.Clone(snap.flights), func(f Flight) bool {
		return few.nums[f.Key] == 0 && (q.Conversation == "" || q.Conversation != f.Live.ConversationID) && (q.Message == "" || q.Message != f.Live.MessageID)
	}))
}

func (snap *snapshot) readAll(ctx context.Context) (*layers, error) {
	if snap.all != nil {
		return snap.all, nil
	}
	changed, err := snap.readChanges()
	if err != nil {
		return nil, err
	}
	all, err := snap.withFlights(changed, snap.flights)
	if err != nil {
		return nil, err
	}
	if err := snap.addSegments(ctx, all); err != nil {
		return nil, err
	}
	snap.all = all
	return all, nil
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
	nums := make(map[record.Key]int64, len(heads))
	for num, head := range heads {
		nums[head.Key()] = num
	}
	return &changedRuns{heads: heads, nums: nums, blocks: blocksOf(heads)}, err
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

func (l *layers) addBlocks(blocks []*index.Block, outdated map[int64]bool) {
	for _, block := range blocks {
		first, last := block.Bounds()
		l.parts = append(l.parts, index.Part{First: first, Last: last, Outdated: outdated, Load: func(index.Sections) (*index.Block, error) { return block, nil }})
	}
}

// withFlights lets each turn that is ahead of its stored run stand for that run.
func (snap *snapshot) withFlights(changed *changedRuns, flights []Flight) (*layers, error) {
	runs, err := loadRuns(snap.session, slices.DeleteFunc(keysOf(flights), func(key record.Key) bool { return changed.nums[key] != 0 }))
	if err != nil {
		return nil, err
	}
	l := &layers{changed: changed, flying: map[int64]*record.Head{}}
	for _, f := range flights {
		row := runs[f.Key]
		if row == nil {
			// Stored runs have positive numbers.
			row = &run{num: cmp.Or(changed.nums[f.Key], -1-int64(uint64(hash(f.Key.Tenant, f.Key.ID))>>2))}
		}
		stored := changed.heads[row.num]
		if stored == nil && row.head != nil {
			if stored, _, err = snap.store.headOf(snap.session, row); err != nil {
				return nil, err
			}
		}
		if !row.wasDeletedAt(f.Live.StartedAt) && f.Live.Ahead(stored) {
			l.flying[row.num] = f.Live.Head(f.Key, stored)
		}
	}
	l.addBlocks(changed.blocks, addAll(map[int64]bool{}, slices.Collect(maps.Keys(l.flying))))
	l.addBlocks(blocksOf(l.flying), nil)
	return l, nil
}
