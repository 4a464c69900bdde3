package streamed

import (
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/registry"
)

// Reload replaces what the operator has set. A run gets its new limits with its next request.
func (g *Engine) Reload(policy ledger.Policy, limits registry.Limits) {
	g.ledgers.Policy, g.settings.Limits = policy, limits
	g.SetLimits(limits)
	g.stats.AddQuotas(policy.Quotas.Quotas())
	g.models.unmetered.Purge() // A model may have been given its price.
	g.reloads++
}
