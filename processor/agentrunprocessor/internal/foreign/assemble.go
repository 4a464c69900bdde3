package foreign

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// assemble works out every run of a trace from its nodes, and checks their budgets.
func (t *trace) assemble() {
	t.resetTree()
	t.updateTree()
	t.resetFindings()
	t.assignMembers()
	t.findLastSteps()
	// joined has the streamed runs that the trace adds to, or did until now.
	var joined []control.RunKey
	for _, r := range t.runs {
		before := r.streamedRun
		if len(r.members) > 0 {
			slices.SortFunc(r.members, byStart)
			t.count(r)
			t.findStreamedRun(r, r.members)
		}
		for _, key := range [...]control.RunKey{before, r.streamedRun} {
			if key != (control.RunKey{}) && !slices.Contains(joined, key) {
				joined = append(joined, key)
			}
		}
	}
	for _, key := range joined {
		t.addToStreamedRun(key)
	}
	for _, n := range t.nodes.Rows() {
		if v := &n.Value; v.sent.listed && !v.wasSentRight() {
			r := t.runNumbered(v.sent.run)
			r.withdrawn, r.successor = append(r.withdrawn, hex.EncodeToString(n.Key[:])), t.runNumbered(v.final.run)
		}
	}
	for _, r := range t.runs {
		if len(r.members) > 0 && !r.isJoined() {
			t.review(r)
		} else {
			r.RefundQuotas()
		}
	}
	t.estimated, t.assembledNodes = true, t.nodes.Len()
}

// review follows every exact count of a run. It charges the run's quotas, and
// announces the limits that it has newly reached. Nothing can stop a run that only
// exports spans.
func (t *trace) review(r *run) {
	if r.hasAgent {
		r.ChargeQuotas(true)
		r.CheckQuotas()
	}
	notices := r.AnnounceCrossings(ledger.Position{Turn: 1, Time: r.end, Parent: t.parentForOurSpans(r)})
	r.hasAgent = r.hasAgent || len(notices) > 0
}

// parentForOurSpans is the run's root, or if that has not come, the span that is missing.
func (t *trace) parentForOurSpans(r *run) spanID {
	return cmp.Or(r.root, t.ancestryOf(r.members[0]).top.Value.parent)
}

// resetFindings gives each node empty findings of its own. The nodes that have none
// yet are the last ones.
func (t *trace) resetFindings() {
	nodes := t.nodes.Rows()
	for len(nodes) > 0 && nodes[0].Value.findings != &noFindings {
		*nodes[0].Value.findings, nodes = findings{}, nodes[1:]
	}
	added := make([]findings, len(nodes))
	for i, n := range nodes {
		n.Value.findings = &added[i]
	}
}

func (t *trace) assignMembers() {
	for _, r := range t.runs {
		r.members, r.withdrawn = r.members[:0], nil
	}
	if len(t.runs) == 1 {
		t.runs[0].members = slices.Grow(t.runs[0].members, t.nodes.Len())
	}
	for _, n := range t.nodes.Rows() {
		if n.Value.isStep() {
			r := t.runOf(n)
			r.members, n.Value.final.run = append(r.members, n), r.number
		}
	}
}

// wasSentRight reports whether a span went out as the call, task or model call that it is,
// leaving aside which task it is in.
func (v *node) wasSentRight() bool {
	sent, final := &v.sent, &v.final
	return sent.listed && final.listed && sent.run == final.run && sent.id == final.id &&
		sent.outcome == final.outcome && sent.ended() == final.ended()
}

// idUses counts the uses of each id within a run.
type idUses map[string]int

// unique returns an id as the receiver would, with a suffix if it was used before.
func (u idUses) unique(id string) string {
	u[id]++
	return lifecycle.RepeatedID(id, u[id])
}

// count feeds a run's spans to a new account, in order of their start.
func (t *trace) count(r *run) {
	root := t.nodes.Find(r.root)
	r.Account = ledger.Account{Timed: true}
	r.doubtful = nil
	r.hasAgent = r.HasCrossed() || slices.ContainsFunc(r.members, func(n *nodeRow) bool { return n.Value.showsAgent() })
	r.findParts(root)
	r.measureTime()
	t.assignTasks(r, root)
	t.assignCalls(r, root)
	t.findEndings(r, root)
	t.countCalls(r, root)
	r.takeLabels(root, t.service)
	r.countUsage(root)
	if t.engine.budgeted {
		r.UpdateLimits(&r.Labels)
	}
}

// measureTime leaves the waits between a run's parts out of its working time.
func (r *run) measureTime() {
	if len(r.parts) > 0 {
		r.start, r.end = r.parts[0].Value.start, r.lastPart().Value.end
		for _, part := range r.parts {
			r.Worked += part.Value.start.Until(part.Value.end)
		}
		if r.resuming {
			r.end = max(r.end, r.members[len(r.members)-1].Value.end)
		}
		return
	}
	r.start, r.end = 0, 0
	for _, n := range r.members {
		r.start, r.end = instant.Earliest(r.start, n.Value.start), max(r.end, n.Value.end)
	}
	r.Worked = r.start.Until(r.end)
}

// assignTasks lists a run's tasks, and tells each span which one it is in.
func (t *trace) assignTasks(r *run, root *nodeRow) {
	taskIDs, waiting := idUses{}, map[string]*node{}
	for _, n := range r.members {
		v := &n.Value
		if n == root || v.part == n || !v.mayBeTask() {
			continue
		}
		v.final.listed, r.Busy = true, true
		// A task that waited is run again under the same id.
		if waited := waiting[v.ID]; waited != nil && waited.part != v.part {
			waited.final.listed, v.final.id = false, waited.final.id
			delete(waiting, v.ID)
		} else {
			v.final.id = taskIDs.unique(localID(n))
		}
		if v.ID != "" && v.State == event.StateAwaitingInput {
			waiting[v.ID] = v
		}
	}
	for _, n := range r.members {
		if task := t.taskAbove(n, root); task != nil && task.Value.final.run == r.number {
			n.Value.final.task = task.Value.final.id
		}
	}
}

// takeLabels takes a run's labels from its root, or else from its first span that has
// them. An agent with no name has that of its service.
func (r *run) takeLabels(root *nodeRow, service string) {
	labels := event.Labels{Source: event.SourceOTLP, Trigger: event.TriggerInteractive}
	if root != nil {
		labels.Agent, labels.ConversationID, labels.User = root.Value.Agent, root.Value.Conversation, root.Value.User
		if root.Value.Scheduled {
			labels.Trigger = event.TriggerScheduled
		}
	}
	for _, n := range r.members {
		v := &n.Value
		labels.ConversationID, labels.User = cmp.Or(labels.ConversationID, v.Conversation), cmp.Or(labels.User, v.User)
		if v.final.task == "" && v.Kind >= vocabulary.KindTool {
			labels.Agent = cmp.Or(labels.Agent, v.Agent)
		}
		if v.Kind == vocabulary.KindModel {
			labels.Model = cmp.Or(labels.Model, v.Name, v.ResponseModel)
		}
	}
	// The SDKs make up this name for a service that has none.
	if !strings.HasPrefix(service, "unknown_service") {
		labels.Agent = cmp.Or(labels.Agent, event.Name(service))
	}
	r.Labels = labels
}
