package snapshot

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Tag is the number of a field within its message.
type Tag = protowire.Number

// Codec writes or reads the fields of a message, which must be listed in the
// order of their tags. A zero value is not written, a field that is missing
// is zero, and an unknown one is skipped.
//
// It is used in place of a library that finds fields by reflection because every
// span of an instrumented agent is encoded: CBOR took 1 µs a span, a third of
// all that the processor spends on one.
type Codec struct {
	// data is what has been written, or what is left to read of the current message.
	data    []byte
	reading bool
	damaged bool
	lastTag Tag

	extent    extent
	pages     []Page
	pagesByID map[PageID][]byte
	// skimming is set while an earlier head is read, only to fill earlierRows.
	skimming    bool
	earlierRows map[rowID][]byte
}

// Reading reports whether the Codec reads.
func (c *Codec) Reading() bool { return c.reading }

// Reject says that what was read makes no sense.
func (c *Codec) Reject() { c.damaged = true }

// Most fields of a message are zero, so each coder begins with a test that the
// compiler can inline. Writing assigns to no field, so states may share what they point to.

// Int codes a signed number.
func Int[N ~int | ~int32 | ~int64 | ~uint8](c *Codec, tag Tag, n *N) {
	if c.reading || *n != 0 {
		codeInt(c, tag, n)
	}
}

// Bool codes a flag.
func (c *Codec) Bool(tag Tag, flag *bool) {
	if c.reading || *flag {
		c.codeBool(tag, flag)
	}
}

// Flags codes up to 64 flags as one field. A new one goes last.
func (c *Codec) Flags(tag Tag, flags ...*bool) {
	var bits uint64
	for i, flag := range flags {
		if *flag {
			bits |= 1 << i
		}
	}
	c.Uint64(tag, &bits)
	if c.reading {
		for i, flag := range flags {
			*flag = bits&(1<<i) != 0
		}
	}
}

// Uint64 codes a hash or a set of bits.
func (c *Codec) Uint64(tag Tag, n *uint64) {
	if c.reading || *n != 0 {
		c.codeUint64(tag, n)
	}
}

// Text codes a string. An enumeration is saved this way, never by its position.
func Text[S ~string](c *Codec, tag Tag, s *S) {
	if c.reading || *s != "" {
		codeText(c, tag, s)
	}
}

func codeInt[N ~int | ~int32 | ~int64 | ~uint8](c *Codec, tag Tag, n *N) {
	if c.reading {
		*n = N(protowire.DecodeZigZag(c.readVarint(tag)))
	} else {
		c.writeVarint(tag, protowire.EncodeZigZag(int64(*n)))
	}
}

func (c *Codec) codeBool(tag Tag, flag *bool) {
	if c.reading {
		*flag = c.readVarint(tag) != 0
	} else {
		c.writeVarint(tag, 1)
	}
}

func (c *Codec) codeUint64(tag Tag, n *uint64) {
	if c.reading {
		*n = c.readVarint(tag)
	} else {
		c.writeVarint(tag, *n)
	}
}

func codeText[S ~string](c *Codec, tag Tag, s *S) {
	if c.reading {
		data, _ := c.readBytes(tag)
		*s = S(data)
		return
	}
	c.data = append(binary.AppendUvarint(c.withTag(tag, protowire.BytesType), uint64(len(*s))), *s...)
}

func (c *Codec) writeVarint(tag Tag, n uint64) {
	c.data = binary.AppendUvarint(c.withTag(tag, protowire.VarintType), n)
}

func (c *Codec) readVarint(tag Tag) uint64 {
	if !c.seek(tag, protowire.VarintType) {
		return 0
	}
	n, size := protowire.ConsumeVarint(c.data)
	c.advance(size)
	return n
}

// Bytes codes a byte slice. What it reads is a view of the snapshot.
func (c *Codec) Bytes(tag Tag, b *[]byte) {
	if !c.reading && len(*b) > 0 {
		c.data = protowire.AppendBytes(c.withTag(tag, protowire.BytesType), *b)
	} else if data, ok := c.readBytes(tag); ok {
		*b = data
	}
}

// ID codes a trace id or a span id, given as a slice of its array.
func (c *Codec) ID(tag Tag, id []byte) {
	if c.reading {
		data, _ := c.readBytes(tag)
		copy(id, data)
	} else if string(id) != noID[:len(id)] {
		c.data = append(append(c.withTag(tag, protowire.BytesType), byte(len(id))), id...) //nolint:gosec // It is 16 at most.
	}
}

var noID = string(make([]byte, 16))

// Message codes a nested message, which has tags of its own. It reports whether
// there was one.
func (c *Codec) Message(tag Tag, code func(*Codec)) bool {
	if !c.reading {
		c.writeMessage(tag, code)
		return true
	}
	data, ok := c.readBytes(tag)
	if ok {
		c.readFrom(data, code)
	}
	return ok
}

// readFrom reads another message, and then goes on with the current one.
func (c *Codec) readFrom(message []byte, code func(*Codec)) {
	rest := c.data
	c.data = message
	code(c)
	c.data = rest
}

// Optional codes the message that p points to, if any.
func Optional[T any](c *Codec, tag Tag, p **T, code func(*T, *Codec)) {
	if !c.reading && *p == nil {
		return
	}
	c.Message(tag, func(c *Codec) {
		if c.reading {
			*p = new(T)
		}
		code(*p, c)
	})
}

// List codes a message for each item.
func List[T any](c *Codec, tag Tag, items *[]T, code func(*T, *Codec)) {
	if !c.reading {
		for i := range *items {
			c.writeMessage(tag, func(c *Codec) { code(&(*items)[i], c) })
		}
		return
	}
	readItem := func(c *Codec) {
		var item T
		code(&item, c)
		*items = append(*items, item)
	}
	for more := true; more; {
		more = c.Message(tag, readItem)
	}
}

// Texts codes a list of strings.
func Texts[S ~string](c *Codec, tag Tag, items *[]S) {
	List(c, tag, items, func(s *S, c *Codec) { Text(c, 1, s) })
}

// withTag returns what has been written, and the start of a further field.
func (c *Codec) withTag(tag Tag, kind protowire.Type) []byte {
	if tag < c.lastTag {
		panic("snapshot: fields must be listed in the order of their tags")
	}
	c.lastTag = tag
	return binary.AppendUvarint(c.data, protowire.EncodeTag(tag, kind))
}

func (c *Codec) writeMessage(tag Tag, code func(*Codec)) {
	// The length comes first, and usually takes one byte.
	c.data = append(c.withTag(tag, protowire.BytesType), 0)
	start := len(c.data)
	c.lastTag = 0
	code(c)
	c.lastTag = tag
	length := len(c.data) - start
	if length < 0x80 {
		c.data[start-1] = byte(length) //nolint:gosec // It was just checked.
		return
	}
	var buffer [binary.MaxVarintLen64]byte
	c.data = slices.Replace(c.data, start-1, start, binary.AppendUvarint(buffer[:0], uint64(length))...)
}

// seek moves to the value of a field, and reports whether the message has it.
func (c *Codec) seek(tag Tag, kind protowire.Type) bool {
	for len(c.data) > 0 {
		next, nextKind, size := protowire.ConsumeTag(c.data)
		if next > tag {
			return false
		}
		c.advance(size)
		if next == tag && nextKind == kind {
			return true
		}
		c.advance(protowire.ConsumeFieldValue(next, nextKind, c.data))
	}
	return false
}

func (c *Codec) readBytes(tag Tag) (data []byte, ok bool) {
	if !c.reading || !c.seek(tag, protowire.BytesType) {
		return nil, false
	}
	data, size := protowire.ConsumeBytes(c.data)
	c.advance(size)
	return data, size >= 0
}

// advance takes a size as protowire returns it, which is negative for an error.
func (c *Codec) advance(size int) {
	if size < 0 {
		c.data, c.damaged = nil, true
		return
	}
	c.data = c.data[size:]
}

// encodeValue writes a head or a page, apart from the message in progress.
func (c *Codec) encodeValue(code func(*Codec)) []byte {
	start, outerTag := len(c.data), c.lastTag
	c.lastTag = 0
	code(c)
	value := addChecksum(c.data[start:])
	c.data, c.lastTag = c.data[:start], outerTag
	return value
}

// decodeValue reads what encodeValue wrote.
func (c *Codec) decodeValue(value []byte, code func(*Codec)) {
	data, ok := verifyChecksum(value)
	if !ok {
		c.damaged = true
		return
	}
	c.readFrom(data, code)
}
