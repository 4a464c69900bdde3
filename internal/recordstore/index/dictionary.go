package index

import (
	"bytes"
	"hash/maphash"
	"sync"

	"github.com/runstitch/runstitch/internal/record"
)

// dictionaries number the values of each dimension across blocks. A block looks its
// values up once, and from then on queries group by number. That makes totals by
// user four times as fast (BenchmarkMillionRuns).
type dictionaries struct {
	mu          sync.Mutex
	byDimension map[record.Dimension]*dictionary
}

// A dictionary never forgets a value, so all are dropped when they grow past this.
const (
	maxDictionaryBytes = 96 << 20
	maxDictionaries    = 256
)

func (all *dictionaries) of(dimension record.Dimension) *dictionary {
	all.mu.Lock()
	defer all.mu.Unlock()
	size := 0
	for _, d := range all.byDimension {
		size += d.size()
	}
	if all.byDimension == nil || size > maxDictionaryBytes || len(all.byDimension) > maxDictionaries {
		all.byDimension = map[record.Dimension]*dictionary{}
	}
	if all.byDimension[dimension] == nil {
		all.byDimension[dimension] = &dictionary{seed: maphash.MakeSeed(), byHash: map[uint64]int32{}, names: names{ends: []int{noValue: 0}}}
	}
	return all.byDimension[dimension]
}

// noValue is the id of "", which stands for the runs that have no value.
const noValue = 0

// dictionary holds no pointer for each value, so that a million of them cost the
// garbage collector nothing.
type dictionary struct {
	// seed also tells this dictionary from all others.
	seed maphash.Seed

	mu     sync.Mutex
	byHash map[uint64]int32
	names  names
}

// names are values by their ids. They are only ever appended to.
type names struct {
	text []byte
	ends []int
}

func (n *names) at(id int32) []byte {
	if id == noValue {
		return nil
	}
	return n.text[n.ends[id-1]:n.ends[id]]
}

// tableIDs has the id of each label of a table, in the dictionary with that seed.
type tableIDs struct {
	seed maphash.Seed
	ids  []int32
	// end is above every id.
	end int
}

func (d *dictionary) idsOf(t *table) *tableIDs {
	if known := t.ids.Load(); known != nil && known.seed == d.seed {
		return known
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	found := &tableIDs{seed: d.seed, ids: make([]int32, t.values)}
	for label := range found.ids {
		found.ids[label] = d.add(t.value(label))
	}
	found.end = len(d.names.ends)
	if t != noTable {
		t.ids.Store(found)
	}
	return found
}

func (d *dictionary) add(value []byte) int32 {
	// A value whose hash is taken gets the next one that is free.
	for hash := maphash.Bytes(d.seed, value); ; hash++ {
		id, taken := d.byHash[hash]
		if !taken {
			id = int32(len(d.names.ends))
			d.byHash[hash] = id
			d.names.text = append(d.names.text, value...)
			d.names.ends = append(d.names.ends, len(d.names.text))
		}
		if !taken || bytes.Equal(d.names.at(id), value) {
			return id
		}
	}
}

// snapshot returns the names of all ids given out so far.
func (d *dictionary) snapshot() *names {
	d.mu.Lock()
	defer d.mu.Unlock()
	return new(d.names)
}

func (d *dictionary) size() int {
	const bytesPerID = 36
	n := d.snapshot()
	return len(n.text) + bytesPerID*len(n.ends)
}
