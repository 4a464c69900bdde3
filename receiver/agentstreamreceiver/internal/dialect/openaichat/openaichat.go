// Package openaichat reads OpenAI's Chat Completions, streamed or whole. Its
// chunk reader also serves the dialects that extend this one.
package openaichat

import (
	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
)

// Name is the dialect's name.
const Name = "openai-chat"

// New returns the dialect.
func New() *dialect.Dialect {
	return &dialect.Dialect{
		Name:       Name,
		Recognize:  Recognize,
		Detect:     func(sight *dialect.Sight) bool { return IsChunk(sight.Frame) },
		Opens:      IsChunk,
		NewDecoder: newDecoder,
	}
}

// IsChunk reports whether a frame is a chunk, or a whole completion. Azure's
// first chunk is empty, and could be anything.
func IsChunk(f *frame.Frame) bool {
	switch gjson.GetBytes(f.Data, "object").Str {
	case "chat.completion.chunk", "chat.completion":
		return true
	default:
		return gjson.GetBytes(f.Data, "choices.0.delta").IsObject()
	}
}

// Farewell returns an error frame, which the client throws with its message,
// and the end of the stream.
func Farewell(stop dialect.Stop) []byte {
	type failure struct {
		Type    string `json:"type"`
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	frames := dialect.AppendSSE(nil, "", struct {
		Error failure `json:"error"`
	}{failure{"budget_exhausted", "budget_exhausted", stop.Message}})
	return append(frames, "data: [DONE]\n\n"...)
}
