package snapshot

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/spanform"
)

// Count codes a number for which 0 and unknown differ.
func (c *Codec) Count(tag Tag, count *event.Count) {
	if c.reading || count.Known() {
		c.codeCount(tag, count)
	}
}

func (c *Codec) codeCount(tag Tag, count *event.Count) {
	if !c.reading {
		c.writeVarint(tag, protowire.EncodeZigZag(count.Int()))
	} else if c.seek(tag, protowire.VarintType) {
		n, size := protowire.ConsumeVarint(c.data)
		c.advance(size)
		*count = event.Known(protowire.DecodeZigZag(n))
	}
}

// Usage codes tokens and cost.
func (c *Codec) Usage(tag Tag, usage *event.Usage) {
	if !c.reading && *usage == (event.Usage{}) {
		return
	}
	c.Message(tag, func(c *Codec) {
		c.Count(1, &usage.InputTokens)
		c.Count(2, &usage.CacheReadTokens)
		c.Count(3, &usage.CacheWriteTokens)
		c.Count(4, &usage.CacheWrite1hTokens)
		c.Count(5, &usage.OutputTokens)
		c.Count(6, &usage.ReasoningTokens)
		nanos := usage.Cost.Nanos()
		c.Count(7, &nanos)
		if c.reading {
			usage.Cost = event.Nanodollars(nanos)
		}
		Text(c, 8, &usage.CostSource)
	})
}

// Labels codes a run's labels.
func (c *Codec) Labels(tag Tag, labels *event.Labels) {
	c.Message(tag, func(c *Codec) {
		Text(c, 1, &labels.Source)
		Text(c, 2, &labels.Route)
		Text(c, 3, &labels.Dialect)
		Text(c, 4, &labels.Agent)
		Text(c, 5, &labels.Model)
		Text(c, 6, &labels.ConversationID)
		Text(c, 7, &labels.MessageID)
		Text(c, 8, &labels.Trigger)
		Text(c, 9, &labels.RequestedBudget)
		c.Bool(10, &labels.CallsHidden)
		Text(c, 11, &labels.User)
		Text(c, 12, &labels.Tags)
		Text(c, 13, &labels.Credential)
		c.Bool(14, &labels.ModelAPI)
		c.Bool(15, &labels.Continuable)
		Text(c, 16, &labels.RouteTrigger)
	})
}

// Event codes an event as the attributes that it came with, so that its fields
// are listed only in spanform.
func (c *Codec) Event(tag Tag, e *event.Event) {
	var encoded []byte
	if !c.reading {
		traces := ptrace.NewTraces()
		span := traces.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans().AppendEmpty()
		span.SetEndTimestamp(pcommon.NewTimestampFromTime(e.Time))
		spanform.PutEvent(span.Attributes(), e)
		encoded, _ = (&ptrace.ProtoMarshaler{}).MarshalTraces(traces) // It never fails.
	}
	c.Bytes(tag, &encoded)
	if !c.reading {
		return
	}
	traces, err := (&ptrace.ProtoUnmarshaler{}).UnmarshalTraces(encoded)
	c.damaged = c.damaged || err != nil || traces.SpanCount() != 1
	if !c.damaged {
		span := traces.ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0)
		spanform.ReadEvent(span.Attributes(), span.EndTimestamp(), e)
	}
}
