package agentrunprocessor

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/runstitch/runstitch/internal/budget"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/stitch"
)

// BudgetsConfig holds the operator's limits. There are none by default.
type BudgetsConfig struct {
	Default BudgetConfig `mapstructure:"default"`
	// Rules replace limits for the runs that they match, in order.
	Rules []RuleConfig `mapstructure:"rules"`
	// WarnAt is the share of a limit at which it counts as approaching.
	WarnAt float64 `mapstructure:"warn_at"`
}

// Action is what happens at a limit.
type Action string

// The actions.
const (
	ActionStop   Action = "stop"
	ActionReport Action = "report"
)

// Limit is a number, or text in any spelling that the Runstitch-Budget header
// takes. YAML gives either, and nil is no limit.
type Limit any

// BudgetConfig is a set of limits.
type BudgetConfig struct {
	ToolCalls Limit  `mapstructure:"tool_calls"`
	Retries   Limit  `mapstructure:"retries"`
	Tokens    Limit  `mapstructure:"tokens"`
	Duration  Limit  `mapstructure:"duration"`
	Action    Action `mapstructure:"action"`
}

// RuleConfig sets limits for the runs that meet all of its conditions.
type RuleConfig struct {
	Route   string        `mapstructure:"route"`
	Agent   string        `mapstructure:"agent"`
	Trigger event.Trigger `mapstructure:"trigger"`
	Tenant  string        `mapstructure:"tenant"`
	Budget  BudgetConfig  `mapstructure:",squash"`
}

// Validate implements the Collector's config validation.
func (c *BudgetsConfig) Validate() error {
	if !(c.WarnAt > 0 && c.WarnAt <= 1) {
		return fmt.Errorf("`warn_at` must be a share of the limit above 0 and at most 1, such as 0.8, not %v", c.WarnAt)
	}
	return nil
}

// Validate implements the Collector's config validation.
func (c *BudgetConfig) Validate() error {
	if c.Action != "" && c.Action != ActionStop && c.Action != ActionReport {
		return fmt.Errorf("`action` must be %q or %q, not %q", ActionStop, ActionReport, c.Action)
	}
	_, err := c.limits()
	return err
}

// Validate implements the Collector's config validation.
func (c *RuleConfig) Validate() error {
	limits, err := c.Budget.limits()
	switch {
	case c.Route+c.Agent+string(c.Trigger)+c.Tenant == "":
		return errors.New("a rule needs `route`, `agent`, `trigger` or `tenant`; limits for all runs go under `default`")
	case c.Trigger != "" && c.Trigger != event.TriggerInteractive && c.Trigger != event.TriggerScheduled:
		return fmt.Errorf("`trigger` must be %q or %q, not %q", event.TriggerInteractive, event.TriggerScheduled, c.Trigger)
	case err == nil && limits.IsZero() && c.Budget.Action == "":
		return errors.New("a rule needs `tool_calls`, `retries`, `tokens`, `duration` or `action`")
	}
	return nil
}

func (c *BudgetConfig) limits() (limits budget.Limits, err error) {
	for i, written := range [...]Limit{c.ToolCalls, c.Retries, c.Tokens, c.Duration} {
		if written == nil {
			continue
		}
		name, text := event.BudgetNames[i], fmt.Sprint(written)
		if number, ok := written.(float64); ok {
			// YAML has already read 50.000 as fifty.
			if text = strconv.FormatFloat(number, 'f', -1, 64); number < 1000 && name == event.BudgetTokens {
				return limits, fmt.Errorf("`%s`: write the number without a point", name)
			}
		}
		limit, err := budget.ParseValue(name, text)
		if err != nil {
			return limits, fmt.Errorf("`%s`: %w", name, err)
		}
		limits.Set(name, limit)
	}
	return limits, nil
}

func (c *BudgetsConfig) build() (stitch.Budgets, error) {
	budgets := stitch.Budgets{WarnAt: c.WarnAt}
	for _, rule := range append([]RuleConfig{{Budget: c.Default}}, c.Rules...) {
		limits, err := rule.Budget.limits()
		if err != nil {
			return budgets, err
		}
		budgets.Rules = append(budgets.Rules, stitch.Rule{
			Route: rule.Route, Agent: rule.Agent, Trigger: rule.Trigger, Tenant: rule.Tenant,
			Limits: limits, Stops: cmp.Or(rule.Budget.Action, c.Default.Action, ActionStop) == ActionStop,
		})
	}
	return budgets, nil
}
