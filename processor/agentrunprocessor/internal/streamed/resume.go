package streamed

import (
	"cmp"
	"slices"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
)

// maxOpenItemsShown is as many as a page shows of a run in flight.
const maxOpenItemsShown = 256

// OpenTurns describes the newest open turn of each run that was loaded, but for deleted runs.
func (g *Engine) OpenTurns() (turns []control.OpenTurn) {
	for r := range g.Open() {
		if len(r.openTurns) > 0 && !r.erasing && !r.Connected() {
			turns = append(turns, r.describeTurn(slices.MaxFunc(r.openTurns, func(a, b *turnRow) int { return cmp.Compare(a.Key, b.Key) })))
		}
	}
	return turns
}

func (r *run) describeTurn(t *turnRow) control.OpenTurn {
	events := []event.Event{{Type: event.TypeRunStarted, Turn: t.Key, Time: t.Value.start.Time(), Labels: r.Labels}}
	// If there are too many, approvals are what a person has to see.
	rank := func(it *itemRow) int {
		if it.Key.kind == kindApproval {
			return it.Position() - r.items.Len()
		}
		return it.Position()
	}
	open := slices.SortedFunc(slices.Values(r.openItems), func(a, b *itemRow) int { return rank(a) - rank(b) })
	for _, it := range open[:min(len(open), maxOpenItemsShown)] {
		if !it.Value.waiting { // The span of the turn that left it waiting tells of it.
			events = append(events, openingEvents(it)...)
		}
	}
	slices.SortStableFunc(events[1:], func(a, b event.Event) int { return cmp.Compare(a.Seq, b.Seq) })
	for i := range events {
		events[i].RunID, events[i].Tenant, events[i].Trace, events[i].Untimed = r.RunID, r.Tenant, r.Trace, r.untimed
	}
	return control.OpenTurn{Events: events, LastSeq: t.Value.lastSeq}
}

// openingEvents returns the events that would bring an item to where it stands.
func openingEvents(it *itemRow) []event.Event {
	v := &it.Value
	e := event.Event{Turn: v.turn, Seq: v.seq, Time: v.started.Time(), TaskID: v.Task, WorkerID: v.worker}
	switch it.Key.kind {
	case kindTask:
		e.Type, e.TaskID, e.TaskName, e.ParentTaskID = event.TypeTaskStarted, it.Key.id, v.Name, v.Task
	case kindApproval:
		e.Type, e.ApprovalID, e.CallID, e.ToolName, e.ExpiresAt = event.TypeApprovalRequested, it.Key.id, v.link, v.Name, v.expires.Time()
	case kindCall:
		e.Type, e.CallID, e.ToolName, e.Bookkeeping = event.TypeToolStarted, it.Key.id, v.Name, v.Bookkeeping
		requested := e
		requested.Type, requested.Time = event.TypeToolRequested, v.requested.Time()
		if v.started == 0 {
			return []event.Event{requested}
		}
		e.Evidence = event.EvidenceInferred
		if v.startSeen {
			e.Evidence = event.EvidenceObserved
		}
		return []event.Event{requested, e}
	default:
		e.Type, e.CheckID = event.TypeCheckStarted, it.Key.id
	}
	return []event.Event{e}
}
