package statestore

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"
)

// The pause between two attempts to open the storage doubles up to the longest.
const firstRetryDelay, longestRetryDelay = time.Second, 10 * time.Second

// Retry has a Store that Open could not read try again, until that works. Load is then
// called for each entry, and after that takeUp, which must merge what was loaded with
// what the component has gathered since. Only then are the kept writes committed. If
// takeUp returns an error, the storage is left as it is for good.
//
// Retry may be called once. It does nothing to a Store that is open.
func (s *Store) Retry(takeUp func() error) {
	if s != nil && !s.Opened() {
		s.retry <- takeUp
	}
}

// Opened reports whether there is storage, and what it holds has been read.
func (s *Store) Opened() bool { return s != nil && s.opened.Load() }

// FirstNumber returns a number from which a Prefix may count without meeting a saved key
// that has not been read.
func (s *Store) FirstNumber() uint64 {
	if s == nil || s.Opened() {
		return 0
	}
	return uint64(time.Now().UnixNano()) //nolint:gosec // It is positive.
}

// retrying is the writer's state between Retry and an attempt that works.
type retrying struct {
	takeUp func() error
	delay  time.Duration
	// due is nil unless there is to be another attempt.
	due <-chan time.Time
}

func (r *retrying) planAttempt() {
	r.delay = min(max(2*r.delay, firstRetryDelay), longestRetryDelay)
	r.due = time.After(r.delay)
}

// reopen makes one attempt.
func (s *Store) reopen(r *retrying) {
	if s.open(context.Background()) != nil {
		r.planAttempt()
		return
	}
	r.due = nil
	// From here on, a deletion may be that of a key that was loaded.
	s.opened.Store(true)
	if err := r.takeUp(); err != nil {
		s.opened.Store(false)
		_ = s.closeClient() // Nothing was written.
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
		s.settings.Logger.Error("The saved state cannot be used", zap.Error(err))
		s.mu.Lock()
		s.err = err
		s.mu.Unlock()
	}
}

// holdBack stands for a commit while the storage is not open.
func (s *Store) holdBack() error {
	if len(s.appended) > 2*s.prunedAt {
		s.appended = lastWrites(s.appended)
		s.prunedAt = len(s.appended)
	}
	return s.Err()
}
