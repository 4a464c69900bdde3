// Package index answers lists and totals over many runs.
//
// It holds runs in blocks of columns, and answers a query by scanning
// them. So any filter combines with any other and with any grouping, and a total
// counts exactly the runs that the same filter lists. A block is divided into
// sections, and a query loads only those that it reads. The package knows nothing
// of databases.
package index

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/runstitch/runstitch/internal/record"
)

// BlockSize is the most runs that a block can hold.
const BlockSize = 1024

// The sections of a block. Their numbers are stored.
const (
	orderSection   = iota // each run's number and start
	figuresSection        // the columns of figure.go
	tracesSection         // the hash of each run's trace id
	toolsSection
	modelsSection
	usersSection
	labelsSection // all other dimensions but tags
	// Tags share sections by the hash of their name, since there may be any number of names.
	firstTagSection
	sectionCount = firstTagSection + 8
)

func sectionOf(dimension record.Dimension) int {
	switch {
	case dimension == record.ByTool:
		return toolsSection
	case dimension == record.ByModel:
		return modelsSection
	case dimension == record.ByUser:
		return usersSection
	case dimension.Tag() != "":
		return firstTagSection + int(xxhash.Sum64String(string(dimension))%(sectionCount-firstTagSection))
	default:
		return labelsSection
	}
}

// Sections is a set of sections, with a bit for each number.
type Sections int64

// AllSections is the whole of a block.
const AllSections Sections = 1<<sectionCount - 1

func only(section int) Sections { return 1 << section }

// Block is an immutable index of some runs, or some sections of one. Its rows are
// ordered by start. The zero value has no section.
type Block struct {
	rows     int
	sections [sectionCount]*section
}

type section struct {
	// columns have a value for each row.
	columns []column
	// tables are sorted by dimension. A dimension in which no row has a value has none.
	tables []*table
	size   int
}

func (b *Block) nums() column      { return b.sections[orderSection].columns[0] }
func (b *Block) started() column   { return b.sections[orderSection].columns[1] }
func (b *Block) traces() column    { return b.sections[tracesSection].columns[0] }
func (b *Block) figures() []column { return b.sections[figuresSection].columns }

// noTable stands for a dimension in which no row has a value.
var noTable = &table{labels: constant(0), starts: constant(0)}

func (b *Block) tableOf(dimension record.Dimension) *table {
	tables := b.sections[sectionOf(dimension)].tables
	at, found := slices.BinarySearchFunc(tables, dimension, func(t *table, d record.Dimension) int { return cmp.Compare(t.dimension, d) })
	if !found {
		return noTable
	}
	return tables[at]
}

// traceHash keeps 48 bits, so that a search among millions of runs all but never
// finds a wrong one.
func traceHash(id string) int64 { return int64(xxhash.Sum64String(strings.ToLower(id)) >> 16) }

// Len is the number of runs.
func (b *Block) Len() int { return b.rows }

// Size is about the memory that the block takes.
func (b *Block) Size() (size int) {
	for _, s := range b.sections {
		if s != nil {
			size += s.size
		}
	}
	return size
}

// Lacks returns those of some sections that the block does not have.
func (b *Block) Lacks(wanted Sections) Sections {
	for number, s := range b.sections {
		if s != nil {
			wanted &^= only(number)
		}
	}
	return wanted
}

// Bounds returns the earliest and the latest start.
func (b *Block) Bounds() (first, last record.Time) {
	return record.Time(b.started().at(0)), record.Time(b.started().at(max(b.rows-1, 0)))
}

// measure sets the section's size.
func (s *section) measure() {
	const columnBytes, tableBytes, idBytes = 48, 400, 4
	add := func(columns ...column) {
		for _, c := range columns {
			s.size += columnBytes + c.size()
		}
	}
	add(s.columns...)
	for _, t := range s.tables {
		s.size += tableBytes + len(t.text) + idBytes*t.values
		add(t.textEnds, t.starts, t.labels)
		add(t.measures...)
	}
}
