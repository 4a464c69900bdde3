package store

import (
	"database/sql"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

// stage is what a writer needs to know of a run's head without decoding it.
type stage int64

const (
	stageUnderway stage = iota // running; only an ending changes its head
	stageOpen                  // waiting, or its ending is withheld
	stageOver
	stageDeleted // a tombstone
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
	// spans is the run's size when it was last settled.
	spans int
	// due is when upkeep must look at the run again.
	due  sql.Null[int64]
	head []byte
}

// head is a settled run: all that its index terms and totals were made from.
type head struct {
	record.Row
	Tools []record.ToolTotals `json:"tool_totals,omitzero"`
}

// decode reads a head, or only its row.
func decode[T head | record.Row](encoded []byte) (*T, error) {
	var h T
	if err := json.Unmarshal(encoded, &h, event.JSONOptions); err != nil {
		return nil, fmt.Errorf("reading a stored run: %w", err)
	}
	return &h, nil
}

const runColumns = `num, id, tenant, started, stage, patience, spans, due, head`

var (
	selectRuns = newBulk(`SELECT `+runColumns+` FROM runstitch_runs WHERE`, `(id = ? AND tenant = ?)`, ` OR `, ``)
	upsertRuns = newBulk(`INSERT INTO runstitch_runs (`+runColumns+`) VALUES`, `(?, ?, ?, ?, ?, ?, ?, ?, ?)`, `, `,
		`ON CONFLICT (num) DO UPDATE SET started = excluded.started, stage = excluded.stage,
		patience = excluded.patience, spans = excluded.spans, due = excluded.due, head = excluded.head`)
	deleteRuns = newBulk(`DELETE FROM runstitch_runs WHERE num IN (`, `?`, `, `, `)`)

	selectChunks = newBulk(`SELECT run, digest, received, spans FROM runstitch_chunks WHERE run IN (`, `?`, `, `, `)`)
	insertChunks = newBulk(`INSERT INTO runstitch_chunks (run, digest, received, spans) VALUES`, `(?, ?, ?, ?)`, `, `, `ON CONFLICT DO NOTHING`)
	deleteChunks = newBulk(`DELETE FROM runstitch_chunks WHERE run IN (`, `?`, `, `, `)`)
)

func (r *run) values() []any {
	var due any
	if r.due.Valid {
		due = r.due.V
	}
	return []any{r.num, r.key.ID, r.key.Tenant, int64(r.started), int64(r.stage), int64(r.patience), int64(r.spans), due, r.head}
}

func (r *run) setDue(at record.Time) { r.due = sql.Null[int64]{V: int64(at), Valid: at.Known()} }

// loadRuns returns those of the runs that have a row.
func loadRuns(s *session, keys []record.Key) (map[record.Key]*run, error) {
	args := make([]any, 0, 2*len(keys))
	for _, key := range keys {
		args = append(args, key.ID, key.Tenant)
	}
	var (
		r                        run
		started, stand, patience int64
	)
	runs := make(map[record.Key]*run, len(keys))
	into := []any{&r.num, &r.key.ID, &r.key.Tenant, &started, &stand, &patience, &r.spans, &r.due, &r.head}
	err := s.queryBulk(selectRuns, args, into, func() error {
		r.started, r.stage, r.patience = record.Time(started), stage(stand), record.Patience(patience)
		runs[r.key] = new(r)
		return nil
	})
	return runs, err
}

// rebuild is a run on its way to a record.
type rebuild struct {
	*run
	builder *record.Builder
	// heard is when its newest chunk came.
	heard record.Time
	// arriving is the digest of a chunk that is in the builder, but may not be
	// stored yet. It is cleared if the chunk turns out to be a repeat.
	arriving int64
}

// loadChunks adds each run's stored spans to its builder.
func loadChunks(s *session, rebuilds []*rebuild) error {
	byNum := make(map[int64]*rebuild, len(rebuilds))
	var args []any
	for _, r := range rebuilds {
		if r.head != nil {
			byNum[r.num], args = r, append(args, r.num)
		}
	}
	var (
		num, sum, received int64
		chunk              sql.RawBytes
		reader             chunkReader
	)
	return s.queryBulk(selectChunks, args, []any{&num, &sum, &received, &chunk}, func() error {
		r := byNum[num]
		r.heard = max(r.heard, record.Time(received))
		if sum == r.arriving {
			r.arriving = 0
		} else {
			reader.addTo(r.builder, chunk)
		}
		return nil
	})
}
