package main

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/internal/event"
)

const threeCalls = `data: {"type":"start"}

data: {"type":"tool-input-available","toolCallId":"1","toolName":"lookup","input":{"q":"rhubarb"}}

data: {"type":"tool-output-available","toolCallId":"1","output":"rhubarb"}

data: {"type":"tool-input-available","toolCallId":"2","toolName":"order","input":{}}

data: {"type":"tool-output-error","toolCallId":"2","errorText":"no rhubarb"}

data: {"type":"tool-input-available","toolCallId":"3","toolName":"notify","input":{}}

data: {"type":"tool-output-available","toolCallId":"3","output":{}}

data: {"type":"start-step"}

data: {"type":"text-delta","id":"t","delta":"Ordered rhubarb."}

data: {"type":"finish","finishReason":"stop","messageMetadata":{"totalUsage":{"inputTokens":90,"outputTokens":20}}}

data: [DONE]

`

func TestReadShowsContentAndStoresNothing(t *testing.T) {
	home := t.TempDir()
	for _, name := range []string{"HOME", "XDG_DATA_HOME", "LOCALAPPDATA"} {
		t.Setenv(name, home)
	}
	text := succeed(t, "read", file(t, "chat [1.sse", threeCalls))
	assert.Regexp(t, `(?s)^■ completed .*✓ succeeded +├─ lookup +{"q":"rhubarb"} → rhubarb\n.*✗ failed +├─ order.*claimed +The agent replied: Ordered rhubarb\.`, text)
	assert.NotContains(t, text, "\x1b")
	left, err := os.ReadDir(home)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestReadGoesOnPastABadFileAndABrokenEvent(t *testing.T) {
	broken := file(t, "broken.sse", strings.Replace(threeCalls, `"output":"rhubarb"}`, `"output":`, 1))
	done := runstitch(t, "read", "--json", file(t, "empty.sse", ""), broken, "missing.sse", file(t, "good.sse", threeCalls))
	assert.Equal(t, 1, done.code)
	for _, want := range []string{"empty.sse", "missing.sse", "warning: " + broken + ":5: "} {
		assert.Contains(t, done.stderr, want)
	}
	runs := records(t, done.stdout)
	require.Len(t, runs, 2)
	assert.Equal(t, []event.Gap{event.GapUnreadableEvent}, runs[0].Gaps)
	assert.Empty(t, runs[1].Gaps)
}

func TestReadShowsWhereABudgetWouldHaveStoppedTheRun(t *testing.T) {
	path := file(t, "chat.sse", threeCalls)
	before, after, found := strings.Cut(succeed(t, "read", "--budget", "tool_calls=2", path), "would have stopped the run here")
	require.True(t, found)
	assert.Contains(t, before, "order failed")
	assert.Regexp(t, `notify was requested\n +observed +Asked for 3 tool calls`, before)
	assert.Contains(t, after, "notify succeeded")

	// Usage that comes with the ending is over the limit, but stops nothing.
	late := succeed(t, "read", "--budget", "tokens=100", path)
	assert.Contains(t, late, "tokens 110 of 100")
	assert.NotContains(t, late, "would have stopped")

	// It does keep the run from its next turn.
	first := file(t, "chat.1.sse", `{"type":"tool-input-available","toolCallId":"0","toolName":"ask","input":{}}
{"type":"finish","finishReason":"tool-calls","messageMetadata":{"totalUsage":{"inputTokens":200}}}`)
	second := filepath.Join(filepath.Dir(first), "chat.2.sse")
	require.NoError(t, os.WriteFile(second, []byte(threeCalls), 0o600))
	turns := succeed(t, "read", "--budget", "tokens=100", first, second)
	assert.Regexp(t, `here ─+\n +observed +Turn 2 started`, turns)
}

func TestReadExportsContentOnlyWhenAsked(t *testing.T) {
	for _, withContent := range []string{"false", "true"} {
		var sent output
		backend := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "/v1/traces", r.URL.Path)
			if body, err := gzip.NewReader(r.Body); assert.NoError(t, err) {
				_, _ = io.Copy(&sent, body)
			}
		}))
		shown := succeed(t, "read", "--export", backend.URL, "--content="+withContent, file(t, "chat.sse", threeCalls))
		backend.Close()
		assert.Contains(t, shown, "rhubarb")
		assert.Contains(t, sent.String(), "execute_tool notify")
		assert.Equal(t, withContent == "true", strings.Contains(sent.String(), "rhubarb"))
	}
}

func TestAFailedExportIsAnError(t *testing.T) {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	path := file(t, "chat.sse", threeCalls)
	assert.Regexp(t, `--export: .*503`, fail(t, "read", "--export", backend.URL, path))
	backend.Close()
	assert.Contains(t, fail(t, "read", "--export", strings.Replace(backend.URL, "http", "grpc", 1), path), "--export: ")
}

func TestReadTriesAMappingAndListsWhatItLeft(t *testing.T) {
	const example = "../../examples/custom/"
	done := runstitch(t, "read", "--json", "--mapping", example+"mapping.yaml", example+"deploy.sse")
	require.Zero(t, done.code, done.stderr)
	assert.Len(t, records(t, done.stdout)[0].Tools, 3)
	assert.Regexp(t, `unmapped:\n +1  cache\n$`, done.stderr)

	misspelt := file(t, "m.yaml", "custom:\n  events:\n    - mtach: x\n")
	assert.Regexp(t, `(?s)--mapping \S+m\.yaml: .*events\[0\].*mtach`, fail(t, "read", "--mapping", misspelt, example+"deploy.sse"))
}

func TestAWaitingRunThatNothingCanContinueIsPrintedInItsPlace(t *testing.T) {
	const waits = `{"type":"start"}
{"type":"tool-input-available","toolCallId":"0","toolName":"ask","input":{}}
{"type":"finish","finishReason":"tool-calls"}
[DONE]
`
	const completes = "{\"type\":\"start\"}\n{\"type\":\"finish\",\"finishReason\":\"stop\"}\n[DONE]\n"
	var states []event.State
	for _, run := range records(t, succeed(t, "read", "--json", file(t, "many.jsonl", completes+waits+waits+completes))) {
		states = append(states, run.State)
	}
	assert.Equal(t, []event.State{event.StateCompleted, event.StateAwaitingInput, event.StateAwaitingInput, event.StateCompleted}, states)
}
