package runrecordexporter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/jonboulle/clockwork"

	"github.com/runstitch/runstitch/exporter/runrecordexporter/internal/live"
	"github.com/runstitch/runstitch/exporter/runrecordexporter/internal/store"
	"github.com/runstitch/runstitch/internal/record"
)

// DatabaseFile is the name of the SQLite database in a data folder.
const DatabaseFile = "runs.db"

// DefaultDataDir returns Runstitch's place in the user's data folder.
func DefaultDataDir() (string, error) {
	var (
		base string
		err  error
	)
	switch xdg := os.Getenv("XDG_DATA_HOME"); {
	case filepath.IsAbs(xdg):
		base = xdg
	case runtime.GOOS == "windows":
		base, err = os.UserCacheDir() // %LocalAppData%, which does not roam.
	case runtime.GOOS == "darwin":
		base, err = os.UserConfigDir() // ~/Library/Application Support
	default:
		base, err = os.UserHomeDir()
		base = filepath.Join(base, ".local", "share")
	}
	if err != nil {
		return "", fmt.Errorf("finding the user's data folder: %w", err)
	}
	return filepath.Join(base, "runstitch"), nil
}

// open returns a store together with store.ErrUnreachable if that is all that is wrong.
func (c StoreConfig) open(ctx context.Context, settings store.Settings) (*store.Store, error) {
	if c.Postgres.DSN != "" {
		records, err := store.OpenPostgres(string(c.Postgres.DSN), settings)
		if err == nil {
			if err = records.Prepare(ctx); err == nil {
				return records, nil
			}
			if settings.ReadOnly || !errors.Is(err, store.ErrUnreachable) {
				records, err = nil, errors.Join(err, records.Close())
			}
		}
		return records, fmt.Errorf("opening the PostgreSQL database: %w", err)
	}
	path := c.SQLite.Path
	if path == "" {
		dir, err := DefaultDataDir()
		if err != nil {
			return nil, fmt.Errorf("%w: set `sqlite::path`", err)
		}
		path = filepath.Join(dir, DatabaseFile)
	}
	records, err := store.OpenSQLite(ctx, path, settings)
	if err != nil {
		return nil, fmt.Errorf("opening the database %s: %w", path, err)
	}
	return records, nil
}

// Reader reads records straight from the database, also while collectors write to it.
type Reader struct {
	record.Reader
	store *store.Store
}

// OpenReader opens a database for reading. The error wraps fs.ErrNotExist if no
// collector has created it yet.
func OpenReader(ctx context.Context, config StoreConfig) (*Reader, error) {
	clock := clockwork.NewRealClock()
	records, err := config.open(ctx, store.Settings{Clock: clock, ReadOnly: true})
	if err != nil {
		return nil, err
	}
	return &Reader{Reader: live.NewView(records, clock), store: records}, nil
}

// Close closes the database.
func (r *Reader) Close() error { return r.store.Close() }
