package claudecode

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

type decoder struct {
	t       *turn.Turn
	session string
	main    agent
	// subAgents are those at work, by the id of the call that started each.
	subAgents map[string]*agent
	// background has the open tasks that outlive their call, and inferred those
	// that no line announced, which end with their call.
	background, inferred map[*turn.Task]bool

	// One process may answer several times, since a background task that ends wakes
	// the main agent. Each answer has an init line and a result line.
	inits, results int
	// mayWake is set from the end of a background task until the next init.
	mayWake bool
	// showsWork is set once there was a line other than a result.
	showsWork bool
	// spent sums up the results so far.
	spent map[string]event.Usage

	// delta has the shape of the line before, if that was a piece of deltaFrom's response.
	delta     dialect.Shape
	deltaFrom *agent
}

// agent is the main agent or a sub-agent.
type agent struct {
	// task is nil for the main agent.
	task *turn.Task
	// model is the newest model call, and messageID that of its response.
	model     *turn.ModelCall
	messageID string
}

// notices are the known lines that change nothing.
var notices = map[string]bool{
	"auth_status": true, "control_cancel_request": true, "control_request": true, "control_response": true, "keep_alive": true,
	"prompt_suggestion": true, "rate_limit_event": true, "tool_progress": true, "tool_use_summary": true,
}

func (d *decoder) Decode(f *frame.Frame) error {
	if d.delta.Match(f.Data) != nil {
		d.t.ModelOutput(d.deltaFrom.model)
		return nil
	}
	d.delta.Forget()
	line, err := dialect.ParseObject(f.Data)
	if err != nil {
		return err
	}
	kind, session, timestamp := envelopeOf(line)
	if session != "" && d.session != "" && session != d.session {
		return dialect.ErrNextRun
	}
	if timestamp != "" {
		if at, err := time.Parse(time.RFC3339, timestamp); err == nil {
			d.t.AtReported(at)
		}
	}
	if d.session == "" {
		d.session = strings.Clone(session)
		d.t.Describe(event.Labels{Agent: "claude-code", ConversationID: d.session})
	}
	d.showsWork = d.showsWork || kind != "result"
	switch kind {
	case "system":
		d.system(line)
	case "assistant":
		d.assistant(d.agentOf(line), line)
	case "stream_event":
		from, e := d.agentOf(line), line.Get("event")
		d.streamEvent(from, e)
		if timestamp == "" { // Otherwise no two lines have the same shape.
			d.learnDelta(from, e, f.Data)
		}
	case "user":
		d.toolResults(line)
	case "result":
		d.result(line)
	case "":
		return dialect.ErrUntyped
	default:
		if !notices[kind] {
			d.t.Ignore(strings.Clone(kind))
		}
	}
	return nil
}

// envelopeOf returns what any line may have, in one pass over it.
func envelopeOf(line gjson.Result) (kind, session, timestamp string) {
	line.ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "type":
			kind = value.Str
		case "session_id":
			session = value.Str
		case "timestamp":
			timestamp = cmp.Or(value.Str, timestamp)
		case "written_at":
			timestamp = cmp.Or(timestamp, value.Str)
		}
		return true
	})
	return kind, session, timestamp
}

// system takes the few subtypes that tell of the run. There are dozens more.
func (d *decoder) system(line gjson.Result) {
	switch line.Get("subtype").Str {
	case "init":
		d.inits++
		d.mayWake = false
		d.t.Reopen()
		d.t.Describe(event.Labels{Model: dialect.Kept(line.Get("model"))})
		d.t.Begin()
	case "api_retry":
		d.t.Retry(nil, dialect.Kept(line.Get("error")))
	case "permission_denied":
		d.t.Finish(d.t.Call(line.Get("tool_use_id").Str), turn.Result{Outcome: event.OutcomeDenied, Error: dialect.Kept(line.Get("message"))})
	case "task_started":
		d.taskStarted(line)
	case "task_updated":
		if task := d.t.Task(line.Get("task_id").Str); task.Open() && line.Get("patch.is_backgrounded").Bool() {
			d.background[task] = true
		}
	case "task_notification":
		d.taskEnded(line)
	}
}

// agentOf returns the agent that wrote a line.
func (d *decoder) agentOf(line gjson.Result) *agent {
	callID := line.Get("parent_tool_use_id").Str
	if callID == "" {
		return &d.main
	}
	if known := d.subAgents[callID]; known != nil {
		return known
	}
	if len(d.subAgents) >= turn.MaxRemembered {
		clear(d.subAgents)
	}
	callID = strings.Clone(callID)
	if !d.t.Call(callID).Open() {
		// A sub-agent that has ended can be given more to do.
		d.subAgents[callID] = &agent{task: d.t.Task(cmp.Or(line.Get("agent_id").Str, callID))}
		return d.subAgents[callID]
	}
	task := d.t.StartTask(turn.TaskSpec{ID: callID, Worker: cmp.Or(dialect.Kept(line.Get("subagent_type")), "sub-agent"), Inferred: true})
	d.subAgents[callID], d.inferred[task] = &agent{task: task}, true
	return d.subAgents[callID]
}

func (d *decoder) taskStarted(line gjson.Result) {
	id, callID := dialect.Kept(line.Get("task_id")), dialect.Kept(line.Get("tool_use_id"))
	if d.t.Task(id).Open() || line.Get("ambient").Bool() {
		return
	}
	task := d.t.StartTask(turn.TaskSpec{
		ID: id, Parent: d.t.Task(line.Get("parent_task_id").Str), Description: dialect.Kept(line.Get("description")),
		Worker: strings.Clone(cmp.Or(line.Get("subagent_type").Str, line.Get("task_type").Str)),
	})
	if line.Get("is_backgrounded").Bool() {
		d.background[task] = true
	}
	if callID != "" {
		d.subAgents[callID] = &agent{task: task}
	}
}

var taskStates = map[string]event.State{"completed": event.StateCompleted, "failed": event.StateFailed, "stopped": event.StateCancelled}

func (d *decoder) taskEnded(line gjson.Result) {
	status, summary := line.Get("status").Str, dialect.Kept(line.Get("summary"))
	end := turn.TaskEnd{State: taskStates[status], Result: summary}
	switch end.State {
	case "":
		end = turn.UnknownTaskEnd(status)
	case event.StateFailed:
		end.Result, end.Error = "", summary
	}
	task := d.t.Task(line.Get("task_id").Str)
	d.mayWake = d.mayWake || d.background[task]
	d.finishTask(line.Get("tool_use_id").Str, task, end)
}

func (d *decoder) finishTask(callID string, task *turn.Task, end turn.TaskEnd) {
	if sub := d.subAgents[callID]; sub != nil {
		d.endModelCall(sub, end.State == event.StateCompleted)
	}
	delete(d.subAgents, callID)
	delete(d.background, task)
	delete(d.inferred, task)
	d.t.FinishTask(task, end)
}
