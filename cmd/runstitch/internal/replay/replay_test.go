package replay

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"

	"github.com/runstitch/runstitch/cmd/runstitch/internal/collector"
	"github.com/runstitch/runstitch/internal/budget"
	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/record"
)

// Records are built from spans that were never written. They have to be those
// that a store would build from the written ones.
func TestTheExportedSpansMakeTheSameRecords(t *testing.T) {
	files, err := filepath.Glob("../../../../testdata/streams/*/*.sse")
	require.NoError(t, err)
	fromSpans := map[record.Key]*record.Builder{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		unpacked, err := gzip.NewReader(r.Body)
		assert.NoError(t, err)
		body, err := io.ReadAll(unpacked)
		assert.NoError(t, err)
		request := ptraceotlp.NewExportRequest()
		assert.NoError(t, request.UnmarshalProto(body))
		for key, span := range record.Spans(request.Traces(), content.PolicyRedacted) {
			if fromSpans[key] == nil {
				fromSpans[key] = record.NewBuilder(key)
			}
			fromSpans[key].Add(span)
		}
	}))
	options := Options{Files: files, Dialect: "auto", ExportContent: true}
	options.Export, err = collector.ParseBackend(server.URL)
	require.NoError(t, err)
	options.Budget, err = budget.Parse("tool_calls=1, tokens=100")
	require.NoError(t, err)

	var direct []*record.Record
	require.NoError(t, Read(t.Context(), options, func(run Run) error {
		direct = append(direct, run.Record)
		return nil
	}))
	server.Close()

	require.Greater(t, len(direct), 20)
	require.Len(t, fromSpans, len(direct))
	asJSON := func(r *record.Record) string {
		var text bytes.Buffer
		require.NoError(t, record.WriteJSON(&text, r))
		return text.String()
	}
	for _, r := range direct {
		assert.JSONEq(t, asJSON(fromSpans[r.Key()].Record(record.AwaitEnding)), asJSON(r))
	}
}
