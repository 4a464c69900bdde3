// Package store keeps records in SQLite or PostgreSQL.
//
// A run's spans are appended as they come, in chunks, and a record is built from
// them when it is read. So a repeat or another order changes nothing, and a
// batch costs one insert for each run in it. When a run begins or ends it is
// settled: its head (what a list shows), its index terms and its share of the
// totals are brought in line with its record, in the same transaction.
package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/runstitch/runstitch/internal/record"
)

// Settings are the same for both databases.
type Settings struct {
	Clock clockwork.Clock
	// GiveUpAfter is how long a run with no ending may be silent before its
	// record stops waiting for one.
	GiveUpAfter time.Duration
	// ReadOnly opens an existing database and never changes it.
	ReadOnly bool
}

// ErrUnreachable marks a database server that could not be reached.
var ErrUnreachable = errors.New("the database cannot be reached")

// backend is all that differs between the databases.
type backend interface {
	// rewrite turns a statement, as SQLite takes it, into the backend's own.
	rewrite(statement string) string
	// begin starts a write.
	begin(s *session) error
	// lock keeps other processes from writing these runs until the write ends.
	// With no keys it locks the schema.
	lock(s *session, keys []record.Key) error
	// allocate returns n unused run numbers.
	allocate(s *session, n int) ([]int64, error)
	hasSchema(s *session) (bool, error)
	// context returns the context in which a write's statements run.
	context(ctx context.Context) context.Context
}

// Store is safe for concurrent use, and several processes may share a database.
type Store struct {
	settings Settings
	backend  backend
	readers  *sql.DB
	writers  *sql.DB

	// turn is held by the one write in progress, and guards writer.
	turn   chan struct{}
	writer *session
}

func newStore(settings Settings, b backend, readers, writers *sql.DB) *Store {
	return &Store{settings: settings, backend: b, readers: readers, writers: writers, turn: make(chan struct{}, 1)}
}

// Prepare checks the database's version and brings its schema up to date. After
// ErrUnreachable the store is still usable: the first write that connects does it.
func (s *Store) Prepare(ctx context.Context) error {
	if s.settings.ReadOnly {
		return checkReadable(s.read(ctx))
	}
	return s.withWriter(ctx, func(*session) error { return nil })
}

// Close waits for the write in progress and closes the database.
func (s *Store) Close() error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	// SQLite folds its log into the database only if a writer is the last to leave.
	err := s.readers.Close()
	s.dropWriter()
	return errors.Join(err, s.writers.Close())
}

func (s *Store) now() record.Time { return record.TimeOf(s.settings.Clock.Now()) }

func (s *Store) read(ctx context.Context) *session {
	return &session{ctx: ctx, backend: s.backend, pool: s.readers}
}

// write runs do in one transaction, and succeeds only once that is durable.
func (s *Store) write(ctx context.Context, do func(*session) error) error {
	return s.withWriter(ctx, func(w *session) error { return w.transaction(do) })
}

func (s *Store) withWriter(ctx context.Context, do func(*session) error) (err error) {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("waiting for the write before: %w", ctx.Err())
	}
	defer func() {
		if err != nil {
			s.dropWriter()
		}
		<-s.turn
	}()
	if s.writer == nil {
		conn, err := s.writers.Conn(ctx)
		if err != nil {
			return connectError(err)
		}
		s.writer = &session{ctx: ctx, backend: s.backend, conn: conn, prepared: map[string]*sql.Stmt{}}
		if err := migrate(s.writer, migrations); err != nil {
			return err
		}
	}
	s.writer.ctx = s.backend.context(ctx)
	return do(s.writer)
}

// dropWriter closes the writer's connection, which rolls back what it left open.
func (s *Store) dropWriter() {
	if s.writer == nil {
		return
	}
	for _, statement := range s.writer.prepared {
		_ = statement.Close() // It goes with its connection anyway.
	}
	_ = s.writer.conn.Raw(func(any) error { return driver.ErrBadConn }) // This is how database/sql is told not to reuse it.
	s.writer = nil
}
