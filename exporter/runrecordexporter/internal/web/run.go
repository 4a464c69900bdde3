package web

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/outline"
	"github.com/runstitch/runstitch/internal/record"
)

// A long run is shown a part at a time, so that its page opens promptly.
const (
	stepsPerPage   = 200
	entriesPerPage = 300
	mostOpenSteps  = 20
)

type runPage struct {
	*record.Record
	Head   *record.Row
	Values url.Values
	// Verdict is the summary's first sentence, and Account the rest.
	Verdict, Account string
	TraceLink        string
	// Reply is the agent's last word, to set beside the verdict, if content was kept.
	Reply string

	// OpenSteps are the calls and approvals of a run in flight that are not over.
	OpenSteps []outline.Step
	MoreOpen  int
	// Attention says that only what went wrong or is open is listed.
	Attention bool

	Waterfall  waterfall
	StepPager  pager
	Entries    []record.Entry
	EntryPager pager
}

func (s site) run(r *http.Request, values url.Values) (page, error) {
	run, err := s.reader.Get(r.Context(), record.Key{Tenant: values.Get("tenant"), ID: r.PathValue("id")})
	if err != nil {
		return page{}, err
	}
	body := runPage{Record: run, Head: &run.Row, Values: values, Attention: values.Get("only") == "attention"}
	if body.Verdict, body.Account, _ = strings.Cut(run.Summary, ". "); body.Account != "" {
		body.Verdict += "."
	}
	if s.traceURL != "" && run.TraceID != "" {
		body.TraceLink = strings.ReplaceAll(s.traceURL, "{trace_id}", string(run.TraceID))
	}
	body.Reply = lastReply(run.Timeline)
	steps := outline.Steps(run)
	if run.Open() {
		open := openSteps(steps)
		body.OpenSteps, body.MoreOpen = open[:min(len(open), mostOpenSteps)], len(open)-mostOpenSteps
	}
	axis := newAxis(run, steps, s.now())
	if body.Attention {
		steps = needingAttention(steps)
	}
	body.StepPager = newPager(values, "steps", len(steps), stepsPerPage)
	body.Waterfall = axis.draw(steps[body.StepPager.start:body.StepPager.End])
	body.Entries, body.EntryPager = timelinePart(run.Timeline, values, body.Attention)

	title := outline.Status(run.State).Label() + " · " + string(cmp.Or(run.Agent, record.Text(run.ID)))
	return page{Template: "run.html", Title: title, Live: run.Open(), Body: body}, nil
}

func lastReply(timeline record.Timeline) string {
	for i := timeline.Len() - 1; i >= 0; i-- {
		if entry := timeline.At(i); entry.Type == event.TypeReply {
			return entry.Text
		}
	}
	return ""
}

// openSteps lists pending approvals, then the calls that are open for another reason.
func openSteps(steps []outline.Step) []outline.Step {
	var approvals, calls []outline.Step
	held := map[record.Text]bool{}
	for _, step := range steps {
		switch {
		case step.Approval != nil && step.Approval.Decision == event.DecisionPending:
			approvals, held[step.Approval.Tool] = append(approvals, step), true
		case step.Tool != nil && isOpen(step):
			calls = append(calls, step)
		}
	}
	return append(approvals, slices.DeleteFunc(calls, func(call outline.Step) bool { return held[record.Text(call.ID())] })...)
}

func isOpen(step outline.Step) bool {
	mark := step.Status().Mark()
	return mark == outline.MarkRunning || mark == outline.MarkWaiting
}

// needingAttention keeps the steps that went wrong or are open, with all above them.
func needingAttention(steps []outline.Step) (kept []outline.Step) {
	keptDepth := 0
	for _, step := range slices.Backward(steps) {
		if step.Status().NeedsAttention() || step.Depth < keptDepth {
			kept, keptDepth = append(kept, step), step.Depth
		}
	}
	slices.Reverse(kept)
	return kept
}

func timelinePart(timeline record.Timeline, values url.Values, attention bool) ([]record.Entry, pager) {
	places := make([]int, 0, timeline.Len())
	for place, entry := range outline.Entries(timeline) {
		if !attention || isNotable(entry) {
			places = append(places, place)
		}
	}
	part := newPager(values, "entries", len(places), entriesPerPage)
	entries := make([]record.Entry, 0, part.End-part.start)
	for _, place := range places[part.start:part.End] {
		entries = append(entries, timeline.At(place))
	}
	return entries, part
}

// isNotable keeps the replies too, since what the agent said of a failure matters.
func isNotable(entry record.Entry) bool {
	return outline.StatusOf(entry).NeedsAttention() || entry.Type == event.TypeRetry || entry.Type == event.TypeReply || entry.Type == event.TypeRunFinished
}

// pager is one part of a long list, with links to the others.
type pager struct {
	start             int
	First, End, Total int
	Links             []link
}

type link struct{ Label, Href string }

// newPager reads the number of a part from the parameter name, which is also the
// id of the list on the page. A number out of range gives the nearest part.
func newPager(values url.Values, name string, total, size int) pager {
	parts := max((total+size-1)/size, 1)
	asked, _ := strconv.Atoi(values.Get(name))
	number := min(max(asked, 1), parts)
	start := (number - 1) * size
	p := pager{start: start, First: start + 1, End: min(start+size, total), Total: total}
	add := func(label string, to int) {
		p.Links = append(p.Links, link{label, query(values, name, strconv.Itoa(to)) + "#" + name})
	}
	if number > 1 {
		add("First", 1)
		add("Previous", number-1)
	}
	if number < parts {
		add("Next", number+1)
		add("Last", parts)
	}
	return p
}
