package index

import (
	"sort"
	"sync/atomic"

	"github.com/runstitch/runstitch/internal/record"
)

// table has one dimension of a block: its distinct values in order, and a posting
// for each value that a row has. A value's place in that order is its label.
type table struct {
	dimension        record.Dimension
	values, postings int
	// text is all values in a row, and textEnds says where each ends.
	text     []byte
	textEnds column

	// labelled are the rows that have any value.
	labelled rowSet
	// Postings are in the order of their rows. With onePerRow, a posting's position is
	// its row. Otherwise starts has the first position of each row, and then the end.
	onePerRow      bool
	starts, labels column
	// measures are those of each posting: of a run's calls of a tool, or its figures for a model.
	measures []column

	// ids are those of the values in a dictionary, once a query has needed them.
	ids atomic.Pointer[tableIDs]
}

func (t *table) value(label int) []byte {
	var from int64
	if label > 0 {
		from = t.textEnds.at(label - 1)
	}
	return t.text[from:t.textEnds.at(label)]
}

func (t *table) find(value string) (label int, found bool) {
	label = sort.Search(t.values, func(i int) bool { return string(t.value(i)) >= value })
	return label, label < t.values && string(t.value(label)) == value
}

func (t *table) hasOnePerRow(blockRows int) bool {
	return t.postings == blockRows && t.labelled.len() == blockRows
}

// postings are some of a table's postings, in lists of the same length. Its methods reuse the lists.
type postings struct {
	positions, rows []int32
	// ids are those of their values in a dictionary.
	ids []int32

	starts, ends []int32
}

// having returns the rows that have one of some values.
func (p *postings) having(t *table, values ...string) (rows rowSet) {
	for _, value := range values {
		label, found := t.find(value)
		if !found {
			continue
		}
		if t.values == 1 {
			return t.labelled
		}
		p.positions = t.labels.find(int64(label), t.postings, p.positions[:0])
		row := 0
		for _, position := range p.positions {
			if t.onePerRow {
				row = int(position)
			}
			for !t.onePerRow && t.starts.at(row+1) <= int64(position) {
				row++
			}
			rows.add(row)
		}
	}
	return rows
}

// take makes p the postings of some rows. ids has what to put in p.ids for each label.
func (p *postings) take(t *table, rows, ids []int32) {
	if t.onePerRow {
		p.positions, p.rows = append(p.positions[:0], rows...), append(p.rows[:0], rows...)
	} else {
		p.expand(t, rows)
	}
	p.ids = t.labels.lookUp(p.positions, ids, p.ids)
}

func (p *postings) expand(t *table, rows []int32) {
	p.starts, p.ends = t.starts.gather(rows, p.starts), resize(p.ends, len(rows))
	for i, row := range rows {
		p.ends[i] = row + 1
	}
	p.ends = t.starts.gather(p.ends, p.ends)
	// It writes four postings at a time and counts only the real ones, since a loop whose
	// length differs from row to row would cost more.
	const step = 4
	positions, rowOf, n := resize(p.positions, t.postings+step), resize(p.rows, t.postings+step), int32(0)
	for i, row := range rows {
		for at, end := p.starts[i], p.ends[i]; ; at += step {
			*(*[step]int32)(positions[n:]), *(*[step]int32)(rowOf[n:]) = [step]int32{at, at + 1, at + 2, at + 3}, [step]int32{row, row, row, row}
			if end-at <= step {
				n += end - at
				break
			}
			n += step
		}
	}
	p.positions, p.rows = positions[:n], rowOf[:n]
}
