package turn

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"

	"github.com/runstitch/runstitch/internal/event"
)

func TestARepeatAnnouncesEachOpenCallOnce(t *testing.T) {
	turn, events := newTurn(Settings{})
	turn.WatchRepeats()
	ask := func(id, arguments string) *Call {
		return turn.Request(CallSpec{ID: id, Name: "f", Arguments: jsontext.Value(arguments), Partial: arguments == ""})
	}
	turn.Finish(ask("ended", `{"n":0}`), Result{})
	slow := ask("slow", "")
	ask("first", `{"n":1}`)
	ask("second", `{"n":1}`)
	turn.Complete(slow, jsontext.Value(`{"n":2}`))
	ask("third", `{"n":1}`)

	var announced []string
	for _, e := range events.of(event.TypeProgress) {
		announced = append(announced, e.CallID)
	}
	assert.Equal(t, []string{"first", "second", "slow", "third"}, announced)
	assert.Empty(t, turn.unannounced)
}

func BenchmarkOpenCallsThatRepeat(b *testing.B) {
	for b.Loop() {
		turn := New(Run{ID: "r", Turn: 1}, Settings{}, &discard{}, noon)
		turn.WatchRepeats()
		for range 20_000 {
			turn.Request(CallSpec{Name: "f", Arguments: jsontext.Value(`{}`)})
		}
	}
}
