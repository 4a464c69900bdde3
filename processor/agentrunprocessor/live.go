package agentrunprocessor

import (
	"context"
	"time"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/foreign"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/streamed"
)

var (
	_ control.Processor = (*runProcessor)(nil)
	_ control.Holder    = (*runProcessor)(nil)
)

// MayStop implements control.Processor.
func (p *runProcessor) MayStop() bool { return p.mayStop.Load() }

// AbandonAfter implements control.Processor.
func (p *runProcessor) AbandonAfter() time.Duration { return time.Duration(p.abandonAfter.Load()) }

// liveInput is what ApplyLive reuses from call to call. The streamed engine's lock guards it.
type liveInput struct {
	// event is a copy of the one being applied, since the engine changes what it is given.
	event   event.Event
	origins map[string]outbox.Origin
}

func (in *liveInput) originOf(agent string) outbox.Origin {
	const maxOrigins = 256
	origin, known := in.origins[agent]
	if !known {
		if in.origins == nil || len(in.origins) >= maxOrigins {
			in.origins = map[string]outbox.Origin{}
		}
		origin = outbox.AgentOrigin(agent)
		in.origins[agent] = origin
	}
	return origin
}

// ApplyLive implements control.Processor.
func (p *runProcessor) ApplyLive(handle *control.Handle, agent string, events []event.Event) error {
	source := streamed.Source{Handle: handle, Origin: func() outbox.Origin { return p.liveInput.originOf(agent) }}
	err := p.streamed.change(func(engine *streamed.Engine) {
		own := &p.liveInput.event
		for i := range events {
			*own = events[i]
			engine.Apply(source, own)
		}
		*own = event.Event{}
	})
	if err != nil {
		return p.refuse(context.Background(), err)
	}
	return nil
}

// StopRun implements control.Holder.
func (p *runProcessor) StopRun(verdict control.Verdict) (result control.StopResult) {
	_ = p.streamed.change(func(engine *streamed.Engine) { result = engine.StopRun(verdict) }) // A fault has been logged.
	if result == control.StopNotFound {
		_ = p.foreign.change(func(engine *foreign.Engine) { result = engine.StopRun(verdict.Run) })
	}
	return result
}

// ForgetRun implements control.Holder.
func (p *runProcessor) ForgetRun(run control.RunKey) {
	_ = p.streamed.change(func(engine *streamed.Engine) { engine.Erase(run) }) // A fault has been logged.
	_ = p.foreign.change(func(engine *foreign.Engine) { engine.Erase(run) })
}

// ExpireRun implements control.Expirer.
func (p *runProcessor) ExpireRun(run control.RunKey) { p.ForgetRun(run) }
