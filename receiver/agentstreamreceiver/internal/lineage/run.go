package lineage

import (
	"container/list"
	"slices"
	"sync"
	"time"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// Bounds on what one run remembers. The oldest gives way.
const (
	maxOpenSteps = 1024
	// maxPastSteps is how far a client can go back in its history. Once a run is
	// stopped, it only goes on from the end.
	maxPastSteps     = 16
	stoppedPastSteps = 4
	maxNames         = 1024
	maxHashes        = 8
)

// run is what the Table knows of one run. The Table's lock guards it, but for out.
type run struct {
	tenant, id string
	trace      event.Trace
	labels     event.Labels
	// turn is the number of the newest turn, and active counts its exchanges that
	// have not ended. Of those, working counts the main thread's.
	turn, active, working int
	shownSeq              int64
	ids                   turn.IDs

	// owners are the credentials of the requests that it has taken.
	owners []digest
	// names find it by its client's session, sub-agents and message.
	names []digest
	// named is set if the caller gave its id.
	named bool

	// open are the steps that no request has continued, and past the others.
	open, past []*step
	// agents are the sub-agents that have not finished, by the client's id.
	agents map[string]*agent

	// ending is how its main thread last ended.
	ending ending
	// verdict is why we stopped it, and refusedAt when its client last heard so.
	// toldAt is when its main thread did, be it in answer to a request for a summary.
	verdict           *control.Verdict
	refusedAt, toldAt time.Time

	// userMessages has the hashes of the person's messages in its requests, and
	// reminders those of the texts that its client adds to results.
	userMessages, reminders []uint64
	// hadMain is set once a request was neither a side request nor a sub-agent's,
	// and hadTools once one offered tools.
	hadMain, hadTools bool
	// summarizedAt is when the model wrote what may be a summary of unfinished work.
	summarizedAt time.Time
	// legacyKeys are the keys under which format version 1 saved it.
	legacyKeys []digest

	// erasing drops the content of the exchanges that were open when its record was deleted.
	erasing bool

	// class, element and restedAt are its place among the runs with no exchange.
	class    class
	element  *list.Element
	restedAt time.Time
	// spilled is how much of it is in storage apart from its head.
	spilled spilled

	out output
}

// output is a run's one sequence of events. Its lock is taken before the Table's.
type output struct {
	sync.Mutex
	turn int
	seq  int64
	// open is set between a turn's first event and its ending.
	open bool
	// gaps are those of the open turn's exchanges that have ended.
	gaps []event.Gap
	// notices are the newest that an exchange has heard.
	notices []event.Budget
}

// agent is a sub-agent, which is a task of its parent's run.
type agent struct {
	TaskID    string    `json:"task_id"`
	StartedAt time.Time `json:"started_at"`
}

// ending is the part of a turn's last event that says how it ended.
type ending struct {
	State     event.State    `json:"state,omitzero"`
	Reason    event.Reason   `json:"reason,omitzero"`
	Word      string         `json:"word,omitzero"`
	ErrorType string         `json:"error_type,omitzero"`
	Evidence  event.Evidence `json:"evidence,omitzero"`
	CloseOut  bool           `json:"close_out,omitzero"`
}

func endingOf(e *event.Event) ending {
	return ending{e.State, e.Reason, e.ProducerEnding, e.ErrorType, e.Evidence, e.CloseOut}
}

// applyTo makes e end its turn this way.
func (end ending) applyTo(e *event.Event) {
	if end == endingOf(e) {
		return
	}
	e.Type = event.TypeRunFinished
	if end.State == event.StateAwaitingInput {
		e.Type = event.TypeRunWaiting
	}
	e.State, e.Reason, e.ProducerEnding, e.ErrorType, e.Error = end.State, end.Reason, end.Word, end.ErrorType, ""
	e.Evidence, e.CloseOut = end.Evidence, end.CloseOut
}

// stepState says how a step's exchange ended. Its values are stored.
type stepState string

const (
	// stepStreaming is a response that has said how it ends, and has not ended yet.
	stepStreaming stepState = "streaming"
	stepWaiting   stepState = "waiting"
	stepAnswered  stepState = "answered"
	// stepPaused is a response that the provider broke off, and wants sent back.
	stepPaused stepState = "paused"
	// stepUnfinished is one that reached the output limit.
	stepUnfinished stepState = "unfinished"
	stepFailed     stepState = "failed"
	stepStopped    stepState = "stopped"
	// stepWithdrawn is a request that was redirected, or turned out to be no agent's.
	stepWithdrawn stepState = "withdrawn"
)

// step is what one exchange left behind.
type step struct {
	run    *run
	scopes []digest
	// request is the position of its request. With first, that request held nothing
	// that the run had produced.
	request position
	first   bool
	// agent is empty for the main thread, and side is set for a request beside the work.
	agent string
	side  bool
	state stepState
	at    time.Time
	calls []callMark
	keys  []uint64

	// open is the work that a later exchange takes over. Lost are the calls that
	// were closed out, for which a result may still come.
	open turn.Saved
	lost []turn.Call
	// continued is set once a request has taken over. Passed is set if the main
	// thread gave an answer without doing so.
	continued, passed bool

	// ended is closed when a step is no longer stepStreaming.
	ended chan struct{}
	marks []mark
}

func (s *step) hasWork() bool {
	return len(s.open.Calls)+len(s.open.Approvals)+len(s.open.Tasks) > 0
}

func (r *run) ownedBy(owner digest) bool { return slices.Contains(r.owners, owner) }

// atWork reports whether the client has yet to answer calls of the main thread. A
// person cannot speak before that, so what comes meanwhile is the client's own. A
// client that was killed never answers, so calls that were passed over stop counting.
func (r *run) atWork(now time.Time) bool {
	return r.working > 0 || slices.ContainsFunc(r.open, func(s *step) bool {
		return s.agent == "" && s.state == stepWaiting && len(s.open.Calls) > 0 && (!s.passed || now.Sub(s.at) < passedWindow)
	})
}

// waitsFor returns why the run waits whatever its last exchange says, or "".
func (r *run) waitsFor(now time.Time) (reason event.Reason) {
	for _, s := range r.open {
		switch {
		case s.state != stepWaiting:
		case len(s.open.Approvals) > 0:
			return event.ReasonApproval
		case len(s.open.Calls) > 0 && now.Sub(s.at) < toolWindow:
			reason = event.ReasonClientTool
		}
	}
	return reason
}

// remember adds a value to a short list of the newest ones.
func remember[T comparable](values []T, value T, limit int) []T {
	if slices.Contains(values, value) {
		return values
	}
	return append(values[max(0, len(values)+1-limit):], value)
}
