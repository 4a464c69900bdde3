package index

import (
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// This file has the two passes of a grouping by a dimension with many values.

// rankCounter is the first pass.
type rankCounter struct {
	*grouping
	ranks ranking
}

func (g *grouping) rankAll() (ranking, error) {
	rankings, err := summarize(g.scan, g.joinedStretches(), &rankCounter{grouping: g})
	all := make(ranking, len(g.dictionary.snapshot().ends))
	for _, ranks := range rankings {
		for id, ranked := range ranks {
			all[id].add(ranked.cost, ranked.runs)
		}
	}
	return all, err
}

func (c *rankCounter) describe() (summaryKind, Sections) {
	return summaryKind{fmt.Sprint("ranks ", c.countsOnly), c.dictionary.seed}, c.sections()
}

func (c *rankCounter) add() error {
	c.eachMembers(func(m *members) {
		c.ranks, c.figures = extend(c.ranks, m.end), resize(c.figures, m.length)
		costs := m.columns[amountCost]
		if c.countsOnly {
			costs = constant(0)
		}
		costs.copyTo(c.figures, amountCost, m.distinct)
		c.ranks.add(m, c.figures)
	})
	return nil
}

func (c *rankCounter) take() (taken ranking) {
	taken, c.ranks = c.ranks, nil
	return taken
}

// pageCounter is the second pass. It adds up the groups of one page.
type pageCounter struct {
	*grouping
	// ids are those of the groups, sorted, since their order changes more often than they do.
	ids []int32
	// places has for each id its place in ids plus one, or 0 if it is not there.
	places []int32
}

func (g *grouping) addUpPage(ids []int32) ([]groupSummary, error) {
	c := &pageCounter{grouping: g, ids: slices.Sorted(slices.Values(ids)), places: make([]int32, len(g.dictionary.snapshot().ends))}
	for place, id := range c.ids {
		c.places[id] = int32(place + 1)
	}
	g.groups = make([]group, len(ids))
	if len(ids) > fewValues {
		return summarize(g.scan, g.joinedStretches(), c)
	}
	return summarize(g.scan, g.stretches, c)
}

func (c *pageCounter) describe() (summaryKind, Sections) {
	return summaryKind{fmt.Sprint("page ", xxhash.Sum64String(fmt.Sprint(c.ids))), c.dictionary.seed}, c.sections()
}

func (c *pageCounter) add() error {
	c.eachMembers(func(m *members) {
		c.places = extend(c.places, m.end)
		m.keep(c.places)
		c.addUp(m)
	})
	return nil
}

func (c *pageCounter) take() groupSummary {
	taken := c.grouping.take()
	for i := range taken {
		taken[i].id = c.ids[taken[i].id]
	}
	return taken
}
