package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/e2e/harness"
)

// getPage takes headers as pairs of name and value.
func getPage(t require.TestingT, address string, headers ...string) string {
	request, err := http.NewRequest(http.MethodGet, address, nil)
	require.NoError(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := harness.Client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(page)
}

func TestPagesAnswerAnOperatorsQuestions(t *testing.T) {
	const config = `
receivers:
  agent_stream: {push: {endpoint: "%s"}}
processors:
  agent_run:
    quotas:
      - {per: user, every: day, cost: 5, runs: 50, action: report}
      - {per: all, every: month, cost: 2000}
exporters:
  run_record: {http: {endpoint: "%s"}, %s}
service:
  pipelines:
    traces: {receivers: [agent_stream], processors: [agent_run], exporters: [run_record]}
    logs: {receivers: [agent_stream], exporters: [run_record]}
  telemetry: {metrics: {level: none}}
`
	for name, store := range map[string]func(*testing.T) string{
		"sqlite": func(t *testing.T) string {
			return fmt.Sprintf("sqlite: {path: %q}", filepath.Join(t.TempDir(), "runs.db"))
		},
		"postgres": func(t *testing.T) string { return fmt.Sprintf("postgres: {dsn: %q}", harness.StartPostgres(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			push, ui := harness.FreeAddr(t), harness.FreeAddr(t)
			harness.ServeConfig(t, fmt.Sprintf(config, push, ui, store(t)), push, ui)
			harness.Run(t, harness.Node("e2e/node/pages-questions.ts", "http://"+ui+"/", "http://"+push))
		})
	}
}

func TestPagesShowAPushedRunThatWaitsAfterARestart(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"stop", "kill"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			server := harness.Serve(t, "http://"+harness.FreeAddr(t))
			push := func(id, events string) { harness.Post(t, server.Push+"/v1/streams", events, "Runstitch-Run-Id", id) }
			push("continued", `{"type":"run.started","seq":1}
{"type":"run.waiting","seq":2}`)
			push("continued", `{"type":"run.started","seq":3,"turn":2}
{"type":"task.started","seq":4,"turn":2,"task_id":"t","task_name":"research"}
{"type":"tool.started","seq":5,"turn":2,"call_id":"c","task_id":"t","tool_name":"look"}`)
			push("begun", `{"type":"run.started","seq":1,"agent":"ops"}`)
			push("waits", `{"type":"run.started","seq":1}
{"type":"tool.requested","seq":2,"call_id":"c","tool_name":"pay"}
{"type":"approval.requested","seq":3,"call_id":"c","tool_name":"pay","approval_id":"a"}`)
			map[string]func(){"stop": server.Stop, "kill": server.Kill}[how]()
			server.Restart()

			harness.Eventually(t, func(c *assert.CollectT) {
				assert.Contains(c, getPage(c, server.Records.URL+"/runs/waits"), "approval for pay")
				assert.Contains(c, getPage(c, server.Records.URL+"/runs/continued"), "research")
				for id, filter := range map[string]string{"waits": "pending_approval=true", "begun": "agent=ops", "continued": "tool=look"} {
					assert.Contains(c, getPage(c, server.Records.URL+"/?state=running&"+filter), "runs/"+id)
				}
			})
			push("waits", `{"type":"progress","seq":4}`)
			push("begun", `{"type":"run.finished","seq":2}`)
			harness.Eventually(t, func(c *assert.CollectT) {
				assert.Contains(c, getPage(c, server.Records.URL+"/?state=completed&quiet=all"), "runs/begun")
				assert.Contains(c, getPage(c, server.Records.URL+"/?pending_approval=true"), "runs/waits")
			})
		})
	}
}

func TestPagesNameTheRouteOnWhichALimitCouldNotAct(t *testing.T) {
	t.Parallel()
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "event: own\ndata: {\"format\":1}\n\n")
	}))
	defer agent.Close()
	server := harness.Serve(t, agent.URL, "--budget", "tool_calls=3")
	harness.Post(t, server.Proxy+"/ask", "{}", "Runstitch-Conversation", "c")
	harness.Eventually(t, func(c *assert.CollectT) {
		page := getPage(c, server.Records.URL+"/limits")
		assert.Regexp(c, `1 request</strong>\s+on the route <strong>default`, page)
		assert.Contains(c, page, "The response is in no known dialect.")
		assert.Contains(c, page, `gap=budget_not_enforced`)
	})
}

func TestPagesClaimNoGapAndNoDurationThatARunDoesNotHave(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, "http://"+harness.FreeAddr(t))
	var saved strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&saved, `{"type":"tool.started","seq":%d,"call_id":"c%d","tool_name":"look_%[2]d"}`+"\n", 3*i+1, i)
		fmt.Fprintf(&saved, `{"type":"tool.finished","seq":%d,"call_id":"c%d","outcome":"succeeded","duration_ms":600000}`+"\n", 3*i+2, i)
		fmt.Fprintf(&saved, `{"type":"reply","seq":%d,"text":"Looked."}`+"\n", 3*i+3)
	}
	saved.WriteString(`{"type":"run.finished","seq":6001}`)
	id := harness.Post(t, server.Push+"/v1/streams", saved.String(), "Runstitch-Run-Id", "saved").RunID()
	server.Records.Wait(t, id, "completed")

	page := getPage(t, server.Records.URL+"/runs/"+id)
	assert.NotContains(t, page, "Gap in this record")
	assert.Regexp(t, `Duration</dt><dd[^>]*>not reported`, page)
	assert.Contains(t, page, "A saved stream has no times of its own")
}

// The browser drives this server: it pushes runs and watches the pages follow.
func TestPagesFollowRunsLiveBehindAPathPrefix(t *testing.T) {
	server := harness.Serve(t, "http://"+harness.FreeAddr(t), "--content", "--trace-url", "http://127.0.0.1:16686/trace/{trace_id}")
	pages, err := url.Parse(server.Records.URL)
	require.NoError(t, err)
	front := httptest.NewServer(http.StripPrefix("/tools/runstitch", httputil.NewSingleHostReverseProxy(pages)))
	defer front.Close()

	harness.Run(t, harness.Node("e2e/node/pages-live.ts", front.URL+"/tools/runstitch/", server.Push))
}

func TestPagesOfTheDemoAndOfALongRun(t *testing.T) {
	ui := harness.FreeAddr(t)
	demo := harness.Start(t, harness.Runstitch("demo", "--ui", ui, "--data", t.TempDir()), ui)

	server := harness.Serve(t, "http://"+harness.FreeAddr(t))
	var long strings.Builder
	long.WriteString(`{"type":"start"}` + "\n")
	for i := range 10_000 {
		fmt.Fprintf(&long, `{"type":"tool-input-available","toolCallId":"c%d","toolName":"tool_%[1]d","input":{}}`+"\n", i)
		fmt.Fprintf(&long, `{"type":"tool-output-available","toolCallId":"c%d","output":{"ok":%t}}`+"\n", i, i != 7777)
	}
	long.WriteString(`{"type":"finish","finishReason":"stop"}` + "\n")
	id := harness.Post(t, server.Push+"/v1/streams", long.String()).RunID()
	server.Records.Wait(t, id, "completed")

	demo.WaitLog("Ctrl-C ends the demo")
	harness.Run(t, harness.Node("e2e/node/pages-read.ts", "http://"+ui+"/", server.Records.URL+"/runs/"+id))
	demo.Stop()
}

func TestPagesShowATenantOnlyItsOwnRuns(t *testing.T) {
	t.Parallel()
	push, ui := harness.FreeAddr(t), harness.FreeAddr(t)
	config := harness.Run(t, harness.Runstitch("serve", "--print-config", "--push", push, "--ui", ui, "--data", t.TempDir()))
	const byHeader = "    content: none\n    tenant: {header: X-Tenant}\n"
	harness.ServeConfig(t, strings.ReplaceAll(config, "    content: none\n", byHeader), push, ui)
	for _, tenant := range []string{"ours", "theirs"} {
		stream := `{"type":"tool-input-available","toolCallId":"c","toolName":"tool_of_` + tenant + `","input":{}}
{"type":"tool-output-error","toolCallId":"c","errorText":"no"}
{"type":"finish","finishReason":"stop"}`
		answer := harness.Post(t, "http://"+push+"/v1/streams", stream, "X-Tenant", tenant, "Runstitch-Run-Id", "run_of_"+tenant)
		require.Less(t, answer.Status, 300, answer.Body)
	}
	pageOf := func(t require.TestingT, tenant, path string) string {
		return getPage(t, "http://"+ui+path, "X-Tenant", tenant)
	}
	for _, path := range []string{"/", "/overview", "/compare", "/runs/run_of_theirs"} {
		harness.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, pageOf(c, "theirs", path), "_of_theirs") })
		assert.NotContains(t, pageOf(t, "ours", path), "_of_theirs")
		assert.NotContains(t, pageOf(t, "ours", path+"?tenant=theirs"), "_of_theirs")
	}
}
