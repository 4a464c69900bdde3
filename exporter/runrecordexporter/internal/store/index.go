package store

import (
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/runstitch/runstitch/internal/record"
)

// A term is one thing that a list can ask of a run, such as "its agent is ops",
// as a hash. runstitch_terms holds each run under each of its terms, in the order
// of a list. So every filter reads one index from its end, in both databases.

var (
	insertTerms = newBulk(`INSERT INTO runstitch_terms (term, started, run) VALUES`, `(?, ?, ?)`, `, `, `ON CONFLICT DO NOTHING`)
	deleteTerms = newBulk(`DELETE FROM runstitch_terms WHERE`, `(term = ? AND started = ? AND run = ?)`, ` OR `, ``)

	everyRun = hash("", "")
)

func hash(name, value string) int64 {
	var d xxhash.Digest
	d.Reset()
	for _, part := range [...]string{name, "\x00", value} {
		_, _ = d.WriteString(part) // It never fails.
	}
	return int64(d.Sum64())
}

type terms []int64

func (t *terms) add(name, value string) {
	if value != "" {
		*t = append(*t, hash(name, value))
	}
}

// termsOf lists what a query asks for, but for its states.
func termsOf(q *record.Query) terms {
	t := make(terms, 0, 16)
	if q.Quiet != nil {
		t.add("quiet", strconv.FormatBool(*q.Quiet))
	}
	t.add("agent", q.Agent)
	t.add("route", q.Route)
	t.add("trigger", string(q.Trigger))
	t.add("tenant", q.Tenant)
	t.add("conversation", q.Conversation)
	t.add("message", q.Message)
	t.add("tool", q.Tool)
	t.add("budget", string(q.BudgetStatus))
	return t
}

// terms are sorted and distinct.
func (h *head) terms() terms {
	t := append(termsOf(h.AsQuery()), everyRun)
	t.add("state", string(h.State))
	for _, budget := range h.Budgets {
		t.add("budget", string(budget.Status))
	}
	for i := range h.Tools {
		t.add("tool", h.Tools[i].Name)
	}
	slices.Sort(t)
	return slices.Compact(t)
}

// indexChange is what a transaction does to the terms and the totals.
type indexChange struct {
	oldTerms, newTerms []any
	states, tools      tally
}

// replace takes a run's stored head out of the indexes, and puts next in, if any.
func (c *indexChange) replace(r *run, next *head, started record.Time) {
	var before, after terms
	// A head that cannot be read leaves its terms behind, and must not stop writes.
	if r.head != nil {
		if old, err := decode[head](r.head); err == nil {
			before = old.terms()
			c.count(old, r.started, -1)
		}
	}
	if next != nil {
		after = next.terms()
		c.count(next, started, 1)
	}
	stays := func(term int64, in terms) bool {
		_, found := slices.BinarySearch(in, term)
		return found && started == r.started
	}
	var num, oldStart, newStart any = r.num, int64(r.started), int64(started)
	for _, term := range before {
		if !stays(term, after) {
			c.oldTerms = append(c.oldTerms, term, oldStart, num)
		}
	}
	for _, term := range after {
		if !stays(term, before) {
			c.newTerms = append(c.newTerms, term, newStart, num)
		}
	}
}
