package foreign

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"iter"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/registry"
)

// maxRestated bounds the spans that one ending carries as span events.
const maxRestated = 4096

// settle sends on the held spans, and gives each run whose root has come an
// ending, or a new one if its account has changed.
func (t *trace) settle() {
	t.settleAt = 0
	t.resetTree()
	t.updateTree()
	var roots []heldSpan
	for _, held := range t.held {
		if n := t.nodes.Find(held.span.SpanID()); t.rootOf(n) == n {
			roots = append(roots, held)
		} else {
			t.release(held)
		}
	}
	t.held = nil
	t.assemble()

	unsent := make(map[spanID]*heldSpan, len(roots))
	for i := range roots {
		unsent[roots[i].span.SpanID()] = &roots[i]
	}
	for _, r := range t.runs {
		var root *heldSpan
		if len(r.members) > 0 && r.hasAgent {
			root = unsent[r.root]
			delete(unsent, r.root)
		}
		t.settleRun(r, root)
	}
	for _, root := range roots {
		if unsent[root.span.SpanID()] != nil {
			t.send(root)
		}
	}
}

// settleRun takes the run's root span if that was held, and then sends it.
func (t *trace) settleRun(r *run, root *heldSpan) {
	if root != nil {
		t.engine.proxied.note(t.serviceKey(), r.isJoined())
	}
	switch {
	case len(r.members) == 0, !r.hasAgent && r.Spans > 0:
		into := cmp.Or(r.successor, t.runOf(t.nodes.Find(r.firstSpan)))
		t.merge(r, cmp.Or(into.streamedRun.ID, into.RunID))
	case r.isJoined():
		if r.confirmed {
			t.merge(r, r.streamedRun.ID)
		}
		if root != nil {
			t.sendJoinedRoot(r, root)
		}
	case r.resuming && !t.expired && root == nil && r.hasEnded():
		// Its next ending comes with the root of the part that has begun.
	case r.hasAgent && (r.hasRoot() || t.expired):
		if hash := r.hashEnding(); hash != r.endingHash || root != nil {
			t.exportEnding(r, root)
			r.endingHash = hash
		}
	}
}

// merge withdraws the record of a run that turned out to be part of another.
func (t *trace) merge(r *run, into string) {
	hasRecord := !r.merged && r.Spans > 0
	r.merged = true
	r.RefundQuotas()
	if !hasRecord {
		return
	}
	e := &event.Event{Type: event.TypeRunFinished, Time: cmp.Or(r.end, t.engine.Now()).Time(), Turn: 1, Labels: event.Labels{Source: event.SourceOTLP}}
	account := spanform.Account{Totals: &spanform.Totals{MergedInto: into}}
	r.Export(spanform.Finished{Event: e, ID: r.SpanID("merged", ""), Parent: r.firstSpan, Restated: true, Account: account})
}

// hashEnding sums up all that an ending states, and is never 0.
func (r *run) hashEnding() uint64 {
	sum := binary.BigEndian.Uint64(r.root[:]) + uint64(len(r.withdrawn))<<8 + uint64(len(r.Gaps))<<1 + uint64(len(r.parts))<<16
	sum += xxhash.Sum64String(string(r.ending.State)) ^ xxhash.Sum64String(string(r.ending.Reason))*3
	for _, n := range r.members {
		sum += binary.BigEndian.Uint64(n.Key[:]) * 2
		if final := &n.Value.final; final.listed {
			sum += xxhash.Sum64String(final.id)*3 ^ xxhash.Sum64String(final.task)*5 ^ xxhash.Sum64String(string(final.outcome)) ^
				xxhash.Sum64String(string(final.ended().state))*7
		}
	}
	return (sum + uint64(r.Usage.Tokens().Int())<<1) | 1 //nolint:gosec // Only the bits matter.
}

// endingOf returns the event that ends a run, or that says it waits. It is valid until the next.
func (t *trace) endingOf(r *run) *event.Event {
	e := &t.engine.ending
	*e = event.Event{Type: event.TypeRunFinished, Time: r.end.Time(), StartedAt: r.start.Time(), Turn: 1, Evidence: event.EvidenceObserved}
	r.Describe(e)
	if !r.hasRoot() {
		// A close-out would lose to the ending of what had been taken for the root.
		e.State, e.Reason, e.Evidence, e.CloseOut = event.StateInterrupted, t.expiredReason, event.EvidenceInferred, !r.endedWithRoot
		return e
	}
	r.endedWithRoot = true
	e.State, e.Reason = r.ending.State, cmp.Or(r.ending.Reason, r.ending.State.UsualReason())
	if r.ending.inferred {
		e.Evidence = event.EvidenceInferred
	}
	if e.Reason == event.ReasonUnknownEnding {
		e.ProducerEnding = r.ending.Word
	}
	if e.State == event.StateAwaitingInput {
		e.Type, e.ExpiresAt = event.TypeRunWaiting, r.end.Add(t.Timeout(registry.PhaseWaiting)).Time()
	}
	if e.State.IsError() {
		e.ErrorType = cmp.Or(r.ending.ErrorType, string(e.Reason))
	}
	return e
}

// amendments returns what a run's ending must correct: the spans that it has to
// state again, and "SPAN:TASK" for those whose task became known after they left.
func (r *run) amendments() (restated []*nodeRow, placed []string) {
	for _, n := range r.members {
		switch v := &n.Value; {
		case !v.final.listed:
		case !v.wasSentRight():
			restated = append(restated, n)
		case v.sent.task != v.final.task:
			placed = append(placed, hex.EncodeToString(n.Key[:])+":"+v.final.task)
		}
	}
	if len(restated) > maxRestated {
		restated = restated[:maxRestated]
		r.AddGap(event.GapRunTooLarge)
	}
	return restated, placed
}

// exportEnding puts a run's ending on its root span, or if that is not at hand, on one of ours.
func (t *trace) exportEnding(r *run, root *heldSpan) {
	g := t.engine
	restated, placed := r.amendments()
	e := t.endingOf(r)
	waiting := e.State == event.StateAwaitingInput
	if !r.hasEnded() || (r.waiting && !waiting) {
		g.stats.Runs.Add(e.State)
	}
	r.waiting = waiting
	account := spanform.Account{Totals: r.Totals(e, r.doubtful), Notes: r.notes(restated, &g.step)}
	account.Totals.Withdrawn, account.Totals.Placed = r.withdrawn, placed
	if root != nil && r.end != r.parts[0].Value.end {
		// The run went on after its root, whose end is not the run's.
		t.passRoot(r, root)
		t.send(*root)
		root = nil
	}
	if root != nil {
		r.Spans++
		span := t.send(*root)
		e.RunID, e.Tenant, account.Totals.Spans = r.RunID, r.Tenant, r.Spans
		span.Attributes().EnsureCapacity(span.Attributes().Len() + account.Totals.Attributes())
		spanform.AddEnding(span.Attributes(), e)
		g.settings.Writer.Grow(account.Put(span))
	} else {
		id := r.SpanID("ending", strconv.FormatInt(r.Spans, 10))
		r.Export(spanform.Finished{Event: e, ID: id, Parent: t.parentForOurSpans(r), Restated: true, Account: account})
	}
	for _, n := range r.members {
		if n.Value.isCall() && !n.Value.inMetrics {
			t.nodes.Change(n).inMetrics = true
			g.stats.Calls.Add(n.Value.final.outcome)
		}
	}
}

// notes yields the spans that are restated, the usage that only totals show, and the
// run's retries.
func (r *run) notes(restated []*nodeRow, room *spanform.Step) iter.Seq[*event.Event] {
	return func(yield func(*event.Event) bool) {
		// A note has no span id, so its number tells a model call from its twin.
		var modelCalls int64
		yieldNumbered := func(e *event.Event) bool {
			if e.ModelStep != nil {
				modelCalls++
				e.ModelStep.Number = modelCalls
			}
			return yield(e)
		}
		for _, n := range restated {
			e := &room.Event
			n.Value.describe(&n.Value.final, e, &room.ModelCall)
			if !yieldNumbered(e) {
				return
			}
		}
		for _, n := range r.totals[:min(len(r.totals), maxRestated)] {
			if !yieldNumbered(r.describeTotal(&n.Value)) {
				return
			}
		}
		retries := 0
		for _, n := range r.members {
			v := &n.Value
			if !v.final.listed || !v.isRetry || retries == ledger.MaxNotes {
				continue
			}
			retries++
			retry := &event.Event{Type: event.TypeRetry, Time: v.start.Time(), Evidence: event.EvidenceInferred, CallID: v.final.id, ToolName: v.Name, TaskID: v.final.task}
			if !yield(retry) {
				return
			}
		}
	}
}
