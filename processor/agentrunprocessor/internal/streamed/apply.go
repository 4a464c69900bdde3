package streamed

import (
	"cmp"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/registry"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/stats"
)

// Source is where an event comes from. Its zero value will do for a diverted Engine.
type Source struct {
	// Handle is nil for a sender that cannot be answered.
	Handle *control.Handle
	// Origin returns the resource for the run's spans. Few events need it.
	Origin func() outbox.Origin
}

func (s Source) origin() outbox.Origin {
	if s.Origin == nil {
		return ""
	}
	return s.Origin()
}

// Apply takes in one event. It may change the event, but not what that points to.
func (g *Engine) Apply(source Source, e *event.Event) {
	g.handle = source.Handle
	g.live = g.handle != nil && g.handle.Mode == control.ModeLive
	if !g.ledgers.HasQuotas() || g.entryOf(control.RunKey{Tenant: e.Tenant, ID: e.RunID}) != nil || !g.wasNotAdmitted(e) {
		g.runOf(source, e).receive(source, e)
	}
	g.handle = nil
}

func (g *Engine) runOf(source Source, e *event.Event) *run {
	key := registry.Key{Tenant: e.Tenant, RunID: e.RunID}
	if found := g.Find(key); found != nil {
		return g.Touch(found)
	}
	r := g.Touch(g.Create(key))
	r.Trace, r.untimed, r.Timed = e.Trace, e.Untimed, !e.Untimed
	if r.Trace.ID == [16]byte{} {
		r.Trace.ID = ids.Trace(r.Tenant, r.RunID)
	}
	r.Origin = source.origin()
	r.UpdateLimits(&r.Labels)
	return r
}

func (r *run) receive(source Source, e *event.Event) {
	g := r.engine
	e.Turn = max(e.Turn, 1)
	if g.handle != nil {
		if r.refuses(e) {
			r.applyLateResult(e)
			return
		}
		r.renumber(e)
	}
	if r.isOnlyRedirected(e) {
		r.RefundQuotas()
		g.Forget(r.entry)
		return
	}
	if max(r.blocks.Len(), r.sequences.Len()) >= g.settings.Limits.MaxItems && !e.EndsTurn() {
		r.markTooLarge()
		return
	}
	r.entry.Heard = g.Now()
	if r.erasing {
		e.Content = event.Content{}
	}
	if e.Labels != (event.Labels{}) {
		r.relabel(source, e)
	}
	if r.reloads != g.reloads && (e.Type == event.TypeRunStarted || !g.live) {
		r.reloads = g.reloads
		r.UpdateLimits(&r.Labels)
	}
	if e.Type == event.TypeRunStarted && e.Source != "" && r.lastTurn > 0 && r.spendsQuotas() {
		r.SetPayer(&e.Labels)
	}
	if r.admit(e) {
		return
	}
	r.accepted = r.accepted || !e.Unaccepted
	r.supersedeOnce(e)
	r.claimHandle()
	r.sequenceEvent(e)
}

// isOnlyRedirected reports whether e shows that there was no run: its one request
// was sent elsewhere.
func (r *run) isOnlyRedirected(e *event.Event) bool {
	return e.Reason == event.ReasonRedirected && e.EndsTurn() && r.lastTurn <= 1 && r.items.Len() == 0 && r.Spans == 0
}

func (r *run) markTooLarge() {
	r.AddGap(event.GapRunTooLarge)
	r.engine.stats.Drop(stats.CauseRunTooLarge)
}

// relabel takes over an event's labels. Those that decide whose the run is stay as
// they were first set, so that no later request moves the run or loosens its limits.
func (r *run) relabel(source Source, e *event.Event) {
	old, labels := r.Labels, &r.Labels
	labels.Merge(e.Labels)
	if e.Type == event.TypeUsage && e.Source == "" {
		labels.Model = cmp.Or(old.Model, e.Model) // It names the model of one call.
	}
	labels.ConversationID = cmp.Or(old.ConversationID, labels.ConversationID)
	labels.User, labels.Tags = cmp.Or(old.User, labels.User), cmp.Or(old.Tags, labels.Tags)
	labels.Credential = cmp.Or(old.Credential, labels.Credential)
	if old.RouteTrigger != "" {
		labels.Trigger, labels.RouteTrigger = old.Trigger, old.RouteTrigger
	}
	labels.RequestedBudget = ledger.TighterRequest(old.RequestedBudget, labels.RequestedBudget)
	if *labels == old {
		return
	}
	if r.lastTurn > 0 && (labels.Agent != old.Agent || labels.Dialect != old.Dialect) {
		r.Origin = source.origin()
	}
	r.UpdateLimits(labels)
	r.checkEnforceable()
}

// apply changes the run by an event that is new and in its place.
func (r *run) apply(s *sequence, e *event.Event) {
	t := r.turnOf(s, e)
	if t == nil {
		return
	}
	for _, gap := range e.Gaps {
		r.AddGap(gap)
	}
	model := e.Model
	e.Turn, e.Labels, e.Evidence, e.Unaccepted = t.Key, event.Labels{}, e.UsualEvidence(), false
	if t.Value.ended == lifecycle.NotEnded {
		r.advanceClock(t, instant.Of(e.Time))
	} else if !e.EndsTurn() {
		r.restateSoon()
	}
	if e.EndsTurn() {
		r.endTurn(t, e)
		return
	}
	e.Gaps = nil
	spends := r.dispatch(t, e, model)
	if r.paused || r.openApprovals > 0 {
		r.paused = r.onlyWaitsForPeople()
	}
	// Time passes with any event, but one that only closes the turn stops nothing.
	closing := e.CloseOut || e.Type == event.TypeUsage || e.Type == event.TypeReply
	r.review(t, instant.Of(e.Time), spends || (!closing && r.OverTime()))
	if e.Type == event.TypeRunStarted {
		r.refuseUnmetered(model)
	}
}

// dispatch reports whether the event shows the run going on to spend more. The
// model is the one that the event named.
func (r *run) dispatch(t *turnRow, e *event.Event, model string) (spends bool) {
	var newCall bool
	switch e.Type {
	case event.TypeRunStarted:
		t.Value.requestModel = model
	case event.TypeToolRequested, event.TypeToolStarted, event.TypeToolFinished:
		newCall = r.applyCall(t, e)
	case event.TypeApprovalRequested, event.TypeApprovalDecided:
		newCall = r.applyApproval(t, e)
	case event.TypeTaskStarted, event.TypeTaskFinished:
		r.applyTask(t, e)
	case event.TypeCheckStarted, event.TypeCheckFinished:
		r.applyCheck(t, e)
	case event.TypeUsage:
		spends = lifecycle.Spends(e, false)
		r.applyUsage(t, e, cmp.Or(model, r.Labels.Model))
		return spends
	case event.TypeRetry:
		r.applyRetry(e)
	case event.TypePlanCreated, event.TypeReply, event.TypeProgress:
		if lifecycle.AnnouncesArguments(e) {
			_, _, spends = r.callOf(t, e)
			return spends
		}
		r.Replied = r.Replied || e.Type == event.TypeReply
		if e.MayHideCall {
			r.UnreadCalls++
		}
		r.addNote(e)
	default: // Budget notices are ours to write, whatever a sender relays.
	}
	return lifecycle.Spends(e, newCall)
}

// Bounds on the timeline entries of one turn. Progress gives way first, then replies.
const (
	maxProgressNotes = 128
	maxReplyNotes    = ledger.MaxNotes
	maxNotes         = 2 * ledger.MaxNotes
)

// addNote keeps an event that has no span of its own for the turn's ending.
func (r *run) addNote(e *event.Event) {
	switch count := r.notes.Len(); {
	case e.Type == event.TypeProgress && count >= maxProgressNotes:
	case e.Type == event.TypeReply && count >= maxReplyNotes:
		// The newest reply may be the answer, so it has a place of its own.
		const newestReply = -1
		*r.notes.Edit(newestReply) = *e
	case count < maxNotes:
		r.notes.Add(count).Value = *e
	case e.Type == event.TypeToolFinished:
		r.AddGap(event.GapRunTooLarge) // Only a call is missed in the record's lists.
	}
}
