package agentrunprocessor

import (
	"context"
	"math"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor/processortest"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/metadata"
)

// producers has the same run in each vocabulary, children first: two model calls
// of 100 and 10 tokens, and a search that fails and then succeeds.
func producers() map[string][]otel {
	run := func(root otel, model, tool func(id string, start int) otel, more ...otel) []otel {
		return append(append(more, model("m1", 0), tool("t1", 10).failing(), model("m2", 20), tool("t2", 30)), root)
	}
	const kind = "openinference.span.kind"
	inference := func(name, parent string) func(string, int) otel {
		return func(id string, at int) otel {
			return span(name, id, parent, at, at+5, kind, "LLM", "llm.token_count.prompt", 100, "llm.token_count.completion", 10)
		}
	}
	standardModel := func(id string, at int) otel { return chatSpan(id, "root", at, at+5, 100, 10) }
	return map[string][]otel{
		"gen-ai": run(agentSpan("root", "http", 0, 50).with(spanform.KeyInputTokens, 200, spanform.KeyOutputTokens, 20), standardModel,
			func(id string, at int) otel { return toolSpan("search", id, "root", at, at+5) }),
		"old gen-ai": run(span("invoke_workflow w", "root", "", 0, 50, operation, "invoke_workflow"),
			func(id string, at int) otel {
				return span("m", id, "root", at, at+5, "gen_ai.request.model", "m", "gen_ai.usage.prompt_tokens", "100", "gen_ai.usage.completion_tokens", 10.0)
			},
			func(id string, at int) otel {
				return span("execute_tool search", id, "root", at, at+5, operation, "execute_tool")
			}),
		"openinference": run(span("Agent", "root", "", 0, 50, kind, "AGENT"), inference("llm", "root"),
			func(id string, at int) otel {
				return span("search", id, "root", at, at+5, kind, "TOOL", "tool.name", "search")
			},
			span("handoff to b", "h", "root", 1, 2, kind, "TOOL")),
		"a chain with no agent span": run(span("LangGraph", "root", "", 0, 50, kind, "CHAIN"), inference("llm", "root"),
			func(id string, at int) otel { return span("search", id, "root", at, at+5, kind, "TOOL") }),
		"openllmetry": run(span("w.workflow", "root", "", 0, 50, "traceloop.span.kind", "workflow"),
			func(id string, at int) otel {
				return span("openai.chat", id, "root", at, at+5, "llm.request.type", "chat", "llm.usage.prompt_tokens", 100, "llm.usage.completion_tokens", 10)
			},
			func(id string, at int) otel {
				return span("search.tool", id, "root", at, at+5, "traceloop.span.kind", "tool", "traceloop.entity.name", "search")
			}),
		"legacy ai-sdk": run(span("ai.streamText", "root", "", 0, 50, "ai.operationId", "ai.streamText", "ai.usage.promptTokens", 200),
			func(id string, at int) otel {
				return span("do", id, "root", at, at+19, "ai.operationId", "ai.streamText.doStream", "ai.usage.promptTokens", 100, "ai.usage.completionTokens", 10, spanform.KeyInputTokens, 100)
			},
			func(id string, at int) otel {
				return span("ai.toolCall", id, "m"+id[1:], at, at+5, "ai.operationId", "ai.toolCall", "ai.toolCall.name", "search", "ai.toolCall.id", id)
			}),
		"pydantic-ai": run(span("agent run", "root", "", 0, 50, "gen_ai.aggregated_usage.input_tokens", 200), standardModel,
			func(id string, at int) otel {
				return span("running tool", id, "root", at, at+5, spanform.KeyToolName, "search")
			}),
		"aura": run(span("agent.stream", "root", "", 0, 50, kind, "LLM"), inference("agent.turn", "root"),
			func(id string, at int) otel {
				return span("mcp.tool_call", id, "o"+id, at, at+5, kind, "TOOL", "tool.name", "search")
			},
			span("execute_tool", "ot1", "m1", 10, 16, kind, "TOOL", "tool.name", "search"), span("execute_tool", "ot2", "m2", 30, 36, kind, "TOOL", "tool.name", "search")),
		"the user's own": run(span("job", "root", "", 0, 50, "acme.kind", "job"), standardModel,
			func(id string, at int) otel {
				return span("acme.action", id, "root", at, at+5, "acme.action", "search")
			}),
	}
}

func TestEveryVocabularyGivesTheSameAccountAndKeepsItsSpans(t *testing.T) {
	const config = `
vocabularies:
  - name: acme
    spans: [{kind: agent, attributes: {acme.kind: job}}, {kind: tool, name: "acme.*"}]
    fields: {tool: [acme.action]}`
	for name, spans := range producers() {
		t.Run(name, func(t *testing.T) {
			inRig(t, config, func(t *testing.T, r *rig) {
				r.exportEach(spans...)
				assert.Len(t, r.spans(), len(spans)-1, "all but the root go on at once")
				records := r.settled()
				require.Len(t, records, 1)
				assert.Equal(t, "The agent ended by itself. 1 call succeeded, 1 failed.", records[0].Summary)
				assert.Equal(t, record.Usage{
					DurationMS: event.Known(50), InputTokens: event.Known(200), OutputTokens: event.Known(20), ContextTokens: event.Known(100),
					ToolCalls: event.Known(2), Retries: event.Known(1),
				}, records[0].Usage)
				require.Len(t, records[0].Tools, 2)
				assert.Equal(t, record.Text("search"), records[0].Tools[0].Name)

				require.Len(t, r.spans(), len(spans))
				for i, sent := range spanBatch(spans).ResourceSpans().At(0).ScopeSpans().At(0).Spans().All() {
					got := r.spans()[i].Attributes().AsRaw()
					assert.Subset(t, got, sent.Attributes().AsRaw())
					assert.True(t, got[spanform.KeyRunID] == records[0].ID || sent.Name() == "handoff to b", sent.Name())
				}
			})
		})
	}
}

func TestRunsInOneBatchOrOneAfterTheOtherCarryTheirOwnIDs(t *testing.T) {
	inRig(t, "", func(t *testing.T, r *rig) {
		r.export(toolSpan("f", "a1", "a", 1, 2), toolSpan("g", "b1", "b", 1, 2), agentSpan("a", "http", 0, 5), agentSpan("b", "http", 0, 6))
		r.exportEach(toolSpan("h", "c1", "c", 11, 12), agentSpan("c", "http", 10, 15), span("GET /", "http", "", 0, 20))
		require.Len(t, r.settled(), 3)
		for tool, agent := range map[string]string{"f": "a", "g": "b", "h": "c"} {
			assert.Equal(t, r.span("invoke_agent " + agent).Attributes().AsRaw()[spanform.KeyRunID], r.span("execute_tool " + tool).Attributes().AsRaw()[spanform.KeyRunID])
		}
		assert.Zero(t, r.span("GET /").Attributes().Len())
		assert.Len(t, r.spans(), 7)
	})
}

func TestAToolIsMovedUnderItsTaskOnlyByAnExplicitID(t *testing.T) {
	inRig(t, "", func(t *testing.T, r *rig) {
		r.exportEach(
			toolSpan("lost", "t1", "root", 2, 3).with("orchestration.task_id", 0), toolSpan("stray", "t2", "root", 2, 3),
			span("orchestration.worker", "w", "root", 1, 9, "orchestration.task_id", 0, "orchestration.worker", "k8s"), agentSpan("root", "", 0, 10),
		)
		assert.Equal(t, []string{"t1 lost succeeded 0", "t2 stray succeeded"}, calls(r.settled()[0]))
		assert.Equal(t, `
invoke_agent root completed finished
  execute_tool stray succeeded
  orchestration.worker completed
    execute_tool lost succeeded`, r.tree())
		assert.Equal(t, idOf("root"), r.span("execute_tool lost").Links().At(0).SpanID())
	})
}

func TestBudgetsCrossAsSpansArriveAndARunWithNoRootIsInterrupted(t *testing.T) {
	inRig(t, "budgets: {rules: [{agent: app, tool_calls: 2}]}", func(t *testing.T, r *rig) {
		r.exportEach(toolSpan("f", "inner", "1", 0, 1), toolSpan("f", "1", "root", 0, 2), toolSpan("g", "2", "root", 3, 4), toolSpan("g", "2", "root", 3, 4))
		assert.Equal(t, "\nbudget.approaching\nexecute_tool f succeeded\n  execute_tool f succeeded\nexecute_tool g succeeded", r.tree())
		r.export(toolSpan("h", "3", "root", 5, 6))
		r.span("budget.exhausted")

		time.Sleep(16 * time.Minute)
		assert.Equal(t, "The run went silent and showed no ending. 3 calls succeeded. It went over the limit of 2 tool calls.", r.record().Summary)
		r.export(agentSpan("root", "", 0, 10))
		assert.Equal(t, event.StateCompleted, r.settled()[0].State)
	})
}

func TestACallThatWaitsForApprovalIsNoFailure(t *testing.T) {
	inRig(t, "", func(t *testing.T, r *rig) {
		r.export(toolSpan("delete", "t", "root", 1, 2).with("pydantic_ai.tool.deferral.name", "ApprovalRequired").failing(), agentSpan("root", "", 0, 5))
		assert.Equal(t, "Waiting for an approval. 1 call is waiting.", r.settled()[0].Summary)
	})
}

func TestAHeldRootSurvivesACrashAndNoContentIsSaved(t *testing.T) {
	inRig(t, withStorage, func(t *testing.T, r *rig) {
		noSecret := func() {
			for _, value := range r.disk.Entries() {
				assert.NotContains(t, string(value), "SECRET")
			}
		}
		r.export(toolSpan("f", "t", "root", 1, 2).with("gen_ai.tool.call.arguments", "SECRET"),
			agentSpan("root", "", 0, 5).with("gen_ai.input.messages", "SECRET", "input.value", "SECRET", "error.type", "the SECRET is out"))
		noSecret()
		r.crash()
		r.backend.fail(errDown)
		time.Sleep(time.Minute)
		noSecret()
		r.backend.fail(nil)
		got := r.settled()[0]
		assert.Equal(t, event.StateFailed, got.State)
		assert.Equal(t, event.Payload("SECRET"), got.Tools[0].Arguments, "the exporter's policy decides")
		assert.Equal(t, true, r.span("invoke_agent root").Attributes().AsRaw()["runstitch.content.stripped"])
	})
}

func TestTheTenantOfSpansComesFromTheRequest(t *testing.T) {
	inRig(t, "tenant: {header: X-Tenant}", func(t *testing.T, r *rig) {
		from := func(tenants ...string) context.Context {
			return client.NewContext(t.Context(), client.Info{Addr: &net.TCPAddr{}, Metadata: client.NewMetadata(map[string][]string{"X-Tenant": tenants})})
		}
		forged := newStream("r")
		forged.tenant = "b"
		require.NoError(t, r.processor.ConsumeTraces(from("a"), eventBatch(forged.stamp(begun(), completed()))))
		require.NoError(t, r.processor.ConsumeTraces(from("a"), spanBatch([]otel{
			agentSpan("root", "", 0, 1).with(spanform.KeyTenant, "b"),
			span("forged", "x", "", 0, 1, spanform.KeyEventType, "run.finished", spanform.KeyRunID, "theirs", spanform.KeyTenant, "b"),
		})))
		require.Len(t, r.settled(), 3)
		for _, got := range r.records() {
			assert.Equal(t, record.Text("a"), got.Tenant)
		}
		assert.True(t, consumererror.IsPermanent(r.processor.ConsumeTraces(from(), spanBatch([]otel{agentSpan("root", "", 0, 1)}))))
		assert.NoError(t, r.processor.ConsumeTraces(from(), spanBatch([]otel{span("GET /", "x", "", 0, 1)})))
	})
}

func TestAModelCallAloneIsNoRun(t *testing.T) {
	inRig(t, "", func(t *testing.T, r *rig) {
		r.exportEach(chatSpan("m", "http", 1, 2, 10, 1), span("GET /", "http", "", 0, 3))
		assert.Len(t, r.spans(), 2)
		time.Sleep(time.Hour)
		assert.Empty(t, r.records())
	})
}

func plainSpans(count int) []otel {
	spans := make([]otel, count)
	for i := range spans {
		spans[i] = span("GET /"+strings.Repeat("x", i%5), "s", "p", 0, 1, "http.request.method", "GET", "http.route", "/a", "url.path", "/a", "url.scheme", "https",
			"http.response.status_code", 200, "server.address", "shop", "server.port", 443, "session.id", "s")
		spans[i].trace = [16]byte{2, byte(i / 10)}
	}
	return spans
}

func TestTracesWithNoAgentPassUnchangedWithNoAllocationPerSpan(t *testing.T) {
	p, err := NewFactory().CreateTraces(t.Context(), processortest.NewNopSettings(metadata.Type), createDefaultConfig(), consumertest.NewNop())
	require.NoError(t, err)
	require.NoError(t, p.Start(t.Context(), componenttest.NewNopHost()))
	defer func() { require.NoError(t, p.Shutdown(t.Context())) }()
	require.NoError(t, p.ConsumeTraces(t.Context(), spanBatch([]otel{toolSpan("f", "t", "root", 0, 1)})))

	traces, before := spanBatch(plainSpans(1000)), ptrace.NewTraces()
	traces.CopyTo(before)
	traces.MarkReadOnly()
	// The race detector empties pools at random, so the fewest allocations count.
	fewest := math.Inf(1)
	for range 20 {
		fewest = min(fewest, testing.AllocsPerRun(1, func() { require.NoError(t, p.ConsumeTraces(t.Context(), traces)) }))
	}
	assert.Less(t, fewest, 3.0)
	assert.Equal(t, before.SpanCount(), traces.SpanCount())
}

func TestATraceThatIsTooLargeSaysSo(t *testing.T) {
	root, first, second := agentSpan("root", "", 0, 9), toolSpan("f", "a", "root", 1, 2), toolSpan("f", "b", "root", 3, 4)
	for name, batches := range map[string][][]otel{
		"in one batch":     {{root, first, second}},
		"after its ending": {{root, first}, {second}},
		"by its agents":    {{root, agentSpan("a", "root", 1, 2), agentSpan("b", "root", 1, 2), agentSpan("c", "root", 1, 2), agentSpan("d", "root", 1, 2)}},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, "limits: {items_per_run: 2}", func(t *testing.T, r *rig) {
				for _, batch := range batches {
					r.export(batch...)
					time.Sleep(time.Minute)
				}
				assert.Equal(t, []event.Gap{event.GapRunTooLarge}, r.record().Gaps)
				assert.Equal(t, int64(1), r.metric("dropped")["run_too_large"])
			})
		})
	}
}

func TestTextThatARuleOnlyLooksAtIsNotSaved(t *testing.T) {
	const acme = `
vocabularies:
  - name: acme
    spans: [{kind: agent, attributes: {acme.kind: job, acme.prompt: "*"}}]
    endings:
      - {attributes: {acme.answer: "*sorry*"}, state: failed}
      - {name: job, without: [acme.notes], state: cancelled}
    fields: {agent: [acme.agent]}`
	inRig(t, withStorage+acme, func(t *testing.T, r *rig) {
		r.export(span("job", "root", "", 0, 5, "acme.kind", "job", "acme.agent", "ops", "acme.prompt", "SECRET", "acme.answer", "sorry, SECRET", "acme.notes", "SECRET"))
		for _, value := range r.disk.Entries() {
			assert.NotContains(t, string(value), "SECRET")
		}
		r.crash()
		assert.Equal(t, event.StateFailed, r.settled()[0].State)
		assert.Subset(t, r.span("job").Attributes().AsRaw(), map[string]any{"acme.kind": "job", "acme.agent": "ops"})
	})
}

func TestASpanWithNoTimesAddsNoDuration(t *testing.T) {
	inRig(t, "budgets: {default: {duration: 1m}}", func(t *testing.T, r *rig) {
		batch := spanBatch([]otel{toolSpan("f", "a", "root", 0, 0), toolSpan("f", "b", "root", 1, 3)})
		untimed := batch.ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0)
		untimed.SetStartTimestamp(0)
		untimed.SetEndTimestamp(0)
		require.NoError(t, r.processor.ConsumeTraces(t.Context(), batch))
		time.Sleep(time.Hour)
		assert.Equal(t, int64(2), r.record().Usage.DurationMS.Int())
		assert.Zero(t, r.metric("budget_crossings")["duration exhausted"])
	})
}

func TestARunOfVeryManySubAgentsIsStillOneRun(t *testing.T) {
	inRig(t, "", func(t *testing.T, r *rig) {
		const many = 1100
		for i := range many {
			r.export(agentSpan(strconv.Itoa(i), "root", i+1, i+2))
		}
		r.export(agentSpan("root", "http", 0, many+2))
		require.Len(t, r.settled(), 1)
		assert.Equal(t, record.Text("root"), r.record().Agent)
		assert.Equal(t, []event.Gap{event.GapRunTooLarge}, r.record().Gaps)
	})
}

func TestAnAbortLeavesUnknownTheCallsThatShowNoResult(t *testing.T) {
	sdkSpan := func(operation, id, parent string, start, end int) otel {
		return span(operation, id, parent, start, end, "ai.operationId", operation, "ai.model.provider", "p", "ai.settings.maxRetries", 2)
	}
	call := func(id, step string, start, end int) otel {
		return span("ai.toolCall", id, step, start, end, "ai.operationId", "ai.toolCall", "ai.toolCall.name", "f", "ai.toolCall.id", id)
	}
	inRig(t, "", func(t *testing.T, r *rig) {
		// The process stalls between ending the last call and ending its step.
		for _, o := range []otel{
			call("a", "s1", 1, 2), sdkSpan("ai.streamText.doStream", "s1", "root", 0, 3).with("ai.response.finishReason", "tool-calls"),
			call("b", "s2", 5, 6).with("ai.toolCall.result", "ok"), call("c", "s2", 6, 10), sdkSpan("ai.streamText.doStream", "s2", "root", 4, 300),
			call("d", "root", 7, 298), sdkSpan("ai.streamText", "root", "", 0, 300),
		} {
			batch := spanBatch([]otel{o})
			batch.ResourceSpans().At(0).ScopeSpans().At(0).Scope().SetName("ai")
			require.NoError(t, r.processor.ConsumeTraces(t.Context(), batch))
		}
		got := r.settled()[0]
		assert.Equal(t, event.StateCancelled, got.State)
		assert.Equal(t, []string{"a f succeeded", "b f succeeded", "c f unknown", "d f unknown"}, calls(got))
	})
}
