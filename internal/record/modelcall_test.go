package record_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/record/recordtest"
)

// twoModels has a cached call, one that fails, and one of a model with no price.
func twoModels() *recordtest.Run {
	cached := recordtest.Spent(1300, 20, 0.00165)
	cached.CacheReadTokens, cached.CacheWriteTokens, cached.ReasoningTokens = event.Known(1000), event.Known(200), event.Known(5)
	return newRun().
		ModelCall("large", event.ModelStep{Usage: cached, Provider: "anthropic", RequestModel: "alias", FirstTokenMS: event.Known(40), FinishReason: "tool_use"}).
		Call("search", event.OutcomeSucceeded).
		ModelCall("large", event.ModelStep{Outcome: event.OutcomeFailed}).
		ModelCall("local", event.ModelStep{Usage: recordtest.Spent(70, 7, -1)})
}

func TestEachModelCallIsInTheRecord(t *testing.T) {
	r := twoModels().Complete().Record()
	require.Len(t, r.ModelCalls, 3)
	assert.JSONEq(t, `{"model":"large","request_model":"alias","provider":"anthropic","task":null,
		"started_at":"2027-01-01T10:00:00.1Z","ended_at":"2027-01-01T10:00:00.2Z","duration_ms":100,"first_token_ms":40,
		"outcome":"succeeded","error_type":null,"finish_reason":"tool_use","total":false,
		"input_tokens":1300,"cache_read_tokens":1000,"cache_write_tokens":200,"output_tokens":20,"reasoning_tokens":5,
		"cost_usd":0.00165,"cost_source":"list"}`, asJSON(t, r.ModelCalls[0]))
	assert.Contains(t, asJSON(t, r.ModelCalls[2]), `"cost_usd":null`)
	assert.Contains(t, asJSON(t, r.Usage), `"cost_usd":0.00165,"cost_partial":true,"cost_source":"list"`)
	assert.Contains(t, lines(r), "observed: A call to large failed (http_529)")

	doc := markdown(t, r)
	assert.Contains(t, doc, `| Cost | at least \$0.00165 at list price |`)
	assert.Contains(t, doc, `| large |  | succeeded | 40 ms | 0.1 s | in 1,300 (1,000 cache read, 200 cache write), out 20 (5 reasoning) | \$0.00165 at list price |`)
	assert.Contains(t, doc, "| large |  | failed (http_529) |")
	assert.Contains(t, doc, "| in 70, out 7 | no price |")
	assert.Contains(t, asJSON(t, newRun().Complete().Record()), `"model_calls":[]`)
}

func TestModelCallsInAnyOrderAndRepetitionGiveTheSameRecord(t *testing.T) {
	spans := twoModels().Complete().Spans
	want := asJSON(t, build(record.AwaitAll, spans...))
	rapid.Check(t, func(t *rapid.T) {
		require.Equal(t, want, asJSON(t, build(record.AwaitAll, rapid.Permutation(slices.Concat(spans, spans)).Draw(t, "order")...)))
	})
}

func TestARunInFlightHasWhatItsModelCallsCostSoFar(t *testing.T) {
	run := newRun().ModelCall("large", event.ModelStep{Usage: recordtest.Spent(100, 10, 1)}).End(event.StateAwaitingInput, event.ReasonClientTool)
	r := run.NextTurn().ModelCall("large", event.ModelStep{Usage: recordtest.Spent(200, 10, 2)}).Record()
	assert.Equal(t, []any{event.StateRunning, event.Known(300), "at least $3.00 at list price"}, []any{r.State, r.Usage.InputTokens, r.Usage.FormatCost()})
}

func TestTheModelsOfARunAddUpToItsUsage(t *testing.T) {
	run := twoModels()
	run.Labels.Model, run.Totals.Usage = "main", run.Totals.Plus(recordtest.Spent(30, 0, 0.5))
	head := builderOf(recordtest.Traces(run.Complete().Spans...), content.PolicyNone).Head(record.AwaitAll)
	var (
		names []string
		sum   event.Usage
	)
	for _, model := range head.Models {
		names, sum = append(names, model.Name), sum.Plus(model.Usage)
	}
	assert.Equal(t, []string{"large", "local", "main"}, names)
	assert.Equal(t, head.Usage.Spent(), sum)
	assert.Equal(t, int64(77), head.UnpricedTokens())
}

func TestAnUnknownEndingKeepsTheProducersWord(t *testing.T) {
	run := newRun()
	run.Finish(event.Event{Type: event.TypeRunFinished, State: event.StateInterrupted, Reason: event.ReasonUnknownEnding, ProducerEnding: "paused_for_review"})
	r := run.Record()
	assert.Contains(t, asJSON(t, r.Row), `"reason":"unknown_ending","producer_ending":"paused_for_review"`)
	assert.Contains(t, r.Summary, `"paused_for_review"`)
	assert.Contains(t, markdown(t, r), "| Producer's ending | paused_for_review |")
}

func TestAStreamThatWasPushedAfterwardsHasNoWorkingTime(t *testing.T) {
	for source, want := range map[event.Source]event.Count{event.SourcePush: {}, event.SourceProxy: event.Known(1)} {
		run := newRun()
		run.Step, run.Labels.Source, run.Totals.DurationMS = 0, source, event.Known(1)
		run.Finish(event.Event{Type: event.TypeTaskFinished, TaskID: "t", State: event.StateCompleted, StartedAt: run.Now, DurationMS: event.Known(24_700)})
		assert.Equal(t, want, run.Complete().Record().Usage.DurationMS, source)
	}
}
