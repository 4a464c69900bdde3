// Package wire stores structs in the wire format of Protocol Buffers. One function for
// each struct lists its fields, and serves for both writing and reading.
//
// Against JSON, that takes a quarter or more off the cost of storing a run (BenchmarkWrite), and
// half off its size.
package wire

import (
	"errors"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/runstitch/runstitch/internal/event"
)

// Number is that of a field. A struct lists its fields in rising order. A field with its
// zero value is left out, and one that the reader does not list is skipped.
type Number = protowire.Number

// Coder writes or reads the fields of one struct at a time.
type Coder struct {
	reading bool
	// data is what was written, or what is left to read of the current struct.
	data   []byte
	failed bool
}

// Fields lists the fields of a T.
type Fields[T any] func(*T, *Coder)

// recordNumber frames each value of a stream.
const recordNumber = 1

// Append adds a value to a stream of them.
func Append[T any](stream []byte, value *T, fields Fields[T]) []byte {
	c := Coder{data: stream}
	write(&c, recordNumber, value, fields)
	return c.data
}

// ErrDamaged is the error for a stream that Append did not write.
var ErrDamaged = errors.New("it is cut short or damaged")

// Read fills in the first value of a stream, and returns the rest. It does not keep the stream.
func Read[T any](stream []byte, value *T, fields Fields[T]) (rest []byte, err error) {
	c := Coder{reading: true, data: stream}
	if !read(&c, recordNumber, value, fields) || c.failed {
		return nil, ErrDamaged
	}
	return c.data, nil
}

// seek moves behind the tag of a field, if that is the next one but for unknown fields.
func (c *Coder) seek(wanted Number, kind protowire.Type) bool {
	for len(c.data) > 0 {
		number, found, size := protowire.ConsumeTag(c.data)
		if size >= 0 && number > wanted {
			return false
		}
		if !c.skip(size) {
			return false
		}
		if number == wanted && found == kind {
			return true
		}
		c.skip(protowire.ConsumeFieldValue(number, found, c.data))
	}
	return false
}

// skip takes a size as protowire returns it.
func (c *Coder) skip(size int) bool {
	if size < 0 {
		c.data, c.failed = nil, true
		return false
	}
	c.data = c.data[size:]
	return true
}

func (c *Coder) readInt(number Number) (n int64, found bool) {
	if !c.seek(number, protowire.VarintType) {
		return 0, false
	}
	encoded, size := protowire.ConsumeVarint(c.data)
	return protowire.DecodeZigZag(encoded), c.skip(size)
}

func (c *Coder) writeInt(number Number, n int64) {
	c.data = protowire.AppendVarint(protowire.AppendTag(c.data, number, protowire.VarintType), protowire.EncodeZigZag(n))
}

func (c *Coder) readBytes(number Number) (data []byte, found bool) {
	if !c.seek(number, protowire.BytesType) {
		return nil, false
	}
	data, size := protowire.ConsumeBytes(c.data)
	return data, c.skip(size)
}

func (c *Coder) readText(number Number) (text string, found bool) {
	data, found := c.readBytes(number)
	return strings.ToValidUTF8(string(data), "\uFFFD"), found
}

func (c *Coder) writeText(number Number, text string) {
	c.data = protowire.AppendString(protowire.AppendTag(c.data, number, protowire.BytesType), text)
}

// Int is a field of an integer type.
func Int[T ~int | ~int64 | ~uint64](c *Coder, number Number, value *T) {
	if c.reading {
		n, _ := c.readInt(number)
		*value = T(n)
	} else if *value != 0 {
		c.writeInt(number, int64(*value))
	}
}

// Bool is a field that is true or false.
func Bool(c *Coder, number Number, value *bool) {
	if c.reading {
		_, *value = c.readInt(number)
	} else if *value {
		c.writeInt(number, 1)
	}
}

// Count is a field that may be unknown.
func Count(c *Coder, number Number, value *event.Count) {
	if !c.reading && value.Known() {
		c.writeInt(number, value.Int())
	} else if c.reading {
		if n, found := c.readInt(number); found {
			*value = event.Known(n)
		}
	}
}

// Text is a field of a string type. What is read is valid UTF-8.
func Text[T ~string](c *Coder, number Number, value *T) {
	if c.reading {
		text, _ := c.readText(number)
		*value = T(text)
	} else if *value != "" {
		c.writeText(number, string(*value))
	}
}

// Texts is a list of strings.
func Texts[T ~string](c *Coder, number Number, list *[]T) {
	if !c.reading {
		for _, text := range *list {
			c.writeText(number, string(text))
		}
		return
	}
	for text, found := c.readText(number); found; text, found = c.readText(number) {
		*list = append(*list, T(text))
	}
}

// Array is a fixed number of bytes.
func Array(c *Coder, number Number, array []byte) {
	if c.reading {
		data, _ := c.readBytes(number)
		copy(array, data)
	} else {
		c.data = protowire.AppendBytes(protowire.AppendTag(c.data, number, protowire.BytesType), array)
	}
}

// Struct is a field that has fields itself.
func Struct[T any](c *Coder, number Number, value *T, fields Fields[T]) {
	if c.reading {
		read(c, number, value, fields)
	} else {
		write(c, number, value, fields)
	}
}

// Optional is a Struct that may be nil.
func Optional[T any](c *Coder, number Number, value **T, fields Fields[T]) {
	if c.reading {
		if data, found := c.readBytes(number); found {
			*value = new(T)
			readFields(c, data, *value, fields)
		}
	} else if *value != nil {
		write(c, number, *value, fields)
	}
}

// List is a list of Structs.
func List[T any](c *Coder, number Number, list *[]T, fields Fields[T]) {
	if !c.reading {
		for i := range *list {
			write(c, number, &(*list)[i], fields)
		}
		return
	}
	length := 0
	for ahead := *c; ; length++ {
		if _, found := ahead.readBytes(number); !found {
			break
		}
	}
	if length > 0 {
		*list = make([]T, length)
	}
	for i := range length {
		read(c, number, &(*list)[i], fields)
	}
}

func read[T any](c *Coder, number Number, value *T, fields Fields[T]) bool {
	data, found := c.readBytes(number)
	if found {
		readFields(c, data, value, fields)
	}
	return found
}

func readFields[T any](c *Coder, data []byte, value *T, fields Fields[T]) {
	rest := c.data
	c.data = data
	fields(value, c)
	c.data = rest
}

// write leaves one byte for the length, which is enough for most structs.
func write[T any](c *Coder, number Number, value *T, fields Fields[T]) {
	c.data = append(protowire.AppendTag(c.data, number, protowire.BytesType), 0)
	start := len(c.data)
	fields(value, c)
	var buffer [10]byte
	c.data = slices.Replace(c.data, start-1, start, protowire.AppendVarint(buffer[:0], uint64(len(c.data)-start))...)
}
