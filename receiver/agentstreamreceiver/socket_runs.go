package agentstreamreceiver

import (
	"net/http"
	"sync"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/waiting"
)

// socketSource is a way to a producer that speaks WebSocket, with the
// credentials for connections of our own.
type socketSource struct {
	receiver *streamReceiver
	reading  *reading
	dialect  *dialect.Dialect
	mode     control.Mode
	spec     turnSpec

	transport http.RoundTripper
	url, host string
	header    http.Header
}

func (s *socketSource) route() string { return s.reading.labels.Route }

// socketRuns finds the open runs by any of their names, so that a run is one
// run on however many connections it shows.
type socketRuns struct {
	// mu is taken before a run's lock.
	mu     sync.Mutex
	byName map[socketName]*socketRun
}

// socketName is the name of a run, or of a part of one.
type socketName struct{ tenant, name string }

// finishedKeys are what a run with a real ending leaves in the waiting table.
func finishedKeys(tenant string, names ...string) []string {
	return waiting.Scope{Tenant: tenant, Caller: "finished"}.Keys(names)
}

// finished reports whether the run's real ending is recorded.
func (s *socketSource) finished(name string) bool {
	return s.receiver.waiting.ByKeys(finishedKeys(s.spec.tenant, name), s.receiver.clock.Now()) != nil
}

// join returns the run that a subscription shows, which must later be left, or
// nil if it shows only the history of a run that is over.
func (s *socketSource) join(subscription *dialect.Subscription, part string) *socketRun {
	table, name := &s.receiver.socketRuns, event.Name(subscription.Run)
	table.mu.Lock()
	defer table.mu.Unlock()
	known := table.byName[socketName{s.spec.tenant, name}]
	if known == nil {
		known = table.byName[socketName{s.spec.tenant, event.Name(part)}]
	}
	var earlier *waiting.Entry
	if known != nil {
		joined, left := known.enter(subscription.Role)
		if joined {
			return known
		}
		if earlier = left; len(earlier.Keys) > 0 {
			return nil
		}
	} else if name != "" {
		earlier = s.receiver.waiting.ByID(s.spec.tenant, name, s.receiver.clock.Now())
	}
	if s.finished(name) || s.receiver.ctx.Err() != nil {
		return nil
	}
	run := s.open(subscription, earlier)
	run.enter(subscription.Role)
	table.add(run, name)
	s.receiver.work.Go(func() {
		if known != nil {
			<-known.delivered // Its last events go first.
		}
		run.deliver()
	})
	return run
}

// open starts a run, or takes it up where it was last seen. An ending that we
// inferred there claims no position, so the same turn goes on.
func (s *socketSource) open(subscription *dialect.Subscription, earlier *waiting.Entry) *socketRun {
	run := &socketRun{
		socketSource: s, name: subscription.Run, batch: batch{pipeline: s.receiver.pipeline},
		news: make(chan struct{}, 1), delivered: make(chan struct{}), lastNews: s.receiver.clock.Now(),
	}
	run.handle = control.NewHandle(s.mode, func() { wake(run.news) })
	if subscription.Role == dialect.RoleWatches {
		run.firstHistory = run.lastNews.Add(historyWindow)
	}
	spec := s.spec
	spec.runID, spec.earlier = event.Name(run.name), earlier
	run.turn = s.receiver.newTurn(s.reading, &spec, run)
	if earlier != nil {
		run.turn.Resume(earlier.Turn, earlier.Seq)
		if run.batch.agent = earlier.Labels.Agent; s.mode == control.ModeLive {
			run.turn.Gap(event.GapMissingEvents) // History holds less than a run shows while it goes.
		}
	}
	run.reader = s.receiver.newReader(s.reading, run)
	run.reader.Request.Body = subscription.Request
	run.reader.Use(s.dialect)
	run.reader.Start(run.lastNews)
	run.turn.Begin()
	if s.mode == control.ModeLive && earlier == nil {
		run.send(s.receiver.ctx, &run.batch)
		if number, seq, ok := run.handle.Renumbered(); ok {
			run.turn.Resume(number, seq)
		}
	}
	return run
}

// add gives a run one more name. The lock is held.
func (t *socketRuns) add(run *socketRun, name string) {
	key := socketName{run.spec.tenant, name}
	if name == "" || t.byName[key] == run || len(run.names) >= turn.MaxRemembered {
		return
	}
	if t.byName == nil {
		t.byName = map[socketName]*socketRun{}
	}
	t.byName[key], run.names = run, append(run.names, name)
}

func (t *socketRuns) name(run *socketRun, names ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range names {
		if !run.unlisted {
			t.add(run, event.Name(name))
		}
	}
}

func (t *socketRuns) remove(run *socketRun) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range run.names {
		if key := (socketName{run.spec.tenant, name}); t.byName[key] == run {
			delete(t.byName, key)
		}
	}
	run.names, run.unlisted = nil, true
}
