package registry

import (
	"fmt"
	"strconv"

	"github.com/runstitch/runstitch/internal/statestore"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/snapshot"
)

// Every key belongs to one entry, and goes when that does:
//
//	PREFIX/NUMBER             its head
//	PREFIX/NUMBER/TABLE/PAGE  a page
//	PREFIX/LATER+NUMBER       an addition to its head
//
// NUMBER and LATER come from one counter, so new keys go to the end of the storage's
// B-tree, and a commit writes a few pages there instead of one for each entry. An
// entry's additions give way to a new head when it comes to rest, or when they pass
// maxAddedBytes.

// maxAddedBytes is about the size of a head with a page's worth of rows.
const maxAddedBytes = 6 << 10

// saved is what is on disk of an entry.
type saved struct {
	// number is 0 until the entry is first saved.
	number uint64
	// more is nil while there is only a head.
	more    *morePieces
	changed bool
	// erased says that what was saved so far must not stay on disk.
	erased bool
}

type morePieces struct {
	pages      map[snapshot.PageID]struct{}
	additions  []uint64
	addedBytes int
}

func (s *saved) morePieces() *morePieces {
	if s.more == nil {
		s.more = new(morePieces)
	}
	return s.more
}

// saver gathers the writes of the next commit. They must not reach the store any
// sooner: state may only be saved together with the spans that it has exported.
// The methods of a nil saver do nothing.
type saver[S State] struct {
	prefix     statestore.Prefix
	lastNumber uint64
	changed    []*Entry[S]
	writes     []statestore.Write
}

func (s *saver[S]) pageKey(entry uint64, id snapshot.PageID) string {
	return fmt.Sprintf("%s/%x/%08x", s.prefix.Key(entry), id.Table, id.Number)
}

func (s *saver[S]) additionKey(entry, later uint64) string {
	key := s.prefix.AppendKey(make([]byte, 0, 64), later)
	return string(strconv.AppendUint(append(key, '+'), entry, 16))
}

func (s *saver[S]) put(key string, value []byte, isNew bool) {
	s.writes = append(s.writes, statestore.Write{Key: key, Value: value, IsNew: isNew})
}

func (s *saver[S]) delete(key string) { s.put(key, nil, false) }

// Saving reports whether state is being saved.
func (r *Registry[S]) Saving() bool { return r.saver != nil }

// StopSaving is for a shutdown at which the storage has never opened.
func (r *Registry[S]) StopSaving() { r.saver = nil }

// Unsaved reports whether Save has something to write.
func (r *Registry[S]) Unsaved() bool {
	return r.Saving() && len(r.saver.changed)+len(r.saver.writes) > 0
}

// Erased says that content was removed from a touched entry, so that the next commit
// must replace all that is saved of it.
func (e *Entry[S]) Erased() { e.erased = true }

// Save gives the store all that has changed since the last call.
func (r *Registry[S]) Save(store *statestore.Store) {
	if !r.Unsaved() {
		return
	}
	s := r.saver
	for _, e := range s.changed {
		switch {
		case !e.changed: // It has been packed or forgotten since.
		case e.number == 0:
			s.writeHead(e, snapshot.Encode(e.code))
		case e.erased || (e.more != nil && e.more.addedBytes > maxAddedBytes):
			s.writeHead(e, snapshot.EncodeChanges(e.code))
		default:
			s.writeAddition(e, snapshot.EncodeAddition(e.code))
		}
	}
	store.Append(s.writes)
	s.changed, s.writes = reuse(s.changed), reuse(s.writes)
}

// reuse empties a slice, and keeps its room unless a burst made that large.
func reuse[T any](items []T) []T {
	const maxKept = 16 << 10
	if cap(items) > maxKept {
		return nil
	}
	clear(items)
	return items[:0]
}

func (s *saver[S]) markChanged(e *Entry[S]) {
	if s != nil && !e.changed {
		e.changed = true
		s.changed = append(s.changed, e)
	}
}

// writeHead takes an entry's newest snapshot, which is no addition. The first must be whole.
func (s *saver[S]) writeHead(e *Entry[S], newest snapshot.Snapshot) {
	if s == nil || !e.changed {
		return
	}
	isFirst := e.number == 0
	if isFirst {
		s.lastNumber++
		e.number = s.lastNumber
	}
	e.changed, e.erased = false, false
	s.put(s.prefix.Key(e.number), newest.Head, isFirst)
	s.removeAdditions(e)
	s.writePages(e, newest.Pages, isFirst)
}

func (s *saver[S]) writeAddition(e *Entry[S], newest snapshot.Snapshot) {
	e.changed = false
	s.lastNumber++
	s.put(s.additionKey(e.number, s.lastNumber), newest.Head, true)
	e.noteAddition(s.lastNumber, newest.Head)
	s.writePages(e, newest.Pages, false)
}

func (s *saver[S]) writePages(e *Entry[S], pages []snapshot.Page, all bool) {
	for _, page := range pages {
		if page.Changed || all {
			_, exists := e.morePieces().pages[page.ID]
			s.put(s.pageKey(e.number, page.ID), page.Data, !exists)
			e.notePage(page)
		}
	}
}

func (s *saved) noteAddition(later uint64, head []byte) {
	more := s.morePieces()
	more.additions, more.addedBytes = append(more.additions, later), more.addedBytes+len(head)
}

func (s *saved) notePage(page snapshot.Page) {
	more := s.morePieces()
	if page.Data == nil {
		delete(more.pages, page.ID)
		return
	}
	if more.pages == nil {
		more.pages = map[snapshot.PageID]struct{}{}
	}
	more.pages[page.ID] = struct{}{}
}

func (s *saver[S]) removeAdditions(e *Entry[S]) {
	if e.more == nil {
		return
	}
	for _, later := range e.more.additions {
		s.delete(s.additionKey(e.number, later))
	}
	e.more.additions, e.more.addedBytes = nil, 0
	if len(e.more.pages) == 0 {
		e.more = nil
	}
}

func (s *saver[S]) remove(e *Entry[S]) {
	if s != nil && e.number != 0 {
		s.delete(s.prefix.Key(e.number))
		s.removeAdditions(e)
		if e.more != nil {
			for id := range e.more.pages {
				s.delete(s.pageKey(e.number, id))
			}
		}
	}
	e.saved = saved{}
}

func (e *Entry[S]) code(c *snapshot.Codec) {
	e.codeIdentity(c)
	e.codeState(c)
}

func (e *Entry[S]) codeIdentity(c *snapshot.Codec) {
	snapshot.Text(c, 1, &e.Key.Tenant)
	snapshot.Text(c, 2, &e.Key.RunID)
	c.ID(3, e.Key.TraceID[:])
	snapshot.Int(c, 4, &e.Heard)
}

func (e *Entry[S]) codeState(c *snapshot.Codec) { c.Message(15, e.state.Code) }
