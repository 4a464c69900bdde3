// Package anthropic reads the Anthropic Messages API. A client's tool loop is
// one run, linked by the results in each next request.
package anthropic

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// pausedKey continues a paused turn that has no call to be known by.
const pausedKey = "paused"

// New returns the dialect.
func New() *dialect.Dialect {
	return &dialect.Dialect{Name: "anthropic", Recognize: recognize, Detect: detect, Opens: opens, NewDecoder: newDecoder}
}

func recognize(r *dialect.Request) (dialect.Opening, bool) {
	// The last two are the paths on Vertex AI.
	if !r.PostedTo("/messages", ":streamRawPredict", ":rawPredict") || !r.Get("messages").IsArray() || r.Get("max_tokens").Type != gjson.Number ||
		r.Get("model").Str == "" && !r.Get("anthropic_version").Exists() {
		return dialect.Opening{}, false
	}
	opening := dialect.Opening{
		Labels: event.Labels{Model: dialect.Kept(r.Get("model"))},
		Scope:  dialect.ScopeOf(r.Get("messages")),
		Said:   dialect.SaidLast(r, "messages"),
		Unary:  !r.Get("stream").Bool(),
	}
	results, paused := news(r)
	for _, result := range results {
		opening.Keys = append(opening.Keys, dialect.Kept(result.Get("tool_use_id")))
	}
	if paused != "" {
		opening.Keys = append(opening.Keys, paused)
	}
	return opening, true
}

// news returns the result blocks that follow the last assistant message. If the
// history ends with that message, it returns the key of a paused turn instead.
func news(r *dialect.Request) (results []gjson.Result, paused string) {
	messages := r.Tail("messages")
	first := len(messages)
	for first > 0 && messages[first-1].Get("role").Str != "assistant" {
		first--
	}
	if first > 0 && first == len(messages) {
		paused = pausedKey
		for _, block := range messages[first-1].Get("content").Array() {
			if isCall(block.Get("type").Str) {
				paused = dialect.Kept(block.Get("id"))
			}
		}
	}
	for _, message := range messages[first:] {
		message.Get("content").ForEach(func(_, block gjson.Result) bool {
			if block.Get("type").Str == "tool_result" {
				results = append(results, block)
			}
			return len(results) < turn.MaxRemembered
		})
	}
	return results, paused
}

func isCall(blockType string) bool { return strings.HasSuffix(blockType, "tool_use") }

func detect(s *dialect.Sight) bool {
	data := s.Frame.Data
	switch dialect.TypeOf(data) {
	case "content_block_start":
		return dialect.Peek(data, "content_block.type").Exists()
	case "content_block_delta":
		return dialect.Peek(data, "index").Exists() && dialect.Peek(data, "delta.type").Exists()
	case "error": // OpenAI's has a sequence number.
		return strings.HasSuffix(dialect.Peek(data, "error.type").Str, "_error") && !dialect.Peek(data, "sequence_number").Exists()
	default:
		return opens(s.Frame)
	}
}

func opens(f *frame.Frame) bool {
	switch dialect.TypeOf(f.Data) {
	case "message_start":
		return dialect.Peek(f.Data, "message.role").Str == "assistant" || dialect.Peek(f.Data, "message.usage").IsObject()
	case "message":
		return dialect.Peek(f.Data, "stop_reason").Exists() && dialect.Peek(f.Data, "content").IsArray()
	default:
		return false
	}
}

func newDecoder(t *turn.Turn, r *dialect.Request) dialect.Decoder {
	results, paused := news(r)
	if len(results) > 0 && dialect.SaidLast(r, "messages") == "" || paused != "" && paused != pausedKey {
		dialect.MissedEarlierTurn(t)
	}
	for _, block := range results {
		content := block.Get("content")
		result := turn.Result{Outcome: event.OutcomeSucceeded, Output: dialect.Output(dialect.Raw(content))}
		if block.Get("is_error").Bool() {
			result.Outcome, result.Error = event.OutcomeFailed, strings.Clone(dialect.Words(content))
		}
		t.Finish(t.Call(block.Get("tool_use_id").Str), result)
	}
	return &decoder{t: t, lastCall: pausedKey}
}

// Farewell is an error event, on which the client throws with the message.
func (*decoder) Farewell(stop dialect.Stop) []byte {
	return dialect.AppendSSE(nil, "error", struct {
		Type  string    `json:"type"`
		Error wireError `json:"error"`
	}{"error", wireError{"api_error", stop.Message}})
}
