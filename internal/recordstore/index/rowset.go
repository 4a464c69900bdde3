package index

import "math/bits"

// rowSet has a bit for each row of a block.
type rowSet [BlockSize / 64]uint64

// rowRange is the rows from first up to end.
func rowRange(first, end int) (s rowSet) {
	below := func(row, word int) uint64 { return 1<<min(max(row-64*word, 0), 64) - 1 }
	for word := range s {
		s[word] = below(end, word) &^ below(first, word)
	}
	return s
}

func (s *rowSet) add(row int) { s[uint(row)%BlockSize/64] |= 1 << (uint(row) % 64) }

func (s *rowSet) len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

func (s *rowSet) isEmpty() bool { return *s == rowSet{} }

func (s *rowSet) intersect(other *rowSet) {
	for word := range s {
		s[word] &= other[word]
	}
}

func (s *rowSet) subtract(other *rowSet) {
	for word := range s {
		s[word] &^= other[word]
	}
}

// appendTo lists the rows in order.
func (s *rowSet) appendTo(rows []int32) []int32 {
	for word, set := range s {
		for ; set != 0; set &= set - 1 {
			rows = append(rows, int32(word*64+bits.TrailingZeros64(set)))
		}
	}
	return rows
}
