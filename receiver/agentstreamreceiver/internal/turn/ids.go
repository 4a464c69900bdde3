package turn

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/lifecycle"
)

// IDKind keeps apart the ids of different things. Its values are stored.
type IDKind string

// The kinds of id. IDSeen is for the hashes that FirstSight keeps.
const (
	IDCall     IDKind = "call"
	IDTask     IDKind = "task"
	IDApproval IDKind = "approval"
	IDSeen     IDKind = "seen"
)

// IDUse says how often a run has used an id. With an empty ID, it counts all ids
// of its kind, for a run that has had more than it remembers.
type IDUse struct {
	Kind  IDKind
	ID    string
	Count int
}

// IDs gives out ids that are unique in a run. All turns of the run share one,
// even those that overlap, so it is safe for concurrent use. The zero value is ready.
type IDs struct {
	mu sync.Mutex
	// log has each change to the uses of an id, so that what a turn added can be stored alone.
	log []IDUse
	// index is nil while the log is short enough to search. Most runs that wait have few
	// ids, and a map would double the memory that these take.
	index  map[idKey]int
	totals struct{ calls, tasks, approvals, seen int }
	// checkpoint is the length that log had at Checkpoint.
	checkpoint int
	// scope is set once the run is known to have used ids that are not in the log.
	scope string
}

type idKey struct {
	kind IDKind
	id   string
}

// Add takes in uses that Since returned.
func (ids *IDs) Add(uses []IDUse) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	for _, use := range uses {
		if use.ID == "" {
			*ids.total(use.Kind) = max(*ids.total(use.Kind), use.Count)
			continue
		}
		*ids.total(use.Kind) += max(0, use.Count-ids.uses(use.Kind, use.ID))
		ids.set(use)
	}
}

// Since returns the uses after a position, and the position that follows them.
// The first position is 0.
func (ids *IDs) Since(position int) (uses []IDUse, next int) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	uses = slices.Clone(ids.log[position:])
	for _, kind := range [...]IDKind{IDCall, IDTask, IDApproval} {
		if total := *ids.total(kind); total > MaxRemembered {
			uses = append(uses, IDUse{Kind: kind, Count: total})
		}
	}
	return uses, len(ids.log)
}

// Checkpoint notes that all uses so far are stored already.
func (ids *IDs) Checkpoint() {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	ids.checkpoint = len(ids.log)
}

// LastCheckpoint returns the position of the first use after Checkpoint.
func (ids *IDs) LastCheckpoint() int {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	return ids.checkpoint
}

// Unique returns the producer's id, with a suffix if the run has used it before.
func (ids *IDs) Unique(kind IDKind, providerID string) string {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	*ids.total(kind)++
	if total := *ids.total(kind); total > MaxRemembered || ids.scope != "" {
		return lifecycle.ScopedID(providerID, ids.scope+strconv.Itoa(total))
	}
	count := ids.uses(kind, providerID) + 1
	// The producer may itself have used an id that looks like one of our repeats.
	for count > 1 && ids.uses(kind, lifecycle.RepeatedID(providerID, count)) > 0 || count == 1 && ids.isRepeat(kind, providerID) {
		count++
	}
	ids.set(IDUse{kind, providerID, count})
	return lifecycle.RepeatedID(providerID, count)
}

// isRepeat reports whether id was given out for a repeat of another id.
func (ids *IDs) isRepeat(kind IDKind, id string) bool {
	at := strings.LastIndexByte(id, '@')
	if at < 0 {
		return false
	}
	use, err := strconv.Atoi(id[at+1:])
	return err == nil && use > 1 && ids.uses(kind, id[:at]) >= use
}

// Rescope makes all further ids name the given turn. It is for a run whose
// earlier ids are not known.
func (ids *IDs) Rescope(turn int) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	ids.scope = strconv.Itoa(turn) + "."
}

func (ids *IDs) used(kind IDKind, id string) bool {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	return ids.uses(kind, id) > 0
}

func (ids *IDs) total(kind IDKind) *int {
	switch kind {
	case IDCall:
		return &ids.totals.calls
	case IDTask:
		return &ids.totals.tasks
	case IDApproval:
		return &ids.totals.approvals
	default:
		return &ids.totals.seen
	}
}

// uses returns how often the run has used an id.
func (ids *IDs) uses(kind IDKind, id string) int {
	if ids.index != nil {
		return ids.index[idKey{kind, id}]
	}
	for i := len(ids.log) - 1; i >= 0; i-- {
		if use := &ids.log[i]; use.ID == id && use.Kind == kind {
			return use.Count
		}
	}
	return 0
}

func (ids *IDs) set(use IDUse) {
	const maxSearched = 32
	ids.log = append(ids.log, use)
	unindexed := ids.log[len(ids.log)-1:]
	if ids.index == nil {
		if len(ids.log) <= maxSearched {
			return
		}
		ids.index, unindexed = map[idKey]int{}, ids.log
	}
	for _, use := range unindexed {
		ids.index[idKey{use.Kind, use.ID}] = use.Count
	}
}

// SeenID is the ID under which FirstSight keeps the xxhash of an id.
func SeenID(hash uint64) string { return strconv.FormatUint(hash, 36) }

// FirstSight reports whether the run meets this id for the first time, earlier
// turns included. It is for producers that repeat their history.
func (t *Turn) FirstSight(id string) bool {
	ids, hash := t.ids, SeenID(xxhash.Sum64String(id))
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if ids.uses(IDSeen, hash) > 0 {
		return false
	}
	if *ids.total(IDSeen) < 4*MaxRemembered {
		*ids.total(IDSeen)++
		ids.set(IDUse{IDSeen, hash, 1})
	}
	return true
}

// HadTask reports whether the run has had a task with the producer's id, in any
// of its turns.
func (t *Turn) HadTask(providerID string) bool { return t.ids.used(IDTask, event.Name(providerID)) }
