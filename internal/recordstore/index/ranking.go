package index

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"github.com/runstitch/runstitch/internal/record"
)

// ranking has, for the id of each value of a dimension, what orders its group.
type ranking []rank

type rank struct{ cost, runs uint64 }

func (r ranking) size() int { return 16 * cap(r) }

func (r *rank) add(cost, runs uint64) { r.cost, r.runs = saturatingAdd(r.cost, cost), r.runs+runs }

func (r ranking) add(m *members, all []figures) {
	positions := m.positions[:len(m.ids)]
	for i, id := range m.ids {
		r[id].add(uint64(all[positions[i]][amountCost]), 1)
	}
}

func rankingOf(summaries []groupSummary) (r ranking) {
	for _, summary := range summaries {
		for i := range summary {
			g := &summary[i]
			r = extend(r, int(g.id)+1)
			r[g.id].add(g.sums[amountCost], g.runs())
		}
	}
	return r
}

// page returns the ids from the query's cursor on, and tells totals of the rest.
func (r ranking) page(q *record.Query, names *names, totals *record.Totals) ([]int32, error) {
	skip, err := strconv.Atoi(cmp.Or(q.Cursor, "0"))
	if err != nil || skip < 0 {
		return nil, errBadCursor
	}
	for i := range r {
		totals.GroupCount += int(min(r[i].runs, 1))
	}
	skip = min(skip, totals.GroupCount)
	end := skip + min(cmp.Or(max(q.Limit, 0), record.DefaultLimit), totals.GroupCount-skip)
	if end < totals.GroupCount {
		totals.Next = record.Text(strconv.Itoa(end))
	}
	return r.first(end, names)[skip:], nil
}

// first returns the first n ids in order, without sorting the others.
func (r ranking) first(n int, names *names) (best []int32) {
	compare := func(a, b int32) int {
		if r[a] == r[b] {
			return bytes.Compare(names.at(a), names.at(b))
		}
		return cmp.Or(cmp.Compare(r[b].cost, r[a].cost), cmp.Compare(r[b].runs, r[a].runs))
	}
	trimmed := false
	for id, ranked := range r {
		if ranked.runs == 0 || trimmed && (ranked.cost < r[best[n-1]].cost || compare(int32(id), best[n-1]) > 0) {
			continue
		}
		best = append(best, int32(id))
		if len(best) == 2*n {
			slices.SortFunc(best, compare)
			best, trimmed = best[:n], true
		}
	}
	slices.SortFunc(best, compare)
	return best[:n]
}
