package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

var now = time.Date(2027, 1, 1, 10, 0, 8, 0, time.UTC)

// shelf is a Reader over a list of records.
type shelf struct {
	runs   []*record.Record
	totals record.Totals
	err    error
	// logged is what the newest request logged.
	logged *observer.ObservedLogs
}

func (s *shelf) List(_ context.Context, q record.Query) (*record.Page, error) {
	page := &record.Page{}
	skip, _ := strconv.Atoi(q.Cursor)
	for i, run := range s.runs {
		if i < skip || len(q.States) > 0 && !slices.Contains(q.States, run.State) || q.Quiet != nil && *q.Quiet != run.Quiet {
			continue
		}
		if len(page.Runs) == cmp.Or(q.Limit, record.DefaultLimit) {
			page.Next = record.Text(strconv.Itoa(i))
			break
		}
		page.Runs = append(page.Runs, &run.Row)
	}
	return page, s.err
}

func (s *shelf) Get(_ context.Context, key record.Key) (*record.Record, error) {
	for _, run := range s.runs {
		if run.Key() == key {
			return run, nil
		}
	}
	return nil, record.ErrNotFound
}

func (s *shelf) Snapshot(_ context.Context, use func(record.Lister) error) error { return use(s) }

func (s *shelf) Totals(context.Context, record.TotalsQuery) (*record.Totals, error) {
	return &s.totals, s.err
}

func (s *shelf) get(path string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	core, logged := observer.New(zap.WarnLevel)
	s.logged = logged
	pages := New(s, Settings{TraceURL: "http://jaeger.test/trace/{trace_id}", Logger: zap.New(core), Clock: clockwork.NewFakeClockAt(now)})
	pages.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
	return response
}

func (s *shelf) page(tb testing.TB, path string) string {
	tb.Helper()
	response := s.get(path)
	require.Equal(tb, http.StatusOK, response.Code, response.Body.String())
	return response.Body.String()
}

func parse(t *testing.T, text string) *record.Record {
	t.Helper()
	var run record.Record
	require.NoError(t, json.Unmarshal([]byte(text), &run))
	return &run
}

func row(id string, state event.State) *record.Record {
	return &record.Record{Row: record.Row{ID: id, State: state}}
}

func find(pattern, page string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(page, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

const listedRun = `href="\./runs/([^"]*)"`

func TestListPutsOpenRunsFirstAndFoldsQuietOnes(t *testing.T) {
	quiet := row("quiet", event.StateCompleted)
	quiet.Quiet = true
	store := &shelf{runs: []*record.Record{row("failed", event.StateFailed), quiet, row("waits", event.StateAwaitingInput), row("runs", event.StateRunning)}}

	page := store.page(t, "/")
	assert.Equal(t, []string{"runs", "waits", "failed"}, find(listedRun, page))
	assert.Contains(t, page, `href="./?quiet=all">Show quiet runs`)
	assert.Equal(t, []string{"runs", "waits", "failed", "quiet"}, find(listedRun, store.page(t, "/?quiet=all")))
	assert.Equal(t, []string{"runs", "failed"}, find(listedRun, store.page(t, "/?state=failed,running")))
	assert.Contains(t, store.page(t, "/?state=cancelled"), "No run matches")
	assert.Contains(t, (&shelf{}).page(t, "/"), "No runs yet")
}

func TestMoreLinksReachEveryRunOnce(t *testing.T) {
	store := &shelf{}
	for i := range 210 {
		store.runs = append(store.runs, row(strconv.Itoa(i), event.States[i%3]))
	}
	seen := map[string]int{}
	for pending := []string{"./"}; len(pending) > 0; pending = pending[1:] {
		page := store.page(t, pending[0][1:])
		for _, id := range find(listedRun, page) {
			seen[id]++
		}
		pending = append(pending, find(`href="([^"]*)">More runs`, page)...)
	}
	require.Len(t, seen, len(store.runs))
	for i, run := range store.runs {
		if !run.Open() {
			assert.Equal(t, 1, seen[strconv.Itoa(i)])
		}
	}
}

const inFlight = `{"id": "r/1?", "tenant": "a&b", "trace_id": "0af7", "state": "running", "summary": "No ending yet.", "started_at": "2027-01-01T10:00:00Z",
	"usage": {"input_tokens": 200, "tokens_partial": true},
	"budgets": [{"name": "tool_calls", "limit": 4, "consumed": 3, "status": "approaching"}, {"name": "retries", "limit": 0, "consumed": 1, "status": "exhausted"}],
	"tools": [
		{"id": "c1", "name": "search", "outcome": "succeeded", "started_at": "2027-01-01T10:00:01Z", "ended_at": "2027-01-01T10:00:03Z"},
		{"id": "c2", "name": "fetch", "outcome": "running", "started_at": "2027-01-01T10:00:04Z"},
		{"id": "c3", "name": "delete", "outcome": "waiting"}],
	"approvals": [{"id": "a1", "tool": "c3", "tool_name": "delete", "decision": "pending", "started_at": "2027-01-01T10:00:06Z"}],
	"timeline": [{"type": "reply", "evidence": "claimed", "line": "The agent replied"}]}`

func TestRunPageShowsARunInFlight(t *testing.T) {
	store := &shelf{runs: []*record.Record{parse(t, inFlight)}}
	page := store.page(t, "/runs/"+find(listedRun, store.page(t, "/"))[0])

	assert.Contains(t, page, "data-live")
	assert.Equal(t, []string{"approval for delete", "fetch"}, find(`</span> <strong>([^<]*)</strong>`, page))
	assert.Equal(t, []string{`x="12.50%" width="25.00%"`, `x="50.00%" width="50.00%"`, `x="75.00%" width="25.00%"`}, find(`<rect (x="[^/]*)/>`, page))
	assert.Equal(t, []string{"75.00%", "100.00%"}, find(`<rect width="([^"]*)"`, page))
	for _, want := range []string{"at least 200", "not reported", `class="claimed">`, `href="http://jaeger.test/trace/0af7"`} {
		assert.Contains(t, page, want)
	}
}

func TestLinksStayUnderAPathPrefix(t *testing.T) {
	store := &shelf{runs: []*record.Record{parse(t, inFlight)}}
	for _, path := range []string{"/", "/overview", "/spending", "/compare", "/limits", "/conversation?id=c", "/runs/r%2F1%3F?tenant=a%26b", "/no/such/page"} {
		base, err := url.Parse("http://host/prefix" + path)
		require.NoError(t, err)
		response := store.get(path)
		assert.Contains(t, response.Header().Get("Content-Security-Policy"), "default-src 'none'")
		for _, href := range find(` (?:href|src|action)="([^"]*)"`, response.Body.String()) {
			target, err := base.Parse(href)
			require.NoError(t, err)
			inner, under := strings.CutPrefix(target.String(), "http://host/prefix")
			if target.Host != "jaeger.test" && assert.True(t, under, "%s links to %s", path, href) && !strings.HasPrefix(inner, "/api/") && target.Fragment == "" {
				assert.Less(t, store.get(inner).Code, http.StatusBadRequest, "%s links to %s", path, href)
			}
		}
	}
}

func TestAnAddressWithNoRunIDLeadsToTheList(t *testing.T) {
	for path, want := range map[string]string{"/runs": "./", "/runs/": "../", "/runs?state=failed": "./?state=failed"} {
		response := (&shelf{}).get(path)
		assert.Equal(t, []any{http.StatusFound, want}, []any{response.Code, response.Header().Get("Location")}, path)
	}
}

func TestTheAxisOfAShortRunIsLabelledExactly(t *testing.T) {
	assert.Equal(t, []string{"0", "45 ms", "90 ms", "135 ms", "180 ms"}, axis{spanMS: roundSpan(143)}.draw(nil).Ticks)
	assert.Equal(t, []string{"0", "1.5 s", "3 s", "4.5 s", "6 s"}, axis{spanMS: roundSpan(5300)}.draw(nil).Ticks)
}

func TestWhatAnAgentWroteStaysText(t *testing.T) {
	const hostile = `"\"><img src=x onerror=alert(1)>\u202e\u001b[2J"`
	run := parse(t, strings.ReplaceAll(`{"id": "r", "agent": H, "model": H, "conversation_id": H, "state": "running", "user": H, "failed_tools": [H], "error": H, "summary": H, "warnings": [H], "gaps": [H],
		"tasks": [{"id": H, "name": H, "worker": H, "description": H, "error": H}],
		"tools": [{"id": H, "name": H, "worker": H, "outcome": "running", "arguments": H, "result": H, "error": H, "error_type": H}],
		"model_calls": [{"model": H, "request_model": "other", "provider": H, "finish_reason": H, "outcome": "failed", "error": H}],
		"approvals": [{"id": H, "tool_name": H, "worker": H, "note": H, "decision": "pending"}],
		"timeline": [{"line": H, "steps": [H]}, {"text": H}]}`, "H", hostile))
	store := &shelf{runs: []*record.Record{run}, totals: record.Totals{
		Tally: record.Tally{Runs: 1}, BucketMS: 3_600_000, Buckets: []record.Bucket{{Start: record.TimeOf(now)}},
		Tools:  []record.ToolTotals{{Name: string(run.Agent), Calls: 1, Failed: 1, Runs: 1, FailedRuns: 1}},
		Groups: []record.Group{{Key: run.Agent, Tally: record.Tally{Runs: 1}}},
	}}
	name := url.QueryEscape(string(run.Agent))
	for _, path := range []string{
		"/", "/runs/r", "/overview", "/spending", "/limits", "/compare", "/compare?by=agent&b=b&a=" + name, "/conversation?id=" + name,
		"/?agent=" + name, "/?search=" + name, "/spending?group_by=tag." + name,
	} {
		page := store.page(t, path)
		assert.NotContains(t, page, "<img src=x", path)
		text := regexp.MustCompile(`<[^>]*>`).ReplaceAllString(page, "")
		assert.Contains(t, text, `&lt;img src=x onerror=alert(1)&gt;\u202e\x1b[2J`, path)
		assert.False(t, strings.ContainsAny(text, "\u202e\x1b"), path)
	}
}

func longRun(calls int) *shelf {
	builder := record.NewBuilder(record.Key{ID: "long"})
	for i := range calls {
		at := now.Add(time.Duration(i) * time.Second)
		finished := event.Event{
			Type: event.TypeToolFinished, Seq: int64(i + 1), Time: at, StartedAt: at.Add(-time.Second),
			CallID: strconv.Itoa(i), ToolName: fmt.Sprint("tool_", i), Outcome: event.OutcomeSucceeded,
		}
		if i == 7777 {
			finished.Outcome = event.OutcomeFailed
		}
		builder.Add(&record.Span{ID: uint64(i), Event: finished})
	}
	return &shelf{runs: []*record.Record{builder.Record(record.AwaitEnding)}}
}

func TestALongRunIsShownInParts(t *testing.T) {
	const shownCall = `<dt>Tool</dt><dd>(\w+)`
	store := longRun(10_000)
	assert.Len(t, find(shownCall, store.page(t, "/runs/long")), stepsPerPage)
	assert.Contains(t, find(shownCall, store.page(t, "/runs/long?steps=999&entries=-1")), "tool_9999")
	assert.Equal(t, []string{"tool_7777"}, find(shownCall, store.page(t, "/runs/long?only=attention")))
	assert.Contains(t, store.page(t, "/runs/long"), "tool_9999 succeeded", "the first part shows what is new")
}

func BenchmarkRunPageOf10000Calls(b *testing.B) {
	store := longRun(10_000)
	for b.Loop() {
		store.page(b, "/runs/long")
	}
}

func TestOverviewRanksToolsAndPlacesColumnsInTime(t *testing.T) {
	hour := func(ago int) record.Time {
		return record.TimeOf(now.Truncate(time.Hour).Add(-time.Duration(ago) * time.Hour))
	}
	failed := func(runs int64) record.Tally {
		return record.Tally{Runs: runs, States: record.StateCounts{event.StateFailed: runs}}
	}
	store := &shelf{totals: record.Totals{
		Tally: failed(6), BucketMS: 3_600_000,
		Buckets: []record.Bucket{{Start: hour(12), Tally: failed(4)}, {Start: hour(0), Tally: failed(2)}},
		Tools: []record.ToolTotals{
			{Name: "often", Runs: 6, FailedRuns: 2, Calls: 100, Failed: 2, Timed: 100, DurationMS: 50_000},
			{Name: "slow", Runs: 2, Calls: 2, Timed: 2, DurationMS: 8000},
			{Name: "flaky", Runs: 6, FailedRuns: 5, Calls: 10, Failed: 5},
		},
	}}
	page := store.page(t, "/overview")
	assert.Equal(t, []string{"flaky", "often", "slow", "often"}, find(`class="label"[^>]*tool=(\w+)`, page))
	assert.Equal(t, []string{`x="48.00%" y="0.00%"`, `x="96.00%" y="50.00%"`}, find(`<rect (x="\S+ y="\S+)`, page))
}

func TestProblemsGetAPageAndAStatus(t *testing.T) {
	store := &shelf{}
	assert.Equal(t, http.StatusNotFound, store.get("/runs/none").Code)
	bad := store.get("/?state=done")
	assert.Equal(t, http.StatusBadRequest, bad.Code)
	assert.Contains(t, bad.Body.String(), "state must be one of")
	assert.Equal(t, http.StatusBadRequest, store.get("/?conversation=100%").Code, "a damaged filter is not dropped")
	assert.Empty(t, store.logged.All())

	store.err = errors.New("dial db.internal: refused")
	down := store.get("/")
	assert.Equal(t, http.StatusServiceUnavailable, down.Code)
	assert.NotContains(t, down.Body.String(), "db.internal")
	assert.Equal(t, 1, store.logged.FilterField(zap.Error(store.err)).Len())
}
