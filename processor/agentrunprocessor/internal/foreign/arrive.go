package foreign

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/registry"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/stats"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// Arrival is another producer's span.
type Arrival struct {
	Resource ptrace.ResourceSpans
	Scope    ptrace.ScopeSpans
	Span     ptrace.Span
	Reading  vocabulary.Reading

	trace *trace
	// node is nil if the trace had no room for the span.
	node   *nodeRow
	repeat bool
}

// missingSpan stands for the parent of a span that would close a cycle.
var missingSpan = spanID([]byte("no span."))

// maxHolding bounds the traces that hold a span. Past it, the oldest go on early.
const maxHolding = 1024

// Learn adds a span to its trace. Spans that came together are all learned
// before Link and before any is passed to Annotate, since they may be each other's parents.
func (g *Engine) Learn(tenant string, a *Arrival) {
	key := registry.Key{Tenant: tenant, TraceID: a.Span.TraceID()}
	e := g.Find(key)
	if e == nil {
		e = g.Create(key)
	}
	e.Heard = g.Now()
	t, resumes := g.Touch(e).current()
	a.trace, a.node = t, t.nodes.Find(a.Span.SpanID())
	a.repeat = a.node != nil
	if !a.repeat {
		a.node = t.addNode(a, resumes)
	}
}

func (t *trace) addNode(a *Arrival, resumes spanID) *nodeRow {
	start, end := instant.Of(a.Span.StartTimestamp().AsTime()), instant.Of(a.Span.EndTimestamp().AsTime())
	if start <= 0 || start > end {
		start = end
	}
	if !t.hasRoom(a.Reading.Kind, start, end) {
		t.engine.stats.Drop(stats.CauseRunTooLarge)
		return nil
	}
	if t.origin == "" || a.Reading.Kind == vocabulary.KindAgent {
		t.origin, t.service = t.engine.origins.service(a.Resource)
		t.offersStale = true
	}
	const parentIsRemote = 0x300
	n := t.nodes.Add(a.Span.SpanID())
	v := &n.Value
	v.Reading, v.parent, v.remoteParent = a.Reading, a.Span.ParentSpanID(), a.Span.Flags()&parentIsRemote == parentIsRemote
	v.start, v.end, v.resumes = start, end, resumes
	t.shareCaller(v)
	if t.isUnder(n, n) {
		v.parent = missingSpan
	}
	v.ApplyChild(t.rulesMetUnder[n.Key])
	if len(v.ParentRules) > 0 {
		if parent := t.nodes.Find(v.parent); parent != nil {
			t.nodes.Change(parent).ApplyChild(v.ParentRules)
		}
	}
	t.index(n)
	return n
}

// shareCaller lets the spans of a trace, which usually name the same caller, keep it once.
func (t *trace) shareCaller(v *node) {
	if v.Caller == vocabulary.NoCaller {
		return
	}
	if t.lastCaller == nil || *t.lastCaller != *v.Caller {
		t.lastCaller = v.Caller
	}
	v.Caller = t.lastCaller
}

// hasRoom favours the spans that may be a run's root, which comes last and ends it.
func (t *trace) hasRoom(kind vocabulary.Kind, start, end instant.Time) bool {
	maxNodes := t.engine.settings.Limits.MaxItems
	if kind == vocabulary.KindAgent {
		maxNodes *= 2
	}
	if t.nodes.Len() >= maxNodes {
		return false
	}
	if len(t.runs) < maxRuns {
		return true
	}
	// The runs so far may be the sub-agents of one that is around them.
	first := &t.nodes.Find(t.runs[0].firstSpan).Value
	return start <= first.start && first.end <= end
}

// batchOrigins has the origins of the resource and the scope that were last asked
// for, since the spans of a batch share a few.
type batchOrigins struct {
	resource      ptrace.ResourceSpans
	serviceOrigin outbox.Origin
	serviceName   string

	scope       ptrace.ScopeSpans
	scopeOrigin outbox.Origin
}

// service returns the origin for the spans that we add to a service's traces, and its name.
func (o *batchOrigins) service(resource ptrace.ResourceSpans) (outbox.Origin, string) {
	if o.resource != resource {
		service := pcommon.NewResource()
		vocabulary.KeepService(resource.Resource(), service)
		o.resource, o.serviceOrigin, o.serviceName = resource, outbox.RunOrigin(service), ""
		if name, ok := service.Attributes().Get("service.name"); ok {
			o.serviceName = name.AsString()
		}
	}
	return o.serviceOrigin, o.serviceName
}

// whole returns the origin that a span came with.
func (o *batchOrigins) whole(a *Arrival) outbox.Origin {
	if o.scope != a.Scope {
		o.scope, o.scopeOrigin = a.Scope, outbox.NewOrigin(a.Resource.Resource(), a.Resource.SchemaUrl(), a.Scope)
	}
	return o.scopeOrigin
}

// Annotate adds to a learned span what is known of it, and reports whether the
// engine has taken it out of its batch, leaving an empty span.
func (*Engine) Annotate(a *Arrival) (taken bool) {
	t, n := a.trace, a.node
	switch {
	case n == nil:
		t.markTooLarge()
		return false
	case a.repeat && n.Value.taken:
		ptrace.NewSpan().MoveTo(a.Span)
		return true
	case a.repeat:
		t.writeRole(n, a.Span)
		return false
	}
	t.updateTree()
	root := t.rootOf(n)
	if root != nil || t.expired || len(t.roots) > 0 || slices.ContainsFunc(t.runs, (*run).hasEnded) {
		t.settleSoon()
	}
	if !n.Value.isStep() && (root != n || !slices.ContainsFunc(t.runs, (*run).awaitsRoot)) {
		return false
	}
	r := t.admit(n)
	switch {
	case root == n, n.Value.InTask != "" && t.namedTask(n) == nil:
		t.hold(a)
	case t.lostTask(n) == nil:
		t.pass(r, n, a.Span)
	case n.Value.parent != spanID{} && t.nodes.Find(n.Value.parent) == nil:
		t.hold(a) // Its parent may yet turn out to be under the task.
	default:
		t.release(t.take(a))
		t.settleSoon()
	}
	return n.Value.taken
}

// markTooLarge gives every run of a trace the gap, since a span that was not
// learned may be of any of them.
func (t *trace) markTooLarge() {
	for _, r := range t.runs {
		if r.AddGap(event.GapRunTooLarge) && r.hasEnded() {
			t.settleSoon()
		}
	}
}

// admit returns a new node's run.
func (t *trace) admit(n *nodeRow) *run {
	r := t.runOf(n)
	if r.firstSpan == n.Key {
		t.findStreamedRun(r, []*nodeRow{n})
	}
	if r.isJoined() || t.engine.ledgers.HasQuotas() {
		t.settleSoon() // Others depend on its counts, so they cannot wait for its root.
	}
	r.hasAgent = r.hasAgent || n.Value.showsAgent()
	if n.Value.Kind == vocabulary.KindModel {
		// A cost is fixed when its call ends, whatever prices a restart brings.
		t.nodes.Change(n).Usage = r.priced(&n.Value).Usage
	}
	if t.engine.budgeted {
		t.estimate(r, n)
	}
	return r
}

// estimate adds to a run's account the most that a new node can add. That is cheap,
// and tells when the exact count is worth taking.
func (t *trace) estimate(r *run, n *nodeRow) {
	g, v := t.engine, &n.Value
	if v.Kind == vocabulary.KindTool {
		r.Calls++
		r.Repeats = r.Calls
		if t.troubleUnder != nil {
			r.Retries += 2 // It may be a retry, and may make one of a call that came before it.
		}
	} else {
		r.Usage.Merge(r.priced(v))
	}
	r.start, r.end = instant.Earliest(r.start, v.start), max(r.end, v.end)
	r.Worked, r.Timed = r.start.Until(r.end), true
	if len(g.toCount) == 0 || g.toCount[len(g.toCount)-1] != t {
		g.toCount = append(g.toCount, t)
	}
	// Which limits apply is known only once the run's labels are.
	if r.firstSpan == n.Key || (v.Agent != "" && (r.Labels.Agent == "" || r.Labels.Agent == t.service)) || (r.Labels.User == "" && v.User != "") {
		t.estimated = false
	}
}

// countArrivals checks the budgets of the traces that got spans in this call.
func (g *Engine) countArrivals() {
	for _, t := range g.toCount {
		switch {
		case t.estimated && !slices.ContainsFunc(t.runs, func(r *run) bool { return r.isJoined() || r.MayCross() }):
		case t.assembleAfter > g.Now() && t.nodes.Len() > maxInspected:
			t.settleSoon()
		default:
			t.assemble()
			t.assembleAfter = g.Now().Add(t.assemblyTime())
		}
	}
}

func (g *Engine) limitHolding() {
	for len(g.holding) > maxHolding {
		if e := g.holding[0]; !e.Packed() && g.Read(e).settleAt != 0 {
			g.FlushNow(e)
		}
		g.holding[0] = nil
		g.holding = g.holding[1:]
	}
}
