package a2a

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
)

// binding is the envelope and spelling that a server uses.
type binding int

const (
	bindingREST binding = iota
	bindingRPC
	bindingRPC03
)

type kind int

const (
	kindUnknown kind = iota
	kindTask
	kindMessage
	kindStatus
	kindArtifact
	kindError
)

// kinds has the values of "kind" in 0.3, and the keys that replace it in 1.0 and REST.
var kinds = map[string]kind{
	"task": kindTask, "message": kindMessage, "msg": kindMessage,
	"status-update": kindStatus, "statusUpdate": kindStatus, "artifact-update": kindArtifact, "artifactUpdate": kindArtifact,
}

// wireEvent is a frame without its envelope. It is a dialect.View.
type wireEvent struct {
	kind    kind
	binding binding
	rpcID   string
	body    gjson.Result
	// path leads to the body.
	path string
}

func readEvent(data []byte) (e wireEvent) {
	member := func(key, value gjson.Result) bool {
		if found := kinds[key.Str]; found != kindUnknown && value.IsObject() {
			e.kind, e.body, e.path = found, value, key.Str
		}
		return true
	}
	var result gjson.Result
	gjson.Parse(dialect.View(data)).ForEach(func(key, value gjson.Result) bool {
		switch {
		case key.Str == "jsonrpc":
			e.binding = bindingRPC
		case key.Str == "id":
			e.rpcID = value.Raw
		case key.Str == "result":
			result = value
		case key.Str == "error" && value.Type != gjson.Null:
			e.kind, e.body = kindError, value
		}
		return member(key, value)
	})
	if !result.IsObject() {
		return e
	}
	if named := result.Get("kind"); named.Exists() {
		e.kind, e.binding, e.body, e.path = kinds[named.Str], bindingRPC03, result, "result"
	} else {
		result.ForEach(member)
		e.path = "result." + e.path
	}
	return e
}

var states = map[string]event.State{
	"submitted": event.StateRunning, "working": event.StateRunning, "unknown": event.StateRunning, "unspecified": event.StateRunning,
	"input-required": event.StateAwaitingInput, "auth-required": event.StateAwaitingInput,
	"completed": event.StateCompleted, "failed": event.StateFailed, "rejected": event.StateFailed,
	"canceled": event.StateCancelled, "cancelled": event.StateCancelled,
}

// plainState spells a state as 0.3 does.
func plainState(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(name, "TASK_STATE_")), "_", "-")
}

func stateOf(name string) event.State { return states[plainState(name)] }

// partsOf returns the parts of a message or artifact. REST in 0.3 calls a
// message's parts its content.
func partsOf(holder gjson.Result) gjson.Result {
	if parts := holder.Get("parts"); parts.Exists() {
		return parts
	}
	return holder.Get("content")
}

func textOf(holder gjson.Result) string { return dialect.Words(partsOf(holder)) }
