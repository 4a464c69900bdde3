package registry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/runstitch/runstitch/internal/statestore"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/snapshot"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/stats"
)

// Stored is the saved state of the whole processor.
type Stored struct {
	// Values has every saved value by its key.
	Values map[string][]byte
	// V1 has the entries that version 1 saved.
	V1 []*snapshot.V1Entry
	// FirstNumber is above those of any entries that could not be read yet.
	FirstNumber uint64
}

// Load takes up the saved entries, within a call, and has the Registry save its
// state from then on. It migrates those entries of version 1 for which isOurs
// returns true. What is damaged is counted and deleted.
//
// If the storage opens late, Load is called again. A saved entry whose key is in use by
// then is counted and deleted too.
func (r *Registry[S]) Load(stored Stored, isOurs func(*snapshot.V1Entry) bool, readV1 func(S, *snapshot.V1Reader)) {
	if r.saver == nil {
		r.saver = &saver[S]{prefix: statestore.Prefix(r.settings.Prefix), lastNumber: stored.FirstNumber}
	}
	// loaded has the heads before each entry's newest.
	loaded := map[*Entry[S]][][]byte{}
	for number, pieces := range r.groupPieces(stored.Values) {
		if e, earlier := r.loadEntry(number, pieces); e != nil {
			loaded[e] = earlier
		}
	}
	for _, old := range stored.V1 {
		key := Key{Tenant: old.Tenant, RunID: old.RunID, TraceID: old.TraceID}
		if !isOurs(old) || r.entries[key] != nil {
			continue
		}
		e := r.Create(key)
		e.Heard = old.Heard
		r.saver.markChanged(e)
		if old.Decode(func(record *snapshot.V1Reader) { readV1(e.state, record) }) != nil {
			r.settings.Stats.Drop(stats.CauseUnreadableState)
			r.Forget(e)
		} else {
			loaded[e] = nil
		}
	}
	byAge := func(a, b *Entry[S]) int { return cmp.Compare(a.Heard, b.Heard) }
	for _, e := range slices.SortedFunc(maps.Keys(loaded), byAge) {
		if e.Packed() {
			err := e.packed.DecodeAfter(loaded[e], func(c *snapshot.Codec) {
				e.state = r.settings.New(e)
				e.codeState(c)
			})
			e.packed = snapshot.Snapshot{}
			if err != nil {
				r.settings.Stats.Drop(stats.CauseUnreadableState)
				r.Forget(e)
				continue
			}
		}
		e.state.Restore()
		if e.state.Phase() == PhaseOpen {
			e.Heard = r.now // Its sender could not reach us while we were down.
		}
		r.file(e)
	}
}

// pieces are the saved values of one entry.
type pieces struct {
	snapshot.Snapshot
	additions statestore.Series
}

// groupPieces returns the values under our prefix, by the number of their entry.
func (r *Registry[S]) groupPieces(values map[string][]byte) map[uint64]pieces {
	grouped := map[uint64]pieces{}
	for key, value := range values {
		name, ours := strings.CutPrefix(key, r.settings.Prefix)
		name, pageName, isPage := strings.Cut(name, "/")
		name, entryName, isAddition := strings.Cut(name, "+")
		first, firstErr := strconv.ParseUint(name, 16, 64)
		number, err := strconv.ParseUint(cmp.Or(entryName, name), 16, 64)
		if !ours || cmp.Or(firstErr, err) != nil {
			continue
		}
		r.saver.lastNumber = max(r.saver.lastNumber, first)
		group, page := grouped[number], snapshot.Page{Data: value}
		switch {
		case isAddition:
			if group.additions == nil {
				group.additions = statestore.Series{}
			}
			group.additions[first] = value
		case !isPage:
			group.Head = value
		default:
			if _, err := fmt.Sscanf(pageName, "%x/%x", &page.ID.Table, &page.ID.Number); err == nil {
				group.Pages = append(group.Pages, page)
			}
		}
		grouped[number] = group
	}
	return grouped
}

// loadEntry adds a packed entry if it can, and returns the heads before its newest. Only one
// entry at a time is unpacked later, so that a start needs little more memory than
// the last process did.
func (r *Registry[S]) loadEntry(number uint64, saved pieces) (e *Entry[S], earlier [][]byte) {
	e = &Entry[S]{packed: saved.Snapshot, deadline: deadline{position: notQueued}}
	e.number = number
	for _, page := range saved.Pages {
		e.notePage(page)
	}
	for _, later := range slices.Sorted(maps.Keys(saved.additions)) {
		earlier, e.packed.Head = append(earlier, e.packed.Head), saved.additions[later]
		e.noteAddition(later, e.packed.Head)
	}
	if e.packed.Decode(e.codeIdentity) != nil || r.entries[e.Key] != nil {
		r.settings.Stats.Drop(stats.CauseUnreadableState)
		r.saver.remove(e)
		return nil, nil
	}
	r.entries[e.Key] = e
	return e, earlier
}
