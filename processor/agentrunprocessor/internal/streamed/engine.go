// Package streamed is the state machine for runs that reach us as events. Events
// go in; finished spans, budget notices and verdicts come out.
//
// An event is put in sequence (sequence.go), assigned to its turn (turns.go), and
// applied to a call, task, approval or check (work.go) or to the run's usage
// (usage.go). After each one the run is checked against its limits (verdicts.go).
//
// An Engine reads no clock, starts no goroutine and is not safe for concurrent use.
package streamed

import (
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/registry"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/snapshot"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/stats"
)

// Settings connect an Engine to its processor.
type Settings struct {
	Limits registry.Limits
	Policy ledger.Policy
	Logger *zap.Logger

	// Writer takes the finished spans.
	Writer *outbox.Writer
	// Divert, if set, takes them instead. Nothing can be saved then.
	Divert func(agent string, span spanform.Finished)

	// ApprovalWaited, if set, is told how long each decided approval took.
	ApprovalWaited func(event.Decision, time.Duration)
	// TurnEnded, if set, is told when a run has no more open turns.
	TurnEnded func(tenant string, traceID [16]byte)
}

// Engine holds every streamed run that is open, waiting or remembered. Each change
// to it stands between Begin and End.
type Engine struct {
	*registry.Registry[*run]
	settings Settings
	ledgers  ledger.Settings
	stats    *stats.Stats
	index    index
	models   modelHistory
	// reloads counts the changes of the operator's limits.
	reloads int

	// handle is the connection whose event is being applied, or nil.
	handle *control.Handle
	// live is set during a call from a live stream, which cannot be refused.
	live bool
}

type entry = registry.Entry[*run]

// quietAfter is short, since a run that no connection stands behind gets few events.
const quietAfter = time.Second

// New returns an Engine with no runs.
func New(settings Settings) *Engine {
	g := &Engine{settings: settings, stats: stats.New(settings.Logger, settings.Policy.Quotas.Quotas()), index: newIndex(), models: newModelHistory()}
	g.ledgers = ledger.Settings{Policy: settings.Policy, Stats: g.stats, Logger: settings.Logger, HasRoom: g.hasRoom, Emit: ledger.EmitTo(settings.Writer)}
	if settings.Divert != nil {
		g.ledgers.HasRoom = nil
		g.ledgers.Emit = func(l *ledger.Ledger, span spanform.Finished) { settings.Divert(l.Labels.Agent, span) }
	}
	g.Registry = registry.New(registry.Settings[*run]{
		Limits: settings.Limits, Stats: g.stats, Prefix: "runs/2/", QuietAfter: quietAfter,
		New: g.newRun, Filed: g.index.update, Forgotten: g.index.remove,
	})
	g.ledgers.Now = g.Now
	return g
}

// Begin starts a call.
func (g *Engine) Begin(now time.Time) {
	g.Registry.Begin(now)
	g.handle, g.live = nil, false
}

// Load takes up the saved runs, and ends those whose connection died with the process.
// It may be called again, with what could not be read at first.
func (g *Engine) Load(stored registry.Stored) {
	g.Registry.Load(stored, func(old *snapshot.V1Entry) bool { return old.RunID != "" }, (*run).readV1)
	g.index.askedBeforeStart = maps.Clone(g.index.asking)
	for r := range g.Open() {
		r.endDeadTurns()
	}
}

// Stats returns the counters, which go on changing.
func (g *Engine) Stats() *stats.Stats { return g.stats }

// OldestPendingApproval returns the age of the approval that has waited longest.
func (g *Engine) OldestPendingApproval(now time.Time) time.Duration {
	oldest := instant.Of(now)
	for _, askedAt := range g.index.asking {
		oldest = min(oldest, askedAt)
	}
	return oldest.Until(instant.Of(now))
}

// Discard forgets a run as it stands, with no ending.
func (g *Engine) Discard(key control.RunKey) {
	if e := g.entryOf(key); e != nil {
		g.Forget(e)
	}
}

func (g *Engine) entryOf(key control.RunKey) *entry {
	return g.Find(registry.Key{Tenant: key.Tenant, RunID: key.ID})
}

// hasRoom applies only to live streams. Other callers were refused before they
// changed anything, and what deadlines bring is bounded by the state.
func (g *Engine) hasRoom(l *ledger.Ledger, e *event.Event) bool {
	if !g.live {
		return true
	}
	switch level := g.settings.Writer.Level(); {
	case e.Type == event.TypeRunFinished && l.Spans > 0:
		return true // Without it the record would stay open.
	case e.EndsTurn() || e.Budget != nil:
		return level < outbox.LevelFull
	default:
		return level < outbox.LevelEndingsOnly
	}
}
