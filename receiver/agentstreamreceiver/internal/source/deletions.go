package source

import (
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/runstitch/runstitch/internal/control"
)

const maxDeletions = 10_000

// Deletions remembers when the records of runs were deleted, so that a turn which was
// open then saves no content afterwards. The zero value is ready, and it is safe for
// concurrent use.
type Deletions struct {
	mu     sync.Mutex
	newest *lru.LRU[control.RunKey, time.Time]
}

// Add notes that a run's record was deleted.
func (d *Deletions) Add(run control.RunKey, now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.newest == nil {
		d.newest, _ = lru.NewLRU[control.RunKey, time.Time](maxDeletions, nil) // It fails only for a size below 1.
	}
	d.newest.Add(run, now)
}

func (d *Deletions) since(run control.RunKey, start time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.newest == nil {
		return false
	}
	deletedAt, deleted := d.newest.Get(run)
	return deleted && !deletedAt.Before(start)
}
