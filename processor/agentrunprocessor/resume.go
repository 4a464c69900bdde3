package agentrunprocessor

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/streamed"
)

// announceOpenTurns tells the records' exporter of the runs that go on after a restart.
func (p *runProcessor) announceOpenTurns(ctx context.Context) {
	// Another exporter of the pipeline may block, and must not hold up the start.
	const timeout = 250 * time.Millisecond
	var turns []control.OpenTurn
	_ = p.streamed.change(func(engine *streamed.Engine) { turns = engine.OpenTurns() }) // A fault has been logged.
	if len(turns) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_ = p.next.ConsumeTraces(control.WithOpenTurns(ctx, turns), ptrace.NewTraces()) // Nothing is lost with an empty batch.
}
