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
	_, err = Open(t.Context(), disk, settings)
	require.ErrorIs(t, err, ErrUnavailable)
}
