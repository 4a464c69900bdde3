package foreign

import (
	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/snapshot"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// readV1 applies one record of version 1. The order of its reads is that format.
func (t *trace) readV1(in *snapshot.V1Reader) {
	if in.Bool() {
		t.origin, t.service = outbox.Origin(in.Bytes()), in.Text()
	}
	t.settleAt, t.expired, t.expiredReason = in.Instant(), in.Bool(), event.Reason(in.Text())
	t.runs, t.held = nil, nil
	for range in.Len() {
		if in.Bool() {
			r := t.newRun()
			r.readV1(in)
			t.runs = append(t.runs, r)
		}
	}
	for range in.Len() {
		t.held = append(t.held, heldSpan{saved: in.Bytes()})
	}
	t.nodes.ReadV1(in, readNodeV1)
}

func (r *run) readV1(in *snapshot.V1Reader) {
	r.ReadExportedV1(in)
	r.number = readRunNumberV1(in)
	in.ID(r.firstSpan[:])
	in.ID(r.root[:])
	r.streamedRun, r.endingHash = control.RunKey{Tenant: in.Text(), ID: in.Text()}, in.Uint64()
	in.Flags(&r.confirmed, &r.hasAgent, &r.merged, &r.endedWithRoot)
}

func readNodeV1(n *nodeRow, in *snapshot.V1Reader) {
	v := &n.Value
	v.Traits, v.Caller, v.Spending = new(vocabulary.Traits), new(vocabulary.Caller), new(vocabulary.Spending)
	in.ID(n.Key[:])
	in.ID(v.parent[:])
	v.start, v.end = in.Instant(), in.Instant()
	v.Kind, v.rootOf, v.sent.run, v.State = savedKind(in.Int()), readRunNumberV1(in), readRunNumberV1(in), in.State()
	var sentWithOwnID, hasIn, hasOut bool
	in.Flags(&v.sent.listed, &v.taken, &v.inMetrics, &sentWithOwnID, &hasIn, &hasOut, &v.remoteParent, &v.sent.joined, &v.Scheduled)
	v.ErrorType = in.Text()
	if v.Kind == vocabulary.KindNone {
		return
	}
	v.Name, v.ID, v.InTask, v.Agent, v.Worker, v.Conversation, v.sent.task = in.Text(), in.Text(), in.Text(), in.Text(), in.Text(), in.Text(), in.Text()
	v.sent.id = v.ID
	if !sentWithOwnID {
		v.sent.id = in.Text()
	}
	v.Outcome, v.sent.outcome, v.Reason = in.Outcome(), in.Outcome(), event.Reason(in.Text())
	v.Arguments = in.Uint64()
	// Two figures were bytes for a tool, and tokens for all else.
	figureIn, figureOut := knownIf(hasIn, in.Int64()), knownIf(hasOut, in.Int64())
	switch {
	case v.Kind == vocabulary.KindTool:
		v.ArgumentsBytes, v.ResultBytes = figureIn, figureOut
		return
	case v.Kind == vocabulary.KindModel:
		v.Outcome = vocabulary.OutcomeOfModelCall(v.State, event.OutcomeSucceeded)
	case v.sent.listed:
		v.sent.taskEnding = &taskEnding{v.State, v.Reason}
	}
	v.Usage.InputTokens, v.Usage.OutputTokens = figureIn, figureOut
	// Version 1 kept too little of the steps to work out an agent's ending from them.
	v.Explicit = v.mayBeTask()
}

func readRunNumberV1(in *snapshot.V1Reader) runNumber {
	return runNumber(in.Int()) //nolint:gosec // maxRuns bounded it.
}

func knownIf(known bool, n int64) event.Count {
	if !known {
		return event.Count{}
	}
	return event.Known(n)
}
