package record

import (
	"cmp"
	"encoding/hex"
	"slices"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/internal/words"
)

// Head is all that lists and totals need of a run.
type Head struct {
	Row
	// Order is that of the Record.
	Order Time
	// Tools and Models are sorted by name.
	Tools  []ToolTotals
	Models []ModelUsage
}

// ModelUsage is what one run spent on one model. The name is empty if the model is not known.
type ModelUsage struct {
	Name string
	event.Usage
	// UnpricedTokens are the input and output tokens of the calls that have no cost.
	UnpricedTokens int64
}

// UnpricedTokens counts the run's tokens that its cost leaves out.
func (h *Head) UnpricedTokens() (tokens int64) {
	for i := range h.Models {
		tokens += h.Models[i].UnpricedTokens
	}
	return tokens
}

// FailedCalls counts the run's tool calls that failed.
func (h *Head) FailedCalls() (calls int64) {
	for i := range h.Tools {
		calls += h.Tools[i].Failed
	}
	return calls
}

// maxFailedTools keeps a row short. The filter knows them all.
const maxFailedTools = 10

// SetTools sets the totals by tool, and with them the row's failed tools.
func (h *Head) SetTools(tools []ToolTotals) {
	h.Tools, h.FailedTools = tools, nil
	for i := range tools {
		if tools[i].Failed > 0 && len(h.FailedTools) < maxFailedTools {
			h.FailedTools = append(h.FailedTools, tools[i].Name)
		}
	}
}

// Head returns the run as a list shows it. More spans may be added afterwards if
// the builder is Extensible.
func (b *Builder) Head(patience Patience) *Head {
	b.instrumented.amend(b)
	h := &Head{Row: Row{
		ID: b.key.ID, Tenant: Text(b.key.Tenant), TraceID: traceText(b.trace.id), Turns: b.lastTurn, StartedAt: b.firstTime, Gaps: b.gaps,
	}, Order: b.firstTime}
	labels := b.labels()
	h.setLabels(labels)
	last := b.shownEnding(patience)
	if last != nil {
		for _, gap := range last.gaps {
			h.Gaps = withGap(h.Gaps, gap)
		}
		if patience != AwaitAll && b.lacksSpansOf(last) {
			h.Gaps = withGap(h.Gaps, event.GapMissingEvents)
		}
	}
	if last != nil && last.position.turn() == b.lastTurn {
		h.setEnding(last)
	} else {
		b.setRunning(&h.Row, last, labels.CallsHidden)
	}
	if patience == AwaitNothing && h.Open() {
		h.giveUp()
	}
	h.Quiet = h.Quiet && len(b.tasks)+len(b.tools)+len(b.approvals) == 0
	if h.Open() {
		h.PendingApprovals = b.pendingApprovals()
	}
	h.SetTools(b.toolTotals(&h.Row))
	h.Models = b.modelUsage(&h.Row)
	// A record of version 1 keeps the working time with which it was stored.
	if b.wasSentAfterwards(&h.Row) && !b.firstFormat {
		h.Usage.DurationMS = event.Count{}
	}
	if b.untimed {
		h.StartedAt, h.EndedAt = 0, 0
	}
	return h
}

// wasSentAfterwards reports whether a run's events came much faster than they
// happened, as when a saved stream is pushed whole. The time that we measured is
// then that of the upload.
func (b *Builder) wasSentAfterwards(r *Row) bool {
	const slackMS = 250
	if source := event.Source(r.Source); source != event.SourcePush && source != event.SourceSubscribe {
		return false
	}
	elapsedMS := b.lastTime.Time().Sub(b.firstTime.Time()).Milliseconds()
	// A call's start may have been dated back by its reported duration, and firstTime with it.
	// In a run that never waited, the working time is all the time that passed.
	if neverWaited := b.lastTurn <= 1 && len(b.approvals) == 0; neverWaited && r.Usage.DurationMS.Known() {
		elapsedMS = min(elapsedMS, r.Usage.DurationMS.Int())
	}
	return b.longestMS > 2*elapsedMS+slackMS && b.longestMS > r.Usage.DurationMS.Int()
}

// setLabels keeps the row's own value where l has none.
func (r *Row) setLabels(l event.Labels) {
	set := func(field *Text, value string) { *field = cmp.Or(Text(value), *field) }
	set(&r.Source, string(l.Source))
	set(&r.Route, l.Route)
	set(&r.Dialect, l.Dialect)
	set(&r.Trigger, string(l.Trigger))
	set(&r.Agent, l.Agent)
	set(&r.Model, l.Model)
	set(&r.ConversationID, l.ConversationID)
	set(&r.MessageID, l.MessageID)
	set(&r.User, l.User)
	r.Tags = cmp.Or(l.Tags, r.Tags)
}

func (r *Row) setTotals(t *spanform.Totals) {
	r.Usage = Usage{
		DurationMS: t.DurationMS, TokensPartial: t.TokensPartial, CostPartial: t.CostPartial,
		ContextTokens: t.ContextTokens, ToolCalls: t.ToolCalls, Retries: t.Retries,
	}
	r.Usage.SetSpent(t.Usage)
	r.Budgets, r.Looped, r.ClaimedAfterFailure = t.Budgets, t.Looped, t.ClaimedAfterFailure
}

func (r *Row) setEnding(e *ending) {
	r.setTotals(&e.totals)
	r.State, r.Reason, r.ProducerEnding, r.ErrorType = e.state, Text(e.reason), Text(e.producerEnding), Text(e.errorType)
	r.Summary, r.Warnings, r.Quiet = e.totals.Summary, e.totals.Warnings, e.totals.Quiet
	if r.Summary == "" {
		r.Summary = r.endingSentence() + "."
	}
	if !r.Open() {
		r.EndedAt = e.time
	}
}

func (r *Row) endingSentence() string {
	return words.Ending(&event.Event{
		State: r.State, Reason: event.Reason(r.Reason), ProducerEnding: string(r.ProducerEnding), Labels: event.Labels{Source: event.Source(r.Source)},
	})
}

// reopen makes the row that of a run in flight, which keeps what it has spent.
func (r *Row) reopen() {
	r.State, r.Reason, r.ProducerEnding, r.ErrorType = event.StateRunning, "", "", ""
	r.Summary, r.Warnings, r.Quiet, r.EndedAt = r.endingSentence()+".", nil, false, 0
	r.Usage.DurationMS, r.Usage.Retries = event.Count{}, event.Count{}
}

// setRunning fills in a run in flight: the previous turn's totals, plus what was seen since.
func (b *Builder) setRunning(r *Row, previous *ending, callsHidden bool) {
	endedTurn := 0
	if previous != nil {
		r.setTotals(&previous.totals)
		endedTurn = previous.position.turn()
	}
	r.reopen()
	var calls int64
	for _, tool := range b.tools {
		if lifecycle.CountsAsCall(tool.Bookkeeping) {
			calls++
		}
	}
	var spend event.Spend
	for _, call := range b.modelCalls {
		if call.report.position.turn() > endedTurn {
			spend.Usage = spend.Plus(call.Spent())
			r.Usage.CostPartial = r.Usage.CostPartial || call.Spent().Tokens().Int() > 0 && !call.Cost.Known()
		}
	}
	if b.live != nil {
		calls, spend = max(calls, b.live.ToolCalls), fuller(b.live.Spend, spend.Usage)
	}
	r.Usage.addRunning(spend)
	r.Usage.CostPartial = r.Usage.CostPartial && r.Usage.Cost.Known()
	r.Usage.ToolCalls = event.Count{}
	if calls > 0 && !callsHidden {
		r.Usage.ToolCalls = event.Known(calls)
	}
	r.Budgets = b.runningBudgets(r.Budgets)
}

// runningBudgets is the previous turn's budgets, but for those that have crossed a line since.
func (b *Builder) runningBudgets(previous []event.Budget) (budgets []event.Budget) {
	for _, name := range event.StandingNames {
		budget, crossed := b.budgets[name]
		at := slices.IndexFunc(previous, func(p event.Budget) bool { return p.Name == name })
		switch {
		case at >= 0 && (!crossed || budget.Status == previous[at].Status):
			budgets = append(budgets, previous[at])
		case crossed:
			budgets = append(budgets, budget)
		}
	}
	return budgets
}

// giveUp ends a run whose own ending was lost.
func (r *Row) giveUp() {
	r.State, r.Reason = event.StateInterrupted, Text(lifecycle.EndingOfSilence(r.State))
	r.Summary, r.Gaps = r.endingSentence()+".", withGap(r.Gaps, event.GapMissingEvents)
}

// AwaitsApproval reports whether an approval has no decision yet.
func (b *Builder) AwaitsApproval() bool { return b.pendingApprovals() > 0 }

func (b *Builder) pendingApprovals() (pending int) {
	for _, approval := range b.approvals {
		if !approval.report.over() {
			pending++
		}
	}
	return pending
}

func traceText(id [16]byte) Text {
	if id == [16]byte{} {
		return ""
	}
	return Text(hex.EncodeToString(id[:]))
}
