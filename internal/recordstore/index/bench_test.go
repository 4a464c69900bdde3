package index

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

// usualEntries have 20 agents, 100 tenants, 20,000 users, 5 models, and 3 of 50 tools each.
func usualEntries(random *rand.Rand) (entries []Entry) {
	name := func(prefix string, of int) string { return fmt.Sprint(prefix, random.IntN(of)) }
	for num := range int64(BlockSize) {
		h := &record.Head{Order: record.Time(num * int64(3*time.Second)), Row: record.Row{
			State: event.States[2+random.IntN(2)], Reason: "finished", Route: "default", Trigger: "interactive", TraceID: record.Text(name("", 1e9)),
			Agent: record.Text(name("agent", 20)), Tenant: record.Text(name("tenant", 100)), User: record.Text(name("customer-", 20_000)),
			Tags: event.Tags(name("team=", 7) + name(",version=", 2)), Looped: random.IntN(100) == 0,
		}}
		spent := event.Usage{
			InputTokens: event.Known(random.Int64N(200_000)), CacheReadTokens: event.Known(random.Int64N(100_000)),
			OutputTokens: event.Known(random.Int64N(4000)), Cost: event.Dollars(random.Float64()), CostSource: event.CostList,
		}
		h.Usage.SetSpent(spent)
		h.Usage.DurationMS, h.Usage.ToolCalls = event.Known(random.Int64N(100_000)), event.Known(random.Int64N(40))
		h.Models = []record.ModelUsage{{Name: name("model", 5), Usage: spent}}
		var tools []record.ToolTotals
		for i, first := 0, random.IntN(48); i < 3; i++ {
			calls, failed := 1+random.Int64N(12), random.Int64N(11)/10
			tools = append(tools, record.ToolTotals{
				Name: fmt.Sprint("tool", first+i), Calls: calls, Succeeded: calls - failed, Failed: failed, FailedRuns: failed, Timed: calls, DurationMS: random.Int64N(20_000),
			})
		}
		h.SetTools(tools)
		entries = append(entries, Entry{Num: num, Head: h})
	}
	return entries
}

func BenchmarkBuild(b *testing.B) {
	entries := usualEntries(rand.New(rand.NewPCG(1, 2)))
	for b.Loop() {
		b.ReportMetric(float64(Build(entries).Size())/BlockSize, "bytes/run")
	}
}

// BenchmarkMillionRuns is the scan alone. BenchmarkRead in recordstore adds the database.
func BenchmarkMillionRuns(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	built := make([]*Block, 60)
	for i := range built {
		built[i] = Build(usualEntries(random))
	}
	var memory Memory
	parts := make([]Part, 1_000_000/BlockSize)
	for i := range parts {
		block := copyOf(b, built[i%len(built)])
		parts[i].Number, parts[i].Stamp = int64(i), 1
		parts[i].First, parts[i].Last = block.Bounds()
		parts[i].Load = func(Sections) (*Block, error) { return block, nil }
	}
	for _, filter := range []struct {
		name  string
		query record.Query
	}{{"all", record.Query{}}, {"half", record.Query{}.With(record.ByTag("version"), "1")}, {"tenant", record.Query{Tenant: "tenant7"}}} {
		for _, groupBy := range []record.Dimension{"", record.ByAgent, record.ByModel, record.ByUser, record.ByTool} {
			add := func(b *testing.B) {
				b.Helper()
				q := record.TotalsQuery{Query: filter.query, GroupBy: groupBy}
				_, err := Totals(parts, Filter{Query: &q.Query}, &q, &memory, time.Unix(0, 0))
				require.NoError(b, err)
			}
			for _, when := range []string{"new", "again"} {
				b.Run(fmt.Sprint("totals of ", filter.name, " by ", groupBy, " ", when), func(b *testing.B) {
					add(b) // The first query fills the dictionaries.
					for b.Loop() {
						if when == "new" {
							memory.young, memory.old = nil, nil
						}
						add(b)
					}
				})
			}
		}
	}
	for name, query := range map[string]record.Query{"costliest": {Sort: record.SortCost}, "search": {Search: "nobody"}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := List(parts, Filter{Query: &query}, nil, record.DefaultLimit)
				require.NoError(b, err)
			}
		})
	}
}
