package streamed

import (
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/join"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
)

var _ join.Runs = (*Engine)(nil)

// maxTraces bounds the traces whose usage one run keeps.
const maxTraces = 1024

// traceUsage is the usage that the agent's own spans in one trace report.
type traceUsage struct {
	// source is the trace's id, "@" and its first span's. State that the first
	// release saved may have the trace's id with another suffix, or none.
	source string
	usage  ledger.Usage
}

// InTrace implements join.Runs.
func (g *Engine) InTrace(tenant string, traceID [16]byte) []join.Run {
	return g.describeAll(g.index.byTrace[traceID], tenant, 0)
}

// InConversation implements join.Runs.
func (g *Engine) InConversation(tenant, conversation string, since instant.Time) []join.Run {
	return g.describeAll(g.index.byConversation[conversation], tenant, since)
}

func (g *Engine) describeAll(entries []*entry, tenant string, since instant.Time) (runs []join.Run) {
	for _, e := range slices.Backward(entries) {
		if (tenant != "" && tenant != e.Key.Tenant) || (e.Packed() && !e.IsOpen() && e.Heard < since) {
			continue
		}
		if r := g.Read(e); !r.untimed {
			runs = append(runs, r.describe())
		}
	}
	return runs
}

// Describe implements join.Runs.
func (g *Engine) Describe(key control.RunKey) join.Run {
	e := g.entryOf(key)
	if e == nil {
		return join.Run{}
	}
	return g.Read(e).describe()
}

func (r *run) describe() join.Run {
	described := join.Run{Key: r.key(), Trace: r.Trace}
	for _, t := range r.turns.Rows()[max(0, r.turns.Len()-join.MaxTurns):] {
		turn := join.Turn{SpanID: r.turnSpan(t), Start: t.Value.start}
		if t.Value.ended != lifecycle.NotEnded {
			turn.End = t.Value.last
		}
		described.Turns = append(described.Turns, turn)
	}
	return described
}

// HasAnyCall implements join.Runs. It goes by name and time too, since some
// providers' ids repeat.
func (g *Engine) HasAnyCall(key control.RunKey, calls []join.Call) bool {
	e := g.entryOf(key)
	if e == nil {
		return false
	}
	r := g.Read(e)
	return slices.ContainsFunc(calls, func(call join.Call) bool {
		it := r.items.Find(itemKey{call.ID, kindCall})
		return it != nil && !call.Unnamed && it.Value.Name == call.Name && call.End >= it.Value.requested.Add(-join.MaxSkew) &&
			(it.Value.ended == lifecycle.NotEnded || call.Start <= it.Value.Ended.Add(join.MaxSkew))
	})
}

// joinedRun returns a run for changing, and its last turn, which is nil if there is no such run.
func (g *Engine) joinedRun(key control.RunKey) (*run, *turnRow) {
	e := g.entryOf(key)
	if e == nil {
		return nil, nil
	}
	r := g.Touch(e)
	return r, r.turns.Find(r.lastTurn)
}

// AddCalls implements join.Runs.
func (g *Engine) AddCalls(key control.RunKey, calls []join.Call) {
	r, t := g.joinedRun(key)
	if t == nil {
		return
	}
	var end instant.Time
	for i := range calls {
		// A call with no id cannot be told from the stream's, unless the stream shows none.
		call := &calls[i]
		if (!call.Unnamed || r.Labels.CallsHidden) && r.items.Find(itemKey{call.ID, kindCall}) == nil {
			r.addUnseenCall(t, call)
			end = max(end, call.End)
		}
	}
	if end != 0 {
		r.reviewJoined(t, end)
	}
}

// addUnseenCall counts a call that the stream did not show, such as a sub-agent's.
// The agent has exported its span, so the record gets it as a note.
func (r *run) addUnseenCall(t *turnRow, call *join.Call) {
	e := &event.Event{
		Type: event.TypeToolFinished, Turn: t.Key, Time: call.End.Time(), StartedAt: call.Start.Time(), DurationMS: event.Known(call.Start.Until(call.End).Milliseconds()),
		CallID: call.ID, ToolName: call.Name, WorkerID: call.Worker, Outcome: call.Outcome, ErrorType: call.ErrorType,
		ArgumentsBytes: call.ArgumentsBytes, ResultBytes: call.ResultBytes,
	}
	if call.Arguments != 0 {
		e.ArgumentsHash = strconv.FormatUint(call.Arguments, 16)
	}
	it, _, _ := r.callOf(t, e)
	if _, ok := r.closeItem(it, e); ok {
		r.setCallOutcome(it, e.Outcome)
		r.engine.stats.Calls.Add(e.Outcome)
		r.addNote(e)
	}
}

// ReportUsage implements join.Runs.
func (g *Engine) ReportUsage(key control.RunKey, report join.Report) {
	r, t := g.joinedRun(key)
	if t == nil {
		return
	}
	traceID := hex.EncodeToString(report.TraceID[:])
	source := traceID + "@" + hex.EncodeToString(report.FirstSpan[:])
	r.usage.traces = slices.DeleteFunc(r.usage.traces, func(old traceUsage) bool {
		return old.source == source || (strings.HasPrefix(old.source, traceID) && !strings.Contains(old.source, "@"))
	})
	if len(r.usage.traces) < maxTraces {
		r.usage.traces = append(r.usage.traces, traceUsage{source, report.Usage})
	}
	before := r.Usage
	r.updateUsage()
	if r.Usage != before {
		r.ContextTokens = report.ContextTokens.Or(r.ContextTokens)
		r.reviewJoined(t, report.End)
	}
}

func (r *run) reviewJoined(t *turnRow, when instant.Time) {
	r.review(t, max(when, t.Value.last), true)
	if len(r.openTurns) == 0 {
		r.restateSoon()
	}
}
