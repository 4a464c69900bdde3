package recordstore

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"maps"
	"math"

	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/recordstore/index"
)

// segment is one row of runstitch_segments.
type segment struct {
	number, stamp int64
	packed        bool
	first, last   int64
}

func (snap *snapshot) addSegments(ctx context.Context, l *layers) error {
	segments, err := listSegments(snap.session)
	if err != nil {
		return err
	}
	snap.store.index.keepOnly(segments)
	outdated := bySegment(maps.Keys(l.changed.stamps), maps.Keys(l.flying))
	for _, seg := range segments {
		part := index.Part{Number: seg.number, Stamp: seg.stamp, First: math.MinInt64, Last: math.MaxInt64, Outdated: outdated[seg.number], Load: func(wanted index.Sections) (*index.Block, error) {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			return snap.block(seg, wanted)
		}}
		if seg.packed {
			part.First, part.Last = record.Time(seg.first), record.Time(seg.last)
		}
		l.parts = append(l.parts, part)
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
