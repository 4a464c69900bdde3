package recordstore

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/recordstore/index"
)

// A segment is a range of run numbers, and one block indexes it.
const segmentSize = index.BlockSize

func segmentOf(num int64) int64 { return num / segmentSize }

// newStamp tells one state of a segment or a head from every other, for the caches of readers.
func newStamp() int64 { return rand.Int64() }

var (
	insertChanges = statement{
		sqlite:   `INSERT INTO runstitch_changes (run, stamp) VALUES (?, ?)`,
		postgres: `INSERT INTO runstitch_changes (run, stamp) SELECT * FROM unnest($1::bigint[], $2::bigint[])`,
	}
	selectChanges = portable(`SELECT run, stamp FROM runstitch_changes`)
	countChanges  = portable(`SELECT run / $1, count(*) FROM runstitch_changes GROUP BY 1`)
	deleteChanges = portable(`DELETE FROM runstitch_changes WHERE run >= $1 AND run < $2 RETURNING run`)

	selectSegments = portable(`SELECT segment, stamp, packed, first_started, last_started FROM runstitch_segments`)
	selectUnpacked = portable(`SELECT segment FROM runstitch_segments WHERE NOT packed ORDER BY segment DESC`)
	// lockSegment writes the row, since that is the one way to lock a row that may not exist yet.
	lockSegment = portable(`INSERT INTO runstitch_segments VALUES ($1, 0, false, 0, 0)
		ON CONFLICT (segment) DO UPDATE SET segment = excluded.segment RETURNING packed`)
	upsertSegment = portable(`INSERT INTO runstitch_segments VALUES ($1, $2, $3, $4, $5) ON CONFLICT (segment) DO UPDATE SET
		stamp = excluded.stamp, packed = excluded.packed, first_started = excluded.first_started, last_started = excluded.last_started`)
	deleteSegment = portable(`DELETE FROM runstitch_segments WHERE segment = $1`)
	markUnpacked  = statement{
		sqlite: `INSERT INTO runstitch_segments VALUES (?, ?, false, 0, 0) ON CONFLICT (segment) DO UPDATE SET stamp = excluded.stamp, packed = false`,
		postgres: `INSERT INTO runstitch_segments SELECT segment, stamp, false, 0, 0 FROM unnest($1::bigint[], $2::bigint[]) s (segment, stamp)
			ON CONFLICT (segment) DO UPDATE SET stamp = excluded.stamp, packed = false`,
	}

	selectSections = portable(`SELECT block FROM runstitch_blocks WHERE segment = $1 AND (CAST($2 AS BIGINT) >> CAST(section AS INTEGER)) & 1 = 1`)
	insertSections = statement{
		sqlite:   `INSERT INTO runstitch_blocks VALUES (?, ?, ?)`,
		postgres: `INSERT INTO runstitch_blocks SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bytea[])`,
	}
	deleteBlocks = statement{
		sqlite:   `DELETE FROM runstitch_blocks WHERE segment = ?`,
		postgres: `DELETE FROM runstitch_blocks WHERE segment = ANY ($1::bigint[])`,
	}
)

// invalidateSegments drops the blocks of segments, which must be in order. Until
// they are packed again, readers index them from their heads.
func invalidateSegments(w *session, segments []int64) error {
	var stamped rows
	for _, segment := range segments {
		stamped.add(segment, newStamp())
	}
	if err := w.execRows(markUnpacked, stamped); err != nil {
		return err
	}
	return w.execRows(deleteBlocks, numRows(segments))
}

// packTime is how long one call of Pack goes on, so that it leaves room for other writers.
const packTime = 400 * time.Millisecond

// Pack builds the blocks that are missing or far behind, and reports whether more
// are waiting. Queries are right without it, but slower.
func (s *Store) Pack(ctx context.Context) (more bool, err error) {
	if damaged := s.damage.takeSegments(); len(damaged) > 0 {
		slices.Sort(damaged)
		if err := s.write(ctx, func(w *session) error { return invalidateSegments(w, damaged) }); err != nil {
			return true, err
		}
		s.packDue.Store(true)
	}
	if !s.packDue.Swap(false) {
		return false, nil
	}
	defer func() {
		if more {
			s.packDue.Store(true)
		}
	}()
	segments, err := s.segmentsToPack(ctx)
	if err != nil {
		return true, err
	}
	began := time.Now()
	for _, segment := range segments {
		if time.Since(began) > packTime {
			return true, nil
		}
		if err := s.write(ctx, func(w *session) error { return s.pack(w, segment) }); err != nil {
			return true, err
		}
	}
	return false, nil
}

// segmentsToPack weighs the cost of packing, which reads every head of a segment,
// against that of changes, which every query reads.
func (s *Store) segmentsToPack(ctx context.Context) (segments []int64, err error) {
	const (
		// The newest segment is still filling, so it is packed much later than the others.
		manyChanges, manyInNewest = segmentSize / 4, 2 * segmentSize
		mostChanges               = 3 * segmentSize
	)
	changes := map[int64]int{}
	err = s.read(ctx, func(r *session) (err error) {
		if segments, err = r.numbers(selectUnpacked); err != nil {
			return err
		}
		var segment, n int64
		return r.query(countChanges, []any{segmentSize}, []any{&segment, &n}, func() error {
			changes[segment] = int(n)
			return nil
		})
	})
	var newest int64
	left := 0
	for segment, n := range changes {
		newest, left = max(newest, segment), left+n
	}
	var behind []int64
	for _, segment := range slices.SortedFunc(maps.Keys(changes), func(a, b int64) int { return cmp.Compare(changes[b], changes[a]) }) {
		if n := changes[segment]; n >= manyInNewest || segment != newest && (n >= manyChanges || left > mostChanges) {
			behind, left = append(behind, segment), left-n
		}
	}
	return append(behind, segments...), err
}

// pack removes a segment's changes before it reads its heads. A change that is
// committed in between then stays, and is not lost.
func (s *Store) pack(w *session, segment int64) error {
	var packed bool
	if err := w.query(lockSegment, []any{segment}, []any{&packed}, nil); err != nil {
		return err
	}
	changed, err := w.numbers(deleteChanges, segment*segmentSize, (segment+1)*segmentSize)
	if err != nil || packed && len(changed) == 0 {
		return err // Another collector was quicker.
	}
	var obsolete rows
	block, err := s.buildBlock(w, segment, func(entry index.Entry) {
		for _, term := range obsoleteTerms(entry.Head) {
			obsolete.add(term, int64(entry.Head.Order), entry.Num)
		}
	})
	if err != nil {
		return err
	}
	if err := w.execRows(deleteTerms, obsolete); err != nil {
		return err
	}
	if err := w.execRows(deleteBlocks, rows{{segment}}); err != nil {
		return err
	}
	if block.Len() == 0 {
		return w.exec(deleteSegment, segment)
	}
	var sections rows
	for number, data := range block.Encode() {
		sections.add(segment, number, data)
	}
	if err := w.execRows(insertSections, sections); err != nil {
		return err
	}
	first, last := block.Bounds()
	return w.exec(upsertSegment, segment, newStamp(), true, int64(first), int64(last))
}

func (s *Store) buildBlock(r *session, segment int64, ofVersion1 func(index.Entry)) (*index.Block, error) {
	var scanner runScanner
	if err := r.query(selectRunsInRange, []any{segment * segmentSize, (segment + 1) * segmentSize}, scanner.into(), scanner.take); err != nil {
		return nil, err
	}
	entries, err := s.entriesOf(r, scanner.runs, ofVersion1)
	return index.Build(entries), err
}
