// Command bench runs the built binary and its peers side by side on loopback,
// checks their output, and prints what each costs. It reads /proc, so it needs
// Linux, and it needs nginx and jq on the PATH.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
)

var (
	runstitch = flag.String("runstitch", "../bin/runstitch", "our binary")
	stock     = flag.String("stock", "../.build/peer/otelcol-peer", "the stock Collector, built from peer.yaml")
	only      = flag.String("run", "", "run only the benchmarks that match this regular expression")
	repeats   = flag.Int("count", 3, "runs of each measurement; the median is printed")
	bareProxy = flag.String("bare-proxy", "", "internal: be the bare ReverseProxy for this upstream")
	loopFor   = flag.Int("loop", 0, "internal: be a command that makes so many requests to OPENAI_BASE_URL")
)

var benchmarks = []struct {
	name string
	run  func()
}{
	{"requests", costPerRequest},
	{"large", costOfLargeRequests},
	{"money", costOfMoney},
	{"proxy", proxyCPU},
	{"delay", proxyDelay},
	{"memory", proxyMemory},
	{"push", pushedEvents},
	{"otlp", interleavedRuns},
	{"passthrough", foreignTraces},
	{"records", durableRecords},
	{"queries", storedQueries},
	{"read", readCapture},
	{"exec", execOverhead},
	{"dialects", everyDialect},
	{"options", proxyOptions},
	{"shapes", unusualShapes},
	{"limits", pastLimits},
	{"soak", soak},
}

// scratch holds configs, data folders and captures.
var scratch string

func main() {
	flag.Parse()
	if *bareProxy != "" {
		serveBareProxy(flag.Arg(0), *bareProxy)
		return
	}
	if *loopFor > 0 {
		commandLoop(*loopFor).runLoop(os.Getenv("OPENAI_BASE_URL"), listedModel, "1")
		return
	}
	scratch = must(os.MkdirTemp("", "runstitch-bench"))
	defer os.RemoveAll(scratch)
	wanted := regexp.MustCompile(*only)
	for _, benchmark := range benchmarks {
		if wanted.MatchString(benchmark.name) {
			fmt.Printf("\n%s\n", benchmark.name)
			benchmark.run()
		}
	}
	printGoals()
}

// contender measures one program once, and returns one figure per column.
type contender struct {
	name    string
	measure func() []float64
}

// compare takes turns between the contenders, so that a slow spell of the
// machine falls on all. It prints medians and their ratios to the first row, and
// returns the medians by contender and column.
func compare(columns []string, contenders ...contender) [][]float64 {
	samples := make([][][]float64, len(contenders))
	for range *repeats {
		for i, c := range contenders {
			samples[i] = append(samples[i], c.measure())
		}
	}
	medians := make([][]float64, len(contenders))
	for i, c := range contenders {
		fmt.Printf("  %-38s", c.name)
		for column, unit := range columns {
			figure := median(samples[i], column)
			medians[i] = append(medians[i], figure)
			fmt.Printf(" %12.2f %s (%.2fx)", figure, unit, figure/medians[0][column])
		}
		fmt.Println()
	}
	return medians
}

func median(samples [][]float64, column int) float64 {
	figures := make([]float64, len(samples))
	for i, sample := range samples {
		figures[i] = sample[column]
	}
	return quantile(figures, 0.5)
}

func quantile(figures []float64, q float64) float64 {
	slices.Sort(figures)
	return figures[int(q*float64(len(figures)))]
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// check ends the run: a figure for wrong or missing output would be worthless.
func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func expect[T comparable](what string, got, want T) {
	if got != want {
		log.Panicf("%s: got %v, want %v", what, got, want)
	}
}
