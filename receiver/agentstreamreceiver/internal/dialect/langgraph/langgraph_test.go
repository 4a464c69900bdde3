package langgraph

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect/dialecttest"
)

var answer = dialecttest.Answer

type turns = []dialecttest.Exchange

func streamed(message string) string {
	return `messages [` + message + `,{"langgraph_node":"agent","langgraph_step":1,"thread_id":"th","langgraph_checkpoint_ns":"agent:1"}]`
}

func chunk(fields string) string {
	return streamed(`{` + fields + `,"type":"AIMessageChunk","id":"a1"}`)
}

func values(messages ...string) string {
	return `values {"messages":[` + strings.Join(messages, ",") + `]}`
}

const (
	hosted   = `{"assistant_id":"a","input":{}}`
	metadata = `metadata {"run_id":"r","attempt":1}`
	human    = `{"type":"human","id":"h","content":"go","additional_kwargs":{}}`
	old      = `{"type":"ai","id":"a0","content":"Old","tool_calls":[{"id":"o","name":"old","args":{}}],"usage_metadata":{"input_tokens":1}}`
	asks     = `{"type":"ai","id":"a1","content":"","tool_calls":[{"id":"c","name":"rm","args":{"q":1}}],"usage_metadata":{"input_tokens":10,"output_tokens":2}}`
	result   = `{"type":"tool","id":"t1","tool_call_id":"c","content":"ok","status":"success"}`
	says     = `{"type":"ai","id":"a2","content":[{"type":"text","text":"Hi"}]}`
	start    = `tasks {"id":"n","name":"tools","input":{},"triggers":[]}`
	finish   = `tasks {"id":"n","name":"tools","result":{},"error":null,"interrupts":[]}`
	runs     = `tools {"event":"on_tool_start","toolCallId":"c","name":"rm","input":"{}"}`
	ran      = `tools {"event":"on_tool_end","toolCallId":"c","name":"rm","output":` + result + `}`
	gated    = `tasks {"id":"n","name":"tools","result":{},"interrupts":[{"id":"i","value":{"toolCallId":"c"}}]}`

	asked     = "usage in=10 out=2; tool.requested c rm; "
	succeeded = "tool.started c rm; tool.finished c rm succeeded; "
	completed = "run.finished completed finished"
)

var cases = []dialecttest.Case{
	{
		Name: "values alone, on a thread with a history", Reply: "Hi", Want: asked + succeeded + completed,
		Turns: turns{answer(``, values(human, old, human), values(human, old, human, asks), values(human, old, human, asks, result), values(human, old, human, asks, result, says))},
	},
	{
		Name: "updates alone, with classes spelled out", Reply: "Hi", Want: asked + succeeded + completed,
		Turns: turns{answer(hosted, `updates {"agent":{"messages":[`+asks+`]}}`, `updates {"tools":[{"messages":`+result+`}]}`,
			`updates {"agent":{"messages":[{"lc":1,"type":"constructor","id":["langchain_core","AIMessage"],"kwargs":{"content":"Hi"}}]}}`)},
	},
	{
		Name: "Python's chunks, joined under another id", Reply: "abc",
		Turns: turns{answer(``, metadata, chunk(`"content":"a"`), chunk(`"content":"b"`), chunk(`"content":"c"`),
			chunk(`"content":"","tool_call_chunks":[{"id":"c","name":"rm","args":"{","index":0}],"usage_metadata":{"input_tokens":10}`),
			chunk(`"content":"","tool_call_chunks":[{"id":null,"args":"}","index":0}],"invalid_tool_calls":[{"args":"}"}],"usage_metadata":{"output_tokens":2}`),
			`updates {"agent":{"messages":[`+strings.Replace(asks, "a1", "joined", 1)+`]}}`, streamed(result))},
		Want: "usage in=10; tool.requested c rm; usage out=2; " + succeeded + completed,
	},
	{
		Name: "partial messages", Reply: "Hi!", Want: asked + succeeded + completed,
		Turns: turns{answer(``, `messages/partial [{"type":"ai","id":"a1","content":"Hi"}]`, `messages/partial [`+strings.Replace(asks, `""`, `"Hi!"`, 1)+`]`,
			`messages/partial [`+strings.Replace(asks, `""`, `"Hi!"`, 1)+`]`, `messages/complete [`+result+`]`)},
	},
	{
		Name: "debug, with results as pairs",
		Turns: turns{answer(``, `debug {"type":"task","step":1,"payload":{"id":"n","name":"x","input":{"messages":[`+old+`]},"triggers":[]}}`,
			`debug {"type":"task_result","step":1,"payload":{"id":"n","result":[["messages",[`+old+`,`+asks+`,`+result+`]]],"error":"ValueError()"}}`, `error {"error":"GraphRecursionError","message":"x"}`)},
		Want: "task.started n; " + asked + "tool.started n c rm; tool.finished n c rm succeeded; task.finished n failed; run.finished budget_exhausted agent_limit",
	},
	{
		Name: "a denied tool runs again only to return, and a subgraph replays the first turn",
		Turns: turns{
			answer(``, streamed(asks), start, runs, gated),
			answer(`{"command":{"resume":{"i":{"approved":false}}}}`, start, runs, ran, `updates {"sub":{"messages":[`+human+`,`+asks+`,`+result+`]}}`, finish),
		},
		Want: asked + "task.started n; tool.started n c rm; approval.requested n c rm; tool.finished n c rm waiting; task.finished n awaiting_input; " +
			"run.waiting awaiting_input approval; approval.decided n c rm denied; tool.finished n c rm denied; task.finished n completed; " + completed,
	},
	{
		Name:  "what a tool threw is its interrupt",
		Turns: turns{answer(``, streamed(asks), start, runs, `tools {"event":"on_tool_error","toolCallId":"c","name":"rm","error":{}}`, gated)},
		Want: asked + "task.started n; tool.started n c rm; approval.requested n c rm; tool.finished n c rm waiting; task.finished n awaiting_input; " +
			"run.waiting awaiting_input approval",
	},
	{
		Name: "the human-in-the-loop middleware",
		Turns: turns{
			answer(``, streamed(asks), `updates {"__interrupt__":[{"id":"i","value":{"action_requests":[{"name":"rm"}]}}]}`),
			answer(`{"command":{"resume":{"decisions":[{"type":"edit"}]}}}`, streamed(asks), streamed(result)),
		},
		Want: asked + "approval.requested c rm; tool.finished c rm waiting; run.waiting awaiting_input approval; approval.decided c rm approved; " + succeeded + completed,
	},
	{
		Name: "the earlier turn was not seen", Gaps: []event.Gap{event.GapEarlierTurn}, Reply: "Hi", Want: completed,
		Turns: turns{answer(`{"command":{"resume":true}}`, values(human, asks), values(human, asks, result, says))},
	},
	{Name: "a breakpoint", Turns: turns{answer(``, `updates {"__interrupt__":[]}`, `end {"status":"interrupted"}`)}, Want: "run.waiting awaiting_input question"},
	{
		Name: "a break between two nodes", Turns: turns{{Body: answer(``, start, finish).Body, Broken: true}},
		Want: "task.started n; task.finished n completed; run.finished interrupted stream_ended",
	},
	{
		Name: "hosted runs in a row", Turns: turns{answer(``, metadata, values(human), `metadata {"run_id":"s","attempt":1}`, `metadata {"run_id":"s","attempt":2}`, `end {"status":"timeout"}`)},
		Want: completed + "; retry; run.finished budget_exhausted agent_limit",
	},
}

func TestRuns(t *testing.T) { dialecttest.RunCases(t, New(), cases) }

func TestAToolsErrorTextComesFromItsMessage(t *testing.T) {
	reading := dialecttest.Read(t, []*dialect.Dialect{New()}, dialecttest.Settings(), dialecttest.Exchange{Body: dialecttest.Samples(t, "langgraph")["tool-error.sse"]})
	at := slices.IndexFunc(reading.Events, func(e event.Event) bool { return e.Outcome == event.OutcomeFailed })
	assert.Contains(t, reading.Events[at].Error, "SMTP 550")
}

func TestHostedRequests(t *testing.T) {
	exchange := answer(`{"assistant_id":"a","command":{"resume":1}}`, metadata)
	exchange.Request.Method, exchange.Request.Path = http.MethodPost, "/api/threads/a%2Fb/runs/stream"
	opening, ok := recognize(&exchange.Request)
	assert.True(t, ok)
	assert.Equal(t, dialect.Opening{Labels: event.Labels{ConversationID: "a/b"}, Keys: []string{resumeKey}}, opening)
	_, decoder := dialecttest.Begin([]*dialect.Dialect{New()}, exchange)
	assert.Equal(t, "/api/threads/a%2Fb/runs/r/cancel", decoder.(dialect.Canceller).Cancel().Path)
}

func FuzzDecode(f *testing.F) { dialecttest.FuzzCases(f, New(), cases) }

func benchmark(b *testing.B, lines ...string) {
	b.Helper()
	for i := range lines {
		lines[i] = strings.Replace(lines[i], " ", "\n", 1)
	}
	dialecttest.Benchmark(b, New(), lines...)
}

func BenchmarkText(b *testing.B) { benchmark(b, chunk(`"content":"a few words"`)) }

func BenchmarkCall(b *testing.B) { benchmark(b, runs, ran) }

func BenchmarkHistory(b *testing.B) {
	benchmark(b, strings.Replace(start, `{}`, `{"messages":[`+strings.Repeat(asks+`,`+result+`,`, 2000)+human+`]}`, 1), finish)
}

func BenchmarkValues(b *testing.B) {
	benchmark(b, values(strings.Repeat(asks+`,`+result+`,`, 2000)+human, says))
}
