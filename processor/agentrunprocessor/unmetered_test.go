package agentrunprocessor

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/internal/event"
)

func answerWithoutUsage(model string) event.Event {
	step := &event.ModelStep{Number: 1, RequestModel: model, Outcome: event.OutcomeSucceeded}
	return event.Event{Type: event.TypeUsage, Labels: event.Labels{Model: model}, ModelStep: step}
}

func TestAServerThatReportsNoUsageEscapesNoLimitUnnoticed(t *testing.T) {
	const prices = "prices: [{model: mine, input: 1, output: 1}, {model: free, input: 0, output: 0}]\n"
	for name, test := range map[string]struct {
		config, model           string
		gap, refused, newRunToo bool
	}{
		"a budget on cost":                 {"budgets: {default: {cost: 1}}", "mine", true, true, false},
		"a budget on tokens":               {"budgets: {default: {tokens: 1000}}", "mine", true, false, false},
		"a budget that reports":            {"budgets: {default: {cost: 1, action: report}}", "mine", false, false, false},
		"a budget on calls":                {"budgets: {default: {tool_calls: 5}}", "mine", false, false, false},
		"a quota on cost":                  {"quotas: [{per: all, every: day, cost: 1}]", "mine", true, true, true},
		"a quota on tokens":                {"quotas: [{per: all, every: day, tokens: 1000}]", "mine", true, true, true},
		"a quota that reports":             {"quotas: [{per: all, every: day, cost: 1, action: report}]", "mine", false, false, false},
		"a free model under a cost":        {"quotas: [{per: all, every: day, cost: 1}]", "free", true, false, false},
		"a free model under a token quota": {"quotas: [{per: all, every: day, tokens: 1000}]", "free", true, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, prices+test.config, func(t *testing.T, r *rig) {
				s := newStream("r")
				r.send(live(), s.stamp(modelRequest(test.model), requested("a", "f"), answerWithoutUsage(test.model), waitsForTools())...)
				assert.Equal(t, test.gap, len(r.record().Gaps) > 0 && r.record().Gaps[0] == event.GapBudgetNotEnforced)
				s.turn++
				verdict := r.begin(s, modelRequest(test.model))
				require.Equal(t, test.refused, verdict != nil)
				if test.refused {
					assert.Contains(t, verdict.Message, "reports no usage")
					assert.Contains(t, r.record().Summary, "reports no usage")
				}
				assert.Equal(t, test.newRunToo, r.begin(newStream("next"), modelRequest(test.model)) != nil)
			})
		})
	}
}

func TestOneResponseWithoutUsageDoesNotBarAModelThatReportsIt(t *testing.T) {
	inRig(t, ownPrices+"quotas: [{per: all, every: day, cost: 1}]", func(t *testing.T, r *rig) {
		r.send(live(), newStream("whole").stamp(modelRequest("mine"), spentBy("mine", tokens(5, 5)), completed())...)
		r.send(live(), newStream("left early").stamp(modelRequest("mine"), answerWithoutUsage("mine"), completed())...)
		assert.Nil(t, r.begin(newStream("next"), modelRequest("mine")))
	})
}

func TestAnAgentThatReportsNoUsageIsMarkedUnderALimitOnTokens(t *testing.T) {
	inRig(t, "budgets: {default: {tokens: 1000}}", func(t *testing.T, r *rig) {
		r.send(live(), newStream("r").stamp(begun(), finished("a", event.OutcomeSucceeded), completed())...)
		assert.Equal(t, []event.Gap{event.GapBudgetNotEnforced}, r.record().Gaps)
	})
}
