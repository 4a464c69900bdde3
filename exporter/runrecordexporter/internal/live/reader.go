package live

import (
	"cmp"
	"context"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/runstitch/runstitch/exporter/runrecordexporter/internal/store"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

var _ record.Reader = (*View)(nil)

// Get implements record.Reader.
func (v *View) Get(ctx context.Context, key record.Key) (*record.Record, error) {
	if key.ID = event.Name(key.ID); key.ID == "" {
		return nil, record.ErrNotFound
	}
	key.Tenant = event.Name(key.Tenant)
	// The view is read first: a run leaves it only once it is in the store.
	flights, err := v.sightings(ctx, key.Tenant, key.ID)
	if err != nil {
		return nil, err
	}
	if key.Tenant == "" {
		tenants, err := v.store.Tenants(ctx, key.ID)
		if err != nil {
			return nil, err
		}
		for flying := range flights {
			tenants = append(tenants, flying.Tenant)
		}
		slices.Sort(tenants)
		if tenants = slices.Compact(tenants); len(tenants) > 1 && tenants[0] != "" {
			return nil, record.ErrAmbiguous
		} else if len(tenants) > 0 {
			key.Tenant = tenants[0]
		}
	}
	var live *record.Live
	if seen := flights[key]; seen != nil {
		live = seen.withEvents()
	}
	return v.store.Get(ctx, key, live)
}

// Totals implements record.Reader. It counts stored runs only.
func (v *View) Totals(ctx context.Context, q record.TotalsQuery) (*record.Totals, error) {
	return v.store.Totals(ctx, q)
}

// List implements record.Reader. A run whose turn in flight is ahead of the store
// is listed from the view, and any other from the store.
func (v *View) List(ctx context.Context, q record.Query) (*record.Page, error) {
	window, err := store.WindowOf(&q)
	if err != nil {
		return nil, err
	}
	var flights map[record.Key]*sighting
	// Only the store knows a run's tools and budgets.
	if q.Tool == "" && q.BudgetStatus == "" {
		if flights, err = v.sightings(ctx, q.Tenant, ""); err != nil {
			return nil, err
		}
	}
	// One more than the page shows whether another page follows.
	limit := min(cmp.Or(max(q.Limit, 0), record.DefaultLimit), record.MaxLimit)
	flying, err := v.listFlights(ctx, flights, &q, window, limit+1)
	if err != nil {
		return nil, err
	}
	if len(flying) > limit {
		window.From = flying[limit].Place.Started
	}
	stored, err := v.store.List(ctx, &q, window, limit+1, func(row *record.Row) bool {
		seen := flights[row.Key()]
		return seen == nil || !seen.head.Ahead(row)
	})
	if err != nil {
		return nil, err
	}
	page := &record.Page{}
	listed := store.Merge(flying, stored, limit+1)
	for _, l := range listed[:min(limit, len(listed))] {
		page.Runs = append(page.Runs, l.Row)
	}
	if len(listed) > limit {
		page.Next = record.Text(listed[limit-1].Place.Cursor())
	}
	return page, nil
}

// listFlights returns, in order, at least the first n flights that match, if
// there are that many.
func (v *View) listFlights(ctx context.Context, flights map[record.Key]*sighting, q *record.Query, window store.Window, n int) ([]store.Listed, error) {
	var candidates, found []store.Listed
	for key, seen := range flights {
		// Stored runs have positive numbers.
		place := store.Place{Started: seen.head.StartedAt, Num: -int64(xxhash.Sum64String(key.Tenant+fieldEnd+key.ID) >> 1)}
		if row := seen.head.Row(key, nil); window.Holds(place) && q.Matches(&row) {
			candidates = append(candidates, store.Listed{Row: new(row), Place: place})
		}
	}
	slices.SortFunc(candidates, func(a, b store.Listed) int { return a.Place.Compare(b.Place) })
	for group := range slices.Chunk(candidates, n) {
		if len(found) >= n {
			break
		}
		keys := make([]record.Key, len(group))
		for i, l := range group {
			keys[i] = l.Row.Key()
		}
		stored, err := v.store.Lookup(ctx, keys, func(key record.Key) record.Time { return flights[key].head.StartedAt })
		if err != nil {
			return nil, err
		}
		for i, key := range keys {
			if head := &flights[key].head; stored[key].Behind(head) {
				*group[i].Row = head.Row(key, stored[key].Row)
				found = append(found, group[i])
			}
		}
	}
	return found, nil
}

// Delete removes runs from the store and from this collector's view. The store's
// tombstones hide them in the views of others.
func (v *View) Delete(ctx context.Context, keys []record.Key) error {
	inFlight, err := v.inFlight(ctx, keys)
	if err != nil {
		return err
	}
	if err := v.store.Delete(ctx, keys, inFlight); err != nil {
		return err
	}
	for _, key := range keys {
		s := &v.shards[shardOf(key.ID)]
		s.mu.Lock()
		if f := s.flights[key]; f != nil {
			s.remove(key, f)
		}
		s.mu.Unlock()
	}
	return nil
}

// inFlight marks those of the runs that have a turn under way on any collector.
func (v *View) inFlight(ctx context.Context, keys []record.Key) (map[record.Key]bool, error) {
	flights, err := v.sightings(ctx, "", "")
	if err != nil {
		return nil, err
	}
	sighted := slices.DeleteFunc(slices.Clone(keys), func(key record.Key) bool { return flights[key] == nil })
	stored, err := v.store.Lookup(ctx, sighted, func(key record.Key) record.Time { return flights[key].head.StartedAt })
	if err != nil {
		return nil, err
	}
	inFlight := make(map[record.Key]bool, len(sighted))
	for _, key := range sighted {
		inFlight[key] = stored[key].Behind(&flights[key].head)
	}
	return inFlight, nil
}
