package claudecode

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect/dialecttest"
)

type turns = []dialecttest.Exchange

func printed(lines ...string) turns { return turns{dialecttest.Lines(lines...)} }

func line(kind, rest string) string {
	return `{"type":"` + kind + `","session_id":"s","uuid":"u",` + rest + `}`
}

func system(subtype, rest string) string { return line("system", `"subtype":"`+subtype+`"`+rest) }

func result(rest string) string { return line("result", `"subtype":"success"`+rest) }

func calls(parent, id string) string {
	return line("assistant", `"parent_tool_use_id":`+parent+`,"message":{"id":"m`+id+`","model":"m","content":[{"type":"tool_use","id":"`+id+`","name":"rm"}]}`)
}

func returns(id, block, rest string) string {
	return line("user", `"message":{"content":[{"type":"tool_result","tool_use_id":"`+id+`"`+block+`}]}`+rest)
}

var (
	initLine = system("init", `,"model":"m"`)
	call     = calls("null", "c")
	success  = result(``)
)

const finished = "run.finished completed finished"

var cases = []dialecttest.Case{
	{
		Name: "a call that a signal cut is no denial",
		Turns: printed(call, returns("c", `,"is_error":true`, `,"tool_result_meta":[{"id":"c","non_execution_kind":"user-rejected","call_ended":"stopped_during_run"}]`),
			result(`,"terminal_reason":"aborted_tools"`)),
		Want: "tool.requested c rm; tool.finished c rm unknown; run.finished cancelled aborted",
	},
	{Name: "no result line", Turns: printed(initLine, call), Want: "tool.requested c rm; tool.finished c rm unknown; run.finished interrupted stream_ended"},
	{Name: "a retry", Turns: printed(initLine, system("api_retry", ``), success), Want: "retry; " + finished},
	{
		Name: "an API error that ends the loop normally", Turns: printed(initLine, result(`,"terminal_reason":"completed","is_error":true,"api_error_status":529`)),
		Want: "run.finished failed upstream_error",
	},
	{
		Name:  "an older version's result, with no uuid and no usage by model",
		Turns: printed(`{"type":"result","subtype":"success","session_id":"s","num_turns":1,"modelUsage":{},"usage":{"input_tokens":3}}`),
		Want:  "usage in=3; " + finished,
	},
	{Name: "a refusal", Turns: printed(initLine, result(`,"stop_reason":"refusal"`)), Want: "run.finished completed refused"},
	{
		Name: "a background task wakes the agent after its first result",
		Turns: printed(initLine, system("task_started", `,"task_id":"t","is_backgrounded":true`),
			result(`,"model_usage_since_last_result":{"m":{"inputTokens":5}}`), system("task_notification", `,"task_id":"t","status":"completed"`),
			initLine, result(`,"model_usage_since_last_result":{"m[1m]":{"inputTokens":2}}`), line("prompt_suggestion", `"suggestion":"x"`)),
		Want: "task.started t; usage in=5; task.finished t completed; usage in=2; " + finished, Models: "anthropic m total in=7",
	},
	{
		Name: "a sub-agent that no line announces", Turns: printed(call, calls(`"c"`, "d"), returns("d", ``, ``), returns("c", ``, ``), success),
		Want: "tool.requested c rm; task.started c; tool.requested c d rm; tool.started c d rm; tool.finished c d rm succeeded; " +
			"task.finished c completed; tool.started c rm; tool.finished c rm succeeded; " + finished,
	},
	{
		Name: "another session after one that was killed", Turns: printed(initLine, strings.Replace(initLine, `"s"`, `"other"`, 1)),
		Want: "run.finished interrupted stream_ended; run.finished interrupted stream_ended",
	},
}

func FuzzDecode(f *testing.F) { dialecttest.FuzzCases(f, New(), cases) }

func TestDecode(t *testing.T) { dialecttest.RunCases(t, New(), cases) }

func TestEvidence(t *testing.T) {
	dialecttest.CheckEvidence(t, New(), dialecttest.Evidence{
		Ending:         func(word string) turns { return printed(initLine, result(`,"terminal_reason":"`+word+`"`)) },
		NormalEnding:   "completed",
		FailedLastStep: printed(initLine, result(`,"is_error":true`)),
		Unflagged:      printed(call, returns("c", `,"is_error":false`, `,"tool_use_result":{"backgroundTaskId":"b"}`)),
	})
}

func TestAResultAloneShowsNoCalls(t *testing.T) {
	r := dialecttest.Read(t, []*dialect.Dialect{New()}, dialecttest.Settings(), dialecttest.Lines(result(`,"result":"Hi","modelUsage":{"m":{"inputTokens":5,"cacheReadInputTokens":4}}`)))
	assert.True(t, r.Events[len(r.Events)-1].CallsHidden)
	assert.Equal(t, []string{"anthropic m total in=9 cached=4"}, r.Models())
}

func TestDeltasOfOneShapeCountForTheirOwnModelCall(t *testing.T) {
	streamed := func(parent, event string) string {
		return line("stream_event", `"parent_tool_use_id":`+parent+`,"event":`+event)
	}
	start := func(parent, model string) string {
		return streamed(parent, `{"type":"message_start","message":{"id":"`+model+`","model":"`+model+`"}}`)
	}
	delta := func(parent, text string) string {
		return streamed(parent, `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"`+text+`"}}`)
	}
	exchange := dialecttest.Lines(call, start(`"c"`, "sub"), start("null", "main"),
		delta(`"c"`, "a"), delta(`"c"`, "b"), delta("null", "c"), delta("null", "d"), delta("null", "e"), success)
	exchange.Pace = time.Second
	r := dialecttest.Read(t, []*dialect.Dialect{New()}, dialecttest.Settings(), exchange)
	lastOutput := map[string]time.Time{}
	for _, step := range r.ModelSteps() {
		lastOutput[step.Model] = step.Time
	}
	assert.Equal(t, 3*time.Second, lastOutput["main"].Sub(lastOutput["sub"]).Round(time.Second))
}
