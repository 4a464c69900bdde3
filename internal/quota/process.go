package quota

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

// books are those of the running processors. The run_record exporter finds them
// here, so that it can show and share them with no further config.
var books struct {
	mu      sync.Mutex
	running []*Book
}

// Register lists a Book among Books until unregister is called.
func Register(book *Book) (unregister func()) {
	books.mu.Lock()
	defer books.mu.Unlock()
	books.running = append(books.running, book)
	return func() {
		books.mu.Lock()
		defer books.mu.Unlock()
		books.running = slices.DeleteFunc(books.running, func(other *Book) bool { return other == book })
	}
}

// Books returns the Books of this process that have quotas.
func Books() []*Book {
	books.mu.Lock()
	defer books.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(books.running), func(book *Book) bool { return len(book.Quotas()) == 0 })
}

// fleets counts the exporters of this process that share its Books with other replicas.
var fleets atomic.Int64

// JoinFleet says that Books are shared until leave is called.
func JoinFleet() (leave func()) {
	fleets.Add(1)
	return func() { fleets.Add(-1) }
}

// SharedPer reports whether this process shares a quota of that kind with other replicas.
func SharedPer(per Per) bool {
	return fleets.Load() > 0 && slices.ContainsFunc(Books(), func(book *Book) bool {
		return slices.ContainsFunc(book.Quotas(), func(quota Quota) bool { return quota.Per == per })
	})
}

// ErrNoCredentialKey refuses a receiver of a fleet that shares a quota per credential. With
// a key of its own, each replica would count a credential apart and give it a whole allowance.
var ErrNoCredentialKey = errors.New("`credential::key` must be set, to the same secret on all replicas, since a quota per credential is shared through PostgreSQL")
