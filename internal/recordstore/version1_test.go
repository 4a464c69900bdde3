package recordstore_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/klauspost/compress/s2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/record/recordtest"
	"github.com/runstitch/runstitch/internal/recordstore"
	"github.com/runstitch/runstitch/internal/recordstore/storetest"
)

func readFixture(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "version1", name))
	require.NoError(t, err)
	return data
}

// restoreVersion1 fills a database with what the first release wrote, sets the clock
// to soon after, and returns the records as that release served them.
func restoreVersion1(t *testing.T, db *storetest.Database) (served []gjson.Result) {
	t.Helper()
	answers := "sqlite.jsonl"
	if db.DSN == "" {
		require.NoError(t, os.MkdirAll(filepath.Dir(db.Path), 0o700))
		require.NoError(t, os.WriteFile(db.Path, readFixture(t, "runs.db"), 0o600))
	} else {
		answers = "postgres.jsonl"
		execute(t, db, string(readFixture(t, "postgres.sql")))
	}
	for line := range strings.Lines(string(readFixture(t, answers))) {
		served = append(served, gjson.Parse(line))
	}
	require.Len(t, served, 11)
	db.Clock = clockwork.NewFakeClockAt(served[0].Get("started_at").Time().Add(30 * time.Second))
	return served
}

// requireSuperset checks that got has all of want. It may have more fields.
func requireSuperset(t *testing.T, want, got gjson.Result, path string) {
	t.Helper()
	switch {
	case want.IsObject():
		for name, value := range want.Map() {
			requireSuperset(t, value, got.Map()[name], path+"."+name)
		}
	case want.IsArray():
		require.Len(t, got.Array(), len(want.Array()), path)
		for i, value := range want.Array() {
			requireSuperset(t, value, got.Array()[i], path)
		}
	case strings.HasSuffix(path, ".line"):
		require.NotEmpty(t, got.Str, "%s: it is worded when it is read", path)
	default:
		require.Equal(t, want.Raw, got.Raw, path)
	}
}

func requireWhole(t *testing.T, s *recordstore.Store, served []gjson.Result) {
	t.Helper()
	rows := list(t, s, record.Query{})
	require.Len(t, rows, len(served))
	for i, want := range served {
		found := get(t, s, record.Key{Tenant: want.Get("tenant").Str, ID: want.Get("id").Str})
		got := gjson.Parse(asJSON(t, found))
		requireSuperset(t, want, got, found.ID)
		requireSuperset(t, gjson.Parse(asJSON(t, rows[i])), got, found.ID+" as listed")
		for _, added := range []string{"model_calls", "user", "usage.cost_usd", "usage.cost_source", "usage.cache_read_tokens", "usage.cache_write_tokens", "usage.reasoning_tokens"} {
			require.Equal(t, "null", got.Get(added).Raw, added)
		}
	}
	for want, q := range map[string]record.Query{
		"looped":         where(record.FlagLooped, record.True),
		"claimed":        where(record.FlagClaimedAfterFailure, record.True).With(record.ByFailedTool, "search"),
		"claimed looped": {Conversation: "chat_1", Message: "msg_1"},
		"waiting":        where(record.FlagPendingApproval, record.True),
		"over-budget":    where(record.ByBudgetStatus, "exhausted"),
		"tasks":          {Search: served[slices.IndexFunc(served, func(r gjson.Result) bool { return r.Get("id").Str == "tasks" })].Get("trace_id").Str},
	} {
		assert.Equal(t, want, strings.Join(idsOf(list(t, s, q)), " "))
	}
	sums := totals(t, s, record.TotalsQuery{GroupBy: record.ByTenant})
	assert.Equal(t, record.StateCounts{event.StateRunning: 1, event.StateAwaitingInput: 1, event.StateCompleted: 8, event.StateFailed: 1}, sums.States)
	assert.Equal(t, []any{event.Known(2880), event.Money{}, int64(11), 3}, []any{sums.InputTokens, sums.Cost, sums.UnpricedRuns, len(sums.Groups)})
}

func TestWhatTheFirstReleaseStoredOpensWhole(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *storetest.Database) {
		served := restoreVersion1(t, db)
		reader, err := db.TryOpen(t, true)
		require.NoError(t, err)
		requireWhole(t, reader, served)
		require.Equal(t, 1, count(t, db, "runstitch_schema WHERE version = 1"), "a reader changes nothing")

		s := db.Open(t)
		require.Zero(t, count(t, db, "runstitch_blocks"), "opening does no work for each run")
		requireWhole(t, s, served)
		terms := count(t, db, "runstitch_terms")

		packAll(t, s)
		require.NoError(t, s.Erase(t.Context(), time.Minute))
		requireWhole(t, db.Open(t), served)
		assert.Equal(t, 1, count(t, db, "runstitch_blocks WHERE section = 0"))
		assert.Less(t, count(t, db, "runstitch_terms"), terms/4, "the terms that blocks replace are gone")
	})
}

func TestRunsOfTheFirstReleaseGoOnAndEnd(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *storetest.Database) {
		restoreVersion1(t, db)
		s, run := db.Open(t), recordtest.NewRun("acme", "waiting", db.Clock.Now())
		run.NextTurn().ModelCall("large", event.ModelStep{Usage: recordtest.Spent(10, 1, 0.25)}).Complete()
		write(t, s, slices.Concat(run.Spans, recordtest.NewRun("acme", "deleted", epoch).Complete().Spans)...)
		r := get(t, s, run.Key)
		assert.Equal(t, []any{event.StateCompleted, 1, 1}, []any{r.State, len(r.Approvals), len(r.ModelCalls)})
		assert.Equal(t, event.Dollars(0.25), totals(t, s, record.TotalsQuery{}).Cost)
		assert.Empty(t, list(t, s, record.Query{Search: "deleted"}), "its tombstone still holds")

		pass(t, db, s, 9*24*time.Hour)
		require.NoError(t, s.Expire(t.Context(), time.Hour))
		packAll(t, s)
		for _, table := range []string{"runs", "chunks", "terms", "blocks", "segments", "changes"} {
			assert.Zero(t, count(t, db, "runstitch_"+table), table)
		}
	})
}

func TestACollectorOfTheFirstReleaseCannotWriteAfterTheUpgrade(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *storetest.Database) {
		restoreVersion1(t, db)
		db.Open(t)
		_, err := db.SQL(t).ExecContext(t.Context(), `SELECT num, id, tenant, started, stage, patience, spans, due, head FROM runstitch_runs`)
		require.ErrorContains(t, err, "spans", "each of its writes begins with this")
	})
}

// A failure here means that stored records would be misread: add a step to version1.go.
func TestChunksOfVersion1StayReadable(t *testing.T) {
	db := storetest.SQLite(t)
	s, run := db.Open(t), recordtest.Eventful("", "r", epoch)
	write(t, s, run.Spans...)
	want := get(t, s, run.Key)
	want.ModelCalls = nil
	execute(t, db, `UPDATE runstitch_chunks SET spans = $1`, s2.Encode(nil, readFixture(t, "chunk.jsonl")))
	assert.Equal(t, asJSON(t, want), asJSON(t, get(t, s, run.Key)))
}
