package stitch

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/runstitch/runstitch/internal/statestore"
)

// Prefix begins the keys of the saved groups.
const Prefix statestore.Prefix = "runs/"

const (
	formatVersion = 1
	// groupBytes is small, since bbolt writes a value's neighbours again with it.
	groupBytes = 14 << 10
	// slackBytes of outdated records may stay on disk before groups are merged.
	slackBytes = 1 << 20
)

// saved tracks what is on disk. A commit writes a record for each entry that
// changed, many to a value, a group: that costs a fraction of a key per run.
// Groups are deleted strictly oldest first, after moving what they still hold,
// so an outdated record can never outlive the one that replaced it.
type saved struct {
	changed []*entry
	removed []key
	groups  []*group
	next    uint64
	// stored is the size of all groups, and current that of the records in force.
	stored, current int
}

type group struct {
	number  uint64
	size    int
	entries []*entry
}

// record is an entry's place on disk: a whole copy, and the changes since.
type record struct {
	base        *group
	baseSize    int
	changesSize int
	changed     bool
	rewrite     bool
}

type recordKind uint8

const (
	recordWhole recordKind = iota
	recordChanges
	recordRemoved
)

type part struct {
	kind  recordKind
	key   key
	heard instant
	data  []byte
}

func (p *part) code(c *codec) {
	number(c, &p.kind)
	p.key.code(c)
	c.instant(&p.heard)
	c.bytes(&p.data)
}

func (s *saved) change(e *entry) {
	if s != nil && !e.changed {
		e.changed = true
		s.changed = append(s.changed, e)
	}
}

func (s *saved) remove(e *entry) {
	if s == nil {
		return
	}
	if e.base != nil {
		s.removed = append(s.removed, e.key)
	}
	s.current -= e.baseSize + e.changesSize
	e.record = record{}
}

// note accounts for a record of e in the group.
func (s *saved) note(in *group, e *entry, kind recordKind, size int) {
	if kind == recordWhole {
		s.current -= e.baseSize + e.changesSize
		e.base, e.baseSize, e.changesSize = in, size, 0
		in.entries = append(in.entries, e)
	} else {
		e.changesSize += size
	}
	s.current += size
}

// Unsaved reports whether Save has something to write.
func (g *Engine) Unsaved() bool {
	return g.saved != nil && len(g.saved.changed)+len(g.saved.removed) > 0
}

// Save writes what has changed since the last call.
func (g *Engine) Save(store *statestore.Store) {
	s := g.saved
	if !g.Unsaved() {
		return
	}
	s.dropOldGroups(store)
	w := groupWriter{saved: s, store: store}
	for _, k := range s.removed {
		w.write(&part{kind: recordRemoved, key: k})
	}
	for _, e := range s.changed {
		if !e.changed {
			continue
		}
		p := part{kind: recordWhole, key: e.key, heard: e.heard, data: e.packed}
		if e.state != nil {
			// Rewriting once the changes outweigh the copy keeps the total linear.
			if !e.rewrite && e.base != nil && e.changesSize < e.baseSize+groupBytes {
				p.kind = recordChanges
			}
			p.data = g.encode(e, p.kind == recordWhole)
		}
		size := w.write(&p)
		s.note(w.group, e, p.kind, size)
		e.changed, e.rewrite = false, false
	}
	w.flush()
	clear(s.changed)
	s.changed, s.removed = s.changed[:0], nil
}

// groupWriter fills the groups of one commit.
type groupWriter struct {
	saved *saved
	store *statestore.Store
	group *group
	codec codec
}

// write returns the size of the record.
func (w *groupWriter) write(p *part) int {
	if len(w.codec.data) >= groupBytes {
		w.flush()
	}
	if w.codec.data == nil {
		const headroom = 2 << 10
		w.group, w.codec = &group{number: w.saved.next}, codec{data: append(make([]byte, 0, groupBytes+headroom), formatVersion)}
	}
	before := len(w.codec.data)
	p.code(&w.codec)
	return len(w.codec.data) - before
}

func (w *groupWriter) flush() {
	if w.codec.data == nil {
		return
	}
	s, value := w.saved, binary.BigEndian.AppendUint32(w.codec.data, crc32.ChecksumIEEE(w.codec.data))
	if len(value) < cap(value)/2 {
		value = slices.Clone(value) // It is kept for as long as writes fail.
	}
	w.store.Put(Prefix.Key(w.group.number), value)
	w.group.size, w.codec.data = len(value), nil
	s.groups, s.stored, s.next = append(s.groups, w.group), s.stored+len(value), s.next+1
}

func (s *saved) dropOldGroups(store *statestore.Store) {
	for moved := 0; len(s.groups) > 0; s.groups[0], s.groups = nil, s.groups[1:] {
		oldest := s.groups[0]
		oldest.entries = slices.DeleteFunc(oldest.entries, func(e *entry) bool { return e.base != oldest })
		if len(oldest.entries) > 0 && (s.stored+moved <= 3*s.current+slackBytes || moved > 4*slackBytes) {
			return
		}
		for _, e := range oldest.entries {
			s.change(e)
			e.rewrite = true
			moved += e.baseSize
		}
		s.stored -= oldest.size
		store.Delete(Prefix.Key(oldest.number))
	}
}
