package snapshot

// Shared lists values that many rows point to and that never change, so that each is
// encoded once and a row has only its number. The zero value is empty.
type Shared[T any] struct {
	table Table[*T, struct{}]
}

// Number returns the number of a value, which is never 0, and lists it if it is new.
func (s *Shared[T]) Number(value *T) int {
	row := s.table.Find(value)
	if row == nil {
		row = s.table.Add(value)
	}
	return row.position + 1
}

// Value returns the value with a number. If there is none, it rejects the snapshot
// and returns a zero value.
func (s *Shared[T]) Value(c *Codec, number int) *T {
	if number < 1 || number > s.table.Len() {
		c.Reject()
		return new(T)
	}
	return s.table.rows[number-1].Key
}

// Code codes the values like a Table. It must follow the rows that ask for numbers.
func (s *Shared[T]) Code(c *Codec, tag Tag, codeValue func(*T, *Codec)) {
	s.table.Code(c, tag, func(row *Row[*T, struct{}], c *Codec) {
		if c.reading {
			row.Key = new(T)
		}
		codeValue(row.Key, c)
	})
}

// Clear removes all values.
func (s *Shared[T]) Clear() { s.table.Clear() }
