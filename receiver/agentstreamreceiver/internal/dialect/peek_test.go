package dialect_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
)

func TestTypeOf(t *testing.T) {
	for data, want := range map[string]string{
		`{"type":"a","x":1}`: "a", `{ "type" : "a" }`: "a", `{"x":{"type":"b"},"type":"a"}`: "a",
		`{"type":"\u0061"}`: "a", `{"type":"a","x":`: "", `{"x":{"type":"b"}}`: "", ``: "",
	} {
		assert.Equal(t, want, dialect.TypeOf([]byte(data)), data)
	}
}

func TestScopeGoesByTheWordsOfTheFirstUserMessage(t *testing.T) {
	scope := func(history string) string { return dialect.ScopeOf(gjson.Parse(history)) }
	assert.Equal(t, scope(`"hi"`), scope(`[{"role":"system","content":"s"},{"role":"user","content":[{"text":"hi","cache_control":{}}]},{"role":"user","content":"x"}]`))
	assert.NotEqual(t, scope(`"hi"`), scope(`[{"role":"user","content":"ho"}]`))
	assert.Empty(t, scope(`[{"type":"function_call_output"}]`))
}
