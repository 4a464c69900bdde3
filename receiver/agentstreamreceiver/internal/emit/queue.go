package emit

import (
	"errors"
	"sync"
	"time"

	"github.com/runstitch/runstitch/internal/event"
)

const (
	// maxQueuedEvents bounds each queue. Past it, events are dropped.
	maxQueuedEvents = 50_000
	// queueListEvents keeps each list short, so that a queue grows without being copied.
	queueListEvents = 64
)

var errQueueFull = errors.New("the receiver's queue is full")

// queue holds events for one sender, which also encodes them: a stream then waits
// for neither, and encoding many in a row takes half the CPU.
type queue struct {
	// filled wakes the sender.
	filled chan struct{}

	mu    sync.Mutex
	lists []*eventList
}

// add reports whether there was room.
func (q *queue) add(agent string, e *event.Event) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lists) == 0 {
		q.filled <- struct{}{}
	}
	if len(q.lists) == 0 || len(q.lists[len(q.lists)-1].events) == queueListEvents {
		if len(q.lists)*queueListEvents >= maxQueuedEvents {
			return false
		}
		q.lists = append(q.lists, newEventList(&queueLists))
	}
	q.lists[len(q.lists)-1].add(agent, e)
	return true
}

// drain calls send with what has gathered, until stopping is closed and the
// queue is empty.
func (q *queue) drain(gather time.Duration, stopping <-chan struct{}, send func([]*eventList)) {
	for {
		select {
		case <-q.filled:
		case <-stopping:
			select {
			case <-q.filled:
			default:
				return
			}
		}
		select {
		case <-time.After(gather):
		case <-stopping:
		}
		q.mu.Lock()
		gathered := q.lists
		q.lists = nil
		q.mu.Unlock()
		send(gathered)
		for _, list := range gathered {
			list.release()
		}
	}
}
