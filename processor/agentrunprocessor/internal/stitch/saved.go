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
	// slackBytes of outdated records may stay on disk before groups are merged.
	slackBytes = 1 << 20
)

// saved tracks what is on disk. One commit writes one value, a group, with a
// record for each entry that changed: that costs a fraction of a key per run.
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
	written := &group{number: s.next}
	c := codec{data: []byte{formatVersion}}
	for _, k := range s.removed {
		(&part{kind: recordRemoved, key: k}).code(&c)
	}
	for _, e := range s.changed {
		if !e.changed {
			continue
		}
		p, before := part{kind: recordWhole, key: e.key, heard: e.heard, data: e.packed}, len(c.data)
		if e.state != nil {
			// Rewriting once the changes outweigh the copy keeps the total linear.
			if !e.rewrite && e.changesSize < e.baseSize {
				p.kind = recordChanges
			}
			p.data = g.encode(e, p.kind == recordWhole)
		}
		p.code(&c)
		s.note(written, e, p.kind, len(c.data)-before)
		e.changed, e.rewrite = false, false
	}
	value := binary.BigEndian.AppendUint32(c.data, crc32.ChecksumIEEE(c.data))
	store.Put(Prefix.Key(written.number), value)
	written.size = len(value)
	s.groups, s.stored, s.next = append(s.groups, written), s.stored+written.size, s.next+1
	s.changed, s.removed = nil, nil
}

func (s *saved) dropOldGroups(store *statestore.Store) {
	for moved := 0; len(s.groups) > 0; s.groups[0], s.groups = nil, s.groups[1:] {
		oldest := s.groups[0]
		oldest.entries = slices.DeleteFunc(oldest.entries, func(e *entry) bool { return e.base != oldest })
		if len(oldest.entries) > 0 && (s.stored+moved <= 2*s.current+slackBytes || moved > 4*slackBytes) {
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
