package recordstore

import (
	"cmp"
	"context"
	"errors"

	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/recordstore/index"
)

// Snapshot lets use make any number of queries, which all see the stored runs and the
// given turns in flight as they were at one moment. It holds one of the store's few
// connections, so use must not wait for anything else.
func (s *Store) Snapshot(ctx context.Context, flights []Flight, use func(record.Lister) error) error {
	var useErr error
	err := s.read(ctx, func(r *session) error {
		useErr = use(&snapshot{store: s, session: r, flights: flights})
		if errors.Is(useErr, record.ErrBadQuery) {
			return nil // The connection is still good.
		}
		return useErr
	})
	return cmp.Or(useErr, err)
}

// List is one query of a Snapshot.
func (s *Store) List(ctx context.Context, q record.Query, flights []Flight) (page *record.Page, err error) {
	err = s.Snapshot(ctx, flights, func(runs record.Lister) (err error) {
		page, err = runs.List(ctx, q)
		return err
	})
	return page, err
}

// Totals is one query of a Snapshot.
func (s *Store) Totals(ctx context.Context, q record.TotalsQuery, flights []Flight) (totals *record.Totals, err error) {
	err = s.Snapshot(ctx, flights, func(runs record.Lister) (err error) {
		totals, err = runs.Totals(ctx, q)
		return err
	})
	return totals, err
}

// List implements record.Lister.
func (snap *snapshot) List(ctx context.Context, q record.Query) (*record.Page, error) {
	after, err := index.ParseCursor(q.Cursor)
	if err != nil {
		return nil, err
	}
	l, filter, err := snap.prepare(ctx, &q)
	if err != nil {
		return nil, err
	}
	// One more than the page shows whether another page follows.
	limit := min(cmp.Or(max(q.Limit, 0), record.DefaultLimit), record.MaxLimit)
	positions, err := index.List(l.partsFor(filter), filter, after, limit+1)
	if err != nil {
		return nil, err
	}
	page := &record.Page{}
	if len(positions) > limit {
		positions = positions[:limit]
		page.Next = record.Text(positions[limit-1].Cursor())
	}
	page.Runs, err = snap.rows(l, &q, positions)
	return page, err
}

func (snap *snapshot) rows(l *layers, q *record.Query, positions []index.Position) (rows []*record.Row, err error) {
	heads := make(map[int64]*record.Head, len(positions))
	var unread []int64
	for _, p := range positions {
		heads[p.Num] = cmp.Or(l.flying[p.Num], l.changed.heads[p.Num])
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
		if head := heads[p.Num]; head != nil && q.Names(&head.Row) && q.Finds(&head.Row) {
			rows = append(rows, new(head.Row))
		}
	}
	return rows, err
}

// Totals implements record.Lister.
func (snap *snapshot) Totals(ctx context.Context, q record.TotalsQuery) (*record.Totals, error) {
	l, filter, err := snap.prepare(ctx, &q.Query)
	if err != nil {
		return nil, err
	}
	return index.Totals(l.partsFor(filter), filter, &q, &snap.store.index.memory, snap.store.settings.Clock.Now())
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
