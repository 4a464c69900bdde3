package record

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/words"
)

// ModelCall is one request to a model, from its start to the last token.
type ModelCall struct {
	// Model is the model that answered, or if that is not known, the one that was asked for.
	Model Text `json:"model"`
	// RequestModel is what the request named, which may be an alias.
	RequestModel Text `json:"request_model"`
	Provider     Text `json:"provider"`
	Task         Text `json:"task"`
	Interval
	FirstTokenMS event.Count `json:"first_token_ms"`
	// Outcome is succeeded, failed or unknown. A total may have none.
	Outcome   Text `json:"outcome"`
	ErrorType Text `json:"error_type"`
	// FinishReason is the provider's own word.
	FinishReason Text `json:"finish_reason"`
	// Total marks usage that the producer reported for a whole turn or run, and not for one call.
	Total bool `json:"total"`

	InputTokens      event.Count `json:"input_tokens"`
	CacheReadTokens  event.Count `json:"cache_read_tokens"`
	CacheWriteTokens event.Count `json:"cache_write_tokens"`
	OutputTokens     event.Count `json:"output_tokens"`
	ReasoningTokens  event.Count `json:"reasoning_tokens"`
	Cost             event.Money `json:"cost_usd"`
	CostSource       Text        `json:"cost_source"`
	// Error is what the content policy kept of a failure.
	Error string `json:"error,omitzero"`

	// NextEntry is the first entry of the timeline that is not before the call.
	NextEntry int `json:"-"`

	number int64
	report report
}

// ModelCalls is nil, and null in JSON, for a run that was stored before model
// calls were recorded.
type ModelCalls []*ModelCall

// MarshalJSONTo implements json.MarshalerTo.
func (calls ModelCalls) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if calls == nil {
		return encoder.WriteToken(jsontext.Null)
	}
	return json.MarshalEncode(encoder, []*ModelCall(calls))
}

// Spent returns the call's tokens and their cost.
func (c *ModelCall) Spent() event.Usage {
	return event.Usage{
		InputTokens: c.InputTokens, CacheReadTokens: c.CacheReadTokens, CacheWriteTokens: c.CacheWriteTokens,
		OutputTokens: c.OutputTokens, ReasoningTokens: c.ReasoningTokens, Cost: c.Cost, CostSource: event.CostSource(c.CostSource),
	}
}

// modelCallKey tells a repeat of a call from another call: by its span, or if it
// has none, by what it is and when it ended.
type modelCallKey struct {
	span     uint64
	position position
	ended    Time
	number   int64
	model    string
}

// addModelCall ignores a usage event that ends no call: the totals have its tokens.
func (b *Builder) addModelCall(e *event.Event, span uint64) {
	step := e.ModelStep
	if step == nil {
		return
	}
	call := &ModelCall{
		Model: Text(cmp.Or(e.Model, step.RequestModel)), RequestModel: Text(step.RequestModel), Provider: Text(step.Provider), Task: Text(e.TaskID),
		Interval: intervalOf(e), FirstTokenMS: step.FirstTokenMS,
		Outcome: Text(step.Outcome), ErrorType: Text(e.ErrorType), FinishReason: Text(step.FinishReason), Total: step.Total,
		InputTokens: step.InputTokens, CacheReadTokens: step.CacheReadTokens, CacheWriteTokens: step.CacheWriteTokens,
		OutputTokens: step.OutputTokens, ReasoningTokens: step.ReasoningTokens, Cost: step.Cost, CostSource: Text(step.CostSource),
		Error: keep(b, e.Error), number: step.Number, report: reportOf(e, rankOfEnd(e, step.Outcome == event.OutcomeUnknown)),
	}
	if call.Outcome == "" && !call.Total {
		call.Outcome = Text(event.OutcomeUnknown)
	}
	if !call.Total && !e.Untimed {
		call.measure()
	}
	key := modelCallKey{span: span}
	if span == 0 {
		key = modelCallKey{position: call.report.position, ended: call.EndedAt, number: step.Number, model: e.Model}
	}
	switch listed := b.modelCallsByKey[key]; {
	case listed == nil:
		b.modelCalls, b.modelCallsByKey[key] = append(b.modelCalls, call), call
	case call.report.beats(listed.report):
		*listed, b.sums = *call, sums{}
	}
}

func (b *Builder) listModelCalls() ModelCalls {
	if b.firstFormat && len(b.modelCalls) == 0 {
		return nil
	}
	calls := append(ModelCalls{}, b.modelCalls...)
	slices.SortFunc(calls, func(x, y *ModelCall) int {
		if c := cmp.Compare(x.listedAt(), y.listedAt()); c != 0 {
			return c
		}
		return cmp.Or(
			cmp.Compare(x.report.position, y.report.position), cmp.Compare(x.number, y.number), cmp.Compare(x.EndedAt, y.EndedAt),
			cmp.Compare(x.Task, y.Task), cmp.Compare(x.Model, y.Model), cmp.Compare(x.Spent().Tokens().Int(), y.Spent().Tokens().Int()),
		)
	})
	return calls
}

// listedAt is a call's start. A total follows the calls that it completes.
func (c *ModelCall) listedAt() Time {
	if c.Total {
		return c.EndedAt
	}
	return cmp.Or(c.StartedAt, c.EndedAt)
}

// failure is the timeline's entry for a call that failed. Calls that worked have
// none, since they would drown out what the agent did.
func (c *ModelCall) failure() Entry {
	return Entry{
		Time: c.EndedAt, Type: event.TypeUsage, Evidence: c.report.evidence(), Task: string(c.Task), Status: string(c.Outcome),
		Line: words.FailedModelCall(string(c.Model), string(c.ErrorType), c.Error),
	}
}
