package event

import "slices"

// Usage is what model calls consumed: one call, part of one, or a whole run.
type Usage struct {
	// InputTokens includes the tokens that were read from or written to a cache.
	InputTokens      Count `json:"input_tokens,omitzero"`
	CacheReadTokens  Count `json:"cache_read_tokens,omitzero"`
	CacheWriteTokens Count `json:"cache_write_tokens,omitzero"`
	// CacheWrite1hTokens is the part of CacheWriteTokens that is kept for an
	// hour, which Anthropic bills at a higher rate.
	CacheWrite1hTokens Count `json:"cache_write_1h_tokens,omitzero"`
	// OutputTokens includes ReasoningTokens.
	OutputTokens    Count `json:"output_tokens,omitzero"`
	ReasoningTokens Count `json:"reasoning_tokens,omitzero"`

	// Cost is set by a dialect or a vocabulary only if the producer reported it.
	// The processor prices all other usage.
	Cost       Money      `json:"cost_usd,omitzero"`
	CostSource CostSource `json:"cost_source,omitzero"`
}

// Tokens returns input and output together, which is what a token budget counts.
func (u Usage) Tokens() Count { return u.InputTokens.Plus(u.OutputTokens) }

// Plus returns the sum of two usages. Its cost source is the weaker one.
func (u Usage) Plus(other Usage) Usage {
	sum := u.combine(other, Count.Plus)
	sum.CostSource = u.CostSource.Weaker(other.CostSource)
	return sum
}

// Minus returns what u, a running total, adds to an earlier total. A figure that
// u lacks stays unknown.
func (u Usage) Minus(earlier Usage) Usage { return u.combine(earlier, Count.Minus) }

// Or returns u, with each figure that it lacks taken from fallback.
func (u Usage) Or(fallback Usage) Usage {
	merged := u.combine(fallback, Count.Or)
	if !u.Cost.Known() {
		merged.CostSource = fallback.CostSource
	}
	return merged
}

// Map returns u with change applied to each token count and to the nanodollars.
func (u Usage) Map(change func(Count) Count) Usage {
	for _, figure := range figuresOf(&u) {
		*figure = change(*figure)
	}
	return u
}

// Clamp returns u with each token count and the nanodollars moved into a range.
func (u Usage) Clamp(lowest, highest int64) Usage {
	for _, figure := range figuresOf(&u) {
		*figure = figure.Clamp(lowest, highest)
	}
	return u
}

func figuresOf(u *Usage) [7]*Count {
	return [...]*Count{&u.InputTokens, &u.CacheReadTokens, &u.CacheWriteTokens, &u.CacheWrite1hTokens, &u.OutputTokens, &u.ReasoningTokens, &u.Cost.nanos}
}

func (u Usage) combine(other Usage, join func(Count, Count) Count) Usage {
	others := figuresOf(&other)
	for i, figure := range figuresOf(&u) {
		*figure = join(*figure, *others[i])
	}
	return u
}

// CostSource says where a cost comes from.
type CostSource string

// The cost sources: the provider or gateway said so, the operator's own prices,
// or the built-in list of prices.
const (
	CostReported   CostSource = "reported"
	CostConfigured CostSource = "configured"
	CostList       CostSource = "list"
)

// CostSources lists every cost source, the strongest first.
var CostSources = []CostSource{CostReported, CostConfigured, CostList}

// Weaker returns the less certain of two sources. An empty one does not count.
func (s CostSource) Weaker(other CostSource) CostSource {
	if slices.Index(CostSources, other) > slices.Index(CostSources, s) {
		return other
	}
	return s
}

// Spend is what a usage event adds to its run's totals. The event's Model says
// which model spent it, if that is not the run's.
type Spend struct {
	Usage
	// ContextTokens is the size of the newest prompt. It replaces, never adds.
	ContextTokens Count `json:"context_tokens,omitzero"`
	// LowerBound says that the producer is known to leave some usage out.
	LowerBound bool `json:"lower_bound,omitzero"`
	// Closing marks usage that comes with the turn's ending. It can exhaust a
	// budget, but never stops the stream.
	Closing bool `json:"closing,omitzero"`
}

// ModelStep is one finished model call. The event that carries it has the call's
// times, task and error type, and as Model the model that answered. Its Usage
// was already spent by earlier usage events and is not counted again.
type ModelStep struct {
	// Number counts from 1 in each turn.
	Number int64 `json:"number"`
	Usage
	// Provider is a value of gen_ai.provider.name, such as "anthropic".
	Provider string `json:"provider,omitzero"`
	// RequestModel is the model that the request named, which may be an alias.
	RequestModel string `json:"request_model,omitzero"`
	// FirstTokenMS is the time from the request to the first output.
	FirstTokenMS Count `json:"first_token_ms,omitzero"`
	// Outcome is OutcomeSucceeded, OutcomeFailed, or OutcomeUnknown for a call
	// whose end was not seen.
	Outcome Outcome `json:"outcome,omitzero"`
	// FinishReason is the provider's own word.
	FinishReason string `json:"finish_reason,omitzero"`
	// Total marks usage that the producer reported for a whole turn or run, and
	// not for one call.
	Total bool `json:"total,omitzero"`
}
