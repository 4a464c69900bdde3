package agui

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// wireEvent has the fields of all the events that are decoded.
type wireEvent struct {
	ThreadID string `json:"threadId"`
	RunID    string `json:"runId"`

	StepName       string `json:"stepName"`
	Subagent       string `json:"subagentRunId"`
	ParentSubagent string `json:"parentSubagentRunId"`
	Name           string `json:"name"`
	Description    string `json:"description"`

	CallID   string         `json:"toolCallId"`
	ToolName string         `json:"toolCallName"`
	Delta    string         `json:"delta"`
	Content  jsontext.Value `json:"content"`

	Message string         `json:"message"`
	Code    jsontext.Value `json:"code"`
	Outcome outcome        `json:"outcome"`
	Usage   []modelUsage   `json:"usage"`
}

// lane is the main agent or one subagent. The events of lanes interleave.
type lane struct {
	task  *turn.Task
	steps []*turn.Task
	// chunked is the call that a chunk without an id continues.
	chunked *turn.Call
}

// innermost returns the task that a new call belongs to.
func (l *lane) innermost() *turn.Task {
	if len(l.steps) > 0 {
		return l.steps[len(l.steps)-1]
	}
	return l.task
}

type decoder struct {
	t *turn.Turn
	// frontend has the names of the tools that the client runs.
	frontend map[string]bool
	lanes    map[string]*lane
	// owners has the open calls that this turn announced.
	owners   map[*turn.Call]*lane
	drafts   dialect.Drafts
	chunking int
	runID    string
}

var handlers = map[string]func(*decoder, *lane, *wireEvent){
	"STEP_STARTED": (*decoder).stepStarted, "STEP_FINISHED": (*decoder).stepFinished,
	"SUBAGENT_STARTED": (*decoder).subagentStarted, "SUBAGENT_FINISHED": (*decoder).subagentFinished, "SUBAGENT_ERROR": (*decoder).subagentError,
	"TOOL_CALL_START": (*decoder).callStart, "TOOL_CALL_END": (*decoder).callEnd,
	"TOOL_CALL_CHUNK": (*decoder).callChunk, "TOOL_CALL_RESULT": (*decoder).callResult,
	"RUN_FINISHED": (*decoder).runFinished, "RUN_ERROR": (*decoder).runError,
}

func (d *decoder) Decode(f *frame.Frame) error {
	kind := dialect.TypeOf(f.Data)
	switch kind {
	case "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK":
		if d.chunking > 0 {
			d.endChunks(d.lanes[dialect.Peek(f.Data, "subagentRunId").Str])
		}
		dialect.TextAt(d.t, f.Data, "delta")
	case "TOOL_CALL_ARGS":
		d.drafts.Add(d.t.Call(dialect.Peek(f.Data, "toolCallId").Str), dialect.Peek(f.Data, "delta").Str)
	case "RUN_STARTED":
		return d.runStarted(f.Data)
	case "MESSAGES_SNAPSHOT":
		// Some frameworks show a result nowhere else.
		if d.t.NewestCall(nil) != nil {
			d.takeResults((&dialect.Request{Body: dialect.View(f.Data)}).Tail("messages"), event.OutcomeReturned)
		}
	case "TEXT_MESSAGE_START", "TEXT_MESSAGE_END", "STATE_SNAPSHOT", "STATE_DELTA", "ACTIVITY_SNAPSHOT", "ACTIVITY_DELTA", "RAW", "CUSTOM":
	case "":
		return dialect.ErrUntyped
	default:
		return d.handle(kind, f.Data)
	}
	return nil
}

func (d *decoder) handle(kind string, data []byte) error {
	handler := handlers[kind]
	if handler == nil {
		if !strings.HasPrefix(kind, "REASONING_") && !strings.HasPrefix(kind, "THINKING_") {
			d.t.Ignore(strings.Clone(kind))
		}
		return nil
	}
	var e wireEvent
	if err := dialect.Unmarshal(data, &e); err != nil {
		return err
	}
	l := d.lane(e.Subagent)
	if kind != "TOOL_CALL_CHUNK" {
		d.endChunks(l)
	}
	handler(d, l, &e)
	return nil
}

func (d *decoder) lane(subagent string) *lane {
	l := d.lanes[subagent]
	if l == nil {
		l = &lane{}
		if subagent != "" {
			l.task = d.t.Task(subagent)
		}
		if len(d.lanes) < turn.MaxRemembered {
			d.lanes[subagent] = l
		}
	}
	return l
}

func (d *decoder) runStarted(data []byte) error {
	var e wireEvent
	if err := dialect.Unmarshal(data, &e); err != nil {
		return err
	}
	if d.runID != "" && e.RunID != d.runID {
		return dialect.ErrNextRun
	}
	d.runID = e.RunID
	d.t.Describe(event.Labels{ConversationID: e.ThreadID})
	d.t.Begin()
	return nil
}

func (d *decoder) stepStarted(l *lane, e *wireEvent) {
	spec := turn.TaskSpec{ID: e.StepName, Name: e.StepName, Parent: l.task}
	if l.task != nil {
		spec.Worker = l.task.Worker
	}
	if step := d.t.StartTask(spec); len(l.steps) < turn.MaxRemembered {
		l.steps = append(l.steps, step)
	}
}

func (d *decoder) stepFinished(l *lane, e *wireEvent) {
	name := event.Name(e.StepName)
	for i, step := range slices.Backward(l.steps) {
		if step.ProviderID == name {
			l.steps = slices.Delete(l.steps, i, i+1)
			d.t.FinishTask(step, turn.TaskEnd{State: event.StateCompleted})
			return
		}
	}
}

func (d *decoder) subagentStarted(l *lane, e *wireEvent) {
	if !l.task.Open() { // An open one was suspended in the turn before.
		l.task = d.t.StartTask(turn.TaskSpec{ID: e.Subagent, Worker: e.Name, Description: e.Description, Parent: d.lane(e.ParentSubagent).task})
	}
}

func (d *decoder) subagentFinished(l *lane, e *wireEvent) {
	if e.Outcome.Type != "suspended" {
		d.t.FinishTask(l.task, turn.TaskEnd{State: event.StateCompleted})
	}
}

func (d *decoder) subagentError(l *lane, e *wireEvent) {
	for _, c := range d.t.OpenCalls() {
		if d.owners[c] == l {
			d.giveUp(c)
		}
	}
	for _, step := range slices.Backward(l.steps) {
		d.t.FinishTask(step, turn.TaskEnd{State: event.StateInterrupted})
	}
	l.steps = nil
	d.t.FinishTask(l.task, turn.TaskEnd{State: event.StateFailed, Error: e.Message})
}

func (d *decoder) callStart(l *lane, e *wireEvent) { d.call(l, e) }

// call returns the open call with the event's id, or announces one. A resumed
// run may start again the call that it was interrupted for.
func (d *decoder) call(l *lane, e *wireEvent) *turn.Call {
	c := d.t.Call(e.CallID)
	if !c.Open() {
		c = d.t.Request(turn.CallSpec{ID: e.CallID, Name: e.ToolName, Task: l.innermost(), Partial: true, Client: d.frontend[e.ToolName]})
	}
	if len(d.owners) < turn.MaxRemembered {
		d.owners[c] = l
	}
	return c
}

func (d *decoder) callEnd(_ *lane, e *wireEvent) { d.drafts.Complete(d.t, d.t.Call(e.CallID)) }

func (d *decoder) callChunk(l *lane, e *wireEvent) {
	if e.CallID != "" && (l.chunked == nil || l.chunked.ProviderID != event.Name(e.CallID)) {
		d.endChunks(l)
		l.chunked = d.call(l, e)
		d.chunking++
	}
	d.drafts.Add(l.chunked, e.Delta)
}

// endChunks completes a chunked call, which has no end event of its own.
func (d *decoder) endChunks(l *lane) {
	if l != nil && l.chunked != nil {
		d.drafts.Complete(d.t, l.chunked)
		l.chunked = nil
		d.chunking--
	}
}

func (d *decoder) callResult(_ *lane, e *wireEvent) {
	c := d.t.Call(e.CallID)
	if c == nil {
		dialect.MissedEarlierTurn(d.t)
	}
	d.finish(c, turn.Result{Outcome: event.OutcomeReturned, Output: dialect.Output(e.Content)})
}

func (d *decoder) finish(c *turn.Call, result turn.Result) {
	d.drafts.Complete(d.t, c)
	d.t.Finish(c, result)
	delete(d.owners, c)
}

// giveUp ends a call whose result will not come.
func (d *decoder) giveUp(c *turn.Call) {
	outcome := event.OutcomeUnknown
	if !c.Ready() {
		outcome = event.OutcomeNotRun
	}
	d.t.Finish(c, turn.Result{Outcome: outcome})
	delete(d.owners, c)
}
