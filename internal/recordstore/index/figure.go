package index

import (
	"math"
	"slices"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

// The figures of a run, each of which is a column. A change to them needs a new formatVersion.
const (
	// Amounts are added up. One that is unknown is 0, and lacks its bit among the traits.
	amountInput = iota
	amountCacheRead
	amountCacheWrite
	amountOutput
	amountReasoning
	amountCost
	amountToolCalls
	amountFailedCalls
	amountUnpricedTokens

	figureTraits
	// figureDuration is the working time in milliseconds plus one, or 0 for unknown.
	// One of more than 24 days counts as that.
	figureDuration
	figureCount

	amountCount = figureTraits
)

type figures [figureCount]int64

// The traits of a run are, from the lowest bit: the number of its state, its flags,
// the source of its cost, and a bit for each amount that is known.
const (
	stateBits, flagBits = 3, 4

	flagUnpriced            = 1 << stateBits
	flagFailedCalls         = flagUnpriced << 1
	flagLooped              = flagUnpriced << 2
	flagClaimedAfterFailure = flagUnpriced << 3

	traitConfiguredPrice = 1 << (stateBits + flagBits)
	traitListPrice       = traitConfiguredPrice << 1

	knownShift = stateBits + flagBits + 2
)

// states numbers the states in a block.
var states = [...]event.State{
	event.StateRunning, event.StateAwaitingInput, event.StateCompleted, event.StateFailed,
	event.StateCancelled, event.StateInterrupted, event.StateBudgetExhausted,
}

// maxAmount keeps the sum over a whole block from overflowing.
const maxAmount = 1 << 52

func clampAmount(n int64) int64 { return min(max(n, 0), maxAmount) }

// figuresOf gives a run's figures with what it spent, in all or on one model.
func figuresOf(h *record.Head, spent event.Usage, unpricedTokens int64) (f figures) {
	traits := int64(max(slices.Index(states[:], h.State), 0))
	mark := func(trait int64, set bool) {
		if set {
			traits |= trait
		}
	}
	for amount, count := range [...]event.Count{
		amountInput: spent.InputTokens, amountCacheRead: spent.CacheReadTokens, amountCacheWrite: spent.CacheWriteTokens,
		amountOutput: spent.OutputTokens, amountReasoning: spent.ReasoningTokens, amountCost: spent.Cost.Nanos(), amountToolCalls: h.Usage.ToolCalls,
	} {
		f[amount] = clampAmount(count.Int())
		mark(1<<(knownShift+amount), count.Known())
	}
	f[amountFailedCalls], f[amountUnpricedTokens] = clampAmount(h.FailedCalls()), clampAmount(unpricedTokens)
	mark(flagUnpriced, !h.Usage.Priced())
	mark(flagFailedCalls, f[amountFailedCalls] > 0)
	mark(flagLooped, h.Looped)
	mark(flagClaimedAfterFailure, h.ClaimedAfterFailure)
	mark(traitConfiguredPrice, spent.CostSource == event.CostConfigured)
	mark(traitListPrice, spent.CostSource == event.CostList)
	f[figureTraits] = traits
	if ms := h.Usage.DurationMS; ms.Known() {
		f[figureDuration] = min(max(ms.Int(), 0), math.MaxInt32-1) + 1
	}
	return f
}

const (
	measureRuns  = 0
	toolMeasures = 10
)

// toolFields are the measures of a tool.
func toolFields(t *record.ToolTotals) [toolMeasures]*int64 {
	return [...]*int64{&t.Runs, &t.FailedRuns, &t.Failed, &t.Succeeded, &t.Returned, &t.Denied, &t.NotRun, &t.Unknown, &t.Timed, &t.DurationMS}
}

// measureTool gives the measures of one run's calls of one tool.
func measureTool(ofRun *record.ToolTotals) (measures [toolMeasures]int64) {
	t := *ofRun
	t.Runs, t.FailedRuns = 1, min(t.Failed, 1)
	for i, field := range toolFields(&t) {
		measures[i] = clampAmount(*field)
	}
	return measures
}
