// Package langgraph reads LangGraph's streams, from the hosted server or from a
// graph's own event-stream encoding, in whichever modes the caller chose.
package langgraph

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
)

// resumeKey continues a thread's waiting run. A resume names nothing but its
// thread, which is the conversation and so the key's scope.
const resumeKey = "resume"

// New returns the dialect.
func New() *dialect.Dialect {
	return &dialect.Dialect{Name: "langgraph", Recognize: recognize, Detect: detect, Opens: opens, NewDecoder: newDecoder}
}

// threadPath splits a hosted server's path into what comes before its resource,
// and the thread if it names one.
func threadPath(path string) (base, thread string) {
	if at := strings.LastIndex(path, "/threads/"); at >= 0 {
		thread, _, _ = strings.Cut(path[at+len("/threads/"):], "/")
		thread, _ = url.PathUnescape(thread)
		return path[:at], thread
	}
	return strings.TrimSuffix(path, "/runs/stream"), ""
}

func threadOf(r *dialect.Request) string {
	_, thread := threadPath(r.Path)
	return strings.Clone(cmp.Or(thread, r.Get("config").Get("configurable.thread_id").String(), r.Get("thread_id").String()))
}

// resumes reports whether a request goes on from a checkpoint: with an answer,
// or past a breakpoint with no input.
func resumes(r *dialect.Request) bool {
	return r.Get("command").Get("resume").Exists() || r.Get("input").Type == gjson.Null && threadOf(r) != ""
}

func recognize(r *dialect.Request) (dialect.Opening, bool) {
	hosted := r.PostedTo("/runs/stream") && r.Get("assistant_id").Exists()
	if !hosted {
		// LangServe's /invoke has the same body, and is answered with JSON.
		streams := r.PostedTo("stream") || strings.Contains(r.Header.Get("Accept"), "text/event-stream")
		starts := streams && r.Get("input").Exists() && r.Get("config").Get("configurable.thread_id").Exists()
		answers := r.Get("command").Get("resume").Exists() && !r.Get("assistant_id").Exists() && threadOf(r) != ""
		if !r.PostedTo("") || !starts && !answers {
			return dialect.Opening{}, false
		}
	}
	opening := dialect.Opening{Labels: event.Labels{ConversationID: threadOf(r)}}
	if resumes(r) {
		opening.Keys = []string{resumeKey}
	}
	return opening, true
}

// modeOf splits an event name such as "tasks|worker:ID". Both parts are Views.
func modeOf(f *frame.Frame) (mode, namespace string) {
	mode, namespace, _ = strings.Cut(dialect.View(f.Event), "|")
	return mode, namespace
}

// detect asks for a mode's own shape, since its name could be anyone's.
func detect(s *dialect.Sight) bool {
	mode, _ := modeOf(s.Frame)
	has := func(path string) bool { return dialect.Peek(s.Frame.Data, path).Exists() }
	switch mode {
	case "tasks":
		return has("id") && has("name") && (has("triggers") || has("interrupts"))
	case "tools":
		return strings.HasPrefix(dialect.Peek(s.Frame.Data, "event").Str, "on_tool_")
	case "messages":
		return has("1.langgraph_node")
	case "messages/partial", "messages/complete":
		return has("0.type")
	case "events":
		return has("metadata.langgraph_node")
	case "debug":
		return has("step") && (has("payload.triggers") || has("payload.next"))
	case "metadata":
		return has("run_id") && (has("attempt") || has("thread_id"))
	case "updates", "values":
		shown := has("__interrupt__")
		eachMessageList(gjson.Parse(dialect.View(s.Frame.Data)), 0, func(list []gjson.Result) {
			shown = shown || list[0].Get("additional_kwargs").Exists() || list[0].Get("lc").Exists()
		})
		_, asked := recognize(s.Request)
		return shown || asked
	case "error":
		_, asked := recognize(s.Request)
		thrown := strings.HasSuffix(dialect.Peek(s.Frame.Data, "error").Str, "Error") && s.Frame.Line <= 2
		return has("message") && (asked || thrown)
	default:
		return false
	}
}

func opens(f *frame.Frame) bool {
	mode, _ := modeOf(f)
	return mode == "metadata" || mode == "tasks" && dialect.Peek(f.Data, "triggers").Exists()
}

// Farewell is an error event, which the client yields before it ends.
func (*decoder) Farewell(stop dialect.Stop) []byte {
	return dialect.AppendSSE(nil, "error", wireError{"BudgetExhausted", stop.Message})
}

// Cancel cancels a hosted run, which by default outlives its connection.
func (d *decoder) Cancel() *dialect.CancelCall {
	if d.runID == "" || d.thread == "" || !strings.Contains(d.path, "/runs/") {
		return nil
	}
	base, _ := threadPath(d.path)
	return &dialect.CancelCall{Path: base + "/threads/" + url.PathEscape(d.thread) + "/runs/" + url.PathEscape(d.runID) + "/cancel"}
}
