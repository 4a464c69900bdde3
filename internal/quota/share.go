package quota

import (
	"context"
	"time"
)

// Row is the use of one allowance, as replicas tell each other of it.
type Row struct {
	ScopeID string
	Renews  time.Time
	Key     uint64
	// Owner is empty if the replica no longer has the name in memory.
	Owner Owner
	Used  Amounts
}

// Exchange is where the replicas of a fleet meet. Each replica writes only its own
// rows, and whole amounts in place of changes, so a repeated write is harmless.
type Exchange interface {
	// Publish replaces the replica's own use of some allowances.
	Publish(ctx context.Context, replica string, rows []Row) error
	// Collect passes on the sum of the other replicas' use, for each allowance that
	// one of them has published since the cursor. It moves the cursor past those.
	Collect(ctx context.Context, replica string, cursor Cursor, take func([]Row)) error
}

// Cursor has, for each other replica, the number of its last write that was collected.
type Cursor map[string]int64

// rowsPerPublish bounds one write, and the time for which the Book is locked.
const rowsPerPublish = 2000

// Share tells the other replicas what this one has charged, and learns what they
// have. After an error the Book goes on from what it knows, and the next Share
// catches up. Calls may overlap, as when two exporters share one Book during a reload.
func (b *Book) Share(ctx context.Context, exchange Exchange, now time.Time) error {
	b.sharing.Lock()
	defer b.sharing.Unlock()
	for {
		replica, cursor, rows := b.takeUnshared(now)
		if len(rows) > 0 {
			if err := exchange.Publish(ctx, replica, rows); err != nil {
				b.returnUnshared(rows)
				return err
			}
		}
		if len(rows) < rowsPerPublish {
			return exchange.Collect(ctx, replica, cursor, b.merge)
		}
	}
}

func (b *Book) takeUnshared(now time.Time) (replica string, cursor Cursor, rows []Row) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.renew(now)
	for _, t := range b.tables {
		if t.unshared == nil {
			// It is not known what was published before a restart.
			t.unshared = map[key]Owner{}
			for k, slot := range t.index {
				if t.own[slot] != (Amounts{}) {
					t.unshared[k] = t.names[k]
				}
			}
		}
		for k, owner := range t.unshared {
			if len(rows) == rowsPerPublish {
				break
			}
			rows = append(rows, Row{t.scopeID, t.renews, uint64(k), owner, t.own[t.index[k]]})
			delete(t.unshared, k)
		}
	}
	return b.replica, b.cursor, rows
}

func (b *Book) returnUnshared(rows []Row) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, row := range rows {
		if t := b.tableOf(row.ScopeID); t != nil && t.renews.Equal(row.Renews) {
			t.unshared[key(row.Key)] = row.Owner
		}
	}
}

// merge takes in what the other replicas have used.
func (b *Book) merge(rows []Row) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, row := range rows {
		t, k := b.tableOf(row.ScopeID), key(row.Key)
		// A row of the next period comes from a replica whose clock is ahead. It is
		// collected again once this one has renewed too.
		if t == nil || !row.Renews.Equal(t.renews) {
			continue
		}
		if _, known := t.index[k]; !known && len(t.own) >= t.capacity && k != overflowKey {
			continue
		}
		if slot := t.slot(k); t.othersAt(slot) != row.Used {
			t.setOthers(slot, row.Used.bounded())
			t.unsaved[k] = row.Owner
			t.name(k, row.Owner)
			b.changed()
		}
	}
}
