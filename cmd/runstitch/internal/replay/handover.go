package replay

import (
	"context"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// handover passes the processor's spans to whoever prints them. A slow taker,
// such as a pager, slows the reading. It must not slow the processor's shutdown,
// which would give up on the last spans, so those are set aside until it is over.
type handover struct {
	batches  chan ptrace.Traces
	flushing chan struct{}
	rest     []ptrace.Traces
}

func newHandover() *handover {
	return &handover{batches: make(chan ptrace.Traces), flushing: make(chan struct{})}
}

func (*handover) Capabilities() consumer.Capabilities { return consumer.Capabilities{} }

func (h *handover) ConsumeTraces(_ context.Context, traces ptrace.Traces) error {
	if len(h.rest) == 0 {
		select {
		case h.batches <- traces:
			return nil
		case <-h.flushing:
		}
	}
	h.rest = append(h.rest, traces)
	return nil
}

// closeAfter runs the processor's shutdown, and then ends the batches.
func (h *handover) closeAfter(ctx context.Context, shutdown func()) {
	defer close(h.batches)
	close(h.flushing)
	shutdown()
	for _, traces := range h.rest {
		select {
		case h.batches <- traces:
		case <-ctx.Done():
			return
		}
	}
}
