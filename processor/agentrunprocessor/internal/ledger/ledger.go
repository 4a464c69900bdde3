// Package ledger keeps the books of one run, whichever way the run reached us:
// what it has spent, where it stands against its budgets, and the totals and
// summary of its ending. All of a run's own spans are exported through it.
package ledger

import (
	"cmp"
	"slices"

	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/internal/prices"
	"github.com/runstitch/runstitch/internal/quota"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/stats"
)

// MaxNotes is how many timeline entries of one kind an ending carries.
const MaxNotes = 512

// Policy is what the operator has set.
type Policy struct {
	Budgets Budgets
	Prices  *prices.Table
	// Quotas may be nil if there are none.
	Quotas *quota.Book
}

// Settings are shared by all ledgers of one engine, under its lock.
type Settings struct {
	Policy
	Stats  *stats.Stats
	Logger *zap.Logger
	// Now returns the time of the engine's call in progress.
	Now func() instant.Time
	// HasRoom, if set, reports whether the span that e finishes may be exported.
	HasRoom func(l *Ledger, e *event.Event) bool
	// Emit takes a span, which is valid during the call.
	Emit func(l *Ledger, span spanform.Finished)

	loggedModels []string
}

// Ledger is the books of one run.
type Ledger struct {
	settings *Settings

	Tenant, RunID string
	Trace         event.Trace
	Labels        event.Labels
	// Origin is the resource of the run's spans.
	Origin outbox.Origin
	Gaps   []event.Gap
	// Spans counts the exported spans that the run's record is made of.
	Spans int64

	Account
	Limits    Limits
	crossings []crossing
	quota     quotaState
}

// New returns an empty Ledger with no limits.
func New(settings *Settings, tenant, runID string) Ledger {
	return Ledger{settings: settings, Tenant: tenant, RunID: runID}
}

// AddGap notes that something was missed, and reports whether that is news.
func (l *Ledger) AddGap(gap event.Gap) bool {
	const maxGaps = 16
	isNew := len(l.Gaps) < maxGaps && !slices.Contains(l.Gaps, gap)
	if isNew {
		l.Gaps = append(l.Gaps, gap)
	}
	return isNew
}

// SpanID returns the id of one of the run's spans.
func (l *Ledger) SpanID(kind ids.Kind, localID string) [8]byte {
	return ids.Span(l.Tenant, l.RunID, kind, localID)
}

// Describe gives an ending the labels and gaps of its run.
func (l *Ledger) Describe(ending *event.Event) {
	ending.Labels, ending.Gaps = l.Labels, slices.Clip(l.Gaps)
}

// Export completes a span and sends it off. It reports false if the span had to
// be dropped.
func (l *Ledger) Export(span spanform.Finished) bool {
	e := span.Event
	e.RunID, e.Tenant, e.Trace = l.RunID, l.Tenant, l.Trace
	if l.settings.HasRoom != nil && !l.settings.HasRoom(l, e) {
		l.AddGap(event.GapDroppedTelemetry)
		l.settings.Stats.Drop(stats.CauseOutboxFull)
		return false
	}
	l.Spans++
	if span.Totals != nil {
		span.Totals.Spans = l.Spans
	}
	if span.Operation() != "" {
		e.Agent, e.ConversationID, e.User, e.Tags = l.Labels.Agent, l.Labels.ConversationID, l.Labels.User, l.Labels.Tags
	}
	if e.Failed() {
		e.ErrorType = cmp.Or(e.ErrorType, string(e.Reason), string(e.State), "_OTHER")
	}
	l.settings.Emit(l, span)
	return true
}

// EmitTo returns a Settings.Emit that writes to an outbox.
func EmitTo(writer *outbox.Writer) func(*Ledger, spanform.Finished) {
	return func(l *Ledger, span spanform.Finished) { writer.Grow(span.Put(writer.Add(l.Origin))) }
}
