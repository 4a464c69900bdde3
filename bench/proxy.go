package main

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// streamBudgets have no limit on tokens, which the usual stream does not report.
const streamBudgets = "tool_calls=100000, duration=1h, retries=100, repeats=100"

func cpuPerEvent(name string, load streams, start func(string) *process) contender {
	return contender{name, func() []float64 {
		cpu, _ := load.run(start)
		return []float64{cpu * 1e6 / float64(load.count*len(load.script.frames))}
	}}
}

func proxyCPU() {
	load := streams{count: 1000, script: aisdk.usual(500)}
	medians := compare([]string{"µs CPU/event"},
		cpuPerEvent("nginx", load, startNginx),
		cpuPerEvent("bare ReverseProxy", load, startBareProxy),
		cpuPerEvent("runstitch serve", load, serve()))
	goals = append(goals, goal{work: "Per event, 1,000 paced streams", unit: "µs in nginx", peer: medians[0][0], ours: medians[2][0], must: 1.75})
}

func proxyOptions() {
	load := streams{count: 500, script: aisdk.usual(300)}
	packed, unified := load, load
	packed.gzip, unified.unified = true, true
	compare([]string{"µs CPU/event"},
		cpuPerEvent("runstitch serve", load, serve()),
		cpuPerEvent("budgets", load, serve("--budget", streamBudgets)),
		cpuPerEvent("content: redacted", load, serve("--content")),
		cpuPerEvent("gzip", packed, serve()),
		cpuPerEvent("unified stream", unified, serve()))
}

func proxyDelay() {
	load := streams{count: 200, script: aisdk.usual(300)}
	delay := func(name string, start func(string) *process) contender {
		return contender{name, func() []float64 {
			_, delays := load.run(start)
			return []float64{quantile(delays, 0.5), quantile(delays, 0.99)}
		}}
	}
	compare([]string{"µs median", "µs p99"},
		delay("nginx", startNginx), delay("no proxy", nil), delay("bare ReverseProxy", startBareProxy),
		delay("runstitch serve", serve()), delay("runstitch serve, budgets", serve("--budget", streamBudgets)))
}

func proxyMemory() {
	memory := func(name string, start func(string) *process) contender {
		return contender{name, func() []float64 {
			var before, open float64
			load := streams{count: 5000, script: aisdk.usual(40), whenOpen: func(p *process) {
				time.Sleep(10 * time.Second)
				open = p.kibibytes("VmRSS")
			}}
			load.run(func(upstream string) *process {
				p := start(upstream)
				before = p.kibibytes("VmRSS")
				return p
			})
			return []float64{(open - before) / float64(load.count)}
		}}
	}
	medians := compare([]string{"KiB/stream"}, memory("nginx", startNginx), memory("bare ReverseProxy", startBareProxy), memory("runstitch serve", serve()))
	goals = append(goals, goal{work: "Memory per idle stream", unit: "KiB in nginx", peer: medians[0][0], ours: medians[2][0], must: 4})
}

// unusualShapes sends whole responses as fast as they go.
func unusualShapes() {
	megabyte := strings.Repeat(words, 1<<20/len(words))
	for _, shape := range []struct {
		name     string
		requests int
		history  string
		script   script
	}{
		{"usual stream", 1000, "hello", aisdk.usual(1000)},
		{"short runs", 10_000, "hello", aisdk.script(1, 10, "")},
		{"1 MB results", 100, "hello", aisdk.script(5, 10, megabyte)},
		{"10,000 calls", 8, "hello", aisdk.script(10_000, 38, "")},
		{"5 MB request history", 100, strings.Repeat(megabyte, 5), aisdk.usual(100)},
	} {
		response := shape.script.String()
		addr, stopAgent := startAgent(func(w http.ResponseWriter, r *http.Request) {
			must(io.Copy(io.Discard, r.Body))
			w.Header().Set("Content-Type", "text/event-stream")
			must(io.WriteString(w, response))
		})
		cost := func(name string, start func(string) *process) contender {
			return contender{shape.name + ", " + name, func() []float64 {
				p := start(addr)
				defer p.stop()
				cpu := p.cpu(func() {
					inParallel(4, shape.requests, func(i int) {
						got := fetch(http.MethodPost, "http://"+p.addr+"/api/chat", chatBody(i, shape.history))
						expect("the response is the agent's", string(got) == response, true)
					})
					p.awaitRecords(shape.requests, shape.script.calls)
				}) / float64(shape.requests)
				return []float64{cpu * 1e6, cpu * 1e9 / float64(len(response)+len(shape.history))}
			}}
		}
		compare([]string{"µs CPU/request", "ns CPU/byte"}, cost("nginx", startNginx), cost("runstitch", serve()))
		check(stopAgent())
	}
}

func inParallel(workers, jobs int, job func(int)) {
	var done sync.WaitGroup
	for worker := range workers {
		done.Go(func() {
			for i := worker; i < jobs; i += workers {
				job(i)
			}
		})
	}
	done.Wait()
}
