package replay

import (
	"cmp"
	"maps"
	"slices"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

// maxContentBytes bounds what one run's record quotes, and so its memory.
const maxContentBytes = 4 << 20

// Run is a record, and what its budgets would have done to a live run.
type Run struct {
	*record.Record
	// StopAt is the budget at which the proxy would have stopped the run.
	StopAt *event.Budget
}

// runs builds records, and forgets each one once it is handed out.
type runs struct {
	use  func(Run) error
	open map[record.Key]*openRun
	seen int
}

type openRun struct {
	builder *record.Builder
	place   int
	stopAt  *event.Budget
}

func newRuns(use func(Run) error) *runs {
	return &runs{use: use, open: map[record.Key]*openRun{}}
}

func (r *runs) add(traces ptrace.Traces) error {
	for key, span := range record.Spans(traces, content.PolicyRedacted) {
		run := r.open[key]
		if run == nil {
			r.seen++
			run = &openRun{builder: record.NewBuilder(key), place: r.seen}
			run.builder.MaxContentBytes = maxContentBytes
			r.open[key] = run
		}
		run.builder.Add(span)
		// Usage that comes with a turn's ending exhausts a budget, but stops nothing.
		if span.Type == event.TypeBudgetExhausted && !span.Closing && run.stopAt == nil {
			run.stopAt = span.Budget
		}
		if run.builder.Complete() {
			delete(r.open, key)
			if err := r.handOut(run); err != nil {
				return err
			}
		}
	}
	return nil
}

// finish hands out the runs that have no ending, in the order of their files.
func (r *runs) finish() error {
	for _, run := range slices.SortedFunc(maps.Values(r.open), func(a, b *openRun) int { return cmp.Compare(a.place, b.place) }) {
		if err := r.handOut(run); err != nil {
			return err
		}
	}
	return nil
}

func (r *runs) handOut(run *openRun) error {
	return r.use(Run{Record: run.builder.Record(record.AwaitEnding), StopAt: run.stopAt})
}
