package foreign

import (
	"slices"

	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/snapshot"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// Code implements registry.State.
func (t *trace) Code(c *snapshot.Codec) {
	snapshot.Text(c, 1, &t.origin)
	snapshot.Text(c, 2, &t.service)
	snapshot.Int(c, 3, &t.settleAt)
	c.Bool(4, &t.expired)
	snapshot.Text(c, 5, &t.expiredReason)
	snapshot.List(c, 6, &t.runs, func(r **run, c *snapshot.Codec) {
		if c.Reading() {
			*r = t.newRun()
		}
		(*r).code(c)
	})
	snapshot.List(c, 7, &t.held, func(held *heldSpan, c *snapshot.Codec) { c.Bytes(1, &held.saved) })
	c.ID(8, t.movedTo[:])
	c.ID(9, t.resumes[:])

	var read []sharedNumbers
	t.nodes.Code(c, 10, func(n *nodeRow, c *snapshot.Codec) {
		if numbers := t.codeNode(n, c); c.Reading() {
			read = append(read, numbers)
		}
	})
	t.traits.Code(c, 11, codeTraits)
	t.callers.Code(c, 12, func(caller *vocabulary.Caller, c *snapshot.Codec) {
		snapshot.Text(c, 1, &caller.Conversation)
		snapshot.Text(c, 2, &caller.User)
	})
	for i, numbers := range read {
		v := &t.nodes.Rows()[i].Value
		v.Traits = t.traits.Value(c, numbers.traits)
		if numbers.caller != 0 {
			v.Caller = t.callers.Value(c, numbers.caller)
		}
	}
}

// sharedNumbers are those of a node's traits and its caller, which is 0 for none.
type sharedNumbers struct{ traits, caller int }

func (r *run) code(c *snapshot.Codec) {
	c.Message(1, r.CodeExported)
	snapshot.Int(c, 2, &r.number)
	c.ID(3, r.firstSpan[:])
	c.ID(4, r.root[:])
	snapshot.Text(c, 5, &r.streamedRun.Tenant)
	snapshot.Text(c, 6, &r.streamedRun.ID)
	c.Bool(7, &r.confirmed)
	c.Bool(8, &r.hasAgent)
	c.Uint64(9, &r.endingHash)
	c.Bool(10, &r.endedWithRoot)
	c.Bool(11, &r.merged)
	c.Bool(12, &r.waiting)
	c.Bool(13, &r.resuming)
}

func (t *trace) codeNode(n *nodeRow, c *snapshot.Codec) (numbers sharedNumbers) {
	v, sent := &n.Value, &n.Value.sent
	kind, duration := slices.Index(savedKinds[:], v.Kind), v.end-v.start
	snapshot.Int(c, 1, &kind)
	if c.Reading() {
		v.Reading = vocabulary.NewReading(savedKind(kind), nil)
	} else {
		numbers.traits = t.traits.Number(v.Traits)
		if v.Caller != vocabulary.NoCaller {
			numbers.caller = t.callers.Number(v.Caller)
		}
	}
	snapshot.Int(c, 2, &numbers.traits)
	c.ID(3, n.Key[:])
	c.ID(4, v.parent[:])
	snapshot.Int(c, 5, &v.start)
	snapshot.Int(c, 6, &duration)
	sentWithOwnID, spends := sent.id == v.ID, v.Spending != vocabulary.NoSpending
	c.Flags(7, &sentWithOwnID, &spends, &sent.listed, &v.inMetrics, &v.taken, &sent.joined, &v.remoteParent)
	snapshot.Text(c, 8, &v.ID)
	c.Uint64(9, &v.Arguments)
	c.Count(10, &v.ArgumentsBytes)
	c.Count(11, &v.ResultBytes)
	if c.Reading() && spends && v.Spending == vocabulary.NoSpending {
		v.Spending = new(vocabulary.Spending)
	}
	if spends {
		c.Message(12, func(c *snapshot.Codec) { codeSpending(v.Spending, c) })
	}
	snapshot.Int(c, 13, &sent.run)
	snapshot.Text(c, 14, &sent.outcome)
	snapshot.Int(c, 15, &numbers.caller)
	if !sentWithOwnID {
		snapshot.Text(c, 16, &sent.id)
	} else if c.Reading() {
		sent.id = v.ID
	}
	snapshot.Text(c, 17, &sent.task)
	snapshot.Optional(c, 18, &sent.taskEnding, func(ended *taskEnding, c *snapshot.Codec) {
		snapshot.Text(c, 1, &ended.state)
		snapshot.Text(c, 2, &ended.reason)
	})
	snapshot.Int(c, 19, &v.rootOf)
	c.ID(20, v.resumes[:])
	v.end = v.start + duration
	return numbers
}

func codeSpending(s *vocabulary.Spending, c *snapshot.Codec) {
	c.Usage(1, &s.Usage)
	c.Count(2, &s.FirstTokenMS)
	snapshot.List(c, 3, &s.RequestedCalls, codeHash)
	snapshot.List(c, 4, &s.RefusedCalls, codeHash)
}

// savedKinds gives each kind its saved number, which must never change.
var savedKinds = [...]vocabulary.Kind{
	vocabulary.KindNone, vocabulary.KindGroup, vocabulary.KindAgent, vocabulary.KindTask, vocabulary.KindTool, vocabulary.KindModel,
}

func codeTraits(t *vocabulary.Traits, c *snapshot.Codec) {
	snapshot.Text(c, 1, &t.Name)
	snapshot.Text(c, 2, &t.InTask)
	snapshot.Text(c, 3, &t.Agent)
	snapshot.Text(c, 4, &t.Worker)
	snapshot.Text(c, 5, &t.Provider)
	snapshot.Text(c, 6, &t.ResponseModel)
	c.Flags(7, &t.Scheduled, &t.Resumed, &t.InAgent)
	c.Message(8, func(c *snapshot.Codec) { codeEnding(&t.Ending, c) })
	snapshot.List(c, 9, &t.ParentRules, codeHash)
	snapshot.List(c, 10, &t.ChildRules, func(rule *vocabulary.ChildRule, c *snapshot.Codec) {
		c.Uint64(1, &rule.ID)
		c.Message(2, func(c *snapshot.Codec) { codeEnding(&rule.Ending, c) })
	})
}

func codeEnding(e *vocabulary.Ending, c *snapshot.Codec) {
	snapshot.Text(c, 1, &e.Outcome)
	snapshot.Text(c, 2, &e.State)
	snapshot.Text(c, 3, &e.Reason)
	snapshot.Text(c, 4, &e.ErrorType)
	snapshot.Text(c, 5, &e.Word)
	c.Bool(6, &e.Explicit)
	c.Bool(7, &e.ToolDecides)
}

func codeHash(hash *uint64, c *snapshot.Codec) { c.Uint64(1, hash) }

func savedKind(number int) vocabulary.Kind {
	if number < 0 || number >= len(savedKinds) {
		return vocabulary.KindNone
	}
	return savedKinds[number]
}
