package vocabulary

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/gobwas/glob"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// match is a compiled MatchConfig. A nil glob matches anything.
type match struct {
	scope, name, message glob.Glob
	status               string
	// attributes has those without a path first, since they are cheaper to check.
	attributes []attributeCondition
	without    []source
	fields     []fieldCondition
	event      *eventCondition
}

type attributeCondition struct {
	source
	pattern glob.Glob
}

type fieldCondition struct {
	field   field
	path    string
	pattern glob.Glob
}

type eventCondition struct {
	name       glob.Glob
	attributes []eventAttributeCondition
}

type eventAttributeCondition struct {
	name, path string
	pattern    glob.Glob
}

func compileText(pattern string) glob.Glob {
	if pattern == "" {
		return nil
	}
	return glob.MustCompile(pattern)
}

// compileValue takes any scalar, since YAML reads true and 0 as no text.
func compileValue(pattern any) glob.Glob {
	if text := fmt.Sprint(pattern); text != "*" {
		return glob.MustCompile(text)
	}
	return nil
}

func fits(pattern glob.Glob, text string) bool { return pattern == nil || pattern.Match(text) }

func (s *Set) compile(config MatchConfig) match {
	m := match{scope: compileText(config.Scope), name: compileText(config.Name), message: compileText(config.Message), status: config.Status}
	for _, reference := range slices.Sorted(maps.Keys(config.Attributes)) {
		m.attributes = append(m.attributes, attributeCondition{s.source(reference), compileValue(config.Attributes[reference])})
	}
	slices.SortStableFunc(m.attributes, func(a, b attributeCondition) int { return cmp.Compare(len(a.path), len(b.path)) })
	for _, reference := range config.Without {
		m.without = append(m.without, s.source(reference))
	}
	for reference, pattern := range config.Fields {
		name, path := splitReference(reference)
		m.fields = append(m.fields, fieldCondition{fieldNames[name], path, compileValue(pattern)})
	}
	slices.SortFunc(m.fields, func(a, b fieldCondition) int { return cmp.Compare(len(a.path), len(b.path)) })
	if config.Event != nil {
		m.event = &eventCondition{name: compileText(config.Event.Name)}
		for reference, pattern := range config.Event.Attributes {
			name, path := splitReference(reference)
			m.event.attributes = append(m.event.attributes, eventAttributeCondition{name, path, compileValue(pattern)})
		}
	}
	return m
}

// hash is the same for equal conditions, in any process. Maps print in order.
func (c *MatchConfig) hash() uint64 {
	var event EventConfig
	if c.Event != nil {
		event = *c.Event
	}
	return xxhash.Sum64String(fmt.Sprintf("%q %q %v %q %v %q %q %v", c.Scope, c.Name, c.Attributes, c.Without, c.Fields, c.Status, c.Message, event))
}

// looksAtError reports whether the rule was written with a span's error in mind.
func (m *match) looksAtError() bool {
	return m.status == statusError || m.message != nil || m.event != nil
}

// matches checks the cheap conditions first, since most rules fail on one of them.
func (m *match) matches(r *Reader) bool {
	for i := range m.attributes {
		if !r.has(m.attributes[i].key) {
			return false
		}
	}
	if !fits(m.scope, r.scope) || !fits(m.name, r.span.Name()) || (m.status != "" && r.failed() != (m.status == statusError)) {
		return false
	}
	for i := range m.attributes {
		condition := &m.attributes[i]
		if condition.pattern == nil && condition.path == "" {
			continue
		}
		if text, found := r.textAt(condition.source); !found || !fits(condition.pattern, text) {
			return false
		}
	}
	if slices.ContainsFunc(m.without, r.holds) {
		return false
	}
	for _, condition := range m.fields {
		if text, found := r.fieldAt(condition.field, condition.path); !found || !fits(condition.pattern, text) {
			return false
		}
	}
	return (m.message == nil || hasMessage(r.span, m.message)) && (m.event == nil || m.event.matchesAny(r.span.Events()))
}

func hasMessage(span ptrace.Span, pattern glob.Glob) bool {
	if message := span.Status().Message(); message != "" && pattern.Match(message) {
		return true
	}
	for _, event := range span.Events().All() {
		if message, ok := event.Attributes().Get(exceptionMessage); ok && pattern.Match(message.Str()) {
			return true
		}
	}
	return false
}

func (c *eventCondition) matchesAny(events ptrace.SpanEventSlice) bool {
	for _, event := range events.All() {
		if c.matches(event) {
			return true
		}
	}
	return false
}

func (c *eventCondition) matches(event ptrace.SpanEvent) bool {
	for _, condition := range c.attributes {
		value, found := event.Attributes().Get(condition.name)
		if !found {
			return false
		}
		if text, found := textAt(value, condition.path); !found || !fits(condition.pattern, text) {
			return false
		}
	}
	return fits(c.name, event.Name())
}
