package index

import (
	"math"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

func addSums(sums, others []uint64) {
	for i, other := range others {
		sums[i] = saturatingAdd(sums[i], other)
	}
}

// traitCounts counts runs by their traits.
type traitCounts struct {
	// byState is by the number of a state, and byFlags by each combination of flags.
	byState [1 << stateBits]uint32
	byFlags [1 << flagBits]uint32
	// seen has the traits that any of the runs has.
	seen int32
}

func (c *traitCounts) count(traits int32) {
	c.byState[traits&(1<<stateBits-1)]++
	c.byFlags[traits>>stateBits&(1<<flagBits-1)]++
	c.seen |= traits
}

func (c *traitCounts) runs() (runs uint64) {
	for _, n := range c.byState {
		runs += uint64(n)
	}
	return runs
}

func (c *traitCounts) flagged(flag int) (runs int64) {
	for flags, n := range c.byFlags {
		if flags<<stateBits&flag != 0 {
			runs += int64(n)
		}
	}
	return runs
}

// tally adds up runs.
type tally struct {
	traitCounts
	sums [amountCount]uint64
}

// tallyBytes is about the size of a tally and what goes with it.
const tallyBytes = 200

// add is written out, since it runs for each run of each group.
func (t *tally) add(f *figures) {
	t.count(int32(f[figureTraits]))
	add := func(amount int) uint64 {
		t.sums[amount] += uint64(f[amount])
		return t.sums[amount]
	}
	if add(amountInput)|add(amountCacheRead)|add(amountCacheWrite)|add(amountOutput)|add(amountReasoning)|
		add(amountCost)|add(amountToolCalls)|add(amountFailedCalls)|add(amountUnpricedTokens) > math.MaxInt64 {
		for amount, sum := range t.sums {
			t.sums[amount] = min(sum, math.MaxInt64)
		}
	}
}

func (t *tally) merge(other *tally) {
	for i, n := range other.byState {
		t.byState[i] += n
	}
	for i, n := range other.byFlags {
		t.byFlags[i] += n
	}
	t.seen |= other.seen
	addSums(t.sums[:], other.sums[:])
}

// total is unknown if no run knew the amount.
func (t *tally) total(amount int) event.Count {
	if t.seen>>(knownShift+amount)&1 == 0 {
		return event.Count{}
	}
	return event.Known(int64(t.sums[amount]))
}

// result gives the tally, whose runs are those that q lists.
func (t *tally) result(q record.Query) record.Tally {
	r := record.Tally{
		Query: q.Encode(), States: record.StateCounts{},
		InputTokens: t.total(amountInput), CacheReadTokens: t.total(amountCacheRead), CacheWriteTokens: t.total(amountCacheWrite),
		OutputTokens: t.total(amountOutput), ReasoningTokens: t.total(amountReasoning), Cost: event.Nanodollars(t.total(amountCost)),
		UnpricedRuns: t.flagged(flagUnpriced), UnpricedTokens: int64(t.sums[amountUnpricedTokens]),
		ToolCalls: t.total(amountToolCalls), FailedCalls: int64(t.sums[amountFailedCalls]), RunsWithFailedCalls: t.flagged(flagFailedCalls),
		LoopedRuns: t.flagged(flagLooped), ClaimedAfterFailureRuns: t.flagged(flagClaimedAfterFailure),
	}
	for i, state := range states {
		if n := int64(t.byState[i]); n > 0 {
			r.States[state] = n
			r.Runs += n
		}
	}
	switch {
	case !r.Cost.Known():
	case t.seen&traitListPrice != 0:
		r.CostSource = record.Text(event.CostList)
	case t.seen&traitConfiguredPrice != 0:
		r.CostSource = record.Text(event.CostConfigured)
	default:
		r.CostSource = record.Text(event.CostReported)
	}
	return r
}
