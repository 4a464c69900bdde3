// Package emit is the sources' way into the Collector's pipelines.
//
// A source that can wait, such as a push, calls the traces pipelines and gets
// their answer. A live stream must wait for nothing: its events go straight to
// the agent_run processor, and to the pipelines through a bounded queue. Logs
// always go through a queue.
package emit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"

	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
)

const (
	// gatherTime is how long a queue collects events that nobody waits for.
	gatherTime = 100 * time.Millisecond
	// A pipeline that is slow to take the probe is cancelled after probeTimeout,
	// so that those behind it get their turn. Start gives up after probePatience.
	probeTimeout  = 100 * time.Millisecond
	probePatience = 2 * time.Second
	stopTimeout   = 10 * time.Second
	obsFormat     = "agent_stream"
)

// Emitter delivers the events of all sources of one receiver. It is safe for
// concurrent use once Start has returned.
type Emitter struct {
	// Traces and Logs are set before Start. Either may be nil.
	Traces consumer.Traces
	Logs   consumer.Logs

	policy   content.Policy
	obs      *receiverhelper.ObsReport
	reporter *Reporter

	link control.Link
	// processors are those that directly follow the receiver.
	processors []control.Processor

	spanQueue, logQueue queue
	stopping            chan struct{}
	// ctx ends when the queues' time to drain is up.
	ctx     context.Context
	cancel  context.CancelFunc
	senders sync.WaitGroup
}

// New returns an Emitter that applies policy to every event.
func New(set receiver.Settings, policy content.Policy, reporter *Reporter) (*Emitter, error) {
	obs, err := receiverhelper.NewObsReport(receiverhelper.ObsReportSettings{ReceiverID: set.ID, LongLivedCtx: true, ReceiverCreateSettings: set})
	if err != nil {
		return nil, err
	}
	m := &Emitter{
		policy: policy, obs: obs, reporter: reporter, stopping: make(chan struct{}),
		spanQueue: queue{filled: make(chan struct{}, 1)}, logQueue: queue{filled: make(chan struct{}, 1)},
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	return m, nil
}

// Start finds the processors that follow, and begins to drain the queues.
func (m *Emitter) Start() {
	m.findProcessors()
	spanGatherTime := gatherTime
	if !m.Linked() {
		spanGatherTime = 0 // The queue is then the only way to a processor.
	}
	m.senders.Go(func() { m.spanQueue.drain(spanGatherTime, m.stopping, m.sendQueuedSpans) })
	m.senders.Go(func() { m.logQueue.drain(gatherTime, m.stopping, m.sendQueuedLogs) })
}

func (m *Emitter) findProcessors() {
	if m.Traces == nil {
		return
	}
	done := make(chan struct{})
	m.senders.Go(func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(m.ctx, probeTimeout)
		defer cancel()
		_ = m.Traces.ConsumeTraces(control.WithLink(ctx, &m.link), ptrace.NewTraces()) // Only who attaches matters.
	})
	select {
	case <-done:
	case <-time.After(probePatience):
	}
	m.processors = m.link.Seal()
}

// Shutdown sends what is queued, for as long as ctx and stopTimeout allow.
func (m *Emitter) Shutdown(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	context.AfterFunc(ctx, m.cancel)
	close(m.stopping)
	m.senders.Wait()
}

// Linked reports whether a processor directly follows, and so can enforce limits.
func (m *Emitter) Linked() bool { return len(m.processors) > 0 }

// MayStop reports whether a configured limit could stop some run.
func (m *Emitter) MayStop() bool {
	return slices.ContainsFunc(m.processors, control.Processor.MayStop)
}

// AbandonAfter is how long the processors let a run wait, or 0 if none is linked.
func (m *Emitter) AbandonAfter() (longest time.Duration) {
	for _, p := range m.processors {
		longest = max(longest, p.AbandonAfter())
	}
	return longest
}

// Admit applies the content policy to an event, and queues it for the logs
// pipelines. Every event passes it once, before anything else sees it.
func (m *Emitter) Admit(e *event.Event) {
	m.policy.Apply(&e.Content)
	e.Respond = nil
	m.Log(e)
}

// Log queues an event that has no content, such as a notice, for the logs pipelines.
func (m *Emitter) Log(e *event.Event) {
	if m.Logs != nil && !m.logQueue.add("", e) {
		m.reporter.Dropped(signalLogs, 1, errQueueFull)
	}
}

// LogNotices takes the notices out of handle, and logs them.
func (m *Emitter) LogNotices(handle *control.Handle) {
	notices, _ := handle.Take()
	for i := range notices {
		m.Log(&notices[i])
	}
}

// sendLive reports whether the processor has the events, or will get them.
func (m *Emitter) sendLive(handle *control.Handle, list *eventList) bool {
	var errs []error
	for agent, events := range list.byAgent() {
		for _, p := range m.processors {
			if err := p.ApplyLive(handle, agent, events); err != nil {
				errs = append(errs, err)
			}
		}
	}
	dropped := 0
	for agent, e := range eventsOf(list) {
		if !m.spanQueue.add(agent, e) {
			dropped++
		}
	}
	switch {
	case errs != nil:
		m.reporter.Dropped(signalTraces, len(list.events), errors.Join(errs...))
	case dropped > 0:
		m.reporter.Dropped(signalTraces, dropped, errQueueFull)
	}
	return errs == nil && (dropped == 0 || m.Linked())
}

func (m *Emitter) sendQueuedSpans(queued []*eventList) {
	if next, ok := m.Traces.(control.Pipelines); ok && m.Linked() && next.OnlyProcessor() {
		// All that would get the copy has had the events, so they are only counted.
		count := 0
		for _, list := range queued {
			count += len(list.events)
		}
		m.obs.EndTracesOp(m.obs.StartTracesOp(m.ctx), obsFormat, count, nil)
		return
	}
	ctx := control.WithLink(m.ctx, &m.link)
	for spans, count := range asSpans(queued...) {
		if err := m.consumeSpans(ctx, spans, count); err != nil {
			m.reporter.Dropped(signalTraces, count, err)
		}
	}
}

func (m *Emitter) sendQueuedLogs(queued []*eventList) {
	unencodable := func(err error) { m.reporter.Dropped(signalLogs, 1, err) }
	for logs, count := range asLogs(queued, unencodable) {
		if err := m.consumeLogs(logs, count); err != nil {
			m.reporter.Dropped(signalLogs, count, err)
		}
	}
}

// consumeSpans hands spans to the traces pipelines, and waits for their answer.
func (m *Emitter) consumeSpans(ctx context.Context, spans ptrace.Traces, count int) error {
	ctx = m.obs.StartTracesOp(ctx)
	err := contain(func() error { return m.Traces.ConsumeTraces(ctx, spans) })
	m.obs.EndTracesOp(ctx, obsFormat, count, err)
	return err
}

func (m *Emitter) consumeLogs(logs plog.Logs, count int) error {
	ctx := m.obs.StartLogsOp(m.ctx)
	err := contain(func() error { return m.Logs.ConsumeLogs(ctx, logs) })
	m.obs.EndLogsOp(ctx, obsFormat, count, err)
	return err
}

// contain keeps a consumer's panic from ending the conversations in this process.
func contain(consume func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the pipeline panicked: %v", cause)
		}
	}()
	return consume()
}
