package lineage

import (
	"errors"
	"slices"
)

// Erase removes the content of a run whose record was deleted, and forgets a run
// that is over. Any other is still found by its ids and hashes, since its client
// would otherwise go on as a new run, with a new budget.
func (t *Table) Erase(tenant, runID string) error {
	key := digestOf(tenant, runID)
	t.mu.Lock()
	err := t.eraseSnapshots(key)
	r := t.runs[key]
	t.mu.Unlock()
	if r == nil {
		return err
	}

	r.out.Lock()
	defer r.out.Unlock()
	t.mu.Lock()
	// The processor goes on counting a named run, whether or not we know of it.
	if r.isOver() && r.named {
		t.forget(r)
	}
	r.erasing = r.active > 0
	for _, s := range r.open {
		s.eraseContent()
	}
	t.mu.Unlock()
	return errors.Join(err, t.saveAgain(r))
}

// eraseContent also gives up the calls that were closed out, whose late results
// would begin a record again.
func (s *step) eraseContent() {
	s.lost = nil
	for i := range s.open.Calls {
		s.open.Calls[i].Arguments = ""
	}
}

// eraseSnapshots keeps the ids of a waiting run, so that the calls of its next turn
// are told from the earlier ones and are counted.
func (t *Table) eraseSnapshots(key digest) error {
	element := t.snapshots.byName[key]
	if element == nil {
		return nil
	}
	r := snapshotsIn(element)
	if r.latest != nil && len(r.latest.Finished) > 0 {
		t.forgetSnapshots(element)
		return nil
	}
	var errs []error
	if r.latest != nil {
		r.latest = r.latest.withoutContent()
		errs = append(errs, t.put(r.latest.storageKey(false), r.latest))
	}
	for i := range r.turns {
		r.turns[i] = r.turns[i].withoutContent()
		errs = append(errs, t.put(r.turns[i].storageKey(true), r.turns[i]))
	}
	return errors.Join(errs...)
}

// withoutContent returns a copy, since a Snapshot is restored outside the Table's lock.
func (s *storedSnapshot) withoutContent() *storedSnapshot {
	erased := *s
	erased.Run.Labels.User, erased.Run.Labels.Tags = "", "" // The processor has them for as long as it needs them.
	erased.Work.Calls = slices.Clone(s.Work.Calls)
	for i := range erased.Work.Calls {
		erased.Work.Calls[i].Arguments, erased.Work.Calls[i].V1Arguments = "", ""
	}
	return &erased
}
