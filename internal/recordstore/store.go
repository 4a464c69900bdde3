// Package recordstore keeps records in SQLite or PostgreSQL.
//
// The truth is a run's spans. They are appended as they come, one chunk for each
// run in a batch, and a record is built from them when it is read. So a repeat or
// another order changes nothing. All else is derived:
//
//   - A run's head is what lists and totals need of it. When a run begins or a
//     turn ends, the run is settled: its head is rewritten in the same transaction.
//   - Terms lead from a conversation or a message to its runs.
//   - A block of package index holds the heads of one segment of run numbers. A
//     write only notes which runs changed. Readers take those from their heads,
//     until Pack builds the block anew.
package recordstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jonboulle/clockwork"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/record"
)

// Settings are the same for both databases.
type Settings struct {
	Clock clockwork.Clock
	// Logger, which may be nil, hears of stored data that cannot be read.
	Logger *zap.Logger
	// GiveUpAfter is how long a run with no ending may be silent before its
	// record stops waiting for one.
	GiveUpAfter time.Duration
	// Expired, if set, is told of each run that Expire has removed.
	Expired func(record.Key)
	// ReadOnly opens an existing database and never changes it.
	ReadOnly bool
}

// Location names a database by one of its fields.
type Location struct {
	// Path is a SQLite file, and DSN the connection string of a PostgreSQL database.
	Path, DSN string
}

// String names the database in a message, without its secrets.
func (l Location) String() string {
	if l.DSN != "" {
		return "the PostgreSQL database"
	}
	return "the database " + l.Path
}

// Open returns a store that has not touched its database yet: call Prepare.
func Open(location Location, settings Settings) (*Store, error) {
	if location.DSN != "" {
		return openPostgres(location.DSN, settings)
	}
	return openSQLite(location.Path, settings)
}

// backend is all that differs between the databases, but for the text of statements.
type backend interface {
	// text picks the backend's own form of a statement.
	text(statement) string
	// check refuses a database that must not be used. It changes nothing in one that exists.
	check(ctx context.Context, s *Store) error
	// setUp makes a new connection ready for writes.
	setUp(w *session) error
	// isBusy reports whether opening failed only because another process was at it too.
	isBusy(err error) bool
	// sessionOn returns a session for a connection.
	sessionOn(conn *sql.Conn) *session
	// context returns the context in which statements run.
	context(ctx context.Context) context.Context
	// batches calls run with the arguments for a statement about many rows.
	batches(all rows, run func(args []any) error) error
	// keys returns the arguments for a statement that runsByKey made.
	keys(keys []record.Key) []any
	// lock keeps other processes from writing these runs until the transaction
	// ends. With no keys it locks the schema.
	lock(w *session, keys []record.Key) error
	// allocate returns n unused run numbers.
	allocate(w *session, n int) ([]int64, error)
	// markDeletion is part of a deletion that someone asked for, and has it erased at
	// once. hasMark reports whether such a deletion is not erased yet.
	markDeletion(w *session) error
	hasMark(w *session) (bool, error)
	// erase removes the traces of deleted rows from the disk, as far as the database
	// lets a client, until about a deadline. With removed, there are new ones. It
	// reports whether its next call must be with removed too.
	erase(ctx context.Context, s *Store, removed bool, deadline time.Time) (more bool, err error)
}

// Store is safe for concurrent use, and several processes may share a database.
type Store struct {
	settings Settings
	backend  backend
	readers  *sql.DB
	writers  *sql.DB

	// writing is held by the one write in progress, and guards writer.
	writing chan struct{}
	writer  *session
	// upToDate is set once the schema is known to be the newest.
	upToDate atomic.Bool
	// packDue and eraseDue tell upkeep that there may be work for it.
	packDue, eraseDue atomic.Bool
	// erasing is held by the one call of Erase in progress.
	erasing sync.Mutex

	builders builderCache
	index    indexCache
	damage   damageLog
}

// maxReaders is the number of reads that run at once.
const maxReaders = 4

func newStore(settings Settings, b backend, readers, writers *sql.DB) *Store {
	if settings.Logger == nil {
		settings.Logger = zap.NewNop()
	}
	readers.SetMaxOpenConns(maxReaders)
	readers.SetMaxIdleConns(maxReaders)
	s := &Store{settings: settings, backend: b, readers: readers, writers: writers, writing: make(chan struct{}, 1)}
	s.damage.logger = settings.Logger
	s.packDue.Store(true)
	return s
}

// Prepare connects, checks the database and brings its schema up to date. After a
// failure the store is still usable: each write tries again.
func (s *Store) Prepare(ctx context.Context) error {
	if !s.settings.ReadOnly {
		return s.withWriter(ctx, func(*session) error { return nil })
	}
	return s.whileBusy(ctx, func() error {
		if err := s.backend.check(ctx, s); err != nil {
			return err
		}
		return s.read(ctx, func(*session) error { return nil })
	})
}

// Close waits for the write in progress and closes the database.
func (s *Store) Close() error {
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	// SQLite folds its log into the database only if a writer is the last to leave.
	err := s.readers.Close()
	s.dropWriter()
	return errors.Join(err, s.writers.Close())
}

func (s *Store) now() record.Time { return record.TimeOf(s.settings.Clock.Now()) }

// read runs do on one snapshot of the database, whose schema may still be version 1.
func (s *Store) read(ctx context.Context, do func(*session) error) error {
	return s.withReader(ctx, func(r *session) error {
		return r.transaction(beginRead, func(r *session) (err error) {
			r.version = len(migrations)
			if !s.upToDate.Load() {
				if r.version, err = readableVersion(r); err != nil {
					return err
				}
			}
			return do(r)
		})
	})
}

// withReader runs do outside a transaction.
func (s *Store) withReader(ctx context.Context, do func(*session) error) error {
	conn, err := s.readers.Conn(ctx)
	if err != nil {
		return err
	}
	r := s.backend.sessionOn(conn)
	r.ctx = s.backend.context(ctx)
	err = do(r)
	r.close(err != nil && r.inTransaction)
	return err
}

// write runs do in one transaction, and succeeds only once that is durable.
func (s *Store) write(ctx context.Context, do func(*session) error) error {
	return s.withWriter(ctx, func(w *session) error { return w.transaction(beginWrite, do) })
}

func (s *Store) withWriter(ctx context.Context, do func(*session) error) error {
	select {
	case s.writing <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("waiting for the write before: %w", ctx.Err())
	}
	defer func() { <-s.writing }()
	if s.writer == nil {
		if err := s.whileBusy(ctx, func() error { return s.connectWriter(ctx) }); err != nil {
			return err
		}
	}
	s.writer.ctx = s.backend.context(ctx)
	err := do(s.writer)
	if err != nil {
		s.dropWriter()
	}
	return err
}

func (s *Store) connectWriter(ctx context.Context) (err error) {
	if s.settings.ReadOnly {
		return errors.New("the database was opened for reading only")
	}
	if err := s.backend.check(ctx, s); err != nil {
		return err
	}
	conn, err := s.writers.Conn(ctx)
	if err != nil {
		return err
	}
	s.writer = s.backend.sessionOn(conn)
	s.writer.ctx, s.writer.version = s.backend.context(ctx), len(migrations)
	defer func() {
		if err != nil {
			s.dropWriter()
		}
	}()
	if err := s.backend.setUp(s.writer); err != nil {
		return err
	}
	if err := migrate(s.writer, migrations); err != nil {
		return err
	}
	marked, err := s.backend.hasMark(s.writer)
	if err != nil {
		return err
	}
	if marked {
		s.eraseDue.Store(true)
	}
	s.upToDate.Store(true)
	return nil
}

// whileBusy repeats an attempt to open the database while other processes are in
// its way. SQLite does not wait for all of the locks that opening takes.
func (s *Store) whileBusy(ctx context.Context, open func() error) error {
	const pause, patience = 5 * time.Millisecond, 10 * time.Second
	for deadline := time.Now().Add(patience); ; time.Sleep(pause) {
		err := open()
		if err == nil || !s.backend.isBusy(err) || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

func (s *Store) dropWriter() {
	if s.writer != nil {
		s.writer.close(true)
		s.writer = nil
	}
}
