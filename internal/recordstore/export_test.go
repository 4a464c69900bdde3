package recordstore

import (
	"context"
	"slices"
	"strings"
)

// MigrateFurther plays a later version, whose schema has one more step.
func (s *Store) MigrateFurther(ctx context.Context, statements ...string) error {
	step := func(w *session) error { return w.script(strings.Join(statements, ";")) }
	return s.withWriter(ctx, func(w *session) error { return migrate(w, append(slices.Clip(migrations), step)) })
}

// SettingsOfTheWriter counts the settings that were changed for the whole of its PostgreSQL connection.
func (s *Store) SettingsOfTheWriter(ctx context.Context) (changed int, err error) {
	err = s.withWriter(ctx, func(w *session) error {
		return w.query(portable(`SELECT count(*) FROM pg_settings WHERE source = 'session'`), nil, []any{&changed}, nil)
	})
	return changed, err
}
