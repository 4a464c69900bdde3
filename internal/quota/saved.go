package quota

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/runstitch/runstitch/internal/event"
)

// A Book is saved as one entry for each allowance, under
// "quota/RENEWAL/SCOPE/KEY", and one for the replica's name.
const (
	// Prefix begins every key of a Book.
	Prefix     = "quota/"
	replicaKey = Prefix + "replica"

	savedVersion = 1

	// deletesPerSave keeps the end of a period from holding up a commit.
	deletesPerSave = 2000
)

type savedAllowance struct {
	Version int     `json:"v"`
	Tenant  string  `json:"tenant,omitzero"`
	Label   string  `json:"label,omitzero"`
	Own     Amounts `json:"own,omitzero"`
	// Others lets a replica that starts while the database is down go on from what it knew.
	Others Amounts `json:"others,omitzero"`
}

// expiredKeys are the allowances of one table in a past period.
type expiredKeys struct {
	prefix string
	keys   map[key]int32
}

// Writer takes the changes to saved state.
type Writer interface {
	Put(key string, value []byte)
	Delete(key string)
}

func (t *table) savedPrefix() string {
	return Prefix + strconv.FormatInt(t.renews.Unix(), 10) + "/" + t.scopeID + "/"
}

func (k key) String() string { return strconv.FormatUint(uint64(k), 16) }

// Unsaved reports whether Save has anything to write.
func (b *Book) Unsaved() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range b.tables {
		if len(t.unsaved) > 0 {
			return true
		}
	}
	return len(b.expired) > 0
}

// Save writes what has changed. The caller must save the runs' Accounts in the
// same commit, with no Charge in between.
func (b *Book) Save(w Writer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.replicaSaved && len(b.tables) > 0 {
		w.Put(replicaKey, []byte(b.replica))
		b.replicaSaved = true
	}
	for _, t := range b.tables {
		for k, owner := range t.unsaved {
			slot := t.index[k]
			saved := savedAllowance{savedVersion, owner.Tenant, owner.Label, t.own[slot], t.othersAt(slot)}
			value, _ := json.Marshal(saved, event.JSONOptions) // Strings and numbers cannot fail.
			w.Put(t.savedPrefix()+k.String(), value)
		}
		if len(t.unsaved) > 0 {
			t.unsaved = map[key]Owner{} // Clearing would keep the memory of a burst.
		}
	}
	b.deleteExpired(w)
}

func (b *Book) deleteExpired(w Writer) {
	if len(b.expired) == 0 {
		return
	}
	past, deleted := b.expired[0], 0
	for k := range maps.Keys(past.keys) {
		if deleted == deletesPerSave {
			b.changed()
			return
		}
		w.Delete(past.prefix + k.String())
		delete(past.keys, k)
		deleted++
	}
	b.expired = b.expired[1:]
}

// Load takes in one saved entry whose key has the Prefix. The use of a quota that
// is no longer configured is kept until its period ends.
func (b *Book) Load(savedKey string, value []byte, now time.Time) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if savedKey == replicaKey {
		b.replica, b.replicaSaved = string(value), true
		return nil
	}
	cut := strings.LastIndexByte(savedKey, '/') + 1
	prefix := savedKey[:cut]
	renewal, scopeID, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(prefix, Prefix), "/"), "/")
	renews, renewalErr := strconv.ParseInt(renewal, 10, 64)
	k, keyErr := strconv.ParseUint(savedKey[cut:], 16, 64)
	if renewalErr != nil || keyErr != nil {
		return fmt.Errorf("the saved key %q is not that of an allowance", savedKey)
	}
	if renews <= now.Unix() {
		b.expire(prefix, key(k))
		return nil
	}
	t := b.tableOf(scopeID)
	if t == nil {
		t = b.addTable(strings.Clone(scopeID), time.Unix(renews, 0))
	}
	if t.renews.Unix() != renews {
		return nil // The clock was set back.
	}
	b.cursor = Cursor{} // If storage opens late, what it has of other replicas is older than what was collected.
	return t.load(key(k), value)
}

func (b *Book) expire(prefix string, k key) {
	for _, past := range b.expired {
		if past.prefix == prefix {
			past.keys[k] = 0
			return
		}
	}
	b.expired = append(b.expired, expiredKeys{strings.Clone(prefix), map[key]int32{k: 0}})
}

func (t *table) load(k key, value []byte) error {
	var saved savedAllowance
	if err := json.Unmarshal(value, &saved, event.JSONOptions); err != nil {
		return fmt.Errorf("a saved allowance of the quota %s is damaged: %w", t.scopeID, err)
	}
	if saved.Version != savedVersion {
		return fmt.Errorf("the quota %s was saved in version %d, and this release reads %d", t.scopeID, saved.Version, savedVersion)
	}
	slot := t.slot(k)
	t.own[slot] = t.own[slot].plus(saved.Own) // Storage may open only after runs have spent.
	t.setOthers(slot, saved.Others)
	t.name(k, Owner{saved.Tenant, saved.Label})
	return nil
}
