package control

import (
	"slices"
	"sync"

	"github.com/runstitch/runstitch/internal/event"
)

// The Collector gives an exporter no way to the components in front of it, so
// those that the records' API has to reach are listed for the whole process.
var (
	holders   registry[Holder]
	receivers registry[func() Status]
)

// StopResult says what an operator's stop achieved. A greater value did more.
type StopResult int

const (
	// StopNotFound says that nothing in this process holds the run.
	StopNotFound StopResult = iota
	// StopAlreadyOver says that the run has ended.
	StopAlreadyOver
	// StopImpossible says that the run is known, but its source has no way to end it.
	StopImpossible
	// StopRecorded says that the run has no open connection. It is ended, and
	// its next request will be refused.
	StopRecorded
	// StopSent says that the run's connections were told to end it.
	StopSent
)

// Holder is a component that holds runs: a processor or a receiver.
type Holder interface {
	// StopRun acts on the verdict, and does not wait for the run to end.
	StopRun(Verdict) StopResult
	// ForgetRun erases the content of a run whose record was deleted, and all else
	// that the run's limits do not need.
	ForgetRun(RunKey)
}

// AddHolder lets StopRun and ForgetRun reach h until remove is called.
func AddHolder(h Holder) (remove func()) { return holders.add(h) }

// StopRun ends a run on an operator's word, wherever this process holds it.
//
// Holders are asked in the order in which they were added. The Collector starts
// processors before receivers, so a processor knows of the stop before a source
// reports the run's ending.
func StopRun(run RunKey) StopResult {
	result := StopNotFound
	for _, h := range holders.all() {
		result = max(result, h.StopRun(OperatorVerdict(run)))
	}
	return result
}

// ForgetRun tells every Holder that a run's record was deleted.
func ForgetRun(run RunKey) {
	for _, h := range holders.all() {
		h.ForgetRun(run)
	}
}

// Expirer is a Holder that also hears of the records which retention removes.
type Expirer interface {
	// ExpireRun does what ForgetRun does. It is a method of its own so that a Holder whose
	// ForgetRun is costly, such as one that rewrites a file, can leave it out.
	ExpireRun(RunKey)
}

// ExpireRun tells every Expirer that a run's record has passed its retention.
func ExpireRun(run RunKey) {
	for _, h := range holders.all() {
		if expirer, ok := h.(Expirer); ok {
			expirer.ExpireRun(run)
		}
	}
}

// Status is what a receiver tells an operator about itself.
type Status struct {
	Listeners []Listener
	// Unenforced counts, since the receiver started, the requests on which a
	// limit could not act.
	Unenforced []Unenforced
}

// Listener is an address at which runs come in.
type Listener struct {
	// Source is event.SourceProxy or event.SourcePush.
	Source event.Source
	// URL has a scheme, a host and a port.
	URL string
}

// Unenforced counts the requests of one route that escaped their limits for one cause.
type Unenforced struct {
	Route    string
	Cause    event.Gap
	Requests int64
}

// AddReceiver lets ReceiverStatus call status until remove is called.
func AddReceiver(status func() Status) (remove func()) { return receivers.add(status) }

// ReceiverStatus joins the status of all receivers in this process.
func ReceiverStatus() Status {
	var all Status
	for _, status := range receivers.all() {
		one := status()
		all.Listeners = append(all.Listeners, one.Listeners...)
		all.Unenforced = append(all.Unenforced, one.Unenforced...)
	}
	return all
}

// registry is a list that is safe for concurrent use.
type registry[T any] struct {
	mu    sync.Mutex
	items []*T
}

func (r *registry[T]) add(item T) (remove func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, &item)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.items = slices.DeleteFunc(r.items, func(other *T) bool { return other == &item })
	}
}

func (r *registry[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	items := make([]T, len(r.items))
	for i, item := range r.items {
		items[i] = *item
	}
	return items
}
