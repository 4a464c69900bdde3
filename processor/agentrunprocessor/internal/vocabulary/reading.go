package vocabulary

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
)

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

var kindNames = map[string]Kind{"agent": KindAgent, "task": KindTask, "tool": KindTool, "model": KindModel, "group": KindGroup}

// Reading is what a span says in our terms. It holds no content. A trace keeps one for
// each span, so the parts that spans share, or that most lack, stand apart. None is nil.
type Reading struct {
	Kind Kind
	*Traits
	*Caller
	*Spending
	// ID is the producer's id for the call, the task or the model's response.
	ID string

	// Arguments is a hash of a tool's arguments, or 0.
	Arguments                   uint64
	ArgumentsBytes, ResultBytes event.Count
}

// Caller is on whose behalf a span was made. Readings share it, so it is never changed.
type Caller struct{ Conversation, User string }

// Spending is what a span tells of a model's work. Only that of a model span may be changed.
type Spending struct {
	// Usage is a model call's own. On an agent or a task it is a total.
	Usage        event.Usage
	FirstTokenMS event.Count
	// RequestedCalls has the CallKey of each call that a model asked for, or that a
	// waiting agent names.
	RequestedCalls []uint64
	// RefusedCalls is room for what Reader.RefusedCalls returns.
	RefusedCalls []uint64
}

// NoCaller and NoSpending are shared by all spans that tell of none.
var (
	NoCaller   = new(Caller)
	NoSpending = new(Spending)
)

var (
	plainCompleted = Traits{Ending: Ending{State: event.StateCompleted}}
	plainFailed    = Traits{Ending: Ending{State: event.StateFailed}}
)

// ReadPlain returns the Reading of a span that no vocabulary knows.
func ReadPlain(span ptrace.Span) Reading {
	if span.Status().Code() == ptrace.StatusCodeError {
		return NewReading(KindNone, &plainFailed)
	}
	return NewReading(KindNone, &plainCompleted)
}

// NewReading returns a Reading with no caller and no spending so far.
func NewReading(kind Kind, traits *Traits) Reading {
	reading := Reading{Kind: kind, Traits: traits, Caller: NoCaller, Spending: NoSpending}
	if kind == KindModel {
		reading.Spending = new(Spending)
	}
	return reading
}

// Ending is how a span ended.
type Ending struct {
	// Outcome is set for a tool and a model, and State for all but a tool.
	Outcome   event.Outcome
	State     event.State
	Reason    event.Reason
	ErrorType string
	// Word is the producer's own word for it, such as a finish reason.
	Word string
	// Explicit says that a rule found the ending. Otherwise only the status tells of it.
	Explicit bool
	// ToolDecides is EndingConfig.ToolDecides.
	ToolDecides bool
}

// ChildRule is an ending that holds if the span has a certain child. A child
// arrives apart from its parent, so this is settled later.
type ChildRule struct {
	// ID is a hash of the condition on the child, so it keeps its meaning in saved
	// state when the vocabularies change.
	ID uint64
	Ending
}

// ApplyChild takes in the ParentRules of one of the span's children. The result
// is the same in whatever order the children come.
func (r *Reading) ApplyChild(met []uint64) {
	for i, rule := range r.ChildRules {
		if slices.Contains(met, rule.ID) {
			changed := *r.Traits
			changed.Ending, changed.ChildRules = rule.Ending, r.ChildRules[:i]
			r.Traits = &changed
			return
		}
	}
}
