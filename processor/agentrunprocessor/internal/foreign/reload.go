package foreign

import (
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/registry"
)

// Reload replaces what the operator has set.
func (g *Engine) Reload(policy ledger.Policy, limits registry.Limits) {
	g.ledgers.Policy, g.settings.Limits = policy, limits
	g.SetLimits(limits)
	g.stats.AddQuotas(policy.Quotas.Quotas())
	g.budgeted = g.budgeted || policy.Budgets.Any()
}
