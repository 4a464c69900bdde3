package vocabulary

import (
	_ "embed"
	"fmt"
	"slices"

	"github.com/gobwas/glob"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/spanform"
)

//go:embed builtin.yaml
var builtinYAML []byte

func builtin() ([]Config, error) {
	retrieved, err := confmap.NewRetrievedFromYAML(builtinYAML)
	if err != nil {
		return nil, err
	}
	list, err := retrieved.AsRaw()
	if err != nil {
		return nil, err
	}
	var file struct {
		List []Config `mapstructure:"list"`
	}
	err = confmap.NewFromStringMap(map[string]any{"list": list}).Unmarshal(&file)
	return file.List, err
}

const (
	maxKeys = 192
	// These keys have fixed numbers.
	keyStitched, keyErrorType, keyExceptionType = 0, 1, 2
)

// keySet has a bit for each attribute that some vocabulary names.
type keySet [maxKeys / 64]uint64

func (s *keySet) add(key int)      { s[key/64] |= 1 << (key % 64) }
func (s *keySet) has(key int) bool { return s[key/64]&(1<<(key%64)) != 0 }

// Set is vocabularies made ready for use. It is safe for concurrent use.
type Set struct {
	keys map[string]int
	// shapes has a bit for the shape of each key. It rules out nearly all other
	// attributes without hashing them.
	shapes [256]uint64
	// content has the keys that hold what a model or a tool wrote.
	content keySet
	// naming has the keys that are read as a field, or whose value gives a span its
	// kind. What any other rule looks at may be content.
	naming keySet
	fields [fieldCount][]int
	spans  []spanRule
	// bare are the rules that can match a span with none of the keys.
	bare    []spanRule
	endings []endingRule
}

type match struct {
	with, without keySet
	scope, name   glob.Glob
	values        []valueMatch
}

type valueMatch struct {
	key     int
	pattern glob.Glob
}

type spanRule struct {
	match
	kind Kind
}

type endingRule struct {
	match
	config EndingConfig
}

// NewSet puts the user's vocabularies, which must be valid, ahead of the built-in ones.
func NewSet(own []Config) (*Set, error) {
	known, err := builtin()
	if err != nil {
		return nil, fmt.Errorf("built-in vocabularies: %w", err)
	}
	s := &Set{keys: map[string]int{}}
	for _, name := range [...]string{spanform.KeyEventType, spanform.KeyErrorType, "exception.type"} {
		s.key(name)
	}
	standard := len(known) - 1
	for _, config := range slices.Concat(own, known[standard:], known[:standard]) {
		for name, keys := range config.Fields {
			s.addField(fields[name], keys)
		}
	}
	for _, config := range slices.Concat(own, known) {
		for _, rule := range config.Spans {
			compiled := spanRule{s.compile(rule.Match), kinds[rule.Kind]}
			for _, value := range compiled.values {
				s.naming.add(value.key)
			}
			if s.spans = append(s.spans, compiled); compiled.with == (keySet{}) {
				s.bare = append(s.bare, compiled)
			}
		}
		for _, rule := range config.Endings {
			s.endings = append(s.endings, endingRule{s.compile(rule.Match), rule})
		}
	}
	if len(s.keys) > maxKeys {
		return nil, fmt.Errorf("`vocabularies`, with the built-in ones, name %d attributes, and may name %d", len(s.keys), maxKeys)
	}
	return s, nil
}

func (s *Set) addField(f field, names []string) {
	for _, name := range names {
		key := s.key(name)
		if s.fields[f] = append(s.fields[f], key); f == fieldArguments || f == fieldResult {
			s.content.add(key)
		} else {
			s.naming.add(key)
		}
	}
}

func (s *Set) key(name string) int {
	if _, known := s.keys[name]; !known {
		s.keys[name] = len(s.keys)
	}
	if name != "" {
		row, bit := shapeOf(name)
		s.shapes[row] |= bit
	}
	return s.keys[name] % maxKeys
}

// shapeOf mixes the length of a name, which is not empty, with three of its bytes.
func shapeOf(name string) (row byte, bit uint64) {
	return name[0]*31 + name[len(name)/2]*7 + name[len(name)-1], 1 << (len(name) % 64)
}

func (s *Set) lookup(name string) (key int, ok bool) {
	if name == "" {
		return 0, false
	}
	if row, bit := shapeOf(name); s.shapes[row]&bit == 0 {
		return 0, false
	}
	key, ok = s.keys[name]
	return key, ok
}

func (s *Set) compile(config MatchConfig) (m match) {
	if config.Scope != "" {
		m.scope = glob.MustCompile(config.Scope)
	}
	if config.Name != "" {
		m.name = glob.MustCompile(config.Name)
	}
	for name, pattern := range config.Attributes {
		m.with.add(s.key(name))
		if text := fmt.Sprint(pattern); text != "*" {
			m.values = append(m.values, valueMatch{s.key(name), glob.MustCompile(text)})
		}
	}
	for _, name := range config.Without {
		m.without.add(s.key(name))
	}
	return m
}

func (m *match) matches(r *Reader, scope string, span ptrace.Span) bool {
	for i, present := range r.present {
		if present&m.with[i] != m.with[i] || present&m.without[i] != 0 {
			return false
		}
	}
	if (m.name != nil && !m.name.Match(span.Name())) || (m.scope != nil && !m.scope.Match(scope)) {
		return false
	}
	for _, want := range m.values {
		value := r.values[want.key]
		// Of a list, such as finish reasons, the last counts.
		if value.Type() == pcommon.ValueTypeSlice && value.Slice().Len() > 0 {
			value = value.Slice().At(value.Slice().Len() - 1)
		}
		if !want.pattern.Match(value.AsString()) {
			return false
		}
	}
	return true
}
