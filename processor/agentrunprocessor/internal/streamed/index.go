package streamed

import (
	"slices"

	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/instant"
)

// index finds runs by other things than their id, without unpacking them.
type index struct {
	// keys has what each run is listed under now.
	keys map[*entry]indexKeys
	// byTrace and byConversation have the newest runs, for other producers' spans to join.
	byTrace        map[[16]byte][]*entry
	byConversation map[string][]*entry
	// waiting has the runs that a new one in their conversation supersedes.
	waiting map[conversation][]*entry
	// asking has when each run's oldest pending approval arrived.
	asking map[*entry]instant.Time
	// askedBeforeStart has those of them that were already asking when this process started.
	askedBeforeStart map[*entry]instant.Time
}

// indexKeys are zero where a run is not listed.
type indexKeys struct {
	traceID      [16]byte
	conversation string
	// waitsOn is the route of a run that waits in its conversation.
	waitsOn string
	waits   bool
	askedAt instant.Time
}

func (k *indexKeys) waitingIn(e *entry) conversation {
	if !k.waits {
		return conversation{}
	}
	return conversation{e.Key.Tenant, k.waitsOn, k.conversation}
}

type conversation struct{ tenant, route, id string }

// Bounds on the runs under one key. The oldest gives way.
const (
	maxJoinable = 64
	maxWaiting  = 1024
)

func newIndex() index {
	return index{
		keys: map[*entry]indexKeys{}, byTrace: map[[16]byte][]*entry{}, byConversation: map[string][]*entry{},
		waiting: map[conversation][]*entry{}, asking: map[*entry]instant.Time{},
	}
}

func (r *run) conversation() conversation {
	return conversation{r.Tenant, r.Labels.Route, r.Labels.ConversationID}
}

func (x *index) update(r *run) {
	keys := indexKeys{traceID: r.Trace.ID, conversation: r.Labels.ConversationID}
	if keys.conversation != "" && r.waits() {
		keys.waitsOn, keys.waits = r.Labels.Route, true
	}
	if r.openApprovals > 0 {
		for _, it := range r.openItems[:min(len(r.openItems), maxInspected)] {
			if it.Key.kind == kindApproval && !it.Value.callEnded {
				keys.askedAt = instant.Earliest(keys.askedAt, it.Value.arrived)
			}
		}
	}
	x.set(r.entry, keys)
}

func (x *index) remove(e *entry) {
	x.set(e, indexKeys{})
	delete(x.keys, e)
}

func (x *index) set(e *entry, keys indexKeys) {
	old := x.keys[e]
	if old == keys {
		return
	}
	x.keys[e] = keys
	move(x.byTrace, e, old.traceID, keys.traceID, maxJoinable)
	move(x.byConversation, e, old.conversation, keys.conversation, maxJoinable)
	move(x.waiting, e, old.waitingIn(e), keys.waitingIn(e), maxWaiting)
	if keys.askedAt != 0 {
		x.asking[e] = keys.askedAt
	} else {
		delete(x.asking, e)
		delete(x.askedBeforeStart, e)
	}
}

// move lists e under one key in place of another. The zero key is none.
func move[K comparable](lists map[K][]*entry, e *entry, from, to K, limit int) {
	var none K
	if from == to {
		return
	}
	if from != none {
		lists[from] = slices.DeleteFunc(lists[from], func(other *entry) bool { return other == e })
		if len(lists[from]) == 0 {
			delete(lists, from)
		}
	}
	if to != none {
		entries := lists[to]
		if len(entries) == limit {
			entries = slices.Delete(entries, 0, 1)
		}
		lists[to] = append(entries, e)
	}
}
