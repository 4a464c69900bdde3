package streamed

import (
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/snapshot"
)

// Code implements registry.State.
func (r *run) Code(c *snapshot.Codec) {
	c.ID(1, r.Trace.ID[:])
	c.ID(2, r.Trace.Parent[:])
	c.Labels(3, &r.Labels)
	snapshot.Text(c, 4, &r.Origin)
	c.Message(5, r.CodeExported)
	c.Message(6, r.Account.Code)
	c.Message(7, r.usage.code)
	c.Message(8, r.ending.code)
	r.sequences.Code(c, 9, codeSequence)
	r.blocks.Code(c, 10, codeBlock)
	r.turns.Code(c, 11, codeTurn)
	r.items.Code(c, 12, codeItem)
	r.notes.Code(c, 13, func(note *snapshot.Row[int, event.Event], c *snapshot.Codec) {
		snapshot.Int(c, 1, &note.Key)
		c.Event(2, &note.Value)
	})
	snapshot.Int(c, 14, &r.lastTurn)
	snapshot.Int(c, 15, &r.lastSeq)
	snapshot.Int(c, 16, &r.holes)
	snapshot.List(c, 17, &r.early, func(e **event.Event, c *snapshot.Codec) {
		if c.Reading() {
			*e = new(event.Event)
		}
		c.Event(1, *e)
	})
	snapshot.Int(c, 18, &r.earlyUntil)
	snapshot.Int(c, 19, &r.restateAt)
	snapshot.Int(c, 20, &r.clientWorksSince)
	snapshot.Texts(c, 21, &r.doubtful)
	c.Bool(22, &r.untimed)
	c.Bool(23, &r.stopped)
	c.Bool(24, &r.byOperator)
	c.Bool(25, &r.supersedeChecked)
	c.Bool(26, &r.unaccepted)
	snapshot.List(c, 27, &r.oldCalls.hashes, func(hash *uint64, c *snapshot.Codec) { c.Uint64(1, hash) })
	c.Bool(28, &r.accepted)
	c.Bool(29, &r.countsRefusals)
}

func (b *usageBook) code(c *snapshot.Codec) {
	c.Message(1, b.settled.Code)
	snapshot.List(c, 2, &b.pending, (*modelUsage).code)
	snapshot.List(c, 3, &b.cutOff, (*modelUsage).code)
	snapshot.Texts(c, 4, &b.unpricedModels)
	snapshot.Text(c, 5, &b.provider)
	c.Bool(6, &b.lowerBound)
	snapshot.Int(c, 7, &b.partialTurns)
	snapshot.List(c, 8, &b.traces, func(trace *traceUsage, c *snapshot.Codec) {
		snapshot.Text(c, 1, &trace.source)
		c.Message(2, trace.usage.Code)
	})
}

func (u *modelUsage) code(c *snapshot.Codec) {
	snapshot.Int(c, 1, &u.turn)
	snapshot.Text(c, 2, &u.model)
	c.Usage(3, &u.Usage)
}

func (e *ending) code(c *snapshot.Codec) {
	snapshot.Text(c, 1, &e.state)
	snapshot.Text(c, 2, &e.reason)
	snapshot.Text(c, 3, &e.evidence)
	snapshot.Text(c, 4, &e.producerEnding)
	snapshot.Text(c, 5, &e.errorType)
	snapshot.Text(c, 6, &e.errorText)
	snapshot.Int(c, 7, &e.time)
	c.Bool(8, &e.closeOut)
}

func codeSequence(row *snapshot.Row[int, sequence], c *snapshot.Codec) {
	s := &row.Value
	snapshot.Int(c, 1, &row.Key)
	snapshot.Int(c, 2, &s.next)
	snapshot.Int(c, 3, &s.low)
	snapshot.Int(c, 4, &s.high)
	snapshot.Int(c, 5, &s.count)
	snapshot.Int(c, 6, &s.highestReal)
	c.Bool(7, &s.started)
	snapshot.Int(c, 8, &s.turn)
}

func codeBlock(row *snapshot.Row[blockKey, block], c *snapshot.Codec) {
	snapshot.Int(c, 1, &row.Key.turn)
	snapshot.Int(c, 2, &row.Key.first)
	c.Uint64(3, &row.Value.claimed)
	c.Uint64(4, &row.Value.seen)
}

// codeCertainty takes two tags.
func codeCertainty(c *snapshot.Codec, tag snapshot.Tag, certainty *lifecycle.Certainty) {
	inferred, observed := *certainty == lifecycle.Inferred, *certainty == lifecycle.Observed
	c.Bool(tag, &inferred)
	c.Bool(tag+1, &observed)
	if observed {
		*certainty = lifecycle.Observed
	} else if inferred {
		*certainty = lifecycle.Inferred
	}
}

func codeTurn(row *turnRow, c *snapshot.Codec) {
	t := &row.Value
	snapshot.Int(c, 1, &row.Key)
	snapshot.Int(c, 2, &t.start)
	snapshot.Int(c, 3, &t.last)
	snapshot.Int(c, 4, &t.lastSeq)
	snapshot.Int(c, 5, &t.events)
	snapshot.Int(c, 6, &t.scope)
	codeCertainty(c, 7, &t.ended)
	c.Bool(9, &t.waits)
	c.Bool(10, &t.live)
	c.Bool(11, &t.exported)
	c.Bool(12, &t.usage.reported)
	c.Bool(13, &t.usage.closing)
	snapshot.Int(c, 14, &t.usage.calls)
	snapshot.Int(c, 15, &t.usage.failedCalls)
	c.Bool(16, &t.usage.unreportedCall)
	c.Bool(17, &t.usage.partial)
	snapshot.Int(c, 18, &t.usage.lastNumber)
	if t.ended == lifecycle.NotEnded {
		snapshot.Text(c, 19, &t.requestModel)
		c.Bool(20, &t.usageRequired)
	}
}

func codeItem(row *itemRow, c *snapshot.Codec) {
	it := &row.Value
	snapshot.Text(c, 1, &row.Key.id)
	snapshot.Text(c, 2, &row.Key.kind)
	c.Message(3, it.Code)
	snapshot.Int(c, 4, &it.requested)
	snapshot.Int(c, 5, &it.started)
	c.Count(6, &it.argumentsBytes)
	snapshot.Int(c, 7, &it.seq)
	snapshot.Int(c, 8, &it.turn)
	snapshot.Int(c, 9, &it.scope)
	codeCertainty(c, 10, &it.ended)
	snapshot.Int(c, 12, &it.exports)
	c.Bool(13, &it.startSeen)
	snapshot.Text(c, 14, &it.worker)
	snapshot.Text(c, 15, &it.link)
	snapshot.Text(c, 16, &it.text)
	snapshot.Int(c, 17, &it.expires)
	snapshot.Int(c, 18, &it.arrived)
	snapshot.Optional(c, 19, &it.calls, (*ledger.Outcomes).Code)
	snapshot.Text(c, 20, &it.decision)
	c.Bool(21, &it.waiting)
	c.Bool(22, &it.callEnded)
	c.Bool(23, &it.done)
}
