package replay

import (
	"cmp"
	"maps"
	"slices"

	"github.com/runstitch/runstitch/cmd/runstitch/internal/terminal"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/spanform"
)

const (
	// maxContentBytes bounds what one run's record quotes, and so its memory.
	maxContentBytes = 4 << 20
	// maxHeldSpans bounds the ended runs that are kept in case later input continues them.
	maxHeldSpans = 50_000
)

// Run is a record, and what its budgets would have done to a live run.
type Run struct {
	*record.Record
	// Stop is nil if no budget would have stopped the run.
	Stop *terminal.Stop
}

// runs builds records, and forgets each one once it is handed out.
type runs struct {
	out  *output
	open map[record.Key]*openRun
	seen int
	// named has the open runs of which more may come after their ending. Those that
	// have ended wait in held, oldest first, which has heldSpans spans in all.
	named     map[record.Key]bool
	held      []record.Key
	heldSpans int
	// span is reused, since it is large.
	span record.Span
}

type openRun struct {
	builder *record.Builder
	// number counts the runs in the order of their first spans.
	number int
	// heldSpans is the run's share of runs.heldSpans.
	heldSpans int
	// overruns are the run's budget.exhausted events.
	overruns []event.Event
}

func newRuns(out *output) *runs {
	return &runs{out: out, open: map[record.Key]*openRun{}, named: map[record.Key]bool{}}
}

func (r *runs) add(finished *spanform.Finished) {
	span := &r.span
	span.Take(finished)
	key := span.Key()
	run := r.open[key]
	if run == nil {
		r.seen++
		run = &openRun{builder: record.NewBuilder(key), number: r.seen}
		run.builder.MaxContentBytes, run.builder.Unrepeated = maxContentBytes, true
		r.open[key] = run
	}
	run.builder.Add(span)
	if span.Type == event.TypeBudgetExhausted && span.Budget != nil {
		run.overruns = append(run.overruns, span.Event)
	}
	// The processor's spans come in order, so only an ending can complete a record.
	switch {
	case !span.EndsTurn() || !lifecycle.IsFinal(run.builder.State()):
	case !r.named[key]:
		r.handOut(key)
	case run.heldSpans == 0:
		run.heldSpans = run.builder.Spans()
		r.held, r.heldSpans = append(r.held, key), r.heldSpans+run.heldSpans
		r.releaseHeld(maxHeldSpans)
	}
}

// releaseHeld hands out the oldest runs that wait for more, until at most so many
// spans are held. A run that has gone on since stays open.
func (r *runs) releaseHeld(spans int) {
	for r.heldSpans > spans {
		key := r.held[0]
		run := r.open[key]
		r.held, r.heldSpans, run.heldSpans = r.held[1:], r.heldSpans-run.heldSpans, 0
		if lifecycle.IsFinal(run.builder.State()) {
			r.handOut(key)
		}
	}
}

func (r *runs) handOut(key record.Key) {
	if run := r.open[key]; run != nil {
		delete(r.open, key)
		delete(r.named, key)
		r.out.add(run)
	}
}

// finish hands out the runs that are left, in the order of their files.
func (r *runs) finish() {
	for _, run := range inFileOrder(r.open) {
		r.out.add(run)
	}
}

func inFileOrder(runs map[record.Key]*openRun) []*openRun {
	return slices.SortedFunc(maps.Values(runs), func(a, b *openRun) int { return cmp.Compare(a.number, b.number) })
}

// findStop returns the place of the first overrun that the proxy would act on.
// One that comes with a turn's ending stops nothing, but refuses the next turn.
func findStop(timeline record.Timeline, overruns []event.Event) *terminal.Stop {
	if len(overruns) == 0 {
		return nil
	}
	var spent event.BudgetName
	for i := range timeline.Len() {
		entry := timeline.At(i)
		if entry.Type == event.TypeRunStarted && spent != "" {
			return &terminal.Stop{Budget: spent, Entry: i}
		}
		for j := range overruns {
			switch overrun := &overruns[j]; {
			case entry.Type != event.TypeBudgetExhausted || entry.Budget != overrun.Budget.Name:
			case overrun.Closing:
				spent = overrun.Budget.Name
			default:
				return &terminal.Stop{Budget: overrun.Budget.Name, Entry: i + 1}
			}
		}
	}
	return nil
}
