package record

import (
	"encoding/binary"
	"iter"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/spanform"
)

// Span is what a record needs of one finished span.
type Span struct {
	ID      uint64
	TraceID [16]byte
	// Event is the event that finished the span.
	event.Event
	// Foreign marks another producer's span, which the run's ending may amend.
	Foreign bool
	// Totals is set on a turn's span and on an ending.
	Totals *spanform.Totals
	// Notes are the span's events.
	Notes []event.Event
	// FirstFormat marks a span that was stored in version 1, which had no model calls.
	FirstFormat bool
}

// Spans yields the finished spans of runs, and skips all others. The Span is
// valid until the next one. What other producers wrote passes the policy here;
// the content of our own spans passed it in the receiver.
func Spans(traces ptrace.Traces, policy content.Policy) iter.Seq2[Key, *Span] {
	return func(yield func(Key, *Span) bool) {
		var read Span
		for _, resource := range traces.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				name := scope.Scope().Name()
				if name == spanform.EventScope {
					continue
				}
				for _, span := range scope.Spans().All() {
					if !read.from(span) {
						continue
					}
					read.Foreign = name != spanform.RunScope
					if read.Foreign {
						read.sanitize(span, policy)
					}
					if !yield(read.Key(), &read) {
						return
					}
				}
			}
		}
	}
}

// Key names the span's run.
func (s *Span) Key() Key { return Key{Tenant: event.Name(s.Tenant), ID: event.Name(s.RunID)} }

// Take makes s what Spans would yield for a span that the processor has not
// written yet.
func (s *Span) Take(finished *spanform.Finished) {
	s.ID, s.TraceID, s.Totals, s.Notes = binary.BigEndian.Uint64(finished.ID[:]), finished.Trace.ID, finished.Totals, s.Notes[:0]
	s.Event = *finished.Event
	if finished.Notes != nil {
		s.takeNotes(finished.Notes)
	}
}

func (s *Span) takeNotes(notes iter.Seq[*event.Event]) {
	for e := range notes {
		s.Notes = append(s.Notes, *e)
	}
}

func (s *Span) from(span ptrace.Span) bool {
	if _, ours := span.Attributes().Get(spanform.KeyRunID); !ours || !spanform.ReadEvent(span.Attributes(), span.EndTimestamp(), &s.Event) {
		return false
	}
	id := span.SpanID()
	s.ID, s.TraceID, s.Totals, s.Notes = binary.BigEndian.Uint64(id[:]), span.TraceID(), nil, s.Notes[:0]
	if s.EndsTurn() {
		s.Totals = new(spanform.ReadTotals(span.Attributes()))
	}
	if s.StartedAt.IsZero() && span.StartTimestamp() != 0 && span.StartTimestamp() < span.EndTimestamp() && s.Type != event.TypeToolFinished {
		s.StartedAt = span.StartTimestamp().AsTime()
	}
	for _, spanEvent := range span.Events().All() {
		s.Notes = append(s.Notes, event.Event{})
		note := &s.Notes[len(s.Notes)-1]
		spanform.ReadEvent(spanEvent.Attributes(), spanEvent.Timestamp(), note)
		if note.Type == "" {
			s.Notes = s.Notes[:len(s.Notes)-1]
		}
	}
	return true
}

// sanitize treats another producer's span as the receiver treats a stream: it
// applies the content policy and bounds the names. It also takes the span's times.
func (s *Span) sanitize(span ptrace.Span, policy content.Policy) {
	if s.Error == "" && span.Status().Code() == ptrace.StatusCodeError {
		s.Error = span.Status().Message()
	}
	s.StartSeen = true // The producer timed the span itself.
	if start, end := span.StartTimestamp(), span.EndTimestamp(); !s.EndsTurn() && !s.DurationMS.Known() && s.Outcome != event.OutcomeWaiting {
		if start == 0 || start > end {
			start = end
		}
		s.StartedAt, s.DurationMS = start.AsTime(), event.Known(end.AsTime().Sub(start.AsTime()).Milliseconds())
	}
	sanitizeEvent(&s.Event, policy)
	for i := range s.Notes {
		sanitizeEvent(&s.Notes[i], policy)
	}
}

func sanitizeEvent(e *event.Event, policy content.Policy) {
	policy.Apply(&e.Content)
	names := []*string{
		&e.Agent, &e.Model, &e.ConversationID, &e.MessageID, &e.User, &e.TaskID, &e.TaskName,
		&e.ParentTaskID, &e.WorkerID, &e.CallID, &e.ToolName, &e.ApprovalID, &e.ProducerEnding,
	}
	if step := e.ModelStep; step != nil {
		names = append(names, &step.Provider, &step.RequestModel, &step.FinishReason)
	}
	for _, name := range names {
		*name = event.Name(*name)
	}
	e.ErrorType = event.ErrorClass(e.ErrorType)
}
