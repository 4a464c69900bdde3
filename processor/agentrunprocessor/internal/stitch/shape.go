package stitch

import (
	"cmp"
	"encoding/hex"
	"slices"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// shape is the tree that a trace's nodes make, as far as they have come.
type shape struct {
	// generation changes with the set of nodes, and voids every lineage.
	generation uint32
	stale      bool
	// agents are in order of arrival. The first few have been placed: each is among
	// the roots, or under another span.
	agents []*nodeRow
	placed int
	// named has the tasks and agents by their explicit ids, in order of their start.
	named map[string][]*nodeRow
	// head is the agent span with no parent, if there is just one. All else is under it.
	head       *nodeRow
	parentless int
	// roots are the outermost agents, in order of their start.
	roots []*nodeRow
	// loose are those of the first few slots, the sifted, that a root might take over.
	loose  []*slot
	sifted int
}

// lineage is a node's place in the shape.
type lineage struct {
	generation uint32
	// cyclic is set while its ancestors are being looked at.
	cyclic bool
	// shadowed says that a span under it reports the same usage.
	shadowed bool
	up, top  *nodeRow
	// owner is the nearest agent, task, tool or model above it; task is the nearest
	// task or inner agent; root is the outermost agent, which may be itself.
	owner, task, root *nodeRow
}

// maxDepth bounds the ancestors that are followed.
const maxDepth = 1000

func byStart(a, b *nodeRow) int {
	if a.value.start != b.value.start {
		return cmp.Compare(a.value.start, b.value.start)
	}
	return cmp.Or(cmp.Compare(b.value.end, a.value.end), slices.Compare(a.key[:], b.key[:]))
}

func insertByStart(nodes []*nodeRow, n *nodeRow) []*nodeRow {
	position, _ := slices.BinarySearchFunc(nodes, n, byStart)
	return slices.Insert(nodes, position, n)
}

// startedBy returns the last few of the nodes that had started at a time.
func startedBy(nodes []*nodeRow, when instant) []*nodeRow {
	after, _ := slices.BinarySearchFunc(nodes, when+1, func(n *nodeRow, when instant) int { return cmp.Compare(n.value.start, when) })
	return nodes[max(0, after-maxInspected):after]
}

// containing returns the last to start of the nodes that were open at a time.
func containing(nodes []*nodeRow, when instant) *nodeRow {
	for _, n := range slices.Backward(startedBy(nodes, when)) {
		if when <= n.value.end {
			return n
		}
	}
	return nil
}

// note adds a node to the indexes.
func (t *trace) note(n *nodeRow) {
	v := &n.value
	t.stale = true
	if v.Kind == vocabulary.KindAgent {
		t.agents = append(t.agents, n)
		if v.parent == (spanID{}) {
			t.noteParentless(n)
		}
	}
	if v.ID != "" && v.mayBeTask() {
		if t.named == nil {
			t.named = map[string][]*nodeRow{}
		}
		t.named[v.ID] = insertByStart(t.named[v.ID], n)
	}
	if v.Outcome == event.OutcomeFailed {
		if t.failedIn == nil {
			t.failedIn = map[spanID]*nodeRow{}
		}
		t.failedIn[v.parent] = n
	}
}

// noteParentless keeps the head, a change of which can move any agent.
func (t *trace) noteParentless(agent *nodeRow) {
	switch t.parentless++; t.parentless {
	case 1:
		t.head = agent
		t.unplace()
	case 2:
		t.head = nil
		t.unplace()
	}
}

// unplace has the next reshape look at every agent again.
func (t *trace) unplace() { t.stale, t.placed, t.roots = true, 0, t.roots[:0] }

// reshape must be called between adding nodes and asking about them. An agent that
// is under another span stays there, so only roots and new agents are looked at.
func (t *trace) reshape() {
	if !t.stale {
		return
	}
	t.generation++
	t.roots = append(t.roots, t.agents[t.placed:]...)
	t.stale, t.placed, t.loose, t.sifted = false, len(t.agents), t.loose[:0], 0
	slices.SortFunc(t.roots, byStart)
	t.roots = slices.DeleteFunc(t.roots, func(agent *nodeRow) bool { return t.lineageOf(agent, 0).root != agent })
}

// namedTask returns the task that a tool span says it belongs to, or nil. Of
// several with that id, it is the one above it, else the one open at the time.
func (t *trace) namedTask(n *nodeRow) *nodeRow {
	tasks := t.named[n.value.InTask]
	if len(tasks) == 0 {
		return nil
	}
	if len(tasks) > 1 {
		for up, depth := t.nodes.find(n.value.parent), 0; up != nil && depth < maxDepth; up, depth = t.nodes.find(up.value.parent), depth+1 {
			if up.value.ID == n.value.InTask && up.value.mayBeTask() {
				return up
			}
			if up.value.Kind == vocabulary.KindAgent {
				for _, task := range startedBy(tasks, n.value.start) {
					if within(n, task) && t.isUnder(task, up) {
						return task
					}
				}
			}
		}
	}
	return cmp.Or(containing(tasks, n.value.start), tasks[0])
}

func within(inner, outer *nodeRow) bool {
	return outer.value.start <= inner.value.start && inner.value.start <= outer.value.end
}

// isUnder follows the parents that the producer wrote.
func (t *trace) isUnder(n, ancestor *nodeRow) bool {
	for depth := 0; n != nil && depth < maxDepth; depth++ {
		if n = t.nodes.find(n.value.parent); n == ancestor {
			return true
		}
	}
	return false
}

// lostTask returns the task that a tool span names but is not under, or nil.
func (t *trace) lostTask(n *nodeRow) *nodeRow {
	if n.value.InTask == "" {
		return nil
	}
	if task := t.namedTask(n); task != nil && !t.isUnder(n, task) && !t.isUnder(task, n) {
		return task
	}
	return nil
}

func (t *trace) parentOf(n *nodeRow) *nodeRow {
	if up := cmp.Or(t.lostTask(n), t.nodes.find(n.value.parent)); up != nil {
		return up
	}
	if t.head == nil || t.head == n || (n.value.Kind == vocabulary.KindAgent && !within(n, t.head)) {
		return nil
	}
	return t.head
}

func (t *trace) lineageOf(n *nodeRow, depth int) *lineage {
	l := &n.value.lineage
	if l.generation == t.generation {
		return l
	}
	*l = lineage{generation: t.generation, cyclic: true, top: n}
	if up := t.parentOf(n); up != nil && depth < maxDepth {
		if above := t.lineageOf(up, depth+1); !above.cyclic {
			l.up, l.top, l.owner, l.task, l.root = up, above.top, above.owner, above.task, above.root
			if up.value.Kind > vocabulary.KindGroup {
				l.owner = up
			}
			if up.value.Kind == vocabulary.KindTask || (up.value.Kind == vocabulary.KindAgent && above.root != up) {
				l.task = up
			}
		}
	}
	if n.value.Kind == vocabulary.KindAgent && l.owner == nil {
		l.root = n
	}
	l.cyclic = false
	return l
}

// rootOf returns the root of a node's run, or nil if that has not come.
func (t *trace) rootOf(n *nodeRow) *nodeRow {
	l := t.lineageOf(n, 0)
	if l.root != nil {
		return l.root
	}
	if root := containing(t.roots, n.value.start); root != nil && n.value.Kind > vocabulary.KindGroup {
		return root
	}
	// With no agent span, the outermost span stands for the run. If its parent is
	// in another process, the agent may be there, and gets the idle timeout to show.
	top := &l.top.value
	if top.Kind < vocabulary.KindTool && (top.parent == spanID{} || (top.remote && t.expired)) {
		return l.top
	}
	return nil
}

// taskAbove returns the task that a node is in, or nil.
func (t *trace) taskAbove(n, root *nodeRow) *nodeRow {
	if task := t.lineageOf(n, 0).task; task != root {
		return task
	}
	return nil
}

// wrapper returns the tool span that a tool span is the inside of, or nil.
func (t *trace) wrapper(n *nodeRow) *nodeRow {
	if outer := t.lineageOf(n, 0).owner; outer != nil && outer.value.Kind == vocabulary.KindTool && sameCall(outer, n) {
		return outer
	}
	return nil
}

func sameCall(a, b *nodeRow) bool {
	if a.value.ID != "" && a.value.ID == b.value.ID {
		return true
	}
	return a.value.Name == b.value.Name
}

func localID(n *nodeRow) string {
	switch {
	case n == nil:
		return ""
	case n.value.ID != "":
		return n.value.ID
	}
	return hex.EncodeToString(n.key[:])
}
