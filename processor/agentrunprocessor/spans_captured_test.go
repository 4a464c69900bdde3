package agentrunprocessor

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"pgregory.net/rapid"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/prices"
	"github.com/runstitch/runstitch/internal/record"
)

// capture is a real framework's spans, with the log that its script and its model
// kept. `make captures` renews them.
type capture struct {
	producer, scenario string
	spans              []byte

	Ending event.State
	Calls  []struct {
		Tool    string
		Outcome event.Outcome
	}
	ModelCalls []struct {
		Model     string
		Failed    bool
		Input     int64 `json:"input_tokens"`
		CacheRead int64 `json:"cache_read_tokens"`
		Output    int64 `json:"output_tokens"`
		Reasoning int64 `json:"reasoning_tokens"`
	} `json:"model_calls"`
}

func loadCaptures(t *testing.T) (captures []*capture) {
	logs, err := filepath.Glob("../../testdata/spans/*/log.json")
	require.NoError(t, err)
	require.NotEmpty(t, logs)
	for _, log := range logs {
		text, err := os.ReadFile(log)
		require.NoError(t, err)
		var scenarios map[string]*capture
		require.NoError(t, json.Unmarshal(text, &scenarios))
		for scenario, c := range scenarios {
			c.producer, c.scenario = filepath.Base(filepath.Dir(log)), scenario
			c.spans, err = os.ReadFile(filepath.Join(filepath.Dir(log), scenario+".otlp.json"))
			require.NoError(t, err)
			captures = append(captures, c)
		}
	}
	slices.SortFunc(captures, func(a, b *capture) int { return strings.Compare(a.name(), b.name()) })
	return captures
}

func (c *capture) name() string { return c.producer + "/" + c.scenario }

func (c *capture) traces(t require.TestingT) ptrace.Traces {
	traces, err := (&ptrace.JSONUnmarshaler{}).UnmarshalTraces(c.spans)
	require.NoError(t, err)
	return traces
}

// oneByOne returns each span in a batch of its own, in the order in which they were sent.
func (c *capture) oneByOne(t require.TestingT) (batches []ptrace.Traces) {
	for _, resource := range c.traces(t).ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				batch := ptrace.NewTraces()
				into := batch.ResourceSpans().AppendEmpty()
				resource.Resource().CopyTo(into.Resource())
				intoScope := into.ScopeSpans().AppendEmpty()
				scope.Scope().CopyTo(intoScope.Scope())
				span.CopyTo(intoScope.Spans().AppendEmpty())
				batches = append(batches, batch)
			}
		}
	}
	return batches
}

// shortfall is how a record differs from the log, because the spans show no more.
type shortfall struct {
	// ending and calls replace the log's.
	ending string
	calls  []string
	// extraModelCall is a span for a request that was never sent.
	extraModelCall bool
	noUsage        bool
	noRun          bool
}

const unknownEnding = "interrupted unknown_ending"

var shortfalls = map[string]shortfall{
	// The AI SDK has no span for a call that does not run, and in its legacy form none
	// for one that runs after an approval. An abort ends spans with nothing on them.
	"ai-sdk/waiting":           {calls: []string{}},
	"ai-sdk/refused":           {calls: []string{}},
	"ai-sdk/cancelled":         {calls: []string{"slow unknown"}},
	"ai-sdk/step_limit":        {ending: unknownEnding},
	"ai-sdk-legacy/waiting":    {calls: []string{}},
	"ai-sdk-legacy/refused":    {calls: []string{}},
	"ai-sdk-legacy/approved":   {calls: []string{}},
	"ai-sdk-legacy/cancelled":  {calls: []string{"slow unknown"}, noUsage: true},
	"ai-sdk-legacy/step_limit": {ending: unknownEnding},

	// ADK leaves the same empty span when the model fails and when it is at its limit.
	"adk/model_error": {ending: unknownEnding},
	"adk/step_limit":  {ending: unknownEnding, extraModelCall: true},
	// All that shows of the abort is that the last step, a tool, threw.
	"adk/cancelled": {ending: unknownEnding},

	// Nothing marks a cancelled run in the one, nor a refusal in the other.
	"openai-agents/cancelled": {ending: unknownEnding, calls: []string{"slow unknown"}},
	"mastra/refused":          {calls: []string{"delete_user unknown"}},
	// Mastra's step limit is a stop condition like any other, as is the AI SDK's.
	"mastra/step_limit": {ending: unknownEnding},

	// In LangGraph the tool reads the person's answer, so a yes and a no look alike.
	"langgraph-langsmith/approved":        {calls: []string{"delete_user returned"}},
	"langgraph-langsmith/refused":         {calls: []string{"delete_user returned"}},
	"langgraph-js-openinference/approved": {calls: []string{"delete_user returned"}},
	"langgraph-js-openinference/refused":  {calls: []string{"delete_user returned"}},
	"langgraph-js-openllmetry/approved":   {calls: []string{"delete_user returned"}},
	"langgraph-js-openllmetry/refused":    {calls: []string{"delete_user returned"}},
	// A pause before a node throws nothing, and a cancelled tool's span is never ended.
	"langgraph-js-openinference/paused": {ending: unknownEnding, calls: []string{}},
	"langgraph-langsmith/cancelled":     {calls: []string{}},
	// OpenLLMetry's spans of a graph that ran no tool are like those of a plain model call.
	"langgraph-js-openllmetry/paused": {noRun: true},
	// OpenLLMetry has a tool's name only in its result.
	"langgraph-js-openllmetry/failing_tool": {calls: []string{"DynamicStructuredTool failed"}},
	"langgraph-js-openllmetry/cancelled":    {calls: []string{"DynamicStructuredTool failed"}},
	"langgraph-js-openllmetry/waiting":      {calls: []string{"DynamicStructuredTool waiting"}},
}

var (
	withoutTokenDetails = []string{"langgraph-js-openllmetry", "litellm"}
	withoutUser         = []string{"langgraph-js-openllmetry", "adk", "ai-sdk", "ai-sdk-legacy"}
)

func TestEachCaptureGivesTheRecordThatItsLogSays(t *testing.T) {
	for _, c := range loadCaptures(t) {
		t.Run(c.name(), func(t *testing.T) {
			inRig(t, "", func(t *testing.T, r *rig) {
				require.NoError(t, r.processor.ConsumeTraces(t.Context(), c.traces(t)))
				if shortfalls[c.name()].noRun {
					assert.Empty(t, r.settled())
					return
				}
				require.Len(t, r.settled(), 1)
				got := r.record()
				c.checkEnding(t, got)
				c.checkCalls(t, got)
				c.checkModelCalls(t, got)
				assert.NotEmpty(t, got.Agent)
				if !slices.Contains(withoutUser, c.producer) {
					assert.Equal(t, record.Text("cust-7"), got.User)
				}
				looped := slices.ContainsFunc(got.Warnings, func(warning string) bool { return strings.Contains(warning, "looping") })
				assert.Equal(t, c.scenario == "step_limit", looped, got.Warnings)
			})
		})
	}
}

func (c *capture) checkEnding(t *testing.T, got *record.Record) {
	if want := shortfalls[c.name()].ending; want != "" {
		assert.Equal(t, want, string(got.State)+" "+string(got.Reason))
	} else {
		assert.Equal(t, c.Ending, got.State)
	}
}

func (c *capture) checkCalls(t *testing.T, got *record.Record) {
	want := shortfalls[c.name()].calls
	if want == nil {
		for _, call := range c.Calls {
			want = append(want, call.Tool+" "+string(call.Outcome))
		}
	}
	var calls []string
	for _, tool := range got.Tools {
		calls = append(calls, string(tool.Name)+" "+string(tool.Outcome))
	}
	assert.ElementsMatch(t, want, calls)
	assert.Equal(t, event.Known(int64(len(want))), got.Usage.ToolCalls)
}

func (c *capture) checkModelCalls(t *testing.T, got *record.Record) {
	calls := got.ModelCalls
	if shortfalls[c.name()].extraModelCall {
		assert.Equal(t, record.Text(event.OutcomeUnknown), calls[len(calls)-1].Outcome)
		calls = calls[:len(calls)-1]
	}
	require.Len(t, calls, len(c.ModelCalls))
	list := prices.New(nil)
	var sum event.Usage
	for i, sent := range c.ModelCalls {
		if sent.Failed || shortfalls[c.name()].noUsage {
			assert.Contains(t, []record.Text{"failed", "unknown"}, calls[i].Outcome)
			continue
		}
		want := event.Usage{InputTokens: event.Known(sent.Input), OutputTokens: event.Known(sent.Output)}
		detailed := want
		detailed.CacheReadTokens, detailed.ReasoningTokens = event.Known(sent.CacheRead), event.Known(sent.Reasoning)
		if !slices.Contains(withoutTokenDetails, c.producer) {
			want = detailed
		}
		if c.producer == "ai-sdk" {
			want.ReasoningTokens = event.Count{}
		}
		want = list.Price(prices.Call{Model: sent.Model, Time: got.StartedAt.Time(), Usage: want})
		if c.producer == "litellm" {
			want.Cost, want.CostSource = list.Price(prices.Call{Model: sent.Model, Time: got.StartedAt.Time(), Usage: detailed}).Cost, event.CostReported
		}
		require.True(t, want.Cost.Known())
		assert.Equal(t, want, calls[i].Spent())
		assert.Equal(t, []record.Text{record.Text(sent.Model), "succeeded"}, []record.Text{calls[i].Model, calls[i].Outcome})
		sum = sum.Plus(want)
	}
	assert.Equal(t, []any{sum.InputTokens, sum.CacheReadTokens, sum.OutputTokens, sum.Cost},
		[]any{got.Usage.InputTokens, got.Usage.CacheReadTokens, got.Usage.OutputTokens, got.Usage.Cost})
}

func TestCapturesGiveTheSameRecordInAnyBatchesAndAcrossRestarts(t *testing.T) {
	captures := loadCaptures(t)
	rapid.Check(t, func(t *rapid.T) {
		c := captures[rapid.IntRange(0, len(captures)-1).Draw(t, "capture")]
		rapid.SyncTest(t, func(t *rapid.T) {
			plain, r := newRig(t, ""), newRig(t, withStorage)
			defer func() { _, _ = plain.stop(), r.stop() }()
			require.NoError(t, plain.processor.ConsumeTraces(t.Context(), c.traces(t)))
			for _, batch := range c.oneByOne(t) {
				require.NoError(t, r.processor.ConsumeTraces(t.Context(), batch))
				switch rapid.IntRange(0, 9).Draw(t, "then") {
				case 0:
					time.Sleep(time.Minute)
				case 1:
					require.NoError(t, r.stop())
					r.start()
				}
			}
			assert.Equal(t, asJSON(t, withoutContent(plain.settled())), asJSON(t, withoutContent(r.settled())), c.name())
		})
	})
}

// withoutContent removes what a span has lost if it was saved, or went out under
// another run. A sub-agent that came long before its parent may also take the first id.
func withoutContent(records []*record.Record) []*record.Record {
	for _, got := range records {
		got.ID = ""
		for _, tool := range got.Tools {
			tool.Arguments, tool.Result, tool.Error = "", "", ""
		}
		for _, task := range got.Tasks {
			task.Error = ""
		}
		for _, call := range got.ModelCalls {
			call.Error = ""
		}
	}
	return records
}
