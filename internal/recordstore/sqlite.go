package recordstore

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

	"github.com/go-json-experiment/json/jsontext"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"github.com/runstitch/runstitch/internal/record"
)

const (
	// Every page of a database up to this size is checked before it is written
	// to. For a larger one that would delay the start of a short command.
	fullCheckBytes = 2 << 20

	readOptions = "mode=ro&_pragma=busy_timeout(5000)"
	// synchronous(FULL) makes each commit durable, and secure_delete overwrites
	// what is deleted. Rare checkpoints copy a page that many commits changed only once.
	// The driver's allocator rounds each cached page up to twice its size, so the cache takes 6 MiB.
	writeOptions = "mode=rw&_pragma=busy_timeout(5000)&_pragma=synchronous(FULL)&_pragma=secure_delete(ON)" +
		"&_pragma=wal_autocheckpoint(8000)&_pragma=journal_size_limit(67108864)&_pragma=cache_size(-3000)&_pragma=temp_store(MEMORY)"
)

func openSQLite(path string, settings Settings) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// Neither opens a connection yet.
	readers, readErr := sql.Open("sqlite", sqliteURI(path, readOptions))
	writers, writeErr := sql.Open("sqlite", sqliteURI(path, writeOptions))
	if err := errors.Join(readErr, writeErr); err != nil {
		return nil, err
	}
	return newStore(settings, &sqliteBackend{path: path}, readers, writers), nil
}

func sqliteURI(path, options string) string {
	// A Windows path begins with its drive.
	rooted := "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")
	return (&url.URL{Scheme: "file", Path: rooted, RawQuery: options}).String()
}

type sqliteBackend struct {
	path  string
	sweep sweep
}

func (*sqliteBackend) text(s statement) string { return s.sqlite }

// check creates the file for its owner alone. It refuses one that is damaged, newer
// or another program's.
func (b *sqliteBackend) check(ctx context.Context, s *Store) error {
	if !s.settings.ReadOnly {
		if err := createPrivate(b.path); err != nil {
			return err
		}
	}
	info, err := os.Stat(b.path)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return errors.New("it is a folder, and must be a file")
	}
	everyPage := !s.settings.ReadOnly && info.Size() <= fullCheckBytes
	err = s.withReader(ctx, func(r *session) error {
		return r.transaction(beginRead, func(r *session) error { return inspect(r, everyPage) })
	})
	switch code := sqliteCode(err); {
	case code == sqlitelib.SQLITE_READONLY_ROLLBACK:
		// A crash while the file was being set up left a journal that only a writer can undo.
		return nil
	case code&0xff == sqlitelib.SQLITE_CORRUPT, code&0xff == sqlitelib.SQLITE_NOTADB:
		err = fmt.Errorf("%w (%w)", errDamaged, err)
	}
	if err != nil {
		// The next attempt must see a file that was put in this one's place.
		s.readers.SetMaxIdleConns(0)
		s.readers.SetMaxIdleConns(maxReaders)
	}
	return err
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

var errDamaged = errors.New("it is damaged, or no SQLite database, and was left untouched: restore it from a backup, or move it away to start afresh")

func inspect(r *session, everyPage bool) error {
	var objects int
	if err := r.query(portable(`SELECT count(*) FROM sqlite_schema`), nil, []any{&objects}, nil); err != nil {
		return err
	}
	version, err := schemaVersion(r, len(migrations))
	if err != nil {
		return err
	}
	if version == 0 && objects > 0 {
		return errors.New("it is another program's database and was left untouched: choose another file")
	}
	verdict := "ok"
	if everyPage {
		err = pragma(r, "quick_check(1)", &verdict)
	}
	if verdict != "ok" {
		return fmt.Errorf("%w (%s)", errDamaged, strings.Join(strings.Fields(verdict), " "))
	}
	return err
}

func pragma(s *session, name string, into ...any) error {
	return s.query(portable("PRAGMA "+name), nil, into, nil)
}

func sqliteCode(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code()
	}
	return sqlitelib.SQLITE_OK
}

func (*sqliteBackend) setUp(w *session) error {
	var mode string
	if err := pragma(w, "journal_mode", &mode); err != nil || mode == "wal" {
		return err
	}
	// A file can shrink only if that is asked for before anything is in it.
	return w.script(`PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL`)
}

func (*sqliteBackend) isBusy(err error) bool {
	code := sqliteCode(err)
	return code&0xff == sqlitelib.SQLITE_BUSY || code == sqlitelib.SQLITE_READONLY_RECOVERY || code == sqlitelib.SQLITE_PROTOCOL
}

func (b *sqliteBackend) sessionOn(conn *sql.Conn) *session {
	return &session{backend: b, conn: conn, prepared: map[string]*sql.Stmt{}}
}

// context drops cancellation, for which the driver starts a goroutine with each
// statement. The busy timeout bounds the only wait.
func (*sqliteBackend) context(ctx context.Context) context.Context { return context.WithoutCancel(ctx) }

func (*sqliteBackend) batches(all rows, run func(args []any) error) error {
	for _, row := range all {
		if err := run(row); err != nil {
			return err
		}
	}
	return nil
}

// keys gives one JSON object, with a tenant for each id. An id may stand in it twice.
func (*sqliteBackend) keys(keys []record.Key) []any {
	object := append(make([]byte, 0, 48*len(keys)), '{')
	for i, key := range keys {
		if i > 0 {
			object = append(object, ',')
		}
		// The only error is for broken UTF-8, which no stored key has.
		object, _ = jsontext.AppendQuote(object, key.ID)
		object, _ = jsontext.AppendQuote(append(object, ':'), key.Tenant)
	}
	return []any{string(append(object, '}'))}
}

// lock has nothing to do: a write holds the whole database.
func (*sqliteBackend) lock(*session, []record.Key) error { return nil }

func (*sqliteBackend) allocate(w *session, n int) ([]int64, error) {
	var last int64
	err := w.query(selectLastNum, nil, []any{&last}, nil)
	numbers := make([]int64, n)
	for i := range numbers {
		numbers[i] = last + 1 + int64(i)
	}
	return numbers, err
}
