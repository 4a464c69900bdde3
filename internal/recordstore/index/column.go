package index

import (
	"encoding/binary"
	"math"
	"slices"
)

// column is an immutable list of numbers. Its loops are methods, so that each is
// compiled for each width. Bit-packed columns take a third less room, and a third more time.
type column interface {
	at(position int) int64
	highest() int64
	// sum adds up the values at up to BlockSize positions.
	sum(positions []int32) uint64
	// gather returns the values at some positions, which must fit an int32. It reuses into.
	gather(positions, into []int32) []int32
	// lookUp is gather for a column of places in a list, and returns what stands there.
	lookUp(positions, list, into []int32) []int32
	// copyTo sets one figure of each of some positions.
	copyTo(all []figures, figure int, positions []int32)
	// addTo adds the value at each position to one of the sums in the matching slot.
	addTo(all []toolSums, measure int, positions, slots []int32)
	// find appends the positions below end that have a value.
	find(value int64, end int, positions []int32) []int32

	// stored returns the smallest value, the bytes of each cell, and the cells.
	stored() (base int64, width int, cells any)
	size() int
}

func newColumn(values []int64) column {
	if len(values) == 0 {
		return constant(0)
	}
	base := slices.Min(values)
	switch spread := uint64(slices.Max(values) - base); {
	case spread == 0:
		return constant(base)
	case spread <= math.MaxUint8:
		return narrow[uint8](values, base)
	case spread <= math.MaxUint16:
		return narrow[uint16](values, base)
	case spread <= math.MaxUint32:
		return narrow[uint32](values, base)
	default:
		return narrow[uint64](values, base)
	}
}

// columnsOf makes a column of each field of some records, which stand in a row in values.
func columnsOf(values []int64, fields int) []column {
	columns := make([]column, fields)
	field := make([]int64, len(values)/max(fields, 1))
	for offset := range columns {
		for i := range field {
			field[i] = values[i*fields+offset]
		}
		columns[offset] = newColumn(field)
	}
	return columns
}

type cell interface {
	uint8 | uint16 | uint32 | uint64
}

// offsets has each value as its distance from the smallest.
type offsets[T cell] struct {
	base  int64
	cells []T
}

func narrow[T cell](values []int64, base int64) *offsets[T] {
	c := &offsets[T]{base: base, cells: make([]T, len(values))}
	for i, value := range values {
		c.cells[i] = T(value - base)
	}
	return c
}

func (c *offsets[T]) at(position int) int64 { return c.base + int64(c.cells[position]) }

func (c *offsets[T]) highest() int64 { return c.base + int64(slices.Max(c.cells)) }

func (c *offsets[T]) sum(positions []int32) uint64 {
	total, cells := uint64(c.base)*uint64(len(positions)), c.cells
	for _, position := range positions {
		total += uint64(cells[position])
	}
	return total
}

func (c *offsets[T]) gather(positions, into []int32) []int32 {
	into = resize(into, len(positions))
	base, cells := int32(c.base), c.cells
	for i, position := range positions {
		into[i] = base + int32(cells[position])
	}
	return into
}

func (c *offsets[T]) lookUp(positions, list, into []int32) []int32 {
	into = resize(into, len(positions))
	list, cells := list[c.base:], c.cells
	for i, position := range positions {
		into[i] = list[cells[position]]
	}
	return into
}

func (c *offsets[T]) copyTo(all []figures, figure int, positions []int32) {
	base, cells := c.base, c.cells[:len(all)]
	for _, position := range positions {
		all[position][figure] = base + int64(cells[position])
	}
}

func (c *offsets[T]) addTo(all []toolSums, measure int, positions, slots []int32) {
	base, cells, slots := uint64(c.base), c.cells, slots[:len(positions)]
	for i, position := range positions {
		sum := &all[slots[i]][measure]
		*sum = saturatingAdd(*sum, base+uint64(cells[position]))
	}
}

func (c *offsets[T]) find(value int64, end int, positions []int32) []int32 {
	wanted := T(value - c.base)
	if c.base+int64(wanted) != value {
		return positions
	}
	// It writes each position and counts only the matches, since a branch on random data would cost more.
	n := len(positions)
	positions = slices.Grow(positions, end)[:n+end]
	for position, cell := range c.cells[:end] {
		positions[n] = int32(position)
		n += countIf(cell == wanted)
	}
	return positions[:n]
}

func (c *offsets[T]) stored() (base int64, width int, cells any) {
	return c.base, binary.Size(T(0)), c.cells
}

func (c *offsets[T]) size() int { return len(c.cells) * binary.Size(T(0)) }

// constant is a column of equal numbers, which takes no room.
type constant int64

func (c constant) at(int) int64 { return int64(c) }

func (c constant) highest() int64 { return int64(c) }

func (c constant) sum(positions []int32) uint64 { return uint64(c) * uint64(len(positions)) }

func (c constant) gather(positions, into []int32) []int32 {
	into = resize(into, len(positions))
	for i := range into {
		into[i] = int32(c)
	}
	return into
}

func (c constant) lookUp(positions, list, into []int32) []int32 {
	if len(positions) == 0 {
		return into[:0]
	}
	return constant(list[c]).gather(positions, into)
}

func (c constant) copyTo(all []figures, figure int, positions []int32) {
	for _, position := range positions {
		all[position][figure] = int64(c)
	}
}

func (c constant) addTo(all []toolSums, measure int, _, slots []int32) {
	if c == 0 {
		return
	}
	for _, slot := range slots {
		all[slot][measure] = saturatingAdd(all[slot][measure], uint64(c))
	}
}

func (c constant) find(value int64, end int, positions []int32) []int32 {
	if value != int64(c) {
		return positions
	}
	return appendRange(positions, 0, end)
}

func (c constant) stored() (base int64, width int, cells any) { return int64(c), 0, []uint8(nil) }

func (constant) size() int { return 0 }
