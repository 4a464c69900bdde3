package recordstore

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/recordstore/wire"
	"github.com/runstitch/runstitch/internal/spanform"
)

// The stored types are the format on disk, and are apart from the public JSON so
// that either can change alone. Spans and heads are written as fields.go says. Their
// JSON form is that of version 1, and of turns in flight.
//
// A field may be added at any time. To change its meaning, raise formatVersion, add a
// step like those in version1.go, and add a migration so that older collectors stay out.

// formatVersion is in each stored span and head. Version 1 had no such field.
const formatVersion = 2

// storedSpan is one value of a chunk: a span, or a saved turn in flight.
type storedSpan struct {
	Version int      `json:"v"`
	ID      uint64   `json:"span,omitzero"`
	TraceID [16]byte `json:"trace"`
	storedEvent
	Foreign bool          `json:"foreign,omitzero"`
	Totals  *storedTotals `json:"totals,omitzero"`
	Notes   []storedEvent `json:"notes,omitzero"`
	Live    *storedLive   `json:"live,omitzero"`
}

// storedEvent has those fields of an event that a record is built from.
type storedEvent struct {
	Type     event.Type     `json:"type,omitzero"`
	Seq      int64          `json:"seq,omitzero"`
	Turn     int            `json:"turn,omitzero"`
	Time     storedTime     `json:"time,omitzero"`
	Evidence event.Evidence `json:"evidence,omitzero"`
	CloseOut bool           `json:"close_out,omitzero"`
	Untimed  bool           `json:"untimed,omitzero"`
	storedLabels

	TaskID       string `json:"task_id,omitzero"`
	TaskName     string `json:"task_name,omitzero"`
	ParentTaskID string `json:"parent_task_id,omitzero"`
	WorkerID     string `json:"worker_id,omitzero"`

	CallID      string         `json:"call_id,omitzero"`
	ToolName    string         `json:"tool_name,omitzero"`
	Bookkeeping bool           `json:"bookkeeping,omitzero"`
	Outcome     event.Outcome  `json:"outcome,omitzero"`
	ApprovalID  string         `json:"approval_id,omitzero"`
	Decision    event.Decision `json:"decision,omitzero"`
	ExpiresAt   storedTime     `json:"expires_at,omitzero"`
	CheckID     string         `json:"check_id,omitzero"`

	State          event.State  `json:"state,omitzero"`
	Reason         event.Reason `json:"reason,omitzero"`
	ProducerEnding string       `json:"producer_ending,omitzero"`
	ErrorType      string       `json:"error_type,omitzero"`

	RequestedAt    storedTime  `json:"requested_at,omitzero"`
	StartedAt      storedTime  `json:"started_at,omitzero"`
	StartSeen      bool        `json:"start_seen,omitzero"`
	DurationMS     event.Count `json:"duration_ms,omitzero"`
	ArgumentsBytes event.Count `json:"arguments_bytes,omitzero"`
	ResultBytes    event.Count `json:"result_bytes,omitzero"`
	StepCount      event.Count `json:"step_count,omitzero"`

	ModelCall *storedModelCall `json:"model_call,omitzero"`
	Budget    *storedBudget    `json:"budget,omitzero"`
	Gaps      []event.Gap      `json:"gaps,omitzero"`

	Arguments storedPayload `json:"arguments,omitzero"`
	Result    storedPayload `json:"result,omitzero"`
	Error     string        `json:"error,omitzero"`
	Text      string        `json:"text,omitzero"`
	Steps     []string      `json:"steps,omitzero"`
}

func storeEvent(e *event.Event) storedEvent {
	stored := storedEvent{
		Type: e.Type, Seq: e.Seq, Turn: e.Turn, Time: storeTime(e.Time), Evidence: e.Evidence, CloseOut: e.CloseOut, Untimed: e.Untimed,
		storedLabels: storeLabels(&e.Labels),
		TaskID:       e.TaskID, TaskName: e.TaskName, ParentTaskID: e.ParentTaskID, WorkerID: e.WorkerID,
		CallID: e.CallID, ToolName: e.ToolName, Bookkeeping: e.Bookkeeping, Outcome: e.Outcome,
		ApprovalID: e.ApprovalID, Decision: e.Decision, ExpiresAt: storeTime(e.ExpiresAt), CheckID: e.CheckID,
		State: e.State, Reason: e.Reason, ProducerEnding: e.ProducerEnding, ErrorType: e.ErrorType,
		RequestedAt: storeTime(e.RequestedAt), StartedAt: storeTime(e.StartedAt), StartSeen: e.StartSeen, DurationMS: e.DurationMS,
		ArgumentsBytes: e.ArgumentsBytes, ResultBytes: e.ResultBytes, StepCount: e.StepCount, Gaps: e.Gaps,
		Arguments: storedPayload(e.Arguments), Result: storedPayload(e.Result), Error: e.Error, Text: e.Text, Steps: e.Steps,
	}
	if step := e.ModelStep; step != nil {
		stored.ModelCall = &storedModelCall{
			Number: step.Number, storedUsage: storeUsage(step.Usage), Provider: step.Provider, RequestModel: step.RequestModel,
			FirstTokenMS: step.FirstTokenMS, Outcome: step.Outcome, FinishReason: step.FinishReason, Total: step.Total,
		}
	}
	if e.Budget != nil {
		stored.Budget = new(storeBudget(*e.Budget))
	}
	return stored
}

func (s *storedEvent) restore() event.Event {
	e := event.Event{
		Type: s.Type, Seq: s.Seq, Turn: s.Turn, Time: s.Time.restore(), Evidence: s.Evidence, CloseOut: s.CloseOut, Untimed: s.Untimed,
		Labels: s.storedLabels.restore(),
		TaskID: s.TaskID, TaskName: s.TaskName, ParentTaskID: s.ParentTaskID, WorkerID: s.WorkerID,
		CallID: s.CallID, ToolName: s.ToolName, Bookkeeping: s.Bookkeeping, Outcome: s.Outcome,
		ApprovalID: s.ApprovalID, Decision: s.Decision, ExpiresAt: s.ExpiresAt.restore(), CheckID: s.CheckID,
		State: s.State, Reason: s.Reason, ProducerEnding: s.ProducerEnding, ErrorType: s.ErrorType,
		RequestedAt: s.RequestedAt.restore(), StartedAt: s.StartedAt.restore(), StartSeen: s.StartSeen, DurationMS: s.DurationMS,
		ArgumentsBytes: s.ArgumentsBytes, ResultBytes: s.ResultBytes, StepCount: s.StepCount, Gaps: s.Gaps,
		Content: event.Content{Arguments: event.Payload(s.Arguments), Result: event.Payload(s.Result), Error: s.Error, Text: s.Text, Steps: s.Steps},
	}
	if call := s.ModelCall; call != nil {
		e.ModelStep = &event.ModelStep{
			Number: call.Number, Usage: call.restore(), Provider: call.Provider, RequestModel: call.RequestModel,
			FirstTokenMS: call.FirstTokenMS, Outcome: call.Outcome, FinishReason: call.FinishReason, Total: call.Total,
		}
	}
	if s.Budget != nil {
		e.Budget = new(s.Budget.restore())
	}
	return e
}

// storeEvents reuses stored.
func storeEvents(stored []storedEvent, events []event.Event) []storedEvent {
	stored = slices.Grow(stored[:0], len(events))
	for i := range events {
		stored = append(stored, storeEvent(&events[i]))
	}
	return stored
}

func restoreEvents(stored []storedEvent) (events []event.Event) {
	events = slices.Grow(events, len(stored))
	for i := range stored {
		events = append(events, stored[i].restore())
	}
	return events
}

// spanWriter keeps its buffers from one span to the next.
type spanWriter struct {
	stored storedSpan
	totals storedTotals
}

// appendTo adds a span to a chunk that is not compressed yet.
func (w *spanWriter) appendTo(chunk []byte, s *record.Span) []byte {
	w.stored = storedSpan{
		Version: formatVersion, ID: s.ID, TraceID: s.TraceID, storedEvent: storeEvent(&s.Event), Foreign: s.Foreign, Notes: storeEvents(w.stored.Notes, s.Notes),
	}
	if t := s.Totals; t != nil {
		w.stored.Totals = &w.totals
		w.totals = storedTotals{
			DurationMS: t.DurationMS, Usage: storeUsage(t.Usage), TokensPartial: t.TokensPartial, CostPartial: t.CostPartial,
			ContextTokens: t.ContextTokens, ToolCalls: t.ToolCalls, Retries: t.Retries, Budgets: convertInto(w.totals.Budgets, t.Budgets, storeBudget),
			Summary: t.Summary, Warnings: t.Warnings, Looped: t.Looped, ClaimedAfterFailure: t.ClaimedAfterFailure, Quiet: t.Quiet,
			Spans: t.Spans, Withdrawn: t.Withdrawn, Placed: t.Placed, MergedInto: t.MergedInto,
		}
	}
	return wire.Append(chunk, &w.stored, (*storedSpan).fields)
}

func (s *storedSpan) restore() record.Span {
	span := record.Span{
		ID: s.ID, TraceID: s.TraceID, Event: s.storedEvent.restore(), Foreign: s.Foreign, Notes: restoreEvents(s.Notes), FirstFormat: s.Version < 2,
	}
	if t := s.Totals; t != nil {
		span.Totals = &spanform.Totals{
			DurationMS: t.DurationMS, Usage: t.Usage.restore(), TokensPartial: t.TokensPartial, CostPartial: t.CostPartial,
			ContextTokens: t.ContextTokens, ToolCalls: t.ToolCalls, Retries: t.Retries, Budgets: convert(t.Budgets, storedBudget.restore),
			Summary: t.Summary, Warnings: t.Warnings, Looped: t.Looped, ClaimedAfterFailure: t.ClaimedAfterFailure, Quiet: t.Quiet,
			Spans: t.Spans, Withdrawn: t.Withdrawn, Placed: t.Placed, MergedInto: t.MergedInto,
		}
	}
	return span
}

// storedTotals keeps the spelling of version 1.
type storedTotals struct {
	totalsOfVersion1
	DurationMS          event.Count    `json:"DurationMS,omitzero"`
	Usage               storedUsage    `json:"Usage,omitzero"`
	TokensPartial       bool           `json:"TokensPartial,omitzero"`
	CostPartial         bool           `json:"CostPartial,omitzero"`
	ContextTokens       event.Count    `json:"ContextTokens,omitzero"`
	ToolCalls           event.Count    `json:"ToolCalls,omitzero"`
	Retries             event.Count    `json:"Retries,omitzero"`
	Budgets             []storedBudget `json:"Budgets,omitzero"`
	Summary             string         `json:"Summary,omitzero"`
	Warnings            []string       `json:"Warnings,omitzero"`
	Looped              bool           `json:"Looped,omitzero"`
	ClaimedAfterFailure bool           `json:"ClaimedAfterFailure,omitzero"`
	Quiet               bool           `json:"Quiet,omitzero"`
	Spans               int64          `json:"Spans,omitzero"`
	Withdrawn           []string       `json:"Withdrawn,omitzero"`
	Placed              []string       `json:"Placed,omitzero"`
	MergedInto          string         `json:"MergedInto,omitzero"`
}

type storedLabels struct {
	Source         event.Source  `json:"source,omitzero"`
	Route          string        `json:"route,omitzero"`
	Dialect        string        `json:"dialect,omitzero"`
	Agent          string        `json:"agent,omitzero"`
	Model          string        `json:"model,omitzero"`
	ConversationID string        `json:"conversation_id,omitzero"`
	MessageID      string        `json:"message_id,omitzero"`
	Trigger        event.Trigger `json:"trigger,omitzero"`
	User           string        `json:"user,omitzero"`
	Tags           string        `json:"tags,omitzero"`
	CallsHidden    bool          `json:"calls_hidden,omitzero"`
}

func storeLabels(l *event.Labels) storedLabels {
	return storedLabels{
		Source: l.Source, Route: l.Route, Dialect: l.Dialect, Agent: l.Agent, Model: l.Model, ConversationID: l.ConversationID,
		MessageID: l.MessageID, Trigger: l.Trigger, User: l.User, Tags: string(l.Tags), CallsHidden: l.CallsHidden,
	}
}

func (s *storedLabels) restore() event.Labels {
	return event.Labels{
		Source: s.Source, Route: s.Route, Dialect: s.Dialect, Agent: s.Agent, Model: s.Model, ConversationID: s.ConversationID,
		MessageID: s.MessageID, Trigger: s.Trigger, User: s.User, Tags: event.Tags(s.Tags), CallsHidden: s.CallsHidden,
	}
}

type storedUsage struct {
	InputTokens      event.Count      `json:"input_tokens,omitzero"`
	CacheReadTokens  event.Count      `json:"cache_read_tokens,omitzero"`
	CacheWriteTokens event.Count      `json:"cache_write_tokens,omitzero"`
	OutputTokens     event.Count      `json:"output_tokens,omitzero"`
	ReasoningTokens  event.Count      `json:"reasoning_tokens,omitzero"`
	Nanodollars      event.Count      `json:"nanodollars,omitzero"`
	CostSource       event.CostSource `json:"cost_source,omitzero"`
}

func storeUsage(u event.Usage) storedUsage {
	return storedUsage{
		InputTokens: u.InputTokens, CacheReadTokens: u.CacheReadTokens, CacheWriteTokens: u.CacheWriteTokens,
		OutputTokens: u.OutputTokens, ReasoningTokens: u.ReasoningTokens, Nanodollars: u.Cost.Nanos(), CostSource: u.CostSource,
	}
}

func (s *storedUsage) restore() event.Usage {
	return event.Usage{
		InputTokens: s.InputTokens, CacheReadTokens: s.CacheReadTokens, CacheWriteTokens: s.CacheWriteTokens,
		OutputTokens: s.OutputTokens, ReasoningTokens: s.ReasoningTokens, Cost: event.Nanodollars(s.Nanodollars), CostSource: s.CostSource,
	}
}

type storedModelCall struct {
	Number int64 `json:"number,omitzero"`
	storedUsage
	Provider     string        `json:"provider,omitzero"`
	RequestModel string        `json:"request_model,omitzero"`
	FirstTokenMS event.Count   `json:"first_token_ms,omitzero"`
	Outcome      event.Outcome `json:"outcome,omitzero"`
	FinishReason string        `json:"finish_reason,omitzero"`
	Total        bool          `json:"total,omitzero"`
}

type storedBudget struct {
	Name        event.BudgetName   `json:"name"`
	Limit       int64              `json:"limit"`
	Consumed    event.Count        `json:"consumed,omitzero"`
	Status      event.BudgetStatus `json:"status"`
	Explanation string             `json:"explanation,omitzero"`
	Quota       *storedQuota       `json:"quota,omitzero"`
}

type storedQuota struct {
	Per      string           `json:"per"`
	Every    string           `json:"every"`
	Label    string           `json:"label,omitzero"`
	Measure  event.BudgetName `json:"measure"`
	RenewsAt storedTime       `json:"renews_at,omitzero"`
	Refusals int64            `json:"refusals,omitzero"`
}

func storeBudget(b event.Budget) storedBudget {
	stored := storedBudget{Name: b.Name, Limit: b.Limit, Consumed: b.Consumed, Status: b.Status, Explanation: b.Explanation}
	if q := b.Quota; q != (event.Quota{}) {
		stored.Quota = &storedQuota{Per: q.Per, Every: q.Every, Label: q.Label, Measure: q.Measure, RenewsAt: storeTime(q.RenewsAt), Refusals: q.Refusals}
	}
	return stored
}

func (s storedBudget) restore() event.Budget {
	b := event.Budget{Name: s.Name, Limit: s.Limit, Consumed: s.Consumed, Status: s.Status, Explanation: s.Explanation}
	if q := s.Quota; q != nil {
		b.Quota = event.Quota{Per: q.Per, Every: q.Every, Label: q.Label, Measure: q.Measure, RenewsAt: q.RenewsAt.restore(), Refusals: q.Refusals}
	}
	return b
}

// convert returns nil for an empty list.
func convert[From, To any](list []From, change func(From) To) []To {
	return convertInto(nil, list, change)
}

// convertInto reuses a list.
func convertInto[From, To any](converted []To, list []From, change func(From) To) []To {
	converted = slices.Grow(converted[:0], len(list))
	for _, item := range list {
		converted = append(converted, change(item))
	}
	return converted
}

// storedTime is Unix nanoseconds, or 0 for unknown. Version 1 wrote RFC 3339.
type storedTime int64

func storeTime(t time.Time) storedTime { return storedTime(record.TimeOf(t)) }

func (t storedTime) restore() time.Time { return record.Time(t).Time() }

func (t *storedTime) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() == '"' {
		return json.UnmarshalDecode(decoder, (*record.Time)(t))
	}
	return json.UnmarshalDecode(decoder, (*int64)(t))
}

// storedPayload is a string. Version 1 wrote an object or an array as it is.
type storedPayload string

func (p *storedPayload) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	return json.UnmarshalDecode(decoder, (*event.Payload)(p))
}
