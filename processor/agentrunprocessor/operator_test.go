package agentrunprocessor

import (
	"encoding/hex"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

func (r *rig) stopRun(id string) control.StopResult {
	holder, _ := r.processor.(control.Holder)
	return holder.StopRun(control.OperatorVerdict(control.RunKey{ID: id}))
}

// refusesForOperator reports whether the run's next request gets an operator's verdict.
func (r *rig) refusesForOperator(s *stream) bool {
	handle := live()
	s.turn++
	r.send(handle, s.stamp(begun())...)
	_, verdict := handle.Take()
	return verdict != nil && verdict.Kind == control.KindOperator
}

func TestAnOperatorsStopReachesALiveRunAndNoOther(t *testing.T) {
	inRig(t, withStorage, func(t *testing.T, r *rig) {
		s, handle, other := newStream("r"), live(), live()
		r.send(handle, s.stamp(modelRequest("m"))...)
		r.send(other, newStream("other").stamp(modelRequest("m"))...)
		assert.Equal(t, control.StopSent, control.StopRun(control.RunKey{ID: "r"}))
		assert.Equal(t, control.StopNotFound, control.StopRun(control.RunKey{Tenant: "another", ID: "other"}))
		assert.False(t, other.Stopped())
		_, verdict := handle.Take()
		r.send(handle, s.stamp(closeOut(ended(verdict.State(), verdict.Reason())))...)
		assert.Equal(t, "Cut off by an operator.", r.record().Summary)
		r.crash()
		assert.True(t, r.refusesForOperator(s))
	})
}

func TestAnOperatorsStopEndsARunBetweenItsRequests(t *testing.T) {
	for name, away := range map[string]time.Duration{"waiting": time.Second, "abandoned": time.Hour} {
		t.Run(name, func(t *testing.T) {
			inRig(t, withStorage, func(t *testing.T, r *rig) {
				s := newStream("r")
				r.send(live(), s.stamp(modelRequest("m"), requested("a", "f"), waitsForTools())...)
				time.Sleep(away)
				assert.Equal(t, control.StopRecorded, r.stopRun("r"))
				assert.Equal(t, control.StopAlreadyOver, r.stopRun("r"))
				time.Sleep(48 * time.Hour)
				r.crash()
				assert.True(t, r.refusesForOperator(s))
				got := r.record()
				assert.Equal(t, []any{event.StateCancelled, record.Text(event.ReasonOperator), 1}, []any{got.State, got.Reason, got.Turns})
				assert.Equal(t, []string{"a f unknown"}, calls(got))
			})
		})
	}
}

func TestAnOperatorLearnsWhatAStopCanDo(t *testing.T) {
	inRig(t, "", func(t *testing.T, r *rig) {
		pushed := newStream("pushed")
		r.send(durable(), pushed.stamp(begun())...)
		r.send(durable(), shortRun("finished")...)
		r.send(durable(), newStream("file").stamp(started(event.Labels{Source: event.SourceFile}))...)
		r.export(toolSpan("f", "t", "root", 1, 2))
		for id, want := range map[string]control.StopResult{
			"pushed": control.StopRecorded, "finished": control.StopAlreadyOver, "file": control.StopImpossible, "unknown": control.StopNotFound,
			hex.EncodeToString(someTrace[:]): control.StopImpossible,
		} {
			assert.Equal(t, want, r.stopRun(id), id)
		}

		// A sender that pushes is only asked to stop, and the record shows what it did then.
		handle := durable()
		r.send(handle, pushed.stamp(finished("a", event.OutcomeSucceeded), completed())...)
		assert.True(t, handle.Stopped())
		i := slices.IndexFunc(r.records(), func(one *record.Record) bool { return one.ID == "pushed" })
		assert.Equal(t, "The agent ended by itself. 1 call succeeded.", r.records()[i].Summary)
	})
}

func TestADeletedRunLeavesNoContentInSavedState(t *testing.T) {
	inRig(t, withStorage+"budgets: {default: {tool_calls: 1}}", func(t *testing.T, r *rig) {
		secret := requested("a", "f")
		secret.Arguments = "SECRET"
		going, handle := newStream("going"), live()
		r.send(live(), newStream("waiting").stamp(begun(), secret, asked("a"), ended(event.StateAwaitingInput, ""))...)
		r.send(handle, going.stamp(begun(), secret, event.Event{Type: event.TypeReply, Content: event.Content{Text: "SECRET"}})...)
		time.Sleep(time.Second)
		require.Contains(t, fmt.Sprintf("%s", r.disk.Entries()), "SECRET")

		control.ForgetRun(control.RunKey{ID: "waiting"})
		control.ForgetRun(control.RunKey{ID: "going"})
		time.Sleep(time.Second)
		assert.NotContains(t, fmt.Sprintf("%s", r.disk.Entries()), "SECRET")
		r.send(handle, going.stamp(requested("b", "f"))...)
		assert.Equal(t, event.BudgetToolCalls, verdictOf(handle), "deleting gives a live run no new budget")

		waiting, later := newStream("waiting"), live()
		waiting.turn, waiting.seq = 2, 4
		r.crash()
		r.send(later, waiting.stamp(begun(), requested("b", "f"))...)
		assert.Equal(t, event.BudgetToolCalls, verdictOf(later), "nor a waiting one")
	})
}

func TestOnlyARunThatIsOverLosesItsCountsWithItsRecord(t *testing.T) {
	named := started(event.Labels{Source: event.SourceProxy, Continuable: true})
	for name, test := range map[string]struct {
		start  event.Event
		ending []event.Event
		kept   bool
	}{
		"silent for too long":   {begun(), nil, true},
		"failed, to be retried": {modelRequest("m"), []event.Event{ended(event.StateFailed, event.ReasonUpstreamError)}, true},
		"abandoned":             {modelRequest("m"), []event.Event{waitsForTools()}, true},
		"completed and named":   {named, []event.Event{completed()}, true},
		"completed":             {begun(), []event.Event{completed()}, false},
	} {
		for _, remove := range []func(control.RunKey){control.ForgetRun, control.ExpireRun} {
			inRig(t, "budgets: {default: {tool_calls: 1}}", func(t *testing.T, r *rig) {
				s, handle := newStream("r"), durable()
				r.send(durable(), s.stamp(append([]event.Event{test.start, finished("a", event.OutcomeSucceeded)}, test.ending...)...)...)
				time.Sleep(time.Hour)
				remove(control.RunKey{ID: "r"})
				s.turn++
				r.send(handle, s.stamp(test.start, requested("b", "f"))...)
				assert.Equal(t, test.kept, handle.Stopped(), name)
			})
		}
	}
}
