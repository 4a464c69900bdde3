package streamed

import (
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/registry"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/snapshot"
)

// run is the state of one run.
type run struct {
	ledger.Ledger
	engine *Engine
	entry  *entry
	// untimed marks a saved stream, whose times only order its events.
	untimed bool

	sequencer
	turns    snapshot.Table[int, turn]
	lastTurn int
	items    snapshot.Table[itemKey, item]
	// notes are the timeline entries that the next ending will carry.
	notes snapshot.Table[int, event.Event]
	// doubtful has the ids of the tasks that were reported done though a call had trouble.
	doubtful []string
	usage    usageBook

	// ending is that of the last turn, or one that replaced it.
	ending ending
	// restateAt is when the ending is exported again, after something came late.
	restateAt instant.Time
	// clientWorksSince is set between the requests of a model API's client, while it
	// runs tools or waits to retry.
	clientWorksSince instant.Time

	// stopped is set once a verdict was given, and byOperator if it was an operator's.
	stopped, byOperator bool
	// supersedeChecked is set once the run has had its one chance to supersede another.
	supersedeChecked bool
	// unaccepted says that the run began with a request that the agent did not accept,
	// and no accepted turn has ended since. accepted says that it has accepted any.
	unaccepted, accepted bool
	// countsRefusals marks the record that stands for the runs which a quota refused.
	countsRefusals bool

	// The rest follows from the above, and is not saved.
	openTurns     []*turnRow
	openItems     []*itemRow
	openApprovals int
	// paused stops the clock while the run only waits for a person.
	paused   bool
	oldCalls oldCalls
	// reloads is the engine's count as of which the run has its limits.
	reloads int
	// erasing drops the content of the turns that were open when the record was deleted.
	erasing bool
}

func (g *Engine) newRun(e *entry) *run {
	return &run{Ledger: ledger.New(&g.ledgers, e.Key.Tenant, e.Key.RunID), engine: g, entry: e, reloads: g.reloads}
}

func (r *run) key() control.RunKey { return control.RunKey{Tenant: r.Tenant, ID: r.RunID} }

// Restore implements registry.State.
func (r *run) Restore() {
	if !r.countsRefusals {
		r.UpdateLimits(&r.Labels)
	}
	for _, t := range r.turns.Rows() {
		if t.Value.ended == lifecycle.NotEnded {
			t.Value.clockedAt = r.engine.Now()
			r.openTurns = append(r.openTurns, t)
		}
	}
	for _, it := range r.items.Rows() {
		if it.Value.ended == lifecycle.NotEnded {
			r.openItem(it)
		}
		if it.Key.kind == kindCall {
			r.RestoreCall(&it.Value.Call)
		}
	}
	r.paused = r.onlyWaitsForPeople()
}

// Phase implements registry.State.
func (r *run) Phase() registry.Phase {
	switch {
	case len(r.openTurns) > 0 || len(r.early) > 0:
		return registry.PhaseOpen
	case r.waits():
		return registry.PhaseWaiting
	case r.stopped, !r.Limits.Stop.IsZero() && r.HasExhausted():
		return registry.PhaseStopped
	case r.mayContinue():
		return registry.PhaseContinuable
	}
	return registry.PhaseFinished
}

// waits reports whether the run is between turns. A request that failed to
// reach the agent leaves it so, though its state is failed.
func (r *run) waits() bool {
	return len(r.openTurns) == 0 && (r.ending.state == event.StateAwaitingInput || (len(r.openItems) > 0 && r.restateAt == 0))
}

// mayContinue reports whether the proxy would take a later request for this run,
// though it has ended.
func (r *run) mayContinue() bool {
	if r.Labels.Continuable {
		return true
	}
	state, reason := r.ending.state, r.ending.reason
	return r.Labels.Source == event.SourceProxy &&
		(lifecycle.MayContinue(state, reason) || state == event.StateFailed || reason == event.ReasonSuperseded || reason == event.ReasonAbandoned)
}

// Timeout implements registry.State. The client of a model API needs no person to
// go on, so one that stays away has most likely exited.
func (r *run) Timeout(phase registry.Phase) time.Duration {
	if phase == registry.PhaseWaiting && r.clientWorksSince != 0 {
		return r.engine.settings.Limits.IdleTimeout
	}
	return r.engine.settings.Limits.Timeout(phase)
}

// Size implements registry.State.
func (r *run) Size() int {
	const runBytes, itemBytes, hashBytes, turnBytes, eventBytes = 2000, 400, 8, 200, 1500
	return runBytes + itemBytes*r.items.Len() + hashBytes*len(r.oldCalls.hashes) +
		turnBytes*(r.turns.Len()+r.blocks.Len()) + eventBytes*(r.notes.Len()+len(r.early))
}

// Connected implements registry.State.
func (r *run) Connected() bool {
	return slices.ContainsFunc(r.openTurns, func(t *turnRow) bool {
		return slices.ContainsFunc(t.Value.handles, (*control.Handle).Connected)
	})
}

// Due implements registry.State.
func (r *run) Due() instant.Time {
	return instant.Earliest(instant.Earliest(r.restateAt, r.earlyUntil), r.nextTimeCheck())
}

// Tick implements registry.State.
func (r *run) Tick() {
	now := r.engine.Now()
	if r.earlyUntil != 0 && r.earlyUntil <= now {
		r.applyEarly()
	}
	if r.restateAt != 0 && r.restateAt <= now {
		r.restateEnding()
	}
	r.checkTime()
}

// Flush implements registry.State.
func (r *run) Flush() {
	r.applyEarly()
	if r.restateAt != 0 {
		r.restateEnding()
	}
}

// Expire implements registry.State.
func (r *run) Expire(reason event.Reason) {
	r.Flush()
	if reason == event.ReasonAbandoned {
		r.endWait(event.StateInterrupted, reason, r.engine.Now())
		return
	}
	if r.Labels.Source == event.SourceFile {
		reason = event.ReasonStreamEnded
	}
	r.endOpenTurns(event.StateInterrupted, reason)
}
