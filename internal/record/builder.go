package record

import (
	"cmp"
	"slices"

	"github.com/runstitch/runstitch/internal/event"
)

// Builder makes one run's record from its spans, which may come in any order
// and more than once. It keeps each task, call and approval once, in the form
// that the Record hands out.
type Builder struct {
	// MaxContentBytes, if set, bounds the content that is kept in all.
	MaxContentBytes int
	contentBytes    int
	// Unrepeated promises that spans come once and in order, so that finished calls
	// need no index. That saves a fifth of the memory for a run of 150,000 calls.
	Unrepeated bool

	key       Key
	spans     int
	spanIDs   map[uint64]struct{}
	trace     traceChoice
	untimed   bool
	firstTime Time
	lastTime  Time
	lastTurn  int
	gaps      []event.Gap
	// hints are the labels that spans carry before there is an ending.
	hints event.Labels
	// longestMS is the longest duration of a task or a call.
	longestMS int64
	// firstFormat is set by a Span with FirstFormat.
	firstFormat bool

	tasks map[string]*Task
	tools []*Tool
	// toolsByID has the calls of which another report may come.
	toolsByID       map[string]*Tool
	modelCalls      []*ModelCall
	modelCallsByKey map[modelCallKey]*ModelCall
	approvals       map[string]*Approval
	notes           map[noteKey]*note
	turns           map[int]*turn
	// endedTurns has the numbers of the turns that have an ending, in order.
	endedTurns []int
	budgets    map[event.BudgetName]event.Budget
	live       *Live

	instrumented instrumented
	sums         sums
}

// NewBuilder returns an empty builder for one run.
func NewBuilder(key Key) *Builder {
	return &Builder{
		key: key, spanIDs: map[uint64]struct{}{}, tasks: map[string]*Task{}, toolsByID: map[string]*Tool{},
		modelCallsByKey: map[modelCallKey]*ModelCall{}, approvals: map[string]*Approval{}, notes: map[noteKey]*note{},
		turns: map[int]*turn{}, budgets: map[event.BudgetName]event.Budget{},
	}
}

// Add takes in one span. It does not keep s.
func (b *Builder) Add(s *Span) {
	if b.Unrepeated {
		b.spans++
	} else {
		b.spanIDs[s.ID] = struct{}{}
		b.spans = len(b.spanIDs)
	}
	if s.Foreign && !s.EndsTurn() {
		// It may be of a later trace that resumed the run. The ending is of the first.
		b.trace.offer(s.TraceID, maxTurn)
	} else {
		b.trace.offer(s.TraceID, s.Turn)
	}
	// A task that was replayed from history is untimed in a run that is not.
	b.untimed = b.untimed || s.Untimed && s.Type != event.TypeTaskFinished
	b.firstFormat = b.firstFormat || s.FirstFormat
	if b.instrumented.takes(b, s) {
		return
	}
	if s.EndsTurn() {
		b.observe(&s.Event)
		b.addEnding(s)
	} else {
		b.addEvent(&s.Event, s.ID)
	}
	for i := range s.Notes {
		b.addEvent(&s.Notes[i], 0)
	}
}

// Spans is the number of different spans that were added.
func (b *Builder) Spans() int { return b.spans }

// Size is a rough count of the bytes that the builder holds.
func (b *Builder) Size() int {
	const builderBytes, itemBytes = 1500, 500
	content := b.contentBytes
	if b.contentLeftOut() {
		content = b.MaxContentBytes
	}
	return builderBytes + (b.spans+len(b.notes))*itemBytes + content
}

// AddGap marks the record as missing something.
func (b *Builder) AddGap(gap event.Gap) { b.gaps = withGap(b.gaps, gap) }

// Extensible reports whether more spans may be added after Head. That does not hold
// once a turn in flight was added, nor for an instrumented agent's run, whose
// spans Head amends for good.
func (b *Builder) Extensible() bool { return b.live == nil && b.instrumented.empty() }

// withGap adds to a sorted list of gaps. It never changes the list that it is given.
func withGap(gaps []event.Gap, gap event.Gap) []event.Gap {
	at, found := slices.BinarySearch(gaps, gap)
	if found {
		return gaps
	}
	return slices.Insert(slices.Clip(gaps), at, gap)
}

// fillableGaps go away when the missing spans arrive late, so they are taken only
// from the newest ending.
var fillableGaps = []event.Gap{event.GapMissingEvents, event.GapEarlierTurn}

// observe takes from an event what it says about the run as a whole.
func (b *Builder) observe(e *event.Event) {
	b.firstTime = earliest(earliest(b.firstTime, TimeOf(e.Time)), earliest(TimeOf(e.StartedAt), TimeOf(e.RequestedAt)))
	b.lastTime = max(b.lastTime, TimeOf(e.Time))
	b.lastTurn = max(b.lastTurn, turnNumber(e.Turn))
	// Of two values the greater is taken, so that the order of arrival cannot matter.
	b.hints.Agent, b.hints.ConversationID = max(b.hints.Agent, e.Agent), max(b.hints.ConversationID, e.ConversationID)
	b.hints.User, b.hints.Tags = max(b.hints.User, e.User), max(b.hints.Tags, e.Tags)
	for _, gap := range e.Gaps {
		if !e.EndsTurn() || !slices.Contains(fillableGaps, gap) {
			b.AddGap(gap)
		}
	}
}

// addEvent takes in any event but an ending. Its span id is 0 if it has no span of its own.
func (b *Builder) addEvent(e *event.Event, span uint64) {
	b.observe(e)
	switch e.Type {
	case event.TypeTaskStarted, event.TypeTaskFinished:
		b.addTask(e)
	case event.TypeToolRequested, event.TypeToolStarted, event.TypeToolFinished:
		b.addTool(e)
	case event.TypeApprovalRequested, event.TypeApprovalDecided:
		b.addApproval(e)
	case event.TypeUsage:
		b.addModelCall(e, span)
	case event.TypeCheckFinished:
		if !e.StartedAt.IsZero() {
			b.addNote(&event.Event{
				Type: event.TypeCheckStarted, Turn: e.Turn, Seq: e.Seq, Time: e.StartedAt, CheckID: e.CheckID, TaskID: e.TaskID, Content: e.Content,
			})
		}
		b.addNote(e)
	case event.TypeBudgetApproaching, event.TypeBudgetExhausted:
		if e.Budget != nil && (e.Type == event.TypeBudgetExhausted || b.budgets[e.Budget.Name].Status != event.BudgetExhausted) {
			b.budgets[e.Budget.Name] = *e.Budget
		}
		b.addNote(e)
	case event.TypeRunStarted, event.TypeRunWaiting, event.TypeRunFinished:
		// These show in the turns.
	default:
		b.addNote(e)
	}
}

// Record returns the record. The builder must not be used afterwards.
func (b *Builder) Record(patience Patience) *Record {
	head := b.Head(patience)
	r := &Record{Row: head.Row, Order: head.Order}
	if b.contentLeftOut() {
		r.Warnings = append(slices.Clip(r.Warnings), "This run has more content than is shown; the rest of its calls are listed without theirs.")
	}
	if shown := b.shownEnding(patience); shown != nil && shown.position.turn() == b.lastTurn {
		r.Error = shown.errorText
	}
	b.closeTurns(r, patience)
	b.listWork(r)
	r.ModelCalls = b.listModelCalls()
	r.Timeline = b.timeline(r)
	if b.untimed {
		r.forgetTimes()
	}
	*b = Builder{}
	return r
}

// forgetTimes drops the times of a saved file, which only gave the order.
func (r *Record) forgetTimes() {
	r.Timeline.untimed = true
	for _, task := range r.Tasks {
		task.StartedAt, task.EndedAt = 0, 0
	}
	for _, tool := range r.Tools {
		tool.RequestedAt, tool.StartedAt, tool.EndedAt = 0, 0, 0
	}
	for _, call := range r.ModelCalls {
		call.StartedAt, call.EndedAt = 0, 0
	}
	for _, approval := range r.Approvals {
		approval.StartedAt, approval.EndedAt = 0, 0
	}
}

// keep returns content, unless the builder has had all that it may hold.
func keep[S ~string](b *Builder, text S) S {
	b.contentBytes += len(text)
	if b.contentLeftOut() {
		return ""
	}
	return text
}

func (b *Builder) contentLeftOut() bool {
	return b.MaxContentBytes > 0 && b.contentBytes > b.MaxContentBytes
}

// traceChoice is the trace of the earliest turn. Turns differ only when a
// collector took up a run without knowing its past.
type traceChoice struct {
	id   [16]byte
	turn int
}

func (t *traceChoice) offer(id [16]byte, turn int) {
	if id != [16]byte{} && (t.id == [16]byte{} || cmp.Or(cmp.Compare(turn, t.turn), slices.Compare(id[:], t.id[:])) < 0) {
		t.id, t.turn = id, turn
	}
}
