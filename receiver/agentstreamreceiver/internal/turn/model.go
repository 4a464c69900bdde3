package turn

import (
	"cmp"
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/event"
)

// maxOpenModelCalls is far above the number that one stream shows at once.
const maxOpenModelCalls = 1024

// ModelTiming says what a stream shows of a model call's start.
type ModelTiming int

const (
	// TimingInferred is for a stream that shows a call only once it has output.
	// The call is taken to start when the work before it ended.
	TimingInferred ModelTiming = iota
	// TimingAnnounced is for a call that the producer says is starting now.
	TimingAnnounced
	// TimingRequest is for a model API, where the exchange itself is the call. It
	// starts with the turn, and takes its outcome from the turn's ending.
	TimingRequest
	// TimingUnknown is for a call that is reported only after the fact.
	TimingUnknown
)

// ModelSpec is what is known of a model call at its first sign.
type ModelSpec struct {
	// Provider is a value of gen_ai.provider.name, such as "anthropic".
	Provider string
	// RequestModel is the model that was asked for, and Model the one that answers.
	RequestModel, Model string
	Task                *Task
	Timing              ModelTiming
}

// ModelCall is one request to a model. A decoder sets the exported fields as it
// learns them, to strings that it owns.
type ModelCall struct {
	// Model defaults to the model that was asked for, then to the run's.
	Model string
	// Outcome is succeeded or failed. It stays empty if the call's end is not seen.
	Outcome event.Outcome
	// FinishReason is the provider's own word.
	FinishReason string
	// ErrorType is the class of a failed call's error.
	ErrorType string

	spec          ModelSpec
	number        int64
	ended         bool
	usage         event.Usage
	contextTokens event.Count
	startedAt     time.Time
	// firstOutput and lastOutput are zero until the model has streamed something.
	firstOutput, lastOutput time.Time
}

// Open reports whether m exists and has not been ended.
func (m *ModelCall) Open() bool { return m != nil && !m.ended }

// Provider returns the call's gen_ai.provider.name, which may be empty.
func (m *ModelCall) Provider() string { return m.spec.Provider }

// modelCalls are the model calls of one turn.
type modelCalls struct {
	started int64
	open    []*ModelCall
	// request is the call with TimingRequest, if there is one.
	request *ModelCall
	// provider is that of the calls and totals that name none.
	provider string
}

// DefaultProvider names the provider of the model calls and totals that have none.
func (t *Turn) DefaultProvider(name string) { t.models.provider = event.Name(name) }

// StartModelCall opens a model call. Several may be open at once. Each is
// emitted by EndModelCall or when the turn ends, so its usage may come late.
func (t *Turn) StartModelCall(spec ModelSpec) *ModelCall {
	t.Begin()
	if len(t.models.open) >= maxOpenModelCalls {
		t.EndModelCall(t.models.open[0])
	}
	t.models.started++
	m := &ModelCall{Model: spec.Model, spec: spec, number: t.models.started}
	switch spec.Timing {
	case TimingRequest:
		m.startedAt = t.startedAt
		m.spec.Provider = cmp.Or(t.settings.Provider, spec.Provider)
		t.models.request = m
	case TimingInferred:
		m.startedAt = t.idleSince
		if spec.Task != nil {
			m.startedAt = cmp.Or(spec.Task.idleSince, t.startedAt)
		}
	default:
		m.startedAt = t.tick()
	}
	t.models.open = append(t.models.open, m)
	return m
}

// ModelOutput notes that the model has just streamed text, reasoning or a part
// of a call. The first such moment gives the time to the first token, and the
// last one the call's end. It is not for a response that comes whole.
func (t *Turn) ModelOutput(m *ModelCall) {
	if !m.Open() {
		return
	}
	m.lastOutput = t.tick()
	if m.firstOutput.IsZero() {
		m.firstOutput = m.lastOutput
	}
}

// ModelResponded is ModelOutput for output that is shown only once it is whole. It
// moves the call's end, and tells nothing of its first token.
func (t *Turn) ModelResponded(m *ModelCall) {
	if m.Open() {
		m.lastOutput = t.tick()
	}
}

// EndModelCall emits a model call, after which it takes no more usage.
func (t *Turn) EndModelCall(m *ModelCall) {
	if !m.Open() {
		return
	}
	t.forgetModelCall(m)
	model := t.modelOf(m)
	t.usage.addEndedCall(model, m.usage)

	step := &event.ModelStep{
		Number: m.number, Usage: m.usage,
		Provider: event.Name(cmp.Or(m.spec.Provider, t.models.provider)), RequestModel: event.Name(m.spec.RequestModel),
		Outcome: cmp.Or(m.Outcome, event.OutcomeUnknown), FinishReason: producerWord(m.FinishReason),
	}
	if !m.firstOutput.IsZero() && m.spec.Timing != TimingUnknown && !t.settings.Untimed {
		step.FirstTokenMS = event.Known(m.firstOutput.Sub(m.startedAt).Milliseconds())
	}
	e := t.modelEvent(step, model)
	// A model API sends usage last, so a response that was not read to its end may have had some.
	e.LowerBound = m == t.models.request && m.Outcome == event.OutcomeSucceeded && !m.usage.Tokens().Known() && (t.brokeOff || t.LostFrame())
	if task := m.spec.Task; task != nil {
		e.TaskID, e.TaskName, e.WorkerID = task.ID, task.Name, task.Worker
	}
	if m.Outcome == event.OutcomeFailed {
		e.ErrorType = event.ErrorClass(cmp.Or(m.ErrorType, step.FinishReason, "model_error"))
	} else if !m.lastOutput.IsZero() {
		// Tools may have run since, and their time is not the model's.
		e.Time = m.lastOutput
	}
	if m.spec.Timing != TimingUnknown {
		t.timed(e, m.startedAt, event.Count{})
		t.workEnded(m.spec.Task, e.Time)
	}
	t.emit(e)
}

// DropModelRequest takes back the call with TimingRequest, for a stream that
// turns out to be an agent's and not a model's. Its usage stays with the turn.
func (t *Turn) DropModelRequest() {
	if m := t.models.request; m.Open() {
		t.forgetModelCall(m)
		rest := t.usage.restOf("", "")
		rest.usage = rest.usage.Plus(m.usage)
	}
}

func (t *Turn) forgetModelCall(m *ModelCall) {
	m.ended = true
	t.models.open = slices.DeleteFunc(t.models.open, func(open *ModelCall) bool { return open == m })
}

func (t *Turn) modelOf(m *ModelCall) string {
	return event.Name(cmp.Or(m.Model, m.spec.RequestModel, t.run.Labels.Model))
}

func (t *Turn) modelEvent(step *event.ModelStep, model string) *event.Event {
	e := t.next(event.TypeUsage, event.EvidenceObserved)
	e.ModelStep, e.Model, e.StartedAt, e.CloseOut = step, model, e.Time, t.closing
	return e
}

// endModelCalls emits the calls that are still open, then the usage that belongs
// to none of them.
func (t *Turn) endModelCalls() {
	for len(t.models.open) > 0 {
		t.EndModelCall(t.models.open[0])
	}
	t.emitTotals()
}

// concludeModelRequest gives the call with TimingRequest the outcome that an
// ending implies. A nil ending takes it back.
func (t *Turn) concludeModelRequest(ending *Ending) {
	m := t.models.request
	if !m.Open() {
		return
	}
	m.Outcome, m.ErrorType = "", ""
	switch {
	case ending == nil, ending.Disconnected, ending.State == event.StateInterrupted, ending.State == event.StateCancelled:
	case ending.State == event.StateFailed:
		m.Outcome, m.ErrorType = event.OutcomeFailed, ending.ErrorType
	default:
		m.Outcome = event.OutcomeSucceeded
	}
}

// workEnded notes a moment at which the turn, and the task unless it is nil, may
// have made its next model call.
func (t *Turn) workEnded(task *Task, at time.Time) {
	t.idleSince = later(t.idleSince, at)
	if task != nil {
		task.idleSince = later(task.idleSince, at)
	}
}
