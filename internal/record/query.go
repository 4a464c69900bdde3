package record

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/runstitch/runstitch/internal/event"
)

// Reader is the way to stored records, for the API, the pages and the CLI.
type Reader interface {
	Lister
	// Get returns one record, or ErrNotFound. With no tenant in the key it takes
	// the run that has none, else the only one with that id, else ErrAmbiguous.
	Get(ctx context.Context, key Key) (*Record, error)
	// Snapshot gives use the runs as they are at one moment. Several queries then agree
	// with each other, and are quicker. use must not call the Reader, nor wait for a client.
	Snapshot(ctx context.Context, use func(Lister) error) error
}

// Lister answers questions about many runs.
type Lister interface {
	// List returns one page of the runs that match.
	List(ctx context.Context, query Query) (*Page, error)
	// Totals adds up all the runs that List would return.
	Totals(ctx context.Context, query TotalsQuery) (*Totals, error)
}

// Errors that a caller can act on.
var (
	ErrNotFound  = errors.New("no such run")
	ErrAmbiguous = errors.New("several tenants use this id: name the tenant")
	ErrBadQuery  = errors.New("bad query")
)

// The sizes of a page.
const (
	DefaultLimit = 50
	MaxLimit     = 1000
)

// Sort is the order of a list.
type Sort string

// The orders. By cost or duration the highest comes first, and a run without one last.
const (
	SortNewest   Sort = ""
	SortOldest   Sort = "oldest"
	SortCost     Sort = "cost"
	SortDuration Sort = "duration"
)

// Query selects the runs that match all of its set fields.
type Query struct {
	// States matches any one of them.
	States       []event.State
	Quiet        *bool
	Tenant       string
	Conversation string
	Message      string
	// Search matches the id of a run, or that of its trace, conversation, message or user.
	Search string
	// Labels must all be the run's. One with an empty value asks for a run that
	// has no value in that dimension.
	Labels []Label
	// From and To bound the run's start; To is exclusive.
	From, To time.Time

	Sort Sort
	// Limit is DefaultLimit if 0.
	Limit int
	// Cursor is the Next of the page before.
	Cursor string
}

// TotalsQuery asks for the totals of a query's runs. Its Limit and Cursor page the groups.
type TotalsQuery struct {
	Query
	// GroupBy is one of Groupings, a tag, or empty for no groups.
	GroupBy Dimension
	Detail  Detail
}

// Detail lets a caller do without the parts of Totals that it does not show, which take time.
type Detail int

// The levels of detail.
const (
	FullDetail Detail = iota
	WithoutTools
	// CountsOnly gives the Query, Runs and States of the whole, and the Key, Query and
	// Runs of each group, the largest first.
	CountsOnly
)

// Page is part of a list. Next is empty on the last one.
type Page struct {
	Runs []*Row `json:"runs"`
	Next Text   `json:"next"`
}

// Filters returns the query without its order and its page.
func (q Query) Filters() Query {
	q.Sort, q.Limit, q.Cursor = SortNewest, 0, ""
	return q
}

// With narrows the query to the runs that have a label, or with an empty value to
// those that have none in that dimension.
func (q Query) With(dimension Dimension, value string) Query {
	if label := (Label{dimension, value}); dimension == ByTenant && value != "" && (q.Tenant == "" || q.Tenant == value) {
		q.Tenant = value
	} else if !slices.Contains(q.Labels, label) {
		q.Labels = append(slices.Clip(q.Labels), label)
	}
	return q
}

// Within narrows the query to the runs that started in a period.
func (q Query) Within(from, to time.Time) Query {
	if from.After(q.From) {
		q.From = from
	}
	if q.To.IsZero() || to.Before(q.To) {
		q.To = to
	}
	return q
}

// Condition asks for a run that has one of some values in a dimension, or if
// there are none, for a run that has no value there.
type Condition struct {
	Dimension Dimension
	AnyOf     []string
}

// Conditions lists all that the query asks of a run's labels.
func (q *Query) Conditions() (conditions []Condition) {
	narrowed := *q
	if q.Tenant != "" {
		conditions = append(conditions, Condition{ByTenant, []string{q.Tenant}})
	}
	if q.Quiet != nil && *q.Quiet {
		narrowed = q.With(FlagQuiet, True)
	} else if q.Quiet != nil {
		narrowed = q.With(FlagQuiet, "")
	}
	for _, label := range narrowed.Labels {
		condition := Condition{Dimension: label.Dimension}
		if label.Value != "" {
			condition.AnyOf = []string{label.Value}
		}
		conditions = append(conditions, condition)
	}
	if len(q.States) > 0 {
		conditions = append(conditions, Condition{ByState, q.stateNames()})
	}
	return conditions
}

func (q *Query) stateNames() []string {
	names := make([]string, len(q.States))
	for i, state := range q.States {
		names[i] = string(state)
	}
	return names
}

// Names reports whether a run has the query's conversation and message, where it has any.
func (q *Query) Names(r *Row) bool {
	return (q.Conversation == "" || q.Conversation == string(r.ConversationID)) && (q.Message == "" || q.Message == string(r.MessageID))
}

// Finds reports whether a run has the id that the query searches for, if any.
func (q *Query) Finds(r *Row) bool {
	return q.Search == "" || strings.EqualFold(q.Search, string(r.TraceID)) ||
		slices.Contains([]Text{Text(r.ID), r.ConversationID, r.MessageID, r.User}, Text(q.Search))
}

// Values returns the query's filters and order as ParseQuery takes them. Its
// times are absolute, so they mean the same runs tomorrow.
func (q Query) Values() url.Values {
	values := url.Values{}
	add := func(name, value string) {
		if value != "" {
			values.Add(name, value)
		}
	}
	for _, condition := range q.Conditions() {
		switch name := string(condition.Dimension); {
		case len(condition.AnyOf) > 0:
			add(name, strings.Join(condition.AnyOf, ","))
		case slices.Contains(Flags, condition.Dimension):
			add(name, "false")
		default:
			add("missing", name)
		}
	}
	add("conversation", q.Conversation)
	add("message", q.Message)
	add("search", q.Search)
	add("sort", string(q.Sort))
	for name, t := range map[string]time.Time{"from": q.From, "to": q.To} {
		if !t.IsZero() {
			add(name, t.UTC().Format(time.RFC3339Nano))
		}
	}
	return values
}

// Encode returns Values as a query string.
func (q Query) Encode() string { return q.Values().Encode() }
