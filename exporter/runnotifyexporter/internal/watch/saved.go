package watch

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/statestore"
)

const (
	savedVersion = 1
	// restartGrace lets the processor deliver a decision that it still held at the restart.
	restartGrace = 5 * time.Second
)

// savedApproval is an approval whose message is not due yet.
type savedApproval struct {
	Version  int       `json:"version"`
	Tenant   string    `json:"tenant,omitzero"`
	Run      string    `json:"run"`
	Approval string    `json:"approval"`
	Due      time.Time `json:"due"`
	Message  *Message  `json:"message"`
}

func (k eventKey) storageKey() string {
	return fmt.Sprintf("approvals/%q/%q/%q", k.run.Tenant, k.run.ID, k.detail)
}

// Restore holds the approvals that were saved, and saves to store from then on,
// which may be nil. An entry that cannot be read is left in storage.
func (w *Watcher) Restore(store *statestore.Store, saved map[string][]byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.store = store
	var errs []error
	for key, value := range saved {
		var approval savedApproval
		err := json.Unmarshal(value, &approval, event.JSONOptions)
		switch {
		case err != nil:
			errs = append(errs, fmt.Errorf("%s: %w", key, err))
		case approval.Version != savedVersion || approval.Message == nil:
			errs = append(errs, fmt.Errorf("%s: it is not an approval of format version %d", key, savedVersion))
		case !slices.Contains(w.settings.Kinds, KindApproval):
			store.Delete(key)
		default:
			w.restoreApproval(&approval)
		}
	}
	return errors.Join(errs...)
}

// restoreApproval allows for storage that opened late, when the approval may have been
// seen again or decided.
func (w *Watcher) restoreApproval(saved *savedApproval) {
	held := &heldMessage{key: eventKey{record.Key{Tenant: saved.Tenant, ID: saved.Run}, KindApproval, saved.Approval}, message: saved.Message}
	switch {
	case w.settled.Contains(held.key):
		w.unsave(held)
	case !w.isHeld(held.key):
		w.hold(held, max(time.Until(saved.Due), restartGrace))
	}
}

// save keeps only approvals. Close sends the other held messages.
func (w *Watcher) save(held *heldMessage, due time.Time) {
	if w.store == nil || held.key.kind != KindApproval {
		return
	}
	run := held.key.run
	// A message that cannot be encoded cannot be sent either, and is logged then.
	if value, err := json.Marshal(savedApproval{savedVersion, run.Tenant, run.ID, held.key.detail, due, held.message}, event.JSONOptions); err == nil {
		w.store.Put(held.key.storageKey(), value)
	}
}

func (w *Watcher) unsave(held *heldMessage) {
	if held.key.kind == KindApproval {
		w.store.Delete(held.key.storageKey())
	}
}
