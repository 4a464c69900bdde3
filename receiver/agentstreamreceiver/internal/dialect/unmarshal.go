package dialect

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/runstitch/runstitch/internal/event"
)

// Unmarshal decodes a producer's JSON. Unknown fields are ignored. An error
// names the place and quotes nothing of the data, so it is safe to log.
func Unmarshal(data []byte, into any) error {
	if err := json.Unmarshal(data, into, event.JSONOptions); err != nil {
		return withoutContent(err)
	}
	return nil
}

// ErrShape marks JSON that is well formed as far as it was read, with a value
// of a type that was not expected.
var ErrShape = errors.New("unexpected value")

func withoutContent(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the event's JSON is cut short")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("the event is not valid JSON at byte %d", syntax.ByteOffset+1)
	}
	// The pointer of a semantic error holds only the names of our own fields.
	if meaning, ok := errors.AsType[*json.SemanticError](err); ok && meaning.JSONPointer != "" {
		return fmt.Errorf("%w for `%s`", ErrShape, meaning.JSONPointer[1:])
	}
	return fmt.Errorf("%w: the event is not a JSON object", ErrShape)
}
