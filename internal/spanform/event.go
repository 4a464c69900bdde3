package spanform

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
)

type ev = event.Event

func isTask(e *ev) bool    { return e.Type == event.TypeTaskFinished }
func isNotTask(e *ev) bool { return !isTask(e) }

var idFields = []field[ev]{
	text(KeyEventType, func(e *ev) *event.Type { return &e.Type }),
	text(KeyRunID, func(e *ev) *string { return &e.RunID }),
	text(KeyTenant, func(e *ev) *string { return &e.Tenant }),
}

var runFields = []field[ev]{
	number("runstitch.event.seq", func(e *ev) *int64 { return &e.Seq }),
	number("runstitch.run.turn", func(e *ev) *int { return &e.Turn }),
	text("runstitch.evidence", func(e *ev) *event.Evidence { return &e.Evidence }),
	flag("runstitch.event.close_out", func(e *ev) *bool { return &e.CloseOut }),
	flag("runstitch.untimed", func(e *ev) *bool { return &e.Untimed }),
	flag("runstitch.event.unaccepted", func(e *ev) *bool { return &e.Unaccepted }),

	text("runstitch.run.source", func(e *ev) *event.Source { return &e.Source }),
	text("runstitch.run.route", func(e *ev) *string { return &e.Route }),
	text("runstitch.run.dialect", func(e *ev) *string { return &e.Dialect }),
	text(keyAgent, func(e *ev) *string { return &e.Agent }),
	text(keyModel, func(e *ev) *string { return &e.Model }),
	only(func(*ev) bool { return false }, text(keyRunModel, func(e *ev) *string { return &e.Model })), // Finished.Put writes it.
	text(keyConversation, func(e *ev) *string { return &e.ConversationID }),
	text("runstitch.message.id", func(e *ev) *string { return &e.MessageID }),
	text("runstitch.run.trigger", func(e *ev) *event.Trigger { return &e.Trigger }),
	text(keyUser, func(e *ev) *string { return &e.User }),
	text("runstitch.run.tags", func(e *ev) *event.Tags { return &e.Tags }),
	text(keyCredential, func(e *ev) *string { return &e.Credential }),
	text("runstitch.run.requested_budget", func(e *ev) *string { return &e.RequestedBudget }),
	flag("runstitch.run.calls_hidden", func(e *ev) *bool { return &e.CallsHidden }),
	flag("runstitch.run.model_api", func(e *ev) *bool { return &e.ModelAPI }),
	flag("runstitch.run.continuable", func(e *ev) *bool { return &e.Continuable }),
	text("runstitch.run.route_trigger", func(e *ev) *event.Trigger { return &e.RouteTrigger }),
}

const (
	keyWorker         = "runstitch.worker.id"
	keyArgumentsBytes = "runstitch.call.arguments_bytes"
	keyResultBytes    = "runstitch.call.result_bytes"
	keyRequestedAt    = "runstitch.call.requested_at"
)

var workFields = []field[ev]{
	text(KeyTaskID, func(e *ev) *string { return &e.TaskID }),
	text("runstitch.task.name", func(e *ev) *string { return &e.TaskName }),
	text("runstitch.task.parent_id", func(e *ev) *string { return &e.ParentTaskID }),
	text(keyWorker, func(e *ev) *string { return &e.WorkerID }),

	text(KeyCallID, func(e *ev) *string { return &e.CallID }),
	// Backends take any span with gen_ai.tool.name for a tool call.
	only(func(e *ev) bool { return e.Type == event.TypeToolFinished }, text(KeyToolName, func(e *ev) *string { return &e.ToolName })),
	only(func(e *ev) bool { return e.Type != event.TypeToolFinished }, text("runstitch.tool.name", func(e *ev) *string { return &e.ToolName })),
	text(KeyToolCallID, func(e *ev) *string { return &e.ProviderCallID }),
	flag("runstitch.call.bookkeeping", func(e *ev) *bool { return &e.Bookkeeping }),
	text("runstitch.call.arguments_hash", func(e *ev) *string { return &e.ArgumentsHash }),
	only(func(e *ev) bool { return e.CheckID == "" }, text(KeyCallOutcome, func(e *ev) *event.Outcome { return &e.Outcome })),
	optional(keyArgumentsBytes, func(e *ev) *event.Count { return &e.ArgumentsBytes }),
	optional(keyResultBytes, func(e *ev) *event.Count { return &e.ResultBytes }),
	flag("runstitch.call.start_seen", func(e *ev) *bool { return &e.StartSeen }),
	instant(keyRequestedAt, func(e *ev) *time.Time { return &e.RequestedAt }),
}

var decisionFields = []field[ev]{
	text("runstitch.approval.id", func(e *ev) *string { return &e.ApprovalID }),
	text("runstitch.approval.decision", func(e *ev) *event.Decision { return &e.Decision }),
	instant("runstitch.approval.expires_at", func(e *ev) *time.Time { return &e.ExpiresAt }),

	text("runstitch.check.id", func(e *ev) *string { return &e.CheckID }),
	only(func(e *ev) bool { return e.CheckID != "" }, text("runstitch.check.outcome", func(e *ev) *event.Outcome { return &e.Outcome })),
}

var endingFields = []field[ev]{
	only(isNotTask, text(KeyRunState, func(e *ev) *event.State { return &e.State })),
	only(isNotTask, text(KeyRunReason, func(e *ev) *event.Reason { return &e.Reason })),
	only(isTask, text("runstitch.task.state", func(e *ev) *event.State { return &e.State })),
	only(isTask, text("runstitch.task.reason", func(e *ev) *event.Reason { return &e.Reason })),
	text("runstitch.producer_ending", func(e *ev) *string { return &e.ProducerEnding }),
	text(KeyErrorType, func(e *ev) *string { return &e.ErrorType }),
}

var detailFields = []field[ev]{
	instant("runstitch.started_at", func(e *ev) *time.Time { return &e.StartedAt }),
	optional("runstitch.duration_ms", func(e *ev) *event.Count { return &e.DurationMS }),
	optional("runstitch.plan.step_count", func(e *ev) *event.Count { return &e.StepCount }),

	optional("runstitch.spend.context_tokens", func(e *ev) *event.Count { return &e.ContextTokens }),
	flag("runstitch.spend.lower_bound", func(e *ev) *bool { return &e.LowerBound }),
	flag("runstitch.spend.closing", func(e *ev) *bool { return &e.Closing }),

	texts("runstitch.run.gaps", func(e *ev) *[]event.Gap { return &e.Gaps }),
	flag("runstitch.event.may_hide_call", func(e *ev) *bool { return &e.MayHideCall }),

	text(keyArguments, func(e *ev) *event.Payload { return &e.Arguments }),
	text(keyResult, func(e *ev) *event.Payload { return &e.Result }),
	text(keyErrorText, func(e *ev) *string { return &e.Error }),
	text(keyText, func(e *ev) *string { return &e.Text }),
	texts(keySteps, func(e *ev) *[]string { return &e.Steps }),
}

var eventTable = newTable(slices.Concat(idFields, runFields, workFields, decisionFields, endingFields, detailFields)...)

var spendTable = newTable(usageFields("runstitch.spend.", func(u *event.Usage) *event.Usage { return u })...)

// PutEvent writes all of an event but its Time and Trace, which are the span's.
func PutEvent(attrs pcommon.Map, e *event.Event) {
	eventTable.put(attrs, e)
	if e.Usage != (event.Usage{}) {
		spendTable.put(attrs, &e.Usage)
	}
	if e.ModelStep != nil {
		putModelStep(attrs, e)
	}
	if e.Budget != nil {
		attrs.PutStr(keyBudgetName, string(e.Budget.Name))
		putBudget(attrs, e.Budget)
	}
}

// ReadEvent overwrites e with what PutEvent wrote. It reports whether the
// attributes held an event.
func ReadEvent(attrs pcommon.Map, at pcommon.Timestamp, e *event.Event) bool {
	*e = event.Event{Time: at.AsTime()}
	eventTable.read(attrs, e)
	switch e.Type {
	case event.TypeUsage:
		spendTable.read(attrs, &e.Usage)
		readModelStep(attrs, e)
	case event.TypeBudgetApproaching, event.TypeBudgetExhausted:
		if name, ok := attrs.Get(keyBudgetName); ok {
			e.Budget = readBudget(attrs, event.BudgetName(name.Str()))
		}
	default:
	}
	return e.Type != "" && e.RunID != ""
}

// AppendScope adds a place for the spans of an agent, which may have no name.
func AppendScope(traces ptrace.Traces, agent, scope string) ptrace.SpanSlice {
	resource := traces.ResourceSpans().AppendEmpty()
	NameService(resource.Resource(), agent)
	spans := resource.ScopeSpans().AppendEmpty()
	spans.Scope().SetName(scope)
	return spans.Spans()
}

// NameService makes an agent, or with no name Runstitch, the service of a resource.
func NameService(resource pcommon.Resource, agent string) {
	resource.Attributes().PutStr("service.name", cmp.Or(agent, "runstitch"))
}

// PutEventSpan makes span the instant span of a raw event.
func PutEventSpan(span ptrace.Span, e *event.Event) {
	span.SetName(string(e.Type))
	span.SetTraceID(e.Trace.ID)
	span.SetParentSpanID(e.Trace.Parent)
	span.SetSpanID(ids.Span(e.Tenant, e.RunID, ids.KindEvent, strconv.Itoa(e.Turn)+string(e.Type)+strconv.FormatInt(e.Seq, 10)))
	span.SetStartTimestamp(pcommon.NewTimestampFromTime(e.Time))
	span.SetEndTimestamp(span.StartTimestamp())
	span.Attributes().EnsureCapacity(usualAttributes(e))
	PutEvent(span.Attributes(), e)
}

func usualAttributes(e *event.Event) int {
	if e.Type == event.TypeToolFinished || e.Source != "" {
		return 16
	}
	return 9
}

// ReadSpan reads a raw event's span, or the event that finished a span.
func ReadSpan(span ptrace.Span, e *event.Event) bool {
	ok := ReadEvent(span.Attributes(), span.EndTimestamp(), e)
	e.Trace = event.Trace{ID: span.TraceID(), Parent: span.ParentSpanID()}
	return ok
}
