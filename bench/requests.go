package main

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// loops is a load of tool loops in front of a model API. Each request replays the
// history, and each response but the last asks for one more call.
type loops struct {
	runs, requests int
	// chunks are the frames of a response, and resultBytes the size of a tool's result.
	chunks, resultBytes int
	// text is repeated to make a result.
	text string
}

var (
	shortRuns = loops{runs: 20_000, requests: 1, chunks: 10, text: words}
	toolLoops = loops{runs: 320, requests: 30, chunks: 40, resultBytes: 8000, text: words}
	// codingAgents end with a history of 2 MB.
	codingAgents = loops{runs: 16, requests: 300, chunks: 40, resultBytes: 7000, text: sourceCode}
)

// sourceCode is the inside of a JSON string, with the escapes that code brings.
const sourceCode = `func (s *Store) Put(key string) error {\n\tif key == \"\" {\n\t\treturn errors.New(\"the key is empty\")\n\t}\n\treturn s.write(key)\n}\n\n`

const (
	loopClients = 16
	listedModel = "gpt-4o"
	// tokenBudgets need no price, and loopBudgets are all six.
	tokenBudgets = streamBudgets + ", tokens=10000000"
	loopBudgets  = tokenBudgets + ", cost=100000"
)

// costPerRequest measures what matters in front of a model API.
func costPerRequest() {
	nginx, ours := shortRuns.compare("short run")
	goals = append(goals, goal{work: "A short run", unit: "µs in nginx", peer: nginx[0], ours: ours[0], must: 7})
	nginx, ours = toolLoops.compare("tool loop")
	goals = append(goals, goal{work: "A tool loop", unit: "µs in nginx", peer: nginx[0], ours: ours[0], must: 5, mebibytes: ours[1], mostMebibytes: 110})
}

// costOfLargeRequests is for a coding agent, and for ten times the usual sizes.
func costOfLargeRequests() {
	codingAgents.compare("coding agent")
	tenfoldLoops, tenfoldAgents := toolLoops, codingAgents
	tenfoldLoops.runs, tenfoldLoops.resultBytes, tenfoldLoops.chunks = 32, 10*toolLoops.resultBytes, 10*toolLoops.chunks
	tenfoldLoops.compare("tool loop x10")
	tenfoldAgents.runs, tenfoldAgents.resultBytes = 2, 10*codingAgents.resultBytes
	tenfoldAgents.compare("coding agent x10")
}

// compare returns the CPU per request and the peak memory of nginx and of Runstitch.
func (l loops) compare(name string) (nginx, ours []float64) {
	medians := compare([]string{"µs CPU/request", "MiB"},
		l.contender(name+", nginx", listedModel, startNginx),
		l.contender(name+", bare ReverseProxy", listedModel, startBareProxy),
		l.contender(name+", runstitch", listedModel, serve("--budget", loopBudgets)))
	return medians[0], medians[2]
}

// costOfMoney measures what pricing and a quota add to a tool loop.
func costOfMoney() {
	const quota = "per=user, every=day, cost=1000000, runs=1000000"
	compare([]string{"µs CPU/request", "MiB"},
		toolLoops.contender("a model with no price", "unlisted", serve("--budget", tokenBudgets)),
		toolLoops.contender("priced", listedModel, serve("--budget", tokenBudgets)),
		toolLoops.contender("priced, with a quota", listedModel, serve("--budget", tokenBudgets, "--quota", quota)))
}

func (l loops) startModel(model string) (addr string, stop func() error) {
	return startAgent(func(w http.ResponseWriter, r *http.Request) {
		must(io.Copy(io.Discard, r.Body))
		w.Header().Set("Content-Type", "text/event-stream")
		for _, frame := range l.response(model, r.Header.Get("Loop"), must(strconv.Atoi(r.Header.Get("Step")))) {
			must(io.WriteString(w, frame))
			check(http.NewResponseController(w).Flush())
		}
	})
}

func (l loops) contender(name, model string, start func(upstream string) *process) contender {
	return contender{name, func() []float64 {
		addr, stopModel := l.startModel(model)
		defer func() { check(stopModel()) }()
		p := start(addr)
		defer p.stop()
		cpu := p.cpu(func() {
			inParallel(loopClients, l.runs, func(run int) { l.runLoop("http://"+p.addr+"/v1", model, strconv.Itoa(run)) })
			p.awaitRecords(l.runs, l.requests-1)
		})
		return []float64{cpu * 1e6 / float64(l.runs*l.requests), p.kibibytes("VmHWM") / 1024}
	}}
}

func (l loops) runLoop(baseURL, model, run string) {
	result := strings.Repeat(l.text, (l.resultBytes+len(l.text)-1)/len(l.text))
	var history strings.Builder
	history.WriteString(`{"model":"` + model + `","stream":true,"stream_options":{"include_usage":true},"user":"user-` + run +
		`","tools":[{"type":"function","function":{"name":"search"}}],"messages":[{"role":"user","content":"task ` + run + `"}`)
	for step := range l.requests {
		got := fetch(http.MethodPost, baseURL+"/chat/completions", strings.NewReader(history.String()+"]}"),
			"Authorization", "Bearer key", "Loop", run, "Step", strconv.Itoa(step))
		expect("the response is the model's", string(got), strings.Join(l.response(model, run, step), ""))
		fmt.Fprintf(&history, `,{"role":"assistant","content":null,"tool_calls":[%s]},{"role":"tool","tool_call_id":"call_%s_%d","content":"%s"}`,
			searchCall(run, step), run, step, result)
	}
}

func searchCall(run string, step int) string {
	return fmt.Sprintf(`{"index":0,"id":"call_%s_%d","type":"function","function":{"name":"search","arguments":"{\"page\":%[2]d}"}}`, run, step)
}

func (l loops) response(model, run string, step int) (frames []string) {
	head := `{"id":"chatcmpl-` + run + "-" + strconv.Itoa(step) + `","object":"chat.completion.chunk","created":1,"model":"` + model + `",`
	choice := func(fields string) string { return data(head + `"choices":[{"index":0,` + fields + `}]}`) }
	ending := []string{choice(`"delta":{},"finish_reason":"stop"`)}
	if step < l.requests-1 {
		ending = []string{choice(`"delta":{"tool_calls":[` + searchCall(run, step) + `]}`), choice(`"delta":{},"finish_reason":"tool_calls"`)}
	}
	ending = append(ending, data(head+`"choices":[],"usage":{"prompt_tokens":900,"completion_tokens":40,"total_tokens":940}}`), data("[DONE]"))
	for i := range l.chunks - len(ending) {
		frames = append(frames, choice(`"delta":{"content":"`+words[i%40:][:12]+`"}`))
	}
	return append(frames, ending...)
}
