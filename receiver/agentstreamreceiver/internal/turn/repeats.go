package turn

import (
	"slices"

	"github.com/runstitch/runstitch/internal/event"
)

// WatchRepeats is for a turn that a limit may stop. The processor otherwise learns
// a call's arguments only when the call finishes, which is too late to withhold one
// that repeats another.
func (t *Turn) WatchRepeats() { t.watchesRepeats = true }

// announceIfRepeated emits the hash of a call's whole arguments, if the run has asked
// for the same before. The open calls before it come first, so that the processor can
// tell whether they are in a row.
func (t *Turn) announceIfRepeated(c *Call) {
	if !t.watchesRepeats || c.ArgumentsHash == "" || t.FirstSight(c.Name+"\x00"+c.ArgumentsHash) {
		return
	}
	t.unannounced = slices.DeleteFunc(t.unannounced, func(call *Call) (done bool) {
		if call.Outcome != "" {
			return true
		}
		if !call.Ready() || call.ArgumentsHash == "" {
			return false
		}
		e := t.callEvent(event.TypeProgress, event.EvidenceObserved, call)
		e.Arguments, e.ArgumentsHash = "", call.ArgumentsHash
		t.emit(e)
		return true
	})
}

// noteUnannounced lists a new call, so that a repeat need not search all open calls.
func (t *Turn) noteUnannounced(c *Call) {
	if len(t.unannounced) >= 2*t.calls.open.Len() {
		t.unannounced = slices.DeleteFunc(t.unannounced, func(call *Call) bool { return call.Outcome != "" })
	}
	t.unannounced = append(t.unannounced, c)
}
