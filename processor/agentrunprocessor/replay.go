package agentrunprocessor

import (
	"time"

	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/stitch"
)

// Replay is the processor's engine with no pipeline around it, for `runstitch
// read`. It stores nothing, and is not safe for concurrent use.
type Replay struct {
	engine *stitch.Engine
}

// NewReplay returns a Replay that calls finished with each span, which is valid
// during the call, and with the name of its run's agent.
func NewReplay(config *Config, finished func(agent string, span spanform.Finished)) (*Replay, error) {
	settings, err := config.engineSettings()
	if err != nil {
		return nil, err
	}
	settings.Logger, settings.Divert = zap.NewNop(), finished
	settings.ApprovalWaited = func(event.Decision, time.Duration) {}
	r := &Replay{stitch.New(settings, nil)}
	r.engine.Begin(time.Now(), nil)
	return r, nil
}

// Apply takes in one event, and may change it.
func (r *Replay) Apply(e *event.Event) {
	if r.engine.Apply(nil, e); e.EndsTurn() {
		r.engine.End()
		r.engine.Tick(time.Now())
	}
}

// Forget drops a run of which no more will come, with no ending.
func (r *Replay) Forget(runID string) { r.engine.Forget("", runID) }

// Finish ends the runs that are still open.
func (r *Replay) Finish() {
	r.engine.End()
	r.engine.Drain(time.Now())
}
