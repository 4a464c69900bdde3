package agentrunprocessor

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/streamed"
)

func (r *rig) recordsByID() map[string]*record.Record {
	byID := map[string]*record.Record{}
	for _, found := range r.records() {
		byID[found.ID] = found
	}
	return byID
}

func TestStorageThatDidNotOpenAtStartIsTakenUpOnceThereIsRoom(t *testing.T) {
	inRig(t, withStorage+"quotas: [{per: all, every: day, tool_calls: 100}]", func(t *testing.T, r *rig) {
		before, during, handle := newStream("before"), newStream("during"), live()
		r.send(durable(), before.stamp(begun(), requested("a", "f"))...)
		require.NoError(t, r.stop())
		r.disk.Fail(errDown)
		r.start()
		r.send(handle, during.stamp(begun(), requested("a", "f"))...)
		time.Sleep(time.Minute)
		require.ErrorIs(t, r.offer(durable(), shortRun("refused")...), errDown)

		r.disk.Fail(nil)
		time.Sleep(15 * time.Second)
		assert.Equal(t, int64(2), r.used()[""].ToolCalls)
		assert.Equal(t, int64(2), r.metric("open_runs")[""], "the live run is not taken for one of the last process")
		r.send(handle, during.stamp(requested("b", "f"))...)
		r.send(durable(), before.stamp(requested("b", "f"))...)

		r.crash()
		r.send(durable(), before.stamp(completed())...)
		assert.Equal(t, int64(4), r.used()[""].ToolCalls)
		records := r.recordsByID()
		assert.Equal(t, []any{event.StateCompleted, 2}, []any{records["before"].State, len(calls(records["before"]))})
		assert.Equal(t, []any{event.StateInterrupted, 2}, []any{records["during"].State, len(calls(records["during"]))})
		assert.Zero(t, r.metric("dropped")["unreadable_state"])
	})
}

func TestAShutdownEndsOpenRunsIfStorageNeverOpened(t *testing.T) {
	inRig(t, withStorage, func(t *testing.T, r *rig) {
		require.NoError(t, r.stop())
		r.disk.Fail(errDown)
		r.start()
		r.send(live(), newStream("open").stamp(begun(), requested("a", "f"))...)
		require.NoError(t, r.stop())
		assert.EqualValues(t, event.ReasonCollectorRestarted, r.record().Reason)
	})
}

func TestSpansThatComeOneByOneAreSavedOnceAndTheirKeysGo(t *testing.T) {
	inRig(t, withStorage, func(t *testing.T, r *rig) {
		const spans = 30
		for n := range spans {
			r.export(toolSpan("search", "t"+strconv.Itoa(n), "root", n, n+1))
			if n == spans/2 {
				assert.Less(t, r.disk.Written(), 300*n)
				r.crash()
			}
		}
		r.export(agentSpan("root", "", 0, spans))
		assert.Len(t, calls(r.settled()[0]), spans)
		time.Sleep(time.Minute)
		assert.LessOrEqual(t, len(r.disk.Entries()), 3)
	})
}

func TestDeletingAnInstrumentedRunRemovesItsTrace(t *testing.T) {
	inRig(t, withStorage, func(t *testing.T, r *rig) {
		r.export(toolSpan("search", "t", "root", 1, 2), agentSpan("root", "", 0, 5).with("user.id", "ann@example.com"))
		id := r.settled()[0].ID
		require.Contains(t, fmt.Sprintf("%s", r.disk.Entries()), "ann@example.com")
		control.ForgetRun(control.RunKey{ID: id})
		time.Sleep(time.Second)
		assert.NotContains(t, fmt.Sprintf("%s", r.disk.Entries()), "ann@example.com")
	})
}

// Among this many open runs, the quiet ones are packed.
func TestQuietOpenRunsKeepTheirBudgetsAndStillEnd(t *testing.T) {
	const runs = 2500
	inRig(t, "budgets: {default: {tool_calls: 1, action: stop}}", func(t *testing.T, r *rig) {
		var last *stream
		var events []event.Event
		for n := range runs {
			last = newStream(strconv.Itoa(n))
			events = append(events, last.stamp(begun(), requested("a", "f"))...)
		}
		r.send(durable(), events...)
		time.Sleep(time.Minute)
		p, _ := r.processor.(*runProcessor)
		unpacked := 0
		p.streamed.inspect(func(engine *streamed.Engine) {
			for range engine.Open() {
				unpacked++
			}
		})
		assert.Less(t, unpacked, runs)
		assert.Equal(t, int64(runs), r.metric("open_runs")[""])

		handle := durable()
		r.send(handle, last.stamp(requested("b", "f"))...)
		assert.Equal(t, event.BudgetToolCalls, verdictOf(handle))
		require.NoError(t, r.stop())
		records := r.records()
		require.Len(t, records, runs)
		for _, ended := range records {
			require.Equal(t, event.StateInterrupted, ended.State)
		}
	})
}
