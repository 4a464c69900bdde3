package vocabulary

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
)

// Reader reads spans one at a time, and usually allocates nothing for one that it
// does not recognise. It is not safe for concurrent use.
type Reader struct {
	set   *Set
	scope string
	span  ptrace.Span
	// values has the current span's attributes by key, and present lists those keys.
	values  []attribute
	present []key
	// finishReason is the current span's, in the form that rules for endings compare.
	finishReason string

	// rules are those for the current span's shape. shape has a byte for its signs of
	// an error, then a bit for each key, and then the name of its scope.
	rules     *rules
	shape     []byte
	lastShape []byte
	byShape   map[string]*rules

	// draft is the current span's Traits until they are complete.
	draft  Traits
	traits sharedTraits
}

type attribute struct {
	value   pcommon.Value
	present bool
}

// NewReader returns a Reader for one goroutine.
func (s *Set) NewReader() *Reader {
	return &Reader{
		set: s, values: make([]attribute, len(s.uses)),
		byShape: map[string]*rules{},
	}
}

// Release lets go of the span that was last read.
func (r *Reader) Release() {
	for _, k := range r.present {
		r.values[k] = attribute{}
	}
	r.present, r.scope, r.span = r.present[:0], "", ptrace.Span{}
	r.finishReason = ""
}

func (r *Reader) load(scope string, span ptrace.Span) {
	r.Release()
	r.scope, r.span = scope, span
	for name, value := range span.Attributes().All() {
		if k, ok := r.set.keyOf(name); ok {
			r.put(k, value)
		}
	}
	r.rules = r.rulesForShape()
}

func (r *Reader) put(k key, value pcommon.Value) {
	r.values[k], r.present = attribute{value, true}, append(r.present, k)
}

// Recognise returns the kind of a span in the scope with the given name.
func (r *Reader) Recognise(scope string, span ptrace.Span) Kind {
	r.load(scope, span)
	if r.has(keyStitched) {
		return KindStitched
	}
	for _, rule := range r.rules.spans {
		if rule.matches(r) {
			return rule.kind
		}
	}
	return KindNone
}

// Read tells the rest about the span that was last given to Recognise.
func (r *Reader) Read(kind Kind, into *Reading) {
	r.draft = Traits{}
	*into = NewReading(kind, &r.draft)
	if caller := (Caller{r.label(fieldConversation), r.label(fieldUser)}); caller != *NoCaller {
		into.Caller = new(caller)
	}
	into.Agent, into.Resumed = r.label(fieldAgent), r.resumed(kind)
	r.readEnding(into)
	switch kind {
	case KindTool:
		r.readTool(into)
	case KindModel:
		r.readModelCall(into)
	default:
		r.readContainer(into)
	}
	into.Traits = r.traits.share(&r.draft)
}

// readContainer reads an agent, a task or a group.
func (r *Reader) readContainer(into *Reading) {
	switch into.Kind {
	case KindAgent:
		into.Agent = cmp.Or(into.Agent, r.label(fieldName))
		into.Name, into.ID = cmp.Or(into.Agent, subject(r.span.Name())), r.label(fieldTaskID)
	case KindTask:
		into.Name = cmp.Or(r.label(fieldTaskName), r.label(fieldName), subject(r.span.Name()))
		into.ID, into.Worker = r.label(fieldTaskID), r.label(fieldWorker)
	default:
	}
	into.Scheduled = r.label(fieldTrigger) == string(event.TriggerScheduled)
	usage := r.usage()
	if usage.Tokens().Known() {
		into.Provider, into.ResponseModel = r.label(fieldProvider), cmp.Or(r.label(fieldResponseModel), r.label(fieldModel))
	}
	var requested []uint64
	if into.State == event.StateAwaitingInput {
		requested = r.callKeys(fieldRequestedCalls)
	}
	if usage != (event.Usage{}) || len(requested) > 0 {
		into.Spending = &Spending{Usage: usage, RequestedCalls: requested}
	}
}

// resumed does not look into the JSON of a tool or a model, which is their own input.
func (r *Reader) resumed(kind Kind) bool {
	return slices.ContainsFunc(r.rules.fields[fieldResumed], func(from source) bool {
		return (from.path == "" || (kind != KindTool && kind != KindModel)) && r.holds(from)
	})
}

func (r *Reader) readTool(into *Reading) {
	into.Name = cmp.Or(r.label(fieldTool), r.label(fieldName), subject(r.span.Name()))
	into.ID, into.Worker = r.label(fieldCallID), r.label(fieldWorker)
	into.InTask = cmp.Or(r.label(fieldParentTaskID), r.label(fieldTaskID))
	if arguments, found := r.content(fieldArguments); found {
		into.ArgumentsBytes, into.Arguments = event.Known(int64(len(arguments))), hashArguments(arguments)
	}
	if result, found := r.content(fieldResult); found {
		into.ResultBytes = event.Known(int64(len(result)))
	}
}

// hashArguments is the same for JSON that differs only in its spacing or the order
// of its members. It is 0 for the mark that OpenInference leaves of hidden content.
func hashArguments(arguments string) uint64 {
	if arguments == "__REDACTED__" {
		return 0
	}
	if !gjson.Valid(arguments) {
		return xxhash.Sum64String(arguments)
	}
	return hashJSON(gjson.Parse(arguments), 0)
}

func hashJSON(value gjson.Result, depth int) uint64 {
	// Each level is scanned anew, so what is nested deeper is taken as it is written.
	const maxDepth = 4
	if value.Type != gjson.JSON || depth == maxDepth {
		return xxhash.Sum64String(value.String()) + uint64(value.Type) //nolint:gosec // A small constant.
	}
	const mixer = 0x9e3779b97f4a7c15
	sum, isObject := uint64(value.Raw[0]), value.IsObject()
	value.ForEach(func(name, member gjson.Result) bool {
		if isObject {
			sum += (xxhash.Sum64String(name.Str) | 1) * hashJSON(member, depth+1)
		} else {
			sum = sum*mixer + hashJSON(member, depth+1)
		}
		return true
	})
	return (sum ^ sum>>29) * mixer
}

// subject is a span's name without the operation that the conventions put first.
func subject(name string) string {
	for _, operation := range [...]string{"execute_tool ", "invoke_agent ", "invoke_workflow ", "invoke_node ", "task "} {
		if rest, ok := strings.CutPrefix(name, operation); ok {
			return event.Name(rest)
		}
	}
	return event.Name(name)
}

func (r *Reader) has(k key) bool { return r.values[k].present }

func (r *Reader) holds(from source) bool {
	if from.path == "" {
		return r.has(from.key)
	}
	_, found := r.textAt(from)
	return found
}

func (r *Reader) textAt(from source) (text string, found bool) {
	if !r.has(from.key) {
		return "", false
	}
	return textAt(r.values[from.key].value, from.path)
}

// text returns a field from the first attribute in which it is not empty.
func (r *Reader) text(f field) string {
	for _, from := range r.rules.fields[f] {
		if text, _ := r.textAt(from); text != "" {
			return text
		}
	}
	return ""
}

// label returns a name or an id that is safe to keep. It is copied, since a part
// of an attribute would keep all of that alive.
func (r *Reader) label(f field) string {
	for _, from := range r.rules.fields[f] {
		text, _ := r.textAt(from)
		if from.path != "" {
			text = strings.Clone(text)
		}
		if text != "" {
			return event.Name(text)
		}
	}
	return ""
}

// content returns the whole of a field, which may be empty.
func (r *Reader) content(f field) (text string, found bool) {
	for _, from := range r.rules.fields[f] {
		if from.path == "" && r.has(from.key) {
			return wholeText(r.values[from.key].value), true
		}
		if text, found := r.textAt(from); found {
			return text, true
		}
	}
	return "", false
}

// fieldAt returns the text that a rule's condition on a field compares.
func (r *Reader) fieldAt(f field, path string) (text string, found bool) {
	if f == fieldFinishReason && r.finishReason != "" {
		return r.finishReason, true
	}
	text, found = r.content(f)
	if path != "" {
		return partAt(text, path)
	}
	return text, found
}
