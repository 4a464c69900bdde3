package lineage

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/statestore"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// A head's past moves to a chunk once it has this many steps or ids.
const (
	chunkSteps = 8
	chunkIDs   = 64
)

// spilled says how much of a run is in storage.
type spilled struct {
	hasHead bool
	chunks  int
	// newSteps counts the past steps that are in no chunk, and idPosition is where
	// the ids begin that are in none.
	newSteps, idPosition int
}

func chunkKey(headKey string, number int) string { return headKey + "/" + strconv.Itoa(number) }

// head returns a copy of the run to save, which lacks only its turn and Seq. It is
// nil without storage. The caller holds the run's output lock, which orders the writes.
func (t *Table) head(r *run, now time.Time) *storedRun {
	if t.store == nil {
		return nil
	}
	head := &storedRun{
		Version: formatVersion, SavedAt: now, Class: cmp.Or(r.class, classWaiting), Named: r.named, key: runPrefix + r.key().String(),
		Run:      storeIdentity(&turn.Run{Tenant: r.tenant, ID: r.id, Trace: r.trace, Labels: r.labels}),
		ShownSeq: r.shownSeq, Owners: slices.Clone(r.owners), Names: slices.Clone(r.names), Ending: r.ending, Stop: storeStop(r.verdict, r.refusedAt, r.toldAt),
		UserMessages: slices.Clone(r.userMessages), Reminders: slices.Clone(r.reminders), HadMain: r.hadMain, HadTools: r.hadTools,
		SummarizedAt: r.summarizedAt, LegacyKeys: r.legacyKeys,
	}
	for id, a := range r.agents {
		if head.Agents == nil {
			head.Agents = map[string]agent{}
		}
		head.Agents[id] = *a
	}
	for _, s := range r.open {
		if s.state != stepStreaming {
			head.Open = append(head.Open, storeStep(s))
		}
	}
	for _, s := range r.past[max(0, len(r.past)-r.spilled.newSteps):] {
		head.Newest.Steps = append(head.Newest.Steps, storeStep(s))
	}
	uses, next := r.ids.Since(r.spilled.idPosition)
	head.Newest.IDs = storeIDs(uses)
	if len(head.Newest.Steps) >= chunkSteps || len(uses) >= chunkIDs {
		head.spills = true
		r.spilled = spilled{chunks: r.spilled.chunks + 1, idPosition: next}
	}
	head.Chunks, r.spilled.hasHead = r.spilled.chunks, true
	return head
}

// saveAgain saves a run that has changed outside an exchange, if it is one that is
// saved. The caller holds the run's output lock, and not the Table's.
func (t *Table) saveAgain(r *run) error {
	t.mu.Lock()
	var head *storedRun
	if t.runs[r.key()] == r && r.spilled.hasHead {
		head = t.head(r, r.restedAt)
	}
	t.mu.Unlock()
	if head == nil {
		return nil
	}
	head.Run.Turn, head.Run.Seq = r.out.turn, r.out.seq
	return t.save(head)
}

func (t *Table) save(head *storedRun) error {
	if head.spills {
		chunk := head.Newest
		chunk.Version, head.Newest = formatVersion, storedChunk{}
		if err := t.put(chunkKey(head.key, head.Chunks), &chunk); err != nil {
			return err
		}
	}
	return t.put(head.key, head)
}

func (t *Table) put(key string, stored any) error {
	if t.store == nil {
		return nil
	}
	value, err := json.Marshal(stored, event.JSONOptions)
	if err != nil {
		return fmt.Errorf("save a waiting run: %w", err)
	}
	t.store.Put(key, value)
	return nil
}

func (t *Table) erase(r *run) {
	if !r.spilled.hasHead {
		return
	}
	key := runPrefix + r.key().String()
	t.store.Delete(key)
	for number := 1; number <= r.spilled.chunks; number++ {
		t.store.Delete(chunkKey(key, number))
	}
	r.spilled = spilled{}
}

// loaded is what Load has read and Start has yet to take in, by storage key.
type loaded struct {
	heads     map[string]*storedRun
	chunks    map[string]*storedChunk
	snapshots map[string]*storedSnapshot
	v1        map[string]*storedV1
}

// Load takes in a stored value before Start. Other users' keys are passed over. After
// an error the value is left in storage as it is.
func (t *Table) Load(key string, value []byte) error {
	l := &t.loaded
	switch {
	case strings.HasPrefix(key, v1Prefix):
		return load(&l.v1, key, value, 1)
	case strings.HasPrefix(key, snapshotPrefix):
		return load(&l.snapshots, key, value, formatVersion)
	case !strings.HasPrefix(key, runPrefix):
		return nil
	case strings.Count(key, "/") > 1:
		return load(&l.chunks, key, value, formatVersion)
	}
	return load(&l.heads, key, value, formatVersion)
}

func load[T any](into *map[string]*T, key string, value []byte, version int) error {
	stored := new(T)
	if err := decode(value, version, stored); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	if *into == nil {
		*into = map[string]*T{}
	}
	(*into)[key] = stored
	return nil
}

func versionOf(value []byte) int { return int(gjson.GetBytes(value, "version").Int()) }

func decode(value []byte, version int, into any) error {
	switch found := versionOf(value); found {
	case version:
	case 0:
		return errors.New("it has no format version")
	default:
		return fmt.Errorf("it has format version %d, and this release reads up to version %d", found, formatVersion)
	}
	return json.Unmarshal(value, into, event.JSONOptions)
}

// Start makes what was loaded available, and saves to store from then on. It comes
// before any other use of the Table, and again if the store opens only later. A run that
// the Table has by then stays as it is. The store may be nil.
func (t *Table) Start(store *statestore.Store) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.store == nil {
		t.store = store
	}
	err := t.migrate()
	l := t.loaded
	t.loaded = loaded{}
	byAge := func(a, b *storedRun) int { return a.SavedAt.Compare(b.SavedAt) }
	for _, head := range slices.SortedFunc(maps.Values(l.heads), byAge) {
		t.restore(head, l.chunks)
	}
	for key := range l.chunks {
		// Without a head that could be read, a chunk is left for a release that can.
		if l.heads[key[:strings.LastIndexByte(key, '/')]] != nil {
			store.Delete(key)
		}
	}
	t.restoreSnapshots(l.snapshots)
	return err
}

// restore takes in a stored run, and removes its chunks from the map.
func (t *Table) restore(head *storedRun, chunks map[string]*storedChunk) {
	identity := head.Run.restore()
	if newer := t.runs[digestOf(identity.Tenant, identity.ID)]; newer != nil {
		// Its own head and chunks take these keys. Start deletes the chunks that are left.
		newer.spilled.hasHead = true
		for number := 1; number <= newer.spilled.chunks; number++ {
			delete(chunks, chunkKey(runPrefix+newer.key().String(), number))
		}
		return
	}
	r := &run{
		tenant: identity.Tenant, id: identity.ID, trace: identity.Trace, labels: identity.Labels, turn: identity.Turn,
		named: head.Named, shownSeq: head.ShownSeq, owners: head.Owners, ending: head.Ending,
		userMessages: head.UserMessages, reminders: head.Reminders, hadMain: head.HadMain, hadTools: head.HadTools,
		summarizedAt: head.SummarizedAt, legacyKeys: head.LegacyKeys, agents: map[string]*agent{},
	}
	r.out.turn, r.out.seq = identity.Turn, identity.Seq
	if head.Stop != nil {
		r.verdict = head.Stop.restore(control.RunKey{Tenant: r.tenant, ID: r.id})
		r.refusedAt, r.toldAt = head.Stop.RefusedAt, head.Stop.ToldAt
	}
	for id, a := range head.Agents {
		r.agents[id] = &a
	}
	t.runs[r.key()] = r
	for _, name := range head.Names {
		t.addName(r, name)
	}
	for _, key := range r.legacyKeys {
		t.legacy[key] = r
	}

	addPast := func(chunk *storedChunk) {
		r.ids.Add(restoreIDs(chunk.IDs))
		for i := range chunk.Steps {
			s := chunk.Steps[i].restore(r)
			s.continued = true
			t.addPast(s)
		}
	}
	for number := 1; number <= head.Chunks; number++ {
		key := chunkKey(runPrefix+r.key().String(), number)
		if chunk := chunks[key]; chunk != nil {
			addPast(chunk)
			delete(chunks, key)
		} else {
			r.ids.Rescope(r.turn + 1)
		}
	}
	_, idPosition := r.ids.Since(0)
	r.spilled = spilled{hasHead: true, chunks: head.Chunks, newSteps: len(head.Newest.Steps), idPosition: idPosition}
	addPast(&head.Newest)
	for i := range head.Open {
		t.addStep(head.Open[i].restore(r))
	}
	if t.resting[head.Class] == nil {
		head.Class = classWaiting
	}
	t.rest(r, head.Class, head.SavedAt)
}
