package agentrunprocessor

import (
	"context"
	"errors"
	"reflect"
	"time"

	"go.opentelemetry.io/collector/component"

	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/foreign"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/streamed"
)

// CanReload implements reload.Component.
func (p *runProcessor) CanReload(cfg component.Config) bool {
	return reflect.DeepEqual(fixedKeys(cfg.(*Config)), fixedKeys(p.config))
}

// fixedKeys returns the keys that Reload does not apply.
func fixedKeys(c *Config) Config {
	return Config{
		Storage: c.Storage, Tenant: c.Tenant, Vocabularies: c.Vocabularies,
		Limits: LimitsConfig{OutboxMiB: c.Limits.OutboxMiB},
	}
}

// Reload implements reload.Component. Runs and allowances keep their counts.
func (p *runProcessor) Reload(_ context.Context, cfg component.Config) error {
	config := cfg.(*Config)
	policy, policyErr := config.policy()
	quotas, quotasErr := config.quotas()
	if err := errors.Join(policyErr, quotasErr); err != nil {
		return err
	}
	policy.Quotas = p.quotas
	var streamedErr error
	// With both locks, no call of either engine sees the quotas change.
	foreignErr := p.foreign.change(func(traces *foreign.Engine) {
		streamedErr = p.streamed.change(func(runs *streamed.Engine) {
			p.quotas.SetQuotas(quotas, policy.Budgets.WarningLevel, time.Now())
			runs.Reload(policy, config.registryLimits())
			traces.Reload(policy, config.registryLimits())
		})
	})
	p.noteWhetherLimitsStop(&policy.Budgets)
	p.abandonAfter.Store(int64(config.AbandonAfter))
	return errors.Join(foreignErr, streamedErr)
}
