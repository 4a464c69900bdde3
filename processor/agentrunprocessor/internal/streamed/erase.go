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
	limited := !r.Limits.Stop.IsZero()
	switch phase := r.Phase(); {
	case r.countsRefusals, r.Labels.Source == event.SourceFile:
		return false
	case phase == registry.PhaseFinished:
		return limited && r.ending.state == event.StateInterrupted // Its sender may only have been silent.
	case phase == registry.PhaseContinuable && r.ending.state == event.StateCompleted && r.ending.reason != event.ReasonStoppedAfterTools:
		return limited // Its name is free for a new run, unless that would lift a limit.
	}
	return true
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
