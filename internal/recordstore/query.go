package recordstore

import (
	"cmp"
	"context"

	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/recordstore/index"
)

// List returns a page of the stored runs and the given turns in flight.
func (s *Store) List(ctx context.Context, q record.Query, flights []Flight) (*record.Page, error) {
	after, err := index.ParseCursor(q.Cursor)
	if err != nil {
		return nil, err
	}
	limit := min(cmp.Or(max(q.Limit, 0), record.DefaultLimit), record.MaxLimit)
	page := &record.Page{}
	err = s.read(ctx, func(r *session) error {
		snap, err := s.takeSnapshot(ctx, r, &q, flights)
		if err != nil {
			return err
		}
		// One more than the page shows whether another page follows.
		positions, err := index.List(snap.parts, snap.filter, after, limit+1)
		if err != nil {
			return err
		}
		if len(positions) > limit {
			positions = positions[:limit]
			page.Next = record.Text(positions[limit-1].Cursor())
		}
		page.Runs, err = snap.rows(positions)
		return err
	})
	return page, err
}

func (snap *snapshot) rows(positions []index.Position) (rows []*record.Row, err error) {
	heads := make(map[int64]*record.Head, len(positions))
	var unread []int64
	for _, p := range positions {
		heads[p.Num] = cmp.Or(snap.flying[p.Num], snap.changed.heads[p.Num])
		if heads[p.Num] == nil {
			unread = append(unread, p.Num)
		}
	}
	entries, err := snap.store.loadEntries(snap.session, unread)
	for _, entry := range entries {
		heads[entry.Num] = entry.Head
	}
	for _, p := range positions {
		// Ids are looked up by their hashes, so the row has the last word.
		if head, q := heads[p.Num], snap.filter.Query; head != nil && q.Names(&head.Row) && q.Finds(&head.Row) {
			rows = append(rows, new(head.Row))
		}
	}
	return rows, err
}

// Totals adds up the runs that List would return.
func (s *Store) Totals(ctx context.Context, q record.TotalsQuery, flights []Flight) (totals *record.Totals, err error) {
	err = s.read(ctx, func(r *session) error {
		snap, err := s.takeSnapshot(ctx, r, &q.Query, flights)
		if err == nil {
			totals, err = index.Totals(snap.parts, snap.filter, &q, &s.index.memory, s.settings.Clock.Now())
		}
		return err
	})
	return totals, err
}

// Preload reads the sections of the index that most queries need, so that the first
// reader does not wait for them. It leaves an index alone that is still being built.
func (s *Store) Preload(ctx context.Context) error {
	const fewSegments = 8
	var unpacked []int64
	err := s.read(ctx, func(r *session) (err error) {
		unpacked, err = r.numbers(selectUnpacked)
		return err
	})
	if err == nil && len(unpacked) <= fewSegments {
		_, err = s.Totals(ctx, record.TotalsQuery{GroupBy: record.ByAgent}, nil)
	}
	return err
}

// Get builds a run's record, with its turn in flight if live is not nil. It
// returns record.ErrNotFound if there is nothing to build it from.
func (s *Store) Get(ctx context.Context, key record.Key, live *record.Live) (*record.Record, error) {
	found := &rebuild{run: &run{}, builder: record.NewBuilder(key)}
	err := s.read(ctx, func(r *session) error {
		runs, err := loadRuns(r, []record.Key{key})
		if err != nil || runs[key] == nil {
			return err
		}
		found.run = runs[key]
		return s.loadChunks(r, []*rebuild{found})
	})
	switch {
	case err != nil:
		return nil, err
	case live != nil && !found.wasDeletedAt(live.StartedAt):
		found.builder.AddLive(live)
	case found.head == nil:
		return nil, record.ErrNotFound
	}
	return found.builder.Record(found.patienceToRead()), nil
}

// Tenants returns up to two tenants that have a run with this id, "" first.
func (s *Store) Tenants(ctx context.Context, id string) (tenants []string, err error) {
	var tenant string
	err = s.read(ctx, func(r *session) error {
		return r.query(selectTenants, []any{id}, []any{&tenant}, func() error {
			tenants = append(tenants, tenant)
			return nil
		})
	})
	return tenants, err
}
