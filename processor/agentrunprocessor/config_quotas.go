package agentrunprocessor

import (
	"time"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/quota"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
)

// QuotaConfig is a set of limits that runs share.
type QuotaConfig struct {
	// Per is the label that gives each of its values an allowance of its own: all,
	// tenant, route, agent, user, credential or conversation.
	Per string `mapstructure:"per"`
	// Every is hour, day or month, by the calendar of Zone, which defaults to UTC.
	Every string `mapstructure:"every"`
	Zone  string `mapstructure:"zone"`

	Cost      Limit  `mapstructure:"cost"`
	Tokens    Limit  `mapstructure:"tokens"`
	ToolCalls Limit  `mapstructure:"tool_calls"`
	Runs      Limit  `mapstructure:"runs"`
	Action    Action `mapstructure:"action"`
}

// Validate implements the Collector's config validation.
func (c *QuotaConfig) Validate() error {
	_, err := c.build()
	return err
}

func (c *QuotaConfig) build() (quota.Quota, error) {
	written := quota.Written{
		Per: c.Per, Every: c.Every, Zone: c.Zone, Action: string(c.Action),
		Limits: map[event.BudgetName]any{event.BudgetCost: c.Cost, event.BudgetTokens: c.Tokens, event.BudgetToolCalls: c.ToolCalls, event.BudgetRuns: c.Runs},
	}
	return written.Quota()
}

func (c *Config) quotas() ([]quota.Quota, error) {
	quotas := make([]quota.Quota, len(c.Quotas))
	for i := range c.Quotas {
		var err error
		if quotas[i], err = c.Quotas[i].build(); err != nil {
			return nil, err
		}
	}
	return quotas, nil
}

// quotaBook returns a Book even if there are no quotas, since a reload may add some.
func (c *Config) quotaBook(budgets *ledger.Budgets, changed func()) (*quota.Book, error) {
	quotas, err := c.quotas()
	if err != nil {
		return nil, err
	}
	return quota.NewBook(quotas, budgets.WarningLevel, changed, time.Now()), nil
}
