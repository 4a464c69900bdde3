package live

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/record/recordtest"
	"github.com/runstitch/runstitch/internal/recordstore/storetest"
)

var (
	deployRequested = event.Event{Type: event.TypeToolRequested, CallID: "c", ToolName: "deploy"}
	approvalAsked   = event.Event{Type: event.TypeApprovalRequested, CallID: "c", ToolName: "deploy", ApprovalID: "a"}
)

func pushedRun() *recordtest.Run {
	run := recordtest.NewRun("acme", "r", recordtest.Epoch)
	run.Labels.Source, run.Labels.Agent = event.SourcePush, "ops"
	return run
}

func TestAPushedRunThatWaitsForAPersonOutlastsItsCollector(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *storetest.Database) {
		killed, run := newView(t, db), pushedRun()
		killed.Add(run.Logs(started, deployRequested, approvalAsked))
		<-killed.Urgent()
		require.NoError(t, killed.Publish(t.Context()))

		db.Clock.Advance(3 * 24 * time.Hour)
		v := newView(t, db)
		require.NoError(t, v.store.SettleDue(t.Context()))
		r := get(t, v, record.Key{ID: "r"})
		require.Len(t, r.Tools, 1)
		assert.Equal(t, []any{event.StateRunning, record.Text("ops"), event.OutcomeWaiting, event.DecisionPending, 1},
			[]any{r.State, r.Agent, r.Tools[0].Outcome, r.Approvals[0].Decision, r.PendingApprovals})
		assert.Equal(t, []string{"r running"}, listed(t, v, record.Query{}.With(record.FlagPendingApproval, record.True).With(record.ByTool, "deploy")))

		run.Finish(event.Event{Type: event.TypeApprovalDecided, CallID: "c", ApprovalID: "a", Decision: event.DecisionDenied})
		storetest.Write(t, v.store, run.Complete().Spans...)
		assert.Equal(t, run.Record(), get(t, v, run.Key), "what was saved changes no finished record")
		assert.Equal(t, []string{"r completed"}, listed(t, v, record.Query{}.With(record.FlagPendingApproval, "")))
	})
}

func TestOnlyRunsThatGoOnAreSavedAtShutdown(t *testing.T) {
	db := storetest.SQLite(t)
	v := newView(t, db)
	v.Add(pushedRun().Logs(started, deployRequested))
	v.Add(recordtest.NewRun("", "proxied", recordtest.Epoch).Logs(started, deployRequested, approvalAsked))
	require.NoError(t, v.Withdraw(t.Context()))
	assert.Equal(t, []string{"r running"}, listed(t, newView(t, db), record.Query{}))
}

func TestARunInFlightIsFoundByItsOpenCallsAndKeepsWhatItSpent(t *testing.T) {
	v, run := newView(t, storetest.SQLite(t)), recordtest.NewRun("", "r", recordtest.Epoch)
	run.Labels.User = "ann"
	run.ModelCall("large", event.ModelStep{Usage: recordtest.Spent(100, 10, 2)}).Call("search", event.OutcomeFailed)
	storetest.Write(t, v.store, run.End(event.StateAwaitingInput, event.ReasonClientTool).Spans...)
	v.Add(run.NextTurn().Logs(started, event.Event{Type: event.TypeUsage, Spend: event.Spend{Usage: recordtest.Spent(50, 0, -1)}}, deployRequested, approvalAsked))

	q := record.Query{Search: "ann"}.With(record.ByTool, "deploy").With(record.ByFailedTool, "search").With(record.FlagPendingApproval, record.True)
	assert.Equal(t, []string{"r running"}, listed(t, v, q))
	totals, err := v.Totals(t.Context(), record.TotalsQuery{})
	require.NoError(t, err)
	assert.Equal(t, []any{record.StateCounts{event.StateRunning: 1}, event.Known(150), event.Dollars(2), event.Known(2)},
		[]any{totals.States, totals.InputTokens, totals.Cost, totals.ToolCalls})
}

func TestARequestThatWasNoRunLeavesTheView(t *testing.T) {
	v, run := newView(t, storetest.SQLite(t)), recordtest.NewRun("", "r", recordtest.Epoch)
	v.Add(run.Logs(started, event.Event{Type: event.TypeRunFinished, State: event.StateInterrupted, Reason: event.ReasonRedirected}))
	refused := recordtest.NewRun("", "refused", recordtest.Epoch)
	v.Add(refused.Logs(started, event.Event{Type: event.TypeRunFinished, State: event.StateBudgetExhausted, Reason: event.ReasonQuota}))
	assert.Empty(t, listed(t, v, record.Query{}))
}

func TestARefusedRequestDoesNotReopenAStoppedRun(t *testing.T) {
	v, run := newView(t, storetest.SQLite(t)), recordtest.NewRun("", "r", recordtest.Epoch)
	storetest.Write(t, v.store, run.End(event.StateCancelled, event.ReasonOperator).Spans...)
	v.Add(run.NextTurn().Logs(started, event.Event{Type: event.TypeRunFinished, State: event.StateCancelled, Reason: event.ReasonOperator}))
	assert.Equal(t, []string{"r cancelled"}, listed(t, v, record.Query{}))
	assert.Equal(t, event.StateCancelled, get(t, v, run.Key).State)
}

func TestLogsThatComeAfterTheirTurnWasStoredAreNotHeld(t *testing.T) {
	v, run := newView(t, storetest.SQLite(t)), recordtest.NewRun("", "r", recordtest.Epoch)
	late := run.Logs(started, deployRequested)
	v.Forget(storetest.Write(t, v.store, run.End(event.StateAwaitingInput, event.ReasonClientTool).Spans...))
	v.Add(late)
	assert.Empty(t, v.shards[shardOf("r")].flights)
	v.Add(run.NextTurn().Logs(started))
	assert.Equal(t, []string{"r running"}, listed(t, v, record.Query{}))
}

func TestAFlightIsInTheConversationThatItOrItsStoredRunNames(t *testing.T) {
	v, run := newView(t, storetest.SQLite(t)), recordtest.NewRun("", "stored", recordtest.Epoch)
	run.Labels.ConversationID = "chat"
	storetest.Write(t, v.store, run.End(event.StateAwaitingInput, event.ReasonClientTool).Spans...)
	run.Labels.ConversationID, run.Labels.MessageID = "", "second"
	v.Add(run.NextTurn().Logs(started))
	fresh := recordtest.NewRun("", "fresh", recordtest.Epoch)
	fresh.Labels.ConversationID = "chat"
	v.Add(fresh.Logs(started))
	v.Add(recordtest.NewRun("", "other", recordtest.Epoch).Logs(started))

	assert.ElementsMatch(t, []string{"stored running", "fresh running"}, listed(t, v, record.Query{Conversation: "chat"}))
	assert.Equal(t, []string{"stored running"}, listed(t, v, record.Query{Conversation: "chat", Message: "second"}))
}
