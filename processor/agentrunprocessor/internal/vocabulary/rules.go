package vocabulary

import (
	"bytes"
	"slices"
)

// rules are what a Reader goes by: where each field is found, and which spans are of
// which kind and have which ending. Each list is in order of precedence.
type rules struct {
	fields [fieldCount][]source
	spans  []*spanRule
	// endings has the rules that can apply to each kind.
	endings [KindStitched][]*endingRule
	// children are the distinct conditions that endings put on a child span.
	children []*childCondition
}

// A span's shape is its scope, which of the known attributes it has, and whether it shows
// any sign of an error. A producer writes spans of a few shapes, and few rules can apply
// to each, so a Reader keeps those by shape. Measured alone, that saves 13% of the CPU
// time of interleaved runs.

// maxShapes bounds what a Reader keeps. A span of any further shape is tried against all rules.
const maxShapes, maxScopeBytes = 512, 256

// rulesForShape returns the rules that can apply to the current span.
func (r *Reader) rulesForShape() *rules {
	troubled := r.failed() || r.span.Events().Len() > 0 || r.span.Status().Message() != ""
	r.shape, r.lastShape = r.lastShape, r.shape
	r.shape = append(append(r.shape[:0], make([]byte, 2+len(r.values)/8)...), r.scope...)
	if troubled {
		r.shape[0] = 1
	}
	for _, k := range r.present {
		r.shape[1+k/8] |= 1 << (k % 8)
	}
	if bytes.Equal(r.shape, r.lastShape) {
		return r.rules
	}
	if known, ok := r.byShape[string(r.shape)]; ok {
		return known
	}
	if len(r.byShape) == maxShapes || len(r.scope) > maxScopeBytes {
		return &r.set.rules
	}
	// The type of a span's exception is read as if it were an attribute.
	narrowed := r.set.narrow(r.scope, troubled, func(k key) bool { return r.has(k) || (troubled && k == keyExceptionType) })
	r.byShape[string(r.shape)] = narrowed
	return narrowed
}

// narrow leaves out the sources and the rules that need what a shape lacks.
func (all *rules) narrow(scope string, troubled bool, has func(key) bool) *rules {
	narrowed := new(rules)
	for f, sources := range all.fields {
		narrowed.fields[f] = filter(sources, func(from source) bool { return has(from.key) })
	}
	possible := func(m *match) bool {
		return fits(m.scope, scope) && (troubled || !m.looksAtError()) &&
			!slices.ContainsFunc(m.attributes, func(c attributeCondition) bool { return !has(c.key) }) &&
			!slices.ContainsFunc(m.fields, func(c fieldCondition) bool { return len(narrowed.fields[c.field]) == 0 })
	}
	narrowed.spans = filter(all.spans, func(rule *spanRule) bool { return possible(&rule.match) })
	narrowed.children = filter(all.children, func(child *childCondition) bool { return possible(&child.match) })
	for kind, endings := range all.endings {
		narrowed.endings[kind] = filter(endings, func(rule *endingRule) bool { return possible(&rule.match) })
	}
	return narrowed
}

func filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
