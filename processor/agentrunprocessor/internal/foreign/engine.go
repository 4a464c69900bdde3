// Package foreign finds runs in the spans that instrumented agents export.
//
// A span usually comes before its parents, and is passed on at once with what can
// be told of it then (arrive.go, pass.go). Only a few are held for a moment. All
// that a record says is worked out later from the trace's whole tree of spans
// (tree.go, assemble.go, with calls.go, ending.go and usage.go), so it cannot depend on their order, and a run's ending
// amends whatever went out differently (settle.go). A run that was also streamed
// is left to that engine (join.go), and one that goes on in a later trace stays
// one run (resume.go).
//
// An Engine reads no clock and starts no goroutine. It is not safe for concurrent
// use, except where a method says so.
package foreign

import (
	"cmp"
	"encoding/hex"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/join"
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
	// Writer takes the spans that were held, and those that we add.
	Writer *outbox.Writer
	// Streamed reaches the streamed runs.
	Streamed join.Access
}

// Engine holds every trace that has an agent's spans in it. Each change to it
// stands between Begin and End.
type Engine struct {
	*registry.Registry[*trace]
	settings Settings
	ledgers  ledger.Settings
	stats    *stats.Stats
	// budgeted says that the operator has set a limit.
	budgeted bool
	// holding has the traces that most recently began to hold a span.
	holding []*entry

	resumable resumeIndex
	proxied   proxiedServices

	// These last for one call.
	toCount []*trace
	origins batchOrigins
	// step and ending are room for what is being written on a span.
	step   spanform.Step
	ending event.Event

	// empty is set while there is no trace.
	empty atomic.Bool
	// ended has the traces in which a streamed turn has ended since the last call.
	ended struct {
		sync.Mutex
		keys []registry.Key
	}
}

type entry = registry.Entry[*trace]

// quietAfter is several times the 5 s for which an SDK gathers spans, so that a trace at
// work is not packed between its batches.
const quietAfter = 30 * time.Second

// New returns an Engine with no traces.
func New(settings Settings) *Engine {
	g := &Engine{settings: settings, stats: stats.New(settings.Logger, settings.Policy.Quotas.Quotas()), budgeted: settings.Policy.Budgets.Any()}
	g.ledgers = ledger.Settings{Policy: settings.Policy, Stats: g.stats, Logger: settings.Logger, Emit: ledger.EmitTo(settings.Writer)}
	g.resumable = resumeIndex{offers: map[uint64]offer{}, keysOf: map[*entry][]uint64{}}
	g.proxied = proxiedServices{}
	g.Registry = registry.New(registry.Settings[*trace]{
		Limits: settings.Limits, Stats: g.stats, Prefix: "traces/2/", QuietAfter: quietAfter,
		New:   func(e *entry) *trace { return &trace{engine: g, entry: e} },
		Filed: g.resumable.update, Forgotten: g.resumable.remove,
	})
	g.ledgers.Now = g.Now
	return g
}

// Begin starts a call.
func (g *Engine) Begin(now time.Time) {
	g.Registry.Begin(now)
	g.toCount, g.origins = nil, batchOrigins{}
}

// End checks the budgets of the traces that got spans, and ends the call.
func (g *Engine) End() {
	g.reviewEndedTurns()
	g.countArrivals()
	g.limitHolding()
	g.Registry.End()
	g.toCount, g.origins = nil, batchOrigins{}
	g.empty.Store(g.Len() == 0)
}

// Drain releases all that is held, before a shutdown.
func (g *Engine) Drain() {
	g.reviewEndedTurns()
	g.Registry.Drain()
}

// Load takes up the saved traces.
func (g *Engine) Load(stored registry.Stored) {
	g.Registry.Load(stored, func(old *snapshot.V1Entry) bool { return old.RunID == "" }, (*trace).readV1)
}

// Stats returns the counters, which go on changing.
func (g *Engine) Stats() *stats.Stats { return g.stats }

// Empty reports whether there was no trace after the last call. It is safe for concurrent use.
func (g *Engine) Empty() bool { return g.empty.Load() }

// Tracks reports whether a trace has an agent's spans in it.
func (g *Engine) Tracks(tenant string, id pcommon.TraceID) bool {
	return g.Find(registry.Key{Tenant: tenant, TraceID: id}) != nil
}

// TurnEnded notes that a streamed turn has ended in a trace, whose spans may have
// come before its events did. It reports whether the Engine now needs a call to
// look at that. It is safe for concurrent use, and never waits for the Engine.
func (g *Engine) TurnEnded(tenant string, traceID [16]byte) (needsCall bool) {
	if g.Empty() {
		return false
	}
	g.ended.Lock()
	defer g.ended.Unlock()
	g.ended.keys = append(g.ended.keys, registry.Key{Tenant: tenant, TraceID: traceID})
	return len(g.ended.keys) == 1
}

func (g *Engine) reviewEndedTurns() {
	g.ended.Lock()
	keys := g.ended.keys
	g.ended.keys = nil
	g.ended.Unlock()
	for _, key := range keys {
		if e := cmp.Or(g.Find(key), g.Find(registry.Key{TraceID: key.TraceID})); e != nil {
			g.Touch(e).settleSoon()
		}
	}
}

// entryOf returns the trace of a run, or nil.
func (g *Engine) entryOf(key control.RunKey) *entry {
	id, _, _ := strings.Cut(key.ID, "-")
	traceID, err := hex.DecodeString(id)
	if err != nil || len(traceID) != len(pcommon.TraceID{}) {
		return nil
	}
	return g.Find(registry.Key{Tenant: key.Tenant, TraceID: [16]byte(traceID)})
}

// StopRun answers an operator. Nothing can stop a run that only exports spans.
func (g *Engine) StopRun(key control.RunKey) control.StopResult {
	switch e := g.entryOf(key); {
	case e == nil:
		return control.StopNotFound
	case g.Read(e).Phase() == registry.PhaseFinished:
		return control.StopAlreadyOver
	}
	return control.StopImpossible
}

// Erase forgets the trace of a run whose record was deleted, unless it is needed to
// count that run or another. It holds no content, but may name a user.
func (g *Engine) Erase(key control.RunKey) {
	if e := g.entryOf(key); e != nil && g.Read(e).Phase() == registry.PhaseFinished && len(g.Read(e).runs) == 1 {
		g.Forget(e)
	}
}
