package web

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

// search leads to the one run or conversation that has an id, and otherwise to the
// list of all that match.
func (s site) search(r *http.Request, values url.Values) (page, error) {
	filters := url.Values{"search": {strings.TrimSpace(values.Get("q"))}, "tenant": {values.Get("tenant")}}
	q, err := record.ParseQuery(filters, s.now())
	if err != nil || q.Search == "" {
		return page{Redirect: "./" + query(filters)}, err
	}
	found, err := s.runs.List(r.Context(), q)
	if err != nil {
		return page{}, err
	}
	id, runs := record.Text(q.Search), found.Runs
	isElsewhere := func(run *record.Row) bool { return run.ConversationID != id || run.Tenant != runs[0].Tenant }
	switch {
	case len(runs) > 0 && !slices.ContainsFunc(runs, isElsewhere):
		return page{Redirect: conversationLink(runs[0])}, nil
	case len(runs) == 1 && runs[0].User != id:
		return page{Redirect: runLink(runs[0], "")}, nil
	}
	return page{Redirect: listLink(filters)}, nil
}

type conversationPage struct {
	ID  string
	Set runSet
	// Runs are one part of the conversation, oldest first, and More links to the next.
	Runs []*record.Row
	More string
}

// runsPerConversationPage is high so that nearly every conversation is on one page.
const runsPerConversationPage = 200

func (s site) conversation(r *http.Request, values url.Values) (page, error) {
	q := record.Query{Conversation: event.Name(values.Get("id")), Tenant: event.Name(values.Get("tenant"))}
	if q.Conversation == "" {
		return page{}, errNoPage
	}
	totals, err := s.runs.Totals(r.Context(), record.TotalsQuery{Query: q})
	if err != nil {
		return page{}, err
	}
	q.Sort, q.Limit, q.Cursor = record.SortOldest, runsPerConversationPage, values.Get("cursor")
	found, err := s.runs.List(r.Context(), q)
	if err != nil {
		return page{}, err
	}
	body := conversationPage{ID: q.Conversation, Set: setOf(totals), Runs: found.Runs}
	if found.Next != "" {
		body.More = query(values, "cursor", string(found.Next))
	}
	return page{Name: "conversation", Title: "Conversation " + q.Conversation, RefreshMS: refreshOften, Body: body}, nil
}
