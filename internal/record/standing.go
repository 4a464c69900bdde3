package record

import (
	"cmp"

	"github.com/runstitch/runstitch/internal/event"
)

// rank orders the reports about one thing: the highest is believed.
type rank uint8

const (
	rankOpened  rank = iota // it began, says the live view
	rankGuessed             // we closed it because its stream stopped
	rankWaiting             // its turn ended properly and left it open
	rankDropped             // we closed it because the wait was given up
	rankSeen                // the stream showed its end
)

// position is an event's turn and seq in one number.
type position int64

const (
	seqBits = 40
	lastSeq = 1<<seqBits - 1
	maxTurn = 1<<(63-seqBits) - 1
)

// turnNumber makes any sender's number one that a position can hold.
func turnNumber(turn int) int { return min(max(turn, 1), maxTurn) }

func positionOf(turn int, seq int64) position {
	return position(turnNumber(turn))<<seqBits | position(seq&lastSeq)
}

func (p position) turn() int { return int(p >> seqBits) }

// position puts an event that has no seq after those that have.
func (f *Fact) position() position { return positionOf(f.Turn, cmp.Or(f.Seq, lastSeq-1)) }

// standing is the weight of the report that a task, call or approval rests on.
type standing struct {
	position position
	time     Time
	rank     rank
	claimed  bool
	inferred bool
}

func standingOf(f *Fact, r rank) standing {
	evidence := f.evidence()
	return standing{
		position: f.position(), time: TimeOf(f.Time), rank: r,
		claimed: evidence == event.EvidenceClaimed, inferred: evidence == event.EvidenceInferred,
	}
}

func (s standing) evidence() event.Evidence {
	switch {
	case s.inferred:
		return event.EvidenceInferred
	case s.claimed:
		return event.EvidenceClaimed
	}
	return event.EvidenceObserved
}

// beats is a total order, so that the order of arrival cannot matter. Of seen
// ends the first stands; short of one, the newest turn knows most.
func (s standing) beats(other standing) bool {
	if s.rank == rankSeen || other.rank == rankSeen {
		return cmp.Or(cmp.Compare(s.rank, other.rank), cmp.Compare(other.position, s.position), cmp.Compare(other.time, s.time)) > 0
	}
	return cmp.Or(
		cmp.Compare(s.position.turn(), other.position.turn()), cmp.Compare(s.rank, other.rank),
		cmp.Compare(s.position, other.position), cmp.Compare(other.time, s.time),
	) > 0
}

// over reports whether the thing has ended, as far as we know.
func (s standing) over() bool { return s.rank != rankOpened && s.rank != rankWaiting }
