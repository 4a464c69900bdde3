package index

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/runstitch/runstitch/internal/record"
)

// Totals adds up the runs that match a filter: in all, over time, by tool, and by
// the groups of q, which must be the filter's query.
func Totals(parts []Part, f Filter, q *record.TotalsQuery, memory *Memory, now time.Time) (*record.Totals, error) {
	s := newScan(parts, f, memory)
	countsOnly := q.Detail == record.CountsOnly
	summaries, err := summarize(s, s.stretches, &hourCounter{scan: s, countsOnly: countsOnly})
	if err != nil {
		return nil, err
	}
	totals := overTime(summaries, q.Filters(), now)
	if countsOnly {
		totals = &record.Totals{Tally: record.Tally{Query: totals.Query, Runs: totals.Runs, States: totals.States}}
	}
	if q.Detail == record.FullDetail {
		totals.Tools, err = s.toolTotals()
	}
	if q.GroupBy != "" && err == nil {
		err = newGrouping(s, q.GroupBy, countsOnly).addPageTo(totals)
	}
	return totals, err
}

// hourCounter adds up the selected rows by the hour of their start.
type hourCounter struct {
	*scan
	countsOnly bool
	hourSummary
	gathered []int32
}

type hourSummary struct {
	// hours may have an hour more than once.
	hours     []hourTally
	durations durations
}

type hourTally struct {
	// hour is counted from 1970.
	hour int64
	tally
}

func (s hourSummary) size() int { return tallyBytes*len(s.hours) + s.durations.size() }

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

func hourOf(t record.Time) int64 { return floorDiv(int64(t), int64(time.Hour)) }

func (c *hourCounter) describe() (summaryKind, Sections) {
	return summaryKind{name: fmt.Sprint("hours ", c.countsOnly)}, only(figuresSection)
}

func (c *hourCounter) add() error {
	columns, started := c.block.figures(), c.block.started()
	hourAt := func(row int32) int64 { return hourOf(record.Time(started.at(int(row)))) }
	for rows := c.rows(); len(rows) > 0; {
		next, n := hourTally{hour: hourAt(rows[0])}, len(rows)
		if !c.countsOnly {
			n = sort.Search(len(rows), func(i int) bool { return hourAt(rows[i]) > next.hour })
			for amount := range amountCount {
				next.sums[amount] = columns[amount].sum(rows[:n])
			}
			c.gathered = columns[figureDuration].gather(rows[:n], c.gathered)
			c.durations = append(c.durations, c.gathered...)
		}
		c.gathered = columns[figureTraits].gather(rows[:n], c.gathered)
		for _, traits := range c.gathered {
			next.count(traits)
		}
		if last := len(c.hours) - 1; last >= 0 && (c.countsOnly || c.hours[last].hour == next.hour) {
			c.hours[last].merge(&next.tally)
		} else {
			c.hours = append(c.hours, next)
		}
		rows = rows[n:]
	}
	return nil
}

func (c *hourCounter) take() hourSummary {
	taken := hourSummary{hours: slices.Clone(c.hours), durations: slices.Clone(c.durations)}
	c.hours, c.durations = c.hours[:0], c.durations[:0]
	return taken
}

// overTime gives the totals of the whole and of its buckets.
func overTime(summaries []hourSummary, q record.Query, now time.Time) *record.Totals {
	var lists []durations
	first := int64(math.MaxInt64)
	for _, s := range summaries {
		lists = append(lists, s.durations)
		for i := range s.hours {
			first = min(first, s.hours[i].hour)
		}
	}
	size, buckets := bucketHours(&q, first, now), map[int64]*tally{}
	for _, s := range summaries {
		for i := range s.hours {
			start := floorDiv(s.hours[i].hour, size) * size
			if buckets[start] == nil {
				buckets[start] = &tally{}
			}
			buckets[start].merge(&s.hours[i].tally)
		}
	}
	totals := &record.Totals{Durations: percentiles(lists), BucketMS: size * time.Hour.Milliseconds()}
	var all tally
	for _, hour := range slices.Sorted(maps.Keys(buckets)) {
		all.merge(buckets[hour])
		start, end := time.Unix(hour*3600, 0), time.Unix((hour+size)*3600, 0)
		totals.Buckets = append(totals.Buckets, record.Bucket{Start: record.TimeOf(start), Tally: buckets[hour].result(q.Within(start, end))})
	}
	totals.Tally = all.result(q)
	return totals
}

// bucketHours picks the length of a bucket by the length of the period, which
// without a start is from the hour of the first run on.
func bucketHours(q *record.Query, first int64, now time.Time) int64 {
	const day, longestByHour, longestByDay = 24, 72, 400 * 24
	end := hourOf(record.TimeOf(now))
	if !q.To.IsZero() {
		end = min(end, hourOf(record.TimeOf(q.To)))
	}
	if !q.From.IsZero() {
		first = hourOf(record.TimeOf(q.From))
	}
	first = min(first, end)
	switch length := end - first; {
	case length <= longestByHour:
		return 1
	case length <= longestByDay:
		return day
	default:
		return 30 * day
	}
}
