// Package watch picks the events of runs that a person should hear of, words
// them, and folds a storm of them into a count.
package watch

import (
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/eventjson"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/internal/statestore"
)

const (
	// endingGrace lets the ending that follows an exhausted limit speak for both.
	endingGrace = 3 * time.Second
	// retryGrace lets the client of a model API retry a failed request.
	retryGrace = 20 * time.Second

	// maxRemembered bounds the events that are known to be dealt with.
	maxRemembered = 50_000
	// maxHeldRuns bounds the runs with a message that is not due yet. Past it, a
	// message is sent early and not lost.
	maxHeldRuns = 50_000
)

// Settings are the operator's choices.
type Settings struct {
	Kinds         []Kind
	ApprovalAfter time.Duration
	PagesURL      string
	// MaxMessages is how many events in one Window get a message of their own.
	MaxMessages int
	Window      time.Duration
}

// Watcher reads the spans and the logged events of runs. It is safe for concurrent use.
type Watcher struct {
	settings Settings
	// send must not block.
	send func(*Message)

	// mu guards all below.
	mu sync.Mutex
	// settled has the events that were told of or called off. Spans can be
	// delivered twice, and spans and logs show the same event.
	settled *simplelru.LRU[eventKey, struct{}]
	held    map[record.Key][]*heldMessage
	storm   storm
	closed  bool
	// store keeps the held approvals. It may be nil.
	store *statestore.Store
}

// eventKey names one event.
type eventKey struct {
	run  record.Key
	kind Kind
	// detail is an approval's id or an ending's turn. A run has one event for its
	// budgets and one for its quotas, however often they are restated.
	detail string
}

// heldMessage is sent when its timer fires, unless something calls it off first.
type heldMessage struct {
	key     eventKey
	turn    int
	message *Message
	timer   *time.Timer
}

// New returns a Watcher that passes each message to send.
func New(settings Settings, send func(*Message)) *Watcher {
	settled, _ := simplelru.NewLRU[eventKey, struct{}](maxRemembered, nil) // It fails only for a size below 1.
	return &Watcher{settings: settings, send: send, settled: settled, held: map[record.Key][]*heldMessage{}}
}

// Spans reads what the processor exported.
func (w *Watcher) Spans(traces ptrace.Traces) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for run, span := range record.Spans(traces, content.PolicyNone) {
		for i := range span.Notes {
			w.see(run, &span.Notes[i], span)
		}
		w.see(run, &span.Event, span)
		if span.EndsTurn() {
			w.seeEnding(run, span)
		}
	}
}

// Logs reads the receiver's events. They show what has no span yet: an approval
// in a stream that stays open, and the start of a retry.
func (w *Watcher) Logs(logs plog.Logs) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, resource := range logs.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			if scope.Scope().Name() != spanform.EventScope {
				continue
			}
			for _, logged := range scope.LogRecords().All() {
				w.seeLogged(logged)
			}
		}
	}
}

func (w *Watcher) seeLogged(logged plog.LogRecord) {
	kind := event.Type(logged.EventName())
	relevant := kind == event.TypeApprovalRequested || kind == event.TypeApprovalDecided || kind == event.TypeRunStarted && len(w.held) > 0
	var span record.Span
	if !relevant || eventjson.Parse([]byte(logged.Body().Str()), &span.Event) != nil {
		return
	}
	if tenant, ok := logged.Attributes().Get(spanform.KeyTenant); ok {
		span.Tenant = tenant.Str()
	}
	span.TraceID, span.Content = logged.TraceID(), event.Content{}
	w.see(record.Key{Tenant: span.Tenant, ID: span.RunID}, &span.Event, &span)
}

// see takes in one event, which is that of span or one of its notes.
func (w *Watcher) see(run record.Key, e *event.Event, span *record.Span) {
	// A later turn shows that the client retried what had gone wrong.
	w.callOff(run, func(held *heldMessage) bool {
		return e.Turn > held.turn && (held.key.kind == KindFailed || held.key.kind == KindInterrupted)
	})
	switch e.Type {
	case event.TypeApprovalRequested:
		wait := w.settings.ApprovalAfter
		w.tell(eventKey{run, KindApproval, e.ApprovalID}, span, wait, func(head *record.Row) string { return approvalSentence(head, e, wait) })
	case event.TypeApprovalDecided:
		key := eventKey{run, KindApproval, e.ApprovalID}
		w.callOff(run, func(held *heldMessage) bool { return held.key == key })
		w.settled.Add(key, struct{}{})
	case event.TypeBudgetExhausted:
		if e.Budget != nil {
			w.tell(eventKey{run, kindOfLimit(e.Budget), ""}, span, endingGrace, func(head *record.Row) string { return limitSentence(head, e.Budget) })
		}
	default:
	}
}

func (w *Watcher) seeEnding(run record.Key, span *record.Span) {
	kind := kindOfEnding(span.State, span.Reason)
	if kind == "" {
		return
	}
	w.callOff(run, func(held *heldMessage) bool { return held.key.kind == KindApproval })
	key, wait := eventKey{run, kind, strconv.Itoa(span.Turn)}, time.Duration(0)
	switch {
	case kind == KindBudget, kind == KindQuota:
		key.detail = ""
		w.release(run, func(held *heldMessage) bool { return held.key == key })
	case span.ModelAPI && (kind == KindFailed || kind == KindInterrupted):
		wait = retryGrace
	}
	w.tell(key, span, wait, endingSentence)
}

// tell sends the message for an event after a wait, unless it is not wanted or not news.
func (w *Watcher) tell(key eventKey, span *record.Span, wait time.Duration, sentence func(*record.Row) string) {
	if w.closed || w.isHeld(key) || !slices.Contains(w.settings.Kinds, key.kind) || w.settled.Contains(key) {
		return
	}
	head := headOf(key.run, span)
	message := newMessage(key.kind, sentence(head), runLink(w.settings.PagesURL, key.run))
	message.Run = head
	if wait == 0 || len(w.held) >= maxHeldRuns {
		w.deliver(key, message)
		return
	}
	held := &heldMessage{key: key, turn: span.Turn, message: message}
	w.hold(held, wait)
	w.save(held, time.Now().Add(wait))
}

func (w *Watcher) isHeld(key eventKey) bool {
	return slices.ContainsFunc(w.held[key.run], func(held *heldMessage) bool { return held.key == key })
}

func (w *Watcher) hold(held *heldMessage, wait time.Duration) {
	key, message := held.key, held.message
	held.timer = time.AfterFunc(wait, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if len(w.release(key.run, func(other *heldMessage) bool { return other == held })) > 0 {
			w.deliver(key, message)
		}
	})
	w.held[key.run] = append(w.held[key.run], held)
}

// release stops holding the messages of a run that match, and returns them.
func (w *Watcher) release(run record.Key, matches func(*heldMessage) bool) (released []*heldMessage) {
	kept := slices.DeleteFunc(w.held[run], func(held *heldMessage) bool {
		if !matches(held) {
			return false
		}
		held.timer.Stop()
		w.unsave(held)
		released = append(released, held)
		return true
	})
	if len(kept) == 0 {
		delete(w.held, run)
	} else {
		w.held[run] = kept
	}
	return released
}

// callOff drops held messages for good.
func (w *Watcher) callOff(run record.Key, matches func(*heldMessage) bool) {
	for _, held := range w.release(run, matches) {
		w.settled.Add(held.key, struct{}{})
	}
}

// Close sends what was only held for a moment, and the count of a storm.
// Approvals that have not waited long enough yet stay saved.
func (w *Watcher) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed, w.store = true, nil
	for run := range w.held {
		for _, held := range w.release(run, func(*heldMessage) bool { return true }) {
			if held.key.kind != KindApproval {
				w.deliver(held.key, held.message)
			}
		}
	}
	w.endWindow()
}
