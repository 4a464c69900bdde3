package dialect

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestShapeMatchesOnlyFramesThatDifferInsideItsStrings(t *testing.T) {
	var shape Shape
	assert.Nil(t, shape.Match([]byte(`{}`)))
	require.True(t, shape.Learn([]byte(`{"pad": "x", "delta": {"text": "Hi"}, "end": null}`), "delta.text", "pad", "absent"))

	for frame, want := range map[string]string{
		`{"pad": "yyy", "delta": {"text": "a \"b\" \\"}, "end": null}`:   `"a \"b\" \\"`,
		`{"pad": "", "delta": {"text": ""}, "end": null}`:                `""`,
		`{"pad": "x", "delta": {"text": "a", "call": "b"}, "end": null}`: "",
		`{"pad": "x", "delta": {"text": "a"}, "end": "stop"}`:            "",
		`{"pad": "x", "delta": {"text": null}, "end": null}`:             "",
		`{"pad": "x", "delta": {"text": "a"}, "end": null}}`:             "",
		`{"pad": "x", "delta": {"text": "a\`:                             "",
	} {
		assert.Equal(t, want, string(shape.Match([]byte(frame))), frame)
	}

	assert.False(t, shape.Learn([]byte(`{"text":1}`), "text"))
	assert.Nil(t, shape.Match([]byte(`{"pad": "x", "delta": {"text": "Hi"}, "end": null}`)), "a refused model leaves no shape")
}

func TestUnmarshalErrorsNameThePlaceAndQuoteNothing(t *testing.T) {
	for data, want := range map[string]string{
		`{"n":123456.5}`:         "unexpected value for `n`",
		`{"n":"secret"}`:         "unexpected value for `n`",
		`{"x":{"secret":nope}}`:  "the event is not valid JSON at byte 17",
		`{"x":{"secret":"secret`: "the event's JSON is cut short",
		`"secret"`:               "unexpected value: the event is not a JSON object",
	} {
		var into struct {
			N int `json:"n"`
		}
		assert.EqualError(t, Unmarshal([]byte(data), &into), want)
	}
}

func TestTailOfALongListIsBounded(t *testing.T) {
	request := Request{Body: `{"list":[` + strings.Repeat("0,", 5*maxTail) + `1,2]}`}
	tail := request.Tail("list")
	assert.LessOrEqual(t, len(tail), 2*maxTail)
	assert.Equal(t, "1", tail[len(tail)-2].Raw)
	assert.Equal(t, "2", request.Last("list").Raw)
	assert.False(t, request.Last("absent").Exists())
}
