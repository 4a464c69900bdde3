package web

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"slices"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

// previewRuns bounds a group of open runs that stands above another group.
const previewRuns = 15

type listPage struct {
	Filter *filter
	// Runs counts all that match, on this part of the list or another.
	Runs int64
	// AnyState and States are the choices of state.
	AnyState stateChoice
	States   []stateChoice
	Orders   []link
	Groups   []runGroup
	// HidesQuiet says that quiet runs match and are left out.
	HidesQuiet bool
	// Setup is set if nothing has been recorded yet.
	Setup *setup
}

type stateChoice struct {
	State event.State
	runCount
	Current bool
}

type runGroup struct {
	Title string
	Runs  []*record.Row
	// More is the link to the rest of the group.
	More string

	states []event.State
}

// list takes the API's filters. Only quiet differs: it is false unless given.
func (s site) list(r *http.Request, values url.Values) (page, error) {
	f, err := newFilter("", values, s.now(), filterOptions{})
	if err != nil {
		return page{}, err
	}
	body := &listPage{Filter: f}
	if f.Problem == nil {
		err = s.fillList(r, body)
	}
	return f.page("list", "Runs", refreshOften, body), err
}

func (s site) fillList(r *http.Request, body *listPage) (err error) {
	ctx, f := r.Context(), body.Filter
	q := f.Query
	if f.Values.Get("quiet") == "" {
		q.Quiet = new(true)
		if body.HidesQuiet, err = s.anyRun(ctx, q); err != nil {
			return err
		}
		q.Quiet = new(false)
	}
	if err := s.countStates(ctx, q, body); err != nil {
		return err
	}
	if body.Groups, err = s.groupRuns(ctx, q, f); err != nil {
		return err
	}
	for _, group := range body.Groups {
		f.suggestFrom(group.Runs)
	}
	for _, order := range orders {
		body.Orders = append(body.Orders, link{Label: order.label, Href: f.Link("sort", string(order.sort)), Current: q.Sort == order.sort})
	}
	if len(body.Groups) == 0 && !body.HidesQuiet && query(f.Values, "quiet", "", "sort", "") == "" {
		body.Setup = setupFor(r)
	}
	return nil
}

// LinkTo leads to another page about the same runs.
func (p *listPage) LinkTo(path string) string {
	q := p.Filter.Query.Filters()
	if p.HidesQuiet {
		q.Quiet = new(false)
	}
	filters := q.Values()
	if !filters.Has("from") {
		filters.Set("from", allTime)
	}
	return "./" + path + query(filters)
}

var orders = []struct {
	sort  record.Sort
	label string
}{{record.SortNewest, "Newest"}, {record.SortOldest, "Oldest"}, {record.SortCost, "Costliest"}, {record.SortDuration, "Longest"}}

func (s site) anyRun(ctx context.Context, q record.Query) (bool, error) {
	q = q.Filters()
	q.Limit = 1
	found, err := s.runs.List(ctx, q)
	return err == nil && len(found.Runs) > 0, err
}

// countStates counts what each choice of state would show.
func (s site) countStates(ctx context.Context, q record.Query, body *listPage) error {
	chosen := q.States
	q.States = nil
	totals, err := s.runs.Totals(ctx, record.TotalsQuery{Query: q.Filters(), Detail: record.CountsOnly})
	if err != nil {
		return err
	}
	body.AnyState = stateChoice{runCount: runCount{N: totals.Runs, Href: body.Filter.Link("state", "")}, Current: len(chosen) == 0}
	for _, state := range event.States {
		choice := stateChoice{State: state, Current: slices.Contains(chosen, state)}
		choice.N, choice.Href = totals.States[state], body.Filter.Link("state", string(state))
		if choice.Current || body.AnyState.Current {
			body.Runs += choice.N
		}
		body.States = append(body.States, choice)
	}
	return nil
}

// groupsFor puts open runs first, unless the reader chose an order.
func groupsFor(q record.Query) []runGroup {
	if q.Sort != record.SortNewest {
		return []runGroup{{states: q.States}}
	}
	groups := []runGroup{
		{Title: "Running", states: []event.State{event.StateRunning}},
		{Title: "Waiting for input", states: []event.State{event.StateAwaitingInput}},
		{Title: "Ended", states: []event.State{event.StateCompleted, event.StateFailed, event.StateCancelled, event.StateInterrupted, event.StateBudgetExhausted}},
	}
	for i := range groups {
		groups[i].states = slices.DeleteFunc(groups[i].states, func(state event.State) bool {
			return len(q.States) > 0 && !slices.Contains(q.States, state)
		})
	}
	return slices.DeleteFunc(groups, func(group runGroup) bool { return len(group.states) == 0 })
}

// groupRuns reads each group's runs. The cursor belongs to the last group, and the
// groups before it are on the first page only.
func (s site) groupRuns(ctx context.Context, q record.Query, f *filter) ([]runGroup, error) {
	groups := groupsFor(q)
	if q.Cursor != "" {
		groups = groups[len(groups)-1:]
	}
	for i := range groups {
		group, part, isLast := &groups[i], q, i == len(groups)-1
		part.States = group.states
		if !isLast {
			part.Limit = previewRuns
		}
		found, err := s.runs.List(ctx, part)
		if err != nil {
			return nil, err
		}
		group.Runs = found.Runs
		switch {
		case found.Next == "":
		case isLast:
			group.More = f.Link("cursor", string(found.Next))
		default:
			group.More = f.Link("state", string(group.states[0]))
		}
	}
	return slices.DeleteFunc(groups, func(group runGroup) bool { return len(group.Runs) == 0 }), nil
}

// setup has the addresses at which this collector takes runs in. Either may be empty.
type setup struct{ Proxy, Push string }

func setupFor(r *http.Request) *setup {
	var found setup
	for _, listener := range slices.Backward(control.ReceiverStatus().Listeners) {
		if address := reachableAt(listener.URL, r.Host); listener.Source == event.SourcePush {
			found.Push = address
		} else {
			found.Proxy = address
		}
	}
	return &found
}

// reachableAt replaces a wildcard address with the host that the reader used for the pages.
func reachableAt(listener, pagesHost string) string {
	parsed, err := url.Parse(listener)
	if err != nil || parsed.Hostname() != "" && !net.ParseIP(parsed.Hostname()).IsUnspecified() {
		return listener
	}
	parsed.Host = net.JoinHostPort((&url.URL{Host: pagesHost}).Hostname(), parsed.Port())
	return parsed.String()
}
