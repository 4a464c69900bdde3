//go:build unix

package agentrunprocessor

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processortest"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/statestore/storagetest"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/foreign"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/metadata"
)

var benchConfigs = []struct{ name, yaml string }{
	{"memory", ""},
	{"budgets", "budgets: {default: {tool_calls: 1e6, tokens: 1e9, duration: 1h, retries: 1e6}}"},
	{"saved", withStorage},
}

func cpuNanoseconds() int64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// consumeAll reports the CPU time of a new processor on each round, its shutdown
// and the garbage collector included.
func consumeAll(b *testing.B, yaml string, batches []ptrace.Traces) {
	b.Helper()
	config, err := loadConfig(yaml)
	require.NoError(b, err)
	var encoded [][]byte
	spans := 0
	for _, batch := range batches {
		data, err := (&ptrace.ProtoMarshaler{}).MarshalTraces(batch)
		require.NoError(b, err)
		encoded, spans = append(encoded, data), spans+batch.SpanCount()
	}
	clear(batches)
	round := func(p processor.Traces) {
		for _, data := range encoded {
			batch, _ := (&ptrace.ProtoUnmarshaler{}).UnmarshalTraces(data)
			if p != nil {
				require.NoError(b, p.ConsumeTraces(context.Background(), batch))
			}
		}
	}
	b.ReportAllocs()
	before := cpuNanoseconds()
	for b.Loop() {
		if yaml == decodeOnly {
			round(nil)
			continue
		}
		p, err := NewFactory().CreateTraces(b.Context(), processortest.NewNopSettings(metadata.Type), config, consumertest.NewNop())
		require.NoError(b, err)
		require.NoError(b, p.Start(b.Context(), storagetest.NewDisk()))
		round(p)
		require.NoError(b, p.Shutdown(b.Context()))
	}
	b.ReportMetric(float64(cpuNanoseconds()-before)/float64(b.N*spans), "cpu-ns/span")
}

// decodeOnly is the baseline: every figure includes decoding OTLP.
const decodeOnly = "# no processor\n{}"

func forEachConfig(b *testing.B, batches func() []ptrace.Traces) {
	b.Helper()
	b.Run("decode only", func(b *testing.B) { consumeAll(b, decodeOnly, batches()) })
	for _, config := range benchConfigs {
		b.Run(config.name, func(b *testing.B) { consumeAll(b, config.yaml, batches()) })
	}
}

// interleaved takes one item from each of 200 runs in turn, in batches of 500.
func interleaved[T any](runs [][]T, batch func([]T) ptrace.Traces) []ptrace.Traces {
	return interleavedBy(200, runs, batch)
}

func interleavedBy[T any](open int, runs [][]T, batch func([]T) ptrace.Traces) (batches []ptrace.Traces) {
	var all []T
	for group := range slices.Chunk(runs, open) {
		for i := range group[0] {
			for _, run := range group {
				all = append(all, run[i])
			}
		}
	}
	for items := range slices.Chunk(all, 500) {
		batches = append(batches, batch(items))
	}
	return batches
}

func eventRuns(count, callsEach int) (runs [][]event.Event) {
	for i := range count {
		events := []event.Event{started(event.Labels{Agent: "ops", Dialect: "aisdk", Route: "default"})}
		for call := range callsEach {
			id := "call_" + strconv.Itoa(call)
			done := finished(id, event.OutcomeSucceeded)
			done.ToolName, done.ArgumentsHash = "search", id
			events = append(events, requested(id, "search"), event.Event{Type: event.TypeToolStarted, CallID: id, ToolName: "search"}, done)
		}
		runs = append(runs, newStream("run-"+strconv.Itoa(i)).stamp(append(events, used(100, 10), event.Event{Type: event.TypeReply}, completed())...))
	}
	return runs
}

func spanRuns(count, spansEach int) (runs [][]otel) {
	for i := range count {
		var spans []otel
		for n := range spansEach - 1 {
			if id := "s" + strconv.Itoa(n); n%2 == 0 {
				spans = append(spans, chatSpan(id, "root", n, n+1, 100, 10))
			} else {
				spans = append(spans, toolSpan("search", id, "root", n, n+1))
			}
		}
		spans = append(spans, agentSpan("root", "", 0, spansEach))
		for n := range spans {
			copy(spans[n].trace[1:], strconv.Itoa(i))
		}
		runs = append(runs, spans)
	}
	return runs
}

func BenchmarkEvents(b *testing.B) {
	forEachConfig(b, func() []ptrace.Traces { return interleaved(eventRuns(5000, 6), eventBatch) })
}

func BenchmarkEventsOfOneLongRun(b *testing.B) {
	forEachConfig(b, func() []ptrace.Traces { return interleaved(eventRuns(1, 10_000), eventBatch) })
}

func BenchmarkSpans(b *testing.B) {
	forEachConfig(b, func() []ptrace.Traces { return interleaved(spanRuns(10_000, 20), spanBatch) })
}

// BenchmarkSpansOfManyOpenRuns has more runs open at once than the CPU's cache holds.
func BenchmarkSpansOfManyOpenRuns(b *testing.B) {
	forEachConfig(b, func() []ptrace.Traces { return interleavedBy(5000, spanRuns(5000, 24), spanBatch) })
}

func BenchmarkSpansWithLongResults(b *testing.B) {
	result := `{"rows":[` + strings.Repeat(`{"name":"a shop","city":"Leeds","open":true},`, 180) + `{}]}`
	forEachConfig(b, func() []ptrace.Traces {
		runs := spanRuns(500, 20)
		for _, spans := range runs {
			for n := 1; n < len(spans)-1; n += 2 {
				spans[n] = spans[n].with("gen_ai.tool.call.result", result)
			}
		}
		return interleaved(runs, spanBatch)
	})
}

func BenchmarkSpansOfOneLongRun(b *testing.B) {
	forEachConfig(b, func() []ptrace.Traces { return interleaved(spanRuns(1, 96_000), spanBatch) })
}

func BenchmarkSpansWithNoAgent(b *testing.B) {
	forEachConfig(b, func() (batches []ptrace.Traces) {
		for range 400 {
			batches = append(batches, spanBatch(plainSpans(500)))
		}
		return batches
	})
}

// agentsUnder returns many agents of one trace, each with a call.
func agentsUnder(parent string, count int) (spans []otel) {
	for n := range count {
		id := "a" + strconv.Itoa(n)
		spans = append(spans, toolSpan("search", "t"+id, id, 2*n, 2*n+1), agentSpan(id, parent, 2*n, 2*n+1))
	}
	return spans
}

func BenchmarkRunsOfOneTraceInOneBatch(b *testing.B) {
	forEachConfig(b, func() []ptrace.Traces { return []ptrace.Traces{spanBatch(agentsUnder("caller", 10_000))} })
}

func BenchmarkSubAgentsOneByOne(b *testing.B) {
	forEachConfig(b, func() (batches []ptrace.Traces) {
		for _, span := range slices.Concat([]otel{agentSpan("root", "", 0, 20_000)}, agentsUnder("root", 10_000)) {
			batches = append(batches, spanBatch([]otel{span}))
		}
		return batches
	})
}

// BenchmarkLiveStreamBesideALongTrace reports the longest that an event of a live stream
// waits while a trace of 96,000 spans comes in, is assembled and is saved. Compare it with
// the longest that a batch of the trace takes, for which the stream would wait under one lock.
func BenchmarkLiveStreamBesideALongTrace(b *testing.B) {
	var longestEvent, longestBatch time.Duration
	for b.Loop() {
		r := newRig(b, withStorage)
		p, _ := r.processor.(*runProcessor)
		batches, done := interleaved(spanRuns(1, 96_000), spanBatch), make(chan struct{})
		go func() {
			defer close(done)
			for _, batch := range batches {
				began := time.Now()
				assert.NoError(b, p.ConsumeTraces(b.Context(), batch))
				longestBatch = max(longestBatch, time.Since(began))
			}
			began := time.Now()
			assert.NoError(b, p.foreign.change((*foreign.Engine).Drain))
			assert.NoError(b, p.store.Sync(b.Context()))
			longestBatch = max(longestBatch, time.Since(began))
		}()
		s, handle := newStream("live"), live()
		for events := s.stamp(begun()); ; events = s.stamp(used(1, 1)) {
			began := time.Now()
			require.NoError(b, p.ApplyLive(handle, "ops", events))
			longestEvent = max(longestEvent, time.Since(began))
			if !pause(time.Millisecond, done) {
				break
			}
		}
		require.NoError(b, r.stop())
	}
	b.ReportMetric(longestEvent.Seconds()*1000, "ms/longest-event")
	b.ReportMetric(longestBatch.Seconds()*1000, "ms/longest-batch")
}

// pause returns false if done ends it.
func pause(d time.Duration, done <-chan struct{}) bool {
	select {
	case <-time.After(d):
		return true
	case <-done:
		return false
	}
}
