package index

import (
	"errors"
	"fmt"
	"slices"

	"github.com/runstitch/runstitch/internal/record"
)

// grouping adds up the selected rows by the values of a dimension. If those are few,
// it adds up every group. But there may be as many as there are runs, and then a first
// pass only ranks them, and a second adds up those that are on the page.
type grouping struct {
	*scan
	dimension  record.Dimension
	dictionary *dictionary
	countsOnly bool

	// groups are being added up, each at its value's id or at its place on the page.
	groups  []group
	members members
	figures []figures
}

const fewValues = 1024

var errManyValues = errors.New("too many values to add up every group")

type group struct {
	id int32
	tally
	durations durations
}

type groupSummary []group

func (s groupSummary) size() (size int) {
	for i := range s {
		size += tallyBytes + s[i].durations.size()
	}
	return size
}

func newGrouping(s *scan, dimension record.Dimension, countsOnly bool) *grouping {
	return &grouping{scan: s, dimension: dimension, dictionary: s.memory.dictionaries.of(dimension), countsOnly: countsOnly}
}

func (g *grouping) sections() Sections { return only(sectionOf(g.dimension)) | only(figuresSection) }

func (g *grouping) describe() (summaryKind, Sections) {
	return summaryKind{fmt.Sprint("groups ", g.countsOnly), g.dictionary.seed}, g.sections()
}

func (g *grouping) add() error {
	if len(g.dictionary.snapshot().ends) > fewValues {
		return errManyValues
	}
	g.eachMembers(func(m *members) {
		g.groups = extend(g.groups, m.end)
		g.addUp(m)
	})
	return nil
}

// addUp adds each member to the group whose place is in m.ids.
func (g *grouping) addUp(m *members) {
	groups := g.groups
	if g.countsOnly {
		for _, place := range m.ids {
			groups[place].count(0)
		}
		return
	}
	g.figures = resize(g.figures, m.length)
	for figure, c := range m.columns {
		c.copyTo(g.figures, figure, m.distinct)
	}
	all, positions := g.figures, m.positions[:len(m.ids)]
	for i, place := range m.ids {
		to, f := &groups[place], &all[positions[i]]
		to.add(f)
		to.durations = append(to.durations, int32(f[figureDuration]))
	}
}

func (g *grouping) take() (taken groupSummary) {
	for id := range g.groups {
		if added := &g.groups[id]; added.runs() > 0 {
			taken = append(taken, group{id: int32(id), tally: added.tally, durations: slices.Clone(added.durations)})
			*added = group{durations: added.durations[:0]}
		}
	}
	return slices.Clone(taken)
}

// addPageTo gives totals the page of groups that the query asks for.
func (g *grouping) addPageTo(totals *record.Totals) error {
	summaries, err := summarize(g.scan, g.stretches, g)
	ranks, twoPasses := rankingOf(summaries), errors.Is(err, errManyValues)
	if twoPasses {
		ranks, err = g.rankAll()
	}
	if err != nil {
		return err
	}
	names := g.dictionary.snapshot()
	ids, err := ranks.page(g.Query, names, totals)
	if err == nil && twoPasses && !g.countsOnly {
		summaries, err = g.addUpPage(ids)
	}
	if err != nil {
		return err
	}
	pieces := make(map[int32][]*group, len(ids))
	for _, summary := range summaries {
		for i := range summary {
			pieces[summary[i].id] = append(pieces[summary[i].id], &summary[i])
		}
	}
	totals.Groups = make([]record.Group, len(ids))
	for place, id := range ids {
		key := string(names.at(id))
		own := g.Query.Filters().With(g.dimension, key)
		if g.countsOnly {
			totals.Groups[place] = record.Group{Key: record.Text(key), Tally: record.Tally{Query: own.Encode(), Runs: int64(ranks[id].runs)}}
		} else {
			totals.Groups[place] = joinGroup(key, pieces[id], own)
		}
	}
	return nil
}

// joinGroup gives a group, whose runs are those that q lists.
func joinGroup(key string, pieces []*group, q record.Query) record.Group {
	var all tally
	lists := make([]durations, len(pieces))
	for i, piece := range pieces {
		all.merge(&piece.tally)
		lists[i] = piece.durations
	}
	return record.Group{Key: record.Text(key), Tally: all.result(q), Durations: percentiles(lists)}
}
