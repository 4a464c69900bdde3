package record

import "github.com/runstitch/runstitch/internal/event"

// Live is what the logs have shown of a turn in flight.
type Live struct {
	Turn      int      `json:"turn"`
	StartedAt Time     `json:"started_at"`
	TraceID   [16]byte `json:"trace"`
	event.Labels
	// Spend and ToolCalls are this turn's alone.
	event.Spend
	ToolCalls int64 `json:"tool_calls,omitzero"`
	// Events are those that no span tells of yet.
	Events []event.Event `json:"-"`
}

// AddLive takes in a turn in flight, after all spans. It does nothing if that
// turn is over, so the logs never change a finished record.
func (b *Builder) AddLive(live *Live) {
	if last := b.lastEnding(); last != nil && last.position.turn() >= live.Turn {
		return
	}
	b.live = live
	b.trace.offer(live.TraceID, live.Turn)
	b.see(&Fact{Event: event.Event{Turn: live.Turn, Time: live.StartedAt.Time()}})
	b.turn(live.Turn).startedAt = live.StartedAt
	for i := range live.Events {
		b.addFact(&Fact{Event: live.Events[i]})
	}
}
