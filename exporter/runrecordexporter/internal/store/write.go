package store

import (
	"bytes"
	"context"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

const (
	runsPerWrite = 1024

	// missingGrace is how long an ending waits, after the last span, for spans
	// that came before it.
	missingGrace = 30 * time.Second
	// giveUpWaiting is well past the time after which the processor abandons a
	// waiting run, so it acts only if that processor is gone.
	giveUpWaiting = 30 * 24 * time.Hour
	// A running run is settled again after this, and then whenever its age doubles.
	firstRefresh = time.Minute

	// Settling reads a whole run. Done for every small batch of a long run, that
	// would be quadratic, so it is put off by a time in proportion to the run.
	smallRun     = 64
	delayPerSpan = 200 * time.Microsecond
)

// Ending says that a run's turn is over.
type Ending struct {
	Key  record.Key
	Turn int
}

// Write stores spans, which it may change, and returns the endings among them.
// It succeeds only once all are durable. After a failure they can be sent again.
func (s *Store) Write(ctx context.Context, spans iter.Seq2[record.Key, *record.Span]) ([]Ending, error) {
	arrivals, err := gather(spans)
	if err != nil {
		return nil, err
	}
	var endings []Ending
	for group := range slices.Chunk(arrivals, runsPerWrite) {
		keys := make([]record.Key, len(group))
		for i, a := range group {
			if keys[i] = a.key; a.endedTurn > 0 {
				endings = append(endings, Ending{Key: a.key, Turn: a.endedTurn})
			}
		}
		if err := s.change(ctx, keys, true, func(c *change) error { return c.append(group) }); err != nil {
			return nil, err
		}
	}
	return endings, nil
}

// change collects the writes of one transaction, to send them in bulk.
type change struct {
	*session
	now         record.Time
	giveUpAfter time.Duration
	runs        map[record.Key]*run

	saved, newChunks, cleared, removed []any
	index                              indexChange
}

// change locks and loads runs, lets decide change them, and commits. With create,
// a run that has no row is given a blank one.
func (s *Store) change(ctx context.Context, keys []record.Key, create bool, decide func(*change) error) error {
	return s.write(ctx, func(w *session) (err error) {
		if err := w.backend.lock(w, keys); err != nil {
			return err
		}
		c := &change{session: w, now: s.now(), giveUpAfter: s.settings.GiveUpAfter}
		if c.runs, err = loadRuns(w, keys); err != nil {
			return err
		}
		if create && len(c.runs) < len(keys) {
			numbers, err := w.backend.allocate(w, len(keys)-len(c.runs))
			if err != nil {
				return err
			}
			for _, key := range keys {
				if c.runs[key] == nil {
					c.runs[key], numbers = &run{key: key, num: numbers[0]}, numbers[1:]
				}
			}
		}
		if err := decide(c); err != nil {
			return err
		}
		return c.flush()
	})
}

func (c *change) save(r *run) { c.saved = append(c.saved, r.values()...) }

func (c *change) flush() error {
	// Empty totals would keep the names of removed runs' tools, and pile up in spite of retention.
	var stateCells, toolCells []any
	if len(c.cleared) > 0 {
		stateCells, toolCells = c.index.states.rows(0), c.index.tools.rows(0)
	}
	for _, step := range []struct {
		statement *bulk
		args      []any
	}{
		// A run may be buried by the very chunk that is being added.
		{insertChunks, c.newChunks},
		{deleteChunks, c.cleared},
		{deleteRuns, c.removed},
		{upsertRuns, c.saved},
		{deleteTerms, c.index.oldTerms},
		{insertTerms, c.index.newTerms},
		// Every writer wants these rows, so they are locked last, and in order.
		{addStateTotals, c.index.states.rows(1)},
		{addToolTotals, c.index.tools.rows(toolCounters)},
		{dropEmptyStateTotals, stateCells},
		{dropEmptyToolTotals, toolCells},
	} {
		if err := c.execBulk(step.statement, step.args); err != nil {
			return err
		}
	}
	return nil
}

func (c *change) append(arrivals []*arrival) error {
	var rebuilds []*rebuild
	for _, a := range arrivals {
		r := c.runs[a.key]
		if r.stage == stageDeleted {
			if r.buries(a.first) {
				continue
			}
			*r = run{key: r.key, num: r.num}
		}
		sum := digest(a.chunk)
		c.newChunks = append(c.newChunks, r.num, sum, int64(c.now), a.chunk)
		switch {
		case r.head != nil && r.stage == stageUnderway && a.endedTurn == 0:
		case r.spans <= smallRun+4*a.builder.Spans(), a.finished && r.stage != stageOver:
			rebuilds = append(rebuilds, &rebuild{run: r, builder: a.builder, arriving: sum})
		default:
			if due := c.now + record.Time(time.Duration(r.spans)*delayPerSpan); !r.due.Valid || int64(due) < r.due.V {
				r.setDue(due)
				c.save(r)
			}
		}
	}
	return c.settle(rebuilds)
}

// settle brings the runs' rows, terms and totals in line with their spans.
func (c *change) settle(rebuilds []*rebuild) error {
	if err := loadChunks(c.session, rebuilds); err != nil {
		return err
	}
	for _, r := range rebuilds {
		if r.builder.Merged() {
			c.bury(r.run, math.MaxInt64)
			continue
		}
		if r.arriving != 0 {
			r.heard = c.now
		}
		r.spans = r.builder.Spans()
		c.schedule(r)
		built := r.builder.Record(r.patience)
		next := &head{Row: built.Row, Tools: built.ToolTotals()}
		encoded, err := json.Marshal(next, event.JSONOptions)
		if err != nil {
			return err
		}
		if r.started != built.Order || !bytes.Equal(r.head, encoded) {
			c.index.replace(r.run, next, built.Order)
			r.started, r.head = built.Order, encoded
		}
		c.save(r.run)
	}
	return nil
}

// schedule decides what the run's record still waits for, and until when.
func (c *change) schedule(r *rebuild) {
	after := func(silence time.Duration) record.Time { return r.heard + record.Time(silence) }
	state, missing := r.builder.State()
	// An ending that was once shown is not taken back.
	if missing && (r.patience != record.AwaitAll || c.now >= after(missingGrace)) {
		r.patience = record.AwaitEnding
	} else {
		r.patience = record.AwaitAll
	}
	var deadline, due record.Time
	switch {
	case missing && r.patience == record.AwaitAll:
		r.stage, due = stageOpen, after(missingGrace)
	case state == event.StateRunning:
		r.stage, deadline = stageUnderway, after(c.giveUpAfter)
		due = min(deadline, c.now+record.Time(firstRefresh))
		if r.head != nil {
			due = min(deadline, max(due, c.now+(c.now-r.started)))
		}
	case state == event.StateAwaitingInput:
		r.stage, deadline, due = stageOpen, after(giveUpWaiting), after(giveUpWaiting)
	default:
		r.stage = stageOver
	}
	if deadline.Known() && c.now >= deadline {
		r.stage, r.patience, due = stageOver, record.AwaitNothing, 0
	}
	r.setDue(due)
}
