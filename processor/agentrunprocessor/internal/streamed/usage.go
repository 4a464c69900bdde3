package streamed

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/internal/prices"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
)

// A stream tells of each token twice: in a usage event as soon as it is known, so
// that a budget can act, and again in the model call that used it. A cost is fixed
// when that call ends. Until then the tokens are pending, and have an estimated
// cost. What is still pending when its turn ends is exported as a total.

// Bounds on the lists of a usageBook.
const (
	maxPending        = 256
	maxUnpricedModels = 32
)

// usageBook is what a run's usage is worked out from.
type usageBook struct {
	// settled is the sum of the model calls and totals that were exported.
	settled ledger.Usage
	// pending is below zero where a model call has come ahead of its usage events.
	pending []modelUsage
	// cutOff are the settled calls whose end we inferred. A longer copy of their
	// stream reports their tokens again.
	cutOff []modelUsage
	// unpricedModels has the names under which a model was used whose cost cannot be known.
	unpricedModels []string
	// provider is that of the newest model call.
	provider string
	// lowerBound says that the producer is known to leave some usage out.
	lowerBound bool
	// partialTurns counts the turns whose usage is known to be incomplete.
	partialTurns int
	// traces has what the agent's own spans report.
	traces []traceUsage
}

type modelUsage struct {
	turn  int
	model string
	event.Usage
}

// turnUsage tells whether a turn's usage is complete.
type turnUsage struct {
	// reported and closing say that there was any usage, and some with the turn's ending.
	reported, closing bool
	// calls counts its model calls, and failedCalls those that failed and used nothing.
	calls, failedCalls int
	// lastNumber is the highest number of its model calls and totals.
	lastNumber int64
	// unreportedCall says that a model answered and reported no usage, and that no
	// total has made up for it.
	unreportedCall bool
	partial        bool
}

func (r *run) applyUsage(t *turnRow, e *event.Event, model string) {
	if e.Tokens().Known() || e.Cost.Known() {
		pending := r.usage.pendingOf(t.Key, model)
		pending.Usage = ledger.AddChange(pending.Usage, e.Usage)
		t.Value.usage.reported = t.Value.usage.reported || e.Tokens().Known()
		t.Value.usage.closing = t.Value.usage.closing || e.Closing
		r.usage.lowerBound = r.usage.lowerBound || e.LowerBound
	}
	r.ContextTokens = e.ContextTokens.Or(r.ContextTokens)
	if e.ModelStep != nil {
		r.applyModelCall(t, e, model)
	}
	r.updateUsage()
}

func (r *run) applyModelCall(t *turnRow, e *event.Event, model string) {
	step, turn := e.ModelStep, &t.Value.usage
	turn.calls++
	turn.lastNumber = max(turn.lastNumber, step.Number)
	switch {
	case step.Tokens().Known():
		turn.reported = true
		turn.unreportedCall = turn.unreportedCall && !step.Total
	case step.FirstTokenMS.Known(), step.Outcome == event.OutcomeSucceeded:
		turn.unreportedCall = true
	case step.Outcome == event.OutcomeFailed:
		turn.failedCalls++
	case r.Labels.ModelAPI:
		turn.unreportedCall = true
	}
	r.usage.provider = cmp.Or(step.Provider, r.usage.provider)
	r.usage.removePending(t.Key, model, step.Usage)

	parent := r.turnSpan(t)
	if task := r.taskOf(t, e); task != nil && task.Value.openIndex != notKept {
		parent = r.SpanID(kindTask, task.Key.id)
	}
	// A call that was cut off may end again in a longer copy of the stream.
	localID := strconv.Itoa(t.Key) + "/" + strconv.FormatInt(step.Number, 10) + "/" + strconv.FormatInt(e.Seq, 10) + strconv.FormatBool(e.CloseOut)
	e.Model = model
	r.settleModelCall(spanform.Finished{Event: e, ID: r.SpanID("chat", localID), Parent: parent})
}

// settleModelCall fixes the cost of a model call or a total, and exports it.
func (r *run) settleModelCall(span spanform.Finished) {
	e, book := span.Event, &r.usage
	step := *e.ModelStep
	call := prices.Call{Model: e.Model, RequestModel: step.RequestModel, Provider: step.Provider, Time: r.priceTime(e), Usage: step.Usage, Total: step.Total}
	priced := r.Price(call)
	step.Usage, e.ModelStep = priced.Usage, &step
	book.settled.Merge(priced)
	r.noteMetering(e, call, &priced)
	if e.CloseOut && !r.engine.live && priced.Tokens().Int() > 0 && len(book.cutOff) < maxPending {
		book.cutOff = append(book.cutOff, modelUsage{e.Turn, e.Model, priced.Usage})
	}
	r.Export(span)
}

// priceTime is the time whose prices apply to an event.
func (r *run) priceTime(e *event.Event) time.Time {
	if r.untimed || e.Time.IsZero() {
		return r.engine.Now().Time()
	}
	return e.Time
}

func (b *usageBook) pendingOf(turn int, model string) *modelUsage {
	i := slices.IndexFunc(b.pending, func(p modelUsage) bool { return p.turn == turn && p.model == model })
	switch {
	case i >= 0:
		return &b.pending[i]
	case len(b.pending) >= maxPending && model != "":
		return b.pendingOf(turn, "")
	}
	b.pending = append(b.pending, modelUsage{turn: turn, model: model})
	return &b.pending[len(b.pending)-1]
}

// removePending takes a model call's usage out of what is pending. What its own
// model lacks was reported under another name, or by a call that was cut off.
func (b *usageBook) removePending(turn int, model string, used event.Usage) {
	if used == (event.Usage{}) {
		return
	}
	missing := b.pendingOf(turn, model).take(used)
	for i := range b.pending {
		if b.pending[i].turn == turn {
			missing = b.pending[i].take(missing)
		}
	}
	for i := len(b.cutOff) - 1; i >= 0 && missing.Tokens().Int() > 0; i-- {
		if cut := b.cutOff[i]; cut.turn == turn {
			b.cutOff = slices.Delete(b.cutOff, i, i+1)
			b.settled.Add(negated(cut.Usage))
			if cut.CostSource != event.CostReported {
				cut.Cost = event.Money{}
			}
			pending := b.pendingOf(turn, cut.model)
			pending.Usage = pending.Plus(cut.Usage)
			missing = pending.take(missing)
		}
	}
	own := b.pendingOf(turn, model)
	own.Usage = own.Plus(negated(missing))
	b.pending = slices.DeleteFunc(b.pending, func(p modelUsage) bool { return p.turn == turn && isNothing(p.Usage) })
}

// take removes as much of wanted as p has, and returns the rest.
func (p *modelUsage) take(wanted event.Usage) (missing event.Usage) {
	missing = ledger.AtLeastZero(wanted.Minus(ledger.AtLeastZero(p.Usage)))
	p.Usage = p.Minus(wanted.Minus(missing))
	if p.Cost.Nanos().Int() == 0 {
		p.Cost, p.CostSource = event.Money{}, "" // The tokens that are left were not free.
	}
	return missing
}

func negated(u event.Usage) event.Usage { return u.Minus(u).Minus(u) }

func isNothing(u event.Usage) bool { return u.Tokens().Int() == 0 && u.Cost.Nanos().Int() == 0 }

// closeUsage settles the usage of a turn that has ended.
func (r *run) closeUsage(t *turnRow, end *ending) {
	turn := &t.Value.usage
	// A turn of only a start and an ending never got to spend anything. Nor did one
	// whose model calls all failed, or that we refused before it could make one.
	refused := r.Labels.ModelAPI && end.byVerdict()
	spent := t.Value.events > 2 && (turn.calls > turn.failedCalls || turn.reported || (turn.calls == 0 && !refused))
	cut := !t.Value.waits && end.state != event.StateCompleted && end.reason != event.ReasonOutputLimit
	r.setPartial(turn, turn.unreportedCall || (spent && (!turn.reported || (cut && !turn.closing))))
	r.exportUsageTotals(end.time)
}

func (r *run) setPartial(turn *turnUsage, partial bool) {
	if partial && !turn.partial {
		r.usage.partialTurns++
	} else if !partial && turn.partial {
		r.usage.partialTurns--
	}
	turn.partial = partial
}

// exportUsageTotals gives the usage that no model call has claimed a span of its
// own, for each model of each turn that has ended.
func (r *run) exportUsageTotals(when instant.Time) {
	r.usage.pending = slices.DeleteFunc(r.usage.pending, func(p modelUsage) bool {
		t := r.turns.Find(p.turn)
		if t == nil || t.Value.ended == lifecycle.NotEnded {
			return false
		}
		used := ledger.AtLeastZero(p.Usage)
		if isNothing(used) {
			r.usage.settled.Merge(r.Price(r.estimate(&p)))
			return r.holes == 0 // The usage events that are missing may still come.
		}
		r.turns.Change(t).usage.lastNumber++
		step := &event.ModelStep{Number: t.Value.usage.lastNumber, Usage: used, Provider: r.usage.provider, Total: true}
		e := &event.Event{
			Type: event.TypeUsage, Time: when.Time(), Turn: t.Key, Seq: t.Value.lastSeq, Untimed: r.untimed, Evidence: event.EvidenceObserved,
			CloseOut: t.Value.ended == lifecycle.Inferred, Labels: event.Labels{Model: cmp.Or(p.model, r.Labels.Model)}, ModelStep: step,
		}
		localID := strconv.Itoa(t.Key) + "/total/" + strconv.FormatInt(step.Number, 10)
		r.settleModelCall(spanform.Finished{Event: e, ID: r.SpanID("chat", localID), Parent: r.turnSpan(t)})
		return true
	})
	r.updateUsage()
}

// estimate describes pending usage for pricing. It may be that of several calls.
func (r *run) estimate(p *modelUsage) prices.Call {
	call := prices.Call{Model: p.model, Provider: r.usage.provider, Time: r.engine.Now().Time(), Usage: ledger.AtLeastZero(p.Usage), Total: true}
	if t := r.turns.Find(p.turn); t != nil && r.Labels.ModelAPI {
		call.RequestModel = t.Value.requestModel
	}
	return call
}

// updateUsage brings the ledger up to date. It has the stream's usage or that of
// the agent's own spans, whichever shows more.
func (r *run) updateUsage() {
	streamed := r.usage.settled
	for i := range r.usage.pending {
		streamed.Merge(r.Price(r.estimate(&r.usage.pending[i])))
	}
	streamed.Partial = r.usage.lowerBound || r.usage.partialTurns > 0 || r.holes > 0 || r.turns.Len() < r.lastTurn
	var traced ledger.Usage
	for _, trace := range r.usage.traces {
		traced.Merge(trace.usage)
	}
	r.Usage = streamed
	more := traced.Tokens().Int() - streamed.Tokens().Int()
	if more > 0 || (more == 0 && traced.Cost.Known() && !streamed.Cost.Known()) {
		r.Usage = traced
	}
}
