package spanform

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/eventjson"
	"github.com/runstitch/runstitch/internal/ids"
)

// AppendEventLog adds the log form of an event: its JSON as the body, and run
// and tenant as attributes, so that a reader can route it unparsed.
func AppendEventLog(records plog.LogRecordSlice, e *event.Event) error {
	body, err := eventjson.String(e)
	if err != nil {
		return err
	}
	record := records.AppendEmpty()
	record.Body().SetStr(body)
	record.SetEventName(string(e.Type))
	record.SetTimestamp(pcommon.NewTimestampFromTime(e.Time))
	record.SetSeverityNumber(plog.SeverityNumberInfo)
	record.SetTraceID(e.Trace.ID)
	record.SetSpanID(ids.TurnSpan(e.Tenant, e.RunID, e.Turn))
	record.Attributes().PutStr(KeyRunID, e.RunID)
	if e.Tenant != "" {
		record.Attributes().PutStr(KeyTenant, e.Tenant)
	}
	return nil
}
