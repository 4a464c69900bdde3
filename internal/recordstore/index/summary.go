package index

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
)

// A summary is one kind of sum over the runs that some conditions select in one
// stretch of blocks. Most stretches never change, and the filters that select many runs
// are few and come again and again. So summaries are kept, which makes such totals at
// least four times as fast (BenchmarkMillionRuns).

// stretchBlocks is how many blocks in a row make a stretch.
const stretchBlocks = 16

// Memory is what queries keep for the next ones, apart from blocks. The zero value is
// ready, and safe for concurrent use.
type Memory struct {
	dictionaries dictionaries

	// Summaries have two generations. When the young one is full, the old one is dropped.
	mu         sync.Mutex
	young, old map[summaryKey]keptSummary
	youngBytes int
}

// generationBytes holds the summaries of several queries over a million runs.
const generationBytes = 32 << 20

type summaryKey struct {
	kind       summaryKind
	conditions string
	stretch    int64
}

type summaryKind struct {
	name string
	// dictionary is the one whose ids the summary has, if any.
	dictionary maphash.Seed
}

type keptSummary struct {
	// version is that of the stretch.
	version uint64
	summary summary
}

// summary is never changed.
type summary interface{ size() int }

func (m *Memory) summary(key summaryKey, version uint64) summary {
	m.mu.Lock()
	defer m.mu.Unlock()
	if kept, ok := m.young[key]; ok && kept.version == version {
		return kept.summary
	}
	if kept, ok := m.old[key]; ok && kept.version == version {
		delete(m.old, key)
		m.put(key, kept)
		return kept.summary
	}
	return nil
}

func (m *Memory) keep(key summaryKey, version uint64, s summary) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.put(key, keptSummary{version, s})
}

func (m *Memory) put(key summaryKey, kept keptSummary) {
	const entryBytes = 200
	if replaced, ok := m.young[key]; ok {
		m.youngBytes -= replaced.summary.size()
	} else {
		m.youngBytes += entryBytes + len(key.conditions)
	}
	if m.young == nil || m.youngBytes > generationBytes {
		m.young, m.old, m.youngBytes = map[summaryKey]keptSummary{}, m.young, 0
	}
	m.young[key] = kept
	m.youngBytes += kept.summary.size()
}

// scan is one query for totals.
type scan struct {
	*selection
	memory    *Memory
	stretches []stretch
}

type stretch struct {
	number int64
	parts  []*Part
	// version changes with any of the stretch's runs.
	version uint64
	// keepable says that the conditions alone decide which of its runs are selected.
	keepable bool
}

// The numbers of stretches that are not made of stored blocks in a row.
const (
	unstoredStretch = -1
	joinedStretch   = -2
)

var versionSeed = maphash.MakeSeed()

func newScan(parts []Part, f Filter, memory *Memory) *scan {
	s := &scan{selection: newSelection(f), memory: memory}
	byNumber := map[int64]stretch{}
	for i := range parts {
		part, number := &parts[i], int64(unstoredStretch)
		if !s.overlaps(part) {
			continue
		}
		if part.Stamp != 0 {
			number = part.Number / stretchBlocks
		}
		next, seen := byNumber[number]
		next.keepable = (next.keepable || !seen) && number != unstoredStretch && s.covers(part) && f.Named == nil && f.Query.Search == ""
		next.version += maphash.Comparable(versionSeed, [2]int64{part.Number, part.Stamp})
		for num := range part.Outdated {
			next.version += maphash.Comparable(versionSeed, num)
		}
		next.number, next.parts = number, append(next.parts, part)
		byNumber[number] = next
	}
	s.stretches = slices.Collect(maps.Values(byNumber))
	return s
}

// each calls visit with each of some parts that has selected rows as the current
// block. The block has some sections besides those of the filter.
func (s *scan) each(parts []*Part, more Sections, visit func() error) error {
	for _, part := range parts {
		found, err := s.read(part, more)
		if found {
			err = visit()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// summarizer makes the summaries of one kind.
type summarizer[S summary] interface {
	// describe also names the sections that add reads.
	describe() (summaryKind, Sections)
	// add takes in the selected rows of the current block.
	add() error
	// take returns all that was added, and starts afresh.
	take() S
}

// joinedStretches has as one all the stretches that seldom change. That suits a summary
// that is as large for one stretch as for many.
func (s *scan) joinedStretches() (stretches []stretch) {
	const busyStretches = 2
	joined := stretch{number: joinedStretch, keepable: true}
	var newest int64
	for i := range s.stretches {
		newest = max(newest, s.stretches[i].number)
	}
	rest := stretch{number: unstoredStretch}
	for _, next := range s.stretches {
		into := &rest
		if next.keepable && next.number <= newest-busyStretches {
			into = &joined
		}
		into.parts, into.version = append(into.parts, next.parts...), into.version+next.version
	}
	return slices.DeleteFunc([]stretch{joined, rest}, func(s stretch) bool { return len(s.parts) == 0 })
}

// summarize returns a summary of each stretch.
func summarize[S summary](s *scan, stretches []stretch, maker summarizer[S]) ([]S, error) {
	kind, sections := maker.describe()
	key := summaryKey{kind: kind, conditions: fmt.Sprintf("%q", s.conditions)}
	summaries := make([]S, len(stretches))
	for i, next := range stretches {
		key.stretch = next.number
		if kept, ok := s.memory.summary(key, next.version).(S); ok && next.keepable {
			summaries[i] = kept
			continue
		}
		if err := s.each(next.parts, sections, maker.add); err != nil {
			return nil, err
		}
		summaries[i] = maker.take()
		if next.keepable {
			s.memory.keep(key, next.version, summaries[i])
		}
	}
	return summaries, nil
}
