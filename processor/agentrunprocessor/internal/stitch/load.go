package stitch

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/statestore"
)

// Check refuses state that a later version of the processor wrote.
func Check(snapshot statestore.Series) error {
	for _, value := range snapshot {
		if body := intact(value); body != nil && body[0] > formatVersion {
			return errors.New("it was written by a newer version of Runstitch")
		}
	}
	return nil
}

// intact returns a group's value without its checksum, or nil.
func intact(value []byte) []byte {
	end := len(value) - crc32.Size
	if end < 1 || crc32.ChecksumIEEE(value[:end]) != binary.BigEndian.Uint32(value[end:]) {
		return nil
	}
	return value[:end]
}

// Load takes up the saved runs, ends those whose connection died with the
// process, and has the engine save its state from now on.
func (g *Engine) Load(now time.Time, snapshot statestore.Series) {
	g.Begin(now, nil)
	defer g.End()
	g.saved = &saved{}
	parts := map[*entry][][]byte{}
	for _, number := range slices.Sorted(maps.Keys(snapshot)) {
		g.loadGroup(number, snapshot[number], parts)
	}
	for _, e := range slices.SortedFunc(maps.Values(g.entries), func(a, b *entry) int { return cmp.Compare(a.heard, b.heard) }) {
		g.loadEntry(e, parts[e])
	}
	// An ending reaches into other entries, so all must be loaded first.
	for open := g.phases[phaseOpen].Front(); open != nil; open = open.Next() {
		e, _ := open.Value.(*entry)
		if r, ok := e.state.(*run); ok {
			g.endDeadTurns(r)
		}
	}
}

func (g *Engine) loadGroup(number uint64, value []byte, parts map[*entry][][]byte) {
	s, loaded := g.saved, &group{number: number, size: len(value)}
	s.groups, s.stored, s.next = append(s.groups, loaded), s.stored+loaded.size, number+1
	body := intact(value)
	if body == nil {
		g.drop(CauseUnreadableState)
		return
	}
	for c := (codec{data: body[1:], reading: true}); len(c.data) > 0; {
		var p part
		before := len(c.data)
		p.code(&c)
		e := g.entries[p.key]
		switch {
		case p.kind == recordWhole && e == nil:
			e = g.create(p.key)
		case e == nil:
			continue
		case p.kind == recordRemoved:
			e.base = nil // Its removal is on disk already.
			g.forget(e)
			continue
		case p.kind == recordWhole:
			parts[e] = nil
		}
		e.heard, parts[e] = p.heard, append(parts[e], p.data)
		s.note(loaded, e, p.kind, before-len(c.data))
	}
}

func (g *Engine) loadEntry(e *entry, parts [][]byte) {
	for _, data := range parts {
		c := codec{data: data, reading: true, origins: &g.origins}
		if e.state.code(&c); c.damaged {
			g.drop(CauseUnreadableState)
			g.forget(e)
			return
		}
	}
	e.state.restore(g)
	if e.state.phase() == phaseOpen {
		// Its sender could not reach us while we were down.
		e.heard = g.now
	}
	g.file(e)
}
