package stitch

import (
	"cmp"
	"slices"

	"github.com/runstitch/runstitch/internal/event"
)

// maxEarly bounds the events of one run that wait for those before them.
const maxEarly = 1024

// order lets each event through once, and in sequence if those that it overtook
// come soon. It goes by the turn numbers that the sender wrote.
type order struct {
	sequences table[int, sequence]
	blocks    table[blockKey, block]
	// holes counts the sequences in which an event is missing.
	holes int
	// early is sorted by turn and Seq.
	early      []*event.Event
	earlyUntil instant
	lastSeq    int64
}

type sequence struct {
	// next is the Seq that follows those that were let through.
	next int64
	// low, high and count are of all positions; real is the highest that no close-out took.
	low, high, count, real int64
	// started is set once it is known where the turn begins.
	started bool
	// turn is the one that these events go to, for a sender that does not count turns.
	turn int
}

type blockKey struct {
	turn  int
	first int64
}

// block has a bit for each of 64 positions: whether a real event claimed it,
// and whether that or a close-out was seen at it.
type block struct{ claimed, seen uint64 }

func blockOf(turn int, seq int64) (blockKey, uint64) {
	return blockKey{turn, seq &^ 63}, 1 << (seq & 63)
}

func (o *order) code(c *codec) {
	o.sequences.code(c, func(c *codec, turn *int, s *sequence) {
		number(c, turn)
		for _, n := range [...]*int64{&s.next, &s.low, &s.high, &s.count, &s.real} {
			number(c, n)
		}
		c.flags(&s.started)
		number(c, &s.turn)
	})
	o.blocks.code(c, func(c *codec, key *blockKey, b *block) {
		number(c, &key.turn)
		number(c, &key.first)
		c.bits(&b.claimed)
		c.bits(&b.seen)
	})
	number(c, &o.holes)
	list(c, &o.early, func(c *codec, e **event.Event) { optional(c, e, codeEvent) })
	c.instant(&o.earlyUntil)
	number(c, &o.lastSeq)
}

func (s *sequence) hasHole() bool { return s.count > 0 && (!s.started || s.count <= s.high-s.low) }

// claim records e's position, and returns nil if e tells nothing new: it is a
// repeat, or it closes a copy of the stream that is shorter than one we have seen.
func (o *order) claim(e *event.Event) *sequence {
	s := o.sequences.edit(e.Turn)
	key, bit := blockOf(e.Turn, e.Seq)
	b := o.blocks.edit(key)
	if b.claimed&bit != 0 {
		return nil
	}
	if !e.CloseOut {
		b.claimed |= bit
		s.real = max(s.real, e.Seq)
	}
	if s.hasHole() {
		o.holes--
	}
	if s.count == 0 {
		s.low, s.high, s.turn = e.Seq, e.Seq, e.Turn
	}
	if b.seen&bit == 0 {
		b.seen |= bit
		s.low, s.high, s.count = min(s.low, e.Seq), max(s.high, e.Seq), s.count+1
	}
	if !s.started && (e.Type == event.TypeRunStarted || e.Seq <= 1 || o.follows(e)) {
		s.started, s.next = true, max(s.next, e.Seq)
	}
	if s.hasHole() {
		o.holes++
	}
	o.lastSeq = max(o.lastSeq, e.Seq)
	for s.next <= s.high && o.seen(e.Turn, s.next) {
		s.next++
	}
	return s
}

// follows reports whether e comes right after the turn before its own.
func (o *order) follows(e *event.Event) bool {
	before := o.sequences.find(e.Turn - 1)
	return before != nil && before.value.high+1 == e.Seq
}

func (o *order) seen(turn int, seq int64) bool {
	key, bit := blockOf(turn, seq)
	b := o.blocks.find(key)
	return b != nil && b.value.seen&bit != 0
}

func comparePositions(a, b *event.Event) int {
	return cmp.Or(cmp.Compare(a.Turn, b.Turn), cmp.Compare(a.Seq, b.Seq))
}

// sequenceEvent applies e now, or once the events before it have come.
func (g *Engine) sequenceEvent(r *run, e *event.Event) {
	s := r.claim(e)
	if s == nil {
		return
	}
	// A live stream is never out of order, and a verdict must not wait.
	urgent := g.live || (g.handle != nil && r.limits.mayStop && !e.EndsTurn() && !e.CloseOut)
	if !urgent && e.Seq > s.next {
		held := *e
		position, _ := slices.BinarySearchFunc(r.early, e, comparePositions)
		r.early = slices.Insert(r.early, position, &held)
		r.earlyUntil = cmp.Or(r.earlyUntil, g.now.plus(g.settings.Wait))
		if len(r.early) > maxEarly {
			g.applyEarly(r)
		}
		return
	}
	turn, latest := e.Turn, at(e.Time)
	g.apply(r, s, e)
	if len(r.early) == 0 {
		return
	}
	r.early = slices.DeleteFunc(r.early, func(held *event.Event) bool {
		ready := held.Turn == turn && held.Seq < s.next
		if ready {
			// If it was stamped on arrival, its time is as early as it was. Only usage
			// and replies are ever dated back.
			if held.Type != event.TypeUsage && held.Type != event.TypeReply {
				latest = max(latest, at(held.Time))
				held.Time = latest.time()
			}
			g.apply(r, s, held)
		}
		return ready
	})
	if len(r.early) == 0 {
		r.earlyUntil = 0
	}
}

// applyEarly gives up waiting for the events that are missing.
func (g *Engine) applyEarly(r *run) {
	early := r.early
	r.early, r.earlyUntil = nil, 0
	for _, e := range early {
		s := r.sequences.edit(e.Turn)
		s.next = s.high + 1
		g.apply(r, s, e)
	}
}
