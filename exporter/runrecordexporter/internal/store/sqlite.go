package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"github.com/runstitch/runstitch/internal/record"
)

const (
	sqliteReaders = 4
	// Every page of a database up to this size is checked before it is written
	// to. That would hold up the start too long for a larger one.
	fullCheckBytes = 256 << 20

	readOnly = "mode=ro&_pragma=busy_timeout(5000)"
	// synchronous(FULL) makes each commit durable. Rare checkpoints copy a page
	// that many commits changed only once.
	readWrite = "mode=rw&_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)" +
		"&_pragma=wal_autocheckpoint(8000)&_pragma=journal_size_limit(67108864)&_pragma=cache_size(-16000)&_pragma=temp_store(MEMORY)"
)

// OpenSQLite opens the database in a file, which it creates for its owner alone.
// One that is damaged, newer or another program's is refused and left untouched.
func OpenSQLite(ctx context.Context, path string, settings Settings) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if !settings.ReadOnly {
		if err := createPrivate(path); err != nil {
			return nil, err
		}
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, errors.New("it is a folder, and must be a file")
	}
	// Neither opens a connection yet.
	readers, readErr := sql.Open("sqlite", sqliteURI(path, readOnly))
	writers, writeErr := sql.Open("sqlite", sqliteURI(path, readWrite))
	if err := errors.Join(readErr, writeErr); err != nil {
		return nil, err
	}
	readers.SetMaxOpenConns(sqliteReaders)
	readers.SetMaxIdleConns(sqliteReaders)
	s := newStore(settings, sqliteBackend{}, readers, writers)
	if err = inspect(s.read(ctx), !settings.ReadOnly && info.Size() <= fullCheckBytes); err == nil {
		err = s.Prepare(ctx)
	}
	if err != nil {
		return nil, errors.Join(explainDamage(err), s.Close())
	}
	return s, nil
}

// createPrivate relies on SQLite to give its side files the mode of this one.
func createPrivate(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}

func sqliteURI(path, options string) string {
	// A Windows path begins with its drive.
	rooted := "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")
	return (&url.URL{Scheme: "file", Path: rooted, RawQuery: options}).String()
}

var errDamaged = errors.New("it is damaged, or no SQLite database, and was left untouched: restore it from a backup, or move it away to start afresh")

// inspect only reads.
func inspect(s *session, everyPage bool) error {
	var objects int
	if err := s.query(`SELECT count(*) FROM sqlite_schema`, nil, []any{&objects}, nil); err != nil {
		// A crash while the file was being set up left a journal that only a writer can undo.
		if failure, ok := errors.AsType[*sqlite.Error](err); ok && failure.Code() == sqlitelib.SQLITE_READONLY_ROLLBACK {
			return nil
		}
		return err
	}
	version, err := schemaVersion(s, len(migrations))
	if err != nil {
		return err
	}
	if version == 0 && objects > 0 {
		return errors.New("it is another program's database and was left untouched: choose another file")
	}
	verdict := "ok"
	if everyPage {
		err = s.query(`PRAGMA quick_check(1)`, nil, []any{&verdict}, nil)
	}
	if verdict != "ok" {
		return fmt.Errorf("%w (%s)", errDamaged, strings.Join(strings.Fields(verdict), " "))
	}
	return err
}

func explainDamage(err error) error {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		if code := failure.Code() & 0xff; code == sqlitelib.SQLITE_CORRUPT || code == sqlitelib.SQLITE_NOTADB {
			return fmt.Errorf("%w (%w)", errDamaged, err)
		}
	}
	return err
}

type sqliteBackend struct{}

func (sqliteBackend) rewrite(statement string) string { return statement }

func (sqliteBackend) begin(s *session) error { return s.exec("BEGIN IMMEDIATE") }

// lock has nothing to do: a write holds the whole database.
func (sqliteBackend) lock(*session, []record.Key) error { return nil }

func (sqliteBackend) allocate(s *session, n int) ([]int64, error) {
	var last int64
	err := s.query(`SELECT coalesce(max(num), 0) FROM runstitch_runs`, nil, []any{&last}, nil)
	numbers := make([]int64, n)
	for i := range numbers {
		numbers[i] = last + 1 + int64(i)
	}
	return numbers, err
}

func (sqliteBackend) hasSchema(s *session) (exists bool, err error) {
	err = s.query(`SELECT count(*) > 0 FROM sqlite_schema WHERE name = 'runstitch_schema'`, nil, []any{&exists}, nil)
	return exists, err
}

// context drops cancellation, for which the driver starts a goroutine with each
// statement. The busy timeout bounds the only wait.
func (sqliteBackend) context(ctx context.Context) context.Context { return context.WithoutCancel(ctx) }
