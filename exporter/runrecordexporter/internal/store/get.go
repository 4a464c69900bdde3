package store

import (
	"context"

	"github.com/runstitch/runstitch/internal/record"
)

// Get builds a run's record, with its turn in flight if live is not nil. It
// returns record.ErrNotFound if there is nothing to build it from.
func (s *Store) Get(ctx context.Context, key record.Key, live *record.Live) (*record.Record, error) {
	reader := s.read(ctx)
	runs, err := loadRuns(reader, []record.Key{key})
	if err != nil {
		return nil, err
	}
	r := &rebuild{run: runs[key], builder: record.NewBuilder(key)}
	if r.run == nil {
		r.run = &run{}
	}
	if err := loadChunks(reader, []*rebuild{r}); err != nil {
		return nil, err
	}
	if live != nil && !r.buries(live.StartedAt) {
		r.builder.AddLive(live)
	} else if !r.heard.Known() {
		return nil, record.ErrNotFound
	}
	return r.builder.Record(r.patience), nil
}

// buries reports whether what happened at a time belongs to a deleted run.
func (r *run) buries(at record.Time) bool { return r.stage == stageDeleted && at <= r.started }

// Tenants returns up to two tenants that have a run with this id, "" first.
func (s *Store) Tenants(ctx context.Context, id string) (tenants []string, err error) {
	var tenant string
	err = s.read(ctx).query(`SELECT tenant FROM runstitch_runs WHERE id = ? AND head IS NOT NULL ORDER BY tenant LIMIT 2`, []any{id}, []any{&tenant}, func() error {
		tenants = append(tenants, tenant)
		return nil
	})
	return tenants, err
}

// Stored is what the store has of a run that is in flight.
type Stored struct {
	// Row is nil if no span has come yet.
	Row     *record.Row
	Deleted bool
}

// Behind reports whether a turn in flight is newer than what is stored.
func (s Stored) Behind(live *record.Live) bool { return !s.Deleted && live.Ahead(s.Row) }

// Lookup says, for each run and the start of its turn in flight, what is stored.
func (s *Store) Lookup(ctx context.Context, keys []record.Key, started func(record.Key) record.Time) (map[record.Key]Stored, error) {
	runs, err := loadRuns(s.read(ctx), keys)
	if err != nil {
		return nil, err
	}
	stored := make(map[record.Key]Stored, len(runs))
	for key, r := range runs {
		if r.head == nil {
			stored[key] = Stored{Deleted: r.buries(started(key))}
			continue
		}
		row, err := decode[record.Row](r.head)
		if err != nil {
			return nil, err
		}
		stored[key] = Stored{Row: row}
	}
	return stored, nil
}
