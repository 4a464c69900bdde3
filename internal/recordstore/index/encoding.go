package index

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"github.com/cespare/xxhash/v2"

	"github.com/runstitch/runstitch/internal/record"
)

// formatVersion must change with the layout of a block, or with what a label or
// a figure means. A block is derived from stored runs, so one of another
// version is not migrated but built again.
const formatVersion = 3

const checksumBytes = 8

// Encode yields the number and the stored form of each section of a whole block: the
// version, that number, the number of rows, the columns, the tables, and a checksum.
func (b *Block) Encode() iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		for number, s := range b.sections {
			w := writer{out: make([]byte, 0, s.size+64)}
			w.numbers(formatVersion, number, b.rows)
			w.columns(s.columns...)
			w.numbers(len(s.tables))
			for _, t := range s.tables {
				w.table(t)
			}
			if !yield(int64(number), binary.LittleEndian.AppendUint64(w.out, xxhash.Sum64(w.out))) {
				return
			}
		}
	}
}

type writer struct{ out []byte }

func (w *writer) numbers(numbers ...int) {
	for _, n := range numbers {
		w.out = binary.AppendVarint(w.out, int64(n))
	}
}

func (w *writer) bytes(data []byte) {
	w.numbers(len(data))
	w.out = append(w.out, data...)
}

func (w *writer) columns(columns ...column) {
	w.numbers(len(columns))
	for _, c := range columns {
		base, width, cells := c.stored()
		w.out = binary.AppendVarint(w.out, base)
		w.numbers(width, c.size())
		w.out, _ = binary.Append(w.out, binary.LittleEndian, cells) // It takes any list of integers.
	}
}

func (w *writer) table(t *table) {
	w.bytes([]byte(t.dimension))
	w.numbers(t.values, t.postings)
	w.bytes(t.text)
	for _, word := range t.labelled {
		w.out = binary.AppendVarint(w.out, int64(word))
	}
	w.columns(t.textEnds, t.starts, t.labels)
	w.columns(t.measures...)
}

var errDamaged = errors.New("the block is damaged")

// With returns a block that also has a section that Encode wrote. It does not keep data.
func (b *Block) With(data []byte) (*Block, error) {
	end := len(data) - checksumBytes
	if end < 0 || binary.LittleEndian.Uint64(data[end:]) != xxhash.Sum64(data[:end]) {
		return nil, errDamaged
	}
	r := reader{rest: data[:end]}
	if version := r.number(); version != formatVersion {
		return nil, fmt.Errorf("the block has format %d, and not %d", version, formatVersion)
	}
	number, rows := r.count(sectionCount-1), r.count(BlockSize)
	s := &section{columns: r.columns()}
	for range r.count(len(r.rest)) {
		s.tables = append(s.tables, r.table(rows))
	}
	for _, c := range s.columns {
		_, width, _ := c.stored()
		r.failed = r.failed || c.size() != width*rows
	}
	if r.failed || len(r.rest) > 0 || b.rows != 0 && b.rows != rows {
		return nil, errDamaged
	}
	s.measure()
	larger := *b
	larger.rows, larger.sections[number] = rows, s
	return &larger, nil
}

type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) number() int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		r.failed = true
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// count reads a number from 0 to most.
func (r *reader) count(most int) int {
	n := r.number()
	if n < 0 || n > int64(most) {
		r.failed = true
		return 0
	}
	return int(n)
}

func (r *reader) bytes() []byte {
	size := r.count(len(r.rest) - 1)
	if size > len(r.rest) {
		r.failed = true
		return nil
	}
	taken := r.rest[:size:size]
	r.rest = r.rest[size:]
	return taken
}

func (r *reader) columns() []column {
	columns := make([]column, r.count(max(figureCount, toolMeasures)))
	for i := range columns {
		switch base, width, data := r.number(), r.number(), r.bytes(); width {
		case 1:
			columns[i] = readOffsets[uint8](base, data)
		case 2:
			columns[i] = readOffsets[uint16](base, data)
		case 4:
			columns[i] = readOffsets[uint32](base, data)
		case 8:
			columns[i] = readOffsets[uint64](base, data)
		default:
			columns[i], r.failed = constant(base), r.failed || width != 0
		}
	}
	return columns
}

func readOffsets[T cell](base int64, data []byte) column {
	c := &offsets[T]{base: base, cells: make([]T, len(data)/binary.Size(T(0)))}
	_, _ = binary.Decode(data, binary.LittleEndian, c.cells) // There is data for every cell.
	return c
}

func (r *reader) table(blockRows int) *table {
	t := &table{dimension: record.Dimension(r.bytes()), values: int(r.number()), postings: int(r.number()), text: bytes.Clone(r.bytes())}
	for i := range t.labelled {
		t.labelled[i] = uint64(r.number())
	}
	t.onePerRow = t.hasOnePerRow(blockRows)
	if columns := r.columns(); len(columns) == 3 {
		t.textEnds, t.starts, t.labels = columns[0], columns[1], columns[2]
	} else {
		r.failed = true
	}
	t.measures = r.columns()
	return t
}
