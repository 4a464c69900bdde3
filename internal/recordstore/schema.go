package recordstore

import (
	"embed"
	"fmt"
	"io/fs"
)

//go:embed schema
var schemaFiles embed.FS

// migration takes the schema one version further, within a transaction. It must be
// quick however many runs there are. What has to be done to each run is done when
// that run is read (version1.go), or a segment at a time by Pack.
type migration func(w *session) error

// migrations[n] takes the schema from version n to n+1. A change to the stored
// forms that an older version would misread needs one too.
var migrations = []migration{
	scripts("1"),
	func(w *session) error {
		if err := scripts("2")(w); err != nil {
			return err
		}
		segments, err := segmentsOfVersion1(w)
		if err != nil || len(segments) == 0 {
			return err
		}
		// That version left what it deleted in the file.
		if err := w.backend.markDeletion(w); err != nil {
			return err
		}
		return invalidateSegments(w, segments)
	},
}

func scripts(version string) migration {
	return func(w *session) error {
		name := w.backend.text(statement{sqlite: version + ".sqlite.sql", postgres: version + ".postgres.sql"})
		script, err := schemaFiles.ReadFile("schema/" + name)
		if err != nil {
			return err
		}
		return w.script(string(script))
	}
}

var (
	countSchemaTables = statement{
		sqlite:   `SELECT count(*) FROM sqlite_schema WHERE name = 'runstitch_schema'`,
		postgres: `SELECT count(*) FROM pg_tables WHERE tablename = 'runstitch_schema' AND schemaname = ANY (current_schemas(false))`,
	}
	selectVersion = portable(`SELECT version FROM runstitch_schema`)
	updateVersion = portable(`UPDATE runstitch_schema SET version = $1`)
)

// schemaVersion is 0 for a database without our tables.
func schemaVersion(s *session, newest int) (version int, err error) {
	var tables int
	if err := s.query(countSchemaTables, nil, []any{&tables}, nil); err != nil || tables == 0 {
		return 0, err
	}
	if err := s.query(selectVersion, nil, []any{&version}, nil); err != nil {
		return 0, err
	}
	if version > newest {
		return 0, fmt.Errorf("it was written by a newer Runstitch (schema version %d, and this one knows up to %d) and was left untouched: upgrade Runstitch", version, newest)
	}
	return version, nil
}

func readableVersion(r *session) (int, error) {
	version, err := schemaVersion(r, len(migrations))
	if err == nil && version == 0 {
		err = fmt.Errorf("it holds no records yet: %w", fs.ErrNotExist)
	}
	return version, err
}

// migrate applies all the steps that the database lacks, or none.
func migrate(w *session, steps []migration) error {
	if from, err := schemaVersion(w, len(steps)); err != nil || from == len(steps) {
		return err
	}
	return w.transaction(beginWrite, func(w *session) error {
		if err := w.backend.lock(w, nil); err != nil {
			return err
		}
		// Another collector may have got here first.
		from, err := schemaVersion(w, len(steps))
		if err != nil || from == len(steps) {
			return err
		}
		for version := from; version < len(steps); version++ {
			if err := steps[version](w); err != nil {
				return fmt.Errorf("migrating to schema version %d: %w", version+1, err)
			}
		}
		return w.exec(updateVersion, len(steps))
	})
}
