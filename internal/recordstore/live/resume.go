package live

import (
	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/eventjson"
	"github.com/runstitch/runstitch/internal/record"
)

// Resume takes in the turns that a processor goes on with after a restart, unless
// the view has them already. Like Add, it never waits for the database.
func (v *View) Resume(turns []control.OpenTurn) {
	now := v.clock.Now()
	for _, turn := range turns {
		started := &turn.Events[0]
		f := &flight{firstHeard: now, lastHeard: now, head: record.Live{Turn: 1, StartedAt: record.TimeOf(started.Time), TraceID: started.Trace.ID}}
		for i := range turn.Events {
			// Several of these events may have the same seq, and none is a repeat.
			f.lastSeq = 0
			if body, err := eventjson.String(&turn.Events[i]); err == nil {
				f.apply(logged{kind: turn.Events[i].Type, body: body})
			}
		}
		f.lastSeq = turn.LastSeq
		key := record.Key{Tenant: event.Name(started.Tenant), ID: event.Name(started.RunID)}
		s := &v.shards[shardOf(key.ID)]
		s.mu.Lock()
		if s.flights[key] == nil && len(s.flights) < runsPerShard {
			s.flights[key] = f
		}
		s.mu.Unlock()
	}
}
