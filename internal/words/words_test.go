package words

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/runstitch/runstitch/internal/event"
)

func TestFormatMS(t *testing.T) {
	for ms, want := range map[int64]string{0: "0 ms", 400: "0.4 s", 2000: "2 s", 61_000: "1 min 1 s", 120_000: "2 min", 3_660_000: "1 h 1 min"} {
		assert.Equal(t, want, FormatMS(ms))
	}
}

func TestDollars(t *testing.T) {
	for amount, want := range map[float64]string{0: "$0.00", 12.5: "$12.50", 12345.6: "$12,345.60", 0.5: "$0.50", 0.0495: "$0.0495", 0.12345: "$0.123", 0.000012: "$0.000012", 0.99999: "$1.00"} {
		assert.Equal(t, want, Dollars(event.Dollars(amount)))
	}
	assert.Equal(t, "unknown", Dollars(event.Money{}))
}

func TestOnlyTheProxyClaimsToHaveDisconnected(t *testing.T) {
	stopped := event.Event{State: event.StateBudgetExhausted, Reason: event.Reason(event.BudgetTokens)}
	stopped.Source = event.SourceProxy
	assert.Equal(t, "Disconnected at the limit on tokens", Ending(&stopped))
	stopped.Source = event.SourcePush
	assert.Equal(t, "Told to stop at the limit on tokens", Ending(&stopped))
}
