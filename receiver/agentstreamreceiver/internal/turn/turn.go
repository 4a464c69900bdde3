// Package turn makes a dialect's findings into complete unified events. It holds
// the rules that are the same for every producer: unique ids, the approval
// gate, timing, and what becomes of open work when a stream stops.
//
// A Turn is not safe for concurrent use. Its methods accept a nil *Call, *Task
// or *Approval and then do nothing, so a lookup can be passed straight on.
package turn

import (
	"sync"
	"time"

	"github.com/runstitch/runstitch/internal/event"
)

// Settings are a route's choices.
type Settings struct {
	// Gated reports whether a tool may need an approval. Nil counts every tool
	// as gated.
	Gated       func(tool string) bool
	FailureWhen []FailureRule
	// ContentBytes is how much of each piece of content the events carry.
	ContentBytes int
	// Paragraphs sends a long reply in parts, for a reader who waits for it.
	Paragraphs bool
	// Provider names the model API that the route leads to, if its address tells.
	Provider string
	// Untimed is set for a saved file, which has no arrival times.
	Untimed bool
}

// Sink receives what a Turn produces.
type Sink interface {
	// Event may change e, which is valid only during the call.
	Event(e *event.Event)
	// Hint is advice for the operator, the same text each time.
	Hint(text string)
	// Ignored names a kind of event that the dialect does not know.
	Ignored(kind string)
}

// Run identifies a run and its turn.
type Run struct {
	Tenant string
	ID     string
	Trace  event.Trace
	Labels event.Labels
	Turn   int
	// Seq is the number of the newest event.
	Seq int64
}

// Turn is one exchange of a run.
type Turn struct {
	run      Run
	settings Settings
	sink     Sink

	// last is the newest time that was given out, and ticks counts them.
	last  time.Time
	ticks int64
	// producerClock is set once the times come from the producer's timestamps.
	producerClock bool
	// idleSince is when a tool, an approval or a model call last ended, or else
	// startedAt.
	startedAt, idleSince time.Time

	begun bool
	// labelsChanged makes the next event carry the run's labels.
	labelsChanged bool
	// frames counts the frames that were read, the current one included.
	frames    int
	truncated bool
	// brokeOff says that the stream had no proper close.
	brokeOff bool
	// withheldFrom numbers the first frame that the client did not get, if any.
	withheldFrom int

	ending      *Ending
	askedToStop *Ending
	frozen      bool
	// closing is set while we write the close-outs for an ending that the agent
	// did not send.
	closing bool
	over    bool

	gaps []event.Gap
	keys []string
	ids  *IDs
	// tookResults is set once the request's results were given to the turn.
	tookResults    bool
	watchesRepeats bool
	// unannounced has this turn's open calls whose hash was not emitted, and some that have ended.
	unannounced []*Call

	newestCallID string
	calls        registry[*Call]
	// finished are the newest calls that have ended.
	finished  []*Call
	tasks     registry[*Task]
	approvals registry[*Approval]
	check     *openCheck
	checks    int

	models modelCalls
	usage  usage
	reply  reply
}

// New returns a Turn that has emitted nothing yet. The time is now until the
// first call of At.
func New(run Run, settings Settings, sink Sink, now time.Time) *Turn {
	return &Turn{run: run, settings: settings, sink: sink, ids: new(IDs), last: justBefore(now), startedAt: now, idleSince: now}
}

// Run returns the run as it is known now.
func (t *Turn) Run() Run { return t.run }

// StartedAt returns when the turn began.
func (t *Turn) StartedAt() time.Time { return t.startedAt }

// Renumber adopts the numbers under which the processor took run.started. The
// run then has a turn whose ids are unknown here, so new ones name their turn.
func (t *Turn) Renumber(turn int, seq int64) {
	t.run.Turn, t.run.Seq = turn, seq
	t.ids.Rescope(turn)
}

// Resume goes on with a turn whose run.started the processor already has.
func (t *Turn) Resume(turn int, seq int64) { t.run.Turn, t.run.Seq, t.begun = turn, seq, true }

// Begin emits run.started, unless it was emitted. Any other event implies it.
func (t *Turn) Begin() {
	if !t.begun {
		t.begun, t.labelsChanged = true, true
		e := t.blank(event.TypeRunStarted, event.EvidenceObserved)
		t.startedAt, t.idleSince = e.Time, e.Time
		t.emit(e)
	}
}

// NextFrame is called before each frame. A truncated one was too large, and
// the decoder sees only its beginning.
func (t *Turn) NextFrame(truncated bool) {
	t.frames++
	t.truncated = truncated
}

// Describe adds what the stream has told about its run. The operator's agent
// name, and a conversation or user that is already known, are not replaced.
func (t *Turn) Describe(labels event.Labels) {
	if t.run.Labels.Agent != "" {
		labels.Agent = ""
	}
	if t.run.Labels.ConversationID != "" {
		labels.ConversationID = ""
	}
	if t.run.Labels.User != "" {
		labels.User = ""
	}
	for _, name := range []*string{&labels.Agent, &labels.Model, &labels.ConversationID, &labels.MessageID, &labels.User} {
		*name = event.Name(*name)
	}
	before := t.run.Labels
	t.run.Labels.Merge(labels)
	t.labelsChanged = t.labelsChanged || t.run.Labels != before
}

// Hint gives the operator advice. It is logged once, so the text must be fixed.
func (t *Turn) Hint(text string) { t.sink.Hint(text) }

// Ignore counts an event of a kind that the dialect does not know.
func (t *Turn) Ignore(kind string) { t.sink.Ignored(kind) }

// AddKey names a further id by which a later request may continue this run.
// The ids of open calls and pending approvals are keys already.
func (t *Turn) AddKey(key string) {
	if key != "" {
		t.keys = append(t.keys, key)
	}
}

// KeepsContent reports whether anyone reads content, so that a decoder can skip
// the work of extracting it.
func (t *Turn) KeepsContent() bool { return t.settings.ContentBytes > 0 }

// next returns an event to fill in. The caller must pass it to emit.
func (t *Turn) next(kind event.Type, evidence event.Evidence) *event.Event {
	t.Begin()
	if t.KeepsContent() && kind != event.TypeUsage {
		t.flushReply(kind == event.TypeToolRequested || kind == event.TypeTaskStarted)
	}
	return t.blank(kind, evidence)
}

func (t *Turn) blank(kind event.Type, evidence event.Evidence) *event.Event {
	e := blanks.Get().(*event.Event)
	e.Type, e.Evidence, e.Time = kind, evidence, t.tick()
	return e
}

// blanks are zero events. An Event takes a kilobyte, and is needed only until it is sent.
var blanks = sync.Pool{New: func() any { return new(event.Event) }}

// emit sends an event from next or blank, which must not be used afterwards.
func (t *Turn) emit(e *event.Event) {
	if !t.over {
		t.run.Seq++
		e.Seq = t.run.Seq
		t.send(e)
	}
	*e = event.Event{}
	blanks.Put(e)
}

func (t *Turn) send(e *event.Event) {
	e.Tenant, e.RunID, e.Trace, e.Turn = t.run.Tenant, t.run.ID, t.run.Trace, t.run.Turn
	// An event that names another model than the run's leaves the labels to the next.
	if e.EndsTurn() || t.labelsChanged && (e.Model == "" || e.Model == t.run.Labels.Model) {
		e.Labels, t.labelsChanged = t.run.Labels, false
	}
	e.Untimed = e.Untimed || t.settings.Untimed
	t.sink.Event(e)
}

// content returns as much of text as the events carry.
func (t *Turn) content(text string) string {
	return text[:min(len(text), t.settings.ContentBytes)]
}
