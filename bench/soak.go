package main

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var (
	soakTime  = flag.Duration("soak", time.Minute, "how long the soak runs")
	soakRate  = flag.Int("soak-rate", 300, "the soak's runs per second, if the machine keeps up")
	soakSmall = flag.Bool("soak-small", false, "soak with small bounds on the runs that are kept, so that any later growth is a leak")
)

// soak mixes runs that finish, wait, hit a budget, lose their client, lose their
// agent and are pushed, and prints memory over time and the goroutines left.
func soak() {
	whole := aisdk.script(3, 5, "").String()
	responses := map[string]string{
		"waits": aisdk.script(1, 10, "").frames[0] + strings.Replace(aisdk.call[0], `"ID"`, `"c"`, 1) + data(`{"type":"finish","finishReason":"tool-calls"}`),
		"dies":  whole[:len(whole)/2], "hangs": whole[:len(whole)/2],
	}
	addr, stopAgent := startAgent(func(w http.ResponseWriter, r *http.Request) {
		must(io.Copy(io.Discard, r.Body))
		w.Header().Set("Content-Type", "text/event-stream")
		response, unusual := responses[r.Header.Get("Fate")]
		if !unusual {
			response = whole
		}
		_, _ = io.WriteString(w, response) // The proxy may have disconnected.
		_ = http.NewResponseController(w).Flush()
		if r.Header.Get("Fate") == "hangs" {
			<-r.Context().Done()
		} else if r.Header.Get("Fate") == "dies" {
			panic(http.ErrAbortHandler)
		}
	})
	defer func() { check(stopAgent()) }()
	push := freeAddr()
	fresh := serve()(addr).goroutines()
	p := startSoaked(addr, "--push", push, "--quota", "per=conversation, every=hour, runs=1000000", "--quota", "per=all, every=day, cost=1000, action=report")

	const conversations, reports = 500, 15
	pace := time.Second / time.Duration(*soakRate)
	runs := int(*soakTime / pace)
	begin, ticker := time.Now(), time.NewTicker(pace)
	defer ticker.Stop()
	for i := range runs {
		<-ticker.C
		url, body := "http://"+p.addr+"/api/chat", chatBody(i%conversations, "hello")
		switch fate := []string{"finishes", "waits", "budget", "hangs", "dies", "pushed", "unified"}[i%7]; fate {
		case "pushed":
			fetch(http.MethodPost, "http://"+push+"/v1/streams", strings.NewReader(whole))
		case "budget":
			fetch(http.MethodPost, url, body, "Runstitch-Budget", "tool_calls=2, duration=1h")
		case "unified":
			fetch(http.MethodPost, url, body, "Runstitch-Events", "unified, hold")
		case "hangs", "dies":
			check(send(http.MethodPost, url, body, "Fate", fate).Body.Close())
		default:
			fetch(http.MethodPost, url, body, "Fate", fate)
		}
		if (i+1)%(runs/reports) == 0 {
			fmt.Printf("  %8s %7d runs %6.1f MiB resident, %6.1f of it not files\n", time.Since(begin).Round(time.Second), i+1, p.kibibytes("VmRSS")/1024, p.kibibytes("RssAnon")/1024)
		}
	}
	client.CloseIdleConnections()
	time.Sleep(5 * time.Second)
	fmt.Printf("  goroutines: %d when fresh, %d at the end\n", fresh, p.goroutines())
}

func startSoaked(upstream string, flags ...string) *process {
	if !*soakSmall {
		return serve(flags...)(upstream)
	}
	p := newProcess()
	return p.start(*runstitch, "serve", "--config", p.config(p.printConfig(upstream, flags...)),
		"--config", "yaml:processors::agent_run::limits: {remembered_mib: 2, waiting_runs: 1000}",
		"--config", "yaml:receivers::agent_stream::max_waiting_runs: 1000")
}

// goroutines ends the process, and counts those of its own in the dump.
func (p *process) goroutines() int {
	check(p.cmd.Process.Signal(syscall.SIGQUIT))
	_ = p.cmd.Wait() // It was told to quit.
	dump := must(os.ReadFile(filepath.Join(p.dir, "log")))
	return bytes.Count(dump, []byte("\ncreated by ")) - bytes.Count(dump, []byte("\ncreated by runtime."))
}

// pastLimits sends input past each limit, and prints what that costs.
func pastLimits() {
	huge := strings.Repeat("x", 200<<20)
	oneCall := func(frame string) string {
		return aisdk.open[0] + frame + strings.Join(aisdk.close, "")
	}
	var bomb bytes.Buffer
	packer := gzip.NewWriter(&bomb)
	for range 10 {
		must(io.WriteString(packer, huge))
	}
	check(packer.Close())
	const manyRuns = 150_000
	unifiedEvents := func(kind string) string {
		var events strings.Builder
		for i := range manyRuns {
			events.WriteString(`{"type":"` + kind + `","seq":1,"run_id":"` + strconv.Itoa(i) + "\"}\n")
		}
		return events.String()
	}
	for _, c := range []struct{ name, request, response, encoding, pushed string }{
		{name: "an event of 200 MiB", response: oneCall(strings.Replace(aisdk.call[0], "TEXT", huge, 1))},
		{name: "JSON 5 million deep", response: oneCall(strings.Replace(aisdk.call[0], `"TEXT"`, strings.Repeat("[", 5e6)+strings.Repeat("]", 5e6), 1))},
		{name: "an id of 10 MiB", response: oneCall(strings.Replace(aisdk.call[0], "ID", huge[:10<<20], 1))},
		{name: "a request of 200 MiB", request: huge, response: oneCall("")},
		{name: "gzip that unpacks to 2 GiB", response: bomb.String(), encoding: "gzip"},
		{name: "a run of 200,000 calls", response: aisdk.script(200_000, 0, "").String()},
		{name: "150,000 open runs", pushed: unifiedEvents("run.started")},
		{name: "150,000 waiting runs", pushed: unifiedEvents("run.waiting")},
	} {
		addr, stopAgent := startAgent(func(w http.ResponseWriter, r *http.Request) {
			must(io.Copy(io.Discard, r.Body))
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("Content-Encoding", c.encoding)
			must(io.WriteString(w, c.response))
		})
		push := freeAddr()
		p := serve("--push", push)(addr)
		cpu := p.cpu(func() {
			if c.pushed != "" {
				fetch(http.MethodPost, "http://"+push+"/v1/streams", strings.NewReader(c.pushed))
				return
			}
			got := fetch(http.MethodPost, "http://"+p.addr+"/api/chat", chatBody(0, c.request))
			expect("the response is the agent's", string(got) == c.response, true)
			time.Sleep(time.Second)
		})
		fmt.Printf("  %-34s %6.2f s CPU %6.0f MiB peak\n", c.name, cpu, p.kibibytes("VmHWM")/1024)
		p.stop()
		check(stopAgent())
	}
}
