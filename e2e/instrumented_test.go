package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/e2e/harness"
)

// instrumentedAgent is the real `ai` package with its telemetry on.
type instrumentedAgent struct {
	*harness.Process
	url string
}

func startInstrumented(t *testing.T, flavour, otlp string) instrumentedAgent {
	t.Helper()
	process, url := harness.NodeServer(t, harness.Node("e2e/node/ai-instrumented.ts", flavour, "http://"+otlp))
	return instrumentedAgent{process, url}
}

// chat sends one message to url, and returns once the agent's spans are out.
func (a instrumentedAgent) chat(t *testing.T, url, id, text string) harness.Answer {
	t.Helper()
	body := fmt.Sprintf(`{"id":%q,"trigger":"submit-message","messages":[{"id":"m","role":"user","parts":[{"type":"text","text":%q}]}]}`, id, text)
	answer := harness.Post(t, url+"/api/chat", body)
	a.WaitLog(id + " exported")
	return answer
}

// matchesLog holds a record to what the agent itself logged for a chat.
func (a instrumentedAgent) matchesLog(t *testing.T, records harness.Records, runID, chat string) (record harness.Record) {
	t.Helper()
	var want []string
	for _, ran := range regexp.MustCompile(chat+` ran (\w+)`).FindAllStringSubmatch(a.Log(), -1) {
		outcome := "succeeded"
		if ran[1] == "fetch_logs" {
			outcome = "failed"
		}
		want = append(want, ran[1]+" "+outcome)
	}
	steps := strings.Count(a.Log(), chat+" used 100")
	require.Len(t, want, 5)
	require.Equal(t, 5, steps)
	harness.Eventually(t, func(c *assert.CollectT) {
		var err error
		record, err = records.Get(runID)
		require.NoError(c, err)
		assert.Equal(c, "completed", record.State)
		assert.ElementsMatch(c, want, record.Outcomes())
		assert.Equal(c, []*int{new(len(want)), new(1), new(100 * steps), new(20 * steps)},
			[]*int{record.Usage.ToolCalls, record.Usage.Retries, record.Usage.InputTokens, record.Usage.OutputTokens})
		assert.False(c, record.Usage.TokensPartial)
		assert.Empty(c, record.Gaps)
	})
	return record
}

func TestAnInstrumentedAgentIsCountedOnceAloneAndBehindTheProxy(t *testing.T) {
	t.Parallel()
	for _, flavour := range []string{"6", "7", "7-legacy"} {
		t.Run("ai"+flavour, func(t *testing.T) {
			t.Parallel()
			otlp, jaeger := harness.FreeAddr(t), harness.StartJaeger(t)
			agent := startInstrumented(t, flavour, otlp)
			server := harness.Serve(t, agent.url, "--otlp-http", otlp, "--export", "grpc://"+jaeger.OTLPGRPC)
			alone := agent.chat(t, agent.url, "alone", "repair")
			proxied := agent.chat(t, server.Proxy, "proxied", "repair")

			record := agent.matchesLog(t, server.Records, alone.Header.Get("Trace-Id"), "alone")
			assert.Equal(t, "assistant", record.Agent)
			require.Len(t, record.Tasks, 1)
			assert.Equal(t, "researcher", record.Tasks[0].Name)

			record = agent.matchesLog(t, server.Records, proxied.RunID(), "proxied")
			assert.Equal(t, proxied.Header.Get("Trace-Id"), record.TraceID)
			runs, err := server.Records.List("")
			require.NoError(t, err)
			assert.Len(t, runs, 2)
			harness.Eventually(t, func(c *assert.CollectT) {
				trace, err := jaeger.Trace(record.TraceID)
				require.NoError(c, err)
				assert.Len(c, regexp.MustCompile(`(?m)^\S`).FindAllString(trace.Tree(), -1), 1, "one root in\n%s", trace.Tree())
				assert.Contains(c, trace.Tree(), "POST /api/chat")
			})
		})
	}
}

func TestAnInstrumentedRunThatWasAbortedClaimsNoSuccess(t *testing.T) {
	t.Parallel()
	// Version 6 lets the tool finish, and records its result.
	for flavour, want := range map[string]string{"7": "stall unknown", "7-legacy": "stall unknown", "6": "stall succeeded"} {
		t.Run("ai"+flavour, func(t *testing.T) {
			t.Parallel()
			otlp := harness.FreeAddr(t)
			agent := startInstrumented(t, flavour, otlp)
			server := harness.Serve(t, agent.url, "--otlp-http", otlp)
			record := server.Records.Wait(t, agent.chat(t, agent.url, "chat", "stall").Header.Get("Trace-Id"), "cancelled")
			assert.Equal(t, []string{want}, record.Outcomes())
		})
	}
}

func TestTheProcessorAloneInAnotherPipeline(t *testing.T) {
	t.Parallel()
	otlp, jaeger := harness.FreeAddr(t), harness.StartJaeger(t)
	cmd := harness.Collector("--set=service::telemetry::metrics::level=none", "--config", harness.Rewrite(t, "examples/own-collector/collector.yaml",
		"127.0.0.1:4318", otlp, "127.0.0.1:4317", jaeger.OTLPGRPC, "tool_calls: 50", "tool_calls: 2"))
	cmd.Dir = t.TempDir()
	harness.Start(t, cmd, otlp)
	agent := startInstrumented(t, "7", otlp)
	agent.chat(t, agent.url, "chat", "repair")
	harness.Eventually(t, func(c *assert.CollectT) {
		traces, err := jaeger.Find("runstitch.budget.exhausted", "true")
		require.NoError(c, err)
		require.Len(c, traces, 1)
		assert.Regexp(c, `invoke_agent scripted.*completed.*5`, traces[0].Tree("runstitch.run.state", "runstitch.usage.tool_calls"))
	})
}

// AURA ignores traceparent and exports no call ids. These spans are written after its source.
func TestSpansInATraceOfTheirOwnJoinTheProxiedRunAndLeaveNoSecondRecord(t *testing.T) {
	t.Parallel()
	const traceID = "0102030405060708090a0b0c0d0e0f10"
	var began atomic.Int64
	otlp, saved := harness.FreeAddr(t), harness.ReadFile(t, "testdata/streams/aura/single_tools.sse")
	agent := harness.Upstream(t, func(s harness.Stream) {
		began.Store(time.Now().UnixNano())
		s.Send(saved)
	})
	server := harness.Serve(t, agent, "--otlp-http", otlp)
	runID := harness.Post(t, server.Proxy+"/v1/chat/completions", `{"stream":true,"messages":[]}`).RunID()
	before := server.Records.Wait(t, runID, "completed")
	export := func(name, id, parent, kind string) {
		require.Equal(t, http.StatusOK, harness.Post(t, "http://"+otlp+"/v1/traces", fmt.Sprintf(`{"resourceSpans":[{"scopeSpans":[{"spans":[
			{"name":%q,"traceId":%q,"spanId":%q,"parentSpanId":%q,"startTimeUnixNano":"%[5]d","endTimeUnixNano":"%[5]d","attributes":[
				{"key":"openinference.span.kind","value":{"stringValue":%q}},{"key":"session.id","value":{"stringValue":%q}}]}]}]}]}`,
			name, traceID, id, parent, began.Load(), kind, before.ConversationID)).Status)
	}
	export("execute_tool", "0000000000000002", "0000000000000001", "TOOL")
	server.Records.Wait(t, traceID, "running")
	export("agent.stream", "0000000000000001", "", "LLM")
	harness.Eventually(t, func(c *assert.CollectT) {
		runs, err := server.Records.List("")
		require.NoError(c, err)
		assert.Len(c, runs, 1)
	})
	_, err := server.Records.Get(traceID)
	require.Error(t, err)
	assert.Equal(t, before, server.Records.Wait(t, runID, "completed"))
}
