package recordstore_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/record/recordtest"
	"github.com/runstitch/runstitch/internal/recordstore"
	"github.com/runstitch/runstitch/internal/recordstore/storetest"
)

// onDisk returns the database's file and its log.
func onDisk(t *testing.T, db *storetest.Database) (all []byte) {
	t.Helper()
	files, err := os.ReadDir(filepath.Dir(db.Path))
	require.NoError(t, err)
	for _, file := range files {
		// Closing the shared memory file would drop this process's locks on it.
		if name := filepath.Join(filepath.Dir(db.Path), file.Name()); name != db.Path+"-shm" {
			data, err := os.ReadFile(name)
			require.NoError(t, err)
			all = append(all, data...)
		}
	}
	return all
}

// secret is text that compression leaves as it is.
func secret(random *rand.Rand, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = byte('A' + random.IntN(26))
	}
	return string(text)
}

const secretLength = 16

// largeFile is above the size up to which a file is simply written anew.
const largeFile = 17 << 20

// writeBallast makes the file large with runs that stay.
func writeBallast(t *testing.T, s *recordstore.Store, random *rand.Rand) (runs int) {
	t.Helper()
	const runBytes = 1 << 20
	for ; runs < largeFile/runBytes; runs++ {
		text := strings.ToLower(secret(random, runBytes))
		write(t, s, recordtest.NewRun("", fmt.Sprint("ballast", runs), epoch).Note(event.Event{Type: event.TypeReply, Content: event.Content{Text: text}}).Complete().Spans...)
	}
	return runs
}

func countSecrets(disk []byte, secrets map[string]bool) (found int) {
	for i := range len(disk) - secretLength {
		if disk[i] >= 'A' && disk[i] <= 'Z' && secrets[string(disk[i:i+secretLength])] {
			found++
		}
	}
	return found
}

func requireSound(t *testing.T, db *storetest.Database) {
	t.Helper()
	var verdict string
	require.NoError(t, db.SQL(t).QueryRowContext(t.Context(), "PRAGMA integrity_check").Scan(&verdict))
	require.Equal(t, "ok", verdict)
}

func TestWhatIsDeletedIsGoneFromTheDisk(t *testing.T) {
	for _, how := range []string{"small", "large", "large, after a restart", "large, by retention"} {
		t.Run(how, func(t *testing.T) { testErasing(t, how) })
	}
}

func testErasing(t *testing.T, how string) {
	t.Helper()
	db, random := storetest.SQLite(t), rand.New(rand.NewPCG(7, 8))
	s, ballast := db.Open(t), 0
	if how != "small" {
		ballast = writeBallast(t, s, random)
	}
	// Deleting in rounds makes the database move the rows that are left between its pages.
	const runs, rounds, runsPerRound, day = 1100, 3, 350, 24 * time.Hour
	place := random.Perm(runs)
	var (
		keys    []record.Key
		secrets [][]string
		spans   []ptrace.Span
	)
	for i := range runs {
		run := recordtest.NewRun("", fmt.Sprint(i), epoch.Add(time.Duration(place[i]/runsPerRound-2*rounds)*day))
		result := secret(random, pick(random, 40, 400, 6000))
		run.Labels.User = secret(random, secretLength)
		run.Finish(event.Event{Type: event.TypeToolFinished, CallID: "c", Outcome: event.OutcomeReturned, Content: event.Content{Result: event.Payload(result)}})
		keys, secrets = append(keys, run.Key), append(secrets, []string{run.Labels.User, result[:secretLength], result[len(result)-secretLength:]})
		spans = append(spans, run.Complete().Spans...)
	}
	write(t, s, spans...)
	packAll(t, s)
	require.True(t, bytes.Contains(onDisk(t, db), []byte(secrets[0][1])))

	deleted := map[string]bool{}
	for round := range rounds {
		var some []record.Key
		for i, key := range keys {
			if place[i]/runsPerRound == round {
				some = append(some, key)
				for _, text := range secrets[i] {
					deleted[text] = true
				}
			}
		}
		if how == "large, by retention" {
			db.Clock.Advance(time.Hour)
			require.NoError(t, s.Expire(t.Context(), time.Duration(2*rounds-round)*day-day/2))
		} else {
			require.NoError(t, s.Delete(t.Context(), some, nil))
		}
		if how == "large, after a restart" {
			s = db.Open(t)
		}
		for i := range 10 { // Each call takes one step, and writes go on between them.
			require.NoError(t, s.Erase(t.Context(), 0))
			write(t, s, recordtest.NewRun("", fmt.Sprint("new", round, i), epoch).Complete().Spans...)
		}
		disk := onDisk(t, db)
		require.Equal(t, how != "small", len(disk) > largeFile)
		require.Zero(t, countSecrets(disk, deleted), "round %d", round)
	}
	requireSound(t, db)
	assert.Len(t, list(t, s, record.Query{}), runs-rounds*runsPerRound+ballast+10*rounds)
}

func TestWhatVersion1LeftInALargeFileIsErased(t *testing.T) {
	db, random := storetest.SQLite(t), rand.New(rand.NewPCG(11, 12))
	restoreVersion1(t, db)
	// That version deleted without secure_delete.
	const insert = `INSERT INTO runstitch_chunks VALUES ($1, 1, 0, $2)`
	old, deleted := db.SQL(t), map[string]bool{}
	_, err := old.ExecContext(t.Context(), insert, 100, make([]byte, largeFile))
	require.NoError(t, err)
	for run := 101; run < 160; run++ {
		text := secret(random, pick(random, 100, 20_000))
		deleted[text[20:20+secretLength]], deleted[text[len(text)-secretLength:]] = run%2 == 0, run%2 == 0
		_, err := old.ExecContext(t.Context(), insert, run, text)
		require.NoError(t, err)
	}
	execute(t, db, `DELETE FROM runstitch_chunks WHERE run > 100 AND run % 2 = 0`)
	require.Greater(t, countSecrets(onDisk(t, db), deleted), 20)

	require.NoError(t, db.Open(t).Erase(t.Context(), time.Minute))
	assert.Zero(t, countSecrets(onDisk(t, db), deleted))
	assert.Equal(t, 30, count(t, db, "runstitch_chunks WHERE run > 100"))
	requireSound(t, db)
}

func TestTheFileShrinksAsRunsExpire(t *testing.T) {
	for _, fromVersion1 := range []bool{false, true} {
		db, random := storetest.SQLite(t), rand.New(rand.NewPCG(9, 10))
		if fromVersion1 {
			restoreVersion1(t, db)
		}
		s := db.Open(t)
		var spans []ptrace.Span
		for i := range 300 {
			run := recordtest.NewRun("", fmt.Sprint(i), epoch.Add(-48*time.Hour))
			spans = append(spans, run.Note(event.Event{Type: event.TypeReply, Content: event.Content{Text: secret(random, 8000)}}).Complete().Spans...)
		}
		write(t, s, spans...)
		before := len(onDisk(t, db))
		require.NoError(t, s.Expire(t.Context(), 24*time.Hour))
		require.NoError(t, s.Erase(t.Context(), time.Minute))
		assert.Less(t, len(onDisk(t, db)), before/10)
	}
}

func TestEachTurnOfALongRunWritesAboutTheSame(t *testing.T) {
	db := storetest.SQLite(t)
	s, run := db.Open(t), recordtest.NewRun("", "r", epoch)
	logSize := func() int64 {
		info, err := os.Stat(db.Path + "-wal")
		require.NoError(t, err)
		return info.Size()
	}
	var written []int64
	for range 4 {
		before := logSize()
		for range 40 {
			sent := len(run.Spans)
			run.Call("search", event.OutcomeReturned).End(event.StateAwaitingInput, event.ReasonClientTool).NextTurn()
			write(t, s, run.Spans[sent:]...)
		}
		written = append(written, logSize()-before)
	}
	assert.Equal(t, 160, list(t, s, record.Query{})[0].Turns, "its row keeps up")
	assert.Positive(t, written[3])
	assert.Less(t, written[3], written[0]*3/2)
	assert.Less(t, written[3]/40, int64(32<<10))
}
