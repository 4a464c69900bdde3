package store

import (
	"fmt"
	"io/fs"
)

// migrations[n] takes the schema from version n to n+1. A change to the JSON in
// chunks or heads that an older version would misread needs one too. Times are
// Unix nanoseconds.
var migrations = [][]string{{
	`CREATE TABLE runstitch_runs (
		num INTEGER PRIMARY KEY, id TEXT NOT NULL, tenant TEXT NOT NULL, started INTEGER NOT NULL,
		stage INTEGER NOT NULL, patience INTEGER NOT NULL, spans INTEGER NOT NULL, due INTEGER, head BLOB)`,
	`CREATE UNIQUE INDEX runstitch_runs_id ON runstitch_runs (id, tenant)`,
	`CREATE INDEX runstitch_runs_due ON runstitch_runs (due) WHERE due IS NOT NULL`,

	`CREATE TABLE runstitch_chunks (run INTEGER NOT NULL, digest INTEGER NOT NULL, received INTEGER NOT NULL, spans BLOB NOT NULL)`,
	`CREATE UNIQUE INDEX runstitch_chunks_run ON runstitch_chunks (run, digest)`,

	`CREATE TABLE runstitch_terms (
		term INTEGER NOT NULL, started INTEGER NOT NULL, run INTEGER NOT NULL,
		PRIMARY KEY (term, started, run)) WITHOUT ROWID`,

	`CREATE TABLE runstitch_state_totals (
		scope TEXT NOT NULL, grain INTEGER NOT NULL, bucket INTEGER NOT NULL, name TEXT NOT NULL, runs INTEGER NOT NULL,
		PRIMARY KEY (scope, grain, bucket, name)) WITHOUT ROWID`,
	`CREATE TABLE runstitch_tool_totals (
		scope TEXT NOT NULL, grain INTEGER NOT NULL, bucket INTEGER NOT NULL, name TEXT NOT NULL,
		succeeded INTEGER NOT NULL, failed INTEGER NOT NULL, returned INTEGER NOT NULL, denied INTEGER NOT NULL,
		not_run INTEGER NOT NULL, unknown INTEGER NOT NULL, timed INTEGER NOT NULL, duration_ms INTEGER NOT NULL,
		PRIMARY KEY (scope, grain, bucket, name)) WITHOUT ROWID`,

	`CREATE TABLE runstitch_live (shard INTEGER NOT NULL, collector INTEGER NOT NULL, expires INTEGER NOT NULL, runs BLOB NOT NULL)`,
	`CREATE UNIQUE INDEX runstitch_live_shard ON runstitch_live (shard, collector)`,
}}

// schemaVersion is 0 for a database without our tables.
func schemaVersion(s *session, newest int) (version int, err error) {
	if exists, err := s.backend.hasSchema(s); err != nil || !exists {
		return 0, err
	}
	if err := s.query(`SELECT version FROM runstitch_schema`, nil, []any{&version}, nil); err != nil {
		return 0, err
	}
	if version > newest {
		return 0, fmt.Errorf("it was written by a newer Runstitch (schema version %d, and this one knows up to %d) and was left untouched: upgrade Runstitch", version, newest)
	}
	return version, nil
}

func checkReadable(s *session) error {
	switch version, err := schemaVersion(s, len(migrations)); {
	case err != nil:
		return err
	case version == 0:
		return fmt.Errorf("it holds no records yet: %w", fs.ErrNotExist)
	case version < len(migrations):
		return fmt.Errorf("it has the older schema version %d: start the collector once to bring it up to date", version)
	}
	return nil
}

// migrate applies all the steps that the database lacks, or none.
func migrate(s *session, steps [][]string) error {
	if version, err := schemaVersion(s, len(steps)); err != nil || version == len(steps) {
		return err
	}
	return s.transaction(func(s *session) error {
		if err := s.backend.lock(s, nil); err != nil {
			return err
		}
		// Another collector may have got here first.
		version, err := schemaVersion(s, len(steps))
		if err != nil {
			return err
		}
		if version == 0 {
			if err := s.script(`CREATE TABLE runstitch_schema (version INTEGER NOT NULL)`, `INSERT INTO runstitch_schema VALUES (0)`); err != nil {
				return fmt.Errorf("creating the schema: %w", err)
			}
		}
		for ; version < len(steps); version++ {
			if err := s.script(steps[version]...); err != nil {
				return fmt.Errorf("migrating to schema version %d: %w", version+1, err)
			}
		}
		return s.exec(`UPDATE runstitch_schema SET version = ?`, version)
	})
}

// script runs statements that are not worth keeping prepared.
func (s *session) script(statements ...string) error {
	for _, statement := range statements {
		if _, err := s.conn.ExecContext(s.ctx, s.backend.rewrite(statement)); err != nil {
			return err
		}
	}
	return nil
}
