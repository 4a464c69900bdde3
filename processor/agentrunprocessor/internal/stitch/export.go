package stitch

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
)

// Estimates of a span's encoded size without its content, and of its attributes.
const (
	spanBytes        = 600
	noteBytes        = 250
	spanAttributes   = 16
	endingAttributes = 28
	entryAttributes  = 6
	noteAttributes   = 6
)

func (l *ledger) spanID(kind ids.Kind, localID string) [8]byte {
	return ids.Span(l.tenant, l.id, kind, localID)
}

func spanName(operation, subject string) string {
	if subject == "" {
		return operation
	}
	return operation + " " + subject
}

func contentBytes(c *event.Content) int {
	size := len(c.Arguments) + len(c.Result) + len(c.Error) + len(c.Text)
	for _, step := range c.Steps {
		size += len(step)
	}
	return size
}

// hasRoom applies only to live streams. Other callers were refused before they
// changed anything, and what deadlines bring is bounded by the state.
func (g *Engine) hasRoom(l *ledger, e *event.Event) bool {
	if !g.live {
		return true
	}
	switch level := g.outbox.Level(); {
	case e.Type == event.TypeRunFinished && l.spans > 0:
		return true // Without it the record would stay open.
	case e.EndsTurn() || e.Budget != nil:
		return level < outbox.LevelFull
	default:
		return level < outbox.LevelEndingsOnly
	}
}

// export puts the span that e finished into the outbox. It reports false if the
// span had to be dropped.
func (g *Engine) export(l *ledger, e *event.Event, name string, id, parent [8]byte) (ptrace.Span, bool) {
	e.RunID, e.Tenant, e.Trace = l.id, l.tenant, l.trace
	if !g.hasRoom(l, e) {
		l.addGap(event.GapDroppedTelemetry)
		g.drop(CauseOutboxFull)
		return ptrace.Span{}, false
	}
	l.spans++
	span := g.outbox.Add(l.origin, spanBytes+contentBytes(&e.Content))
	span.SetName(name)
	span.SetKind(ptrace.SpanKindInternal)
	span.SetTraceID(l.trace.ID)
	span.SetSpanID(id)
	span.SetParentSpanID(parent)
	end := pcommon.NewTimestampFromTime(e.Time)
	span.SetEndTimestamp(end)
	span.SetStartTimestamp(end)
	if !e.StartedAt.IsZero() {
		span.SetStartTimestamp(min(end, pcommon.NewTimestampFromTime(e.StartedAt)))
	}
	capacity := spanAttributes
	if e.EndsTurn() {
		capacity = endingAttributes
	}
	span.Attributes().EnsureCapacity(capacity)
	spanform.PutEvent(span.Attributes(), e)
	if e.State.IsError() || e.Outcome == event.OutcomeFailed {
		span.Status().SetCode(ptrace.StatusCodeError)
		span.Attributes().PutStr(spanform.KeyErrorType, cmp.Or(e.ErrorType, string(e.Reason), string(e.State), "_OTHER"))
	}
	return span, true
}

// exportOperation is export for a span that the GenAI conventions define.
func (g *Engine) exportOperation(l *ledger, e *event.Event, operation, subject string, id, parent [8]byte) (ptrace.Span, bool) {
	e.Agent, e.ConversationID = l.labels.Agent, l.labels.ConversationID
	span, ok := g.export(l, e, spanName(operation, subject), id, parent)
	if ok {
		span.Attributes().PutStr(spanform.KeyOperationName, operation)
	}
	return span, ok
}

// exportRestated exports an ending that no turn's span carries, as an instant.
func (g *Engine) exportRestated(l *ledger, e *event.Event, id, parent [8]byte) (ptrace.Span, bool) {
	span, ok := g.export(l, e, string(e.Type), id, parent)
	if ok {
		span.SetStartTimestamp(span.EndTimestamp())
	}
	return span, ok
}

// describe gives an ending the labels and gaps of its run.
func (l *ledger) describe(e *event.Event) {
	e.Labels, e.Gaps = l.labels, slices.Clip(l.gaps)
}

// addNote adds a timeline entry that has no span of its own.
func (g *Engine) addNote(span ptrace.Span, e *event.Event) {
	note := span.Events().AppendEmpty()
	note.SetName(string(e.Type))
	note.SetTimestamp(pcommon.NewTimestampFromTime(e.Time))
	note.Attributes().EnsureCapacity(noteAttributes)
	spanform.PutEvent(note.Attributes(), e)
	g.outbox.Grow(noteBytes + contentBytes(&e.Content))
}
