package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

var (
	storedRuns = flag.Int("stored", 1_000_000, "the runs in the store for the queries")
	storeDir   = flag.String("data", "", "a data folder for the queries, which keeps its runs for the next time")
	storeDSN   = flag.String("postgres", "", "a PostgreSQL database for the queries, in place of SQLite")
)

// questions are what an operator asks. Each word in capitals gets a new value for each request.
var questions = []string{
	"api/v1/totals", "api/v1/totals?from=PERIOD&group_by=agent", "api/v1/totals?from=PERIOD&group_by=model",
	"api/v1/totals?from=PERIOD&group_by=user", "api/v1/totals?from=PERIOD&group_by=tool", "api/v1/totals?from=PERIOD&group_by=tag.version",
	"api/v1/totals?agent=AGENT&tag.version=VERSION&group_by=user", "api/v1/totals?user=USER&group_by=model",
	"api/v1/runs?from=PERIOD&sort=cost", "api/v1/runs?failed_tool=TOOL", "api/v1/runs?looped=true&agent=AGENT",
	"", "overview?from=PERIOD", "overview?from=PERIOD&agent=AGENT", "spending?from=PERIOD", "spending?from=PERIOD&group_by=user",
	"compare", "compare?by=tag.version&a=VERSION&b=VERSION", "conversation?id=CHAT", "search?q=USER",
}

func ask(question string, random *rand.Rand) string {
	for word, value := range map[string]func() string{
		"PERIOD":  func() string { return strconv.Itoa(1+random.IntN(historyDays*24)) + "h" },
		"AGENT":   func() string { return fmt.Sprint("agent-", random.IntN(historyAgents)) },
		"VERSION": func() string { return strconv.Itoa(random.IntN(historyVersions)) },
		"USER":    func() string { return fmt.Sprint("user-", skewed(random, historyUsers)) },
		"TOOL":    func() string { return fmt.Sprint("tool-", skewed(random, historyTools)) },
		"CHAT":    func() string { return fmt.Sprint("chat-", random.IntN(*storedRuns/runsPerChat)) },
	} {
		for strings.Contains(question, word) {
			question = strings.Replace(question, word, value(), 1)
		}
	}
	return question
}

// storedQueries times each question by the clock, on a server that has just started
// and goes on storing runs.
func storedQueries() {
	push := freeAddr()
	p := startStore(push)
	stored := p.fillStore(push)
	p.stop()

	p = startStore(push)
	defer p.stop()
	defer keepPushing(push, stored)()
	time.Sleep(5 * time.Second)
	random := rand.New(rand.NewPCG(3, 4)) //nolint:gosec // The load needs no secret.
	for _, question := range questions {
		timeAnswers("/"+question, func() { fetch(http.MethodGet, "http://"+p.status+"/"+ask(question, random), nil) })
	}
	timeAnswers("runstitch totals --server URL --from PERIOD --group-by user", func() {
		check(exec.CommandContext(context.Background(), *runstitch, "totals", "--server", "http://"+p.status, "--from", ask("PERIOD", random), "--group-by", "user").Run())
	})
	fmt.Printf("  %.0f MiB at the peak\n", p.kibibytes("VmHWM")/1024)
}

func timeAnswers(name string, answer func()) {
	const samples = 200
	took := make([]float64, samples)
	for i := range took {
		begin := time.Now()
		answer()
		took[i] = time.Since(begin).Seconds() * 1000
	}
	first := took[0]
	slices.Sort(took)
	fmt.Printf("  %-62s %5.0f ms first %5.0f ms median %5.0f ms p99\n", name, first, took[samples/2], took[samples*99/100-1])
}

func startStore(push string) *process {
	*storeDir = cmp.Or(*storeDir, scratch+"/stored")
	p := newProcess()
	config := p.printConfig(freeAddr(), "--push", push, "--data", *storeDir)
	if *storeDSN != "" {
		before, sqlite, _ := strings.Cut(config, "sqlite:\n")
		_, after, _ := strings.Cut(sqlite, "\n")
		config = before + "postgres: {dsn: " + strconv.Quote(*storeDSN) + "}\n" + after
	}
	return p.start(*runstitch, "serve", "--config", p.config(config))
}

func (p *process) storedRuns() int {
	var totals struct{ Runs int }
	check(json.Unmarshal(fetch(http.MethodGet, "http://"+p.status+"/api/v1/totals", nil), &totals))
	return totals.Runs
}

// fillStore spreads the runs that the store lacks over the history's days, and returns how many it then has.
func (p *process) fillStore(push string) int {
	const runsPerPush = 500
	have, begin := p.storedRuns(), time.Now()
	if have >= *storedRuns {
		return have
	}
	history := historyDays * 24 * time.Hour
	gap := history / time.Duration(*storedRuns)
	startOf := func(run int) time.Time { return begin.Add(time.Duration(run)*gap - history - time.Minute) }
	for first := have; first < *storedRuns; first += runsPerPush {
		pushRuns(push, first, min(first+runsPerPush, *storedRuns), startOf)
	}
	p.await("the records", func() bool { return p.storedRuns() == *storedRuns })
	fmt.Printf("  stored %d runs in %s\n", *storedRuns-have, time.Since(begin).Round(time.Second))
	time.Sleep(5 * time.Second) // The newest are still being indexed.
	return *storedRuns
}

// keepPushing adds 100 runs a second, from the given number on.
func keepPushing(push string, run int) (stop func()) {
	const runsPerPush = 10
	ticker, stopping := time.NewTicker(100*time.Millisecond), make(chan struct{})
	var pusher sync.WaitGroup
	pusher.Go(func() {
		for ; ; run += runsPerPush {
			select {
			case <-stopping:
				return
			case now := <-ticker.C:
				pushRuns(push, run, run+runsPerPush, func(int) time.Time { return now.Add(-time.Minute) })
			}
		}
	})
	return func() {
		close(stopping)
		pusher.Wait()
	}
}
