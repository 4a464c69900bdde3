package ledger

import (
	"cmp"
	"slices"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/prices"
	"github.com/runstitch/runstitch/internal/words"
)

// Usage is a sum of tokens and cost, with what is known to be missing from it.
type Usage struct {
	event.Usage
	// Partial says that some usage was not reported.
	Partial bool
	Unmetered
}

// Unmetered says why some spending is missing from a sum.
type Unmetered struct {
	// Unpriced says that some usage has no cost. UnpricedModel is the first model
	// that had no price, if one was named.
	Unpriced      bool
	UnpricedModel string
	// Silent says that a model answered whose server has never reported usage, and
	// SilentModel names it. With Free, its price is 0, so that no cost is missing.
	Silent, Free bool
	SilentModel  string
}

// Advice says what to do about a model that escapes a limit on the measure. It is
// empty if none does.
func (u Unmetered) Advice(measure event.BudgetName) string {
	switch {
	case u.Unpriced && measure == event.BudgetCost:
		return prices.Missing(u.UnpricedModel)
	case u.Silent && (measure == event.BudgetTokens || !u.Free):
		return words.NoUsage(u.SilentModel)
	}
	return ""
}

// Add adds tokens and cost. They may be a correction below zero, but no figure
// can make the sum negative or overflow it.
func (u *Usage) Add(more event.Usage) { u.Usage = AtLeastZero(AddChange(u.Usage, more)) }

// Merge adds another sum.
func (u *Usage) Merge(other Usage) {
	u.Add(other.Usage)
	u.Partial, u.Unpriced = u.Partial || other.Partial, u.Unpriced || other.Unpriced
	u.UnpricedModel = cmp.Or(u.UnpricedModel, other.UnpricedModel)
	if other.Silent && !u.Silent {
		u.Silent, u.Free, u.SilentModel = true, other.Free, other.SilentModel
	}
}

// largestCount is far above any real count, and far below an overflow.
const largestCount = 1 << 53

func nonNegative(n event.Count) event.Count { return n.Clamp(0, largestCount) }

// AddChange adds what a producer reported to a balance that may be below zero.
func AddChange(balance, change event.Usage) event.Usage {
	return balance.Plus(change.Clamp(-largestCount, largestCount)).Clamp(-largestCount, largestCount)
}

// AtLeastZero raises the figures that are below zero.
func AtLeastZero(u event.Usage) event.Usage { return u.Clamp(0, largestCount) }

// Price returns a model call's usage with its cost: the reported one, else by the
// operator's prices, else by the list. A call that used no tokens has none.
func (l *Ledger) Price(call prices.Call) Usage {
	call.Usage = AtLeastZero(call.Usage)
	if call.Usage.Tokens().Int() == 0 && !call.Usage.Cost.Known() {
		return Usage{Usage: call.Usage}
	}
	priced := Usage{Usage: l.settings.Prices.Price(call)}
	if !priced.Cost.Known() {
		priced.Unpriced, priced.UnpricedModel = true, cmp.Or(call.Model, call.RequestModel)
	}
	return priced
}

// HasPrice reports whether the call's model has a price.
func (l *Ledger) HasPrice(call prices.Call) bool { return l.settings.Prices.Knows(call) }

// IsFree reports whether the call's model has a price, and that is 0.
func (l *Ledger) IsFree(call prices.Call) bool {
	const manyTokens = 1_000_000
	call.Usage = event.Usage{InputTokens: event.Known(manyTokens), OutputTokens: event.Known(manyTokens)}
	cost := l.settings.Prices.Price(call).Cost
	return cost.Known() && cost.Nanos().Int() == 0
}

// StopsAtUsage reports whether a budget or a quota on tokens or cost should stop the run.
func (l *Ledger) StopsAtUsage() bool {
	_, quotaStops := l.settings.Quotas.Limits(event.BudgetCost, event.BudgetTokens)
	return quotaStops || needUsage(&l.Limits.Stop)
}

// logUnpriced says once for each model that it has no price.
func (s *Settings) logUnpriced(model string) {
	const maxModels = 100
	if model != "" && len(s.loggedModels) < maxModels && !slices.Contains(s.loggedModels, model) {
		s.loggedModels = append(s.loggedModels, model)
		s.Logger.Info(prices.Missing(model))
	}
}
