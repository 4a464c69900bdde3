//go:build unix

package store_test

import (
	"context"
	"flag"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/exporter/runrecordexporter/internal/live"
	"github.com/runstitch/runstitch/exporter/runrecordexporter/internal/store"
	"github.com/runstitch/runstitch/exporter/runrecordexporter/internal/store/storetest"
	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/record/recordtest"
)

var storedRuns = flag.Int("runs", 20_000, "the number of runs that BenchmarkRead stores first")

func cpuTime(b *testing.B) time.Duration {
	b.Helper()
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// usualRun has the given number of spans, and a few of 50 tools.
func usualRun(id string, spans int) *recordtest.Run {
	run, first := recordtest.NewRun("", id, epoch), rand.IntN(48)
	run.Labels.Agent, run.Labels.ConversationID, run.Labels.MessageID = "ops", ids.NewRun(), ids.NewRun()
	run.Totals.Summary = "The agent ended by itself. 18 succeeded, 1 failed."
	for i := range spans - 1 {
		run.Call("tool_"+strconv.Itoa(first+i%3), []event.Outcome{event.OutcomeFailed, event.OutcomeSucceeded}[min(i, 1)])
	}
	return run.Note(event.Event{Type: event.TypeReply}).Complete()
}

// BenchmarkWrite stores runs of 20 spans. Its CPU time is this process's alone,
// and so leaves out a PostgreSQL server's.
func BenchmarkWrite(b *testing.B) {
	for _, backend := range storetest.Backends {
		for _, load := range []struct {
			name                       string
			runs, spans, spansPerBatch int
			interleaved                bool
		}{
			{"whole runs", 1000, 20, 2000, false},
			{"1000 runs at once in batches of 100 spans", 1000, 20, 100, true},
			{"1000 runs at once in batches of 10 spans", 1000, 20, 10, true},
			{"one run of 10000 calls in batches of 10 spans", 1, 10_001, 10, false},
		} {
			b.Run(backend.Name+"/"+load.name, func(b *testing.B) {
				s := backend.New(b).Open(b)
				var cpu time.Duration
				for b.Loop() {
					b.StopTimer()
					spans := make([]ptrace.Span, load.runs*load.spans)
					for r := range load.runs {
						for i, span := range usualRun(ids.NewRun(), load.spans).Spans {
							if load.interleaved {
								spans[i*load.runs+r] = span
							} else {
								spans[r*load.spans+i] = span
							}
						}
					}
					var batches []ptrace.Traces
					for batch := range slices.Chunk(spans, load.spansPerBatch) {
						batches = append(batches, recordtest.Traces(batch...))
					}
					b.StartTimer()
					cpu -= cpuTime(b)
					for _, batch := range batches {
						_, err := s.Write(b.Context(), record.Spans(batch, content.PolicyNone))
						require.NoError(b, err)
					}
					cpu += cpuTime(b)
				}
				b.ReportMetric(float64(b.N*load.runs)/b.Elapsed().Seconds(), "runs/s")
				b.ReportMetric(float64(cpu.Microseconds())/float64(b.N*load.runs*load.spans), "cpu-µs/span")
			})
		}
	}
}

// variedRuns yields runs from..to of a history of 30 days: 100 tenants, 20 agents,
// 50 tools, conversations of 5 runs, and rare values of every filter.
func variedRuns(templates [][]record.Span, from, to int) iter.Seq2[record.Key, *record.Span] {
	return func(yield func(record.Key, *record.Span) bool) {
		for n := from; n < to; n++ {
			shift := time.Duration(n-*storedRuns) * (30 * 24 * time.Hour / time.Duration(*storedRuns))
			for _, span := range templates[n%len(templates)] {
				span.Time, span.StartedAt = span.Time.Add(shift), span.StartedAt.Add(shift)
				if !span.RequestedAt.IsZero() {
					span.RequestedAt = span.RequestedAt.Add(shift)
				}
				if span.EndsTurn() {
					vary(&span, n)
				}
				if !yield(nthKey(n), &span) {
					return
				}
			}
		}
	}
}

func vary(ending *record.Span, n int) {
	sums := *ending.Totals
	ending.Totals, ending.Notes = &sums, nil
	ending.Agent, ending.ConversationID, ending.MessageID = fmt.Sprint("agent", n%20), scattered(n/5), scattered(-n)
	sums.Budgets = []event.Budget{{Name: event.BudgetTokens, Limit: 9, Status: event.BudgetWithin}}
	switch {
	case n%10_007 == 0:
		ending.State, ending.Route, ending.Trigger = event.StateBudgetExhausted, "rare", event.TriggerScheduled
		sums.Budgets[0].Status = event.BudgetExhausted
	case n%23 == 0:
		ending.State = event.StateFailed
	}
}

func scattered(n int) string { return fmt.Sprintf("%x", ids.Trace("", strconv.Itoa(n))) }

func nthKey(n int) record.Key {
	return record.Key{Tenant: fmt.Sprint("tenant", n/5%100), ID: scattered(n)}
}

// BenchmarkRead reports the 99th percentile of each kind of read, while 1,000 runs
// a second are written. Try it with: -bench Read -benchtime 300x -runs 1000000.
func BenchmarkRead(b *testing.B) {
	templates := make([][]record.Span, 97)
	for i := range templates {
		for _, span := range record.Spans(recordtest.Traces(usualRun("r", 20).Spans...), content.PolicyNone) {
			templates[i] = append(templates[i], *span)
		}
	}
	for _, backend := range storetest.Backends {
		b.Run(backend.Name, func(b *testing.B) {
			db := backend.New(b)
			s, began := db.Open(b), time.Now()
			for n := 0; n < *storedRuns; n += 1000 {
				_, err := s.Write(b.Context(), variedRuns(templates, n, n+1000))
				require.NoError(b, err)
			}
			b.Logf("stored %d runs in %s", *storedRuns, time.Since(began).Round(time.Second))
			defer keepWriting(b, s, templates)()
			for _, read := range reads(live.NewView(s, db.Clock)) {
				b.Run(read.name, func(b *testing.B) {
					var took []time.Duration
					for b.Loop() {
						start := time.Now()
						require.NoError(b, read.do(b.Context(), rand.IntN(*storedRuns)))
						took = append(took, time.Since(start))
					}
					slices.Sort(took)
					b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
					b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
				})
			}
		})
	}
}

func keepWriting(b *testing.B, s *store.Store, templates [][]record.Span) (stop func()) {
	b.Helper()
	var writer sync.WaitGroup
	done, ticker := make(chan struct{}), time.NewTicker(50*time.Millisecond)
	writer.Go(func() {
		for n := *storedRuns; ; n += 50 {
			select {
			case <-done:
				return
			case <-ticker.C:
				_, err := s.Write(b.Context(), variedRuns(templates, n, n+50))
				assert.NoError(b, err)
			}
		}
	})
	return func() {
		close(done)
		ticker.Stop()
		writer.Wait()
	}
}

type read struct {
	name string
	do   func(ctx context.Context, n int) error
}

func reads(reader record.Reader) []read {
	type query = record.Query
	list := func(name string, of func(n int) query) read {
		return read{name, func(ctx context.Context, n int) error {
			_, err := reader.List(ctx, of(n))
			return err
		}}
	}
	overview := func(name string, from time.Time) read {
		return read{name, func(ctx context.Context, n int) error {
			_, err := reader.Totals(ctx, record.TotalsQuery{From: from, Tenant: []string{"", nthKey(n).Tenant}[n%2]})
			return err
		}}
	}
	return []read{
		list("list", func(int) query { return query{} }),
		list("state", func(n int) query { return query{States: event.States[n%7:][:1]} }),
		list("all endings but quiet", func(int) query { return query{States: event.States[2:], Quiet: new(false)} }),
		list("quiet", func(n int) query { return query{Quiet: new(n%2 == 0)} }),
		list("agent", func(n int) query { return query{Agent: fmt.Sprint("agent", n%21)} }),
		list("route", func(n int) query { return query{Route: []string{"default", "rare"}[n%2]} }),
		list("trigger", func(int) query { return query{Trigger: event.TriggerScheduled} }),
		list("tenant", func(n int) query { return query{Tenant: nthKey(n).Tenant} }),
		list("conversation", func(n int) query { return query{Conversation: scattered(n / 5)} }),
		list("message", func(n int) query { return query{Message: scattered(-n)} }),
		list("tool", func(n int) query { return query{Tool: fmt.Sprint("tool_", n%51)} }),
		list("budget status", func(int) query { return query{BudgetStatus: event.BudgetExhausted} }),
		list("time range", func(n int) query {
			return query{To: epoch.Add(-time.Duration(n%720) * time.Hour), From: epoch.AddDate(0, -1, 0)}
		}),
		list("tenant, state and tool", func(n int) query {
			return query{Tenant: nthKey(n).Tenant, States: []event.State{event.StateFailed}, Tool: fmt.Sprint("tool_", n%51)}
		}),
		overview("overview of a day", epoch.Add(-24*time.Hour)),
		overview("overview of 29 days", epoch.Add(-29*24*time.Hour)),
		overview("overview of all", time.Time{}),
		{"one record", func(ctx context.Context, n int) error {
			_, err := reader.Get(ctx, record.Key{ID: scattered(n)})
			return err
		}},
	}
}
