package job

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
)

// watcher is shown each event of the run as it happens.
type watcher interface{ watch(*event.Event) }

// run is the command's run. To the proxy it is the processor, and to the processor
// it is a source with one turn, which stays open for as long as the command lives.
// So the run's clock is the wall clock, and no model's answer can end it.
type run struct {
	// Processor is the real one.
	control.Processor
	key     control.RunKey
	watcher watcher
	handle  *control.Handle
	// stopped is done once the command has to be ended.
	stopped context.Context
	stop    context.CancelFunc

	// mu orders the events, and guards the fields up to answersMu.
	mu     sync.Mutex
	labels event.Labels
	seq    int64
	// gaps came with events that were left out, and go with the next.
	gaps            []event.Gap
	sawModelRequest bool

	// answersMu guards the rest. The processor answers while mu is held.
	answersMu sync.Mutex
	exchanges map[*control.Handle]struct{}
	verdict   *control.Verdict
}

func newRun(id string, processor control.Processor, watcher watcher) *run {
	r := &run{key: control.RunKey{ID: id}, Processor: processor, watcher: watcher, exchanges: map[*control.Handle]struct{}{}}
	r.stopped, r.stop = context.WithCancel(context.Background())
	r.handle = control.NewHandle(control.ModeLive, r.takeVerdict)
	r.handle.Register(r.key)
	return r
}

// prepare must come before the command can send a request.
func (r *run) prepare(labels event.Labels) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.labels = labels
}

// begin starts the run's clock, unless the command's first request was quicker.
func (r *run) begin() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seq == 0 {
		r.apply(event.Event{Type: event.TypeRunStarted, Time: time.Now(), Labels: r.labels})
	}
}

// end takes the state and the reason. No event may follow.
func (r *run) end(ending event.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.sawModelRequest {
		r.gaps, r.labels.CallsHidden = append(r.gaps, event.GapNoModelTraffic), true
	}
	ending.Type, ending.Time, ending.Labels = event.TypeRunFinished, time.Now(), r.labels
	r.apply(ending)
	r.handle.Close()
}

// apply makes e the next event of the one turn. The caller holds mu.
func (r *run) apply(e event.Event) {
	r.seq++
	e.RunID, e.Turn, e.Seq, e.Trace = r.key.ID, 1, r.seq, event.Trace{ID: ids.Trace(r.key.Tenant, r.key.ID)}
	e.Gaps, r.gaps = slices.Concat(r.gaps, e.Gaps), nil
	// The processor fails only on a fault of its own, which must not cut a stream.
	if r.Processor.ApplyLive(r.handle, r.labels.Agent, []event.Event{e}) != nil {
		r.gaps = slices.Concat(e.Gaps, []event.Gap{event.GapDroppedTelemetry})
	}
	if e.Type != event.TypeRunStarted || r.seq == 1 {
		r.watcher.watch(&e)
	}
}

// Capabilities implements consumer.Traces.
func (*run) Capabilities() consumer.Capabilities { return consumer.Capabilities{} }

// ConsumeTraces implements consumer.Traces. It only attaches the run to the proxy,
// whose events then come through ApplyLive.
func (r *run) ConsumeTraces(ctx context.Context, _ ptrace.Traces) error {
	control.LinkFromContext(ctx).Attach(r)
	return nil
}

// ApplyLive implements control.Processor, for the events of one of the command's requests.
func (r *run) ApplyLive(exchange *control.Handle, _ string, events []event.Event) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.join(exchange)
	for i := range events {
		e := events[i]
		r.relabel(&e)
		switch {
		case e.EndsTurn():
			r.gaps = append(r.gaps, e.Gaps...)
			r.leave(exchange, &e)
		case e.Outcome == event.OutcomeWaiting, e.State == event.StateAwaitingInput:
			// What a response leaves open for the next request simply stays open.
			r.gaps = append(r.gaps, e.Gaps...)
			r.announceArguments(&e)
		default:
			// Each run.started is passed on too, since a spent budget refuses it.
			r.sawModelRequest, e.Unaccepted = true, false
			r.apply(e)
			r.markUnfinishedCall(&e)
		}
	}
	_, stops := r.handle.Claimed()
	exchange.Claim(stops)
	if r.handle.UsageRequired() {
		exchange.RequireUsage()
	}
	return nil
}

// announceArguments gives the processor the hash of an open call's arguments. If the
// call is never answered, nothing else would, and its repeats would be counted short.
func (r *run) announceArguments(waiting *event.Event) {
	if waiting.CallID != "" && waiting.ArgumentsHash != "" {
		r.apply(event.Event{
			Type: event.TypeProgress, Time: waiting.Time, Evidence: event.EvidenceObserved,
			CallID: waiting.CallID, ToolName: waiting.ToolName, TaskID: waiting.TaskID, ArgumentsHash: waiting.ArgumentsHash,
		})
	}
}

// markUnfinishedCall says that a model call which broke off may have used more than it
// reported. The processor would learn that from the ending of the call's turn.
func (r *run) markUnfinishedCall(e *event.Event) {
	if step := e.ModelStep; step != nil && step.Outcome != event.OutcomeSucceeded && step.Tokens().Known() {
		spend := event.Spend{Usage: event.Usage{OutputTokens: event.Known(0)}, LowerBound: true, Closing: true}
		r.apply(event.Event{Type: event.TypeUsage, Time: e.Time, Labels: event.Labels{Model: e.Model}, Spend: spend})
	}
}

// relabel keeps what a request tells about the model and its client. The labels
// that describe the run as a whole are the command's.
func (r *run) relabel(e *event.Event) {
	if e.Labels == (event.Labels{}) {
		return
	}
	learned := event.Labels{Dialect: e.Dialect, Model: e.Model, ModelAPI: e.ModelAPI, ConversationID: e.ConversationID, RequestedBudget: e.RequestedBudget}
	if r.labels.User == "" {
		learned.User = e.User
	}
	if e.Source == "" {
		e.Labels = learned // A model call names its own model, which need not be the run's.
		return
	}
	r.labels.Merge(learned)
	e.Labels = r.labels
}

// join passes the verdict on to a request, now or when it comes.
func (r *run) join(exchange *control.Handle) {
	r.answersMu.Lock()
	defer r.answersMu.Unlock()
	r.exchanges[exchange] = struct{}{}
	if r.verdict != nil {
		exchange.Stop(*r.verdict)
	}
}

func (r *run) leave(exchange *control.Handle, ending *event.Event) {
	r.answersMu.Lock()
	defer r.answersMu.Unlock()
	delete(r.exchanges, exchange)
	if r.verdict != nil && ending.State == r.verdict.State() && ending.Reason == r.verdict.Reason() {
		r.stop()
	}
}

// takeVerdict is called by the processor with each of its answers.
func (r *run) takeVerdict() {
	if _, verdict := r.handle.Take(); verdict != nil {
		r.enforce(*verdict)
	}
}

// enforce cuts the requests in flight. The first verdict stands.
//
// Tokens and money are reported once they are spent, perhaps by the command's last
// answer. For those limits the command is ended only when the proxy has cut or
// refused a request, so that finished work is not turned into an error.
func (r *run) enforce(verdict control.Verdict) {
	r.answersMu.Lock()
	defer r.answersMu.Unlock()
	if r.stopped.Err() != nil {
		return
	}
	r.verdict = &verdict
	if name := verdict.Budget.Measure(); name != event.BudgetTokens && name != event.BudgetCost {
		r.stop()
	}
	for exchange := range r.exchanges {
		exchange.Stop(verdict)
	}
}

// stopAfter holds the command to the wall clock. The processor's own timer is not
// enough: it gives one verdict, and its clock stands still during an approval.
func (r *run) stopAfter(limit time.Duration) *time.Timer {
	// A limit is exhausted once it is passed, and is counted in milliseconds.
	return time.AfterFunc(limit+2*time.Millisecond, func() {
		r.enforce(control.BudgetVerdict(r.key, event.Budget{Name: event.BudgetDuration, Limit: limit.Milliseconds(), Status: event.BudgetExhausted}))
	})
}

// verdictActedOn returns the verdict for which the command has to be ended, or nil.
func (r *run) verdictActedOn() *control.Verdict {
	r.answersMu.Lock()
	defer r.answersMu.Unlock()
	if r.stopped.Err() == nil {
		return nil
	}
	return r.verdict
}
