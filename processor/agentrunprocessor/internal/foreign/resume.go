package foreign

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/registry"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// A run that waits usually goes on in another trace. A trace that may be waiting
// offers keys: hashes of its last calls and of its conversation. A later trace whose
// first step has one of them is moved into the earlier one, where its spans are
// counted with the run's others. Its outermost agent is then a further part of that
// run, and the last part says how the run ended.

// resumeIndex finds the traces that may be waiting.
type resumeIndex struct {
	offers map[uint64]offer
	keysOf map[*entry][]uint64
}

// offer is the span that a key stands for. Whether its run waits is checked on use.
type offer struct {
	entry *entry
	span  spanID
}

func (x *resumeIndex) remove(e *entry) {
	for _, key := range x.keysOf[e] {
		if x.offers[key].entry == e {
			delete(x.offers, key)
		}
	}
	delete(x.keysOf, e)
}

// update lists a trace's keys again, if spans have come that may change them.
func (x *resumeIndex) update(t *trace) {
	if !t.offersStale {
		return
	}
	t.offersStale = false
	x.remove(t.entry)
	t.eachOffer(func(key uint64, n *nodeRow) {
		const maxKeys = 128
		if key != 0 && len(x.keysOf[t.entry]) < maxKeys {
			x.offers[key], x.keysOf[t.entry] = offer{t.entry, n.Key}, append(x.keysOf[t.entry], key)
		}
	})
}

// eachOffer visits the newest spans first.
func (t *trace) eachOffer(visit func(key uint64, n *nodeRow)) {
	visitCalls := func(n *nodeRow) {
		for _, call := range n.Value.RequestedCalls {
			visit(t.callIDKey(call), n)
		}
	}
	if t.newestModel != nil {
		visitCalls(t.newestModel)
	}
	for _, n := range slices.Backward(t.waited) {
		visit(t.conversationKey(&n.Value), n)
		if n.Value.Kind == vocabulary.KindTool {
			visit(cmp.Or(t.callIDKey(vocabulary.CallKey(n.Value.ID)), t.sameCallKey(&n.Value)), n)
		} else {
			visitCalls(n)
		}
	}
}

// resumeKey hashes a number and some texts, within the trace's tenant and service.
func (t *trace) resumeKey(number uint64, texts ...string) uint64 {
	var digest xxhash.Digest
	digest.Reset()
	_, _ = digest.Write(binary.BigEndian.AppendUint64(make([]byte, 0, 8), number))
	for _, text := range append(texts, t.entry.Key.Tenant, t.service) {
		_, _ = digest.WriteString(text)
		_, _ = digest.WriteString("\x00")
	}
	return digest.Sum64()
}

func (t *trace) callIDKey(call uint64) uint64 {
	if call == 0 {
		return 0
	}
	return t.resumeKey(call)
}

// sameCallKey is for a call that has no id to go by.
func (t *trace) sameCallKey(tool *node) uint64 {
	if tool.Arguments == 0 {
		return 0
	}
	return t.resumeKey(tool.Arguments, tool.Name, tool.Conversation, tool.User)
}

func (t *trace) conversationKey(v *node) uint64 {
	if v.Conversation == "" {
		return 0
	}
	return t.resumeKey(0, v.Conversation)
}

// Link joins the traces of learned spans to the runs that they resume. It comes
// between Learn and Annotate.
func (g *Engine) Link(arrivals []Arrival, reader *vocabulary.Reader) {
	for _, e := range g.Touched() {
		g.resumable.update(g.Read(e))
	}
	if len(g.resumable.offers) == 0 {
		return
	}
	for i := range arrivals {
		if a := &arrivals[i]; a.node != nil && !a.repeat {
			a.followMove()
			for _, key := range a.claims(reader) {
				if found, ok := g.resumable.offers[key]; ok && a.trace.resume(a.node, found) {
					break
				}
			}
		}
	}
	for i := range arrivals {
		arrivals[i].followMove()
		arrivals[i].readRefusals(reader)
	}
}

// readRefusals reads a model's prompt only in a trace in which something has waited.
func (a *Arrival) readRefusals(reader *vocabulary.Reader) {
	if a.node != nil && !a.repeat && a.node.Value.Kind == vocabulary.KindModel && len(a.trace.waited) > 0 {
		a.trace.nodes.Change(a.node).RefusedCalls = reader.RefusedCalls(a.Scope.Scope().Name(), a.Span)
	}
}

// followMove finds the span again if its trace was moved during this call.
func (a *Arrival) followMove() {
	if moved, _ := a.trace.current(); moved != a.trace {
		a.trace, a.node = moved, moved.nodes.Find(a.Span.SpanID())
	}
}

// current touches and returns the trace that holds this one's spans. If that is
// another, it also returns the root of the run that they resume.
func (t *trace) current() (holder *trace, resumes spanID) {
	for t.movedTo != ([16]byte{}) {
		e := t.engine.Find(registry.Key{Tenant: t.entry.Key.Tenant, TraceID: t.movedTo})
		if e == nil {
			t.movedTo, t.resumes, resumes = [16]byte{}, spanID{}, spanID{} // That trace has been forgotten.
			break
		}
		e.Heard = t.engine.Now()
		t, resumes = t.engine.Touch(e), t.resumes
	}
	return t, resumes
}

// claims returns the keys by which a span may show that it resumes a run.
func (a *Arrival) claims(reader *vocabulary.Reader) (keys []uint64) {
	t, v := a.trace, &a.node.Value
	switch {
	case v.resumes != spanID{}: // It has been moved already.
	case v.Resumed && v.Kind != vocabulary.KindTool && v.Kind != vocabulary.KindModel:
		keys = append(keys, t.conversationKey(v))
	case t.oldestModel != nil && t.oldestModel.Value.start < v.start:
		// A run that has called its model is past the point where it went on.
	case v.Kind == vocabulary.KindTool:
		keys = append(keys, t.callIDKey(vocabulary.CallKey(v.ID)))
		// Another person's run may well make the same call. It would have a parent.
		if v.Conversation != "" || v.parent == (spanID{}) {
			keys = append(keys, t.sameCallKey(v))
		}
	case v.Kind == vocabulary.KindModel:
		for _, call := range slices.Backward(reader.HistoryCalls(a.Scope.Scope().Name(), a.Span)) {
			keys = append(keys, t.callIDKey(call))
		}
	}
	return keys
}

// resume makes n's run go on from the one that made an offer, if that still waits.
func (t *trace) resume(n *nodeRow, found offer) bool {
	sameTrace := found.entry == t.entry
	if sameTrace && (!n.Value.Resumed || n.Value.Kind != vocabulary.KindAgent) {
		return false
	}
	if !sameTrace && (len(t.runs) > 1 || slices.ContainsFunc(t.runs, (*run).isJoined)) {
		return false
	}
	earlier := t.engine.Touch(found.entry)
	r := earlier.waitingRun(earlier.nodes.Find(found.span))
	if r == nil || n.Value.start <= r.start || differ(r.Labels.ConversationID, n.Value.Conversation) || differ(r.Labels.User, n.Value.User) {
		return false
	}
	if !sameTrace {
		return t.moveInto(earlier, r)
	}
	if t.rootOf(n) == n && !t.isUnder(t.nodes.Find(r.root), n) {
		t.nodes.Change(n).parent = r.root
		t.resetTree()
		t.assembledNodes = 0
	}
	return true
}

func differ(a, b string) bool { return a != b && a != "" && b != "" }

// waitingRun returns the run of a node, if a later trace may resume it.
func (t *trace) waitingRun(n *nodeRow) *run {
	if t.assembledNodes != t.nodes.Len() {
		t.assemble()
	}
	t.updateTree()
	root := t.rootOf(n)
	if root == nil || root.Value.rootOf == 0 {
		return nil
	}
	r := t.runNumbered(root.Value.rootOf)
	mayGoOn := r.ending.State == event.StateAwaitingInput || r.ending.callsNotRun || r.resuming
	if !mayGoOn || r.merged || r.isJoined() || r.root != root.Key {
		return nil
	}
	return r
}

// moveInto makes all of t's spans part of r, a run of an earlier trace. Those that
// have gone out under another run's id are restated by r's next ending.
func (t *trace) moveInto(earlier *trace, r *run) bool {
	if earlier.nodes.Len()+t.nodes.Len() > t.engine.settings.Limits.MaxItems ||
		slices.ContainsFunc(t.nodes.Rows(), func(n *nodeRow) bool { return earlier.nodes.Find(n.Key) != nil }) {
		return false
	}
	for _, own := range t.runs {
		t.merge(own, r.RunID)
	}
	for _, n := range t.nodes.Rows() {
		v := &n.Value
		moved := earlier.nodes.Add(n.Key)
		moved.Value = node{
			Reading: v.Reading, parent: v.parent, start: v.start, end: v.end, remoteParent: v.remoteParent,
			taken: v.taken, inMetrics: v.inMetrics, resumes: r.root,
		}
		earlier.index(moved)
	}
	earlier.held = append(earlier.held, t.held...)
	earlier.expired, earlier.expiredReason, earlier.estimated = false, "", false
	earlier.entry.Heard = t.engine.Now()
	earlier.settleSoon()

	// The emptied tables know which of their saved pages must go.
	t.nodes.Clear()
	t.traits.Clear()
	t.callers.Clear()
	*t = trace{engine: t.engine, entry: t.entry, nodes: t.nodes, traits: t.traits, callers: t.callers, movedTo: earlier.entry.Key.TraceID, resumes: r.root}
	t.engine.resumable.remove(t.entry)
	t.engine.resumable.update(earlier)
	return true
}

// startsPart reports whether a node, whose owner is known, is the root of a part of
// its run that came after a wait.
func startsPart(n *nodeRow) bool {
	v, owner := &n.Value, n.Value.owner
	if v.resumes != (spanID{}) && (owner == nil || owner.Key == v.resumes) {
		// Where the outermost span stood for the run, it does so again.
		standsIn := owner == nil && !v.isStep() && v.parent == spanID{}
		return v.Kind == vocabulary.KindAgent || standsIn
	}
	// Mastra puts the later part under the earlier one, in the same trace.
	return v.Resumed && v.Kind == vocabulary.KindAgent && owner != nil &&
		(owner.Value.root == owner || owner.Value.part == owner) && v.start.Add(endedTogether) >= owner.Value.end
}

// findParts lists the roots of a run's parts, and sees whether a further one has begun.
func (r *run) findParts(root *nodeRow) {
	r.parts, r.resuming = r.parts[:0], false
	if root == nil {
		return
	}
	r.parts = append(r.parts, root)
	seen := map[*nodeRow]bool{}
	for _, n := range r.members {
		if part := n.Value.part; part != nil && !seen[part] {
			seen[part], r.parts = true, append(r.parts, part)
		}
	}
	slices.SortFunc(r.parts[1:], byStart)
	last := &r.lastPart().Value
	r.resuming = slices.ContainsFunc(r.members, func(n *nodeRow) bool {
		v := &n.Value
		if v.resumes != (spanID{}) {
			return v.part == nil && v.start > last.start
		}
		return v.Resumed && last.State == event.StateAwaitingInput && v.start >= last.end
	})
}

// lastPart is the root of the run's newest part. The run must have a root.
func (r *run) lastPart() *nodeRow { return r.parts[len(r.parts)-1] }
