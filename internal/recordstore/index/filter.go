package index

import (
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/runstitch/runstitch/internal/record"
)

// Part is a block that a query may have to read.
type Part struct {
	// Number is that of a stored block, and Stamp tells its state from any other. The
	// Stamp of a block that was made for one query is 0.
	Number, Stamp int64
	// First and Last bound the starts of its runs.
	First, Last record.Time
	// Load returns a block that has at least some sections. It is called only if the
	// query needs the block, and maybe more than once.
	Load func(Sections) (*Block, error)
	// Outdated are runs that the block has, but whose truth is in another part.
	Outdated map[int64]bool
}

// Filter selects runs. The index has no ids, so the store looks up those of the query.
type Filter struct {
	Query *record.Query
	// Named, unless nil, are the runs that have the query's conversation and message.
	Named map[int64]bool
	// Found are the runs whose own id, conversation or message is the query's search.
	Found map[int64]bool
}

// selection finds the rows of one block after another that match a filter.
type selection struct {
	Filter
	conditions []record.Condition
	// from and to bound the start. Both are inclusive.
	from, to record.Time

	// found has the keys of Found in order.
	found []int64
	// trace is the hash of the search.
	trace int64
	// sections are those that the filter reads.
	sections Sections

	block    *Block
	selected rowSet
	// listed is empty, or the selected rows in order.
	listed  []int32
	scratch postings
}

func newSelection(f Filter) *selection {
	s := &selection{
		Filter: f, conditions: f.Query.Conditions(), from: math.MinInt64, to: math.MaxInt64, sections: only(orderSection),
	}
	if !f.Query.From.IsZero() {
		s.from = record.TimeOf(f.Query.From)
	}
	if !f.Query.To.IsZero() {
		s.to = max(record.TimeOf(f.Query.To), math.MinInt64+1) - 1
	}
	for _, condition := range s.conditions {
		s.sections |= only(sectionOf(condition.Dimension))
	}
	if f.Query.Search != "" {
		s.sections |= only(tracesSection) | only(usersSection)
		s.found, s.trace = slices.Sorted(maps.Keys(f.Found)), traceHash(f.Query.Search)
	}
	return s
}

// read selects the rows of a part, and reports whether there are any. It also loads more sections.
func (s *selection) read(part *Part, more Sections) (found bool, err error) {
	if !s.overlaps(part) {
		return false, nil
	}
	b, err := part.Load(s.sections | more)
	if err != nil {
		return false, err
	}
	first, end := 0, b.rows
	if !s.covers(part) {
		first = sort.Search(b.rows, func(row int) bool { return record.Time(b.started().at(row)) >= s.from })
		end = sort.Search(b.rows, func(row int) bool { return record.Time(b.started().at(row)) > s.to })
	}
	s.block, s.selected, s.listed = b, rowRange(first, end), s.listed[:0]
	for _, condition := range s.conditions {
		if t := b.tableOf(condition.Dimension); len(condition.AnyOf) == 0 {
			s.selected.subtract(&t.labelled)
		} else {
			s.selected.intersect(new(s.scratch.having(t, condition.AnyOf...)))
		}
		if s.selected.isEmpty() {
			return false, nil
		}
	}
	if s.Query.Search != "" {
		s.requireSearch()
	}
	if s.Named != nil || len(part.Outdated) > 0 {
		nums := b.nums()
		s.keep(func(row int) bool {
			num := nums.at(row)
			return !part.Outdated[num] && (s.Named == nil || s.Named[num])
		})
	}
	return !s.selected.isEmpty(), nil
}

func (s *selection) covers(part *Part) bool { return part.First >= s.from && part.Last <= s.to }

func (s *selection) overlaps(part *Part) bool { return part.Last >= s.from && part.First <= s.to }

// rows lists the selected rows in order.
func (s *selection) rows() []int32 {
	if len(s.listed) == 0 {
		s.listed = s.selected.appendTo(s.listed)
	}
	return s.listed
}

func (s *selection) requireSearch() {
	b := s.block
	found := s.scratch.having(b.tableOf(record.ByUser), s.Query.Search)
	rows := b.traces().find(s.trace, b.rows, s.scratch.positions[:0])
	// Most blocks have no number near that of a run that was found by its id.
	lowest, width, _ := b.nums().stored()
	next, _ := slices.BinarySearch(s.found, lowest)
	if next < len(s.found) && uint64(s.found[next]-lowest)>>(8*width) == 0 {
		for row := range b.rows {
			if s.Found[b.nums().at(row)] {
				found.add(row)
			}
		}
	}
	for _, row := range rows {
		found.add(int(row))
	}
	s.selected.intersect(&found)
}

func (s *selection) keep(wanted func(row int) bool) {
	rows := s.rows()
	s.selected, s.listed = rowSet{}, rows[:0]
	for _, row := range rows {
		if wanted(int(row)) {
			s.listed = append(s.listed, row)
			s.selected.add(int(row))
		}
	}
}
