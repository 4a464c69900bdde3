package e2e

import (
	"encoding/hex"
	"fmt"
	"hash/fnv"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/runstitch/runstitch/e2e/harness"
)

// The same run in each form that Runstitch takes: loadCalls calls that succeed, and one total of tokens.
const (
	loadCalls  = 3
	loadTokens = 100
)

// loadFrames is the run as AI SDK payloads.
func loadFrames() []string {
	frames := []string{`{"type":"start"}`}
	for i := range loadCalls {
		frames = append(frames,
			fmt.Sprintf(`{"type":"tool-input-available","toolCallId":"c%d","toolName":"search","input":{"page":%[1]d}}`, i),
			fmt.Sprintf(`{"type":"tool-output-available","toolCallId":"c%d","output":{}}`, i))
	}
	usage := fmt.Sprintf(`{"totalUsage":{"inputTokens":%d,"outputTokens":1}}`, loadTokens)
	return append(frames, `{"type":"finish","finishReason":"stop","messageMetadata":`+usage+`}`, "[DONE]")
}

func loadStream() string {
	return "data: " + strings.Join(loadFrames(), "\n\ndata: ") + "\n\n"
}

// loadEvents is the run as unified events, in pieces to push one after the other: one for each call.
func loadEvents(runID string) []string {
	seq := 0
	event := func(fields string) string {
		seq++
		return fmt.Sprintf(`{"run_id":%q,"seq":%d,%s}`+"\n", runID, seq, fields)
	}
	pieces := make([]string, loadCalls)
	pieces[0] = event(`"type":"run.started"`)
	for i := range loadCalls {
		call := fmt.Sprintf(`"call_id":"c%d","tool_name":"search"`, i)
		pieces[i] += event(`"type":"tool.requested",`+call) + event(`"type":"tool.finished","outcome":"succeeded",`+call)
	}
	pieces[loadCalls-1] += event(fmt.Sprintf(`"type":"usage","input_tokens":%d,"output_tokens":1`, loadTokens)) +
		event(`"type":"run.finished","state":"completed","reason":"finished"`)
	return pieces
}

// loadSpans is the run as OTLP requests from an instrumented agent: the children, then the root.
func loadSpans(name string) (traceID string, requests []string) {
	hash := fnv.New128a()
	hash.Write([]byte(name))
	traceID = hex.EncodeToString(hash.Sum(nil))
	now := time.Now().UnixNano()
	span := func(id int, parent, operation string, attributes ...string) string {
		attributes = append(attributes, fmt.Sprintf(`{"key":"gen_ai.operation.name","value":{"stringValue":%q}}`, operation))
		return fmt.Sprintf(`{"traceId":%q,"spanId":"%016x","parentSpanId":%q,"name":%q,"startTimeUnixNano":"%d","endTimeUnixNano":"%d","status":{"code":1},"attributes":[%s]}`,
			traceID, id, parent, operation, now, now+1000, strings.Join(attributes, ","))
	}
	const root = "0000000000000001"
	children := []string{span(2, root, "chat", fmt.Sprintf(`{"key":"gen_ai.usage.input_tokens","value":{"intValue":"%d"}}`, loadTokens))}
	for i := range loadCalls {
		children = append(children, span(3+i, root, "execute_tool", `{"key":"gen_ai.tool.name","value":{"stringValue":"search"}}`,
			fmt.Sprintf(`{"key":"gen_ai.tool.call.id","value":{"stringValue":"c%d"}}`, i)))
	}
	for _, spans := range []string{strings.Join(children, ","), span(1, "", "invoke_agent")} {
		requests = append(requests, `{"resourceSpans":[{"scopeSpans":[{"spans":[`+spans+`]}]}]}`)
	}
	return traceID, requests
}

// loadChatRequest is an AI SDK client's request.
func loadChatRequest(chat string) string {
	return fmt.Sprintf(`{"id":%q,"trigger":"submit-message","messages":[{"id":"m","role":"user","parts":[{"type":"text","text":"go"}]}]}`, chat)
}

// loadAgent answers with the run, and calls between before each frame but the first.
func loadAgent(t *testing.T, between func(s harness.Stream, frame int)) string {
	t.Helper()
	return harness.Upstream(t, func(s harness.Stream) {
		s.Header().Set("X-Vercel-Ai-Ui-Message-Stream", "v1")
		for i, frame := range loadFrames() {
			if i > 0 && between != nil {
				between(s, i)
			}
			s.Data(frame)
		}
	})
}

// deliver posts as a sender that retries does, and reports whether the body was acknowledged.
func deliver(t *testing.T, url, body string, headers ...string) bool {
	t.Helper()
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		answer, err := harness.TryPost(url, body, headers...)
		if err == nil && !slices.Contains([]int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable}, answer.Status) {
			return assert.Equal(t, 2, answer.Status/100, "%s answered %d: %s", url, answer.Status, answer.Body)
		}
	}
	return assert.Fail(t, "never acknowledged", url)
}

// assertWholeRun checks that a record has the run's ending, and each call and token exactly once.
func assertWholeRun(t assert.TestingT, record *harness.Record) bool {
	return assert.Equal(t, "completed", record.State, "run %s: %s", record.ID, record.Summary) &&
		assert.Equal(t, slices.Repeat([]string{"search succeeded"}, loadCalls), record.Outcomes(), record.ID) &&
		assert.Equal(t, new(loadCalls), record.Usage.ToolCalls, record.ID) &&
		assert.Equal(t, new(loadTokens), record.Usage.InputTokens, record.ID)
}

func requireWholeRuns(t *testing.T, records harness.Records, ids ...string) {
	t.Helper()
	for _, id := range ids {
		record := records.Wait(t, id, "completed")
		if !assertWholeRun(t, &record) {
			t.FailNow()
		}
	}
}

// proxyWholeRun requires that a conversation passes byte for byte, and returns its run's id.
func proxyWholeRun(t *testing.T, proxyURL string, headers ...string) string {
	t.Helper()
	answer := harness.Post(t, proxyURL+"/api/chat", loadChatRequest("chat"), headers...)
	if !assert.Equal(t, loadStream(), answer.Body) {
		t.FailNow()
	}
	return answer.RunID()
}

// pushWholeRun pushes the run until it is acknowledged, and returns id.
func pushWholeRun(t *testing.T, pushURL, id string) string {
	t.Helper()
	if !deliver(t, pushURL+"/v1/streams", loadStream(), "Runstitch-Run-Id", id) {
		t.FailNow()
	}
	return id
}
