package vocabulary

import (
	"slices"

	"github.com/runstitch/runstitch/internal/spanform"
)

// Set is vocabularies made ready for use. It is safe for concurrent use.
type Set struct {
	// keys numbers the attributes that some vocabulary names.
	keys map[string]key
	uses []keyUse
	// lengths has, for each first letter, a bit for the length of each name in keys.
	lengths [256]uint64
	rules
}

// key is the number of an attribute.
type key int

// These keys have fixed numbers.
const (
	keyStitched key = iota
	keyErrorType
	keyExceptionType
)

const (
	exceptionType    = "exception.type"
	exceptionMessage = "exception.message"
)

// keyUse is what an attribute is read for. Its text may be saved only if it is a
// label and never content.
type keyUse struct {
	// label says that it is read as a name or an id, or gives a span its kind.
	label bool
	// content says that it holds what a model or a tool wrote.
	content bool
}

type spanRule struct {
	match
	kind Kind
}

type endingRule struct {
	match
	config EndingConfig
	kind   Kind
	word   *source
	// childID is that of its childCondition, or 0.
	childID uint64
}

type childCondition struct {
	match
	id uint64
}

// NewSet puts the user's vocabularies, which must be valid, ahead of the built-in ones.
func NewSet(own []Config) (*Set, error) {
	builtin, err := Builtin()
	if err != nil {
		return nil, err
	}
	s := &Set{keys: map[string]key{}}
	for _, name := range [...]string{spanform.KeyEventType, spanform.KeyErrorType, exceptionType} {
		s.key(name)
	}
	// The conventions' rules are tried last, but their attributes are preferred.
	conventions := len(builtin) - 1
	for _, config := range slices.Concat(own, builtin[conventions:], builtin[:conventions]) {
		for name, references := range config.Fields {
			s.addField(fieldNames[name], references)
		}
	}
	for _, config := range slices.Concat(own, builtin) {
		for _, rule := range config.Spans {
			s.addSpanRule(&spanRule{s.compile(rule.Match), kindNames[rule.Kind]})
		}
		for _, rule := range config.Endings {
			s.addEndingRule(rule)
		}
	}
	// A span that tells how its parent ended must be kept, even if it is nothing else.
	for _, child := range s.children {
		s.spans = append(s.spans, &spanRule{child.match, KindGroup})
	}
	return s, nil
}

func (s *Set) addField(f field, references []string) {
	for _, reference := range references {
		from := s.source(reference)
		s.fields[f] = append(s.fields[f], from)
		if f.isContent() {
			s.uses[from.key].content = true
		} else if from.path == "" {
			s.uses[from.key].label = true
		}
	}
}

func (s *Set) addSpanRule(rule *spanRule) {
	for _, condition := range rule.attributes {
		if condition.pattern != nil && condition.path == "" {
			s.uses[condition.key].label = true
		}
	}
	s.spans = append(s.spans, rule)
}

func (s *Set) addEndingRule(config EndingConfig) {
	rule := &endingRule{match: s.compile(config.Match), config: config, kind: kindNames[config.Kind]}
	if config.Word != "" {
		rule.word = new(s.source(config.Word))
	}
	if config.Child != nil {
		rule.childID = config.Child.hash()
		if !slices.ContainsFunc(s.children, func(child *childCondition) bool { return child.id == rule.childID }) {
			s.children = append(s.children, &childCondition{s.compile(*config.Child), rule.childID})
		}
	}
	for _, kind := range kindNames {
		gives := config.State != ""
		if kind == KindTool {
			gives = config.Outcome != ""
		}
		if gives && (rule.kind == KindNone || rule.kind == kind) {
			s.endings[kind] = append(s.endings[kind], rule)
		}
	}
}

func (s *Set) source(reference string) source {
	name, path := splitReference(reference)
	return source{s.key(name), path}
}

// key returns the number of an attribute, and gives it one if it has none.
func (s *Set) key(name string) key {
	if known, ok := s.keys[name]; ok {
		return known
	}
	added := key(len(s.uses))
	s.keys[name], s.uses = added, append(s.uses, keyUse{})
	if name != "" {
		s.lengths[name[0]] |= 1 << (len(name) % 64)
	}
	return added
}

// keyOf returns the number of an attribute, if it has one. Most attributes of spans with
// no agent are ruled out without a look in the map. Measured alone, that saves 11% of the
// CPU time of decoding and passing on such spans.
func (s *Set) keyOf(name string) (key, bool) {
	if name != "" && s.lengths[name[0]]&(1<<(len(name)%64)) == 0 {
		return 0, false
	}
	k, ok := s.keys[name]
	return k, ok
}
