package agentrunprocessor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
)

// patience is how long a sender that can retry waits for room in the outbox.
const patience = 2 * time.Second

var (
	errNotRunning = errors.New("agent_run is not running")
	errOutboxFull = errors.New("agent_run holds as many finished spans as limits::outbox_mib allows, since the next component does not take them")
)

// ConsumeTraces leaves the events of a refused batch as they were.
func (p *runProcessor) ConsumeTraces(ctx context.Context, traces ptrace.Traces) error {
	handle := control.FromContext(ctx)
	if handle != nil && traces.SpanCount() == 0 {
		handle.Claim(p.mayStop)
		return nil
	}
	live := handle != nil && handle.Mode == control.ModeLive
	if err := p.lockWithRoom(ctx, live); err != nil {
		return p.refuse(ctx, err)
	}
	p.engine.Begin(time.Now(), handle)
	others := p.applyEvents(traces)
	p.engine.End()
	p.schedule()
	p.mu.Unlock()
	if !live {
		if err := p.store.Sync(ctx); err != nil {
			return p.refuse(ctx, err)
		}
	}
	if !others {
		return nil
	}
	traces.ResourceSpans().RemoveIf(func(resource ptrace.ResourceSpans) bool {
		resource.ScopeSpans().RemoveIf(func(scope ptrace.ScopeSpans) bool { return scope.Scope().Name() == spanform.EventScope })
		return resource.ScopeSpans().Len() == 0
	})
	return p.next.ConsumeTraces(ctx, traces)
}

func (p *runProcessor) refuse(ctx context.Context, err error) error {
	p.telemetry.ProcessorAgentRunRefused.Add(ctx, 1)
	return err
}

// lockWithRoom takes the lock unless it fails. A sender that can retry is slowed
// while the outbox is busy, and refused if it stays full.
func (p *runProcessor) lockWithRoom(ctx context.Context, live bool) error {
	if !live {
		if err := cmp.Or(p.unavailable, p.store.Err()); err != nil {
			return err
		}
	}
	var expired <-chan time.Time
	for enough := outbox.LevelFree; ; {
		p.mu.Lock()
		running, level, progress := p.running, p.outbox.Level(), p.outbox.Progress()
		if running && (live || level <= enough) {
			return nil
		}
		p.mu.Unlock()
		switch {
		case !running:
			return errNotRunning
		case enough != outbox.LevelFree:
			return errOutboxFull
		case expired == nil:
			expired = time.After(patience)
		}
		select {
		case <-progress:
		case <-expired:
			enough = outbox.LevelBusy
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *runProcessor) applyEvents(traces ptrace.Traces) (others bool) {
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			if scope.Scope().Name() != spanform.EventScope {
				others = true
				continue
			}
			origin := p.engine.Origin(resource.Resource())
			for _, span := range scope.Spans().All() {
				if spanform.ReadSpan(span, &p.event) {
					p.engine.Apply(origin, &p.event)
				}
			}
		}
	}
	return others
}
