package main

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// dialect has the frames of one producer. In them ID stands for a call's id,
// NUMBER for its ordinal, and TEXT for words.
type dialect struct {
	name        string
	open, close []string
	delta       string
	call        []string
}

func data(json string) string        { return "data: " + json + "\n\n" }
func named(name, json string) string { return "event: " + name + "\n" + data(json) }

// typed is a frame whose name is also its type.
func typed(name, fields string) string { return named(name, `{"type":"`+name+`"`+fields+`}`) }

func chunk(choice string) string {
	return data(`{"id":"chatcmpl-1","object":"chat.completion.chunk","created":1,"model":"m","choices":[{"index":0,` + choice + `}]}`)
}

func a2a(result string) string { return data(`{"jsonrpc":"2.0","id":1,"result":` + result + `}`) }

func gemini(part, fields string) string {
	return data(`{"candidates":[{"content":{"role":"model","parts":[` + part + `]}` + fields + `}],"modelVersion":"m"}`)
}

func adk(role, part, fields string) string {
	return data(`{"invocationId":"e-1","author":"support","content":{"role":"` + role + `","parts":[` + part + `]}` + fields + `,"actions":{}}`)
}

func mastra(kind, payload string) string {
	return data(`{"type":"` + kind + `","runId":"r","from":"AGENT","payload":{` + payload + `}}`)
}

func claudeLine(kind, fields string) string {
	return `{"type":"` + kind + `",` + fields + `,"session_id":"s","uuid":"u"}` + "\n"
}

func geminiLine(kind, fields string) string {
	return `{"type":"` + kind + `","timestamp":"2027-01-02T08:00:00.000Z",` + fields + "}\n"
}

func opencodeLine(kind, part string) string {
	return `{"type":"` + kind + `","timestamp":1798878242795,"sessionID":"ses_1","part":{` + part + "}}\n"
}

var aisdk = dialect{
	name:  "aisdk",
	open:  []string{data(`{"type":"start","messageId":"m"}`), data(`{"type":"start-step"}`)},
	delta: data(`{"type":"text-delta","id":"0","delta":"TEXT"}`),
	call: []string{
		data(`{"type":"tool-input-available","toolCallId":"ID","toolName":"search","input":{"query":"TEXT"}}`),
		data(`{"type":"tool-output-available","toolCallId":"ID","output":{"hits":"TEXT"}}`),
	},
	close: []string{data(`{"type":"finish-step"}`), data(`{"type":"finish","finishReason":"stop"}`), data("[DONE]")},
}

var dialects = []dialect{aisdk, {
	name:  "aura",
	open:  []string{named("aura.session_info", `{"model":"m","session_id":"s"}`)},
	delta: chunk(`"delta":{"content":"TEXT"}`),
	call: []string{
		named("aura.tool_requested", `{"tool_id":"ID","tool_name":"search","arguments":{"query":"TEXT"},"agent_id":"main","session_id":"s"}`),
		named("aura.tool_complete", `{"tool_id":"ID","tool_name":"search","duration_ms":1,"success":true,"result":"TEXT","agent_id":"main","session_id":"s"}`),
	},
	close: []string{strings.Replace(chunk(`"delta":{},"finish_reason":"stop"`), "]}", `],"usage":{"prompt_tokens":9,"completion_tokens":9}}`, 1), data("[DONE]")},
}, {
	name:  "orcha",
	open:  []string{data(`{"session_id":"orcha-1","state":{"state":"idle"},"type":"state_change"}`)},
	delta: data(`{"text":"TEXT","type":"output"}`),
	call: []string{
		data(`{"input":{"query":"TEXT"},"tool_id":"ID","tool_name":"search","type":"tool_use"}`),
		data(`{"content":"TEXT","is_error":false,"tool_id":"ID","type":"tool_result"}`),
	},
	close: []string{data(`{"session_id":"orcha-1","type":"complete"}`)},
}, {
	name:  "agui",
	open:  []string{data(`{"type":"RUN_STARTED","threadId":"t","runId":"r"}`)},
	delta: data(`{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"TEXT"}`),
	call: []string{
		data(`{"type":"TOOL_CALL_CHUNK","toolCallId":"ID","toolCallName":"search","delta":"{\"query\":\"TEXT\"}"}`),
		data(`{"type":"TOOL_CALL_RESULT","messageId":"r","toolCallId":"ID","content":"TEXT"}`),
	},
	close: []string{data(`{"type":"RUN_FINISHED","threadId":"t","runId":"r"}`)},
}, {
	name:  "a2a",
	open:  []string{a2a(`{"kind":"task","id":"t","contextId":"c","status":{"state":"working"}}`)},
	delta: a2a(`{"kind":"artifact-update","taskId":"t","contextId":"c","append":true,"artifact":{"artifactId":"a","parts":[{"kind":"text","text":"TEXT"}]}}`),
	close: []string{a2a(`{"kind":"status-update","taskId":"t","contextId":"c","status":{"state":"completed"},"final":true}`)},
}, {
	name:  "langgraph",
	open:  []string{named("tasks", `{"id":"n","name":"agent","input":{},"triggers":["start"]}`)},
	delta: named("messages", `[{"type":"AIMessageChunk","content":"TEXT","id":"m","tool_calls":[]},{"langgraph_node":"agent"}]`),
	call: []string{
		named("tools", `{"event":"on_tool_start","toolCallId":"ID","name":"search","input":"{\"query\":\"TEXT\"}"}`),
		named("tools", `{"event":"on_tool_end","toolCallId":"ID","name":"search","output":{"type":"tool","status":"success","content":"TEXT"}}`),
	},
	close: []string{named("tasks", `{"id":"n","name":"agent","result":{},"interrupts":[]}`)},
}, {
	name:  "openai-chat",
	delta: chunk(`"delta":{"content":"TEXT"}`),
	call:  []string{chunk(`"delta":{"tool_calls":[{"index":NUMBER,"id":"ID","type":"function","function":{"name":"search","arguments":"{\"query\":\"TEXT\"}"}}]}`)},
	close: []string{chunk(`"delta":{},"finish_reason":"length"`), data("[DONE]")},
}, {
	name:  "openai-responses",
	open:  []string{typed("response.created", `,"response":{"id":"resp_1","model":"m"}`)},
	delta: typed("response.output_text.delta", `,"item_id":"m","output_index":0,"delta":"TEXT"`),
	call: []string{
		typed("response.output_item.added", `,"output_index":NUMBER,"item":{"type":"mcp_call","id":"ID","name":"search","arguments":""}`),
		typed("response.output_item.done", `,"output_index":NUMBER,"item":{"type":"mcp_call","id":"ID","name":"search","arguments":"{}","output":"TEXT"}`),
	},
	close: []string{typed("response.completed", `,"response":{"id":"resp_1","status":"completed"}`)},
}, {
	name:  "anthropic",
	open:  []string{typed("message_start", `,"message":{"id":"msg_1","model":"m","usage":{"input_tokens":9}}`)},
	delta: typed("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":"TEXT"}`),
	call: []string{
		typed("content_block_start", `,"index":NUMBER,"content_block":{"type":"mcp_tool_use","id":"ID","name":"search","input":{"query":"TEXT"}}`),
		typed("content_block_start", `,"index":NUMBER0000,"content_block":{"type":"mcp_tool_result","tool_use_id":"ID","is_error":false,"content":"TEXT"}`),
	},
	close: []string{typed("message_delta", `,"delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":9}`), typed("message_stop", "")},
}, {
	name:  "gemini",
	delta: gemini(`{"text":"TEXT"}`, ""),
	call:  []string{gemini(`{"functionCall":{"id":"ID","name":"search","args":{"query":"TEXT"}}}`, "")},
	close: []string{gemini(`{"text":""}`, `,"finishReason":"MAX_TOKENS"`)},
}, {
	name:  "adk",
	delta: adk("model", `{"text":"TEXT"}`, `,"partial":true`),
	call: []string{
		adk("model", `{"functionCall":{"id":"ID","name":"search","args":{"query":"TEXT"}}}`, ""),
		adk("user", `{"functionResponse":{"id":"ID","name":"search","response":{"hits":"TEXT"}}}`, ""),
	},
	close: []string{adk("model", `{"text":"Done."}`, `,"finishReason":"STOP"`)},
}, {
	name:  "mastra",
	open:  []string{mastra("start", `"id":"support"`)},
	delta: mastra("text-delta", `"id":"0","text":"TEXT"`),
	call: []string{
		mastra("tool-call", `"toolCallId":"ID","toolName":"search","args":{"query":"TEXT"}`),
		mastra("tool-result", `"toolCallId":"ID","toolName":"search","result":{"hits":"TEXT"}`),
	},
	close: []string{mastra("finish", `"stepResult":{"reason":"stop"}`)},
}, {
	name:  "claude-code",
	open:  []string{claudeLine("system", `"subtype":"init","model":"m"`)},
	delta: claudeLine("stream_event", `"event":{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"TEXT"}}`),
	call: []string{
		claudeLine("assistant", `"message":{"id":"ID","content":[{"type":"tool_use","id":"ID","name":"search","input":{"query":"TEXT"}}]}`),
		claudeLine("user", `"message":{"content":[{"type":"tool_result","tool_use_id":"ID","content":"TEXT"}]}`),
	},
	close: []string{claudeLine("result", `"subtype":"success","is_error":false`)},
}, {
	name:  "codex",
	open:  []string{`{"type":"thread.started","thread_id":"t"}` + "\n", `{"type":"turn.started"}` + "\n"},
	delta: `{"type":"item.completed","item":{"id":"m","type":"agent_message","text":"TEXT"}}` + "\n",
	call:  []string{`{"type":"item.completed","item":{"id":"ID","type":"command_execution","command":"ls","aggregated_output":"TEXT","exit_code":0,"status":"completed"}}` + "\n"},
	close: []string{`{"type":"turn.completed","usage":{"input_tokens":9,"output_tokens":9}}` + "\n"},
}, {
	name:  "gemini-cli",
	open:  []string{geminiLine("init", `"session_id":"s","model":"m"`)},
	delta: geminiLine("message", `"role":"assistant","delta":true,"content":"TEXT"`),
	call: []string{
		geminiLine("tool_use", `"tool_name":"search","tool_id":"ID","parameters":{"query":"TEXT"}`),
		geminiLine("tool_result", `"tool_id":"ID","status":"success","output":"TEXT"`),
	},
	close: []string{geminiLine("result", `"status":"success"`)},
}, {
	name:  "opencode",
	open:  []string{opencodeLine("step_start", `"type":"step-start"`)},
	delta: opencodeLine("text", `"type":"text","text":"TEXT"`),
	call:  []string{opencodeLine("tool_use", `"type":"tool","tool":"search","callID":"ID","state":{"status":"completed","input":{},"output":"TEXT"}`)},
	close: []string{opencodeLine("step_finish", `"type":"step-finish","reason":"stop"`)},
}}

// script is one run's response.
type script struct {
	frames []string
	calls  int
}

func (s script) String() string { return strings.Join(s.frames, "") }

var words = strings.Repeat("the quick brown fox jumps over a lazy dog and ", 8)

// usual is the usual stream: of about so many events, 95% are text deltas and 5%
// tool events, each of 60 to 300 bytes.
func (d *dialect) usual(events int) script {
	return d.script(events/20/max(len(d.call), 1), 19*max(len(d.call), 1), "")
}

// script has rounds of text deltas and one call. Unless result is empty, it is
// what each call returns.
func (d *dialect) script(rounds, deltas int, result string) script {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // The load has to be the same each time.
	s := script{frames: slices.Clip(d.open)}
	add := func(frame, text string) {
		if text == "" {
			start := random.IntN(40)
			text = words[start : start+max(60+random.IntN(240)-len(frame), 4)]
		}
		s.frames = append(s.frames, strings.Replace(frame, `"TEXT"`, `"`+text+`"`, 1))
	}
	for round := range rounds {
		for range deltas {
			add(d.delta, "")
		}
		number := strconv.Itoa(round + 1)
		for i, frame := range d.call {
			frame = strings.NewReplacer(`"ID"`, `"call_`+number+`"`, "NUMBER", number, `\"TEXT\"`, `\"`+number+`\"`).Replace(frame)
			if i == len(d.call)-1 {
				add(frame, result)
				s.calls++
			} else {
				add(frame, "")
			}
		}
	}
	s.frames = append(s.frames, d.close...)
	return s
}
