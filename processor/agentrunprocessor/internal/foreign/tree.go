package foreign

import (
	"cmp"
	"encoding/hex"
	"slices"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// tree is how a trace's nodes hang together, as far as they have come.
type tree struct {
	// generation changes with the set of nodes, which makes every ancestry out of date.
	generation uint32
	stale      bool
	// agents are in order of arrival. Each of agents[:placed] is among the roots, or
	// under another span.
	agents []*nodeRow
	placed int
	// named has the tasks and agents by their explicit ids, in order of their start.
	named map[string][]*nodeRow
	// head is the agent span with no parent, if there is just one. All else is under it.
	head       *nodeRow
	parentless int
	// roots are the outermost agents, in order of their start.
	roots []*nodeRow
	// unclaimed caches those of runs[:checkedRuns] that have no final root span, so a
	// later root may adopt one.
	unclaimed   []*run
	checkedRuns int
}

// ancestry is a node's place in the tree.
type ancestry struct {
	generation uint32
	// visiting is set while its ancestors are being looked at, to catch a cycle.
	visiting bool
	// shadowed says that a span under it reports the same usage.
	shadowed bool
	// top is the outermost span above it that has come, or itself.
	top *nodeRow
	// owner is the nearest agent, task, tool or model above it; task is the nearest
	// task or inner agent; root is the outermost agent, which may be itself.
	owner, task, root *nodeRow
	// part is the root of the part of the run that it is in, which may be itself. It
	// is nil before the run's first wait.
	part *nodeRow
}

// maxDepth bounds the ancestors that are followed.
const maxDepth = 1000

func byStart(a, b *nodeRow) int {
	if a.Value.start != b.Value.start {
		return cmp.Compare(a.Value.start, b.Value.start)
	}
	return cmp.Or(cmp.Compare(b.Value.end, a.Value.end), slices.Compare(a.Key[:], b.Key[:]))
}

func insertByStart(nodes []*nodeRow, n *nodeRow) []*nodeRow {
	position, _ := slices.BinarySearchFunc(nodes, n, byStart)
	return slices.Insert(nodes, position, n)
}

// startedBy returns the last few of the nodes that had started at a time.
func startedBy(nodes []*nodeRow, when instant.Time) []*nodeRow {
	after, _ := slices.BinarySearchFunc(nodes, when+1, func(n *nodeRow, when instant.Time) int { return cmp.Compare(n.Value.start, when) })
	return nodes[max(0, after-maxInspected):after]
}

// containing returns the last to start of the nodes that were open at a time.
func containing(nodes []*nodeRow, when instant.Time) *nodeRow {
	for _, n := range slices.Backward(startedBy(nodes, when)) {
		if when <= n.Value.end {
			return n
		}
	}
	return nil
}

// index adds a node to the indexes.
func (t *trace) index(n *nodeRow) {
	v := &n.Value
	t.stale, v.findings = true, &noFindings
	if v.Kind == vocabulary.KindAgent {
		t.agents = append(t.agents, n)
		if v.parent == (spanID{}) && v.resumes == (spanID{}) {
			t.noteParentless(n)
		}
	}
	if v.ID != "" && v.mayBeTask() {
		if t.named == nil {
			t.named = map[string][]*nodeRow{}
		}
		t.named[v.ID] = insertByStart(t.named[v.ID], n)
	}
	t.indexOutcome(n)
	if v.Kind == vocabulary.KindModel {
		if t.oldestModel == nil || v.start < t.oldestModel.Value.start {
			t.oldestModel = n
		}
		t.newestModel, t.offersStale = lastToEnd(t.newestModel, n), true
	}
	if v.Outcome == event.OutcomeWaiting || v.State == event.StateAwaitingInput {
		t.waited = append(t.waited, n)
		t.waited, t.offersStale = t.waited[max(0, len(t.waited)-maxInspected):], true
	}
}

func (t *trace) indexOutcome(n *nodeRow) {
	v := &n.Value
	if len(v.ParentRules) > 0 {
		if t.rulesMetUnder == nil {
			t.rulesMetUnder = map[spanID][]uint64{}
		}
		met := slices.Concat(t.rulesMetUnder[v.parent], v.ParentRules)
		slices.Sort(met)
		t.rulesMetUnder[v.parent] = slices.Compact(met)
	}
	if v.Kind != vocabulary.KindTool || v.Outcome == event.OutcomeSucceeded {
		return
	}
	if t.troubleUnder == nil {
		t.troubleUnder = map[spanID]*nodeRow{}
	}
	t.troubleUnder[v.parent] = n
}

// noteParentless keeps the head, a change of which can move any agent.
func (t *trace) noteParentless(agent *nodeRow) {
	t.parentless++
	switch t.parentless {
	case 1:
		t.head = agent
		t.resetTree()
	case 2:
		t.head = nil
		t.resetTree()
	}
}

// resetTree has the next updateTree look at every agent again.
func (t *trace) resetTree() { t.stale, t.placed, t.roots = true, 0, t.roots[:0] }

// updateTree must be called between adding nodes and asking about them. An agent that
// is under another span stays there, so only roots and new agents are looked at.
func (t *trace) updateTree() {
	if !t.stale {
		return
	}
	t.generation++
	t.roots = append(t.roots, t.agents[t.placed:]...)
	t.stale, t.placed, t.unclaimed, t.checkedRuns = false, len(t.agents), t.unclaimed[:0], 0
	slices.SortFunc(t.roots, byStart)
	t.roots = slices.DeleteFunc(t.roots, func(agent *nodeRow) bool { return t.ancestryOf(agent).root != agent })
}

// namedTask returns the task that a tool span says it belongs to, or nil. Of
// several with that id, it is the one above it, else the one open at the time.
func (t *trace) namedTask(n *nodeRow) *nodeRow {
	tasks := t.named[n.Value.InTask]
	if len(tasks) == 0 {
		return nil
	}
	if len(tasks) > 1 {
		for up, depth := t.nodes.Find(n.Value.parent), 0; up != nil && depth < maxDepth; up, depth = t.nodes.Find(up.Value.parent), depth+1 {
			if up.Value.ID == n.Value.InTask && up.Value.mayBeTask() {
				return up
			}
			if up.Value.Kind == vocabulary.KindAgent {
				for _, task := range startedBy(tasks, n.Value.start) {
					if within(n, task) && t.isUnder(task, up) {
						return task
					}
				}
			}
		}
	}
	return cmp.Or(containing(tasks, n.Value.start), tasks[0])
}

func within(inner, outer *nodeRow) bool {
	return outer.Value.start <= inner.Value.start && inner.Value.start <= outer.Value.end
}

// isUnder follows the parents that the producer wrote.
func (t *trace) isUnder(n, ancestor *nodeRow) bool {
	for depth := 0; n != nil && depth < maxDepth; depth++ {
		n = t.nodes.Find(n.Value.parent)
		if n == ancestor {
			return true
		}
	}
	return false
}

// lostTask returns the task that a tool span names but is not under, or nil.
func (t *trace) lostTask(n *nodeRow) *nodeRow {
	if n.Value.InTask == "" {
		return nil
	}
	if task := t.namedTask(n); task != nil && !t.isUnder(n, task) && !t.isUnder(task, n) {
		return task
	}
	return nil
}

func (t *trace) parentOf(n *nodeRow) *nodeRow {
	if up := cmp.Or(t.lostTask(n), t.nodes.Find(n.Value.parent)); up != nil {
		return up
	}
	if n.Value.resumes != (spanID{}) {
		return t.nodes.Find(n.Value.resumes)
	}
	if t.head == nil || t.head == n || (n.Value.Kind == vocabulary.KindAgent && !within(n, t.head)) {
		return nil
	}
	return t.head
}

func (t *trace) ancestryOf(n *nodeRow) *ancestry { return t.ancestryAt(n, 0) }

func (t *trace) ancestryAt(n *nodeRow, depth int) *ancestry {
	a := &n.Value.ancestry
	if a.generation == t.generation {
		return a
	}
	*a = ancestry{generation: t.generation, visiting: true, top: n}
	if up := t.parentOf(n); up != nil && depth < maxDepth {
		if above := t.ancestryAt(up, depth+1); !above.visiting {
			a.top, a.owner, a.task, a.root, a.part = above.top, above.owner, above.task, above.root, above.part
			if up.Value.isStep() || above.part == up {
				a.owner = up
			}
			if up.Value.Kind == vocabulary.KindTask || (up.Value.Kind == vocabulary.KindAgent && above.root != up && above.part != up) {
				a.task = up
			}
		}
	}
	if startsPart(n) {
		a.part = n
	} else if n.Value.Kind == vocabulary.KindAgent && a.owner == nil {
		a.root = n
	}
	a.visiting = false
	return a
}

// rootOf returns the root of a node's run, or nil if that has not come.
func (t *trace) rootOf(n *nodeRow) *nodeRow {
	a := t.ancestryOf(n)
	if a.root != nil {
		return a.root
	}
	if root := containing(t.roots, n.Value.start); root != nil && n.Value.isStep() {
		return root
	}
	// With no agent span, the outermost span stands for the run. If its parent is
	// in another process, the agent may be there, and gets the idle timeout to show.
	top := &a.top.Value
	if top.Kind < vocabulary.KindTool && (top.parent == spanID{} || (top.remoteParent && t.expired)) {
		return a.top
	}
	return nil
}

// taskAbove returns the task that a node is in, or nil.
func (t *trace) taskAbove(n, root *nodeRow) *nodeRow {
	if task := t.ancestryOf(n).task; task != root {
		return task
	}
	return nil
}

// wrapper returns the tool span around a tool span that stands for the same call, or nil.
func (t *trace) wrapper(n *nodeRow) *nodeRow {
	if outer := t.ancestryOf(n).owner; outer != nil && outer.Value.Kind == vocabulary.KindTool && sameCall(outer, n) {
		return outer
	}
	return nil
}

func sameCall(a, b *nodeRow) bool {
	if a.Value.ID != "" && a.Value.ID == b.Value.ID {
		return true
	}
	return a.Value.Name == b.Value.Name
}

func localID(n *nodeRow) string {
	switch {
	case n == nil:
		return ""
	case n.Value.ID != "":
		return n.Value.ID
	}
	return hex.EncodeToString(n.Key[:])
}
