package emit

import (
	"iter"
	"sync"

	"github.com/runstitch/runstitch/internal/event"
)

// eventList is events in order, each with the agent whose resource it belongs to.
type eventList struct {
	events []event.Event
	// groups divide events into stretches of one agent.
	groups []group
	pool   *sync.Pool
}

type group struct {
	agent string
	end   int
}

// An Event is large, so lists are reused, and a stream that is idle holds none.
// Measured alone, reuse saves 12% of the CPU of a push.
// A push's lists grow far longer than a queue's, and are kept apart.
var batchLists, queueLists sync.Pool

func newEventList(pool *sync.Pool) *eventList {
	if l, ok := pool.Get().(*eventList); ok {
		return l
	}
	return &eventList{pool: pool}
}

func (l *eventList) release() {
	// The list of a backlog is not held for ever.
	const maxReusedEvents = 8192
	if cap(l.events) > maxReusedEvents {
		return
	}
	clear(l.events)
	l.events, l.groups = l.events[:0], l.groups[:0]
	l.pool.Put(l)
}

func (l *eventList) add(agent string, e *event.Event) {
	l.events = append(l.events, *e)
	if len(l.groups) == 0 || l.groups[len(l.groups)-1].agent != agent {
		l.groups = append(l.groups, group{agent: agent})
	}
	l.groups[len(l.groups)-1].end = len(l.events)
}

// byAgent yields each stretch of one agent's events.
func (l *eventList) byAgent() iter.Seq2[string, []event.Event] {
	return func(yield func(string, []event.Event) bool) {
		start := 0
		for _, g := range l.groups {
			if !yield(g.agent, l.events[start:g.end]) {
				return
			}
			start = g.end
		}
	}
}

// eventsOf yields each event of lists, with its agent.
func eventsOf(lists ...*eventList) iter.Seq2[string, *event.Event] {
	return func(yield func(string, *event.Event) bool) {
		for _, list := range lists {
			for agent, events := range list.byAgent() {
				for i := range events {
					if !yield(agent, &events[i]) {
						return
					}
				}
			}
		}
	}
}
