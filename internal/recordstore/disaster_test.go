package recordstore_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/record/recordtest"
	"github.com/runstitch/runstitch/internal/recordstore"
	"github.com/runstitch/runstitch/internal/recordstore/storetest"
)

func execute(t *testing.T, db *storetest.Database, statement string, args ...any) {
	t.Helper()
	raw := db.SQL(t)
	_, err := raw.ExecContext(t.Context(), statement, args...)
	require.NoError(t, err)
	require.NoError(t, raw.Close())
}

func tryWrite(ctx context.Context, s *recordstore.Store, run *recordtest.Run) error {
	_, err := s.Write(ctx, record.Spans(recordtest.Traces(run.Spans...), content.PolicyNone))
	return err
}

func TestAMigrationIsWholeOrNothingAndShutsOutOlderVersions(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *storetest.Database) {
		_, err := db.TryOpen(t, true)
		require.ErrorIs(t, err, fs.ErrNotExist)
		s := db.Open(t)
		write(t, s, recordtest.Eventful("", "r", epoch).Spans...)

		const step = `ALTER TABLE runstitch_runs ADD COLUMN pinned INTEGER`
		require.ErrorContains(t, s.MigrateFurther(t.Context(), step, "NONSENSE"), "migrating to schema version 3")
		db.Open(t)
		require.NoError(t, s.MigrateFurther(t.Context(), step))
		requireState(t, s, event.StateCompleted)
		for _, readOnly := range []bool{false, true} {
			_, err = db.TryOpen(t, readOnly)
			require.ErrorContains(t, err, "newer Runstitch (schema version 3, and this one knows up to 2)")
		}
	})
}

func TestCollectorsCanStartTogetherOnAnEmptyPostgres(t *testing.T) {
	db := storetest.Postgres(t)
	var starts sync.WaitGroup
	for range 4 {
		starts.Go(func() {
			_, err := db.TryOpen(t, false)
			assert.NoError(t, err)
		})
	}
	starts.Wait()
	assert.Equal(t, 1, count(t, db, "runstitch_schema"))
}

func TestAFileThatWeMustNotWriteIsRefusedAndUntouched(t *testing.T) {
	const page = 4096
	rewrite := func(change func([]byte) []byte) func(*storetest.Database) {
		return func(db *storetest.Database) {
			data, err := os.ReadFile(db.Path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(db.Path, change(data), 0o600))
		}
	}
	for name, test := range map[string]struct {
		spoil func(*storetest.Database)
		want  string
	}{
		"text":        {rewrite(func([]byte) []byte { return bytes.Repeat([]byte("notes\n"), 100) }), "damaged, or no SQLite database"},
		"cut short":   {rewrite(func(data []byte) []byte { return data[:len(data)/2] }), "damaged"},
		"a lost page": {rewrite(func(data []byte) []byte { clear(data[len(data)-page:]); return data }), "damaged"},
		"newer":       {func(db *storetest.Database) { execute(t, db, `UPDATE runstitch_schema SET version = 9`) }, "newer Runstitch"},
		"foreign":     {func(db *storetest.Database) { execute(t, db, `DROP TABLE runstitch_schema`) }, "another program's"},
	} {
		db := storetest.SQLite(t)
		s := db.Open(t)
		write(t, s, recordtest.Eventful("", "r", epoch).Spans...)
		require.NoError(t, s.Close())
		test.spoil(db)
		before, err := os.ReadFile(db.Path)
		require.NoError(t, err)

		_, err = db.TryOpen(t, false)
		assert.ErrorContains(t, err, test.want, name)
		after, err := os.ReadFile(db.Path)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(before, after), name)
	}
}

func TestOnlyTheOwnerCanReadTheFiles(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no file modes")
	}
	db := storetest.SQLite(t)
	write(t, db.Open(t), recordtest.Eventful("", "r", epoch).Spans...)
	for _, path := range []string{filepath.Dir(db.Path), db.Path, db.Path + "-wal", db.Path + "-shm"} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, path)
	}
}

func TestAFailedWriteLeavesNothingAndCanBeRepeated(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *storetest.Database) {
		s, run := db.Open(t), recordtest.Eventful("", "r", epoch)
		execute(t, db, `ALTER TABLE runstitch_changes RENAME TO away`)
		require.Error(t, tryWrite(t.Context(), s, run))
		assert.Zero(t, count(t, db, "runstitch_chunks"))
		execute(t, db, `ALTER TABLE away RENAME TO runstitch_changes`)
		write(t, s, run.Spans...)
		requireState(t, s, event.StateCompleted)
	})
}

func TestWritesGoOnAfterPostgresDropsTheConnection(t *testing.T) {
	db := storetest.Postgres(t)
	s, run := db.Open(t), recordtest.Eventful("", "r", epoch)
	execute(t, db, `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
		WHERE application_name = current_setting('application_name') AND query LIKE 'COMMIT%'`)
	require.Error(t, tryWrite(t.Context(), s, run))
	write(t, s, run.Spans...)
	requireState(t, s, event.StateCompleted)
}

func TestAServerThatRefusesSaysWhy(t *testing.T) {
	db := storetest.Postgres(t)
	db.DSN += " dbname=typo"
	_, err := db.TryOpen(t, false)
	require.ErrorContains(t, err, `"typo" does not exist`)
}

func TestADamagedChunkCostsOnlyItself(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *storetest.Database) {
		s, run := db.Open(t), recordtest.Eventful("", "r", epoch)
		write(t, s, run.Spans...)
		execute(t, db, `INSERT INTO runstitch_chunks SELECT run, 1, received, $1 FROM runstitch_chunks`, []byte("rubbish"))
		r := get(t, s, run.Key)
		assert.Equal(t, []event.Gap{event.GapUnreadableEvent}, r.Gaps)
		assert.Len(t, r.Tools, 2)
	})
}

func TestADamagedHeadFailsNoListIsNamedAndIsRepaired(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *storetest.Database) {
		core, logged := observer.New(zap.WarnLevel)
		db.Logger = zap.New(core)
		s := db.Open(t)
		for _, id := range []string{"cut", "empty", "null", "all lost", "whole"} {
			write(t, s, recordtest.Eventful("acme", id, epoch).Spans...)
		}
		want := asJSON(t, list(t, s, record.Query{})[2:])
		execute(t, db, `UPDATE runstitch_runs SET head = substr(head, 1, 40) WHERE id IN ('cut', 'all lost')`)
		execute(t, db, `UPDATE runstitch_runs SET head = $1 WHERE id = 'empty'`, []byte("{}"))
		execute(t, db, `UPDATE runstitch_runs SET head = NULL WHERE id = 'null'`)
		execute(t, db, `UPDATE runstitch_chunks SET spans = $1 WHERE run IN (SELECT num FROM runstitch_runs WHERE id = 'all lost')`, []byte("rubbish"))

		s = db.Open(t)
		for range 2 {
			rows := list(t, s, record.Query{Conversation: "chat_1"})
			assert.Len(t, rows, 4)
			rows = list(t, s, record.Query{})
			assert.Equal(t, want, asJSON(t, rows[2:]))
			assert.Equal(t, []any{"all lost", event.StateInterrupted, true}, []any{rows[1].ID, rows[1].State, slices.Contains(rows[1].Gaps, event.GapUnreadableEvent)})
		}
		assert.Equal(t, 1, logged.FilterField(zap.String("run_id", "cut")).Len())

		pass(t, db, s, 0)
		logged.TakeAll()
		assert.Len(t, list(t, db.Open(t), record.Query{}), 5)
		assert.Zero(t, logged.Len(), "the heads were written again")
		db.Clock.Advance(2 * time.Hour)
		require.NoError(t, s.Expire(t.Context(), time.Hour))
		assert.Zero(t, count(t, db, "runstitch_runs"))
	})
}

func TestADamagedBlockIsBuiltAgain(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *storetest.Database) {
		s := db.Open(t)
		write(t, s, slices.Concat(recordtest.Eventful("", "kept", epoch).Spans, recordtest.Eventful("", "gone", epoch).Spans)...)
		require.NoError(t, s.Delete(t.Context(), []record.Key{{ID: "gone"}}, nil))
		packAll(t, s)
		execute(t, db, `UPDATE runstitch_blocks SET block = substr(block, 1, 40)`)
		requireState(t, s, event.StateCompleted)
		packAll(t, s)
		assert.Equal(t, 1, count(t, db, "runstitch_blocks WHERE section = 1 AND length(block) > 40"))
	})
}

// writerVariable makes the test binary one of several processes that share a file.
const writerVariable = "RUNSTITCH_TEST_WRITE_TO"

func TestTwentyProcessesCanCreateAndWriteOneFile(t *testing.T) {
	const processes, runsEach = 20, 3
	db := storetest.SQLite(t)
	if path := os.Getenv(writerVariable); path != "" {
		db.Path = path
		_, err := io.ReadAll(os.Stdin) // All begin together.
		require.NoError(t, err)
		s := db.Open(t)
		for i := range runsEach {
			write(t, s, recordtest.Eventful("", fmt.Sprint(os.Getpid(), "-", i), epoch).Spans...)
			require.NotEmpty(t, list(t, s, record.Query{}))
		}
		return
	}
	start, release, err := os.Pipe()
	require.NoError(t, err)
	defer start.Close()
	var writers sync.WaitGroup
	for range processes {
		var output bytes.Buffer
		writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		writer.Env, writer.Stdin, writer.Stdout, writer.Stderr = append(os.Environ(), writerVariable+"="+db.Path), start, &output, &output
		require.NoError(t, writer.Start())
		writers.Go(func() {
			err := writer.Wait()
			assert.NoError(t, err, output.String())
		})
	}
	require.NoError(t, release.Close())
	writers.Wait()
	assert.Equal(t, record.StateCounts{event.StateCompleted: processes * runsEach}, totals(t, db.Open(t), record.TotalsQuery{}).States)
}

func TestPostgresConnectionsAreLeftAsTheyWere(t *testing.T) {
	db := storetest.Postgres(t)
	s := db.Open(t)
	write(t, s, recordtest.Eventful("", "r", epoch).Spans...)
	changed, err := s.SettingsOfTheWriter(t.Context())
	require.NoError(t, err)
	assert.Zero(t, changed)

	db.DSN += " default_query_exec_mode=exec" // This is for a pooler that has no prepared statements.
	unprepared, err := recordstore.Open(recordstore.Location{DSN: db.DSN}, recordstore.Settings{Clock: db.Clock})
	require.NoError(t, err)
	defer unprepared.Close()
	write(t, unprepared, recordtest.Eventful("", "gone", epoch).Spans...)
	require.NoError(t, unprepared.Delete(t.Context(), []record.Key{{ID: "gone"}}, nil))
	packAll(t, unprepared)
	requireState(t, unprepared, event.StateCompleted)
}
