package statestore

import (
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/statestore/storagetest"
)

func open(t *testing.T, disk *storagetest.Disk) (*Store, map[string]string) {
	t.Helper()
	loaded := map[string]string{}
	store, err := Open(t.Context(), disk, Settings{
		Storage: &storagetest.ID, Logger: zap.NewNop(),
		Load: func(key string, value []byte) { loaded[key] = string(value) },
	})
	require.NoError(t, err)
	return store, loaded
}

func TestWritesSurviveARestart(t *testing.T) {
	disk := storagetest.NewDisk()
	store, _ := open(t, disk)
	store.Put("a", []byte("1"))
	store.Put("b", []byte("2"))
	require.NoError(t, store.Sync(t.Context()))
	assert.Len(t, disk.Entries(), 2)
	store.Delete("a")
	require.NoError(t, store.Close(t.Context()))
	require.NoError(t, store.Close(t.Context()))
	require.ErrorContains(t, store.Sync(t.Context()), "closed")

	store, loaded := open(t, disk)
	assert.Equal(t, map[string]string{"b": "2"}, loaded)
	require.NoError(t, store.Close(t.Context()))
}

func TestFailedWritesAreKeptBoundedAndTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, full := storagetest.NewDisk(), errors.New("disk full")
		store, _ := open(t, disk)
		disk.Fail(full)
		store.Put("kept", []byte("1"))
		for i := range 10 {
			store.Put(strconv.Itoa(i), []byte("x"))
			require.ErrorIs(t, store.Sync(t.Context()), full)
			store.Delete(strconv.Itoa(i))
		}
		require.ErrorIs(t, store.Sync(t.Context()), full)
		synctest.Wait()
		store.mu.Lock()
		assert.Len(t, store.pending, 1)
		store.mu.Unlock()

		disk.Fail(nil)
		time.Sleep(2 * delay)
		assert.Equal(t, map[string][]byte{"kept": []byte("1")}, disk.Entries())
		require.NoError(t, store.Close(t.Context()))
	})
}

func TestOpenTellsABadConfigFromBadStorage(t *testing.T) {
	settings := Settings{Storage: &storagetest.ID}
	_, err := Open(t.Context(), componenttest.NewNopHost(), settings)
	require.ErrorContains(t, err, `storage: "test_storage" is not`)
	require.NotErrorIs(t, err, ErrUnavailable)

	disk := storagetest.NewDisk()
	disk.Fail(errors.New("damaged"))
	store, err := Open(t.Context(), disk, settings)
	require.ErrorIs(t, err, ErrUnavailable)
	require.NoError(t, store.Close(t.Context()))
}

func TestAppendedWritesAreKeptBoundedAndTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, full := storagetest.NewDisk(), errors.New("disk full")
		require.NoError(t, disk.Set(t.Context(), "old", []byte("1")))
		var store *Store
		var next []Write
		store, err := Open(t.Context(), disk, Settings{
			Storage: &storagetest.ID, Logger: zap.NewNop(), Load: func(string, []byte) {},
			Collect: func() func(error) {
				store.Append(next)
				next = nil
				return nil
			},
		})
		require.NoError(t, err)
		disk.Fail(full)
		for _, next = range [][]Write{
			{{"old", []byte("2"), false}, {"brief", []byte("1"), true}, {"kept", []byte("1"), true}},
			{{"old", nil, false}, {"brief", []byte("2"), false}, {"brief", nil, false}, {"kept", []byte("2"), false}},
		} {
			require.ErrorIs(t, store.Sync(t.Context()), full)
		}
		assert.Len(t, store.appended, 2)
		disk.Fail(nil)
		require.NoError(t, store.Close(t.Context()))
		assert.Equal(t, map[string][]byte{"kept": []byte("2")}, disk.Entries())
	})
}

func TestStorageThatOpensLateIsReadBeforeItIsWritten(t *testing.T) {
	for _, refusal := range []error{nil, errors.New("a newer version")} {
		synctest.Test(t, func(t *testing.T) {
			disk, loaded := storagetest.NewDisk(), make(chan string, 1)
			require.NoError(t, disk.Set(t.Context(), "old", []byte("1")))
			disk.Fail(errors.New("disk full"))
			store, err := Open(t.Context(), disk, Settings{Storage: &storagetest.ID, Logger: zap.NewNop(), Load: func(key string, _ []byte) { loaded <- key }})
			require.ErrorIs(t, err, ErrUnavailable)
			store.Retry(func() error {
				store.Delete(<-loaded)
				return refusal
			})
			store.Put("new", []byte("2"))
			time.Sleep(time.Hour)
			require.ErrorIs(t, store.Sync(t.Context()), ErrUnavailable)

			disk.Fail(nil)
			time.Sleep(longestRetryDelay + time.Second)
			want := map[string][]byte{"new": []byte("2")}
			if refusal != nil {
				want = map[string][]byte{"old": []byte("1")}
			}
			require.ErrorIs(t, store.Sync(t.Context()), refusal)
			require.NoError(t, store.Close(t.Context()))
			assert.Equal(t, want, disk.Entries())
		})
	}
}
