package index

import (
	"cmp"
	"maps"
	"slices"

	"github.com/runstitch/runstitch/internal/record"
)

// Entry is a run, with the number by which its store knows it.
type Entry struct {
	Num  int64
	Head *record.Head
}

// Build indexes up to BlockSize runs. It reorders entries.
func Build(entries []Entry) *Block {
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Head.Order, b.Head.Order), cmp.Compare(a.Num, b.Num))
	})
	var (
		order  = make([]int64, 0, 2*len(entries))
		traces = make([]int64, 0, len(entries))
		ofRuns = make([]int64, 0, figureCount*len(entries))
		tables = tableBuilders{}
		labels []record.Label
	)
	for row, entry := range entries {
		h := entry.Head
		order, traces = append(order, entry.Num, int64(h.Order)), append(traces, traceHash(string(h.TraceID)))
		ofRun := figuresOf(h, h.Usage.Spent(), h.UnpricedTokens())
		ofRuns = append(ofRuns, ofRun[:]...)
		labels = h.AppendLabels(labels[:0])
		for _, label := range labels {
			tables.add(label.Dimension, label.Value, row, nil)
		}
		for i := range h.Tools {
			measures := measureTool(&h.Tools[i])
			tables.add(record.ByTool, h.Tools[i].Name, row, measures[:])
		}
		for _, model := range h.Models {
			if model.Name != "" {
				ofModel := figuresOf(h, model.Usage, model.UnpricedTokens)
				tables.add(record.ByModel, model.Name, row, ofModel[:])
			}
		}
	}
	b := &Block{rows: len(entries)}
	for number := range b.sections {
		b.sections[number] = &section{}
	}
	b.sections[orderSection].columns = columnsOf(order, 2)
	b.sections[tracesSection].columns = columnsOf(traces, 1)
	b.sections[figuresSection].columns = columnsOf(ofRuns, figureCount)
	for _, dimension := range slices.Sorted(maps.Keys(tables)) {
		s := b.sections[sectionOf(dimension)]
		s.tables = append(s.tables, tables[dimension].build(dimension, b.rows))
	}
	for _, s := range b.sections {
		s.measure()
	}
	return b
}

type tableBuilders map[record.Dimension]*tableBuilder

// tableBuilder takes postings in the order of their rows.
type tableBuilder struct {
	labelled rowSet
	// numbers has the values in the order in which they came.
	numbers map[string]int32
	// postings has the row and the value's number of each.
	postings [][2]int32
	measures []int64
}

func (all tableBuilders) add(dimension record.Dimension, value string, row int, measures []int64) {
	b := all[dimension]
	if b == nil {
		b = &tableBuilder{numbers: map[string]int32{}}
		all[dimension] = b
	}
	number, known := b.numbers[value]
	if !known {
		number = int32(len(b.numbers))
		b.numbers[value] = number
	}
	b.labelled.add(row)
	b.postings, b.measures = append(b.postings, [2]int32{int32(row), number}), append(b.measures, measures...)
}

func (b *tableBuilder) build(dimension record.Dimension, blockRows int) *table {
	t := &table{dimension: dimension, values: len(b.numbers), postings: len(b.postings), labelled: b.labelled}
	labelOf, textEnds := make([]int64, t.values), make([]int64, t.values)
	for label, value := range slices.Sorted(maps.Keys(b.numbers)) {
		t.text = append(t.text, value...)
		labelOf[b.numbers[value]], textEnds[label] = int64(label), int64(len(t.text))
	}
	t.textEnds = newColumn(textEnds)

	t.starts = constant(0)
	if t.onePerRow = t.hasOnePerRow(blockRows); !t.onePerRow {
		starts := make([]int64, blockRows+1)
		for _, posting := range b.postings {
			starts[posting[0]+1]++
		}
		for row := range blockRows {
			starts[row+1] += starts[row]
		}
		t.starts = newColumn(starts)
	}
	values := make([]int64, t.postings)
	for i, posting := range b.postings {
		values[i] = labelOf[posting[1]]
	}
	t.labels = newColumn(values)

	t.measures = columnsOf(b.measures, len(b.measures)/t.postings)
	return t
}
