package agentrunprocessor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/reload"
)

func (r *rig) reload(t *testing.T, yaml string) {
	t.Helper()
	config, err := loadConfig(yaml)
	require.NoError(t, err)
	processor, _ := r.processor.(reload.Component)
	require.True(t, processor.CanReload(config))
	require.NoError(t, processor.Reload(t.Context(), config))
}

func TestABusyRunGetsAReloadedBudgetWithItsNextRequest(t *testing.T) {
	inRig(t, "budgets: {default: {tool_calls: 100}}", func(t *testing.T, r *rig) {
		s, handle := newStream("r"), live()
		for _, id := range []string{"a", "b"} {
			r.send(live(), s.stamp(modelRequest("m"), requested(id, "f"), waitsForTools())...)
			s.turn++
		}
		r.reload(t, "budgets: {default: {tool_calls: 2}}")
		r.send(handle, s.stamp(modelRequest("m"), requested("c", "f"))...)
		assert.Equal(t, event.BudgetToolCalls, verdictOf(handle))
	})
}

func TestAQuotaKeepsItsUseThroughAnyReload(t *testing.T) {
	const one, two = "quotas: [{per: user, every: day, zone: Europe/Berlin, runs: 1}]", "quotas: [{per: user, every: day, zone: Europe/Berlin, runs: 2}]"
	inRig(t, withStorage, func(t *testing.T, r *rig) {
		admits := func(id string) bool { return r.begin(newStream(id), requestOf("ann", "m")) == nil }
		r.reload(t, withStorage+one)
		assert.Equal(t, []bool{true, false}, []bool{admits("a"), admits("b")})
		assert.Equal(t, int64(1), r.metric("quota_refusals")["day runs user"])

		r.reload(t, withStorage)
		assert.True(t, admits("c"))
		r.reload(t, withStorage+one)
		assert.False(t, admits("d"), "taken out and put back")

		time.Sleep(time.Second)
		r.crash() // It starts with no quota.
		r.reload(t, withStorage+two)
		assert.Equal(t, []bool{true, false}, []bool{admits("e"), admits("f")})
		time.Sleep(24 * time.Hour)
		assert.True(t, admits("g"))
	})
}

func TestAModelThatIsGivenItsPriceIsLetThroughAtOnce(t *testing.T) {
	const quota = "quotas: [{per: all, every: day, cost: 1}]"
	inRig(t, quota, func(t *testing.T, r *rig) {
		r.send(live(), newStream("a").stamp(modelRequest("mine"), spentBy("mine", tokens(5, 5)), completed())...)
		require.NotNil(t, r.begin(newStream("b"), modelRequest("mine")))
		r.reload(t, ownPrices+quota)
		assert.Nil(t, r.begin(newStream("c"), modelRequest("mine")))
	})
}

func TestAStreamThatWasNotAskedForUsageBarsNoModelUnderANewQuota(t *testing.T) {
	inRig(t, ownPrices, func(t *testing.T, r *rig) {
		s, handle, answer := newStream("r"), live(), answerWithoutUsage("mine")
		r.send(handle, s.stamp(modelRequest("mine"))...)
		r.reload(t, ownPrices+"quotas: [{per: all, every: day, cost: 1}]")
		answer.Dialect = "openai-chat" // A new label brings the new limits early.
		r.send(handle, s.stamp(answer, completed())...)
		assert.Nil(t, r.begin(newStream("next"), modelRequest("mine")))
	})
}
