package recordstore

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/runstitch/runstitch/internal/record"
)

const (
	connectTimeout = 5 * time.Second

	// Advisory locks are a scarce resource of the server, so runs share them.
	lockSpace = 0x52756e73
	runLocks  = 2048
	// schemaLock is the lock after those for runs.
	schemaLock = runLocks
)

// transactionSettings last for one transaction and leave the connection as it
// was, so a pooler may hand it to another client.
//
// Every statement is written for one index. The planner settings keep it there
// when statistics lag behind a table that grows fast. The timeout frees the locks
// of a collector that vanished in the middle of a write.
const transactionSettings = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_hashjoin', 'off', true),
	set_config('enable_mergejoin', 'off', true), set_config('jit', 'off', true),
	set_config('idle_in_transaction_session_timeout', '1min', true),
	set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)`

// CheckDSN reports a connection string that cannot be read, without quoting it.
func CheckDSN(dsn string) error {
	_, err := parseDSN(dsn)
	return err
}

func parseDSN(dsn string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(dsn)
	if failure, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		// The driver's own masking can miss a password in a malformed string.
		failure.ConnString = "…"
		if strings.Contains(failure.Error(), "failed to parse as") {
			return nil, errors.New("must be a PostgreSQL connection string such as postgres://USER:PASSWORD@HOST/DATABASE, with special characters percent-encoded")
		}
	}
	return config, err
}

func openPostgres(dsn string, settings Settings) (*Store, error) {
	config, err := parseDSN(dsn)
	if err != nil {
		return nil, err
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	return newStore(settings, postgresBackend{}, stdlib.OpenDB(*config), stdlib.OpenDB(*config)), nil
}

type postgresBackend struct{}

func (postgresBackend) text(s statement) string { return s.postgres }

func (postgresBackend) check(context.Context, *Store) error { return nil }

func (postgresBackend) setUp(*session) error { return nil }

func (postgresBackend) isBusy(error) bool { return false }

func (b postgresBackend) sessionOn(conn *sql.Conn) *session { return &session{backend: b, conn: conn} }

func (postgresBackend) context(ctx context.Context) context.Context { return ctx }

func (postgresBackend) batches(all rows, run func(args []any) error) error {
	if len(all) == 0 {
		return nil
	}
	arrays := make([]any, len(all[0]))
	for i, value := range all[0] {
		switch value.(type) {
		case string:
			arrays[i] = columnOf[string](all, i)
		case []byte:
			arrays[i] = columnOf[[]byte](all, i)
		default:
			arrays[i] = columnOf[int64](all, i)
		}
	}
	return run(arrays)
}

func columnOf[T any](all rows, column int) []T {
	values := make([]T, len(all))
	for i, row := range all {
		values[i] = row[column].(T)
	}
	return values
}

func (postgresBackend) keys(keys []record.Key) []any {
	return []any{convert(keys, func(k record.Key) string { return k.ID }), convert(keys, func(k record.Key) string { return k.Tenant })}
}

// lock takes its locks in order, so that two writers cannot deadlock.
func (postgresBackend) lock(w *session, keys []record.Key) error {
	var locks []int64
	for _, key := range keys {
		locks = append(locks, hash(key.Tenant, key.ID)&(runLocks-1))
	}
	if len(keys) == 0 {
		locks = append(locks, schemaLock)
	}
	slices.Sort(locks)
	return w.exec(statement{postgres: `SELECT count(pg_advisory_xact_lock($1::int, n)) FROM unnest($2::int[]) n`}, lockSpace, slices.Compact(locks))
}

func (postgresBackend) allocate(w *session, n int) ([]int64, error) {
	return w.numbers(statement{postgres: `SELECT nextval('runstitch_runs_num_seq') FROM generate_series(1, $1::int)`}, n)
}

func (postgresBackend) markDeletion(*session) error { return nil }

func (postgresBackend) hasMark(*session) (bool, error) { return false, nil }

// erase leaves deleted rows to the server's vacuum.
func (postgresBackend) erase(context.Context, *Store, bool, time.Time) (bool, error) {
	return false, nil
}
