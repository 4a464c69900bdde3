package ledger

import (
	"time"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/snapshot"
)

// CodeExported codes what the ledger has exported and charged. An instrumented run saves
// no more of it, since the rest follows from its spans.
func (l *Ledger) CodeExported(c *snapshot.Codec) {
	snapshot.Texts(c, 1, &l.Gaps)
	snapshot.Int(c, 2, &l.Spans)
	snapshot.List(c, 3, &l.crossings, func(crossed *crossing, c *snapshot.Codec) {
		snapshot.Text(c, 1, &crossed.name)
		snapshot.Int(c, 2, &crossed.limit)
		snapshot.Text(c, 3, &crossed.status)
		snapshot.Text(c, 4, &crossed.scope)
	})
	c.Message(4, l.quota.code)
}

// Code codes the counts.
func (a *Account) Code(c *snapshot.Codec) {
	snapshot.Int(c, 1, &a.Calls)
	snapshot.Int(c, 2, &a.UnreadCalls)
	snapshot.Int(c, 3, &a.Retries)
	c.Message(4, a.Outcomes.Code)
	c.Message(5, a.Usage.Code)
	c.Count(6, &a.ContextTokens)
	snapshot.Int(c, 7, &a.Worked)
	c.Bool(8, &a.Timed)
	c.Bool(9, &a.Busy)
	c.Bool(10, &a.Replied)
	snapshot.Int(c, 11, &a.Repeats)
}

// Code codes the sum.
func (u *Usage) Code(c *snapshot.Codec) {
	c.Usage(1, &u.Usage)
	c.Bool(2, &u.Partial)
	c.Bool(3, &u.Unpriced)
	snapshot.Text(c, 4, &u.UnpricedModel)
	c.Bool(5, &u.Silent)
	snapshot.Text(c, 6, &u.SilentModel)
}

// Code codes the call.
func (call *Call) Code(c *snapshot.Codec) {
	snapshot.Text(c, 1, &call.Name)
	snapshot.Text(c, 2, &call.Task)
	c.Uint64(3, &call.Arguments)
	snapshot.Text(c, 4, &call.Outcome)
	snapshot.Int(c, 5, &call.Ended)
	c.Bool(6, &call.Bookkeeping)
	c.Bool(7, &call.RetryAnnounced)
	c.Uint64(8, &call.RetryIfArguments)
}

// Code codes the counts.
func (o *Outcomes) Code(c *snapshot.Codec) {
	snapshot.List(c, 1, (*[]outcomeCount)(o), func(count *outcomeCount, c *snapshot.Codec) {
		snapshot.Text(c, 1, &count.outcome)
		snapshot.Int(c, 2, &count.calls)
	})
}

// UsageV1 is the usage of version 1, which priced nothing.
func UsageV1(tokens event.Usage) Usage {
	return Usage{Usage: tokens, Unmetered: Unmetered{Unpriced: tokens.Tokens().Int() > 0}}
}

// ReadExportedV1 is CodeExported for version 1.
func (l *Ledger) ReadExportedV1(r *snapshot.V1Reader) {
	l.Gaps, l.Spans, l.crossings = snapshot.V1Texts[event.Gap](r), r.Int64(), nil
	for _, name := range [...]event.BudgetName{"tool_calls", "retries", "tokens", "duration"} {
		if crossed := (crossing{name: name, limit: r.Int64(), status: event.BudgetStatus(r.Text())}); crossed.status != "" {
			l.crossings = append(l.crossings, crossed)
		}
	}
}

// ReadV1 reads the counts of version 1.
func (a *Account) ReadV1(r *snapshot.V1Reader) {
	a.Calls, a.UnreadCalls, a.Retries = r.Int64(), r.Int64(), r.Int64()
	a.Outcomes.ReadV1(r)
	a.Usage, a.ContextTokens, a.Worked = UsageV1(r.Tokens()), r.Count(), time.Duration(r.Int64())
	r.Flags(&a.Usage.Partial, &a.Timed, &a.Busy, &a.Replied)
}

// ReadV1 reads the counts of version 1.
func (o *Outcomes) ReadV1(r *snapshot.V1Reader) {
	*o = nil
	for _, outcome := range snapshot.V1Outcomes {
		o.add(outcome, r.Int64())
	}
}
