package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/e2e/harness"
)

// aiStack is the real `ai` package's server behind the ocb-built collector, which runs examples/jaeger.yaml.
type aiStack struct {
	major     string
	agent     *harness.Process
	collector *example
	jaeger    *harness.Jaeger
}

func eachAIMajor(t *testing.T, test func(t *testing.T, stack aiStack)) {
	t.Helper()
	for _, major := range []string{"6", "7"} {
		t.Run("ai"+major, func(t *testing.T) {
			t.Parallel()
			agent, agentURL := harness.NodeServer(t, harness.Node("e2e/node/ai-agent.ts", major))
			jaeger := harness.StartJaeger(t)
			collector := startExample(t, harness.Collector(), "examples/jaeger.yaml",
				"http://127.0.0.1:8080", agentURL, "127.0.0.1:4317", jaeger.OTLPGRPC,
				// The metrics of quotas, which the alert rules name, exist only with one.
				"  agent_run:\n", "  agent_run:\n    quotas: [{per: all, every: day, runs: 1000000}]\n")
			test(t, aiStack{major, agent, collector, jaeger})
		})
	}
}

type aiChat struct {
	ID       string      `json:"id"`
	URL      string      `json:"url"`
	Messages []aiMessage `json:"messages"`
}

type aiMessage struct {
	Text   string `json:"text"`
	Budget string `json:"budget"`
}

// aiShown is what the chat client showed after a message.
type aiShown struct {
	Status, Error, Text string
	Calls               []string
	// RunIDs has an entry for each request that the client made.
	RunIDs []string
}

func (s aiStack) chatURL() string {
	return "http://" + s.collector.Proxy + "/api/chat"
}

func (s aiStack) hold(t *testing.T, chats ...aiChat) map[string][]aiShown {
	t.Helper()
	script, err := json.Marshal(chats)
	require.NoError(t, err)
	return harness.RunJSON[map[string][]aiShown](t, harness.Node("e2e/node/ai-chat.ts", s.major, string(script)))
}

func TestAISDKRunBecomesOneTraceInJaeger(t *testing.T) {
	t.Parallel()
	eachAIMajor(t, func(t *testing.T, stack aiStack) {
		shown := stack.hold(t, aiChat{"chat", stack.chatURL(), []aiMessage{{Text: "repair"}}})["chat"][0]
		assert.Equal(t, "ready", shown.Status)
		assert.Equal(t, "Answer to repair", shown.Text)
		assert.Equal(t, []string{"search output-available", "fetch_logs output-error", "restart output-available"}, shown.Calls)
		require.Len(t, shown.RunIDs, 2)
		assert.Equal(t, shown.RunIDs[0], shown.RunIDs[1], "the approval continues the run")

		record := stack.collector.Records.Wait(t, shown.RunIDs[0], "completed")
		assert.Equal(t, new(300), record.Usage.InputTokens)
		assert.Equal(t, new(60), record.Usage.OutputTokens)
		assert.Empty(t, record.Gaps)

		harness.Eventually(t, func(c *assert.CollectT) {
			trace, err := stack.jaeger.Trace(record.TraceID)
			require.NoError(c, err)
			assert.Equal(c, `invoke_agent assistant [awaiting_input] [approval]
  chat [100]
  chat [100]
  execute_tool fetch_logs [failed] [ERROR]
  execute_tool search [succeeded]
  invoke_agent assistant [completed] [finished]
    approval restart [approved]
    chat [100]
    execute_tool restart [succeeded]
`, trace.Tree("runstitch.run.state", "runstitch.run.reason", "runstitch.call.outcome",
				"runstitch.approval.decision", "gen_ai.usage.input_tokens", "otel.status_code"))
		})
	})
}

func TestBudgetsStopALoopingAgentAndFireTheAlert(t *testing.T) {
	t.Parallel()
	// The agent does not wait for a frame to be delivered, so it can start calls
	// that the client never sees. Only the client's view has an exact bound.
	loops := []struct {
		budget, limit, message string
		// callsShown is 0 where it depends on timing.
		callsShown int
	}{
		{"tool_calls", "3", "loop", 3},
		{"tokens", "300", "loop", 3},
		{"retries", "2", "loop on failure", 3},
		{"duration", "1s", "loop", 0},
	}
	eachAIMajor(t, func(t *testing.T, stack aiStack) {
		var chats []aiChat
		for _, loop := range loops {
			for _, query := range []string{"", "?gzip"} {
				messages := []aiMessage{{loop.message, loop.budget + "=" + loop.limit}, {Text: "hello"}}
				chats = append(chats, aiChat{loop.budget + query, stack.chatURL() + query, messages})
			}
		}
		// A process's first answer is slow, which must not be what spends the duration budget.
		stack.hold(t, aiChat{"warm-up", stack.chatURL(), []aiMessage{{Text: "hello"}}})
		shown := stack.hold(t, chats...)

		var runIDs []string
		for i, chat := range chats {
			loop, stopped, next := loops[i/2], shown[chat.ID][0], shown[chat.ID][1]
			assert.Equal(t, "error", stopped.Status, chat.ID)
			assert.Contains(t, stopped.Error, "limit", chat.ID)
			assert.Equal(t, strings.HasSuffix(chat.ID, "?gzip"), strings.Contains(stack.agent.Log(), chat.ID+" is compressed"), chat.ID)
			if loop.callsShown > 0 {
				assert.Len(t, stopped.Calls, loop.callsShown, chat.ID)
			}
			require.Len(t, stopped.RunIDs, 1, "%s: the client must not send again by itself", chat.ID)
			assert.Equal(t, loop.budget, stack.collector.Records.Wait(t, stopped.RunIDs[0], "budget_exhausted").Reason)
			runIDs = append(runIDs, stopped.RunIDs[0])

			assert.Equal(t, "ready", next.Status, "%s: %s", chat.ID, next.Error)
			assert.Equal(t, "Answer to hello", next.Text, chat.ID)
			stack.collector.Records.Wait(t, next.RunIDs[0], "completed")
			stack.agent.WaitLog(chat.ID + " aborted")
		}

		// The loop runs a tool every 60 ms for as long as it lives.
		executions := strings.Count(stack.agent.Log(), " ran ")
		time.Sleep(time.Second)
		assert.Equal(t, executions, strings.Count(stack.agent.Log(), " ran "), "tools ran after the stop")

		harness.Eventually(t, func(c *assert.CollectT) {
			traces, err := stack.jaeger.Find("runstitch.budget.exhausted", "true")
			require.NoError(c, err)
			var found []string
			for _, trace := range traces {
				found = append(found, trace.Spans[0].Tag("runstitch.run.id"))
			}
			assert.ElementsMatch(c, runIDs, found)
		})

		// Prometheus starts last: the hardest case, in which it never sees the counters at 0.
		requireBudgetAlerts(t, stack.collector.Metrics)
	})
}

func requireBudgetAlerts(t *testing.T, metricsAddr string) {
	t.Helper()
	const rules = "examples/prometheus/alerts.yml"
	prometheus := harness.StartPrometheus(t, harness.Rewrite(t, "examples/prometheus/prometheus.yml",
		"15s", "1s", "127.0.0.1:8888", metricsAddr, "alerts.yml", harness.Path(rules)))
	harness.Eventually(t, func(c *assert.CollectT) {
		alerts, err := prometheus.Query(`ALERTS{alertstate="firing"}`)
		require.NoError(c, err)
		var firing []string
		for _, alert := range alerts {
			firing = append(firing, fmt.Sprint(alert["alertname"], " ", alert["budget"]))
		}
		assert.ElementsMatch(c, []string{
			"AgentBudgetExhausted tool_calls", "AgentBudgetExhausted tokens",
			"AgentBudgetExhausted retries", "AgentBudgetExhausted duration",
		}, firing)
	})

	// A rule on a misspelt metric would stay silent for ever.
	names := regexp.MustCompile(`otelcol_\w+`).FindAllString(harness.ReadFile(t, rules), -1)
	// The Collector has these two only after a failure.
	names = slices.DeleteFunc(names, func(name string) bool {
		return name == "otelcol_exporter_send_failed_spans" || name == "otelcol_exporter_enqueue_failed_spans"
	})
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		series, err := prometheus.Query(name)
		require.NoError(t, err)
		assert.NotEmpty(t, series, name)
	}
}
