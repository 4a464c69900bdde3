package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/runstitch/runstitch/internal/record"
)

const (
	postgresReaders = 4
	connectTimeout  = 5 * time.Second

	// Advisory locks are a scarce resource of the server, so runs share them.
	lockSpace = 0x52756e73
	runLocks  = 2048
	// schemaLock is the lock after those for runs.
	schemaLock = runLocks
)

// Every statement is written for one index. The planner settings keep it there
// when statistics lag behind a table that grows fast. The timeout frees the locks
// of a collector that vanished in the middle of a write.
const sessionSetup = `SET enable_seqscan = off; SET enable_sort = off; SET jit = off;
	SET idle_in_transaction_session_timeout = '1min'; SET default_transaction_isolation = 'read committed';
	SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`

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

// OpenPostgres returns a store that has not connected yet: call Prepare.
func OpenPostgres(dsn string, settings Settings) (*Store, error) {
	config, err := parseDSN(dsn)
	if err != nil {
		return nil, err
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	setup := stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sessionSetup)
		return err
	})
	readers := stdlib.OpenDB(*config, setup)
	readers.SetMaxOpenConns(postgresReaders)
	readers.SetMaxIdleConns(postgresReaders)
	return newStore(settings, postgresBackend{}, readers, stdlib.OpenDB(*config, setup)), nil
}

// connectError tells a server that is away, starting or full from one that refuses us.
func connectError(err error) error {
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); !connecting {
		return err
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && !strings.HasPrefix(refusal.Code, "57") && !strings.HasPrefix(refusal.Code, "53") {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}

type postgresBackend struct{}

var postgresTypes = strings.NewReplacer(
	"INTEGER PRIMARY KEY", "BIGSERIAL PRIMARY KEY", "INTEGER", "BIGINT", "BLOB", "BYTEA", "TEXT", `TEXT COLLATE "C"`, " WITHOUT ROWID", "",
)

func (postgresBackend) rewrite(statement string) string {
	var numbered strings.Builder
	for i, part := range strings.Split(postgresTypes.Replace(statement), "?") {
		if i > 0 {
			numbered.WriteString("$" + strconv.Itoa(i))
		}
		numbered.WriteString(part)
	}
	return numbered.String()
}

func (postgresBackend) begin(s *session) error { return s.exec("BEGIN") }

// lock takes its locks in order, so that two writers cannot deadlock.
func (postgresBackend) lock(s *session, keys []record.Key) error {
	var locks []int64
	for _, key := range keys {
		locks = append(locks, hash(key.Tenant, key.ID)&(runLocks-1))
	}
	if len(keys) == 0 {
		locks = append(locks, schemaLock)
	}
	slices.Sort(locks)
	return s.exec(`SELECT count(pg_advisory_xact_lock(?, n)) FROM unnest(?::int[]) n`, lockSpace, slices.Compact(locks))
}

func (postgresBackend) allocate(s *session, n int) (numbers []int64, err error) {
	var number int64
	err = s.query(`SELECT nextval('runstitch_runs_num_seq') FROM generate_series(1, ?::int)`, []any{n}, []any{&number}, func() error {
		numbers = append(numbers, number)
		return nil
	})
	return numbers, err
}

func (postgresBackend) hasSchema(s *session) (exists bool, err error) {
	err = s.query(`SELECT count(*) > 0 FROM pg_tables WHERE tablename = 'runstitch_schema' AND schemaname = ANY (current_schemas(false))`, nil, []any{&exists}, nil)
	return exists, err
}

func (postgresBackend) context(ctx context.Context) context.Context { return ctx }
