package event

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJSONIsFlatAndCarriesALine(t *testing.T) {
	want := Event{
		Type: TypeToolFinished, RunID: "r", Seq: 3, Time: time.Date(2027, 1, 1, 10, 0, 0, 0, time.UTC),
		Labels: Labels{Agent: "ops"}, CallID: "c", ToolName: "search", Outcome: OutcomeSucceeded, DurationMS: new(int64(400)),
		Content: Content{Arguments: `{"q":1}`, Result: "two\nlines"},
	}
	data, err := want.AppendJSON(nil)
	require.NoError(t, err)
	assert.JSONEq(t, `{"type":"tool.finished","run_id":"r","seq":3,"time":"2027-01-01T10:00:00Z","agent":"ops",
		"call_id":"c","tool_name":"search","outcome":"succeeded","duration_ms":400,
		"arguments":{"q":1},"result":"two\nlines","line":"search succeeded in 0.4 s"}`, string(data))
	var got Event
	require.NoError(t, ParseJSON(data, &got))
	assert.Equal(t, want, got)
}

func TestFormatMS(t *testing.T) {
	for ms, want := range map[int64]string{0: "0 ms", 400: "0.4 s", 2000: "2 s", 61_000: "1 min 1 s", 120_000: "2 min", 3_660_000: "1 h 1 min"} {
		assert.Equal(t, want, FormatMS(ms))
	}
}

func TestLongNamesAreBoundedAndStayApart(t *testing.T) {
	a, b := Name(strings.Repeat("é", 500)+"a"), Name(strings.Repeat("é", 500)+"b")
	assert.NotEqual(t, a, b)
	assert.LessOrEqual(t, len(a), MaxNameBytes)
	assert.True(t, utf8.ValidString(a))
	assert.Equal(t, "a\uFFFDb\uFFFD", Name("a\x00b\xff"))
}
