// Package statestore keeps a component's state in a storage extension. State is
// read once, at start, and written in groups by one background writer.
package statestore

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.uber.org/zap"
)

// ErrUnavailable marks storage that is configured well but cannot be read. The
// component should go on from memory, refuse what it cannot make durable, and call Retry.
var ErrUnavailable = errors.New("saved state is unavailable")

// Settings says whose state to open and what to do with it.
type Settings struct {
	// Storage names the extension. With nil, Open returns a nil Store.
	Storage *component.ID
	Kind    component.Kind
	ID      component.ID
	Logger  *zap.Logger
	// Load is called for each saved entry, in any order, by Open or after Retry. The
	// value is valid only during the call.
	Load func(key string, value []byte)
	// Collect, if set, is called before each commit. What it puts and deletes
	// is committed together. The function that it returns, if any, is told how
	// the commit went.
	Collect func() (done func(error))
}

// Store is safe for concurrent use, and only Sync and Close wait for the disk.
// A nil Store saves nothing and never fails.
type Store struct {
	settings  Settings
	host      component.Host
	extension storage.Extension
	// client belongs to the writer, and is nil until the storage has been read.
	client storage.Client
	opened atomic.Bool
	// retry brings the writer the function that Retry was given.
	retry chan func() error

	touched chan struct{}
	awaited chan struct{}
	closing chan struct{}
	stopped chan struct{}
	close   sync.Once

	mu sync.Mutex
	// pending has a nil value for a key to delete.
	pending map[string][]byte
	// stored has the hash of each key that is on disk, so that pending stays bounded
	// while writes fail: a key that is put and then deleted leaves nothing behind.
	stored map[uint64]struct{}
	next   *commit
	err    error

	// appended belongs to the writer.
	appended []Write
	// prunedAt is the length of appended when it was last pruned.
	prunedAt int
}

type commit struct {
	done chan struct{}
	err  error
}

// Open loads the saved state and starts the writer. With ErrUnavailable it still
// returns a Store, whose commits fail and whose writes are kept. Any other error is
// a mistake in the config.
func Open(ctx context.Context, host component.Host, settings Settings) (*Store, error) {
	if settings.Storage == nil {
		return nil, nil //nolint:nilnil // A nil Store is the one that saves nothing.
	}
	extension, ok := host.GetExtensions()[*settings.Storage].(storage.Extension)
	if !ok {
		return nil, fmt.Errorf("storage: %q is not a storage extension listed under service::extensions", settings.Storage)
	}
	s := &Store{
		settings: settings, host: host, extension: extension, retry: make(chan func() error, 1),
		touched: make(chan struct{}, 1), awaited: make(chan struct{}, 1),
		closing: make(chan struct{}), stopped: make(chan struct{}),
		pending: map[string][]byte{}, stored: map[uint64]struct{}{},
		next: &commit{done: make(chan struct{})},
	}
	err := s.open(ctx)
	s.err = err
	s.opened.Store(err == nil)
	go s.write()
	return s, err
}

func (s *Store) open(ctx context.Context) error {
	if err := guard(func() error { return s.load(ctx) }); err != nil {
		_ = s.closeClient()
		return fmt.Errorf("%w: %s: %w", ErrUnavailable, s.settings.Storage, err)
	}
	return nil
}

func (s *Store) closeClient() error {
	client := s.client
	if client == nil {
		return nil
	}
	s.client = nil
	return guard(func() error { return client.Close(context.Background()) })
}

func (s *Store) load(ctx context.Context) error {
	client, err := s.extension.GetClient(ctx, s.settings.Kind, s.settings.ID, "")
	if err != nil {
		return err
	}
	s.client = client
	walker, ok := client.(storage.Walker)
	if !ok {
		return errors.New("this extension cannot list its keys; use file_storage")
	}
	return walker.Walk(ctx, func(key string, value []byte) ([]*storage.Operation, error) {
		s.stored[hashKey(key)] = struct{}{}
		s.settings.Load(key, value)
		return nil, nil
	})
}

var keySeed = maphash.MakeSeed()

func hashKey(key string) uint64 { return maphash.String(keySeed, key) }

// guard turns a panic into an error: bbolt panics or faults on a damaged file.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the state file is damaged: %v", cause)
		}
	}()
	return use()
}

// Put saves value, which must not be nil and which the Store keeps, under key.
func (s *Store) Put(key string, value []byte) {
	if s == nil {
		return
	}
	s.mu.Lock()
	if value == nil && !s.opened.Load() {
		delete(s.pending, key)
	} else {
		s.pending[key] = value
	}
	s.mu.Unlock()
	s.Touch()
}

// Write is a value to save, or with a nil value a key to delete.
type Write struct {
	Key   string
	Value []byte
	// IsNew says that the key does not exist so far.
	IsNew bool
}

// Append makes many writes at less cost than Put, for a caller that knows which of its
// keys exist. It may be called only from Collect, and never with a key that Put is given.
func (s *Store) Append(writes []Write) {
	if s != nil {
		s.appended = append(s.appended, writes...)
	}
}

// Delete removes key.
func (s *Store) Delete(key string) { s.Put(key, nil) }

// Touch asks for a commit soon, for state that Collect will bring.
func (s *Store) Touch() {
	if s != nil {
		signal(s.touched)
	}
}

// Sync starts a commit at once and waits until all that came before the call is
// on disk. After an error the writes are kept, and tried again.
func (s *Store) Sync(ctx context.Context) error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	next := s.next
	s.mu.Unlock()
	signal(s.awaited)
	select {
	case <-next.done:
		return next.err
	case <-ctx.Done():
		return fmt.Errorf("wait for saved state: %w", ctx.Err())
	}
}

// Err returns the error of the last commit.
func (s *Store) Err() error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Close commits what is left and releases the storage. It may be called again.
func (s *Store) Close(ctx context.Context) error {
	if s == nil {
		return nil
	}
	s.close.Do(func() { close(s.closing) })
	select {
	case <-s.stopped:
		if !s.Opened() {
			return nil // Open has told why nothing is saved.
		}
		return s.Err()
	case <-ctx.Done():
		return fmt.Errorf("close saved state: %w", ctx.Err())
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
