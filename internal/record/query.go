package record

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/runstitch/runstitch/internal/event"
)

// Reader is the way to stored records, for the API, the pages and the CLI.
type Reader interface {
	// List returns runs, newest first.
	List(ctx context.Context, query Query) (*Page, error)
	// Get returns one record, or ErrNotFound. With no tenant in the key it takes
	// the run that has none, else the only one with that id, else ErrAmbiguous.
	Get(ctx context.Context, key Key) (*Record, error)
	// Totals counts runs and calls.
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

// Query selects the runs that match all of its set fields.
type Query struct {
	// States matches any one of them.
	States       []event.State
	Quiet        *bool
	Agent        string
	Route        string
	Trigger      event.Trigger
	Tenant       string
	Conversation string
	Message      string
	Tool         string
	BudgetStatus event.BudgetStatus
	// From and To bound the run's start; To is exclusive.
	From, To time.Time
	// Limit is DefaultLimit if 0.
	Limit int
	// Cursor is the Next of the page before.
	Cursor string
}

// AsQuery returns the query that asks for this run's labels.
func (r *Row) AsQuery() *Query {
	return &Query{
		Quiet: &r.Quiet, Agent: string(r.Agent), Route: string(r.Route), Trigger: event.Trigger(r.Trigger),
		Tenant: string(r.Tenant), Conversation: string(r.ConversationID), Message: string(r.MessageID),
	}
}

// Matches reports whether a run has the state and the labels that are asked for.
// It leaves tools, budgets and times to the caller.
func (q *Query) Matches(r *Row) bool {
	is := func(want string, got Text) bool { return want == "" || want == string(got) }
	return (len(q.States) == 0 || slices.Contains(q.States, r.State)) && (q.Quiet == nil || *q.Quiet == r.Quiet) &&
		is(q.Agent, r.Agent) && is(q.Route, r.Route) && is(string(q.Trigger), r.Trigger) &&
		is(q.Tenant, r.Tenant) && is(q.Conversation, r.ConversationID) && is(q.Message, r.MessageID)
}

// Page is part of a list. Next is empty on the last one.
type Page struct {
	Runs []*Row `json:"runs"`
	Next Text   `json:"next"`
}

// ParseQuery reads the API's filters. An empty value is no filter. An unknown
// name is an error, since ignoring it would show runs that were not asked for.
// Errors wrap ErrBadQuery.
func ParseQuery(values url.Values, now time.Time) (Query, error) {
	var q Query
	err := parse(values, map[string]func(string) error{
		"state": func(value string) error {
			for name := range strings.SplitSeq(value, ",") {
				var state event.State
				if err := oneOf(&state, event.States)(name); err != nil {
					return err
				}
				q.States = append(q.States, state)
			}
			return nil
		},
		"quiet": func(value string) error {
			quiet, err := strconv.ParseBool(value)
			if q.Quiet = &quiet; err != nil {
				return errors.New("must be true or false")
			}
			return nil
		},
		"limit": func(value string) (err error) {
			if q.Limit, err = strconv.Atoi(value); err != nil || q.Limit < 1 || q.Limit > MaxLimit {
				return fmt.Errorf("must be a number from 1 to %d", MaxLimit)
			}
			return nil
		},
		"trigger":       oneOf(&q.Trigger, []event.Trigger{event.TriggerInteractive, event.TriggerScheduled}),
		"budget_status": oneOf(&q.BudgetStatus, []event.BudgetStatus{event.BudgetWithin, event.BudgetApproaching, event.BudgetExhausted, event.BudgetUnknown}),
		"agent":         name(&q.Agent),
		"route":         name(&q.Route),
		"tenant":        name(&q.Tenant),
		"conversation":  name(&q.Conversation),
		"message":       name(&q.Message),
		"tool":          name(&q.Tool),
		"cursor":        name(&q.Cursor),
		"from":          instant(&q.From, now),
		"to":            instant(&q.To, now),
	})
	return q, err
}

// ParseTotalsQuery is ParseQuery for totals.
func ParseTotalsQuery(values url.Values, now time.Time) (TotalsQuery, error) {
	var q TotalsQuery
	err := parse(values, map[string]func(string) error{"tenant": name(&q.Tenant), "from": instant(&q.From, now), "to": instant(&q.To, now)})
	return q, err
}

func parse(values url.Values, setters map[string]func(string) error) error {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		set, known := setters[key]
		if !known {
			return fmt.Errorf("%w: unknown parameter %q; there are %s", ErrBadQuery, key, strings.Join(slices.Sorted(maps.Keys(setters)), ", "))
		}
		if len(values[key]) > 1 && key != "state" {
			return fmt.Errorf("%w: %s is given more than once", ErrBadQuery, key)
		}
		for _, value := range values[key] {
			if value == "" {
				continue
			}
			if err := set(value); err != nil {
				return fmt.Errorf("%w: %s %w, not %q", ErrBadQuery, key, err, value)
			}
		}
	}
	return nil
}

func name(into *string) func(string) error {
	return func(value string) error {
		*into = event.Name(value)
		return nil
	}
}

func oneOf[S ~string](into *S, legal []S) func(string) error {
	return func(value string) error {
		if *into = S(strings.ToLower(strings.TrimSpace(value))); !slices.Contains(legal, *into) {
			return fmt.Errorf("must be one of %v", legal)
		}
		return nil
	}
}

// instant takes a time, which is UTC unless it says otherwise, or an age.
func instant(into *time.Time, now time.Time) func(string) error {
	return func(value string) (err error) {
		// An unescaped "+" in a zone offset arrives as a space.
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
			if *into, err = time.Parse(layout, strings.ReplaceAll(value, " ", "+")); err == nil {
				return nil
			}
		}
		age, err := time.ParseDuration(value)
		if number, isDays := strings.CutSuffix(value, "d"); isDays {
			age, err = time.ParseDuration(number + "h")
			age = min(age, 1e6*time.Hour/24) * 24
		}
		if err != nil || age < 0 {
			return errors.New("must be a time such as 2027-01-01T10:00:00Z, a date, or an age such as 90m or 7d")
		}
		*into = now.Add(-age)
		return nil
	}
}
