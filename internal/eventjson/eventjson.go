// Package eventjson is the public JSON form of an event, as the unified stream
// and the logs pipeline carry it. docs/event.schema.json describes it.
package eventjson

import (
	"bytes"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/words"
)

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// String returns the event and its sentence for people, on one line.
func String(e *event.Event) (string, error) {
	line := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(line)
	line.Reset()
	err := write(line, e)
	return line.String(), err
}

// Append appends what String returns to dst.
func Append(dst []byte, e *event.Event) ([]byte, error) {
	line := bytes.NewBuffer(dst)
	err := write(line, e)
	return line.Bytes(), err
}

func write(w *bytes.Buffer, e *event.Event) error {
	return json.MarshalWrite(w, &struct {
		*event.Event
		Line string `json:"line"`
	}{e, words.Line(e)}, event.JSONOptions)
}

// Parse reads what Append wrote.
func Parse(data []byte, e *event.Event) error {
	return json.Unmarshal(data, e, event.JSONOptions)
}
