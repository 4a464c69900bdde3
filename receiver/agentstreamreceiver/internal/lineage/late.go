package lineage

import (
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// LateResults are results for calls that their run has closed out. They come with a
// request that is refused, or with the person's next message, and correct the record
// without opening a turn.
type LateResults struct {
	table    *Table
	run      *run
	identity turn.Run
	history  *dialect.History
	calls    []turn.Call
	at       time.Time
}

// lateResults takes from the matched step the calls that the request may answer.
func (t *Table) lateResults(c *clues, m *match) *LateResults {
	s := m.step
	if s == nil || len(c.rounds) == 0 || s.continued || s == m.repeats || s.state == stepStreaming || !c.rounds[m.age].answers {
		return nil
	}
	r := s.run
	calls := slices.Concat(s.open.Calls, s.lost)
	if len(calls) == 0 || !r.ownedBy(c.owner) {
		return nil
	}
	s.open.Calls, s.lost = nil, nil
	identity := turn.Run{Tenant: r.tenant, ID: r.id, Trace: r.trace, Labels: r.labels}
	return &LateResults{table: t, run: r, identity: identity, history: c.history, calls: calls, at: c.Time}
}

// Agent returns the name of the run's agent.
func (l *LateResults) Agent() string { return l.identity.Labels.Agent }

// Send gives the results' events to send, as Exchange.Send does. It must be called
// before the request's own exchange is started.
func (l *LateResults) Send(settings turn.Settings, send func([]event.Event)) error {
	var sink collector
	t := turn.New(l.identity, settings, &sink, l.at)
	t.Restore(&turn.Saved{Calls: l.calls})
	t.Resume(0, 0)
	l.history.Finish(t, l.history.Answers(t.OpenCalls()))
	events := slices.DeleteFunc(sink.events, func(e event.Event) bool { return e.Type != event.TypeToolFinished })
	if len(events) == 0 {
		return nil
	}
	out := &l.run.out
	out.Lock()
	defer out.Unlock()
	out.number(events)
	send(events)
	return l.table.saveAgain(l.run)
}

// collector is a turn.Sink that keeps the events.
type collector struct{ events []event.Event }

func (c *collector) Event(e *event.Event) { c.events = append(c.events, *e) }
func (*collector) Hint(string)            {}
func (*collector) Ignored(string)         {}
