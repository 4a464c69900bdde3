package record

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/runstitch/runstitch/internal/event"
)

// Builder makes one run's record from its spans, which may come in any order
// and more than once. It keeps each task, call and approval once, in the form
// that the Record hands out.
type Builder struct {
	// MaxContentBytes, if set, bounds the content that is kept in all.
	MaxContentBytes int
	contentBytes    int
	// Unrepeated promises that spans come once and in order, which saves memory.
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

	tasks map[string]*Task
	tools []*Tool
	// toolsByID has those of which another report may come.
	toolsByID map[string]*Tool
	approvals map[string]*Approval
	notes     map[noteKey]*note
	turns     map[int]*turn
	budgets   map[event.BudgetName]event.Budget
	live      *Live
	// kinds are those of recent calls, by a hash.
	kinds [32]*ToolKind

	instrumented instrumented
}

// NewBuilder returns an empty builder for one run.
func NewBuilder(key Key) *Builder {
	return &Builder{
		key: key, spanIDs: map[uint64]struct{}{}, tasks: map[string]*Task{}, toolsByID: map[string]*Tool{},
		approvals: map[string]*Approval{}, notes: map[noteKey]*note{}, turns: map[int]*turn{},
		budgets: map[event.BudgetName]event.Budget{},
	}
}

// Add takes in one span. It does not keep s.
func (b *Builder) Add(s *Span) {
	if b.spans++; !b.Unrepeated {
		b.spanIDs[s.ID] = struct{}{}
		b.spans = len(b.spanIDs)
	}
	b.trace.offer(s.TraceID, s.Turn)
	// A task that was replayed from history is untimed in a run that is not.
	b.untimed = b.untimed || s.IsUntimed && s.Type != event.TypeTaskFinished
	if b.instrumented.takes(b, s) {
		return
	}
	if s.EndsTurn() {
		b.see(&s.Fact)
		b.addEnding(s)
	} else {
		b.addFact(&s.Fact)
	}
	for i := range s.Notes {
		b.addFact(&s.Notes[i])
	}
}

// Spans is the number of different spans that were added.
func (b *Builder) Spans() int { return b.spans }

// AddGap marks the record as missing something.
func (b *Builder) AddGap(gap event.Gap) {
	if at, found := slices.BinarySearch(b.gaps, gap); !found {
		b.gaps = slices.Insert(b.gaps, at, gap)
	}
}

// fillableGaps close when what was missing comes late, so only the newest ending's count.
var fillableGaps = []event.Gap{event.GapMissingEvents, event.GapEarlierTurn}

// see takes from a fact what it says about the run as a whole.
func (b *Builder) see(f *Fact) {
	b.firstTime = earliest(earliest(b.firstTime, TimeOf(f.Time)), earliest(TimeOf(f.StartedAt), TimeOf(f.RequestedAt)))
	b.lastTime = max(b.lastTime, TimeOf(f.Time))
	b.lastTurn = max(b.lastTurn, turnNumber(f.Turn))
	b.hints.Agent, b.hints.ConversationID = max(b.hints.Agent, f.Agent), max(b.hints.ConversationID, f.ConversationID)
	for _, gap := range f.Gaps {
		if !f.EndsTurn() || !slices.Contains(fillableGaps, gap) {
			b.AddGap(gap)
		}
	}
}

func (b *Builder) addFact(f *Fact) {
	b.see(f)
	switch f.Type {
	case event.TypeTaskStarted, event.TypeTaskFinished:
		b.addTask(f)
	case event.TypeToolRequested, event.TypeToolStarted, event.TypeToolFinished:
		b.addTool(f)
	case event.TypeApprovalRequested, event.TypeApprovalDecided:
		b.addApproval(f)
	case event.TypeCheckFinished:
		if !f.StartedAt.IsZero() {
			started := event.Event{Type: event.TypeCheckStarted, Turn: f.Turn, Seq: f.Seq, Time: f.StartedAt, CheckID: f.CheckID, TaskID: f.TaskID, Content: f.Content}
			b.addNote(&Fact{Event: started})
		}
		b.addNote(f)
	case event.TypeBudgetApproaching, event.TypeBudgetExhausted:
		if f.Budget != nil && (f.Type == event.TypeBudgetExhausted || b.budgets[f.Budget.Name].Status != event.BudgetExhausted) {
			b.budgets[f.Budget.Name] = *f.Budget
		}
		b.addNote(f)
	case event.TypeUsage, event.TypeRunStarted, event.TypeRunWaiting, event.TypeRunFinished:
		// These show in the totals and the turns.
	default:
		b.addNote(f)
	}
}

func (b *Builder) addTask(f *Fact) {
	task := &Task{
		ID: f.TaskID, Name: Text(f.TaskName), Parent: Text(f.ParentTaskID), Worker: Text(f.WorkerID),
		State: f.State, Reason: Text(f.Reason), ErrorType: Text(f.ErrorType),
		Interval: intervalOf(f), Description: keep(b, f.Text), Error: keep(b, f.Error),
	}
	weight := rankSeen
	switch {
	case f.Type == event.TypeTaskStarted:
		task.State, task.Interval, weight = event.StateRunning, Interval{StartedAt: TimeOf(f.Time)}, rankOpened
	case f.State == event.StateAwaitingInput:
		task.Interval, weight = Interval{StartedAt: task.StartedAt}, rankWaiting
	case f.IsCloseOut || f.State == event.StateInterrupted:
		weight = closedRank(f)
	}
	task.standing = standingOf(f, weight)
	if other := b.tasks[task.ID]; other != nil {
		if !task.standing.beats(other.standing) {
			task, other = other, task
		}
		task.StartedAt, task.Description = earliest(task.StartedAt, other.StartedAt), cmp.Or(task.Description, other.Description)
	}
	b.tasks[task.ID] = task
}

func (b *Builder) addTool(f *Fact) {
	kind := ToolKind{
		Name: Text(f.ToolName), Task: Text(f.TaskID), Worker: Text(f.WorkerID),
		Outcome: f.Outcome, ErrorType: Text(f.ErrorType), Bookkeeping: f.Bookkeeping, sawStart: f.SawStart,
	}
	tool := &Tool{
		ID: f.CallID, RequestedAt: TimeOf(f.RequestedAt), Interval: intervalOf(f), ArgumentsBytes: f.ArgumentsBytes, ResultBytes: f.ResultBytes,
		ToolContent: ToolContent{keep(b, f.Arguments), keep(b, f.Result), keep(b, f.Error)}.shared(),
	}
	weight := rankSeen
	switch {
	case f.Type == event.TypeToolRequested:
		kind.Outcome, tool.RequestedAt, tool.Interval, weight = event.OutcomeRunning, TimeOf(f.Time), Interval{}, rankOpened
	case f.Type == event.TypeToolStarted:
		kind.Outcome, tool.Interval, weight = event.OutcomeRunning, Interval{StartedAt: cmp.Or(tool.StartedAt, TimeOf(f.Time))}, rankOpened
		kind.sawStart = f.evidence() == event.EvidenceObserved
	case f.Outcome == event.OutcomeWaiting:
		tool.Interval, weight = Interval{StartedAt: tool.StartedAt}, rankWaiting
	case f.IsCloseOut || f.Outcome == event.OutcomeUnknown:
		weight = closedRank(f)
	}
	tool.standing, tool.ToolKind = standingOf(f, weight), b.sharedKind(kind)
	if listed := b.toolsByID[tool.ID]; listed != nil {
		*listed = b.mergeTools(*tool, *listed)
		return
	}
	if b.tools = append(b.tools, tool); !b.Unrepeated || weight != rankSeen {
		b.toolsByID[tool.ID] = tool
	}
}

func (b *Builder) mergeTools(tool, other Tool) Tool {
	if !tool.standing.beats(other.standing) {
		tool, other = other, tool
	}
	tool.RequestedAt = earliest(tool.RequestedAt, other.RequestedAt)
	tool.ToolContent = ToolContent{cmp.Or(tool.Arguments, other.Arguments), tool.Result, tool.Error}.shared()
	b.changeKind(&tool, func(k *ToolKind) { k.Name, k.Task = cmp.Or(k.Name, other.Name), cmp.Or(k.Task, other.Task) })
	return tool
}

func (b *Builder) sharedKind(kind ToolKind) *ToolKind {
	slot := &b.kinds[(xxhash.Sum64String(string(kind.Name))+uint64(len(kind.Outcome)))%uint64(len(b.kinds))]
	if *slot == nil || **slot != kind {
		*slot = new(kind)
	}
	return *slot
}

func (b *Builder) changeKind(tool *Tool, change func(*ToolKind)) {
	kind := *tool.ToolKind
	change(&kind)
	tool.ToolKind = b.sharedKind(kind)
}

func (b *Builder) addApproval(f *Fact) {
	approval := &Approval{
		ID: cmp.Or(f.ApprovalID, f.CallID), Tool: Text(f.CallID), ToolName: Text(f.ToolName), Task: Text(f.TaskID), Worker: Text(f.WorkerID),
		Decision: f.Decision, Interval: intervalOf(f), ExpiresAt: TimeOf(f.ExpiresAt),
	}
	weight := rankSeen
	switch {
	case f.Type == event.TypeApprovalRequested:
		approval.Decision, approval.Interval, weight = event.DecisionPending, Interval{StartedAt: TimeOf(f.Time)}, rankOpened
	case f.IsCloseOut || f.Decision == event.DecisionPending:
		weight = closedRank(f)
	default:
		approval.Note = keep(b, f.Text)
	}
	approval.standing = standingOf(f, weight)
	if other := b.approvals[approval.ID]; other != nil {
		if !approval.standing.beats(other.standing) {
			approval, other = other, approval
		}
		approval.StartedAt, approval.ExpiresAt = earliest(approval.StartedAt, other.StartedAt), max(approval.ExpiresAt, other.ExpiresAt)
	}
	b.approvals[approval.ID] = approval
}

// closedRank is the rank of an end that we wrote.
func closedRank(f *Fact) rank {
	if f.Reason == event.ReasonSuperseded || f.Reason == event.ReasonAbandoned {
		return rankDropped
	}
	return rankGuessed
}

func intervalOf(f *Fact) Interval {
	return Interval{StartedAt: TimeOf(f.StartedAt), EndedAt: TimeOf(f.Time), DurationMS: f.DurationMS}
}

// keep returns content, unless the builder has had all that it may hold.
func keep[S ~string](b *Builder, text S) S {
	if b.contentBytes += len(text); b.contentLeftOut() {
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
