package main

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

const (
	spansPerRun = 20
	callsPerRun = 10
	// A batch has one span of each of so many runs.
	interleaved  = 500
	otlpReceiver = "receivers: {otlp: {protocols: {http: {endpoint: ADDR}}}}\n"
)

// otlpBatches returns runs whose spans come children first, and the root last.
func otlpBatches(runs int, describe func(span ptrace.Span, position int)) (batches [][]byte) {
	start := time.Now()
	for first := 0; first < runs; first += interleaved {
		for position := range spansPerRun {
			traces := ptrace.NewTraces()
			resource := traces.ResourceSpans().AppendEmpty()
			resource.Resource().Attributes().PutStr("service.name", "shop")
			spans := resource.ScopeSpans().AppendEmpty().Spans()
			for run := first; run < first+interleaved; run++ {
				span := spans.AppendEmpty()
				id := func(position int) (id [8]byte) {
					binary.BigEndian.PutUint64(id[:], uint64(run*spansPerRun+position+1)) //nolint:gosec // It is positive.
					return id
				}
				root := id(spansPerRun - 1)
				span.SetTraceID(pcommon.TraceID(append(root[:], root[:]...)))
				span.SetSpanID(id(position))
				span.SetStartTimestamp(pcommon.NewTimestampFromTime(start))
				span.SetEndTimestamp(pcommon.NewTimestampFromTime(start.Add(time.Duration(position+1) * time.Millisecond)))
				if position < spansPerRun-1 {
					span.SetParentSpanID(root)
					span.SetStartTimestamp(span.EndTimestamp() - pcommon.Timestamp(time.Millisecond))
				}
				describe(span, position)
			}
			batches = append(batches, must(new(ptrace.ProtoMarshaler).MarshalTraces(traces)))
		}
	}
	return batches
}

func agentSpan(span ptrace.Span, position int) {
	attrs := span.Attributes()
	operation, subject := "chat", "model"
	switch {
	case position == spansPerRun-1:
		operation, subject = "invoke_agent", "shop"
		attrs.PutStr("gen_ai.agent.name", subject)
	case position%2 == 0:
		operation, subject = "execute_tool", "search"
		attrs.PutStr("gen_ai.tool.name", subject)
		attrs.PutStr("gen_ai.tool.call.id", "call_"+strconv.Itoa(position))
		attrs.PutStr("gen_ai.tool.call.arguments", `{"query":"`+words[position:position+100]+`"}`)
		attrs.PutStr("gen_ai.tool.call.result", words[:200])
	default:
		attrs.PutStr("gen_ai.request.model", subject)
		attrs.PutInt("gen_ai.usage.input_tokens", 1000)
		attrs.PutInt("gen_ai.usage.output_tokens", 50)
	}
	attrs.PutStr("gen_ai.operation.name", operation)
	attrs.PutStr("gen_ai.provider.name", "openai")
	span.SetName(operation + " " + subject)
}

func webSpan(span ptrace.Span, position int) {
	span.SetName("GET /items/{id}")
	for _, key := range []string{"http.request.method", "http.route", "url.path", "url.scheme", "server.address", "user_agent.original"} {
		span.Attributes().PutStr(key, words[position:position+20])
	}
	span.Attributes().PutInt("http.response.status_code", http.StatusOK)
}

func sendBatches(addr string, batches [][]byte) {
	for _, batch := range batches {
		fetch(http.MethodPost, "http://"+addr+"/v1/traces", bytes.NewReader(batch), "Content-Type", "application/x-protobuf")
	}
}

// processing measures a collector until the metric shows that all is through.
func processing(name, program, processor, config string, batches [][]byte, metric string, want int) contender {
	return contender{name, func() []float64 {
		components := otlpReceiver
		if processor != "" {
			components += "processors: {" + processor + ": {" + config + "}}"
		}
		p := startCollector(program, components, "traces", "otlp", processor)
		defer p.stop()
		cpu := p.cpu(func() {
			sendBatches(p.addr, batches)
			p.awaitMetric(metric, want)
		})
		return []float64{float64(len(batches)*interleaved) / 1000 / cpu, p.kibibytes("VmHWM") / 1024}
	}}
}

const acceptedMetric = "otelcol_receiver_accepted_spans"

func interleavedRuns() {
	const runs = 20_000
	batches := otlpBatches(runs, agentSpan)
	medians := compare([]string{"k spans/CPU s", "MiB peak"},
		processing("groupbytrace", *stock, "groupbytrace", "wait_duration: 5s", batches, "otelcol_processor_groupbytrace_spans_released", runs*spansPerRun),
		processing("no processor", *stock, "", "", batches, acceptedMetric, runs*spansPerRun),
		processing("agent_run", *runstitch, "agent_run", "", batches, runsMetric, runs),
		processing("agent_run, saved state", *runstitch, "agent_run", "storage: file_storage", batches, runsMetric, runs))
	goals = append(goals, goal{work: "OTLP spans per CPU second", unit: "thousand in groupbytrace", peer: medians[0][0], ours: medians[2][0], must: 3, atLeast: true})
}

func foreignTraces() {
	const runs, rounds = 5000, 30
	var batches [][]byte
	for once := otlpBatches(runs, webSpan); len(batches) < rounds*len(once); {
		batches = append(batches, once...)
	}
	compare([]string{"k spans/CPU s", "MiB peak"},
		processing("no processor", *runstitch, "", "", batches, acceptedMetric, rounds*runs*spansPerRun),
		processing("agent_run", *runstitch, "agent_run", "", batches, acceptedMetric, rounds*runs*spansPerRun))
}

func durableRecords() {
	const runs = 20_000
	batches := otlpBatches(runs, agentSpan)
	sending := func(name string, send func(addr string)) contender {
		return contender{name, func() []float64 {
			addr := freeAddr()
			p := serve("--otlp-http", addr)(freeAddr())
			defer p.stop()
			begin := time.Now()
			cpu := p.cpu(func() {
				send(addr)
				p.awaitRecords(runs, callsPerRun)
			})
			return []float64{runs / time.Since(begin).Seconds(), runs / cpu}
		}}
	}
	compare([]string{"runs/s", "runs/CPU s"},
		sending("one sender", func(addr string) { sendBatches(addr, batches) }),
		sending("four senders", func(addr string) {
			inParallel(4, runs/interleaved, func(group int) { sendBatches(addr, batches[group*spansPerRun:][:spansPerRun]) })
		}))
}
