package stitch

import "slices"

// marks are what an entry is found by, apart from its key. They stay readable
// while it is packed.
type marks struct {
	traceID      [16]byte
	conversation string
	route        string
	// waiting marks a run that a new one in its conversation supersedes.
	waiting bool
	// askedAt is when its oldest pending approval arrived.
	askedAt instant
}

type conversation struct{ tenant, route, id string }

type index struct {
	// byTrace and byConversation have the newest runs, for other producers' spans to join.
	byTrace        map[[16]byte][]*entry
	byConversation map[string][]*entry
	waiting        map[conversation][]*entry
	asking         map[*entry]struct{}
}

const (
	maxJoinable = 64
	maxWaiting  = 1024
)

func newIndex() index {
	return index{
		byTrace: map[[16]byte][]*entry{}, byConversation: map[string][]*entry{},
		waiting: map[conversation][]*entry{}, asking: map[*entry]struct{}{},
	}
}

func (x *index) update(e *entry, next marks) {
	old := e.marks
	if old == next {
		return
	}
	e.marks = next
	move(x.byTrace, e, old.traceID, next.traceID, maxJoinable)
	move(x.byConversation, e, old.conversation, next.conversation, maxJoinable)
	move(x.waiting, e, old.waitingIn(e.key.tenant), next.waitingIn(e.key.tenant), maxWaiting)
	if next.askedAt != 0 {
		x.asking[e] = struct{}{}
	} else if old.askedAt != 0 {
		delete(x.asking, e)
	}
}

func (m marks) waitingIn(tenant string) conversation {
	if !m.waiting || m.conversation == "" {
		return conversation{}
	}
	return conversation{tenant, m.route, m.conversation}
}

// move refiles e from one key to another. The zero key is none.
func move[K comparable](by map[K][]*entry, e *entry, from, to K, limit int) {
	var none K
	if from == to {
		return
	}
	if from != none {
		if rest := slices.DeleteFunc(by[from], func(other *entry) bool { return other == e }); len(rest) > 0 {
			by[from] = rest
		} else {
			delete(by, from)
		}
	}
	if to != none {
		entries := by[to]
		if len(entries) == limit {
			entries = slices.Delete(entries, 0, 1)
		}
		by[to] = append(entries, e)
	}
}
