package streamed

import (
	"cmp"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/prices"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
)

// A model that has no price escapes a limit on cost, and one whose server reports no
// usage also escapes a limit on tokens. Only a response shows that, so the response
// is delivered, and the next request for the model is refused.

// modelHistory remembers what the responses to each kind of request have shown. A
// quota would never notice a model that escapes it, if each request were a new run.
type modelHistory struct {
	unmetered *lru.LRU[modelRequest, unmeteredAnswer]
	// reporting has the requests that got usage at least once. One response without
	// usage, which a client can bring about by hanging up, does not bar those.
	reporting *lru.LRU[modelRequest, struct{}]
}

type modelRequest struct{ tenant, route, model string }

type unmeteredAnswer struct {
	ledger.Unmetered
	// until lets another request through, in case the name now stands for another model.
	until instant.Time
}

func newModelHistory() modelHistory {
	const maxRequests = 10_000
	// NewLRU fails only for a size below 1.
	unmetered, _ := lru.NewLRU[modelRequest, unmeteredAnswer](maxRequests, nil)
	reporting, _ := lru.NewLRU[modelRequest, struct{}](maxRequests, nil)
	return modelHistory{unmetered, reporting}
}

// noteMetering looks at a model call that has just been priced.
func (r *run) noteMetering(e *event.Event, call prices.Call, priced *ledger.Usage) {
	history, model := r.engine.models, cmp.Or(call.Model, call.RequestModel)
	t := r.turns.Find(e.Turn)
	request, known := r.requestOf(t, call)
	answered := r.Labels.ModelAPI && e.ModelStep.Outcome == event.OutcomeSucceeded
	var found ledger.Unmetered
	if priced.Unpriced || (answered && !priced.Cost.Known() && !r.HasPrice(call)) {
		found.UnpricedModel, found.Unpriced = model, true
	}
	switch {
	case !r.Limits.NeedUsage || !r.Labels.ModelAPI:
	case priced.Tokens().Known() || priced.Cost.Known():
		history.reporting.Add(request, struct{}{})
		if earlier, ok := history.unmetered.Peek(request); ok && earlier.Silent {
			history.unmetered.Remove(request)
		}
	case answered:
		r.markUsageLimitsUnenforced()
		// With LowerBound the response was not read to its end, and says nothing of its server.
		if t != nil && t.Value.usageRequired && !e.LowerBound && !history.reporting.Contains(request) {
			found.SilentModel, found.Silent, found.Free = model, true, r.IsFree(call)
		}
	}
	if found == (ledger.Unmetered{}) {
		return
	}
	if found.Advice(event.BudgetCost) != "" {
		r.usage.settled.Merge(ledger.Usage{Unmetered: found})
		r.usage.addUnpriced(call.Model)
		r.usage.addUnpriced(call.RequestModel)
	}
	if known && r.Labels.ModelAPI && r.spendsQuotas() {
		history.unmetered.Add(request, unmeteredAnswer{found, r.engine.Now().Add(time.Hour)})
	}
}

// requestOf returns the kind of request that a call answered, and whether that is known.
// A server with one model takes requests that name none, and those are a kind too. Only
// the proxy sees requests, so for other sources the response's model stands in.
func (r *run) requestOf(t *turnRow, call prices.Call) (request modelRequest, known bool) {
	request = modelRequest{r.Tenant, r.Labels.Route, call.RequestModel}
	if t != nil && r.Labels.Source == event.SourceProxy {
		request.model = cmp.Or(call.RequestModel, t.Value.requestModel)
		return request, true
	}
	request.model = cmp.Or(call.RequestModel, call.Model)
	return request, request.model != ""
}

func (b *usageBook) addUnpriced(model string) {
	if model != "" && len(b.unpricedModels) < maxUnpricedModels && !slices.Contains(b.unpricedModels, model) {
		b.unpricedModels = append(b.unpricedModels, model)
	}
}

// checkUsageReported marks a run that got to its answer and showed no usage at all.
func (r *run) checkUsageReported(end *ending) {
	if r.Limits.NeedUsage && end.state == event.StateCompleted && !r.Usage.Tokens().Known() && !r.Usage.Cost.Known() {
		r.markUsageLimitsUnenforced()
	}
}

// markUsageLimitsUnenforced adds a gap if a limit on tokens or cost should stop the
// run. A saved stream is never stopped.
func (r *run) markUsageLimitsUnenforced() {
	if !r.untimed && r.Labels.Source != event.SourceFile && r.StopsAtUsage() {
		r.AddGap(event.GapBudgetNotEnforced)
	}
}

// refuseUnmetered stops a request that a limit could not hold, as an earlier response
// showed. A request that names no model may be for any.
func (r *run) refuseUnmetered(model string) {
	var found ledger.Unmetered
	if own := r.usage.unpricedModels; len(own) > 0 && (model == "" || slices.Contains(own, model)) {
		found = r.usage.settled.Unmetered
		if limit, ok := r.Limits.Stop.Get(event.BudgetCost); ok {
			r.stop(control.BudgetVerdict(r.key(), r.Standing(event.BudgetCost, limit)))
			return
		}
	}
	if !r.spendsQuotas() || len(r.openTurns) == 0 || r.engine.handle == nil {
		return
	}
	if answer, ok := r.engine.models.unmetered.Get(modelRequest{r.Tenant, r.Labels.Route, model}); ok && r.engine.Now() < answer.until {
		found = answer.Unmetered
	}
	if found == (ledger.Unmetered{}) {
		return
	}
	if _, over := r.verdict(); !over && r.SetQuotaUnmetered(found) {
		verdict, _ := r.verdict()
		r.stop(verdict)
	}
}
