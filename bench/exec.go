package main

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"
)

// commandLoop is what a command does with the flag -loop.
func commandLoop(requests int) loops {
	loop := toolLoops
	loop.requests = requests
	return loop
}

// execOverhead measures what `runstitch exec` adds to a command by the clock: to one
// that does nothing, and to tool loops of the usual length and ten times that.
func execOverhead() {
	compareWithExec("true", 30, "", "true")
	for _, requests := range []int{toolLoops.requests, 10 * toolLoops.requests} {
		addr, stopModel := commandLoop(requests).startModel(listedModel)
		count := strconv.Itoa(requests)
		compareWithExec(count+" requests", 5, "http://"+addr+"/v1", must(os.Executable()), "-loop", count)
		check(stopModel())
	}
}

func compareWithExec(name string, times int, baseURL string, command ...string) {
	data := must(os.MkdirTemp(scratch, ""))
	timed := func(name string, command []string) contender {
		return contender{name, func() []float64 {
			took := make([]float64, times)
			for i := range took {
				cmd := exec.CommandContext(context.Background(), command[0], command[1:]...)
				cmd.Env = []string{"HOME=" + data, "PATH=" + os.Getenv("PATH"), "OPENAI_BASE_URL=" + baseURL}
				begin := time.Now()
				check(cmd.Run())
				took[i] = time.Since(begin).Seconds() * 1000
			}
			return []float64{quantile(took, 0.5), quantile(took, 0.95)}
		}}
	}
	wrapper := []string{*runstitch, "exec", "--data", data, "--budget", loopBudgets, "--"}
	compare([]string{"ms median", "ms p95"}, timed(name, command), timed(name+", under exec", slices.Concat(wrapper, command)))
}
