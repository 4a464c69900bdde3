// Package snapshot encodes the state of one run or trace, both for the disk and
// for keeping it compactly in memory.
//
// A Snapshot is a head and any number of pages, each a protobuf message followed
// by its CRC-32. The head has all of a short run. The older rows of a long run's
// tables are in pages, so that saving a change rewrites only the head and the
// pages that changed, and the bytes written grow linearly with the run. An
// addition is a head that leaves out the rows which earlier heads have.
//
// Each type lists its fields once, in a method that takes a Codec and serves for
// both directions. To add a field, give it the next unused tag. Never reuse a
// tag or change what it means: that takes a new Version and a migration.
package snapshot

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sync"
)

// Version is the version of the format that this package writes.
const Version = 2

// ErrDamaged is returned for a snapshot that cannot be read.
var ErrDamaged = errors.New("the snapshot is damaged")

// Snapshot is an encoded state. Its bytes are never changed, so they may be shared.
type Snapshot struct {
	Head  []byte
	Pages []Page
}

// PageID names a page by the tag of its table and its position there.
type PageID struct {
	Table  Tag
	Number int
}

// Page holds a fixed number of a table's rows.
type Page struct {
	ID PageID
	// Data is nil for a page that the table no longer has.
	Data []byte
	// Changed says that the page differs from the last snapshot of the same state.
	Changed bool
}

// extent is how much of a state is encoded.
type extent uint8

const (
	extentWhole extent = iota
	extentChanges
	extentAddition
)

// Encode returns a snapshot that Decode can read.
func Encode(code func(*Codec)) Snapshot { return encode(code, extentWhole) }

// EncodeChanges is like Encode, but leaves out the pages that have not changed.
func EncodeChanges(code func(*Codec)) Snapshot { return encode(code, extentChanges) }

// EncodeAddition is like EncodeChanges, but also leaves out of the head the rows that
// the last snapshot had. Reading it takes DecodeAfter.
func EncodeAddition(code func(*Codec)) Snapshot { return encode(code, extentAddition) }

var encoders = sync.Pool{New: func() any { return new(Codec) }}

func encode(code func(*Codec), extent extent) Snapshot {
	c, _ := encoders.Get().(*Codec)
	*c = Codec{extent: extent, data: c.data[:0]}
	encoded := Snapshot{Head: c.encodeValue(code)}
	encoded.Pages, c.pages = c.pages, nil
	encoders.Put(c)
	return encoded
}

// Decode reads the snapshot into a new state, which code must describe.
func (s Snapshot) Decode(code func(*Codec)) error { return s.DecodeAfter(nil, code) }

// DecodeAfter is Decode for an addition. It takes the heads before it, oldest first
// and back to one that is no addition. It calls code for each head, and that must
// describe a new state each time. The last of them is the result.
func (s Snapshot) DecodeAfter(earlier [][]byte, code func(*Codec)) error {
	c := Codec{reading: true}
	if len(earlier) > 0 {
		c.skimming, c.earlierRows = true, map[rowID][]byte{}
		for _, head := range earlier {
			c.decodeValue(head, code)
		}
		c.skimming = false
	}
	if len(s.Pages) > 0 {
		c.pagesByID = make(map[PageID][]byte, len(s.Pages))
		for _, page := range s.Pages {
			c.pagesByID[page.ID] = page.Data
		}
	}
	c.decodeValue(s.Head, code)
	if c.damaged {
		return ErrDamaged
	}
	return nil
}

// Size returns the number of bytes that the snapshot holds.
func (s Snapshot) Size() int {
	size := len(s.Head)
	for _, page := range s.Pages {
		size += len(page.Data)
	}
	return size
}

// addChecksum returns a copy of data that ends in its checksum.
func addChecksum(data []byte) []byte {
	value := append(make([]byte, 0, len(data)+crc32.Size), data...)
	return binary.BigEndian.AppendUint32(value, crc32.ChecksumIEEE(data))
}

// verifyChecksum returns a value without its checksum, and whether that was right.
func verifyChecksum(value []byte) (data []byte, ok bool) {
	end := len(value) - crc32.Size
	if end < 0 || crc32.ChecksumIEEE(value[:end]) != binary.BigEndian.Uint32(value[end:]) {
		return nil, false
	}
	return value[:end], true
}
