package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/e2e/harness"
)

// protocolSeen is what a real client showed for one message.
type protocolSeen struct {
	Text, Error string
	ToolsRun    int
	// RunIDs has one entry for each response.
	RunIDs []string
}

// protocolCase is a client of node/protocols, and what its three messages must give.
type protocolCase struct {
	dialect string
	// The job takes this many requests and input tokens, and has these calls.
	requests, tokens int
	calls            []string
	// The endless job ends at budget, after this many requests and tools run by the client.
	budget                 string
	loopRequests, toolsRun int
}

func protocolCases() map[string]protocolCase {
	graph := protocolCase{"langgraph", 2, 30, []string{"search succeeded", "remove succeeded"}, "tool_calls=2", 1, 0}
	cases := map[string]protocolCase{
		"agui":      {"agui", 3, 30, []string{"search returned", "search succeeded"}, "tool_calls=2", 1, 0},
		"langgraph": graph, "langgraph-values": graph,
	}
	for _, name := range []string{"a2a03-rpc", "a2a03-rest", "a2a1-rpc", "a2a1-rest"} {
		cases[name] = protocolCase{"a2a", 2, 0, []string{}, "duration=3s", 1, 0}
	}
	for client, dialect := range map[string]string{"chat": "openai-chat", "responses": "openai-responses", "anthropic": "anthropic"} {
		result := "search returned"
		if dialect == "anthropic" {
			result = "search succeeded"
		}
		for _, mode := range []string{"-stream", "-whole"} {
			cases[client+mode] = protocolCase{dialect, 3, 30, []string{result, result}, "tool_calls=2", 3, 2}
			// The second response passes the limit as it ends, so the third request is refused.
			cases[client+mode+" tokens"] = protocolCase{dialect, 3, 30, []string{result, result}, "tokens=23", 3, 2}
		}
	}
	return cases
}

func TestRealClientsWorkAndEndCleanlyAtABudget(t *testing.T) {
	t.Parallel()
	_, agents := harness.NodeServer(t, harness.Node("e2e/node/protocols/server.ts"))
	server := harness.Serve(t, agents)
	cases, budgets := protocolCases(), map[string]string{}
	for name, c := range cases {
		budgets[name] = c.budget
	}
	argument, err := json.Marshal(budgets)
	require.NoError(t, err)
	shown := harness.RunJSON[map[string]map[string]protocolSeen](t, harness.Node("e2e/node/protocols/clients.ts", server.Proxy, string(argument)))

	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			oneRun := func(seen protocolSeen, requests int, state string) harness.Record {
				require.Len(t, seen.RunIDs, requests, "%+v", seen)
				require.Len(t, slices.Compact(seen.RunIDs), 1, "the requests are one run")
				record := server.Records.Wait(t, seen.RunIDs[0], state)
				assert.Equal(t, c.dialect, record.Dialect)
				assert.Empty(t, record.Gaps)
				return record
			}
			work, loop, hello := shown[name]["work"], shown[name]["loop"], shown[name]["hello"]

			record := oneRun(work, c.requests, "completed")
			assert.Equal(t, "Done.", work.Text+work.Error)
			assert.Equal(t, c.calls, record.Outcomes())
			if c.tokens > 0 {
				assert.Equal(t, &c.tokens, record.Usage.InputTokens)
			} else {
				assert.Nil(t, record.Usage.ToolCalls)
			}

			limit, _, _ := strings.Cut(c.budget, "=")
			assert.Equal(t, limit, oneRun(loop, c.loopRequests, "budget_exhausted").Reason)
			assert.Contains(t, loop.Error, "limit")
			assert.Equal(t, c.toolsRun, loop.ToolsRun)

			record = oneRun(hello, 1, "completed")
			assert.Equal(t, "Done.", hello.Text+hello.Error)
			assert.Empty(t, record.Tools, "the history is not counted again")
		})
	}
	harness.Eventually(t, func(c *assert.CollectT) {
		var cancelled []string
		require.NoError(c, harness.GetJSON(agents+"/cancelled", &cancelled))
		assert.ElementsMatch(c, []string{"a2a03-rpc", "a2a03-rest", "a2a1-rpc", "a2a1-rest", "langgraph", "langgraph"}, cancelled)
	})
}

func TestAStoppedRequestIsRefusedAgainAndItsRecordStands(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, harness.Upstream(t, func(s harness.Stream) {
		s.Data(`{"type":"message_start","message":{"role":"assistant"}}`,
			`{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"c","name":"rm"}}`,
			`{"type":"content_block_stop","index":0}`, `{"type":"message_delta","delta":{"stop_reason":"tool_use"}}`, `{"type":"message_stop"}`)
	}), "--budget", "tool_calls=1")
	post := func(history string) harness.Answer {
		return harness.Post(t, server.Proxy+"/v1/messages", `{"model":"m","max_tokens":9,"stream":true,"messages":[{"role":"user","content":"go"}`+history+`]}`)
	}
	// Some clients add words of their own to each result.
	const result = `,{"role":"assistant"},{"role":"user","content":[{"type":"tool_result","tool_use_id":"c"},{"type":"text","text":"Go on."}]}`
	id := post("").RunID()
	assert.Equal(t, id, post(result).RunID())
	again := post(result)
	assert.Equal(t, id, again.RunID())
	assert.Contains(t, again.Body, "budget_exhausted")

	next := post(result + `,{"role":"user","content":"Something else."}`).RunID()
	assert.NotEqual(t, id, next)
	server.Records.Wait(t, next, "awaiting_input")
	server.Records.Wait(t, id, "budget_exhausted")
	assert.Never(t, func() bool {
		record, err := server.Records.Get(id)
		return err == nil && record.State != "budget_exhausted"
	}, 2*time.Second, 100*time.Millisecond)
}

func TestTheCustomExampleWorksInAConfig(t *testing.T) {
	t.Parallel()
	agent := harness.Upstream(t, func(s harness.Stream) { s.Replay(harness.ReadFile(t, "examples/custom/deploy.sse"), 0) })
	proxy, ui := harness.FreeAddr(t), harness.FreeAddr(t)
	config := harness.Rewrite(t, "examples/custom/collector.yaml",
		"http://127.0.0.1:8080", agent, "127.0.0.1:4380", proxy, "127.0.0.1:4381", ui,
		"examples/custom/mapping.yaml}", harness.Path("examples/custom/mapping.yaml")+"}", "runs.db", t.TempDir()+"/runs.db")
	harness.Start(t, harness.Runstitch("serve", "--config", config), proxy, ui)
	records := harness.Records{URL: "http://" + ui}

	record := records.Wait(t, harness.Post(t, "http://"+proxy+"/agent/run", `{"session":"s-41"}`).RunID(), "completed")
	assert.Equal(t, []string{"run_tests failed", "run_tests succeeded", "deploy denied"}, record.Outcomes())

	stopped := harness.Post(t, "http://"+proxy+"/agent/run", `{"session":"s-41"}`, "Runstitch-Budget", "tool_calls=2")
	records.Wait(t, stopped.RunID(), "budget_exhausted")
	assert.Regexp(t, `event: end\ndata: \{"why": "stopped", "note": ".*limit.*"\}\n\n$`, stopped.Body)
	assert.NotContains(t, stopped.Body, "deploy")
}
