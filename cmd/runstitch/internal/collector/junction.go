package collector

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// callPatience is how long a disconnect waits for the calls under way. One that takes
// longer waits for an exporter that is down, and fails when that exporter stops.
const callPatience = 2 * time.Second

var errNoPipeline = errors.New("the pipeline could not be restarted")

// nextConsumer has the consumer of one signal.
type nextConsumer struct {
	traces consumer.Traces
	logs   consumer.Logs
	// onlyProcessor says that traces leads to one pipeline, which begins with agent_run.
	onlyProcessor bool
}

// junction is a consumer that can be connected to one pipeline after another. While it
// is disconnected, its callers wait. It must be connected before its first call.
type junction struct {
	mu   sync.Mutex
	next nextConsumer
	// calls counts those under way to next.
	calls *sync.WaitGroup
	// reconnected is nil unless the junction is disconnected.
	reconnected chan struct{}
	abandoned   bool
}

func (j *junction) connect(next nextConsumer) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.next, j.calls = next, new(sync.WaitGroup)
	j.wakeCallers()
}

func (j *junction) wakeCallers() {
	if j.reconnected != nil {
		close(j.reconnected)
		j.reconnected = nil
	}
}

func (j *junction) disconnect() {
	j.mu.Lock()
	if j.reconnected == nil {
		j.reconnected = make(chan struct{})
	}
	calls := j.calls
	j.mu.Unlock()
	done := make(chan struct{})
	go func() {
		calls.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(callPatience):
	}
}

// abandon makes all calls fail if the junction is disconnected, and reports whether it is.
func (j *junction) abandon() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.abandoned = j.reconnected != nil
	j.wakeCallers()
	return j.abandoned
}

func (j *junction) call(ctx context.Context, consume func(nextConsumer) error) error {
	j.mu.Lock()
	for j.reconnected != nil {
		reconnected := j.reconnected
		j.mu.Unlock()
		select {
		case <-reconnected:
		case <-ctx.Done():
			return ctx.Err()
		}
		j.mu.Lock()
	}
	next, calls, abandoned := j.next, j.calls, j.abandoned
	calls.Add(1)
	defer calls.Done()
	j.mu.Unlock()
	if abandoned {
		return errNoPipeline
	}
	return consume(next)
}

// Capabilities implements consumer.Traces and consumer.Logs. It has to hold for any pipeline.
func (*junction) Capabilities() consumer.Capabilities {
	return consumer.Capabilities{MutatesData: true}
}

// OnlyProcessor implements control.Pipelines.
func (j *junction) OnlyProcessor() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.next.onlyProcessor
}

// ConsumeTraces implements consumer.Traces.
func (j *junction) ConsumeTraces(ctx context.Context, traces ptrace.Traces) error {
	return j.call(ctx, func(next nextConsumer) error { return next.traces.ConsumeTraces(ctx, traces) })
}

// ConsumeLogs implements consumer.Logs.
func (j *junction) ConsumeLogs(ctx context.Context, logs plog.Logs) error {
	return j.call(ctx, func(next nextConsumer) error { return next.logs.ConsumeLogs(ctx, logs) })
}
