package claudecode

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// syntheticModel marks a message that Claude Code wrote itself.
const syntheticModel = "<synthetic>"

// assistant takes one content block of a model's response.
func (d *decoder) assistant(from *agent, line gjson.Result) {
	message := line.Get("message")
	if message.Get("model").Str == syntheticModel {
		if line.Get("error").Exists() {
			d.failModelCall(from, line)
		}
		return
	}
	d.modelMessage(from, message)
	d.t.ModelResponded(from.model)
	for _, block := range message.Get("content").Array() {
		switch block.Get("type").Str {
		case "text":
			if from == &d.main {
				d.t.Text(block.Get("text").Str)
			}
		case "tool_use":
			if id := block.Get("id"); !d.t.Call(id.Str).Open() {
				d.t.Request(turn.CallSpec{
					ID: dialect.Kept(id), Name: dialect.Kept(block.Get("name")), Task: from.task, Arguments: dialect.Raw(block.Get("input")),
				})
			}
		}
	}
}

// modelMessage opens the model call of a message, unless an earlier line has.
func (d *decoder) modelMessage(from *agent, message gjson.Result) {
	if id := message.Get("id").Str; id != from.messageID || from.model == nil {
		d.endModelCall(from, true)
		from.messageID = strings.Clone(id)
		from.model = d.t.StartModelCall(turn.ModelSpec{Model: dialect.Kept(message.Get("model")), Task: from.task})
	}
	used, stopReason := readUsage(message.Get("usage")), message.Get("stop_reason")
	if stopReason.Str == "" {
		used.OutputTokens, used.ReasoningTokens = event.Count{}, event.Count{} // They are those of the response's start.
	}
	spend := event.Spend{Usage: used}
	if from == &d.main {
		spend.ContextTokens = used.InputTokens
	}
	d.t.ReportUsage(from.model, spend)
	dialect.SetFinishReason(from.model, dialect.Kept(stopReason))
}

// deltaPaths says where a line has its piece of a block, by the type of the delta.
var deltaPaths = map[string]string{
	"text_delta": "event.delta.text", "thinking_delta": "event.delta.thinking", "input_json_delta": "event.delta.partial_json",
}

// learnDelta lets the lines that go on with the same block pass unparsed.
func (d *decoder) learnDelta(from *agent, e gjson.Result, line []byte) {
	if piece := deltaPaths[e.Get("delta.type").Str]; piece != "" && e.Get("type").Str == "content_block_delta" {
		d.deltaFrom = from
		d.delta.Learn(line, piece, "uuid")
	}
}

// streamEvent takes an event of the model API, which is there with
// --include-partial-messages. The assistant lines repeat its content.
func (d *decoder) streamEvent(from *agent, e gjson.Result) {
	switch e.Get("type").Str {
	case "message_start":
		d.modelMessage(from, e.Get("message"))
	case "content_block_delta":
		d.t.ModelOutput(from.model)
	case "message_delta":
		used := readUsage(e.Get("usage"))
		d.t.ReportUsage(from.model, event.Spend{Usage: event.Usage{OutputTokens: used.OutputTokens, ReasoningTokens: used.ReasoningTokens}})
		dialect.SetFinishReason(from.model, dialect.Kept(e.Get("delta.stop_reason")))
	}
}

// endModelCall ends an agent's newest model call. No line shows that a response
// was whole, but an agent goes on only from one that was.
func (d *decoder) endModelCall(of *agent, wentOn bool) {
	if of.model.Open() && wentOn && of.model.FinishReason == "" {
		of.model.Outcome = event.OutcomeSucceeded
	}
	d.t.EndModelCall(of.model)
}

// failModelCall records a request that the API refused.
func (d *decoder) failModelCall(from *agent, line gjson.Result) {
	d.endModelCall(from, true)
	failed := d.t.StartModelCall(turn.ModelSpec{Task: from.task})
	failed.Outcome, failed.ErrorType = event.OutcomeFailed, apiErrorType(line)
	d.t.EndModelCall(failed)
}

func apiErrorType(line gjson.Result) string {
	if status := line.Get("api_error_status"); status.Type == gjson.Number {
		return "http_" + status.String()
	}
	return ""
}

func (d *decoder) toolResults(line gjson.Result) {
	notes := map[string]gjson.Result{}
	for _, note := range line.Get("tool_result_meta").Array() {
		notes[note.Get("id").Str] = note
	}
	details := line.Get("tool_use_result")
	leftRunning, interrupted := details.Get("backgroundTaskId").Exists(), details.Get("interrupted").Bool()
	for _, block := range line.Get("message.content").Array() {
		if block.Get("type").Str != "tool_result" {
			continue
		}
		id, content := block.Get("tool_use_id").Str, block.Get("content")
		result := turn.Result{Outcome: event.OutcomeSucceeded, Output: dialect.Output(dialect.Raw(content))}
		switch {
		case block.Get("is_error").Bool():
			result.Outcome, result.Error = outcomeOfError(notes[id]), strings.Clone(dialect.Words(content))
		case leftRunning, interrupted:
			result.Outcome = event.OutcomeReturned
		}
		if sub := d.subAgents[id]; sub != nil && d.inferred[sub.task] {
			d.finishTask(id, sub.task, turn.TaskEnd{State: stateOfTask(result.Outcome)})
		}
		call := d.t.Call(id)
		if call == nil {
			d.t.Gap(event.GapMissingEvents)
		}
		d.t.Finish(call, result)
	}
}

// outcomeOfError reads Claude Code's note on a result that is flagged as an error.
func outcomeOfError(note gjson.Result) event.Outcome {
	switch kind := note.Get("non_execution_kind").Str; {
	case note.Get("call_ended").Str == "stopped_during_run":
		return event.OutcomeUnknown // Its text says "rejected", but it had started.
	case note.Get("permission_decision.decision").Str == "reject", kind == "permission-rule", kind == "user-rejected":
		return event.OutcomeDenied
	case kind != "":
		return event.OutcomeNotRun
	default:
		return event.OutcomeFailed
	}
}

func stateOfTask(outcome event.Outcome) event.State {
	switch outcome {
	case event.OutcomeSucceeded:
		return event.StateCompleted
	case event.OutcomeFailed:
		return event.StateFailed
	default:
		return event.StateInterrupted
	}
}
