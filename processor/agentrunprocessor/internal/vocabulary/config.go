// Package vocabulary recognises the spans of instrumented agents. What each
// producer calls things is data: builtin.yaml, and the user's own in that form.
package vocabulary

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gobwas/glob"

	"github.com/runstitch/runstitch/internal/event"
)

// Config describes one producer's spans.
type Config struct {
	Name string `mapstructure:"name"`
	// Spans say what a span is. The first rule that matches decides.
	Spans []SpanConfig `mapstructure:"spans"`
	// Endings say how a span ended, where its status does not.
	Endings []EndingConfig `mapstructure:"endings"`
	// Fields lists, for each of our fields, the attributes that may hold it.
	Fields map[string][]string `mapstructure:"fields"`
}

// MatchConfig selects the spans that meet all of its conditions. Values are globs.
type MatchConfig struct {
	Scope      string         `mapstructure:"scope"`
	Name       string         `mapstructure:"name"`
	Attributes map[string]any `mapstructure:"attributes"`
	// Without lists attributes that the span must not have.
	Without []string `mapstructure:"without"`
}

// SpanConfig gives the spans that it matches a kind.
type SpanConfig struct {
	Match MatchConfig `mapstructure:",squash"`
	Kind  string      `mapstructure:"kind"`
}

// EndingConfig gives a tool span an outcome, or an agent or task span a state.
type EndingConfig struct {
	Match   MatchConfig   `mapstructure:",squash"`
	Outcome event.Outcome `mapstructure:"outcome"`
	State   event.State   `mapstructure:"state"`
	Reason  event.Reason  `mapstructure:"reason"`
}

// Kind is what a span stands for.
type Kind uint8

// The kinds. KindGroup only holds other spans together, and KindStitched has
// been through an agent_run processor before.
const (
	KindNone Kind = iota
	KindGroup
	KindAgent
	KindTask
	KindTool
	KindModel
	KindStitched
)

var kinds = map[string]Kind{"agent": KindAgent, "task": KindTask, "tool": KindTool, "model": KindModel, "group": KindGroup}

type field int

const (
	fieldName field = iota
	fieldAgent
	fieldConversation
	fieldTrigger
	fieldTaskID
	fieldParentTaskID
	fieldTaskName
	fieldWorker
	fieldTool
	fieldCallID
	fieldArguments
	fieldResult
	fieldModel
	fieldResponseID
	fieldInputTokens
	fieldOutputTokens
	fieldCount
)

var fields = map[string]field{
	"name": fieldName, "agent": fieldAgent, "conversation": fieldConversation, "trigger": fieldTrigger,
	"task_id": fieldTaskID, "parent_task_id": fieldParentTaskID, "task_name": fieldTaskName, "worker": fieldWorker,
	"tool": fieldTool, "call_id": fieldCallID, "arguments": fieldArguments, "result": fieldResult,
	"model": fieldModel, "response_id": fieldResponseID, "input_tokens": fieldInputTokens, "output_tokens": fieldOutputTokens,
}

func oneOf[V any](choices map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(choices)), ", ")
}

// Validate implements the Collector's config validation.
func (c *Config) Validate() error {
	if c.Name == "" {
		return errors.New("a vocabulary needs a `name`")
	}
	for name := range c.Fields {
		if _, known := fields[name]; !known {
			return fmt.Errorf("`fields` has no %q; use one of %s", name, oneOf(fields))
		}
	}
	return nil
}

// Validate implements the Collector's config validation.
func (c *MatchConfig) Validate() error {
	if c.Scope == "" && c.Name == "" && len(c.Attributes) == 0 {
		return errors.New("a rule needs `scope`, `name` or `attributes`")
	}
	patterns := map[string]any{"scope": c.Scope, "name": c.Name}
	maps.Copy(patterns, c.Attributes)
	for key, pattern := range patterns {
		if _, err := glob.Compile(fmt.Sprint(pattern)); err != nil {
			return fmt.Errorf("`%s`: %q is not a glob: %w", key, pattern, err)
		}
	}
	return nil
}

// Validate implements the Collector's config validation.
func (c *SpanConfig) Validate() error {
	if _, known := kinds[c.Kind]; !known {
		return fmt.Errorf("`kind` must be one of %s, not %q", oneOf(kinds), c.Kind)
	}
	return nil
}

// Validate implements the Collector's config validation.
func (c *EndingConfig) Validate() error {
	switch outcomes, states := event.Outcomes[1:], event.States[1:]; {
	case c.Outcome == "" && c.State == "":
		return errors.New("an ending needs an `outcome` or a `state`")
	case c.Outcome != "" && !slices.Contains(outcomes, c.Outcome):
		return fmt.Errorf("`outcome` must be one of %v, not %q", outcomes, c.Outcome)
	case c.State != "" && !slices.Contains(states, c.State):
		return fmt.Errorf("`state` must be one of %v, not %q", states, c.State)
	}
	return nil
}
