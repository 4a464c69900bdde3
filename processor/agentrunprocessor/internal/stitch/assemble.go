package stitch

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// workspace is what assembling needs, kept to be used again.
type workspace struct {
	// uses counts ids within a run, and newest has the last call or response with each.
	uses    map[itemKey]int
	newest  map[itemKey]*nodeRow
	calls   map[toolInTask]*call
	repeats map[repeat]int32
	// counted has room for every call, so that pointers into it hold.
	counted []call
}

func (w *workspace) reset() {
	if w.uses == nil || len(w.uses)+len(w.newest) > maxInspected {
		*w = workspace{map[itemKey]int{}, map[itemKey]*nodeRow{}, map[toolInTask]*call{}, map[repeat]int32{}, nil}
	}
	clear(w.uses)
	clear(w.newest)
	clear(w.calls)
	clear(w.repeats)
}

// unique returns an id as the receiver would, with a suffix if it was used before.
func (w *workspace) unique(id string, kind itemKind) string {
	uses := w.uses[itemKey{id, kind}] + 1
	if w.uses[itemKey{id, kind}] = uses; uses > 1 {
		return id + "@" + strconv.Itoa(uses)
	}
	return id
}

// assemble works out every run of a trace from its nodes, and checks their budgets.
func (g *Engine) assemble(t *trace) {
	t.unplace()
	t.reshape()
	for _, s := range t.slots {
		s.members, s.withdrawn = s.members[:0], nil
	}
	for _, n := range t.nodes.rows {
		if n.value.final = (verdict{}); n.value.Kind > vocabulary.KindGroup {
			s := t.slotOf(n)
			if len(t.slots) == 1 {
				s.members = slices.Grow(s.members, len(t.nodes.rows)-int(n.position))
			}
			s.members, n.value.final.slot = append(s.members, n), s.number
		}
	}
	// joined has the streamed runs that the trace adds to, or did until now.
	var joined []key
	for _, s := range t.slots {
		before := s.joins
		if len(s.members) > 0 {
			slices.SortFunc(s.members, byStart)
			g.reckon(t, s)
			g.findJoin(t, s, s.members)
		}
		for _, k := range [...]key{before, s.joins} {
			if k != (key{}) && !slices.Contains(joined, k) {
				joined = append(joined, k)
			}
		}
	}
	for _, k := range joined {
		g.contribute(t, k)
	}
	for _, n := range t.nodes.rows {
		if v := &n.value; v.sent.entry && !v.stands() {
			sentTo := t.slots[v.sent.slot-1]
			sentTo.withdrawn, sentTo.heir = append(sentTo.withdrawn, hex.EncodeToString(n.key[:])), t.slots[v.final.slot-1]
		}
	}
	for _, s := range t.slots {
		if len(s.members) > 0 && s.joins == (key{}) {
			where := place{turn: 1, time: s.last, parent: cmp.Or(s.root, t.lineageOf(s.members[0], 0).top.value.parent)}
			g.checkBudgets(&s.ledger, where, false, func(*event.Event) { s.evident = true })
		}
	}
	t.counted = true
}

// stands reports whether a span went out as the entry that it is, its task aside.
func (v *node) stands() bool {
	sent, final := &v.sent, &v.final
	return sent.entry && final.entry && sent.slot == final.slot && sent.id == final.id && sent.outcome == final.outcome
}

// reckon feeds a run's spans to a new account, in order of their start.
func (g *Engine) reckon(t *trace, s *slot) {
	w, root := &g.workspace, t.nodes.find(s.root)
	w.reset()
	s.account = account{timed: true, newest: w.calls, repeats: w.repeats}
	s.first, s.last, s.doubts, s.evident = 0, 0, nil, s.crossings != [4]crossing{}
	for _, n := range s.members {
		v := &n.value
		s.first, s.last, s.evident = earliest(s.first, v.start), max(s.last, v.end), s.evident || v.Kind != vocabulary.KindModel
		if n != root && v.mayBeTask() {
			v.final.entry, v.final.id, s.busy = true, w.unique(localID(n), kindTask), true
		}
	}
	if root != nil {
		s.first, s.last = root.value.start, root.value.end
	}
	s.worked = s.first.until(s.last)
	for _, n := range s.members {
		if task := t.taskAbove(n, root); task != nil && task.value.final.slot == s.number {
			n.value.final.task = task.value.final.id
		}
		if n.value.Kind == vocabulary.KindTool {
			if t.joinCall(w, n); n.value.final.outcome == event.OutcomeSucceeded && mayBeCutOff(&n.value, root) {
				n.value.final.outcome = event.OutcomeUnknown
			}
		}
	}
	t.countCalls(w, s, root)
	t.countUsage(w, s, root)
	t.label(s, root)
	if g.budgeted {
		// Until the root comes, the service's name may be the only one there is.
		labels := s.labels
		labels.Agent = cmp.Or(labels.Agent, t.service)
		s.limits = g.settings.Budgets.limitsFor(s.tenant, &labels)
	}
}

// together is how far apart the ends of spans that were ended at once may be. Some
// SDKs give each span a clock of its own, which starts at a whole millisecond.
const together = 5 * time.Millisecond

// mayBeCutOff reports whether a tool span may have ended only because its producer
// gave up, which ends open spans with no word of how they went.
func mayBeCutOff(tool *node, root *nodeRow) bool {
	if tool.Out.Known {
		return false
	}
	if step := tool.owner; step != nil && step.value.Kind == vocabulary.KindModel && step.value.State == event.StateCancelled {
		return true
	}
	return root != nil && root.value.State == event.StateCancelled && tool.end.plus(together) >= root.value.end
}

// joinCall makes a tool span an entry, or part of the call that another span stands for.
func (t *trace) joinCall(w *workspace, n *nodeRow) {
	v, outer := &n.value, n
	for next := t.wrapper(n); next != nil; next = t.wrapper(next) {
		outer = next
	}
	if other := w.newest[itemKey{v.ID, kindCall}]; outer == n && other != nil && sameName(other, n) {
		if other.value.final.outcome == event.OutcomeWaiting {
			other.value.final.entry = false // It has now passed its gate.
		} else if v.start < other.value.end {
			outer = other
		}
	}
	if outer == n {
		v.final.entry, v.final.outcome = true, cmp.Or(v.final.outcome, v.Outcome)
		if v.ID != "" {
			w.newest[itemKey{v.ID, kindCall}] = n
		}
	} else if v.Outcome == event.OutcomeFailed && outer.value.Outcome != event.OutcomeWaiting {
		outer.value.final.outcome = event.OutcomeFailed
	}
}

func sameName(a, b *nodeRow) bool { return a.value.Name == b.value.Name }

func (t *trace) countCalls(w *workspace, s *slot, root *nodeRow) {
	var ofTasks map[*nodeRow]*outcomes
	w.counted = slices.Grow(w.counted[:0], len(s.members))
	for _, n := range s.members {
		v := &n.value
		if v.Kind != vocabulary.KindTool || !v.final.entry {
			continue
		}
		v.final.id = w.unique(localID(n), kindCall)
		w.counted = append(w.counted, call{name: v.Name, task: v.final.task, arguments: v.Arguments, ended: v.end})
		counted := &w.counted[len(w.counted)-1]
		v.retry = s.request(counted, v.start)
		s.noteArguments(counted)
		task := t.taskAbove(n, root)
		if task != nil && task.value.State == event.StateCompleted && ofTasks[task] == nil && len(s.doubts) < maxDoubts && slices.Contains(troubles, v.final.outcome) {
			if ofTasks == nil {
				ofTasks = map[*nodeRow]*outcomes{}
			}
			ofTasks[task] = new(outcomes)
			s.doubts = append(s.doubts, doubt{task.value.Name, ofTasks[task]})
		}
		s.setOutcome(counted, v.final.outcome, ofTasks[task])
	}
}

func (v *node) usage() tokens {
	if v.Kind == vocabulary.KindTool {
		return tokens{}
	}
	return tokens{figure{v.In.N, v.In.Known}, figure{v.Out.N, v.Out.Known}}
}

// countUsage counts tokens at the leaves. What stands above them is a fallback
// and a cross-check.
func (t *trace) countUsage(w *workspace, s *slot, root *nodeRow) {
	for _, n := range s.members {
		if n.value.usage().total().known {
			shadowAbove(n)
		}
	}
	for _, n := range s.members {
		v := &n.value
		usage, isModel := v.usage(), v.Kind == vocabulary.KindModel
		switch {
		case n == root, v.shadowed:
		case !usage.total().known:
			insideModel := v.owner != nil && v.owner.value.Kind == vocabulary.KindModel
			s.partial = s.partial || (isModel && !insideModel)
		case isModel && v.ID != "" && w.newest[itemKey{v.ID, kindCheck}] != nil:
		default:
			if s.tokens = s.tokens.plus(usage); isModel {
				s.context = cmp.Or(usage.input, s.context)
				if v.ID != "" {
					w.newest[itemKey{v.ID, kindCheck}] = n
				}
			}
		}
	}
	switch {
	case root == nil:
		s.partial = true
	case !s.tokens.total().known:
		s.tokens, s.partial = root.value.usage(), false
	case root.value.usage().total().n > s.tokens.total().n:
		s.partial = true
	}
}

// shadowAbove marks the spans whose usage includes that of n. A model span's does
// not include what a tool under it spent.
func shadowAbove(n *nodeRow) {
	throughTool := false
	for up := n.value.owner; up != nil; up = up.value.owner {
		throughTool = throughTool || up.value.Kind == vocabulary.KindTool
		if !throughTool || up.value.Kind != vocabulary.KindModel {
			if up.value.shadowed && up.value.Kind != vocabulary.KindModel {
				return
			}
			up.value.shadowed = true
		}
	}
}

// label takes a run's labels from its root, or else from its first span that has them.
func (t *trace) label(s *slot, root *nodeRow) {
	s.labels = event.Labels{Source: event.SourceOTLP, Trigger: event.TriggerInteractive}
	if root != nil {
		s.labels.Agent, s.labels.ConversationID = root.value.Agent, root.value.Conversation
		if root.value.Scheduled {
			s.labels.Trigger = event.TriggerScheduled
		}
	}
	for _, n := range s.members {
		v := &n.value
		s.labels.ConversationID = cmp.Or(s.labels.ConversationID, v.Conversation)
		if v.final.task == "" && v.Kind >= vocabulary.KindTool {
			s.labels.Agent = cmp.Or(s.labels.Agent, v.Agent)
		}
		if v.Kind == vocabulary.KindModel {
			s.labels.Model = cmp.Or(s.labels.Model, v.Name)
		}
	}
}
