package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"
)

// How many of each name a history has. Users and tools are skewed towards the first few.
const (
	historyDays     = 28
	historyAgents   = 8
	historyUsers    = 100_000
	historyTools    = 200
	historyVersions = 6
	runsPerChat     = 4
)

// The last of historyModels has no price.
var historyModels = []string{"gpt-4o", "gpt-4o-mini", "claude-sonnet-4-5", "gemini-2.5-flash", "house-model"}

func skewed(random *rand.Rand, n int) int { return random.IntN(random.IntN(n) + 1) }

// pushRuns pushes the runs with the numbers from first up to end, as unified events.
func pushRuns(addr string, first, end int, startOf func(run int) time.Time) {
	var body bytes.Buffer
	for run := first; run < end; run++ {
		writeRun(&body, run, startOf(run))
	}
	fetch(http.MethodPost, "http://"+addr+"/v1/streams", &body)
}

// writeRun writes the same run for the same number.
func writeRun(body *bytes.Buffer, run int, now time.Time) {
	random := rand.New(rand.NewPCG(uint64(run), 7)) //nolint:gosec // The load has to be the same each time.
	id, seq := fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64()), 0
	write := func(kind, fields string, values ...any) {
		seq++
		now = now.Add(time.Duration(random.IntN(2000)) * time.Millisecond)
		fmt.Fprintf(body, `{"type":%q,"run_id":%q,"seq":%d,"time":%q,%s}`+"\n", kind, id, seq, now.UTC().Format(time.RFC3339Nano), fmt.Sprintf(fields, values...))
	}
	write("run.started", `"agent":"agent-%d","model":%q,"user":"user-%d","conversation_id":"chat-%d","tags":{"version":"%d"}`,
		random.IntN(historyAgents), historyModels[random.IntN(len(historyModels))], skewed(random, historyUsers), run/runsPerChat, random.IntN(historyVersions))
	for call := range random.IntN(5) {
		outcome := "succeeded"
		if random.IntN(20) == 0 {
			outcome = "failed"
		}
		write("tool.finished", `"call_id":"%d","tool_name":"tool-%d","outcome":%q,"duration_ms":%d,"arguments":{"page":%d}`,
			call, skewed(random, historyTools), outcome, random.IntN(900), random.IntN(2))
	}
	write("usage", `"input_tokens":%d,"output_tokens":%d`, 500+random.IntN(50_000), random.IntN(900))
	write("reply", `"text":"Done."`)
	state := "completed"
	if random.IntN(25) == 0 {
		state = "failed"
	}
	write("run.finished", `"state":%q`, state)
}
