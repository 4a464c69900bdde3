package stitch

import (
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
)

// closure says how something ended. An observed ending beats an inferred one.
type closure uint8

const (
	closureOpen closure = iota
	closureInferred
	closureObserved
)

func closureOf(e *event.Event) closure {
	if e.CloseOut {
		return closureInferred
	}
	return closureObserved
}

// run is the state of a run that reaches us as events.
type run struct {
	ledger
	entry   *entry
	untimed bool
	order

	turns    table[int, turn]
	lastTurn int
	// partialTurns counts the turns whose usage is known to be incomplete.
	partialTurns int
	items        table[itemKey, item]
	// notes are the timeline entries that the next ending will carry.
	notes table[int, event.Event]
	// doubts are the tasks reported done in which a call had trouble.
	doubts []string

	// ending is that of the last turn, or one that replaced it.
	ending ending
	// reviseAt is when the ending is restated, after something came late.
	reviseAt instant
	// stopped is set once a verdict was given.
	stopped bool
	// superseding is set until the run's conversation is known.
	superseding bool

	// streamed is the usage that the events reported, and joined what the agent's
	// own spans did, by trace. The account has whichever is more.
	streamed   tokens
	lowerBound bool
	joined     []contribution

	// These follow from the rest and are not saved.
	openTurns []*turnRow
	openItems []*itemRow
	approvals int
	paused    bool

	shed shedding
}

type (
	turnRow = row[int, turn]
	itemRow = row[itemKey, item]
)

// turn is one exchange of a run.
type turn struct {
	// start and last are event times; clockedAt is our time when last was reached.
	start, last, clockedAt instant
	lastSeq                int64
	events                 int64
	// scope tells apart requests that share a run id but know nothing of each
	// other, and so may use the same ids for different things.
	scope int

	closure closure
	// waits is set if it ended waiting, and cut if its stream stopped short.
	waits, cut     bool
	live, exported bool
	// Of usage: whether there was any, a closing report, and reason to doubt the sum.
	reported, closed, partial bool

	handle *control.Handle
}

type ending struct {
	state     event.State
	reason    event.Reason
	evidence  event.Evidence
	errorType string
	errorText string
	time      instant
	closeOut  bool
}

func newRun(e *entry) *run {
	return &run{entry: e, ledger: ledger{tenant: e.key.tenant, id: e.key.id}, superseding: true}
}

func (r *run) code(c *codec) {
	c.fixed(r.trace.ID[:])
	c.fixed(r.trace.Parent[:])
	codeLabels(c, &r.labels)
	c.origin(&r.origin)
	r.ledger.code(c)
	r.account.code(c)
	r.order.code(c)
	c.flags(&r.untimed, &r.stopped, &r.superseding, &r.lowerBound)
	number(c, &r.lastTurn)
	number(c, &r.partialTurns)
	c.instant(&r.reviseAt)
	r.ending.code(c)
	r.streamed.code(c)
	list(c, &r.joined, codeContribution)
	list(c, &r.doubts, text)
	r.turns.code(c, codeTurn)
	r.items.code(c, codeItem)
	r.notes.code(c, func(c *codec, _ *int, e *event.Event) { codeEvent(c, e) })
}

func codeTurn(c *codec, key *int, t *turn) {
	number(c, key)
	c.instant(&t.start)
	c.instant(&t.last)
	number(c, &t.lastSeq)
	number(c, &t.events)
	number(c, &t.scope)
	number(c, &t.closure)
	c.flags(&t.waits, &t.cut, &t.live, &t.exported, &t.reported, &t.closed, &t.partial)
}

func (e *ending) code(c *codec) {
	text(c, &e.state)
	text(c, &e.reason)
	text(c, &e.evidence)
	text(c, &e.errorType)
	text(c, &e.errorText)
	c.instant(&e.time)
	c.flags(&e.closeOut)
}

func (r *run) restore(g *Engine) {
	r.limits = g.settings.Budgets.limitsFor(r.tenant, &r.labels)
	for _, t := range r.turns.rows {
		if t.value.closure == closureOpen {
			t.value.clockedAt = g.now
			r.openTurns = append(r.openTurns, t)
		}
	}
	for _, it := range r.items.rows {
		if it.value.closure == closureOpen {
			r.open(it)
		}
		if it.key.kind == kindCall {
			r.follow(&it.value.call)
			r.noteArguments(&it.value.call)
		}
	}
	r.paused = r.onlyWaitsForPeople()
}

func (r *run) phase() phase {
	switch {
	case len(r.openTurns) > 0 || len(r.early) > 0:
		return phaseOpen
	case r.waits():
		return phaseWaiting
	case r.stopped, r.overspent():
		return phaseStopped
	}
	return phaseFinished
}

// overspent reports whether a further turn would be refused.
func (r *run) overspent() bool {
	return !r.limits.stop.IsZero() && slices.ContainsFunc(r.crossings[:], func(c crossing) bool { return c.status == event.BudgetExhausted })
}

// waits reports whether the run is between turns. A request that failed to
// reach the agent leaves it so, though its state is failed.
func (r *run) waits() bool {
	return len(r.openTurns) == 0 && (r.ending.state == event.StateAwaitingInput || (len(r.openItems) > 0 && r.reviseAt == 0))
}

func (r *run) size() int {
	const runBytes, itemBytes, hashBytes, turnBytes, eventBytes = 1500, 400, 8, 200, 1500
	return runBytes + itemBytes*len(r.items.rows) + hashBytes*len(r.shed.hashes) +
		turnBytes*(len(r.turns.rows)+len(r.blocks.rows)) + eventBytes*(len(r.notes.rows)+len(r.early))
}

func (r *run) marks() marks {
	m := marks{traceID: r.trace.ID, conversation: r.labels.ConversationID, route: r.labels.Route, waiting: r.waits()}
	if r.approvals > 0 {
		for _, it := range r.openItems[:min(len(r.openItems), maxInspected)] {
			if it.key.kind == kindApproval && !it.value.moot {
				m.askedAt = earliest(m.askedAt, it.value.arrived)
			}
		}
	}
	return m
}

func (r *run) connected() bool {
	return slices.ContainsFunc(r.openTurns, func(t *turnRow) bool { return t.value.handle != nil && t.value.handle.Connected() })
}

// clocked returns the turn whose silence counts as working time. Without a
// handle, silence may be no more than the delay of a queue in front of us.
func (r *run) clocked() *turnRow {
	if r.untimed || r.paused {
		return nil
	}
	for _, t := range slices.Backward(r.openTurns) {
		if t.value.handle != nil {
			return t
		}
	}
	return nil
}

func (r *run) due(g *Engine) instant {
	due := earliest(r.reviseAt, r.earlyUntil)
	if mark := g.nextTimeMark(&r.ledger); mark > 0 {
		if t := r.clocked(); t != nil {
			due = earliest(due, t.value.clockedAt.plus(mark-r.worked))
		}
	}
	return due
}

func (r *run) tick(g *Engine) {
	if r.earlyUntil != 0 && r.earlyUntil <= g.now {
		g.applyEarly(r)
	}
	if r.reviseAt != 0 && r.reviseAt <= g.now {
		g.revise(r)
	}
	if t := r.clocked(); t != nil && g.nextTimeMark(&r.ledger) > 0 {
		g.advance(r, t, t.value.last.plus(time.Duration(g.now-t.value.clockedAt)))
		g.judge(r, t, t.value.last, r.overTime())
	}
}

func (r *run) hurry(g *Engine) {
	g.applyEarly(r)
	if r.reviseAt != 0 {
		g.revise(r)
	}
}
