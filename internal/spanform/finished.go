package spanform

import (
	"cmp"
	"iter"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
)

// Finished is one of the processor's spans, before it is written as one.
type Finished struct {
	// Event is what finished it.
	*event.Event
	ID, Parent [8]byte
	// Restated marks an ending that no turn's span carries.
	Restated bool
	Account
}

// Account is what an ending adds to its span. It is zero on any other.
type Account struct {
	Totals *Totals
	// Notes yields the timeline entries that have no span of their own. Each is
	// valid until the next.
	Notes iter.Seq[*event.Event]
}

// Estimates of a span's attributes, and of its encoded size without content.
const (
	finishedAttributes = 16
	noteAttributes     = 6
	budgetAttributes   = 4
	// endingAttributes are about as many as an ending has, with its Totals and no budgets.
	endingAttributes = 32

	// SpanBytes is about the size of one of our spans.
	SpanBytes = 600
	noteBytes = 250
)

// Attributes returns about how many attributes an ending with these totals has.
func (t *Totals) Attributes() int { return endingAttributes + budgetAttributes*len(t.Budgets) }

// Operation is the span's name in the GenAI conventions, if they define it.
func (f *Finished) Operation() string {
	switch {
	case f.Type == event.TypeToolFinished:
		return "execute_tool"
	case f.Type == event.TypeUsage:
		return "chat"
	case f.EndsTurn() && !f.Restated:
		return "invoke_agent"
	}
	return ""
}

func (f *Finished) name() string {
	var subject string
	kind := f.Operation()
	switch {
	case f.Type == event.TypeToolFinished:
		subject = f.ToolName
	case f.Type == event.TypeUsage:
		subject = f.Model
	case kind != "":
		subject = f.Agent
	case f.Type == event.TypeTaskFinished:
		kind, subject = "task", cmp.Or(f.TaskName, f.TaskID)
	case f.Type == event.TypeApprovalDecided:
		kind, subject = "approval", f.ToolName
	case f.Type == event.TypeCheckFinished:
		kind = "check"
	case f.Totals != nil && f.Totals.MergedInto != "":
		kind = "run.merged"
	default:
		kind = string(f.Type)
	}
	if subject == "" {
		return kind
	}
	return kind + " " + subject
}

// Put fills in an empty span, and returns about its encoded size.
func (f *Finished) Put(span ptrace.Span) (size int) {
	span.SetName(f.name())
	span.SetKind(ptrace.SpanKindInternal)
	if f.ModelStep != nil || f.EndsTurn() && !f.Restated && f.Source == event.SourceProxy {
		span.SetKind(ptrace.SpanKindClient)
	}
	span.SetTraceID(f.Trace.ID)
	span.SetSpanID(f.ID)
	span.SetParentSpanID(f.Parent)
	end := pcommon.NewTimestampFromTime(f.Time)
	span.SetEndTimestamp(end)
	span.SetStartTimestamp(end)
	if !f.StartedAt.IsZero() && !f.Restated {
		span.SetStartTimestamp(min(end, pcommon.NewTimestampFromTime(f.StartedAt)))
	}
	if f.Failed() {
		span.Status().SetCode(ptrace.StatusCodeError)
	}
	attrs := span.Attributes()
	if f.Totals != nil {
		attrs.EnsureCapacity(f.Totals.Attributes())
	} else {
		attrs.EnsureCapacity(finishedAttributes)
	}
	PutEvent(attrs, f.Event)
	if f.Credential != "" {
		attrs.Remove(keyCredential)
	}
	if operation := f.Operation(); operation != "" {
		attrs.PutStr(KeyOperationName, operation)
	} else if f.Model != "" {
		// Backends take a span with a model and no operation for a model call.
		attrs.Remove(keyModel)
		attrs.PutStr(keyRunModel, f.Model)
	}
	return SpanBytes + f.Size() + f.Account.Put(span)
}

// Put adds to a span, and returns about the encoded size of the notes.
func (a Account) Put(span ptrace.Span) (size int) {
	if a.Totals == nil {
		return 0
	}
	putTotals(span.Attributes(), a.Totals)
	if a.Notes != nil {
		size = putNotes(span.Events(), a.Notes)
	}
	return size
}

func putNotes(events ptrace.SpanEventSlice, notes iter.Seq[*event.Event]) (size int) {
	for e := range notes {
		note := events.AppendEmpty()
		note.SetName(string(e.Type))
		note.SetTimestamp(pcommon.NewTimestampFromTime(e.Time))
		note.Attributes().EnsureCapacity(noteAttributes)
		PutEvent(note.Attributes(), e)
		size += noteBytes + e.Size()
	}
	return size
}
