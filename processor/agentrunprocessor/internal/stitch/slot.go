package stitch

import (
	"encoding/hex"
	"slices"
	"strconv"

	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// slot is one run of a trace.
type slot struct {
	ledger
	number int32
	// root is zero until the run's root has come. anchor is its first span.
	root, anchor spanID
	// joins is the streamed run that this is the inside of, if firm for certain.
	joins key
	firm  bool
	// evident says that there is an agent here, and not just a model call.
	evident bool
	// signature is of what its last ending stated, or 0 before the first.
	signature uint64
	hadRoot   bool
	// merged says that its record was withdrawn in favour of another.
	merged bool

	// These are set when the trace is assembled.
	members   []*nodeRow
	withdrawn []string
	// heir is a run that what was withdrawn went to.
	heir        *slot
	first, last instant
	doubts      []doubt
}

// maxSlots bounds the runs of one trace.
const maxSlots = 1024

func (s *slot) hasEnded() bool   { return s.signature != 0 }
func (s *slot) awaitsRoot() bool { return s.evident && s.root == spanID{} }

func (t *trace) newSlot(anchor spanID) *slot {
	s := &slot{number: int32(len(t.slots) + 1), anchor: anchor} //nolint:gosec // Slots are bounded far below this.
	t.slots = append(t.slots, s)
	t.identify(s)
	return s
}

// identify names a slot's run. The first is known by its trace, since that is all
// that its earliest spans tell.
func (t *trace) identify(s *slot) {
	s.tenant, s.trace.ID, s.origin = t.entry.key.tenant, t.entry.key.trace, t.origin
	if s.id = hex.EncodeToString(s.trace.ID[:]); s.number > 1 {
		s.id += "-" + strconv.Itoa(int(s.number))
	}
}

// slotOf returns the slot of a node's run. A root takes over the slot that the
// spans under it were given before it came.
func (t *trace) slotOf(n *nodeRow) *slot {
	root := t.rootOf(n)
	if root != nil && root.value.slot > 0 && t.slots[root.value.slot-1].root == root.key {
		if s := t.slots[root.value.slot-1]; !s.merged || s.firm {
			return s
		}
	}
	var found *slot
	t.loose, t.sifted = slices.DeleteFunc(append(t.loose, t.slots[t.sifted:]...), t.isTaken), len(t.slots)
	for _, s := range t.loose {
		if t.isFree(s, root) {
			found = s
			break
		}
	}
	if found == nil {
		found = t.newSlot(n.key)
	}
	if root != nil {
		found.root, t.nodes.change(root).slot = root.key, found.number
	}
	return found
}

// isFree reports whether a slot can stand for the run with a root, which may be nil.
func (t *trace) isFree(s *slot, root *nodeRow) bool {
	if s.merged && !s.firm {
		return false
	}
	if s.root == (spanID{}) {
		return root == nil || t.rootOf(t.nodes.find(s.anchor)) == root
	}
	old := t.nodes.find(s.root)
	if t.rootOf(old) == old && old.value.Kind != vocabulary.KindAgent {
		// An outermost span stood in, and the agent's own may have come since.
		old = t.nodes.find(s.anchor)
	}
	if t.rootOf(old) != root {
		return false
	}
	s.root = spanID{}
	return true
}

// isTaken reports whether a slot's root is an outermost agent, which no other can replace.
func (t *trace) isTaken(s *slot) bool {
	root := t.nodes.find(s.root)
	return root != nil && t.lineageOf(root, 0).root == root
}
