package stitch

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"iter"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// maxRestated bounds the entries that one ending carries as span events.
const maxRestated = 4096

// settle sends on the held spans, and gives each run whose root has come an
// ending, or a new one if its account has changed.
func (g *Engine) settle(t *trace) {
	t.settleAt = 0
	t.unplace()
	t.reshape()
	held := slices.DeleteFunc(t.held, func(held heldSpan) bool {
		n := t.nodes.find(held.span.SpanID())
		if t.rootOf(n) == n {
			return false
		}
		g.release(t, held)
		return true
	})
	t.held = nil
	g.assemble(t)
	heldRoots := make(map[spanID]*heldSpan, len(held))
	for i := range held {
		heldRoots[held[i].span.SpanID()] = &held[i]
	}
	for _, s := range t.slots {
		var root *heldSpan
		if len(s.members) > 0 && s.evident {
			root = heldRoots[s.root]
			delete(heldRoots, s.root)
		}
		g.settleSlot(t, s, root)
	}
	for i := range held {
		if heldRoots[held[i].span.SpanID()] == &held[i] {
			g.send(held[i])
		}
	}
}

func (g *Engine) settleSlot(t *trace, s *slot, root *heldSpan) {
	switch {
	case len(s.members) == 0, !s.evident && s.spans > 0:
		g.merge(s, cmp.Or(s.heir, t.slotOf(t.nodes.find(s.anchor))).runID())
	case s.joins != key{}:
		if s.firm {
			g.merge(s, s.joins.id)
		}
		if root != nil {
			g.sendJoinedRoot(t, s, root)
		}
	case s.evident && (s.root != spanID{} || t.expired):
		if signature := s.sign(); signature != s.signature || root != nil {
			g.publish(t, s, root)
			s.signature = signature
		}
	}
}

func (s *slot) runID() string { return cmp.Or(s.joins.id, s.id) }

// merge withdraws the record of a run that turned out to be part of another.
func (g *Engine) merge(s *slot, into string) {
	if s.merged {
		return
	}
	if s.merged = true; s.spans == 0 {
		return
	}
	e := g.blank(event.TypeRunFinished, cmp.Or(s.last, g.now))
	e.Source, e.Turn = event.SourceOTLP, 1
	account := spanform.Account{Totals: &spanform.Totals{MergedInto: into}}
	g.export(&s.ledger, spanform.Finished{Event: e, ID: s.spanID("merged", ""), Parent: s.anchor, Restated: true, Account: account})
}

// sign sums up all that an ending states, and is never 0.
func (s *slot) sign() uint64 {
	sum := binary.BigEndian.Uint64(s.root[:]) + uint64(len(s.withdrawn))<<8 + uint64(len(s.gaps))<<1
	for _, n := range s.members {
		sum += binary.BigEndian.Uint64(n.key[:]) * 2
		if final := &n.value.final; final.entry {
			sum += xxhash.Sum64String(final.id)*3 ^ xxhash.Sum64String(final.task)*5 ^ xxhash.Sum64String(string(final.outcome))
		}
	}
	return (sum + uint64(s.tokens.total().n)<<1) | 1 //nolint:gosec // Only the bits matter.
}

// endingOf says how a run ended: as its root did, unless a call in it still waits.
func (g *Engine) endingOf(t *trace, s *slot) *event.Event {
	e := g.blank(event.TypeRunFinished, s.last)
	e.Turn, e.StartedAt, e.Evidence = 1, s.first.time(), event.EvidenceObserved
	s.describe(e)
	root := t.nodes.find(s.root)
	if root == nil {
		// A close-out would lose to the ending of what had been taken for the root.
		e.State, e.Reason, e.Evidence, e.CloseOut = event.StateInterrupted, t.cause, event.EvidenceInferred, !s.hadRoot
		return e
	}
	s.hadRoot = true
	e.State, e.Reason, e.ErrorType = root.value.State, root.value.Reason, root.value.ErrorType
	if e.State == event.StateCompleted {
		for _, n := range s.members {
			if n.value.final.entry && n.value.final.outcome == event.OutcomeWaiting {
				e.State, e.Reason = event.StateAwaitingInput, cmp.Or(n.value.Reason, event.ReasonApproval)
			}
		}
	}
	if e.Reason = cmp.Or(e.Reason, e.State.UsualReason()); e.State == event.StateAwaitingInput {
		e.Type = event.TypeRunWaiting
	}
	if e.State.IsError() {
		e.ErrorType = cmp.Or(e.ErrorType, string(e.Reason))
	}
	return e
}

// publish puts a run's ending on its root span, or if that is not at hand, on one of ours.
func (g *Engine) publish(t *trace, s *slot, root *heldSpan) {
	var placed []string
	var restated []*nodeRow
	for _, n := range s.members {
		switch v := &n.value; {
		case !v.final.entry:
		case !v.stands():
			restated = append(restated, n)
		case v.sent.task != v.final.task:
			placed = append(placed, hex.EncodeToString(n.key[:])+":"+v.final.task)
		}
	}
	if len(restated) > maxRestated {
		restated = restated[:maxRestated]
		s.addGap(event.GapRunTooLarge)
	}
	e := g.endingOf(t, s)
	if !s.hasEnded() {
		tally(g.stats.Runs, e.State)
	}
	account := spanform.Account{Totals: g.totals(&s.ledger, e, s.doubts), Notes: g.notesOf(s, restated)}
	account.Totals.Withdrawn, account.Totals.Placed = s.withdrawn, placed
	if root != nil {
		s.spans++
		span := g.send(*root)
		e.RunID, e.Tenant, account.Totals.Spans = s.id, s.tenant, s.spans
		span.Attributes().EnsureCapacity(span.Attributes().Len() + spanform.EndingAttributes)
		spanform.AddEvent(span.Attributes(), e)
		g.outbox.Grow(account.Put(span))
	} else {
		id, parent := s.spanID("ending", strconv.FormatInt(s.spans, 10)), cmp.Or(s.root, t.lineageOf(s.members[0], 0).top.value.parent)
		g.export(&s.ledger, spanform.Finished{Event: e, ID: id, Parent: parent, Restated: true, Account: account})
	}
	for _, n := range s.members {
		if v := &n.value; v.Kind == vocabulary.KindTool && v.final.entry && !v.tallied {
			t.nodes.change(n).tallied = true
			tally(g.stats.Calls, v.final.outcome)
		}
	}
}

// notesOf yields the entries that are restated, and the run's retries. It uses
// the scratch event.
func (g *Engine) notesOf(s *slot, restated []*nodeRow) iter.Seq[*event.Event] {
	return func(yield func(*event.Event) bool) {
		for _, n := range restated {
			if !yield(g.entryOf(n, &n.value.final)) {
				return
			}
		}
		noted := 0
		for _, n := range s.members {
			if v := &n.value; v.final.entry && v.retry && noted < maxNotes {
				noted++
				e := g.blank(event.TypeRetry, v.start)
				e.Evidence, e.CallID, e.ToolName, e.TaskID = event.EvidenceInferred, v.final.id, v.Name, v.final.task
				if !yield(e) {
					return
				}
			}
		}
	}
}
