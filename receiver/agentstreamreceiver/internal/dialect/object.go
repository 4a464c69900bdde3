package dialect

import (
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/internal/event"
)

// ParseObject checks that a frame's data is a whole JSON object, and returns it
// for look-ups. It suits producers whose events use one name for values of several
// types. The result is a View, and an error is safe to log.
func ParseObject(data []byte) (gjson.Result, error) {
	if value := jsontext.Value(data); value.Kind() != '{' || !value.IsValid(event.JSONOptions) {
		return gjson.Result{}, Unmarshal(data, &struct{}{}) // It finds the cause and the place.
	}
	return gjson.Parse(View(data)), nil
}
