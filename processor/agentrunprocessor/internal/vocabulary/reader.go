package vocabulary

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
)

// Count is a number that a span may not have.
type Count struct {
	N     int64
	Known bool
}

// Reading is what a span says in our terms. It holds no content.
type Reading struct {
	Kind Kind
	// Name is that of the tool, the task or the model.
	Name string
	// ID is the producer's id for the call, the task or the model's response.
	ID string
	// InTask is the id of the task that a tool span says it belongs to.
	InTask                      string
	Agent, Worker, Conversation string
	Scheduled                   bool

	// Outcome is set for a tool, and State for all else.
	Outcome   event.Outcome
	State     event.State
	Reason    event.Reason
	ErrorType string

	// Arguments is a hash, which the trace id salts, or 0.
	Arguments uint64
	// In and Out are bytes for a tool, and tokens for all else.
	In, Out Count
}

// Reader reads spans one at a time, and allocates nothing for one that it does
// not recognise.
type Reader struct {
	set     *Set
	present keySet
	values  [maxKeys]pcommon.Value
}

// NewReader returns a Reader for one goroutine.
func (s *Set) NewReader() *Reader { return &Reader{set: s} }

// Release lets go of the spans that were read.
func (r *Reader) Release() { clear(r.values[:len(r.set.keys)]) }

// Recognise returns the kind of a span in the scope with the given name.
func (r *Reader) Recognise(scope string, span ptrace.Span) Kind {
	r.present = keySet{}
	for name, value := range span.Attributes().All() {
		if key, ok := r.set.lookup(name); ok {
			r.present.add(key)
			r.values[key] = value
		}
	}
	rules := r.set.spans
	if r.present == (keySet{}) {
		rules = r.set.bare
	} else if r.present.has(keyStitched) {
		return KindStitched
	}
	for i := range rules {
		if rules[i].matches(r, scope, span) {
			return rules[i].kind
		}
	}
	return KindNone
}

// Read tells the rest about the span that was last given to Recognise.
func (r *Reader) Read(kind Kind, scope string, span ptrace.Span, into *Reading) {
	*into = Reading{Kind: kind, Agent: r.text(fieldAgent), Conversation: r.text(fieldConversation)}
	r.readEnding(scope, span, into)
	switch kind {
	case KindTool:
		into.Name = cmp.Or(r.text(fieldTool), r.text(fieldName), subject(span.Name()))
		into.ID, into.InTask, into.Worker = r.text(fieldCallID), cmp.Or(r.text(fieldParentTaskID), r.text(fieldTaskID)), r.text(fieldWorker)
		if value, ok := r.value(fieldArguments); ok {
			arguments, salt := value.AsString(), span.TraceID()
			into.In, into.Arguments = Count{int64(len(arguments)), true}, xxhash.Sum64String(arguments)^xxhash.Sum64(salt[:])
		}
		if value, ok := r.value(fieldResult); ok {
			into.Out = Count{int64(len(value.AsString())), true}
		}
		return
	case KindModel:
		into.Name, into.ID = r.text(fieldModel), r.text(fieldResponseID)
	case KindAgent:
		into.Agent = cmp.Or(into.Agent, r.text(fieldName))
		into.Name, into.ID = cmp.Or(into.Agent, subject(span.Name())), r.text(fieldTaskID)
	case KindTask:
		into.Name = cmp.Or(r.text(fieldTaskName), r.text(fieldName), subject(span.Name()))
		into.ID, into.Worker = r.text(fieldTaskID), r.text(fieldWorker)
	default:
	}
	into.Scheduled = r.text(fieldTrigger) == string(event.TriggerScheduled)
	into.In, into.Out = r.count(fieldInputTokens), r.count(fieldOutputTokens)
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

func (r *Reader) readEnding(scope string, span ptrace.Span, into *Reading) {
	failed := span.Status().Code() == ptrace.StatusCodeError || (r.present.has(keyErrorType) && r.values[keyErrorType].Str() != "")
	outcome, state := event.OutcomeSucceeded, event.StateCompleted
	if failed {
		outcome, state = event.OutcomeFailed, event.StateFailed
		into.ErrorType = r.errorType(span)
	}
	for i := range r.set.endings {
		rule := &r.set.endings[i]
		applies := rule.config.State != "" && (!failed || rule.config.State != event.StateCompleted)
		if into.Kind == KindTool {
			applies = rule.config.Outcome != ""
		}
		if applies && rule.matches(r, scope, span) {
			outcome, state, into.Reason = rule.config.Outcome, rule.config.State, rule.config.Reason
			break
		}
	}
	if into.Kind == KindTool {
		into.Outcome, failed = outcome, outcome == event.OutcomeFailed
	} else {
		into.State, failed = state, state.IsError()
	}
	if !failed {
		into.ErrorType = ""
	}
}

// errorType also makes the type of a failed span's exception known to the rules.
func (r *Reader) errorType(span ptrace.Span) string {
	const other = "_OTHER"
	exception := pcommon.NewValueStr(other)
	if r.present.has(keyErrorType) {
		exception = r.values[keyErrorType]
	}
	for _, note := range span.Events().All() {
		if value, ok := note.Attributes().Get("exception.type"); ok {
			exception = value
		}
	}
	if !r.present.has(keyExceptionType) {
		r.present.add(keyExceptionType)
		r.values[keyExceptionType] = exception
	}
	if r.present.has(keyErrorType) {
		exception = r.values[keyErrorType]
	}
	return event.ErrorClass(cmp.Or(exception.AsString(), other))
}

func (r *Reader) value(f field) (pcommon.Value, bool) {
	for _, key := range r.set.fields[f] {
		if r.present.has(key) {
			return r.values[key], true
		}
	}
	return pcommon.Value{}, false
}

func (r *Reader) text(f field) string {
	if value, ok := r.value(f); ok {
		return event.Name(value.AsString())
	}
	return ""
}

// count takes a number however its sender typed it, and drops one that no model reports.
func (r *Reader) count(f field) Count {
	value, ok := r.value(f)
	if !ok {
		return Count{}
	}
	n := float64(value.Int())
	if value.Type() != pcommon.ValueTypeInt {
		var err error
		if n, err = strconv.ParseFloat(value.AsString(), 64); err != nil {
			return Count{}
		}
	}
	if n >= 0 && n <= 1<<40 {
		return Count{int64(n), true}
	}
	return Count{}
}
