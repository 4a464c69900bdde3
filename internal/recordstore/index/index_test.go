package index

import (
	"encoding/binary"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

// Package recordstore tests lists and totals against a plain count.

func TestAColumnKeepsAnyNumbers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bound := int64(math.MaxInt64) >> rapid.IntRange(0, 63).Draw(t, "shift")
		values := rapid.SliceOf(rapid.Int64Range(-bound-1, bound)).Draw(t, "values")
		c := newColumn(values)
		w := writer{}
		w.columns(c)
		r := reader{rest: w.out}
		require.Equal(t, []column{c}, r.columns())
		for i, want := range values {
			require.Equal(t, want, c.at(i))
		}
	})
}

func TestNthAgreesWithASort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.OneOf(rapid.Int32Range(0, 3), rapid.Int32Min(0)), 1, 200).Draw(t, "values")
		n := rapid.IntRange(0, len(values)-1).Draw(t, "n")
		want := slices.Sorted(slices.Values(values))
		require.Equal(t, want[n], durations(values).nth(n))
		require.Equal(t, want[n], slices.Min(values[n:]))
	})
}

func costlyBlock() *Block {
	var entries []Entry
	for num := range int64(BlockSize) {
		head := &record.Head{Order: record.Time(num), Row: record.Row{State: event.StateFailed, User: "ann"}}
		head.Usage.InputTokens, head.Usage.OutputTokens = event.Known(math.MaxInt64), event.Known(-5)
		head.SetTools([]record.ToolTotals{{Name: "search", Calls: 1, Failed: 1}})
		entries = append(entries, Entry{Num: num, Head: head})
	}
	return Build(entries)
}

func TestAbsurdFiguresDoNotTurnATotalNegative(t *testing.T) {
	block := costlyBlock()
	parts := slices.Repeat([]Part{{Last: BlockSize, Load: func(Sections) (*Block, error) { return block, nil }}}, 5)
	totals, err := Totals(parts, Filter{Query: &record.Query{}}, &record.TotalsQuery{GroupBy: record.ByUser}, &Memory{}, time.Now())
	require.NoError(t, err)
	require.Equal(t, []event.Count{event.Known(math.MaxInt64), event.Known(0)}, []event.Count{totals.Groups[0].InputTokens, totals.OutputTokens})
}

func TestPercentilesOfManyDurationsAgreeWithASort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		least := rapid.Int32Range(0, math.MaxInt32-1).Draw(t, "least")
		spread := rapid.Int32Range(1, math.MaxInt32-least).Draw(t, "spread")
		var all, known durations
		for range rapid.IntRange(histogramFrom-2, 2*histogramFrom).Draw(t, "runs") {
			duration := (least + random.Int32N(spread)) * min(random.Int32N(9), 1)
			all = append(all, duration)
			if duration > 0 {
				known = append(known, duration)
			}
		}
		var want record.Durations
		if slices.Sort(known); len(known) > 0 {
			want = durationsOf(known[(len(known)+1)/2-1], known[(len(known)*19+19)/20-1])
		}
		require.Equal(t, want, percentiles([]durations{all[:100], all[100:]}))
	})
}

func TestABlockIsNumberedAgainByANewDictionary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	partOf := func(b *Block) Part {
		return Part{Last: math.MaxInt64, Load: func(Sections) (*Block, error) { return b, nil }}
	}
	first, second := partOf(Build(usualEntries(random))), partOf(Build(usualEntries(random)))
	q := &record.TotalsQuery{GroupBy: record.ByUser}
	want, err := Totals([]Part{first, second}, Filter{Query: &q.Query}, q, &Memory{}, time.Unix(0, 0))
	require.NoError(t, err)
	got, err := Totals([]Part{second, first}, Filter{Query: &q.Query}, q, &Memory{}, time.Unix(0, 0))
	require.NoError(t, err)
	require.Equal(t, want, got)
}

// copyOf takes a block through its stored form.
func copyOf(tb testing.TB, b *Block) *Block {
	tb.Helper()
	decoded := &Block{}
	for _, section := range b.Encode() {
		var err error
		decoded, err = decoded.With(section)
		require.NoError(tb, err)
	}
	return decoded
}

func TestABlockThatWasChangedIsRefused(t *testing.T) {
	block := costlyBlock()
	require.Equal(t, maps.Collect(block.Encode()), maps.Collect(copyOf(t, block).Encode()))
	for _, encoded := range block.Encode() {
		for i := 0; i < len(encoded); i += 37 {
			damaged := slices.Clone(encoded)
			damaged[i] ^= 1
			_, err := new(Block).With(damaged)
			require.Error(t, err)
			_, err = new(Block).With(encoded[:i])
			require.Error(t, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, encoded := range costlyBlock().Encode() {
		f.Add(encoded[:len(encoded)-checksumBytes])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		block, err := new(Block).With(binary.LittleEndian.AppendUint64(slices.Clip(data), xxhash.Sum64(data)))
		require.NotEqual(t, block == nil, err == nil)
	})
}

func TestKeptSummariesNeverChangeAnAnswer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	blocks := make([]*Block, 4)
	for i := range blocks {
		blocks[i] = Build(usualEntries(random)[:600+i])
	}
	rapid.Check(t, func(t *rapid.T) {
		var memory Memory
		stored := map[int64]Part{}
		for range 12 {
			number := rapid.SampledFrom([]int64{0, 1, stretchBlocks, 4 * stretchBlocks}).Draw(t, "number")
			which := rapid.IntRange(0, len(blocks)).Draw(t, "block")
			delete(stored, number)
			if which < len(blocks) {
				part := Part{Number: number, Stamp: int64(which + 1), Load: func(Sections) (*Block, error) { return blocks[which], nil }}
				part.First, part.Last = blocks[which].Bounds()
				part.Outdated = rapid.SampledFrom([]map[int64]bool{nil, {1: true}, {2: true}}).Draw(t, "outdated")
				stored[number] = part
			}
			q := rapid.SampledFrom([]record.TotalsQuery{
				{GroupBy: record.ByAgent},
				{GroupBy: record.ByAgent, Detail: record.CountsOnly},
				{GroupBy: record.ByModel},
				{GroupBy: record.ByUser},
				{GroupBy: record.ByUser, Query: record.Query{Limit: 2 * fewValues}},
				{GroupBy: record.ByUser, Query: record.Query{Limit: 3}},
				{GroupBy: record.ByUser, Detail: record.CountsOnly},
				{GroupBy: record.ByAgent, Query: record.Query{Tenant: "tenant7"}},
				{GroupBy: record.ByAgent, Query: record.Query{From: time.Unix(400, 0)}},
				{GroupBy: record.ByAgent, Query: record.Query{Search: "nobody"}},
			}).Draw(t, "query")
			totals := func(memory *Memory) *record.Totals {
				totals, err := Totals(slices.Collect(maps.Values(stored)), Filter{Query: &q.Query}, &q, memory, time.Unix(0, 0))
				require.NoError(t, err)
				return totals
			}
			require.Equal(t, totals(&Memory{}), totals(&memory))
		}
	})
}
