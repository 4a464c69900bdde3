package streamed

import (
	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/registry"
)

// Erase removes what is kept of a run whose record was deleted. A run that may go
// on, or that was stopped, loses only its content: its limits must still hold.
func (g *Engine) Erase(key control.RunKey) {
	e := g.entryOf(key)
	if e == nil {
		return
	}
	if r := g.Touch(e); r.needsCounts() {
		r.eraseContent()
		e.Erased()
	} else {
		g.Forget(e)
	}
}

// needsCounts reports whether a later request would be counted or refused as this run.
func (r *run) needsCounts() bool {
	phase := r.Phase()
	if phase == registry.PhaseContinuable && r.ending.state == event.StateCompleted && r.ending.reason != event.ReasonStoppedAfterTools {
		return !r.Limits.Stop.IsZero() // Its name is free for a new run, unless that would lift a limit.
	}
	return phase != registry.PhaseFinished
}

// eraseContent removes all that a user, a model or a tool wrote.
func (r *run) eraseContent() {
	r.erasing, r.ending.errorText = len(r.openTurns) > 0, ""
	for _, note := range r.notes.Rows() {
		r.notes.Change(note).Content = event.Content{}
	}
	for _, it := range r.openItems {
		r.items.Change(it).text = ""
	}
	for i := range r.early {
		r.early[i].Content = event.Content{}
	}
}
