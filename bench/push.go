package main

import (
	"bytes"
	"io"
	"net/http"
	"strings"
)

const (
	callsMetric = "otelcol_processor_agent_run_calls"
	runsMetric  = "otelcol_processor_agent_run_runs"
)

// pushCPU returns the CPU seconds that it takes to stitch so many pushed runs.
func pushCPU(s script, runs int) float64 {
	p, body := startPushCollector(), s.String()
	defer p.stop()
	return p.cpu(func() {
		inParallel(4, runs, func(int) {
			answer := fetch(http.MethodPost, "http://"+p.addr+"/v1/streams", strings.NewReader(body))
			expect("an event was unreadable", bytes.Contains(answer, []byte("unreadable")), false)
		})
		p.awaitMetric(callsMetric, runs*s.calls)
		p.awaitMetric(runsMetric, runs)
	})
}

// jsonLines is a script for tools that read no SSE.
func jsonLines(s script) string {
	return strings.NewReplacer("data: [DONE]\n\n", "", "data: ", "", "\n\n", "\n").Replace(s.String())
}

func pushedEvents() {
	const runs = 3000
	s := aisdk.usual(1000)
	lines := jsonLines(s)
	events := runs * strings.Count(lines, "\n")
	compare([]string{"k events/CPU s"},
		contender{"tcp_log with json_parser", func() []float64 {
			p := startCollector(*stock, "receivers: {tcp_log: {listen_address: ADDR, operators: [{type: json_parser}]}}", "logs", "tcp_log", "")
			defer p.stop()
			return []float64{float64(events) / 1000 / p.cpu(func() {
				conn := must(dial(p.addr))
				for range runs {
					must(io.WriteString(conn, lines))
				}
				check(conn.Close())
				p.awaitMetric("otelcol_receiver_accepted_log_records", events)
			})}
		}},
		contender{"agent_stream and agent_run", func() []float64 { return []float64{float64(events) / 1000 / pushCPU(s, runs)} }})
}

// everyDialect pushes the usual stream, and one that is ten times as long.
func everyDialect() {
	const events = 1_000_000
	var contenders []contender
	for _, d := range dialects {
		perByte := func(eventsPerRun int) float64 {
			s, runs := d.usual(eventsPerRun), events/eventsPerRun
			return pushCPU(s, runs) * 1e9 / float64(runs*len(s.String()))
		}
		contenders = append(contenders, contender{d.name, func() []float64 { return []float64{perByte(1000), perByte(10_000)} }})
	}
	compare([]string{"ns CPU/byte", "x10"}, contenders...)
}
