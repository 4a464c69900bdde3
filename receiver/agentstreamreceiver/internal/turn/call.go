package turn

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
)

// CallSpec is what is known of a call at its first sign.
type CallSpec struct {
	// ID is the producer's. If it is empty, the call gets one of ours.
	ID   string
	Name string
	Task *Task
	// Worker defaults to the task's.
	Worker string
	// Arguments is a JSON value, or JSON text in a JSON string.
	Arguments jsontext.Value
	// Partial says that the arguments are still coming; Complete ends that.
	Partial bool
	// Commentary names a top-level argument that two otherwise identical calls
	// may differ in.
	Commentary string
	// Client says that the client runs the tool, and only once the turn has
	// ended properly.
	Client bool
	// ExplicitStart says that the producer always announces the start, so it is
	// not inferred from gated_tools or from an approval.
	ExplicitStart bool
	Bookkeeping   bool
	// After is the model call that has to end before the tool runs, if any.
	After *ModelCall
	// Approval was asked for this call before the call itself was seen.
	Approval *Approval
}

// Call is one use of a tool. A decoder may read it, and may change Client and Alias.
type Call struct {
	ID            string
	ProviderID    string
	Name          string
	TaskID        string
	Worker        string
	Client        bool
	ExplicitStart bool
	Bookkeeping   bool

	// Alias is a second id of the producer's, by which a later request may answer.
	Alias string

	RequestedAt time.Time
	// ReadyAt is when the call last had all that it needs, as far as we know.
	// It is zero while the arguments are incomplete.
	ReadyAt   time.Time
	StartedAt time.Time
	StartSeen bool

	Arguments      event.Payload
	ArgumentsBytes event.Count
	ArgumentsHash  string
	// Fingerprint is that of the arguments of a call that the client runs.
	Fingerprint uint64

	// Outcome is empty while the call is open.
	Outcome event.Outcome
	// Approval is the newest one that was asked for this call.
	Approval *Approval

	commentary string
	after      *ModelCall
	task       *Task
	// frame and step number the frame and the model call in which it was first seen.
	frame int
	step  int64
	// readyFrame numbers the frame that completed its arguments.
	readyFrame int
	// carried says that it was first seen in an earlier turn.
	carried bool
	// closedOut says that its turn ended without a result for it.
	closedOut bool
	// undecidedResult is a result that came while its approval was pending.
	undecidedResult *Result
}

// Open reports whether c exists and has no result yet.
func (c *Call) Open() bool { return c != nil && c.Outcome == "" && c.undecidedResult == nil }

// Ready reports whether c exists and its arguments are complete.
func (c *Call) Ready() bool { return c != nil && !c.ReadyAt.IsZero() }

// Held reports whether c waits for a decision.
func (c *Call) Held() bool { return c != nil && c.Approval.Pending() }

// FromEarlierTurn reports whether c exists and was first seen in an earlier turn.
func (c *Call) FromEarlierTurn() bool { return c != nil && c.carried }

// decision is that of the call's approval, or empty if it has none.
func (c *Call) decision() event.Decision {
	if c.Approval == nil {
		return ""
	}
	return cmp.Or(c.Approval.Decision, event.DecisionPending)
}

// Result is how a call ended.
type Result struct {
	// Outcome is what the protocol says. The route's failure rules can turn
	// succeeded and returned into failed.
	Outcome event.Outcome
	// Output is the result as a JSON value.
	Output     jsontext.Value
	Error      string
	ErrorType  string
	DurationMS event.Count
}

// Call returns the newest call with the producer's id, open or not, or nil.
func (t *Turn) Call(providerID string) *Call {
	providerID = event.Name(providerID)
	c, known := t.calls.newest[providerID]
	if known && c == nil {
		return &Call{ID: providerID, ProviderID: providerID, Name: unnamedTool, Outcome: event.OutcomeUnknown}
	}
	return c
}

const unnamedTool = "unknown"

// InStep reports whether c was first seen since the newest model call started, or
// if there was none, in this turn.
func (t *Turn) InStep(c *Call) bool { return c != nil && !c.carried && c.step == t.models.started }

// NewestCall returns the newest unfinished call that matches, or nil. A nil
// function matches all.
func (t *Turn) NewestCall(matches func(*Call) bool) *Call { return t.calls.last(matches) }

// OldestCall is NewestCall for the oldest.
func (t *Turn) OldestCall(matches func(*Call) bool) *Call { return t.calls.first(matches) }

// OpenCalls returns the unfinished calls, oldest first.
func (t *Turn) OpenCalls() []*Call { return t.calls.all() }

// Request announces a new call, even if its id was used before. A decoder that
// can see a call twice looks it up with Call first.
func (t *Turn) Request(spec CallSpec) *Call {
	c := &Call{
		ProviderID: event.Name(spec.ID), Name: event.Name(cmp.Or(spec.Name, unnamedTool)), Worker: event.Name(spec.Worker),
		Client: spec.Client, ExplicitStart: spec.ExplicitStart, Bookkeeping: spec.Bookkeeping,
		commentary: spec.Commentary, after: spec.After, frame: t.frames, step: t.models.started,
	}
	c.ID = t.ids.Unique(IDCall, cmp.Or(c.ProviderID, "call"))
	t.newestCallID = c.ProviderID
	c.joinTask(spec.Task)
	if a := spec.Approval; a.Pending() {
		c.Approval, a.Call, a.CallID = a, c, c.ID
	}
	if oldest := t.calls.add(c.ProviderID, c); oldest != nil {
		t.Gap(event.GapRunTooLarge)
		t.closeOut(oldest, event.OutcomeUnknown)
	}
	t.setArguments(c, spec.Arguments)
	t.noteUnannounced(c)
	e := t.callEvent(event.TypeToolRequested, event.EvidenceObserved, c)
	c.RequestedAt = e.Time
	t.emit(e)
	if !spec.Partial {
		t.Complete(c, nil)
	}
	return c
}

// Rename corrects the name of an open call, for a producer that sends it late or
// in pieces. The events that follow have the new name.
func (t *Turn) Rename(c *Call, name string) {
	if c.Open() && name != "" {
		c.Name = event.Name(name)
	}
}

// Complete says that a call's arguments are whole. Empty arguments keep those
// that were given before.
func (t *Turn) Complete(c *Call, arguments jsontext.Value) {
	if !c.Open() {
		return
	}
	t.setArguments(c, arguments)
	if c.Ready() {
		return
	}
	c.ReadyAt, c.readyFrame = t.tick(), t.frames
	if c.after != nil && !c.after.lastOutput.IsZero() {
		// Some streams show the arguments to be whole only with the result.
		c.ReadyAt = later(c.RequestedAt, c.after.lastOutput)
	}
	t.announceIfRepeated(c)
	if gated := t.settings.Gated; gated != nil && !gated(c.Name) {
		t.inferStart(c)
	}
}

// Start says that the producer announced the call as running, in the given
// task if that is not nil. A call starts once, and not while it is held.
func (t *Turn) Start(c *Call, task *Task) {
	if !c.Open() {
		return
	}
	c.joinTask(task)
	if c.Held() {
		c.ExplicitStart = false // The decision, which is on its way, starts it.
		return
	}
	t.start(c, event.EvidenceObserved, t.tick())
}

func (t *Turn) inferStart(c *Call) {
	if !c.Client && !c.ExplicitStart && !c.Held() {
		t.start(c, event.EvidenceInferred, c.ReadyAt)
	}
}

func (t *Turn) start(c *Call, evidence event.Evidence, at time.Time) {
	if !c.StartedAt.IsZero() {
		return
	}
	c.StartedAt, c.StartSeen, c.ReadyAt = at, evidence == event.EvidenceObserved, cmp.Or(c.ReadyAt, at)
	e := t.callEvent(event.TypeToolStarted, evidence, c)
	e.StartedAt = at
	t.emit(e)
}

// Finish ends a call. Its first outcome stands. The result of a held call is
// kept until the decision comes. If the turn ends first, the call either still
// waits or has at best returned.
func (t *Turn) Finish(c *Call, result Result) {
	switch {
	case !c.Open():
	case c.Held():
		result.Output = result.Output.Clone()
		c.undecidedResult = &result
	default:
		t.finish(c, &result)
	}
}

func (t *Turn) finish(c *Call, result *Result) {
	outcome := lifecycle.OutcomeOfResult(result.Outcome, c.decision())
	if outcome == event.OutcomeSucceeded || outcome == event.OutcomeReturned {
		if failed(t.settings.FailureWhen, c.Name, result.Output) {
			outcome = event.OutcomeFailed
		} else if t.truncated {
			outcome = event.OutcomeReturned // The unread part may tell of a failure.
		}
	}
	evidence := event.EvidenceObserved
	if outcome.Ran() {
		t.start(c, event.EvidenceInferred, c.earliestStart())
		if !c.StartSeen {
			c.StartedAt = later(c.StartedAt, c.earliestStart())
		}
	} else if outcome == event.OutcomeUnknown {
		evidence = event.EvidenceInferred
	}
	e := t.finishEvent(c, outcome, evidence)
	if outcome.Ran() {
		t.timed(e, c.StartedAt, result.DurationMS)
	}
	if outcome == event.OutcomeFailed {
		e.ErrorType = event.Name(cmp.Or(result.ErrorType, "tool_error"))
	}
	if len(result.Output) > 0 && !t.truncated {
		e.ResultBytes = event.Known(int64(len(result.Output)))
	}
	e.Result, e.Error = t.payload(result.Output), t.content(result.Error)
	t.workEnded(c.task, e.Time)
	t.emit(e)
}

// earliestStart is when the call could have started, for all that we saw. The
// time that its model went on writing is not the tool's.
func (c *Call) earliestStart() time.Time {
	if c.after == nil || c.after.lastOutput.IsZero() {
		return cmp.Or(c.ReadyAt, c.RequestedAt)
	}
	return later(c.ReadyAt, c.after.lastOutput)
}

// closeOut ends a call that showed no result.
func (t *Turn) closeOut(c *Call, outcome event.Outcome) {
	e := t.finishEvent(c, outcome, event.EvidenceInferred)
	e.CloseOut, c.closedOut = true, outcome != event.OutcomeWaiting
	t.emit(e)
}

func (t *Turn) finishEvent(c *Call, outcome event.Outcome, evidence event.Evidence) *event.Event {
	e := t.callEvent(event.TypeToolFinished, evidence, c)
	e.Outcome, e.ProviderCallID, e.RequestedAt, e.StartedAt = outcome, c.ProviderID, c.RequestedAt, c.StartedAt
	e.ArgumentsHash, e.ArgumentsBytes, e.StartSeen = c.ArgumentsHash, c.ArgumentsBytes, c.StartSeen
	if outcome != event.OutcomeWaiting {
		c.Outcome, c.Arguments, c.undecidedResult = outcome, "", nil
		t.calls.unlist(c)
		t.finished = append(t.finished, c)
		if len(t.finished) > wholeCalls {
			t.calls.forget(t.finished[0].ProviderID, t.finished[0])
			t.finished[0], t.finished = nil, t.finished[1:]
		}
	}
	return e
}

// CallProgress reports that a call is still at work, which shows that it started.
func (t *Turn) CallProgress(c *Call, text string) {
	if !c.Open() || c.Held() {
		return
	}
	t.start(c, event.EvidenceInferred, c.earliestStart())
	e := t.callEvent(event.TypeProgress, event.EvidenceObserved, c)
	e.Arguments, e.Text = "", t.content(text)
	t.emit(e)
}

func (t *Turn) callEvent(kind event.Type, evidence event.Evidence, c *Call) *event.Event {
	e := t.next(kind, evidence)
	e.CallID, e.ToolName, e.TaskID, e.WorkerID = c.ID, c.Name, c.TaskID, c.Worker
	e.Bookkeeping, e.Arguments = c.Bookkeeping, c.Arguments
	return e
}

func (c *Call) joinTask(task *Task) {
	if task != nil {
		c.task, c.TaskID, c.Worker = task, task.ID, cmp.Or(c.Worker, task.Worker)
	}
}

func (t *Turn) setArguments(c *Call, arguments jsontext.Value) {
	if len(arguments) == 0 || t.truncated {
		return
	}
	text := string(event.PayloadOf(arguments))
	c.ArgumentsBytes = event.Known(int64(len(text)))
	c.ArgumentsHash = hashArguments(t.run.ID, text, c.commentary)
	if c.Client {
		c.Fingerprint = Fingerprint(text)
	}
	c.Arguments = event.Payload(t.content(text))
	if len(c.Arguments) < len(text) {
		c.Arguments = event.Payload(strings.Clone(string(c.Arguments))) // It would keep the whole text in memory.
	}
}

// payload returns as much of a JSON value as the events carry.
func (t *Turn) payload(value jsontext.Value) event.Payload {
	if !t.KeepsContent() {
		return ""
	}
	// An escape takes up to six bytes for one.
	return event.Payload(t.content(string(event.PayloadOf(value[:min(len(value), 6*t.settings.ContentBytes)]))))
}

// hashArguments ignores the order and spacing of top-level members. The run id
// salts it, so that equal arguments cannot be matched across runs.
func hashArguments(runID, arguments, commentary string) string {
	hash := func(name, value string) uint64 {
		var digest xxhash.Digest
		digest.ResetWithSeed(xxhash.Sum64String(runID) + xxhash.Sum64String(name))
		_, _ = digest.WriteString(value)
		return digest.Sum64()
	}
	parsed := gjson.Parse(arguments)
	if !parsed.IsObject() {
		return strconv.FormatUint(hash("", arguments), 16)
	}
	var sum uint64
	parsed.ForEach(func(name, value gjson.Result) bool {
		if commentary == "" || name.Str != commentary {
			sum += hash(name.Str, value.Raw)
		}
		return true
	})
	return strconv.FormatUint(sum, 16)
}

// Place puts an open call that has no task yet under the one that runs it.
func (t *Turn) Place(c *Call, task *Task) {
	if c.Open() && c.TaskID == "" {
		c.joinTask(task)
	}
}

// RunningMS returns how long a call has run by now, if that is known.
// It is for a result that is reported some frames after it was seen.
func (t *Turn) RunningMS(c *Call) event.Count {
	if c == nil || c.StartedAt.IsZero() || t.settings.Untimed {
		return event.Count{}
	}
	return event.Known(t.tick().Sub(c.StartedAt).Milliseconds())
}
