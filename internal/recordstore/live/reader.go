package live

import (
	"context"
	"slices"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/recordstore"
)

var _ record.Reader = (*View)(nil)

// Get implements record.Reader.
func (v *View) Get(ctx context.Context, key record.Key) (*record.Record, error) {
	if key.ID == "" {
		return nil, record.ErrNotFound
	}
	key = record.Key{Tenant: event.Name(key.Tenant), ID: event.Name(key.ID)}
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
		tenants = slices.Compact(tenants)
		if len(tenants) > 1 && tenants[0] != "" {
			return nil, record.ErrAmbiguous
		}
		if len(tenants) > 0 {
			key.Tenant = tenants[0]
		}
	}
	var live *record.Live
	if seen := flights[key]; seen != nil {
		live = seen.withEvents()
	}
	return v.store.Get(ctx, key, live)
}

// List implements record.Reader. A run whose turn in flight is ahead of the store
// is listed as the view has it.
func (v *View) List(ctx context.Context, q record.Query) (*record.Page, error) {
	flights, err := v.flightsFor(ctx, &q)
	if err != nil {
		return nil, err
	}
	return v.store.List(ctx, q, flights)
}

// Totals implements record.Reader.
func (v *View) Totals(ctx context.Context, q record.TotalsQuery) (*record.Totals, error) {
	flights, err := v.flightsFor(ctx, &q.Query)
	if err != nil {
		return nil, err
	}
	return v.store.Totals(ctx, q, flights)
}

// Snapshot implements record.Reader.
func (v *View) Snapshot(ctx context.Context, use func(record.Lister) error) error {
	flights, err := v.flightsFor(ctx, &record.Query{})
	if err != nil {
		return err
	}
	return v.store.Snapshot(ctx, flights, use)
}

// flightsFor leaves out only those that plainly have nothing to do with the query.
// A flight that does not match may still hide a stored row that does.
func (v *View) flightsFor(ctx context.Context, q *record.Query) ([]recordstore.Flight, error) {
	sightings, err := v.sightings(ctx, q.Tenant, "")
	flights := make([]recordstore.Flight, 0, len(sightings))
	for key, seen := range sightings {
		if conversation := seen.head.ConversationID; q.Conversation == "" || conversation == "" || conversation == q.Conversation {
			flights = append(flights, recordstore.Flight{Key: key, Live: &seen.head})
		}
	}
	return flights, err
}
