package openairesponses

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

type item struct {
	Type       string `json:"type"`
	ID         string `json:"id"`
	CallID     string `json:"call_id"`
	ApprovalID string `json:"approval_request_id"`
	Name       string `json:"name"`
	Status     string `json:"status"`
	// Execution and Environment say where the tools run that can run on either side.
	Execution   string `json:"execution"`
	Environment struct {
		Type string `json:"type"`
	} `json:"environment"`

	// Each kind of tool has its arguments and its result under its own name.
	Arguments jsontext.Value `json:"arguments"`
	Input     jsontext.Value `json:"input"`
	Action    jsontext.Value `json:"action"`
	Actions   jsontext.Value `json:"actions"`
	Operation jsontext.Value `json:"operation"`
	Queries   jsontext.Value `json:"queries"`
	Code      jsontext.Value `json:"code"`
	Output    jsontext.Value `json:"output"`
	Outputs   jsontext.Value `json:"outputs"`
	Results   jsontext.Value `json:"results"`
	Error     jsontext.Value `json:"error"`

	Content jsontext.Value `json:"content"`
}

// tracked is a call whose item is not done.
type tracked struct {
	kind string
	call *turn.Call
	// told is the outcome from an event ahead of the item, which has the details.
	told event.Outcome
}

func firstGiven(values ...jsontext.Value) jsontext.Value {
	for _, value := range values {
		if len(value) > 0 && value.Kind() != 'n' {
			return value
		}
	}
	return nil
}

func (it *item) arguments() jsontext.Value {
	return firstGiven(it.Arguments, it.Input, it.Action, it.Actions, it.Operation, it.Queries, it.Code)
}

// answeredByItem reports whether the result comes as an item of its own, from
// the client or from the provider.
func (it *item) answeredByItem() bool { return it.CallID != "" || it.Execution != "" }

func (it *item) forClient() bool {
	return it.CallID != "" && it.Execution != "server" && !strings.HasPrefix(it.Environment.Type, "container")
}

func (d *decoder) item(index int64, it *item, done bool) {
	switch {
	case strings.HasSuffix(it.Type, "_call") || it.Type == "mcp_approval_request":
		open := d.items[index]
		if open == nil || open.kind != it.Type || !done {
			open = &tracked{kind: it.Type, call: d.announce(it, done)}
		}
		if done {
			delete(d.items, index)
			d.callDone(open, it)
		} else if len(d.items) < turn.MaxRemembered {
			d.items[index] = open
		}
	case !done:
	case strings.HasSuffix(it.Type, "_output"):
		c := d.t.Call(it.CallID)
		if it.CallID == "" {
			name := strings.TrimSuffix(it.Type, "_output")
			c = d.t.NewestCall(func(c *turn.Call) bool { return c.Name == name })
		}
		d.t.Finish(c, outputResult(it.Type, it.Status, it.Output))
	case it.Type == "message" && !d.sawText:
		for _, part := range gjson.Parse(dialect.View(it.Content)).Array() {
			refusal := part.Get("refusal").Str
			d.refused = refusal != ""
			d.t.Text(cmp.Or(refusal, part.Get("text").Str))
		}
	}
}

func (d *decoder) announce(it *item, done bool) *turn.Call {
	d.hosted = d.hosted || !it.forClient() && it.Type != "mcp_approval_request"
	spec := turn.CallSpec{ID: cmp.Or(it.CallID, it.ID), Name: cmp.Or(it.Name, strings.TrimSuffix(it.Type, "_call")), Client: it.forClient()}
	// A search shows its arguments only when it is over.
	spec.Partial = it.CallID != "" || strings.HasPrefix(it.Type, "mcp_") || it.Type == "code_interpreter_call"
	if done {
		spec.Arguments = it.arguments()
	}
	if it.ApprovalID != "" {
		// An approved call runs under a new id, and is still the one that was asked for.
		d.t.Decide(d.t.Approval(it.ApprovalID), turn.Answer{Decision: event.DecisionApproved, Inferred: true})
		if c := d.t.Call(it.ApprovalID); c.Open() {
			return c
		}
		dialect.MissedEarlierTurn(d.t)
	}
	return d.t.Request(spec)
}

func (d *decoder) callDone(open *tracked, it *item) {
	c := open.call
	switch {
	case it.Type == "mcp_approval_request":
		id, _ := jsontext.AppendQuote(nil, it.ID)
		answer := `{"type":"mcp_approval_response","approval_request_id":` + event.Payload(id) + `,"approve":`
		d.t.Ask(turn.ApprovalSpec{ID: it.ID, Call: c, Arguments: it.Arguments, Respond: &event.Respond{
			Method: http.MethodPost, Path: d.path, Approve: answer + "true}", Deny: answer + "false}",
			Hint: "An item of `input` in the request that follows this response.",
		}})
		d.t.Complete(c, it.Arguments)
		d.waitFor(it.ID)
	case !it.answeredByItem():
		d.t.Complete(c, it.arguments())
		d.t.Finish(c, hostedResult(it, open.told))
	case it.Status != "incomplete":
		if d.t.Complete(c, it.arguments()); c.Client {
			c.Alias = event.Name(it.ID) // Some clients quote this as the call id.
			d.waitFor(it.CallID, it.ID)
		}
	}
}

func (d *decoder) waitFor(ids ...string) {
	d.waits = true
	for _, id := range ids {
		if d.scope != "" && id != "" {
			d.t.AddKey(d.scope + id)
		}
	}
}

func hostedResult(it *item, told event.Outcome) turn.Result {
	result := turn.Result{Output: firstGiven(it.Output, it.Outputs, it.Results)}
	problem := gjson.Parse(dialect.View(it.Error))
	switch {
	case problem.IsObject():
		result.Outcome, result.ErrorType = event.OutcomeFailed, dialect.Kept(problem.Get("type"))
		result.Error = strings.Clone(cmp.Or(problem.Get("message").Str, dialect.Words(problem.Get("content"))))
	case problem.Str != "" || it.Status == "failed" || told == event.OutcomeFailed:
		result.Outcome, result.Error = event.OutcomeFailed, dialect.Kept(problem)
	case it.Status == "completed" || it.Status == "" || told == event.OutcomeSucceeded:
		result.Outcome = event.OutcomeSucceeded
	case it.Status == "incomplete" || it.Status == "in_progress":
		result.Outcome = event.OutcomeUnknown
	default:
		result.Outcome = event.OutcomeReturned
	}
	return result
}

// outputResult reads a result that is an item of its own. Only a patch and a
// shell say how they went: elsewhere "completed" is about the item.
func outputResult(kind, status string, output jsontext.Value) turn.Result {
	result := turn.Result{Outcome: event.OutcomeReturned, Output: dialect.Output(output)}
	switch {
	case status == "failed":
		result.Outcome = event.OutcomeFailed
	case status == "completed" && (kind == "apply_patch_call_output" || kind == "tool_search_output"):
		result.Outcome = event.OutcomeSucceeded
	case kind == "shell_call_output":
		for _, ended := range dialect.Peek(output, "#.outcome").Array() {
			if ended.Get("type").Str == "timeout" || ended.Get("exit_code").Int() != 0 {
				return turn.Result{Outcome: event.OutcomeFailed, ErrorType: "exit_status", Output: output}
			}
			result.Outcome = event.OutcomeSucceeded
		}
	}
	return result
}

// stage takes the events between an item's start and its end.
func (d *decoder) stage(kind string, data []byte) {
	subject, ok := strings.CutPrefix(kind, "response.")
	if !ok && kind != "keepalive" {
		d.t.Ignore(strings.Clone(kind))
	}
	if len(d.items) == 0 || strings.HasSuffix(kind, ".delta") || !strings.Contains(subject, "_call") {
		return
	}
	open := d.items[dialect.Peek(data, "output_index").Int()]
	if open == nil || open.call.Client {
		return
	}
	switch subject[strings.LastIndexByte(subject, '.')+1:] {
	case "done":
		d.t.Complete(open.call, firstGiven(dialect.Raw(dialect.Peek(data, "arguments")), dialect.Raw(dialect.Peek(data, "code"))))
	case "searching", "interpreting", "generating":
		d.t.Start(open.call, nil)
	case "completed":
		open.told = event.OutcomeSucceeded
	case "failed":
		open.told = event.OutcomeFailed
	}
}

// End settles the hosted calls whose outcome was told and whose item never came.
func (d *decoder) End(bool) {
	for _, index := range slices.Sorted(maps.Keys(d.items)) {
		if open := d.items[index]; open.told != "" {
			d.t.Finish(open.call, turn.Result{Outcome: open.told})
		}
	}
}
