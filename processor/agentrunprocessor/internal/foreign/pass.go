package foreign

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// take moves a span out of its batch. It must then be sent through the outbox.
func (t *trace) take(a *Arrival) heldSpan {
	held := heldSpan{span: ptrace.NewSpan(), origin: t.engine.origins.whole(a)}
	a.Span.MoveTo(held.span)
	t.nodes.Change(a.node).taken = true
	return held
}

// hold keeps a span until the trace settles.
func (t *trace) hold(a *Arrival) {
	g, held := t.engine, t.take(a)
	if g.Saving() {
		held.saved = g.settings.Writer.EncodeSpan(held.origin, held.span)
	}
	if len(t.held) == 0 {
		t.settleAt = 0 // The span gets the whole wait.
		g.holding = append(g.holding, t.entry)
	}
	t.held = append(t.held, held)
	t.settleSoon()
}

// release sends on a taken span that is not a root, under its task if it had lost that.
func (t *trace) release(held heldSpan) {
	n := t.nodes.Find(held.span.SpanID())
	if task := t.lostTask(n); task != nil {
		if n.Value.parent != (spanID{}) {
			addLink(held.span, held.span.TraceID(), n.Value.parent, "original_parent")
		}
		held.span.SetParentSpanID(task.Key)
	}
	if n.Value.isStep() {
		t.pass(t.runOf(n), n, held.span)
	}
	t.send(held)
}

// send moves a span to the outbox, and returns it there.
func (t *trace) send(held heldSpan) ptrace.Span {
	writer := t.engine.settings.Writer
	span := writer.AddForeign(held.origin)
	writer.Grow(spanform.SpanBytes + (&ptrace.ProtoMarshaler{}).SpanSize(held.span))
	held.span.MoveTo(span)
	return span
}

func addLink(span ptrace.Span, traceID [16]byte, id spanID, kind string) {
	link := span.Links().AppendEmpty()
	link.SetTraceID(traceID)
	link.SetSpanID(id)
	link.Attributes().PutStr("runstitch.link", kind)
}

// pass decides the role that a span goes out with, from the spans that have come so far.
func (t *trace) pass(r *run, n *nodeRow, span ptrace.Span) {
	v := t.nodes.Change(n)
	v.sent = role{run: r.number, joined: r.isJoined(), task: localID(t.taskAbove(n, t.rootOf(n)))}
	switch {
	case v.Kind == vocabulary.KindTool:
		outer := t.wrapper(n)
		v.sent.listed, v.sent.id, v.sent.outcome = outer == nil, localID(cmp.Or(outer, n)), t.outcomeSoFar(n)
	case v.Kind == vocabulary.KindModel:
		// A streamed run has model spans of its own, so a backend would add up the tokens
		// twice. A model call alone has no record.
		if !t.mayBeJoined(r) && !v.isInsideModelCall() && !t.wrapsModelCall(n) {
			v.sent.listed, v.sent.outcome = r.hasAgent, v.Outcome
		}
	case v.mayBeTask() && v.part != n:
		v.sent.listed, v.sent.id, v.sent.taskEnding = true, localID(n), &taskEnding{v.State, v.Reason}
	}
	v.sent.listed = v.sent.listed && !v.sent.joined
	if v.sent.listed {
		r.Spans++
	}
	t.writeRole(n, span)
}

// passRoot gives a root that does not carry its run's ending only the run's id.
func (t *trace) passRoot(r *run, root *heldSpan) {
	n := t.nodes.Find(r.root)
	t.nodes.Change(n).sent = role{run: r.number, joined: r.isJoined()}
	t.writeRole(n, root.span)
}

// outcomeSoFar is a tool span's outcome, given the spans of its call that came before it.
func (t *trace) outcomeSoFar(n *nodeRow) event.Outcome {
	outcome := n.Value.Outcome
	if inner := t.troubleUnder[n.Key]; inner != nil && sameCall(n, inner) {
		outcome = lessSuccessful(outcome, inner.Value.Outcome)
	}
	for _, waited := range t.waited {
		if waited != n && waited.Value.Kind == vocabulary.KindTool && n.Value.goesOnFrom(&waited.Value) {
			return outcomeAfter(&waited.Value, outcome)
		}
	}
	return outcome
}

// wrapsModelCall guesses whether a model span is the outer of two for one call. The
// inner one ends first, so it is among the last few that came.
func (t *trace) wrapsModelCall(n *nodeRow) bool {
	const recent = 16
	return slices.ContainsFunc(t.nodes.Rows()[max(0, n.Position()-recent):n.Position()], func(other *nodeRow) bool {
		return other.Value.parent == n.Key && other.Value.Kind == vocabulary.KindModel && other.Value.Usage.Tokens().Known()
	})
}

// writeRole writes on a span the role that it went out with, the same each time.
func (t *trace) writeRole(n *nodeRow, span ptrace.Span) {
	sent := &n.Value.sent
	if sent.run == 0 {
		return
	}
	r, step := t.runNumbered(sent.run), &t.engine.step
	n.Value.describe(sent, &step.Event, &step.ModelCall)
	step.RunID, step.Tenant = r.RunID, r.Tenant
	if sent.joined && r.isJoined() {
		step.RunID, step.Tenant = r.streamedRun.ID, r.streamedRun.Tenant
	}
	step.AddTo(span.Attributes())
}

// describe overwrites e with the node in a role, and for a model call overwrites call
// too. Unless the role is listed, e has no type.
func (v *node) describe(as *role, e *event.Event, call *event.ModelStep) {
	*e = event.Event{Time: v.end.Time(), TaskID: as.task}
	switch {
	case v.Kind == vocabulary.KindTool:
		e.CallID, e.Outcome = as.id, as.outcome
	case v.Kind == vocabulary.KindModel && as.outcome != "":
		e.Model, e.ModelStep = cmp.Or(v.ResponseModel, v.Name), call
		*call = event.ModelStep{
			Number: 1, Usage: v.Usage, Provider: v.Provider, RequestModel: v.Name,
			FirstTokenMS: v.FirstTokenMS, Outcome: as.outcome, FinishReason: v.Word,
		}
	case as.id != "":
		e.TaskID, e.ParentTaskID = as.id, as.task
	}
	if !as.listed {
		return
	}
	e.StartedAt, e.DurationMS = v.start.Time(), event.Known(v.start.Until(v.end).Milliseconds())
	e.WorkerID, e.ErrorType = v.Worker, v.ErrorType
	switch v.Kind {
	case vocabulary.KindModel:
		e.Type = event.TypeUsage
	case vocabulary.KindTool:
		e.Type, e.ToolName, e.ArgumentsBytes, e.ResultBytes = event.TypeToolFinished, v.Name, v.ArgumentsBytes, v.ResultBytes
		if as.outcome == event.OutcomeWaiting {
			e.RequestedAt, e.StartedAt, e.DurationMS = e.StartedAt, time.Time{}, event.Count{}
		}
	default:
		e.Type, e.TaskName, e.State, e.Reason = event.TypeTaskFinished, v.Name, as.ended().state, as.ended().reason
	}
}
