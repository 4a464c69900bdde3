package langgraph

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

const modesHint = "A LangGraph stream showed no nodes. Add `tasks` and `tools` to its stream modes to get nodes, and each tool's own start and end."

type wireError struct {
	Name    string `json:"error"`
	Message string `json:"message"`
}

type decoder struct {
	t                   *turn.Turn
	path, thread, runID string

	// running has the tasks that this turn started and has not ended, by namespace.
	running map[string][]*turn.Task
	// entered has the namespaces whose state, all of it history, was seen.
	entered map[string]bool
	// failures wait for the tool message that has their text.
	failures map[*turn.Call]turn.Result
	messages messages

	worked, sawTasks, showsCalls, interrupted bool
}

func newDecoder(t *turn.Turn, r *dialect.Request) dialect.Decoder {
	d := &decoder{
		t: t, path: r.Path, thread: threadOf(r),
		running: map[string][]*turn.Task{}, entered: map[string]bool{}, failures: map[*turn.Call]turn.Result{},
	}
	t.Describe(event.Labels{ConversationID: d.thread})
	t.AddKey(resumeKey)
	if resume := r.Get("command").Get("resume"); resume.Exists() {
		dialect.MissedEarlierTurn(t)
		d.answer(resume)
	}
	return d
}

func (d *decoder) Decode(f *frame.Frame) error {
	mode, namespace := modeOf(f)
	if mode == "messages" && d.messages.delta.Text(d.t, f.Data) {
		return nil
	}
	switch mode {
	case "tasks":
		return d.task(namespace, f.Data)
	case "tools":
		return d.tool(namespace, f.Data)
	case "end":
		d.end(dialect.Peek(f.Data, "status").Str)
		return nil
	case "custom", "feedback", "checkpoints", "lifecycle", "messages/metadata":
		d.worked = true
		return nil
	case "messages", "messages/partial", "messages/complete", "updates", "values", "events", "debug", "metadata", "error":
		if err := dialect.Unmarshal(f.Data, new(present)); err != nil {
			return err
		}
		return d.state(mode, namespace, f.Data)
	default:
		d.t.Ignore(strings.Clone(cmp.Or(mode, "message")))
		return nil
	}
}

// state takes the modes whose shape is the graph's own.
func (d *decoder) state(mode, namespace string, data []byte) error {
	value := gjson.Parse(dialect.View(data))
	d.worked = d.worked || mode != "metadata"
	switch mode {
	case "messages":
		d.streamed(namespace, value.Get("0"), data)
	case "messages/partial", "messages/complete":
		for _, each := range value.Array() {
			d.message(namespace, readMessage(each), origin{live: true, whole: mode == "messages/complete"})
		}
	case "updates", "values":
		if d.enter(namespace, mode == "values") {
			d.remember(value)
		} else {
			d.repeated(namespace, value)
		}
		if interrupts := value.Get("__interrupt__"); interrupts.IsArray() && (mode == "updates" || interrupts.Get("0").Exists()) {
			d.interrupt(interrupts) // An empty list is a breakpoint.
		}
	case "events":
		if kind := value.Get("event").Str; kind == "on_chat_model_end" || kind == "on_tool_end" {
			d.message(namespace, readMessage(value.Get("data.output")), origin{whole: true})
		}
	case "debug":
		if strings.HasPrefix(value.Get("type").Str, "task") {
			return d.task(namespace, dialect.Raw(value.Get("payload")))
		}
	case "metadata":
		return d.metadata(value)
	case "error":
		if namespace == "" { // A parent may get over its subgraph's error.
			d.fail(wireError{dialect.Kept(value.Get("error")), dialect.Kept(value.Get("message"))})
		}
	}
	return nil
}

// enter reports whether a frame that has a graph's whole state is the first to
// show that namespace.
func (d *decoder) enter(namespace string, wholeState bool) bool {
	if !wholeState || d.entered[namespace] || len(d.entered) >= turn.MaxRemembered {
		return false
	}
	d.entered[strings.Clone(namespace)] = true
	return true
}

func (d *decoder) metadata(value gjson.Result) error {
	id := dialect.Kept(value.Get("run_id"))
	if d.runID != "" && id != d.runID {
		return dialect.ErrNextRun
	}
	if d.runID != "" && value.Get("attempt").Int() > 1 {
		d.t.Retry(nil, "")
	}
	d.runID, d.thread = id, cmp.Or(d.thread, dialect.Kept(value.Get("thread_id")))
	d.t.Describe(event.Labels{ConversationID: d.thread})
	d.t.Begin()
	return nil
}

// stateAfter is the state of what ended with an error of this name.
func stateAfter(errorName string) event.State {
	switch errorName {
	case "AbortError", "CancelledError", "UserInterrupt", "UserRollback":
		return event.StateCancelled
	case "GraphRecursionError", "ToolCallLimitExceededError", "ModelCallLimitExceededError":
		return event.StateBudgetExhausted
	default:
		return event.StateFailed
	}
}

func (d *decoder) fail(e wireError) {
	d.settleFailures()
	d.t.Conclude(turn.Ending{State: stateAfter(e.Name), ErrorType: e.Name, Error: e.Message})
	d.t.Done()
}

// end takes the event with which newer servers close a run.
func (d *decoder) end(status string) {
	d.End(true)
	switch {
	case status == "success" && !d.interrupted:
		d.t.Conclude(turn.Ending{State: event.StateCompleted})
	case status == "error":
		d.t.Conclude(turn.Ending{State: event.StateFailed})
	case status == "timeout":
		d.t.Conclude(turn.Ending{State: event.StateBudgetExhausted})
	case status == "rollback", status == "interrupted" && !d.interrupted:
		d.t.Conclude(turn.Ending{State: event.StateCancelled})
	}
	d.t.Done()
}

// End decides how the run went. There is no event for success, and a cut between
// two nodes has the same bytes, so only the transport can tell them apart.
func (d *decoder) End(clean bool) {
	d.settleFailures()
	busy := len(d.running) > 0
	if d.worked && !d.sawTasks {
		d.t.Hint(modesHint)
		d.t.Describe(event.Labels{CallsHidden: clean && !d.showsCalls})
		busy = d.t.NewestCall(func(c *turn.Call) bool { return !c.StartedAt.IsZero() && !c.Held() }) != nil
	}
	switch {
	case d.interrupted && (clean || !busy):
		ending := turn.Ending{State: event.StateAwaitingInput, Reason: event.ReasonQuestion}
		if len(d.t.PendingApprovals()) > 0 {
			ending.Reason = event.ReasonApproval
		}
		d.t.Conclude(ending)
	case clean && d.worked && !busy:
		d.t.Conclude(turn.Ending{State: event.StateCompleted})
	}
}
