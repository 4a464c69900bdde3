package emit

import (
	"iter"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/spanform"
)

// maxPayloadBytes is the protobuf size at which a batch is split. Kafka refuses a
// message above 1,000,000 bytes by default, and JSON is up to three times larger.
const maxPayloadBytes = 256 << 10

// asSpans yields the events of lists as batches of instant spans, each with its count.
func asSpans(lists ...*eventList) iter.Seq2[ptrace.Traces, int] {
	const resourceBytes = 64
	return func(yield func(ptrace.Traces, int) bool) {
		var (
			sizer        ptrace.ProtoMarshaler
			spans        ptrace.SpanSlice
			agentOfSpans string
		)
		traces, count, size := ptrace.NewTraces(), 0, 0
		for agent, e := range eventsOf(lists...) {
			if count == 0 || agent != agentOfSpans {
				spans, agentOfSpans = spanform.AppendScope(traces, agent, spanform.EventScope), agent
				size += resourceBytes + len(agent)
			}
			span := spans.AppendEmpty()
			spanform.PutEventSpan(span, e)
			count++
			size += sizer.SpanSize(span)
			if size < maxPayloadBytes {
				continue
			}
			if !yield(traces, count) {
				return
			}
			traces, count, size = ptrace.NewTraces(), 0, 0
		}
		if count > 0 {
			yield(traces, count)
		}
	}
}

// asLogs yields the events of lists as batches of log records, each with its count.
func asLogs(lists []*eventList, unencodable func(error)) iter.Seq2[plog.Logs, int] {
	return func(yield func(plog.Logs, int) bool) {
		var sizer plog.ProtoMarshaler
		logs, records := newLogs()
		size := 0
		for _, e := range eventsOf(lists...) {
			if err := spanform.AppendEventLog(records, e); err != nil {
				unencodable(err)
				continue
			}
			size += sizer.LogRecordSize(records.At(records.Len() - 1))
			if size < maxPayloadBytes {
				continue
			}
			if !yield(logs, records.Len()) {
				return
			}
			logs, records = newLogs()
			size = 0
		}
		if records.Len() > 0 {
			yield(logs, records.Len())
		}
	}
}

func newLogs() (plog.Logs, plog.LogRecordSlice) {
	logs := plog.NewLogs()
	resource := logs.ResourceLogs().AppendEmpty()
	spanform.NameService(resource.Resource(), "")
	scope := resource.ScopeLogs().AppendEmpty()
	scope.Scope().SetName(spanform.EventScope)
	return logs, scope.LogRecords()
}
