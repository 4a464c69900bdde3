package vocabulary

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
)

type attributes = map[string]any

func newSpan(name string, with attributes) ptrace.Span {
	span := ptrace.NewSpan()
	span.SetName(name)
	_ = span.Attributes().FromRaw(with)
	return span
}

func parse(yaml string) (Config, error) {
	var config Config
	retrieved, err := confmap.NewRetrievedFromYAML([]byte(yaml))
	if err != nil {
		return config, err
	}
	conf, err := retrieved.AsConf()
	if err != nil {
		return config, err
	}
	if err := conf.Unmarshal(&config); err != nil {
		return config, err
	}
	return config, confmap.Validate(&config)
}

func newReader(t testing.TB, own ...string) *Reader {
	var configs []Config
	for _, yaml := range own {
		config, err := parse(yaml)
		require.NoError(t, err)
		configs = append(configs, config)
	}
	set, err := NewSet(configs)
	require.NoError(t, err)
	return set.NewReader()
}

func read(r *Reader, scope string, span ptrace.Span) Reading {
	reading := NewReading(KindNone, new(Traits))
	if kind := r.Recognise(scope, span); kind != KindNone {
		r.Read(kind, &reading)
	}
	return reading
}

func TestBuiltinVocabulariesAreValidAndAllLoaded(t *testing.T) {
	configs, err := Builtin()
	require.NoError(t, err)
	files, err := builtinFiles.ReadDir("builtin")
	require.NoError(t, err)
	assert.Len(t, configs, len(files))
	for i := range configs {
		assert.NoError(t, confmap.Validate(&configs[i]), configs[i].Name)
	}
}

func TestABadRuleNamesItsKey(t *testing.T) {
	for rule, want := range map[string]string{
		`{state: failed}`:                                     "a rule needs `scope`",
		`{name: x, status: bad, state: failed}`:               "`status` must be ok or error",
		`{name: x, kind: step, state: failed}`:                "`kind` must be one of",
		`{fields: {"answer -> a": x}, state: failed}`:         "`fields` has no \"answer\"",
		`{message: "[", state: failed}`:                       "`message`",
		`{event: {attributes: {a: "["}}, state: failed}`:      "`a`",
		`{name: x, child: {status: error}, outcome: failed}`:  "child: a rule needs",
		`{name: x, child: {name: "["}, outcome: failed}`:      "`name`",
		`{name: x, outcome: denied, tool_decides: true}`:      "`tool_decides` needs",
		`{name: x, event: {attributes: {}}, outcome: denied}`: "an `event` needs",
	} {
		_, err := parse("{name: acme, endings: [" + rule + "]}")
		assert.ErrorContains(t, err, want, rule)
	}
}

const acme = `
name: acme
spans: [{kind: tool, name: act}]
endings:
  - {name: act, child: {name: gate, attributes: {said: "no"}}, outcome: denied}
  - {name: act, child: {name: work, status: error}, outcome: failed}
  - {name: act, event: {name: parked, attributes: {"why -> code": 7}}, outcome: waiting}
  - {attributes: {"acme.out -> steps.1.ok": false}, outcome: failed}
  - {name: act, message: "timed out*", outcome: unknown}
  - {name: act, without: ["acme.out -> steps"], outcome: returned}
fields: {tool: ["acme.out -> tool"]}`

func TestRulesLookIntoJSONEventsAndMessages(t *testing.T) {
	r := newReader(t, acme)
	for want, out := range map[event.Outcome]any{
		event.OutcomeFailed:    ` {"steps":[{"ok":true},{"ok":false}]}`,
		event.OutcomeSucceeded: attributes{"steps": []any{attributes{"ok": false}}},
		event.OutcomeReturned:  `It said {"steps":[{},{"ok":false}]}`,
	} {
		assert.Equal(t, want, read(r, "", newSpan("act", attributes{"acme.out": out})).Outcome)
	}
	assert.Equal(t, "saw", read(r, "", newSpan("act", attributes{"acme.out": []byte(`{"tool":"saw"}`)})).Name)

	span := newSpan("act", nil)
	span.Status().SetMessage("timed out after 3 s")
	assert.Equal(t, event.OutcomeUnknown, read(r, "", span).Outcome)
	parked := span.Events().AppendEmpty()
	parked.SetName("parked")
	parked.Attributes().PutStr("why", `{"code":7}`)
	assert.Equal(t, event.OutcomeWaiting, read(r, "", span).Outcome)
}

func TestTheFirstRuleOnAChildWinsInAnyOrder(t *testing.T) {
	r := newReader(t, acme)
	work := newSpan("work", nil)
	assert.Equal(t, KindNone, read(r, "", work).Kind)
	work.Status().SetCode(ptrace.StatusCodeError)
	// A reader of other vocabularies stands for a restart with a changed config.
	failed, refused := read(r, "", work), read(newReader(t, "{name: first, fields: {tool: [x]}}", acme), "", newSpan("gate", attributes{"said": "no"}))
	assert.Equal(t, KindGroup, failed.Kind)
	for _, children := range [][]Reading{{failed, refused}, {refused, failed}} {
		parent := read(r, "", newSpan("act", nil))
		assert.Equal(t, event.OutcomeReturned, parent.Outcome)
		for _, child := range children {
			parent.ApplyChild(child.ParentRules)
		}
		assert.Equal(t, event.OutcomeDenied, parent.Outcome)
	}
}

func TestJSONThatAFieldIsReadFromIsNotSaved(t *testing.T) {
	traces := ptrace.NewTraces()
	span := traces.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans().AppendEmpty()
	with := attributes{
		"user.id": "cust-7", "acme.out": "SECRET", "metadata": "SECRET", "mastra.model_chunk.output": "SECRET", "gen_ai.completion": "SECRET",
		"gen_ai.input.messages": "SECRET", "gen_ai.output.messages": "SECRET", "gcp.vertex.agent.llm_response": "SECRET", "ai.prompt.messages": "SECRET",
	}
	require.NoError(t, span.Attributes().FromRaw(with))
	stripped := newReader(t, acme).set.Strip(traces).ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0)
	assert.Equal(t, attributes{"user.id": "cust-7", KeyStripped: true}, stripped.Attributes().AsRaw())
}

func TestArgumentsAreIdenticalWhateverTheirSpelling(t *testing.T) {
	same := hashArguments(`{"a":1,"b":{"c":[1,2],"d":"é"}}`)
	assert.Equal(t, same, hashArguments(`{ "b": {"d":"\u00e9", "c":[1, 2]}, "a": 1 }`))
	for _, other := range []string{`{"a":1,"b":{"c":[2,1],"d":"é"}}`, `{"a":"1","b":{"c":[1,2],"d":"é"}}`, `{"b":1,"a":{"c":[1,2],"d":"é"}}`, `{"a":1}`} {
		assert.NotEqual(t, same, hashArguments(other), other)
	}
	assert.NotEqual(t, hashArguments(`{"from":1,"to":2}`), hashArguments(`{"from":2,"to":1}`))
	assert.Zero(t, hashArguments("__REDACTED__"))
}

func TestAGatewaysCostIsTakenUnlessItIsZero(t *testing.T) {
	r := newReader(t)
	for cost, want := range map[any]event.Money{0.25: event.Dollars(0.25), "0.5": event.Dollars(0.5), 0.0: {}, -1.0: {}, "NaN": {}} {
		got := read(r, "litellm", newSpan("litellm_request", attributes{"llm.request.type": "acompletion", "gen_ai.cost.total_cost": cost}))
		assert.Equal(t, want, got.Usage.Cost, cost)
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{`{"status":"suspended"}`, `[{"parts":[{"id":"call_0123456789"}]}]`, `["stop"`, "1e400", "\xff\x00", `[[[[[[[[1]]]]]]]]`} {
		f.Add("chat", seed)
		f.Add("execute_tool", seed)
	}
	r := newReader(f)
	f.Fuzz(func(t *testing.T, operation, text string) {
		span := newSpan("s", nil)
		for name, k := range r.set.keys {
			if k != keyStitched {
				span.Attributes().PutStr(name, text)
			}
		}
		span.Attributes().PutStr("gen_ai.operation.name", operation)
		got := read(r, "", span)
		for _, label := range []string{got.Name, got.ID, got.User, got.Word, got.Provider, got.ErrorType} {
			assert.Equal(t, event.Name(label), label)
		}
		assert.GreaterOrEqual(t, got.Usage.Tokens().Int(), int64(0))
		assert.LessOrEqual(t, len(r.HistoryCalls("", span)), 64)
	})
}
