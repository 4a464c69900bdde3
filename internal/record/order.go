package record

import (
	"cmp"
	"maps"
	"slices"

	"github.com/runstitch/runstitch/internal/event"
)

// timeline orders a record's entries by time. Events that came in one read share
// a time, and a span has only its last event's seq, so among those a beginning
// goes just before the first thing that is known to have happened within it.
func (b *Builder) timeline(r *Record) Timeline {
	t := Timeline{tasks: r.Tasks, tools: r.Tools, approvals: r.Approvals}
	t.moments = make([]moment, 0, 2*len(r.Tasks)+3*len(r.Tools)+2*len(r.Approvals)+len(b.notes)+2*len(b.turns))
	firstInTask := map[Text]position{}
	within := func(task Text, at position) {
		// Each step up lowers a position, so a cycle of parents ends.
		for task != "" && (firstInTask[task] == 0 || at < firstInTask[task]) {
			firstInTask[task] = at
			if known := b.tasks[string(task)]; known != nil {
				task = known.Parent
			}
		}
	}

	gates := map[Text]*Approval{}
	for i, approval := range r.Approvals {
		s := approval.standing
		gates[approval.Tool] = cmp.Or(gates[approval.Tool], approval)
		t.add(cmp.Or(approval.StartedAt, s.time), s.position, phaseApprovalRequested, i)
		if s.over() {
			t.add(s.time, s.position, phaseApprovalDecided, i)
		}
	}
	for i, tool := range r.Tools {
		within(tool.Task, t.addTool(i, tool, gates[Text(tool.ID)]))
	}
	for _, n := range slices.SortedFunc(maps.Values(b.notes), note.compare) {
		within(Text(n.Task), n.position)
		if n.Type == event.TypeCheckStarted || n.Type == event.TypeRetry {
			t.addOther(n.Entry, n.position, phaseOpening)
		} else {
			t.addOther(n.Entry, n.position, phaseNote)
		}
	}
	for _, task := range r.Tasks {
		within(Text(task.ID), task.standing.position)
	}
	for i, task := range r.Tasks {
		if task.StartedAt.Known() {
			t.add(task.StartedAt, firstInTask[Text(task.ID)], phaseTaskStarted, i)
		}
		if task.standing.rank != rankOpened {
			t.add(task.standing.time, task.standing.position, phaseTaskFinished, i)
		}
	}
	for _, number := range slices.Sorted(maps.Keys(b.turns)) {
		t.addTurn(number, b.turns[number])
	}
	slices.SortFunc(t.moments, func(a, b moment) int {
		if a.time != b.time {
			return cmp.Compare(a.time, b.time)
		}
		return cmp.Or(cmp.Compare(a.position, b.position), cmp.Compare(a.phase, b.phase), cmp.Compare(a.index, b.index))
	})
	return t
}

// addTool returns the position of the call's first entry.
func (t *Timeline) addTool(index int, tool *Tool, gate *Approval) position {
	s := tool.standing
	first := s.position
	if gate != nil {
		first = min(first, gate.standing.position)
	}
	if tool.RequestedAt.Known() {
		t.add(tool.RequestedAt, first, phaseToolRequested, index)
	}
	if tool.StartedAt.Known() {
		t.add(tool.StartedAt, s.position, phaseToolStarted, index)
	}
	if s.rank != rankOpened {
		t.add(s.time, s.position, phaseToolFinished, index)
	}
	return first
}

// addTurn leaves out an ending that a better one has replaced.
func (t *Timeline) addTurn(number int, of *turn) {
	if of.startedAt.Known() {
		started := event.Event{Type: event.TypeRunStarted, Turn: number, Time: of.startedAt.Time()}
		t.addOther(entryOf(&started), positionOf(number, 0), phaseOpening)
	}
	best := of.best()
	for weight, e := range of.endings {
		if e != nil && (e == best || rank(weight) == rankWaiting) { //nolint:gosec // The index is a rank.
			entry := Entry{Time: e.time, Type: e.kind, Evidence: e.evidence(), Line: e.line, Status: string(e.state)}
			t.addOther(entry, positionOf(number, lastSeq), phaseNote)
		}
	}
}
