package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

const (
	rankedTools = 10
	// leastPeak keeps a single run from filling a chart's height.
	leastPeak = 4
)

type overviewPage struct {
	Filter *filter
	Set    runSet
	// LimitsBypassed says that there are requests or runs on which a limit could not act.
	LimitsBypassed bool

	Calendar         calendar
	Endings          []endingRow
	Failing, Slowest []toolRow
}

// endingRow is one state's own chart, so that no colour has to be told from another.
type endingRow struct {
	State   event.State
	Count   runCount
	Columns []column
}

type toolRow struct {
	record.ToolTotals
	// Used counts the runs that called the tool, and FailedIn those in which it failed.
	Used, FailedIn runCount
	Width          string
}

func (s site) overview(r *http.Request, values url.Values) (page, error) {
	f, err := newFilter("overview", values, s.now(), filterOptions{defaultPeriod: "24h"})
	if err != nil {
		return page{}, err
	}
	body := &overviewPage{Filter: f}
	if f.Problem == nil {
		err = s.fillOverview(r.Context(), body)
	}
	return f.page("overview", "Overview", refreshOften, body), err
}

func (s site) fillOverview(ctx context.Context, body *overviewPage) error {
	q := body.Filter.Query.Filters()
	totals, err := s.runs.Totals(ctx, record.TotalsQuery{Query: q})
	if err != nil {
		return err
	}
	body.Set = setOf(totals)
	if len(totals.Buckets) > 0 {
		body.Calendar = newCalendar(totals, q, s.now())
		for _, state := range event.States {
			body.Endings = append(body.Endings, body.chartOf(state, totals.Buckets))
		}
	}
	body.Failing = body.rank(totals.Tools, func(t record.ToolTotals) int64 { return t.FailedRuns })
	body.Slowest = body.rank(totals.Tools, func(t record.ToolTotals) int64 { return t.MeanMS().Int() })

	unenforcedRuns, err := s.anyRun(ctx, q.With(record.ByGap, string(event.GapBudgetNotEnforced)))
	body.LimitsBypassed = unenforcedRuns || len(s.unenforcedRequests()) > 0
	return err
}

func (p *overviewPage) chartOf(state event.State, buckets []record.Bucket) endingRow {
	row, peak := endingRow{State: state, Count: p.Set.InState(state)}, int64(leastPeak)
	for _, bucket := range buckets {
		peak = max(peak, bucket.States[state])
	}
	for _, bucket := range buckets {
		if n := bucket.States[state]; n > 0 {
			runs := runSet{Tally: bucket.Tally}.InState(state)
			row.Columns = append(row.Columns, p.Calendar.column(bucket.Start, ratio(n, peak), formatCount(n, "run", "runs"), runs))
		}
	}
	return row
}

// rank lists the tools with the highest scores above 0.
func (p *overviewPage) rank(tools []record.ToolTotals, score func(record.ToolTotals) int64) (rows []toolRow) {
	ranked := slices.DeleteFunc(slices.Clone(tools), func(t record.ToolTotals) bool { return score(t) == 0 })
	slices.SortStableFunc(ranked, func(a, b record.ToolTotals) int {
		return cmp.Or(cmp.Compare(score(b), score(a)), cmp.Compare(a.Calls, b.Calls))
	})
	for _, tool := range ranked[:min(len(ranked), rankedTools)] {
		row := toolRow{
			ToolTotals: tool, Width: percent(ratio(score(tool), score(ranked[0]))),
			Used: p.Set.withTool(record.ByTool, tool.Name, tool.Runs), FailedIn: p.Set.withTool(record.ByFailedTool, tool.Name, tool.FailedRuns),
		}
		row.FailedIn.Of = tool.Runs
		rows = append(rows, row)
	}
	return rows
}
