package watch

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/statestore"
	"github.com/runstitch/runstitch/internal/statestore/storagetest"
)

func TestAnApprovalThatWaitsAcrossRestartsIsToldOnceAndOnTime(t *testing.T) {
	withRig(t, DefaultKinds, func(t *testing.T, r *rig) {
		disk := storagetest.NewDisk()
		var store *statestore.Store
		restart := func() {
			r.Close()
			require.NoError(t, store.Close(t.Context()))
			saved := map[string][]byte{}
			var err error
			store, err = statestore.Open(t.Context(), disk, statestore.Settings{
				Storage: &storagetest.ID, Kind: component.KindExporter, Logger: zap.NewNop(),
				Load: func(key string, value []byte) { saved[key] = bytes.Clone(value) },
			})
			require.NoError(t, err)
			r.Watcher = New(r.settings, r.send)
			require.NoError(t, r.Restore(store, saved))
		}
		restart()
		waiting, decided := newRun("waiting"), newRun("decided")
		waiting.Note(event.Event{Type: event.TypeApprovalRequested, ApprovalID: "a", ToolName: "delete"})
		decided.Note(event.Event{Type: event.TypeApprovalRequested, ApprovalID: "a", ToolName: "delete"})
		r.export(waiting.End(event.StateAwaitingInput, event.ReasonApproval), decided.End(event.StateAwaitingInput, event.ReasonApproval))

		assert.Empty(t, r.after(6*time.Minute))
		restart()
		r.export(decided.NextTurn().Complete())
		restart()
		assert.Empty(t, r.after(3*time.Minute))
		message := r.onlyMessageAfter(t, time.Minute)
		assert.Equal(t, []any{KindApproval, "waiting"}, []any{message.Event, message.Run.ID})
		restart()
		assert.Empty(t, r.after(time.Hour))
		require.NoError(t, store.Close(t.Context()))
	})
}

func TestStorageThatOpensLateBringsBackNoApprovalThatWasSeenMeanwhile(t *testing.T) {
	withRig(t, DefaultKinds, func(t *testing.T, r *rig) {
		saved := map[string][]byte{}
		for _, id := range []string{"waiting", "decided"} {
			saved[id] = []byte(`{"version":1,"run":"` + id + `","approval":"a","message":{"text":"saved","event":"approval_waiting"}}`)
		}
		waiting, decided := newRun("waiting"), newRun("decided")
		waiting.Note(event.Event{Type: event.TypeApprovalRequested, ApprovalID: "a"})
		decided.Note(event.Event{Type: event.TypeApprovalDecided, ApprovalID: "a", Decision: event.DecisionApproved})
		r.export(waiting.End(event.StateAwaitingInput, event.ReasonApproval), decided.Complete())

		require.NoError(t, r.Restore(nil, saved))
		assert.Equal(t, "waiting", r.onlyMessageAfter(t, time.Hour).Run.ID)
	})
}
