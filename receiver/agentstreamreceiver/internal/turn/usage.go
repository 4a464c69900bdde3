package turn

import (
	"time"

	"github.com/runstitch/runstitch/internal/event"
)

type usage struct {
	// input and output are what this turn has reported so far.
	input, output *int64
	steps         int64
	step          *event.ModelStep
	stepStart     time.Time
	stepEnd       moment
}

// AddUsage reports tokens on top of those reported before. Usage that comes
// after Conclude is closing usage, whatever spend says.
func (t *Turn) AddUsage(spend event.Spend) {
	spend.InputTokens, spend.OutputTokens = plausible(spend.InputTokens), plausible(spend.OutputTokens)
	if step := t.usage.step; step != nil {
		step.InputTokens, step.OutputTokens = plus(step.InputTokens, spend.InputTokens), plus(step.OutputTokens, spend.OutputTokens)
	}
	t.spend(spend)
}

// TotalUsage reports this turn's totals so far, in place of those reported
// before. A nil figure keeps the earlier one.
func (t *Turn) TotalUsage(totals event.Spend) {
	totals.InputTokens, totals.OutputTokens = plausible(totals.InputTokens), plausible(totals.OutputTokens)
	// A total belongs to the open model step only if there was no other.
	if step := t.usage.step; step != nil && step.Number == 1 {
		step.InputTokens, step.OutputTokens = newer(step.InputTokens, totals.InputTokens), newer(step.OutputTokens, totals.OutputTokens)
	}
	totals.InputTokens, totals.OutputTokens = minus(totals.InputTokens, t.usage.input), minus(totals.OutputTokens, t.usage.output)
	t.spend(totals)
}

func (t *Turn) spend(spend event.Spend) {
	spend.ContextTokens = plausible(spend.ContextTokens)
	if spend.InputTokens == nil && spend.OutputTokens == nil && spend.ContextTokens == nil {
		return
	}
	t.usage.input, t.usage.output = plus(t.usage.input, spend.InputTokens), plus(t.usage.output, spend.OutputTokens)
	spend.Closing = spend.Closing || t.ending != nil
	e := t.next(event.TypeUsage, event.EvidenceObserved)
	e.Spend = spend
	t.emit(e)
}

// BeginStep opens a model call, and ends the one before. Usage that is added
// until the next BeginStep or EndStep is the step's.
func (t *Turn) BeginStep() {
	t.EndStep()
	t.Begin()
	t.usage.steps++
	t.usage.step, t.usage.stepStart, t.usage.stepEnd = &event.ModelStep{Number: t.usage.steps}, t.tick(), moment{}
}

// ModelOutput notes that the open step's model has just produced something.
// If it is ever called, the step ends at the last such moment, so that tools
// which run before the step is closed do not count as the model's time.
func (t *Turn) ModelOutput() { t.usage.stepEnd = t.mark() }

// DropStep forgets the open model call, for a stream that turns out not to
// show any.
func (t *Turn) DropStep() { t.usage.step = nil }

// EndStep ends the open model call. The turn's ending does so too.
func (t *Turn) EndStep() {
	step := t.usage.step
	if step == nil {
		return
	}
	t.usage.step = nil
	e := t.next(event.TypeUsage, event.EvidenceObserved)
	if t.usage.stepEnd != (moment{}) {
		e.Time = t.usage.stepEnd.time()
		if replied := t.reply.at.time(); replied.After(e.Time) {
			e.Time = replied
		}
	}
	e.ModelStep, e.Model, e.CloseOut = step, t.run.Labels.Model, t.closing
	t.timed(e, t.usage.stepStart, nil)
	t.emit(e)
}

// plausible drops a count that no model reports, and that could overflow a sum.
func plausible(n *int64) *int64 {
	if n != nil && (*n < 0 || *n > 1<<40) {
		return nil
	}
	return n
}

func newer(old, n *int64) *int64 {
	if n == nil {
		return old
	}
	return n
}

func plus(sum, n *int64) *int64 {
	if sum == nil || n == nil {
		return newer(sum, n)
	}
	return new(*sum + *n)
}

func minus(n, before *int64) *int64 {
	if n == nil || before == nil {
		return n
	}
	return new(*n - *before)
}
