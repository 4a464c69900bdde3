package streamed

import (
	"github.com/runstitch/runstitch/internal/prices"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
)

// SetBudgets replaces the operator's limits and prices.
func (g *Engine) SetBudgets(budgets ledger.Budgets, table *prices.Table) {
	g.ledgers.Budgets, g.ledgers.Prices = budgets, table
	g.models.unmetered.Purge() // A model may have been given its price.
}
