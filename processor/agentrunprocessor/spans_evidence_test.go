package agentrunprocessor

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/spanform"
)

const finishReasons = "gen_ai.response.finish_reasons"

func endingOf(got *record.Record) string { return string(got.State) + " " + string(got.Reason) }

// change returns the spans with one of them replaced.
func change(spans []otel, id string, edit func(otel) otel) []otel {
	i := slices.IndexFunc(spans, func(o otel) bool { return o.id == id })
	spans[i] = edit(spans[i])
	return spans
}

// endWithModel removes the last tool, so that the second model call is the last step.
func endWithModel(spans []otel) []otel {
	return slices.DeleteFunc(spans, func(o otel) bool { return o.id == "t2" || o.id == "ot2" })
}

func TestUnderAnOKRootTheLastStepEndsTheRunInEveryVocabulary(t *testing.T) {
	const acme = `vocabularies: [{name: acme, spans: [{kind: agent, attributes: {acme.kind: job}}, {kind: tool, name: "acme.*"}]}]`
	lastTool := func(attributes ...any) func([]otel) []otel {
		return func(spans []otel) []otel {
			return change(spans, "t2", func(o otel) otel { return o.with(attributes...) })
		}
	}
	lastModel := func(attributes ...any) func([]otel) []otel {
		return func(spans []otel) []otel {
			return change(endWithModel(spans), "m2", func(o otel) otel { return o.with(attributes...) })
		}
	}
	for name, test := range map[string]struct {
		edit         func([]otel) []otel
		ending, word string
		lastCall     event.Outcome
	}{
		"an answer":             {edit: lastModel(finishReasons, "STOP"), ending: "completed finished"},
		"a model error":         {edit: lastModel(spanform.KeyErrorType, "500"), ending: "failed agent_error"},
		"a cut answer":          {edit: lastModel(finishReasons, "max_tokens"), ending: "budget_exhausted output_limit"},
		"a strange reason":      {edit: lastModel(finishReasons, "zorped"), ending: unknownEnding, word: "zorped"},
		"calls that never ran":  {edit: lastModel(finishReasons, "tool_calls"), ending: unknownEnding, word: "tool_calls"},
		"a failed call":         {edit: lastTool(spanform.KeyErrorType, "Timeout"), ending: "failed agent_error", lastCall: event.OutcomeFailed},
		"a call with no result": {edit: lastTool("tool.cancelled", true), ending: unknownEnding, lastCall: event.OutcomeUnknown},
		"a parked call": {
			edit:   lastTool("gen_ai.tool.call.result", "This tool call is parked pending human approval."),
			ending: "awaiting_input approval", lastCall: event.OutcomeWaiting,
		},
	} {
		for producer, spans := range producers() {
			t.Run(name+" in "+producer, func(t *testing.T) {
				inRig(t, acme, func(t *testing.T, r *rig) {
					r.exportEach(test.edit(spans)...)
					require.Len(t, r.settled(), 1)
					got := r.record()
					assert.Equal(t, []string{test.ending, test.word}, []string{endingOf(got), string(got.ProducerEnding)})
					if test.lastCall != "" {
						assert.Equal(t, test.lastCall, got.Tools[1].Outcome)
					}
					assert.Equal(t, name == "an answer", slices.ContainsFunc(got.Warnings, func(warning string) bool {
						return warning == "The agent replied, but 1 call failed. A reply is not proof that an action worked."
					}), got.Warnings)
				})
			})
		}
	}
}

func TestAFailureThatTheAgentGotOverDoesNotEndItsRun(t *testing.T) {
	for name, spans := range map[string][]otel{
		"a model call that was tried again": {chatSpan("m1", "root", 1, 2, 0, 0).failing(), chatSpan("m2", "root", 3, 4, 9, 1)},
		"a sub-agent":                       {agentSpan("sub", "root", 1, 2).failing(), chatSpan("m", "root", 3, 4, 9, 1)},
		"a tool, with no model spans":       {toolSpan("f", "t", "root", 1, 2).failing()},
		"a span that is no step":            {chatSpan("m", "root", 1, 2, 9, 1), span("INSERT", "db", "root", 3, 4).failing()},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, "", func(t *testing.T, r *rig) {
				r.exportEach(append(spans, agentSpan("root", "", 0, 5))...)
				assert.Equal(t, "completed finished", endingOf(r.settled()[0]))
			})
		})
	}
}

func TestASubAgentEndsAsItsLastStepDid(t *testing.T) {
	inRig(t, "", func(t *testing.T, r *rig) {
		r.exportEach(chatSpan("s", "sub", 2, 3, 9, 1).with(finishReasons, "length"), agentSpan("sub", "root", 1, 4), agentSpan("root", "", 0, 5))
		got := r.settled()[0]
		assert.Equal(t, []event.State{event.StateBudgetExhausted, event.StateBudgetExhausted}, []event.State{got.State, got.Tasks[0].State})
	})
}

func TestAChildTellsACallsOutcomeWheneverItComes(t *testing.T) {
	call := func(id string, at int) otel {
		o := toolSpan("Bash", id, "root", at, at+3)
		o.name = "claude_code.tool"
		return o
	}
	spans := []otel{
		span("claude_code.tool.blocked_on_user", "g1", "denied", 1, 2, "decision", "reject"), call("denied", 1),
		span("claude_code.tool.blocked_on_user", "g2", "broke", 5, 6, "decision", "accept"),
		span("claude_code.tool.execution", "e2", "broke", 6, 7, "success", false).failing(), call("broke", 5),
		span("claude_code.tool.execution", "e3", "worked", 10, 11, "success", true), call("worked", 10),
		call("silent", 15), agentSpan("root", "", 0, 20),
	}
	for range 2 {
		inRig(t, withStorage, func(t *testing.T, r *rig) {
			for _, o := range spans {
				r.export(o)
				time.Sleep(5 * time.Second)
				r.crash()
			}
			assert.Equal(t, []string{"denied Bash denied", "broke Bash failed", "worked Bash succeeded", "silent Bash unknown"}, calls(r.settled()[0]))
		})
		slices.Reverse(spans)
	}
}

func TestTheNodesOfAGraphAreNoRuns(t *testing.T) {
	const kind, node = "openinference.span.kind", `{"langgraph_node":"agent"}`
	inRig(t, "", func(t *testing.T, r *rig) {
		for _, o := range []otel{
			span("llm", "m1", "n1", 2, 3, kind, "LLM", "metadata", node), span("agent", "n1", "graph", 1, 4, kind, "AGENT", "metadata", node),
			span("research_agent", "t", "graph", 5, 6, kind, "AGENT", "tool.name", "research_agent", "metadata", node),
			span("llm", "m2", "n2", 8, 9, kind, "LLM", "metadata", node), span("agent", "n2", "graph", 7, 10, kind, "AGENT", "metadata", node),
		} {
			r.export(o)
			for _, got := range r.settled() {
				assert.Equal(t, event.StateRunning, got.State)
			}
		}
		r.exportEach(span("my graph", "graph", "http", 0, 11, kind, "CHAIN"), span("GET /", "http", "", 0, 12))
		require.Len(t, r.settled(), 1)
		got := r.record()
		assert.Equal(t, []string{"completed finished", "app"}, []string{endingOf(got), string(got.Agent)})
		assert.Len(t, got.Tools, 1)
		assert.Empty(t, got.Tasks)
	})
}

func TestARunThatEndsAfterItsToolsIsCompletedOnlyIfOneMayEndIt(t *testing.T) {
	for lastTool, want := range map[string]string{"search": unknownEnding, "submit_answer": "completed stopped_after_tools"} {
		inRig(t, "", func(t *testing.T, r *rig) {
			r.export(
				chatSpan("m1", "root", 1, 2, 5, 5).with(finishReasons, "tool_calls"), toolSpan("search", "t1", "root", 3, 4),
				chatSpan("m2", "root", 5, 6, 5, 5).with(finishReasons, "tool_calls"), toolSpan(lastTool, "t2", "root", 7, 8),
				agentSpan("root", "", 0, 9),
			)
			assert.Equal(t, want, endingOf(r.settled()[0]))
		})
	}
}

func TestAnAnswerThatUsedAllItsTokensWasCutUnlessItSaysOtherwise(t *testing.T) {
	const cut, whole = "budget_exhausted output_limit", "completed finished"
	genAI := func() otel { return chatSpan("m", "root", 1, 2, 5, 64) }
	openInference := span("ChatOpenAI", "m", "root", 1, 2, "openinference.span.kind", "LLM", "llm.token_count.completion", 64)
	for name, test := range map[string]struct {
		model otel
		want  string
	}{
		"all":             {genAI().with("gen_ai.request.max_tokens", 64), cut},
		"OpenInference":   {openInference.with("llm.invocation_parameters", `{"max_completion_tokens":64}`), cut},
		"fewer":           {genAI().with("gen_ai.request.max_tokens", 65), whole},
		"a finish reason": {genAI().with("gen_ai.request.max_tokens", 64, finishReasons, "stop"), whole},
	} {
		inRig(t, "", func(t *testing.T, r *rig) {
			r.export(test.model, agentSpan("root", "", 0, 3))
			assert.Equal(t, test.want, endingOf(r.settled()[0]), name)
		})
	}
}
