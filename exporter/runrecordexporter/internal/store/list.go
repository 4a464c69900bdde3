package store

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/runstitch/runstitch/internal/record"
)

// Place is a run's place in lists, which go from the highest to the lowest.
type Place struct {
	Started record.Time
	// Num tells apart runs that started together.
	Num int64
}

// Compare orders places as a list does.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(other.Started, p.Started), cmp.Compare(other.Num, p.Num))
}

// Cursor is the place as a Query takes it.
func (p Place) Cursor() string {
	encoded, _ := binary.Append(nil, binary.BigEndian, p) // A Place has a fixed size.
	return base64.RawURLEncoding.EncodeToString(encoded)
}

// Window is the part of a list that comes after one place and is not older than a time.
type Window struct {
	After Place
	From  record.Time
}

// WindowOf returns the window of a query's cursor and times.
func WindowOf(q *record.Query) (Window, error) {
	w := Window{After: Place{Started: math.MaxInt64}, From: math.MinInt64}
	if !q.From.IsZero() {
		w.From = record.TimeOf(q.From)
	}
	if !q.To.IsZero() {
		w.After = Place{Started: record.TimeOf(q.To), Num: math.MinInt64}
	}
	if q.Cursor != "" {
		var cursor Place
		encoded, err := base64.RawURLEncoding.DecodeString(q.Cursor)
		if n, _ := binary.Decode(encoded, binary.BigEndian, &cursor); err != nil || n == 0 || n != len(encoded) {
			return w, fmt.Errorf("%w: cursor must be the `next` of an earlier page", record.ErrBadQuery)
		}
		if cursor.Compare(w.After) > 0 {
			w.After = cursor
		}
	}
	return w, nil
}

// Holds reports whether a place is in the window.
func (w Window) Holds(p Place) bool { return p.Compare(w.After) > 0 && p.Started >= w.From }

// Listed is a run in a list.
type Listed struct {
	Row   *record.Row
	Place Place
}

// List returns, in order, the first n runs in the window that match the query's
// filters and that keep, which may be nil, accepts.
func (s *Store) List(ctx context.Context, q *record.Query, w Window, n int, keep func(*record.Row) bool) ([]Listed, error) {
	alternatives := []terms{termsOf(q)}
	if len(q.States) > 0 {
		alternatives = nil
		for _, state := range slices.Compact(slices.Sorted(slices.Values(q.States))) {
			wanted := termsOf(q)
			wanted.add("state", string(state))
			alternatives = append(alternatives, wanted)
		}
	}
	var found []Listed
	reader, reaches := s.read(ctx), map[int64]int64{}
	for _, wanted := range alternatives {
		wanted, err := rarestFirst(reader, wanted, w, reaches)
		if err != nil {
			return nil, err
		}
		// Terms are hashes, so the row has the last word.
		more, err := scan(reader, wanted, w, n, func(row *record.Row) bool { return q.Matches(row) && (keep == nil || keep(row)) })
		if err != nil {
			return nil, err
		}
		if found = Merge(found, more, n); len(found) == n {
			w.From = found[n-1].Place.Started
		}
	}
	return found, nil
}

// Merge returns the first n runs of two lists. A run that changed while they
// were read, and is in both, comes once.
func Merge(a, b []Listed, n int) []Listed {
	merged := slices.Concat(a, b)
	slices.SortFunc(merged, func(a, b Listed) int { return a.Place.Compare(b.Place) })
	seen := make(map[record.Key]bool, len(merged))
	merged = slices.DeleteFunc(merged, func(l Listed) bool {
		repeat := seen[l.Row.Key()]
		seen[l.Row.Key()] = true
		return repeat
	})
	return merged[:min(n, len(merged))]
}

const (
	termWindow = ` FROM runstitch_terms t WHERE t.term = ? AND (t.started, t.run) < (?, ?) AND t.started >= ?`
	// A scalar subquery, unlike EXISTS, leaves a planner no choice of join.
	alsoTerm    = ` AND (SELECT 1 FROM runstitch_terms o WHERE o.term = ? AND o.started = t.started AND o.run = t.run) IS NOT NULL`
	newestFirst = ` ORDER BY t.started DESC, t.run DESC`
)

func (w Window) args(term int64) []any {
	return []any{term, int64(w.After.Started), w.After.Num, int64(w.From)}
}

func scan(r *session, wanted terms, w Window, n int, keep func(*record.Row) bool) ([]Listed, error) {
	statement := `SELECT t.started, t.run, (SELECT head FROM runstitch_runs WHERE num = t.run)` +
		termWindow + strings.Repeat(alsoTerm, len(wanted)-1) + newestFirst + ` LIMIT ?`
	var (
		found   []Listed
		started int64
		encoded []byte
	)
	for read := n; read == n && len(found) < n; {
		args := w.args(wanted[0])
		for _, term := range wanted[1:] {
			args = append(args, term)
		}
		read = 0
		err := r.query(statement, append(args, n), []any{&started, &w.After.Num, &encoded}, func() error {
			read++
			if w.After.Started = record.Time(started); encoded == nil {
				return nil
			}
			row, err := decode[record.Row](encoded)
			if err == nil && len(found) < n && keep(row) {
				found = append(found, Listed{Row: row, Place: w.After})
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// rarestFirst puts first the term whose runs are fewest to read through: the one
// that must go furthest back for a sample of them. It notes in reach how far that is.
func rarestFirst(r *session, wanted terms, w Window, reach map[int64]int64) (terms, error) {
	if len(wanted) == 0 {
		return terms{everyRun}, nil
	}
	if len(wanted) == 1 {
		return wanted, nil
	}
	for _, term := range wanted {
		if _, known := reach[term]; known {
			continue
		}
		started := int64(math.MinInt64)
		if err := r.query(`SELECT t.started`+termWindow+newestFirst+` LIMIT 1 OFFSET 500`, w.args(term), []any{&started}, nil); err != nil {
			return nil, err
		}
		reach[term] = started
	}
	slices.SortFunc(wanted, func(a, b int64) int { return cmp.Compare(reach[a], reach[b]) })
	return wanted, nil
}
