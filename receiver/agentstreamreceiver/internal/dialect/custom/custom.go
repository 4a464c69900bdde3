// Package custom reads a home-grown stream by a mapping from the configuration.
package custom

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// mapping is a Config made ready for use.
type mapping struct {
	Config
	// named has the rules for each event name, and unnamed those for any other.
	named   map[string][]*rule
	unnamed []*rule
	// announces is set if the stream tells of a call before it starts.
	announces bool
}

type rule struct {
	*Rule
	target
	// conditions has the accepted values by path.
	conditions map[string][]string
}

// New returns the dialect of a valid Config, or nil if none is given.
func New(cfg Config) *dialect.Dialect {
	if !cfg.Given() {
		return nil
	}
	m := &mapping{Config: cfg, named: map[string][]*rule{}}
	for i := range cfg.Events {
		m.add(compile(&cfg.Events[i]))
	}
	m.announces = cfg.emitsAny(event.TypeToolRequested)
	d := &dialect.Dialect{Name: "custom", Recognize: m.recognize, Detect: m.detect, NewDecoder: m.newDecoder}
	if cfg.emitsAny(event.TypeRunStarted) {
		d.Opens = m.opensWith(event.TypeRunStarted)
	} else if cfg.RunID == "" {
		d.Opens = m.opensWith(event.TypePlanCreated, event.TypeTaskStarted, event.TypeToolRequested, event.TypeToolStarted)
	}
	if cfg.RunID != "" {
		d.RunOf = func(f *frame.Frame) string { return strings.Clone(dialect.Peek(f.Data, cfg.RunID).String()) }
	}
	return d
}

func compile(config *Rule) *rule {
	r := &rule{Rule: config, target: targets[config.Emit], conditions: map[string][]string{}}
	for field, wanted := range config.When {
		values, isList := wanted.([]any)
		if !isList {
			values = []any{wanted}
		}
		for _, value := range values {
			r.conditions[field] = append(r.conditions[field], fmt.Sprint(cmp.Or(value, any(""))))
		}
	}
	return r
}

// add keeps the rules of each name in the order of the config.
func (m *mapping) add(r *rule) {
	if len(r.Match) == 0 {
		m.unnamed = append(m.unnamed, r)
		for name := range m.named {
			m.named[name] = append(m.named[name], r)
		}
	}
	for _, name := range r.Match {
		if name = strings.TrimSpace(name); m.named[name] == nil {
			m.named[name] = slices.Clone(m.unnamed)
		}
		m.named[name] = append(m.named[name], r)
	}
}

func (r *rule) holds(data []byte) bool {
	for field, accepted := range r.conditions {
		value := dialect.Peek(data, field)
		if !slices.Contains(accepted, value.String()) && (!filled(value) || !slices.Contains(accepted, "*")) {
			return false
		}
	}
	return true
}

func filled(value gjson.Result) bool {
	return value.Type != gjson.False && value.String() != "" && value.Raw != "{}" && value.Raw != "[]"
}

// nameOf returns a View of an event's name, which is empty if it has none.
func (m *mapping) nameOf(f *frame.Frame) string {
	switch {
	case m.Kind == "type":
		return dialect.TypeOf(f.Data)
	case m.Kind != "":
		return dialect.Peek(f.Data, m.Kind).String()
	case len(f.Event) > 0 && string(f.Event) != "message":
		return dialect.View(f.Event)
	default:
		return cmp.Or(dialect.TypeOf(f.Data), dialect.View(f.Event))
	}
}

// rulesFor returns an event's name and the rules that may hold for it. An event
// with no name goes by its data, such as [DONE], or else by SSE's "message".
func (m *mapping) rulesFor(f *frame.Frame) (string, []*rule) {
	name := m.nameOf(f)
	if name == "" {
		if name = dialect.View(f.Data); m.named[name] == nil {
			name = "message"
		}
	}
	if rules := m.named[name]; rules != nil {
		return name, rules
	}
	return name, m.unnamed
}

func (m *mapping) emits(f *frame.Frame, wanted func(event.Type) bool) bool {
	_, rules := m.rulesFor(f)
	return slices.ContainsFunc(rules, func(r *rule) bool { return wanted(r.Emit) && r.holds(f.Data) })
}

func (m *mapping) detect(s *dialect.Sight) bool {
	return m.emits(s.Frame, func(emit event.Type) bool { return emit != emitIgnore })
}

func (m *mapping) opensWith(types ...event.Type) func(*frame.Frame) bool {
	opens := func(emit event.Type) bool { return slices.Contains(types, emit) }
	return func(f *frame.Frame) bool { return m.emits(f, opens) }
}

func (m *mapping) recognize(r *dialect.Request) (opening dialect.Opening, ok bool) {
	matches, _ := path.Match(m.Request.Path, r.Path) // Validate has checked the glob.
	if m.Request.Path == "" || !r.PostedTo("") || !matches && r.Path != "" {
		return opening, false
	}
	if m.Request.Conversation != "" {
		opening.Labels.ConversationID = strings.Clone(gjson.Get(r.Body, m.Request.Conversation).String())
	}
	if m.Request.Continues != "" {
		for _, id := range gjson.Get(r.Body, m.Request.Continues).Array() {
			opening.Keys = append(opening.Keys, strings.Clone(id.String()))
		}
	}
	return opening, true
}

type decoder struct {
	*mapping
	t *turn.Turn
	// name and data are those of the frame that is being read.
	name string
	data []byte
	// mapped is set once a rule has held, and started once run.started has.
	mapped, started bool
}

func (m *mapping) newDecoder(t *turn.Turn, _ *dialect.Request) dialect.Decoder {
	t.Describe(event.Labels{CallsHidden: !m.emitsAny(event.TypeToolRequested, event.TypeToolStarted, event.TypeToolFinished)})
	return &decoder{mapping: m, t: t}
}

// Decode applies every rule that holds. An ending takes effect after them all,
// so that usage on the same event still counts.
func (d *decoder) Decode(f *frame.Frame) error {
	name, rules := d.rulesFor(f)
	if len(rules) == 1 && rules[0].Emit == event.TypeReply && len(rules[0].conditions) == 0 && rules[0].Text != "" && bytes.HasSuffix(f.Data, []byte("}")) {
		d.mapped = true
		dialect.TextAt(d.t, f.Data, rules[0].Text)
		return nil
	}
	if jsontext.Value(f.Data).Kind() == '{' && !slices.ContainsFunc(rules, (*rule).takesPlainText) {
		if err := dialect.Unmarshal(f.Data, &struct{}{}); err != nil {
			return err
		}
	}
	held := make([]*rule, 0, 8)
	for _, r := range rules {
		switch {
		case !r.holds(f.Data):
		case r.Emit == event.TypeRunStarted && d.started && d.RunID == "":
			return dialect.ErrNextRun
		case r.Emit == event.TypeRunFinished || r.Emit == event.TypeRunWaiting:
			held = slices.Insert(held, 0, r) // Usage that comes with an ending never stops a stream.
		default:
			held = append(held, r)
		}
	}
	d.name, d.data = name, f.Data
	for _, r := range held {
		r.apply(d, r)
	}
	d.name, d.data, d.mapped = "", nil, d.mapped || len(held) > 0
	if len(held) == 0 {
		d.t.Ignore(strings.Clone(name))
	}
	if d.t.Concluded() != nil {
		d.t.Done()
	}
	return nil
}

func (r *rule) takesPlainText() bool { return r.Emit == event.TypeReply && r.Text == "" }

func (d *decoder) End(clean bool) {
	switch {
	case !clean || !d.EndsOnClose || !d.mapped:
	case len(d.t.PendingApprovals()) > 0:
		d.t.Conclude(turn.Ending{State: event.StateAwaitingInput})
	case d.t.NewestCall(nil) == nil && d.t.NewestTask(nil) == nil:
		d.t.Conclude(turn.Ending{State: event.StateCompleted})
	}
}

// Farewell puts the message, escaped for a JSON string, in the configured ending.
func (d *decoder) Farewell(stop dialect.Stop) []byte {
	ending := strings.TrimSpace(d.BudgetEnding)
	if ending == "" {
		return nil
	}
	quoted, _ := jsontext.AppendQuote(nil, stop.Message) // Damaged characters are replaced.
	end := "\n\n"
	if strings.HasPrefix(ending, "{") {
		end = "\n"
	}
	return []byte(strings.ReplaceAll(ending, messageMark, string(quoted[1:len(quoted)-1])) + end)
}
