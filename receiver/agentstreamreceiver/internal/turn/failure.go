package turn

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/internal/event"
)

// FailureRule recognises a result that tells of a failure although the
// protocol called it a success.
type FailureRule struct {
	// Tool limits the rule to tools whose name matches this glob.
	Tool string `mapstructure:"tool"`
	// Field is a dotted path into a result that is an object, or JSON text of
	// one. Without Equals, any value but an empty one is a failure.
	Field  string `mapstructure:"field"`
	Equals any    `mapstructure:"equals"`
	// Prefix matches the start of a result that is text.
	Prefix string `mapstructure:"prefix"`
}

// DefaultFailureRules are the usual conventions.
func DefaultFailureRules() []FailureRule {
	return []FailureRule{
		{Field: "isError", Equals: true}, {Field: "ok", Equals: false}, {Field: "success", Equals: false}, {Field: "error"},
	}
}

// Validate implements the Collector's config validation.
func (r FailureRule) Validate() error {
	if (r.Field == "") == (r.Prefix == "") {
		return errors.New("a rule needs either `field` or `prefix`")
	}
	if _, err := path.Match(r.Tool, ""); err != nil {
		return fmt.Errorf("`tool` %q: %w", r.Tool, err)
	}
	return nil
}

// MatchTool reports whether a tool's name matches a glob. A name is no path,
// so * matches a slash too.
func MatchTool(glob, name string) bool {
	matches, _ := path.Match(strings.ReplaceAll(glob, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
	return matches
}

func failed(rules []FailureRule, tool string, output jsontext.Value) bool {
	result := []byte(output)
	if output.Kind() == '"' {
		result = []byte(event.PayloadOf(output))
	}
	result = bytes.TrimSpace(result)
	isObject := len(result) > 0 && result[0] == '{'
	for i := range rules {
		switch rule := &rules[i]; {
		case rule.Tool != "" && !MatchTool(rule.Tool, tool):
		case rule.Prefix != "":
			if bytes.HasPrefix(result, []byte(rule.Prefix)) {
				return true
			}
		case isObject && rule.mayBeIn(result) && rule.matches(gjson.GetBytes(result, rule.Field)):
			return true
		}
	}
	return false
}

// mayBeIn spares a large result one scan per rule: a search for the field's name
// is many times faster, and mostly finds nothing.
func (r *FailureRule) mayBeIn(result []byte) bool {
	name, _, _ := strings.Cut(r.Field, ".")
	isPlain := !strings.ContainsFunc(name, func(c rune) bool { return c > unicode.MaxASCII || c != '_' && !unicode.IsLetter(c) })
	return !isPlain || bytes.Contains(result, []byte(name))
}

func (r *FailureRule) matches(value gjson.Result) bool {
	switch {
	case !value.Exists():
		return false
	case r.Equals != nil:
		return value.String() == fmt.Sprint(r.Equals)
	case value.Type == gjson.JSON:
		return strings.Trim(value.Raw, "{}[] \t\r\n") != ""
	case value.Type == gjson.String:
		return value.Str != ""
	}
	return value.Bool()
}
