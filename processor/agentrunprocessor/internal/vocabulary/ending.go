package vocabulary

import (
	"cmp"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/finish"
)

// otherError is the conventions' error type for an error that names none.
const otherError = "_OTHER"

func (r *Reader) failed() bool {
	return r.span.Status().Code() == ptrace.StatusCodeError || (r.has(keyErrorType) && r.values[keyErrorType].value.Str() != "")
}

// readEnding takes the ending from the first rule that matches, or else from the
// finish reason or the status.
func (r *Reader) readEnding(into *Reading) {
	byStatus, failed := Ending{Outcome: event.OutcomeSucceeded, State: event.StateCompleted}, r.failed()
	if failed {
		byStatus = Ending{Outcome: event.OutcomeFailed, State: event.StateFailed, ErrorType: r.errorType()}
	}
	into.Ending = byStatus.fitTo(into.Kind)
	if into.Kind != KindTool {
		if reason := lastOfList(r.text(fieldFinishReason)); reason != "" {
			r.finishReason, byStatus.Word = finish.PlainWord(reason), safeWord(reason)
			into.Ending = byFinishReason(finish.Of(reason), byStatus).fitTo(into.Kind)
		} else if into.Kind == KindModel && !failed && r.usedAllOutputTokens() {
			into.Ending = byFinishReason(finish.OutputLimit, byStatus)
		}
	}
	for _, rule := range r.rules.endings[into.Kind] {
		if !rule.matches(r) || (failed && into.Kind != KindTool && rule.yieldsToError()) {
			continue
		}
		ending := r.endingBy(rule, into.Kind, byStatus)
		if rule.childID == 0 {
			into.Ending = ending
			break
		}
		into.ChildRules = append(into.ChildRules, ChildRule{rule.childID, ending})
	}
	for _, child := range r.rules.children {
		if child.matches(r) {
			into.ParentRules = append(into.ParentRules, child.id)
		}
	}
}

// usedAllOutputTokens shows a cut answer in a model span that has no finish reason.
func (r *Reader) usedAllOutputTokens() bool {
	allowed := r.count(fieldMaxTokens).Int()
	return allowed > 0 && r.count(fieldOutputTokens).Int() == allowed
}

func byFinishReason(meaning finish.Meaning, byStatus Ending) Ending {
	ending := byStatus
	ending.State, ending.Reason = meaning.Ending()
	if meaning == finish.ToolCalls {
		ending.State, ending.Reason = event.StateCompleted, event.ReasonStoppedAfterTools
	}
	if byStatus.State == event.StateFailed && yieldsToError(ending.State, ending.Reason) {
		return byStatus
	}
	ending.Outcome, ending.Explicit = OutcomeOfModelCall(ending.State, byStatus.Outcome), true
	return ending
}

// yieldsToError reports whether a span's error says more than this ending.
func yieldsToError(state event.State, reason event.Reason) bool {
	return state == event.StateCompleted || reason == event.ReasonUnknownEnding
}

func (rule *endingRule) yieldsToError() bool {
	return yieldsToError(rule.config.State, rule.config.Reason) && !rule.looksAtError()
}

func (r *Reader) endingBy(rule *endingRule, kind Kind, byStatus Ending) Ending {
	config := &rule.config
	ending := Ending{
		Outcome: config.Outcome, State: config.State, Reason: config.Reason,
		ErrorType: byStatus.ErrorType, Word: byStatus.Word, Explicit: true, ToolDecides: config.ToolDecides,
	}
	if rule.word != nil {
		word, _ := r.textAt(*rule.word)
		ending.Word = safeWord(word)
	}
	// A rule's outcome is meant for tools, unless the rule is about models alone.
	if kind == KindModel && (rule.kind != KindModel || config.Outcome == "") {
		ending.Outcome = OutcomeOfModelCall(config.State, byStatus.Outcome)
	}
	return ending.fitTo(kind)
}

// OutcomeOfModelCall returns the outcome of a model span in a state. Where the state
// does not tell, it is that of the span's status.
func OutcomeOfModelCall(state event.State, byStatus event.Outcome) event.Outcome {
	switch state {
	case event.StateFailed:
		return event.OutcomeFailed
	case event.StateCancelled, event.StateInterrupted:
		return event.OutcomeUnknown
	default:
		return byStatus
	}
}

// fitTo leaves out what a kind of span cannot have.
func (e Ending) fitTo(kind Kind) Ending {
	switch kind {
	case KindTool:
		e.State = ""
	case KindModel:
	default:
		e.Outcome = ""
	}
	if e.Outcome != event.OutcomeFailed && !e.State.IsError() {
		e.ErrorType = ""
	}
	return e
}

// errorType returns the class of a failed span's error. It also lets the rules see
// the type of the span's last exception as the attribute exception.type.
func (r *Reader) errorType() string {
	stated, _ := r.textAt(source{key: keyErrorType})
	thrown := cmp.Or(stated, otherError)
	for _, spanEvent := range r.span.Events().All() {
		if value, ok := spanEvent.Attributes().Get(exceptionType); ok {
			thrown = value.AsString()
		}
	}
	if !r.has(keyExceptionType) {
		r.put(keyExceptionType, pcommon.NewValueStr(thrown))
	}
	return event.ErrorClass(cmp.Or(stated, thrown, otherError))
}

// lastOfList reads a list that a producer wrote as JSON text.
func lastOfList(text string) string {
	if strings.HasPrefix(text, "[") {
		text, _ = partAt(text, "@reverse.0")
	}
	return text
}

// safeWord keeps a word, but not a sentence, which may be content.
func safeWord(word string) string { return strings.Clone(event.ErrorClass(word)) }
