package openaichat

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// Recognize accepts a request for a chat completion. A saved one has no path,
// and is told from Anthropic's by the roles that only this protocol has.
func Recognize(request *dialect.Request) (dialect.Opening, bool) {
	sent := request.Method == http.MethodPost && strings.HasSuffix(strings.TrimSuffix(request.Path, "/"), "/chat/completions")
	if !sent && request.Path != "" || !request.Get("messages").IsArray() {
		return dialect.Opening{}, false
	}
	opening := dialect.Opening{
		Labels: event.Labels{Model: strings.Clone(request.Get("model").Str)},
		Scope:  scope(request),
		Unary:  !request.Get("stream").Bool(),
	}
	_, results := newestResults(request)
	for _, result := range results {
		opening.Keys = append(opening.Keys, strings.Clone(result.callID))
	}
	return opening, sent || len(results) > 0
}

// scope keeps apart the loops of callers who share one API key, where the
// provider's call ids are as plain as "call_0".
func scope(request *dialect.Request) string {
	var first string
	request.Get("messages").ForEach(func(_, message gjson.Result) bool {
		if message.Get("role").Str == "user" {
			first = plainText(message.Get("content"))
			return false
		}
		return true
	})
	return strconv.FormatUint(xxhash.Sum64String(first), 16)
}

// plainText returns a message's content as JSON. A list of one text part gives
// that text, as if it had been sent by itself.
func plainText(content gjson.Result) string {
	if content.IsArray() {
		if parts := content.Array(); len(parts) == 1 {
			if text := parts[0].Get("text"); text.Exists() {
				return text.Raw
			}
		}
	}
	return content.Raw
}

type result struct {
	callID  string
	message gjson.Result
}

// newestResults returns the last assistant message and the tool messages after it.
func newestResults(request *dialect.Request) (assistant gjson.Result, results []result) {
	for _, message := range slices.Backward(request.Tail("messages")) {
		role := message.Get("role").Str
		if role == "assistant" {
			assistant = message
			break
		}
		if role == "tool" {
			results = append(results, result{message.Get("tool_call_id").Str, message})
		}
	}
	slices.Reverse(results)
	return assistant, results
}

// TakeResults ends the calls that the request answers. A tool message has no
// error flag, so it shows only that a result came.
func TakeResults(t *turn.Turn, request *dialect.Request) {
	assistant, results := newestResults(request)
	var asked map[string]gjson.Result
	for _, result := range results {
		call := t.Call(result.callID)
		if call == nil {
			if asked == nil {
				asked = callsOf(assistant)
			}
			function := asked[result.callID]
			t.Gap(event.GapEarlierTurn)
			call = t.Request(turn.CallSpec{
				ID: strings.Clone(result.callID), Name: strings.Clone(function.Get("name").Str),
				Arguments: jsontext.Value(function.Get("arguments").Raw), Client: true,
			})
		}
		t.Finish(call, turn.Result{Outcome: event.OutcomeReturned, Output: jsontext.Value(plainText(result.message.Get("content")))})
	}
}

func callsOf(assistant gjson.Result) map[string]gjson.Result {
	functions := map[string]gjson.Result{}
	for _, call := range assistant.Get("tool_calls").Array() {
		functions[call.Get("id").Str] = call.Get("function")
	}
	return functions
}
