package index

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/runstitch/runstitch/internal/record"
)

// Position is a run's place in a list.
type Position struct {
	// Amount is the cost or the duration, in a list that is sorted by one.
	Amount  int64
	Started record.Time
	Num     int64
}

// Cursor returns the position as a query takes it.
func (p Position) Cursor() string {
	encoded, _ := binary.Append(nil, binary.BigEndian, p) // A Position has a fixed size.
	if p.Amount == 0 {
		encoded = encoded[amountBytes:]
	}
	return base64.RawURLEncoding.EncodeToString(encoded)
}

const amountBytes = 8

var errBadCursor = fmt.Errorf("%w: cursor must be the `next` of an earlier page", record.ErrBadQuery)

// ParseCursor reads what Cursor wrote. It returns nil for an empty cursor.
func ParseCursor(cursor string) (p *Position, err error) {
	if cursor == "" {
		return p, nil
	}
	p = &Position{}
	encoded, err := base64.RawURLEncoding.DecodeString(cursor)
	if len(encoded) == binary.Size(p)-amountBytes {
		encoded = append(make([]byte, amountBytes), encoded...)
	}
	if err != nil || len(encoded) != binary.Size(p) {
		return nil, errBadCursor
	}
	_, err = binary.Decode(encoded, binary.BigEndian, p)
	return p, err
}

// highestFirst is the order of every list but that with the oldest run first.
func highestFirst(a, b Position) int {
	if a.Amount != b.Amount {
		return cmp.Compare(b.Amount, a.Amount)
	}
	return cmp.Or(cmp.Compare(b.Started, a.Started), cmp.Compare(b.Num, a.Num))
}

func lowestFirst(a, b Position) int { return highestFirst(b, a) }

// List returns, in the query's order, the first n runs that match and that come
// after a position, which may be nil. It reorders parts.
func List(parts []Part, f Filter, after *Position, n int) ([]Position, error) {
	l := lister{selection: newSelection(f), compare: highestFirst, after: after, n: n}
	var amounts Sections
	if f.Query.Sort == record.SortCost || f.Query.Sort == record.SortDuration {
		amounts = only(figuresSection)
	}
	if f.Query.Sort == record.SortOldest {
		l.compare = lowestFirst
		slices.SortFunc(parts, func(a, b Part) int { return cmp.Compare(a.First, b.First) })
	} else {
		slices.SortFunc(parts, func(a, b Part) int { return cmp.Compare(b.Last, a.Last) })
	}
	for i := range parts {
		l.narrow()
		found, err := l.read(&parts[i], amounts)
		if err != nil {
			return nil, err
		}
		if found {
			l.collect()
		}
	}
	return l.best, nil
}

type lister struct {
	*selection
	compare func(a, b Position) int
	after   *Position
	n       int
	// best is in order, and has at most n.
	best []Position
}

// narrow limits a list by time to the starts that can still be on the page, so
// that other blocks are not even loaded.
func (l *lister) narrow() {
	full := len(l.best) == l.n
	switch l.Query.Sort {
	case record.SortNewest:
		if l.after != nil {
			l.to = min(l.to, l.after.Started)
		}
		if full {
			l.from = l.best[l.n-1].Started
		}
	case record.SortOldest:
		if l.after != nil {
			l.from = max(l.from, l.after.Started)
		}
		if full {
			l.to = l.best[l.n-1].Started
		}
	default:
	}
}

func (l *lister) collect() {
	// An amount is one more than the figure, so that a run that has none comes last.
	b, amounts, traits := l.block, column(constant(0)), column(constant(0))
	switch l.Query.Sort {
	case record.SortCost:
		amounts, traits = b.figures()[amountCost], b.figures()[figureTraits]
	case record.SortDuration:
		amounts = b.figures()[figureDuration]
	default:
	}
	had, byCost := len(l.best), l.Query.Sort == record.SortCost
	if had == l.n && amounts.highest()+1 < l.best[had-1].Amount {
		return
	}
	for _, row := range l.rows() {
		amount := amounts.at(int(row))
		if amount > 0 && byCost {
			amount++
		} else {
			amount += traits.at(int(row)) >> (knownShift + amountCost) & 1
		}
		if had == l.n && amount < l.best[had-1].Amount {
			continue
		}
		p := Position{Amount: amount, Started: record.Time(b.started().at(int(row))), Num: b.nums().at(int(row))}
		if (l.after == nil || l.compare(p, *l.after) > 0) && (had < l.n || l.compare(p, l.best[had-1]) < 0) {
			l.best = append(l.best, p)
		}
	}
	if len(l.best) > had {
		slices.SortFunc(l.best, l.compare)
		l.best = l.best[:min(len(l.best), l.n)]
	}
}
