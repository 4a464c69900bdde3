package web

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/runstitch/runstitch/internal/record"
)

const (
	groupsPerPage = 20
	costliestRuns = 5
	// sampledRuns is how many of the newest runs are read to suggest values in the filter.
	sampledRuns = 50
	offeredTags = 12
)

type spendingPage struct {
	Filter *filter
	Set    runSet

	Calendar calendar
	// Columns show cost, or tokens if nothing has a price. Peak is the highest in words.
	Columns []column
	Peak    string

	GroupBy   record.Dimension
	Groupings []link
	Groups    []spendingRow
	// GroupCount counts the groups of all pages, and More links to the next page.
	GroupCount int64
	More       string

	Costliest []*record.Row
	// Unpriced has a row for each model with tokens that the cost leaves out.
	Unpriced []spendingRow
}

type spendingRow struct {
	runSet
	Key string
	// Href leads to the spending of this group alone.
	Href         string
	Share, Width string
}

func (s site) spending(r *http.Request, values url.Values) (page, error) {
	f, err := newFilter("spending", values, s.now(), filterOptions{defaultPeriod: "30d", pageParameters: []string{"group_by"}})
	if err != nil {
		return page{}, err
	}
	body := &spendingPage{Filter: f}
	if body.GroupBy, err = parseGrouping(cmp.Or(values.Get("group_by"), string(record.ByAgent))); err != nil {
		return page{}, err
	}
	if f.Problem == nil {
		err = s.fillSpending(r.Context(), body)
	}
	return f.page("spending", "Spending", refreshSeldom, body), err
}

func (s site) fillSpending(ctx context.Context, body *spendingPage) error {
	f := body.Filter
	q := f.Query.Filters()
	paged := q
	paged.Limit, paged.Cursor = cmp.Or(f.Query.Limit, groupsPerPage), f.Query.Cursor
	totals, err := s.runs.Totals(ctx, record.TotalsQuery{Query: paged, GroupBy: body.GroupBy, Detail: record.WithoutTools})
	if err != nil || totals.Runs == 0 {
		return err
	}
	body.Set, body.Calendar = setOf(totals), newCalendar(totals, q, s.now())
	body.drawChart(totals.Buckets)
	body.listGroups(totals)

	groupings, err := s.offerGroupings(ctx, f, body.GroupBy)
	if err != nil {
		return err
	}
	for _, dimension := range groupings {
		body.Groupings = append(body.Groupings, link{
			Label: capitalize(dimensionName(dimension)), Href: f.Link("group_by", string(dimension)) + "#groups", Current: dimension == body.GroupBy,
		})
	}
	if body.Costliest, err = s.costliest(ctx, q); err != nil {
		return err
	}
	if totals.UnpricedTokens > 0 {
		body.Unpriced, err = s.unpricedModels(ctx, q)
	}
	return err
}

func (p *spendingPage) drawChart(buckets []record.Bucket) {
	measure := func(set runSet) (int64, string) { return set.Cost.Nanos().Int(), set.FormatCost() }
	if !p.Set.Cost.Known() {
		measure = func(set runSet) (int64, string) { return set.Tokens().Int(), formatCompact(set.Tokens()) + " tokens" }
	}
	var peak int64
	for _, bucket := range buckets {
		if value, text := measure(runSet{Tally: bucket.Tally}); value > peak {
			peak, p.Peak = value, text
		}
	}
	for _, bucket := range buckets {
		set := runSet{Tally: bucket.Tally}
		if value, text := measure(set); value > 0 {
			runs := runCount{N: set.Runs, Href: set.ByCost()}
			p.Columns = append(p.Columns, p.Calendar.column(bucket.Start, ratio(value, peak), text+" in "+formatCount(set.Runs, "run", "runs"), runs))
		}
	}
}

func (p *spendingPage) listGroups(totals *record.Totals) {
	for _, group := range totals.Groups {
		row := spendingRow{runSet: runSet{group.Tally, group.Durations}, Key: string(group.Key)}
		if group.Cost.Known() {
			share := ratio(group.Cost.Nanos().Int(), totals.Cost.Nanos().Int())
			row.Share, row.Width = formatShare(share), percent(share)
		}
		// The period stays as the reader wrote it, so that its button stays marked.
		row.Href = p.Filter.Path + query(row.filters(), "from", p.Filter.Values.Get("from"), "to", p.Filter.Values.Get("to"), "group_by", string(nextGrouping(p.GroupBy)))
		p.Groups = append(p.Groups, row)
	}
	p.GroupCount = int64(totals.GroupCount)
	if totals.Next != "" {
		p.More = p.Filter.Link("cursor", string(totals.Next)) + "#groups"
	}
}

// nextGrouping is how to divide the spending of one group further.
func nextGrouping(dimension record.Dimension) record.Dimension {
	if dimension == record.ByAgent {
		return record.ByModel
	}
	return record.ByAgent
}

func parseGrouping(name string) (record.Dimension, error) {
	q, err := record.ParseTotalsQuery(url.Values{"group_by": {name}}, time.Time{})
	return q.GroupBy, err
}

// offerGroupings gives the usual dimensions, the tags that the filter's runs use most,
// and the current one. It also has the filter suggest the names of the newest runs.
func (s site) offerGroupings(ctx context.Context, f *filter, current record.Dimension) ([]record.Dimension, error) {
	q := f.Query.Filters()
	q.Limit = sampledRuns
	newest, err := s.runs.List(ctx, q)
	if err != nil {
		return nil, err
	}
	f.suggestFrom(newest.Runs)
	dimensions := []record.Dimension{record.ByAgent, record.ByModel, record.ByUser, record.ByRoute}
	if slices.ContainsFunc(newest.Runs, func(run *record.Row) bool { return run.Tenant != newest.Runs[0].Tenant }) {
		dimensions = append(dimensions, record.ByTenant)
	}
	q.Limit = record.MaxLimit
	tagged, err := s.runs.Totals(ctx, record.TotalsQuery{Query: q, GroupBy: record.ByTagNames, Detail: record.CountsOnly})
	if err != nil {
		return nil, err
	}
	uses := map[record.Dimension]int64{}
	for _, group := range tagged.Groups {
		for name := range strings.FieldsFuncSeq(string(group.Key), func(r rune) bool { return r == ',' }) {
			uses[record.ByTag(name)] += group.Runs
		}
	}
	tags := slices.SortedFunc(maps.Keys(uses), func(a, b record.Dimension) int { return cmp.Or(cmp.Compare(uses[b], uses[a]), cmp.Compare(a, b)) })
	dimensions = append(dimensions, slices.Sorted(slices.Values(tags[:min(len(tags), offeredTags)]))...)
	if current != "" && !slices.Contains(dimensions, current) {
		dimensions = append(dimensions, current)
	}
	return dimensions, nil
}

func (s site) costliest(ctx context.Context, q record.Query) ([]*record.Row, error) {
	q.Sort, q.Limit = record.SortCost, costliestRuns
	found, err := s.runs.List(ctx, q)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(found.Runs, func(run *record.Row) bool { return !run.Usage.Cost.Known() }), nil
}

func (s site) unpricedModels(ctx context.Context, q record.Query) (rows []spendingRow, err error) {
	q = q.With(record.FlagPriced, "")
	q.Limit = record.MaxLimit
	totals, err := s.runs.Totals(ctx, record.TotalsQuery{Query: q, GroupBy: record.ByModel, Detail: record.WithoutTools})
	if err != nil {
		return nil, err
	}
	for _, group := range totals.Groups {
		if group.UnpricedTokens > 0 {
			rows = append(rows, spendingRow{runSet: runSet{Tally: group.Tally}, Key: string(group.Key)})
		}
	}
	slices.SortStableFunc(rows, func(a, b spendingRow) int { return cmp.Compare(b.UnpricedTokens, a.UnpricedTokens) })
	return rows[:min(len(rows), groupsPerPage)], nil
}
