package index

import (
	"cmp"
	"slices"

	"github.com/runstitch/runstitch/internal/record"
)

// toolCounter adds up the calls of the selected rows by tool.
type toolCounter struct {
	*scan
	dictionary *dictionary
	// sums is by a tool's id.
	sums []toolSums
}

type toolSums [toolMeasures]uint64

type toolSummary []usedTool

type usedTool struct {
	id   int
	sums toolSums
}

func (s toolSummary) size() int { return len(s) * 8 * (1 + toolMeasures) }

func (c *toolCounter) describe() (summaryKind, Sections) {
	return summaryKind{"tools", c.dictionary.seed}, only(toolsSection)
}

func (c *toolCounter) add() error {
	t := c.block.tableOf(record.ByTool)
	known := c.dictionary.idsOf(t)
	c.sums = extend(c.sums, known.end)
	c.scratch.take(t, c.rows(), known.ids)
	for measure, values := range t.measures {
		values.addTo(c.sums, measure, c.scratch.positions, c.scratch.ids)
	}
	return nil
}

func (c *toolCounter) take() (used toolSummary) {
	for id := range c.sums {
		if c.sums[id][measureRuns] > 0 {
			used = append(used, usedTool{id, c.sums[id]})
		}
	}
	clear(c.sums)
	return slices.Clone(used)
}

func (s *scan) toolTotals() (tools []record.ToolTotals, err error) {
	dictionary := s.memory.dictionaries.of(record.ByTool)
	summaries, err := summarize(s, s.stretches, &toolCounter{scan: s, dictionary: dictionary})
	names := dictionary.snapshot()
	all := make([]toolSums, len(names.ends))
	for _, used := range summaries {
		for i := range used {
			addSums(all[used[i].id][:], used[i].sums[:])
		}
	}
	for id := range all {
		var tool record.ToolTotals
		for measure, field := range toolFields(&tool) {
			*field = int64(all[id][measure])
		}
		tool.Calls = tool.Succeeded + tool.Failed + tool.Returned + tool.Denied + tool.NotRun + tool.Unknown
		if tool.Calls > 0 {
			tool.Name = string(names.at(int32(id)))
			tools = append(tools, tool)
		}
	}
	slices.SortFunc(tools, func(a, b record.ToolTotals) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Name, b.Name))
	})
	return tools, err
}
