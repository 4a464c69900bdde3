package recordstore

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/recordstore/wire"
)

// storedHead is the head column. The run's key and order are other columns of its row.
type storedHead struct {
	Version int    `json:"v"`
	TraceID string `json:"trace_id,omitzero"`
	storedLabels

	State               event.State `json:"state"`
	Reason              string      `json:"reason,omitzero"`
	ProducerEnding      string      `json:"producer_ending,omitzero"`
	ErrorType           string      `json:"error_type,omitzero"`
	Quiet               bool        `json:"quiet,omitzero"`
	Gaps                []event.Gap `json:"gaps,omitzero"`
	Summary             string      `json:"summary,omitzero"`
	Warnings            []string    `json:"warnings,omitzero"`
	Looped              bool        `json:"looped,omitzero"`
	ClaimedAfterFailure bool        `json:"claimed_after_failure,omitzero"`
	PendingApprovals    int         `json:"pending_approvals,omitzero"`

	StartedAt storedTime     `json:"started_at,omitzero"`
	EndedAt   storedTime     `json:"ended_at,omitzero"`
	Turns     int            `json:"turns,omitzero"`
	Usage     storedRunUsage `json:"usage,omitzero"`
	Budgets   []storedBudget `json:"budgets,omitzero"`
	Tools     []storedTool   `json:"tool_totals,omitzero"`
	Models    []storedModel  `json:"models,omitzero"`
}

type storedRunUsage struct {
	DurationMS event.Count `json:"duration_ms,omitzero"`
	storedUsage
	TokensPartial bool        `json:"tokens_partial,omitzero"`
	CostPartial   bool        `json:"cost_partial,omitzero"`
	ContextTokens event.Count `json:"context_tokens,omitzero"`
	ToolCalls     event.Count `json:"tool_calls,omitzero"`
	Retries       event.Count `json:"retries,omitzero"`
}

type storedTool struct {
	Name       string `json:"name"`
	Calls      int64  `json:"calls,omitzero"`
	Succeeded  int64  `json:"succeeded,omitzero"`
	Failed     int64  `json:"failed,omitzero"`
	Returned   int64  `json:"returned,omitzero"`
	Denied     int64  `json:"denied,omitzero"`
	NotRun     int64  `json:"not_run,omitzero"`
	Unknown    int64  `json:"unknown,omitzero"`
	Timed      int64  `json:"timed,omitzero"`
	DurationMS int64  `json:"duration_ms,omitzero"`
}

func storeTool(t record.ToolTotals) storedTool {
	return storedTool{
		Name: t.Name, Calls: t.Calls, Succeeded: t.Succeeded, Failed: t.Failed, Returned: t.Returned, Denied: t.Denied,
		NotRun: t.NotRun, Unknown: t.Unknown, Timed: t.Timed, DurationMS: t.DurationMS,
	}
}

func (s storedTool) restore() record.ToolTotals {
	return record.ToolTotals{
		Name: s.Name, Runs: 1, FailedRuns: min(s.Failed, 1), Calls: s.Calls, Succeeded: s.Succeeded, Failed: s.Failed,
		Returned: s.Returned, Denied: s.Denied, NotRun: s.NotRun, Unknown: s.Unknown, Timed: s.Timed, DurationMS: s.DurationMS,
	}
}

type storedModel struct {
	Name string `json:"name,omitzero"`
	storedUsage
	UnpricedTokens int64 `json:"unpriced_tokens,omitzero"`
}

func storeModel(m record.ModelUsage) storedModel {
	return storedModel{Name: m.Name, storedUsage: storeUsage(m.Usage), UnpricedTokens: m.UnpricedTokens}
}

func (s storedModel) restore() record.ModelUsage {
	return record.ModelUsage{Name: s.Name, Usage: s.storedUsage.restore(), UnpricedTokens: s.UnpricedTokens}
}

// headWriter keeps its buffers from one head to the next.
type headWriter struct {
	stored storedHead
	buffer []byte
}

func (w *headWriter) encode(h *record.Head) []byte {
	u, before := &h.Usage, w.stored
	w.stored = storedHead{
		Version: formatVersion, TraceID: string(h.TraceID),
		storedLabels: storedLabels{
			Source: event.Source(h.Source), Route: string(h.Route), Dialect: string(h.Dialect), Agent: string(h.Agent), Model: string(h.Model),
			ConversationID: string(h.ConversationID), MessageID: string(h.MessageID), Trigger: event.Trigger(h.Trigger), User: string(h.User), Tags: string(h.Tags),
		},
		State: h.State, Reason: string(h.Reason), ProducerEnding: string(h.ProducerEnding), ErrorType: string(h.ErrorType), Quiet: h.Quiet,
		Gaps: h.Gaps, Summary: h.Summary, Warnings: h.Warnings, Looped: h.Looped, ClaimedAfterFailure: h.ClaimedAfterFailure,
		PendingApprovals: h.PendingApprovals, StartedAt: storedTime(h.StartedAt), EndedAt: storedTime(h.EndedAt), Turns: h.Turns,
		Usage: storedRunUsage{
			DurationMS: u.DurationMS, storedUsage: storeUsage(u.Spent()), TokensPartial: u.TokensPartial, CostPartial: u.CostPartial,
			ContextTokens: u.ContextTokens, ToolCalls: u.ToolCalls, Retries: u.Retries,
		},
		Budgets: convertInto(before.Budgets, h.Budgets, storeBudget), Tools: convertInto(before.Tools, h.Tools, storeTool),
		Models: convertInto(before.Models, h.Models, storeModel),
	}
	w.buffer = wire.Append(w.buffer[:0], &w.stored, (*storedHead).fields)
	return bytes.Clone(w.buffer)
}

// decodeHead reads a run's head, and says in which format it was.
func decodeHead(r *run) (h *record.Head, version int, err error) {
	s := storedHead{Version: 1}
	if isJSON(r.head) {
		err = json.Unmarshal(r.head, &s, event.JSONOptions)
	} else {
		_, err = wire.Read(r.head, &s, (*storedHead).fields)
	}
	switch {
	case err != nil:
		return nil, 0, err
	case s.Version > formatVersion:
		return nil, 0, errNewerFormat
	case !slices.Contains(event.States, s.State):
		return nil, 0, fmt.Errorf("it has the unknown state %q", s.State)
	case s.Version == 1:
		s.upgradeVersion1()
	}
	type text = record.Text
	h = &record.Head{Order: r.started, Models: convert(s.Models, storedModel.restore), Row: record.Row{
		ID: r.key.ID, Tenant: text(r.key.Tenant), TraceID: text(s.TraceID),
		Source: text(s.Source), Route: text(s.Route), Dialect: text(s.Dialect), Agent: text(s.Agent), Model: text(s.Model),
		ConversationID: text(s.ConversationID), MessageID: text(s.MessageID), Trigger: text(s.Trigger), User: text(s.User), Tags: event.Tags(s.Tags),
		State: s.State, Reason: text(s.Reason), ProducerEnding: text(s.ProducerEnding), ErrorType: text(s.ErrorType), Quiet: s.Quiet,
		Gaps: s.Gaps, Summary: s.Summary, Warnings: s.Warnings, Looped: s.Looped, ClaimedAfterFailure: s.ClaimedAfterFailure,
		PendingApprovals: s.PendingApprovals, StartedAt: record.Time(s.StartedAt), EndedAt: record.Time(s.EndedAt), Turns: s.Turns,
		Usage: record.Usage{
			DurationMS: s.Usage.DurationMS, TokensPartial: s.Usage.TokensPartial, CostPartial: s.Usage.CostPartial,
			ContextTokens: s.Usage.ContextTokens, ToolCalls: s.Usage.ToolCalls, Retries: s.Usage.Retries,
		},
		Budgets: convert(s.Budgets, storedBudget.restore),
	}}
	h.Usage.SetSpent(s.Usage.restore())
	h.SetTools(convert(s.Tools, storedTool.restore))
	return h, s.Version, nil
}

// storedLive has the counts of a turn in flight. Its number, start, labels and
// open events are in the storedSpan around it.
type storedLive struct {
	storedUsage
	ContextTokens    event.Count  `json:"context_tokens,omitzero"`
	ToolCalls        int64        `json:"tool_calls,omitzero"`
	Tools            []storedTool `json:"tools,omitzero"`
	PendingApprovals int          `json:"pending_approvals,omitzero"`
}

// EncodeLive returns the stored form of a turn in flight, as one line.
func EncodeLive(l *record.Live) []byte {
	encoded, _ := json.Marshal(&storedSpan{ // Strings and numbers cannot fail.
		Version: formatVersion, TraceID: l.TraceID, Notes: storeEvents(nil, l.Events),
		storedEvent: storedEvent{Turn: l.Turn, StartedAt: storedTime(l.StartedAt), storedLabels: storeLabels(&l.Labels)},
		Live: &storedLive{
			storedUsage: storeUsage(l.Usage), ContextTokens: l.ContextTokens, ToolCalls: l.ToolCalls,
			Tools: convert(l.Tools, storeTool), PendingApprovals: l.PendingApprovals,
		},
	}, event.JSONOptions)
	return encoded
}

// DecodeLive reads what EncodeLive wrote. It returns nil for anything else.
func DecodeLive(encoded []byte) *record.Live {
	var s storedSpan
	if json.Unmarshal(encoded, &s, event.JSONOptions) != nil || s.Live == nil || s.Version > formatVersion {
		return nil
	}
	return s.restoreLive()
}

func (s *storedSpan) restoreLive() *record.Live {
	return &record.Live{
		Turn: s.Turn, StartedAt: record.Time(s.StartedAt), TraceID: s.TraceID, Labels: s.storedLabels.restore(), Events: restoreEvents(s.Notes),
		Spend:     event.Spend{Usage: s.Live.restore(), ContextTokens: s.Live.ContextTokens},
		ToolCalls: s.Live.ToolCalls, Tools: convert(s.Live.Tools, storedTool.restore), PendingApprovals: s.Live.PendingApprovals,
	}
}
