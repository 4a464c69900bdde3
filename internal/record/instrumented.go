package record

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/runstitch/runstitch/internal/event"
)

// instrumented keeps the spans of an agent that sends its own. They were passed
// on before their parents were known, so they are added only at the end, as the
// newest ending amends them.
type instrumented struct {
	entries map[uint64]*Fact
	ending  *Span
}

// Merged reports whether the run turned out to be part of another, and so has no record.
func (b *Builder) Merged() bool {
	return b.instrumented.ending != nil && b.instrumented.ending.Totals.MergedInto != ""
}

func (i *instrumented) takes(b *Builder, s *Span) bool {
	switch {
	case s.EndsTurn() && s.Source == event.SourceOTLP && s.Totals != nil:
		// Each ending states the whole run anew, but for one from a collector that never saw the root.
		if old := i.ending; old == nil || cmp.Or(cmp.Compare(s.weight(), old.weight()), cmp.Compare(s.Totals.Spans, old.Totals.Spans), cmp.Compare(s.ID, old.ID)) > 0 {
			i.ending = new(*s)
			i.ending.Notes = slices.Clone(s.Notes)
			clear(b.turns)
			b.addEnding(i.ending)
		}
	case s.Foreign && !s.EndsTurn():
		if i.entries == nil {
			i.entries = map[uint64]*Fact{}
		}
		i.entries[s.ID] = new(s.Fact)
	default:
		return false
	}
	return true
}

func (s *Span) weight() int {
	switch {
	case s.Totals.MergedInto != "":
		return 2
	case s.IsCloseOut:
		return 0
	}
	return 1
}

// entryKey tells which withdrawn span an entry restates.
type entryKey struct {
	ended Time
	name  string
}

func (f *Fact) entryKey() entryKey { return entryKey{TimeOf(f.Time), cmp.Or(f.ToolName, f.TaskName)} }

func (i *instrumented) amend(b *Builder) {
	if i.ending != nil {
		b.see(&i.ending.Fact)
		i.applyEnding(b)
	}
	for _, f := range i.entries {
		b.addFact(f)
	}
	if i.ending == nil {
		return
	}
	for _, tool := range b.tools {
		if task := b.tasks[string(tool.Task)]; task != nil {
			b.changeKind(tool, func(k *ToolKind) { k.Worker = cmp.Or(k.Worker, task.Worker) })
		}
	}
}

func (i *instrumented) applyEnding(b *Builder) {
	find := func(hex string) (uint64, *Fact) {
		id, _ := strconv.ParseUint(hex, 16, 64) // What is no id finds nothing.
		return id, i.entries[id]
	}
	contents := map[entryKey]event.Content{}
	for _, hex := range i.ending.Totals.Withdrawn {
		if id, f := find(hex); f != nil {
			contents[f.entryKey()] = f.Content
			delete(i.entries, id)
		}
	}
	for _, placed := range i.ending.Totals.Placed {
		hex, task, _ := strings.Cut(placed, ":")
		if _, f := find(hex); f != nil && f.Type == event.TypeTaskFinished {
			f.ParentTaskID = event.Name(task)
		} else if f != nil {
			f.TaskID = event.Name(task)
		}
	}
	for _, note := range i.ending.Notes {
		note.Content, note.SawStart = contents[note.entryKey()], true
		b.addFact(&note)
	}
}
