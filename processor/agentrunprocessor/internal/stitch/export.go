package stitch

import (
	"cmp"
	"slices"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
)

func (l *ledger) spanID(kind ids.Kind, localID string) [8]byte {
	return ids.Span(l.tenant, l.id, kind, localID)
}

// hasRoom applies only to live streams. Other callers were refused before they
// changed anything, and what deadlines bring is bounded by the state.
func (g *Engine) hasRoom(l *ledger, e *event.Event) bool {
	if !g.live {
		return true
	}
	switch level := g.outbox.Level(); {
	case e.Type == event.TypeRunFinished && l.spans > 0:
		return true // Without it the record would stay open.
	case e.EndsTurn() || e.Budget != nil:
		return level < outbox.LevelFull
	default:
		return level < outbox.LevelEndingsOnly
	}
}

// export completes a span and sends it off. It reports false if the span had to
// be dropped.
func (g *Engine) export(l *ledger, span spanform.Finished) bool {
	e := span.Event
	e.RunID, e.Tenant, e.Trace = l.id, l.tenant, l.trace
	if !g.hasRoom(l, e) {
		l.addGap(event.GapDroppedTelemetry)
		g.drop(CauseOutboxFull)
		return false
	}
	if l.spans++; span.Totals != nil {
		span.Totals.Spans = l.spans
	}
	if span.Operation() != "" {
		e.Agent, e.ConversationID = l.labels.Agent, l.labels.ConversationID
	}
	if e.Failed() {
		e.ErrorType = cmp.Or(e.ErrorType, string(e.Reason), string(e.State), "_OTHER")
	}
	if g.settings.Divert != nil {
		g.settings.Divert(l.labels.Agent, span)
	} else {
		g.outbox.Grow(span.Put(g.outbox.Add(l.origin)))
	}
	return true
}

// describe gives an ending the labels and gaps of its run.
func (l *ledger) describe(e *event.Event) {
	e.Labels, e.Gaps = l.labels, slices.Clip(l.gaps)
}
