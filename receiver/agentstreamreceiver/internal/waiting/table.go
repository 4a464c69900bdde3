// Package waiting remembers the runs that a later request may continue.
package waiting

import (
	"container/list"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/statestore"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// MaxAge is how long a run can be continued.
const MaxAge = 7 * 24 * time.Hour

const (
	formatVersion = 1
	storePrefix   = "waiting/"
)

// Entry is what one run left behind. It is not changed once it is in a Table.
type Entry struct {
	Version int          `json:"version"`
	SavedAt time.Time    `json:"saved_at"`
	Tenant  string       `json:"tenant,omitzero"`
	RunID   string       `json:"run_id"`
	TraceID [16]byte     `json:"trace_id"`
	Parent  [8]byte      `json:"parent_span_id"`
	Labels  event.Labels `json:"labels"`
	Turn    int          `json:"turn"`
	Seq     int64        `json:"seq"`
	// ShownSeq is the newest number on the run's unified stream.
	ShownSeq int64 `json:"shown_seq,omitzero"`
	// Ended says that the run does not wait, and is kept only for its last
	// request to be sent again. Said is that request's Opening.Said.
	Ended bool   `json:"ended,omitzero"`
	Said  string `json:"said,omitzero"`
	// OfTurn keeps the entry beside those of the run's other turns.
	OfTurn bool `json:"of_turn,omitzero"`
	// Keys come from Scope.Keys.
	Keys []string   `json:"keys,omitzero"`
	Open turn.Saved `json:"open"`
}

// NewEntry describes a run as its turn left it.
func NewEntry(run turn.Run, open turn.Saved, now time.Time) *Entry {
	return &Entry{
		Version: formatVersion, SavedAt: now, Tenant: run.Tenant, RunID: run.ID, TraceID: run.Trace.ID,
		Parent: run.Trace.Parent, Labels: run.Labels, Turn: run.Turn, Seq: run.Seq, Open: open,
	}
}

// Run returns the run as it was saved.
func (e *Entry) Run() turn.Run {
	return turn.Run{Tenant: e.Tenant, ID: e.RunID, Trace: event.Trace{ID: e.TraceID, Parent: e.Parent}, Labels: e.Labels, Turn: e.Turn, Seq: e.Seq}
}

func (e *Entry) id() string {
	if e.OfTurn {
		return turnName(e.Tenant, e.RunID, e.Turn)
	}
	return digest(e.Tenant, e.RunID)
}

func turnName(tenant, runID string, turn int) string {
	return digest("turn", tenant, runID, strconv.Itoa(turn))
}

// lookups are all the names under which the entry is found.
func (e *Entry) lookups() []string {
	names := append([]string{e.id()}, e.Keys...)
	if e.Labels.ConversationID != "" {
		names = append(names, conversationName(e.Tenant, &e.Labels))
	}
	return names
}

func conversationName(tenant string, labels *event.Labels) string {
	return digest(tenant, labels.Route, labels.ConversationID)
}

// Scope keeps one caller's keys apart from another's.
type Scope struct {
	Tenant, Route string
	// Conversation is the scope if it is known. Otherwise Caller is: the
	// caller's credential, and whatever the dialect adds.
	Conversation, Caller string
}

// Keys returns the form in which ids are stored and looked up: hashes, which
// reveal neither the id nor the credential.
func (s Scope) Keys(providerIDs []string) []string {
	if s.Conversation != "" {
		s.Caller = ""
	}
	var keys []string
	for _, id := range providerIDs {
		if id != "" {
			keys = append(keys, digest(s.Tenant, s.Route, s.Conversation, s.Caller, event.Name(id)))
		}
	}
	return keys
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

// Table holds the entries in memory and mirrors them to storage. When it is
// full it forgets the oldest. It is safe for concurrent use.
type Table struct {
	limit int

	mu     sync.Mutex
	store  *statestore.Store
	loaded []*Entry
	byAge  list.List
	byName map[string]*list.Element
}

// NewTable returns a Table for at most limit runs.
func NewTable(limit int) *Table {
	return &Table{limit: limit, byName: map[string]*list.Element{}}
}

// Load takes in a stored value before Start. Other users' keys are passed over.
func (t *Table) Load(key string, value []byte) error {
	if !strings.HasPrefix(key, storePrefix) {
		return nil
	}
	entry := new(Entry)
	if err := json.Unmarshal(value, entry, event.JSONOptions); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	if entry.Version != formatVersion {
		return fmt.Errorf("%s has format version %d, and this release reads version %d", key, entry.Version, formatVersion)
	}
	t.loaded = append(t.loaded, entry)
	return nil
}

// Start makes what was loaded available, and saves to store from then on.
func (t *Table) Start(store *statestore.Store) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.store = store
	slices.SortFunc(t.loaded, func(a, b *Entry) int { return a.SavedAt.Compare(b.SavedAt) })
	for _, entry := range t.loaded {
		t.index(entry)
	}
	t.loaded = nil
}

// Put saves an entry in place of its run's earlier one.
func (t *Table) Put(entry *Entry) error {
	value, err := json.Marshal(entry, event.JSONOptions)
	if err != nil {
		return fmt.Errorf("save a waiting run: %w", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(t.byName[entry.id()])
	t.store.Put(storePrefix+entry.id(), value)
	t.index(entry)
	return nil
}

func (t *Table) index(entry *Entry) {
	element := t.byAge.PushBack(entry)
	for _, name := range entry.lookups() {
		t.byName[name] = element
	}
	t.prune(entry.SavedAt)
}

func (t *Table) prune(now time.Time) {
	for oldest := t.byAge.Front(); oldest != nil; oldest = t.byAge.Front() {
		if t.byAge.Len() <= t.limit && now.Sub(oldest.Value.(*Entry).SavedAt) < MaxAge {
			return
		}
		t.remove(oldest)
	}
}

// ByID returns a run's entry, or nil.
func (t *Table) ByID(tenant, runID string, now time.Time) *Entry {
	return t.ByKeys([]string{digest(tenant, runID)}, now)
}

// ByTurn returns what the given turn of a run left, or nil.
func (t *Table) ByTurn(tenant, runID string, turn int, now time.Time) *Entry {
	entry := t.ByKeys([]string{turnName(tenant, runID, turn), digest(tenant, runID)}, now)
	if entry == nil || entry.Turn != turn {
		return nil
	}
	return entry
}

// ByKeys returns the entry that has one of the keys, or nil.
func (t *Table) ByKeys(keys []string, now time.Time) *Entry {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.prune(now)
	for _, key := range keys {
		if element := t.byName[key]; element != nil {
			return element.Value.(*Entry)
		}
	}
	return nil
}

// Forget removes a run's entry.
func (t *Table) Forget(tenant, runID string) { t.forget(digest(tenant, runID)) }

// Supersede removes the entry of the conversation in which a new run begins.
func (t *Table) Supersede(tenant string, labels *event.Labels) {
	if labels.ConversationID != "" {
		t.forget(conversationName(tenant, labels))
	}
}

func (t *Table) forget(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(t.byName[name])
}

func (t *Table) remove(element *list.Element) {
	if element == nil {
		return
	}
	entry := t.byAge.Remove(element).(*Entry)
	for _, name := range entry.lookups() {
		if t.byName[name] == element {
			delete(t.byName, name)
		}
	}
	t.store.Delete(storePrefix + entry.id())
}
