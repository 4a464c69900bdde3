package store

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

// Totals are kept ready for each hour, day and 30 days, for each tenant and for
// all together (scope ""). Grains and buckets are in hours.
var grains = []int64{30 * 24, 24, 1}

const (
	toolCounters = 8
	// hourlyChart is the longest range that is charted by the hour.
	hourlyChart = 72
	// dailyChart is the longest range that is charted by the day.
	dailyChart = 400 * 24
)

const isCell = `(scope = ? AND grain = ? AND bucket = ? AND name = ?)`

var (
	addStateTotals = newBulk(`INSERT INTO runstitch_state_totals AS t VALUES`, `(?, ?, ?, ?, ?)`, `, `,
		`ON CONFLICT (scope, grain, bucket, name) DO UPDATE SET runs = t.runs + excluded.runs`)
	addToolTotals = newBulk(`INSERT INTO runstitch_tool_totals AS t VALUES`, `(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, `, `,
		`ON CONFLICT (scope, grain, bucket, name) DO UPDATE SET succeeded = t.succeeded + excluded.succeeded,
		failed = t.failed + excluded.failed, returned = t.returned + excluded.returned, denied = t.denied + excluded.denied,
		not_run = t.not_run + excluded.not_run, unknown = t.unknown + excluded.unknown,
		timed = t.timed + excluded.timed, duration_ms = t.duration_ms + excluded.duration_ms`)

	dropEmptyStateTotals = newBulk(`DELETE FROM runstitch_state_totals WHERE runs = 0 AND (`, isCell, ` OR `, `)`)
	dropEmptyToolTotals  = newBulk(`DELETE FROM runstitch_tool_totals WHERE succeeded + failed + returned + denied + not_run + unknown + timed = 0 AND (`, isCell, ` OR `, `)`)
)

type counters [toolCounters]int64

func toolFields(t *record.ToolTotals) [toolCounters]*int64 {
	return [...]*int64{&t.Succeeded, &t.Failed, &t.Returned, &t.Denied, &t.NotRun, &t.Unknown, &t.Timed, &t.DurationMS}
}

type cell struct {
	scope         string
	grain, bucket int64
	name          string
}

// tally holds what is to be added to a table of totals.
type tally map[cell]counters

func (t *tally) add(at cell, amounts counters) {
	if *t == nil {
		*t = tally{}
	}
	sum := (*t)[at]
	for i := range sum {
		sum[i] += amounts[i]
	}
	(*t)[at] = sum
}

func hourOf(t record.Time) int64 { return max(int64(t), 0) / int64(time.Hour) }

// count adds a run to its tenant's hour, or with sign -1 takes it out.
func (c *indexChange) count(h *head, started record.Time, sign int64) {
	at := cell{scope: string(h.Tenant), bucket: hourOf(started), name: string(h.State)}
	c.states.add(at, counters{sign})
	for i := range h.Tools {
		var amounts counters
		for n, field := range toolFields(&h.Tools[i]) {
			amounts[n] = sign * *field
		}
		at.name = h.Tools[i].Name
		c.tools.add(at, amounts)
	}
}

// rows spreads the tally over all grains and scopes, as parameters in key order:
// each cell that changes, and the first width of its counters.
func (t *tally) rows(width int) (args []any) {
	var spread tally
	for at, amounts := range *t {
		for _, scope := range slices.Compact([]string{"", at.scope}) {
			for _, grain := range grains {
				spread.add(cell{scope: scope, grain: grain, bucket: at.bucket - at.bucket%grain, name: at.name}, amounts)
			}
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(spread), func(a, b cell) int {
		return cmp.Or(cmp.Compare(a.scope, b.scope), cmp.Compare(a.grain, b.grain), cmp.Compare(a.bucket, b.bucket), cmp.Compare(a.name, b.name))
	}) {
		if amounts := spread[at]; amounts != (counters{}) {
			args = append(args, at.scope, at.grain, at.bucket, at.name)
			for _, amount := range amounts[:width] {
				args = append(args, amount)
			}
		}
	}
	return args
}

// stretch is the buckets of one grain from one hour up to another.
type stretch struct{ grain, from, to int64 }

// cover returns the fewest buckets that make up a range of hours.
func cover(from, to int64, grains []int64) []stretch {
	if from >= to {
		return nil
	}
	grain := grains[0]
	first, end := (from+grain-1)/grain*grain, to/grain*grain
	if first >= end {
		return cover(from, to, grains[1:])
	}
	return slices.Concat(cover(from, first, grains[1:]), []stretch{{grain, first, end}}, cover(end, to, grains[1:]))
}

const inStretch = ` WHERE scope = ? AND grain = ? AND bucket >= ? AND bucket < ?`

// Totals counts stored runs by state and their calls by tool.
func (s *Store) Totals(ctx context.Context, q record.TotalsQuery) (*record.Totals, error) {
	from, to := hourOf(record.TimeOf(q.From)), hourOf(math.MaxInt64)
	if !q.To.IsZero() {
		to = hourOf(record.TimeOf(q.To.Add(time.Hour - 1)))
	}
	totals := &record.Totals{States: record.StateCounts{}}
	if err := s.chartStates(s.read(ctx), q.Tenant, from, to, totals); err != nil {
		return nil, err
	}
	var err error
	totals.Tools, err = sumTools(s.read(ctx), q.Tenant, cover(from, to, grains))
	return totals, err
}

func (s *Store) chartStates(r *session, scope string, from, to int64, totals *record.Totals) error {
	first := from
	if from == 0 {
		first = to
		err := r.query(`SELECT bucket FROM runstitch_state_totals WHERE scope = ? AND grain = 1 AND runs > 0 ORDER BY bucket LIMIT 1`, []any{scope}, []any{&first}, nil)
		if err != nil {
			return err
		}
	}
	used := grains
	switch hours := min(to, hourOf(s.now())+1) - first; {
	case hours <= hourlyChart:
		used = grains[2:]
	case hours <= dailyChart:
		used = grains[1:]
	}
	totals.BucketMS = used[0] * time.Hour.Milliseconds()
	var (
		hour, runs int64
		state      string
	)
	for _, part := range cover(from, to, used) {
		err := r.query(`SELECT bucket, name, runs FROM runstitch_state_totals`+inStretch+` AND runs > 0 ORDER BY bucket`,
			[]any{scope, part.grain, part.from, part.to}, []any{&hour, &state, &runs}, func() error {
				start := record.Time((hour - hour%used[0]) * int64(time.Hour))
				if n := len(totals.Buckets); n == 0 || totals.Buckets[n-1].Start != start {
					totals.Buckets = append(totals.Buckets, record.Bucket{Start: start, States: record.StateCounts{}})
				}
				totals.Buckets[len(totals.Buckets)-1].States[event.State(state)] += runs
				totals.States[event.State(state)] += runs
				totals.Runs += runs
				return nil
			})
		if err != nil {
			return err
		}
	}
	return nil
}

func sumTools(r *session, scope string, parts []stretch) ([]record.ToolTotals, error) {
	var (
		name    string
		amounts counters
		sums    tally
	)
	into := []any{&name}
	for i := range amounts {
		into = append(into, &amounts[i])
	}
	for _, part := range parts {
		err := r.query(`SELECT name, succeeded, failed, returned, denied, not_run, unknown, timed, duration_ms FROM runstitch_tool_totals`+inStretch,
			[]any{scope, part.grain, part.from, part.to}, into, func() error {
				sums.add(cell{name: name}, amounts)
				return nil
			})
		if err != nil {
			return nil, err
		}
	}
	var tools []record.ToolTotals
	for at, sum := range sums {
		t := record.ToolTotals{Name: at.name}
		for n, field := range toolFields(&t) {
			*field = sum[n]
		}
		if t.Calls = t.Succeeded + t.Failed + t.Returned + t.Denied + t.NotRun + t.Unknown; t.Calls > 0 {
			tools = append(tools, t)
		}
	}
	slices.SortFunc(tools, func(a, b record.ToolTotals) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Name, b.Name))
	})
	return tools, nil
}
