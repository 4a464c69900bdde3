package web

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

// previewRuns bounds a group of open runs that stands above another group.
const previewRuns = 15

type listPage struct {
	Values url.Values
	States []event.State
	Groups []runGroup
	// Narrowed says that the filter form is in use, and Filtered that anything is.
	Narrowed, Filtered bool
	// HidesQuiet says that quiet runs match and are folded away.
	HidesQuiet bool
}

type runGroup struct {
	Title string
	Runs  []*record.Row
	// More is the query of the page that goes on.
	More string
}

var groups = []struct {
	title  string
	states []event.State
}{
	{"Running", []event.State{event.StateRunning}},
	{"Waiting for input", []event.State{event.StateAwaitingInput}},
	{"Ended", []event.State{event.StateCompleted, event.StateFailed, event.StateCancelled, event.StateInterrupted, event.StateBudgetExhausted}},
}

// list takes the API's filters. Only quiet differs: it is false unless given,
// and "all" lifts it.
func (s site) list(r *http.Request, values url.Values) (page, error) {
	filters := maps.Clone(values)
	switch values.Get("quiet") {
	case "":
		filters.Set("quiet", "false")
	case "all":
		filters.Del("quiet")
	}
	q, err := record.ParseQuery(filters, s.now())
	if err != nil {
		return page{}, err
	}
	body := listPage{
		Values: values, States: event.States, Filtered: query(values, "quiet", "") != "",
		Narrowed: query(values, "state", "", "quiet", "", "cursor", "", "limit", "") != "",
	}
	if body.Groups, err = s.groupRuns(r.Context(), q, values); err != nil {
		return page{}, err
	}
	if q.Quiet != nil && !*q.Quiet && (len(q.States) == 0 || slices.Contains(q.States, event.StateCompleted)) {
		q.Quiet, q.Limit = new(true), 1
		quiet, err := s.reader.List(r.Context(), q)
		if err != nil {
			return page{}, err
		}
		body.HidesQuiet = len(quiet.Runs) > 0
	}
	return page{Template: "list.html", Title: "Runs", Live: true, Body: body}, nil
}

// groupRuns puts open runs first. The cursor belongs to the last group, and the
// groups before it are on the first page only.
func (s site) groupRuns(ctx context.Context, q record.Query, values url.Values) ([]runGroup, error) {
	var wanted []runGroup
	var queries []record.Query
	for _, group := range groups {
		part := q
		part.States = slices.DeleteFunc(slices.Clone(group.states), func(state event.State) bool {
			return len(q.States) > 0 && !slices.Contains(q.States, state)
		})
		if len(part.States) > 0 {
			wanted, queries = append(wanted, runGroup{Title: group.title}), append(queries, part)
		}
	}
	for i, part := range queries {
		last := i == len(queries)-1
		if !last {
			if part.Limit = previewRuns; q.Cursor != "" {
				continue
			}
		}
		found, err := s.reader.List(ctx, part)
		if err != nil {
			return nil, err
		}
		switch wanted[i].Runs = found.Runs; {
		case found.Next == "":
		case last:
			wanted[i].More = query(values, "cursor", string(found.Next))
		default:
			wanted[i].More = query(values, "state", string(part.States[0]))
		}
	}
	return slices.DeleteFunc(wanted, func(group runGroup) bool { return len(group.Runs) == 0 }), nil
}

type field struct {
	Name, Label, Hint string
	Choices           []string
}

// Fields are the inputs of the filter form.
func (listPage) Fields() []field {
	return []field{
		{Name: "agent", Label: "Agent"},
		{Name: "tool", Label: "Tool"},
		{Name: "conversation", Label: "Conversation"},
		{Name: "message", Label: "Message"},
		{Name: "route", Label: "Route"},
		{Name: "tenant", Label: "Tenant"},
		{Name: "trigger", Label: "Trigger", Choices: []string{"interactive", "scheduled"}},
		{Name: "budget_status", Label: "Budget", Choices: []string{"within", "approaching", "exhausted", "unknown"}},
		{Name: "from", Label: "Since (UTC)", Hint: "7d or 2027-01-31"},
		{Name: "to", Label: "Before (UTC)", Hint: "7d or 2027-01-31"},
	}
}
