package store

import (
	"context"
	"slices"
)

// MigrateFurther plays a later version, whose schema has one more step.
func (s *Store) MigrateFurther(ctx context.Context, step ...string) error {
	return s.withWriter(ctx, func(w *session) error { return migrate(w, append(slices.Clip(migrations), step)) })
}
