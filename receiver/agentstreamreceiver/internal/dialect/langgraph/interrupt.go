package langgraph

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// actionMark parts an interrupt's id from the number of one of its actions.
const actionMark = "#"

// interrupt takes a list of interrupts. Each comes again in several modes, and
// on the end of every task around it.
func (d *decoder) interrupt(list gjson.Result) {
	d.interrupted = true
	for _, each := range list.Array() {
		id, value := dialect.Kept(each.Get("id")), each.Get("value")
		if callID := cmp.Or(value.Get("toolCallId").Str, value.Get("tool_call_id").Str); callID != "" {
			d.ask(turn.ApprovalSpec{ID: cmp.Or(id, strings.Clone(callID)), Call: d.t.Call(callID)}, &event.Respond{
				Approve: `{"approved":true}`, Deny: `{"approved":false}`,
				Hint: "`command.resume` in the thread's next request. The graph decides its shape; this is the usual one.",
			})
			continue
		}
		// LangChain's human-in-the-loop middleware names tools, in the order of their calls.
		actions := append(value.Get("action_requests").Array(), value.Get("actionRequests").Array()...)
		if len(actions) == 0 || d.t.Approval(id+actionMark+"0").Pending() {
			continue
		}
		waiting := map[string][]*turn.Call{}
		for _, c := range d.t.OpenCalls() {
			waiting[c.Name] = append(waiting[c.Name], c)
		}
		for i, action := range actions {
			spec := turn.ApprovalSpec{ID: id + actionMark + strconv.Itoa(i), ToolName: dialect.Kept(action.Get("name")), Prompt: dialect.Kept(action.Get("description"))}
			if calls := waiting[spec.ToolName]; len(calls) > 0 {
				spec.Call, waiting[spec.ToolName] = calls[0], calls[1:]
			}
			d.ask(spec, &event.Respond{
				Approve: `{"type":"approve"}`, Deny: `{"type":"reject"}`,
				Hint: "An entry of `command.resume.decisions` in the thread's next request: one for each approval, in order.",
			})
		}
	}
}

func (d *decoder) ask(spec turn.ApprovalSpec, respond *event.Respond) {
	if d.t.Approval(spec.ID).Pending() || spec.Call.Held() {
		return
	}
	delete(d.failures, spec.Call) // What the tool threw was this interrupt.
	respond.Method, respond.Path, spec.Respond = http.MethodPost, d.path, respond
	d.t.Ask(spec)
}

// answer decides the pending approvals. A resume is one answer for all, or an
// answer for each interrupt's id.
func (d *decoder) answer(resume gjson.Result) {
	pending, byID := d.t.PendingApprovals(), resume.Map()
	keyed := slices.ContainsFunc(pending, func(a *turn.Approval) bool {
		id, _, _ := strings.Cut(a.ProviderID, actionMark)
		return byID[id].Exists()
	})
	for _, a := range pending {
		id, action, isAction := strings.Cut(a.ProviderID, actionMark)
		value := resume
		if keyed {
			value = byID[id]
		}
		if !value.Exists() {
			continue
		}
		answer := turn.Answer{Decision: turn.FreeFormDecision(dialect.Raw(value))}
		if isAction {
			switch decision := value.Get("decisions." + action); decision.Get("type").Str {
			case "approve", "edit":
				answer.Decision = event.DecisionApproved
			case "reject":
				answer = turn.Answer{Decision: event.DecisionDenied, Reason: dialect.Kept(decision.Get("message"))}
			}
		}
		d.t.Decide(a, answer)
	}
}
