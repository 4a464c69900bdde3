package lineage

import (
	"cmp"
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// Decision is what becomes of a request. It has an Exchange, a Refusal or neither.
//
// With neither, the request would change a run that is not known to be its
// caller's. The source passes it on, and calls Join again if the agent accepts it.
type Decision struct {
	// Run is the run and the turn that the request is part of, or would be.
	Run turn.Run
	// Exchange must be started and then ended by its turn's last event.
	Exchange *Exchange
	// Continues is set unless the request begins the run.
	Continues bool
	// Refusal is the verdict that stopped the request's run.
	Refusal *control.Verdict
	// Late is set if the request brings results for a run that it does not continue.
	Late *LateResults
}

// streamingPatience bounds the wait for a response that its client has acted on
// before its last bytes. That is a race between two connections, so it is real time.
const streamingPatience = time.Second

// Join finds or begins the request's run.
func (t *Table) Join(request *Request) Decision {
	c := newClues(request, *t.clients.Load())
	t.mu.Lock()
	defer t.mu.Unlock()
	m := t.matchDeeply(c)
	if s := m.step; s != nil && s.state == stepStreaming && m.run != nil {
		t.mu.Unlock()
		select {
		case <-s.ended:
		case <-time.After(streamingPatience):
		}
		t.mu.Lock()
		m = t.matchDeeply(c)
	}

	if r := m.run; r != nil && r.verdict != nil && !r.verdict.RenewsAt.IsZero() && !c.Time.Before(r.verdict.RenewsAt) {
		r.verdict = nil // Its quota has renewed, so the processor decides again.
	}
	decision := Decision{Run: c.prospect(m.run), Continues: m.run != nil}
	switch {
	case m.run != nil && m.run.verdict != nil:
		decision.Refusal = m.run.verdict
		if m.run.ownedBy(c.owner) {
			decision.Late = t.lateResults(c, &m)
			t.noteRefusal(c, &m)
		} else {
			decision.Run.ID = c.RunID // A stranger is not told the id.
		}
	case c.Accepted || c.mayChange(&m):
		if m.run == nil {
			decision.Late = t.lateResults(c, &m)
		}
		decision.Exchange = t.begin(c, &m, decision.Run)
	}
	return decision
}

// Peek returns the run that the request continues, if any, and changes nothing.
func (t *Table) Peek(request *Request) (run turn.Run, continues bool) {
	c := newClues(request, *t.clients.Load())
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.matchDeeply(c).run
	return c.prospect(r), r != nil
}

// matchDeeply looks at the end of the history, which is enough for most requests,
// and only then further back. It lets go of the lock to read those rounds.
func (t *Table) matchDeeply(c *clues) match {
	t.expire(c.Time)
	m := t.match(c)
	if m.step != nil || c.history == nil || len(t.index)+len(t.legacy) == 0 {
		return m
	}
	t.mu.Unlock()
	c.readRounds(dialect.MaxRounds)
	t.mu.Lock()
	return t.match(c)
}

// mayChange reports whether the request may act before the agent has accepted it.
func (c *clues) mayChange(m *match) bool {
	if r := cmp.Or(m.run, m.previous); r != nil {
		return r.ownedBy(c.owner) || m.provesOwner
	}
	return !isOurRunID(c.RunID) // If it is, its run is over, and we have forgotten whose it was.
}

// prospect describes the turn that the request would be part of. The run may be nil.
func (c *clues) prospect(r *run) turn.Run {
	if r == nil {
		run := turn.Run{Tenant: c.Tenant, ID: cmp.Or(c.RunID, c.NewRunID), Trace: c.Trace, Labels: c.Defaults, Turn: 1}
		if run.ID == "" {
			run.ID = NewRunID()
		}
		if run.Trace.ID == ([16]byte{}) {
			run.Trace.ID = ids.Trace(run.Tenant, run.ID)
		}
		run.Labels.Merge(c.Labels)
		run.Labels.ConversationID = c.conversation
		run.Labels.Continuable = c.RunID != "" || c.session.id != ""
		return run
	}
	run := turn.Run{Tenant: r.tenant, ID: r.id, Trace: r.trace, Labels: r.labels, Turn: r.turn}
	if r.active == 0 {
		run.Turn++
	}
	if !r.ownedBy(c.owner) {
		run.Labels.User, run.Labels.Credential = "", "" // Another caller spends its own allowances.
	}
	run.Labels.Merge(c.Labels)
	run.Labels.ConversationID = cmp.Or(r.labels.ConversationID, c.conversation)
	run.Labels.Continuable = r.labels.Continuable || c.RunID != ""
	return run
}

// noteRefusal extends the time in which a known client's requests are its own. A
// side request does not, since it may come just before the person's next message.
func (t *Table) noteRefusal(c *clues, m *match) {
	if !c.isSideRequest(m.run) {
		m.run.refusedAt = c.Time
	}
	if c.session.agent == "" && (c.aside || !c.isSideRequest(m.run)) {
		m.run.toldAt = c.Time
	}
}

// begin adds an exchange to the matched run, or to a new one.
func (t *Table) begin(c *clues, m *match, prospect turn.Run) *Exchange {
	r := m.run
	x := &Exchange{table: t, identity: prospect, accepted: c.Accepted, startedAt: c.Time, dialect: c.Dialect, side: c.isSideRequest(r)}
	x.step = &step{scopes: []digest{c.scope}, request: c.self, agent: c.session.agent, first: true}
	if c.history == nil && c.conversation != "" {
		// The request that answers an agent may name only what it answers.
		x.step.scopes = append(x.step.scopes, scopeOf(c.Tenant, c.Defaults.Route, "", c.Credential))
	}
	if r == nil {
		r = &run{tenant: prospect.Tenant, id: prospect.ID, trace: prospect.Trace, labels: prospect.Labels}
		if same := t.runs[r.key()]; same != nil && same.active == 0 {
			t.forget(same) // A file is read again.
		}
		t.runs[r.key()] = r
		x.summarizes = c.aside
	} else {
		x.continues = true
		x.summarizes = c.maySummarize(m, x.side)
		t.takeOver(c, m, x)
		t.dropLegacyKeys(r)
	}
	x.run, x.step.run, x.shownSeq = r, r, r.shownSeq
	x.request, x.history, x.inConversation = c.Sent, c.history, c.conversation != ""
	t.wake(r)
	r.turn, r.named, r.labels.Continuable = prospect.Turn, r.named || c.RunID != "", prospect.Labels.Continuable
	r.active++
	r.owners = remember(r.owners, c.owner, maxHashes)
	r.hadTools = r.hadTools || c.Opening.OffersTools
	if x.isMain() {
		r.working++
		r.hadMain, r.summarizedAt = true, time.Time{}
	}
	if message := c.lastUserMessageHash(); message != 0 && c.session.agent == "" {
		r.userMessages = remember(r.userMessages, message, maxHashes)
	}
	t.enterSession(c, m, x)
	return x
}

// maySummarize reports whether the request may ask for a summary of unfinished work,
// after which the client goes on with another history.
func (c *clues) maySummarize(m *match, side bool) bool {
	if c.session.agent != "" || !m.run.atWork(c.Time) {
		return false
	}
	return c.aside || !c.isFresh() && (side || c.spokeSince(0, m.run))
}

// enterSession lets the client's later requests find the run.
func (t *Table) enterSession(c *clues, m *match, x *Exchange) {
	if c.session.id == "" {
		return
	}
	r := x.run
	// A summary may come first for a message that turns out to begin another run.
	if c.session.message != "" && (!x.side || m.run == nil) {
		t.addName(r, c.name("message", c.session.message))
	}
	if session := c.name("session", c.session.id); m.run == nil || t.names[session] == nil {
		t.addName(r, session)
	}
	if previous := m.previous; previous != nil && previous.isOver() && !previous.named {
		t.forget(previous)
	}
	if c.session.agent == "" {
		return
	}
	// To its own sub-agents, a sub-agent may be a session.
	t.addName(r, c.name("session", c.session.agent))
	x.agent = r.agents[c.session.agent]
	if x.agent == nil {
		x.agent, x.startsAgent = &agent{TaskID: r.ids.Unique(turn.IDTask, c.session.agent), StartedAt: c.Time}, true
		if r.agents == nil || len(r.agents) >= maxNames {
			r.agents = map[string]*agent{}
		}
		r.agents[c.session.agent] = x.agent
	}
}

// takeOver gives an exchange the open work of the steps that it continues.
func (t *Table) takeOver(c *clues, m *match, x *Exchange) {
	r := m.run
	x.step.first = m.step == nil && (m.repeats == nil || m.repeats.first)
	x.retries = m.repeats != nil && m.repeats.state == stepFailed
	var steps []*step
	switch {
	case c.history == nil, c.Saved && m.step == nil && c.RunID != "":
		// An agent runs its own tools, and any request of the run may settle them. So
		// may a file that is tied to its run only by its name.
		steps = slices.DeleteFunc(slices.Clone(r.open), func(s *step) bool { return s.request.Length > 0 && !c.Saved })
	case m.repeats != nil:
		steps = []*step{m.repeats}
	case m.step == nil && !r.summarizedAt.IsZero() && x.isMain() && (c.RunID == "" || c.session.id != ""):
		// The results of the calls that were out have gone into the summary.
		steps = slices.DeleteFunc(slices.Clone(r.open), func(s *step) bool { return s.agent != "" || !slices.Contains(s.scopes, c.scope) })
	case m.step != nil:
		steps = []*step{m.step}
		x.lost = m.step.lost
		x.retries = m.step.state == stepFailed && !m.step.continued
	}
	if s := m.step; s != nil && len(c.rounds) > 0 && !s.continued && s.waits() && c.rounds[m.age].answers {
		for _, round := range c.rounds[:m.age+1] {
			c.learnReminders(r, round.texts)
		}
		if !slices.Contains(steps, s) {
			steps = append(steps, s)
		}
	}
	for _, s := range steps {
		if s.continued || s.state == stepStreaming {
			continue
		}
		x.open.Calls = append(x.open.Calls, s.open.Calls...)
		x.open.Tasks = append(x.open.Tasks, s.open.Tasks...)
		x.open.Approvals = append(x.open.Approvals, s.open.Approvals...)
		t.continueStep(s)
	}
}

// learnReminders notes the texts that came with results. A profile has those of a
// client with a session, whose person may also write while it works.
func (c *clues) learnReminders(r *run, texts []textClue) {
	if c.session.id != "" {
		return
	}
	for _, text := range texts {
		r.reminders = remember(r.reminders, text.withoutDigits, maxHashes)
	}
}
