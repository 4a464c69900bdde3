package agentstreamreceiver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
	"go.opentelemetry.io/collector/consumer/consumererror"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/decompress"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/stream"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/waiting"
)

const (
	pushRoute = "push"
	// maxBatchEvents is how many events gather while more input is at hand.
	maxBatchEvents = 1024
	// answerGrace lets a body that is already whole end before it is told to stop.
	answerGrace     = 100 * time.Millisecond
	maxListedFaults = 10
)

func newPushHandler(r *streamReceiver, cfg *PushConfig) (http.Handler, error) {
	reading, err := newReading(event.SourcePush, pushRoute, &cfg.Reading)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/streams", func(w http.ResponseWriter, request *http.Request) {
		p := &push{receiver: r, w: w, request: request, batch: batch{pipeline: r.pipeline}, open: map[*turn.Turn]struct{}{}}
		p.serve(reading)
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, request *http.Request) {
		refused := &refusal{http.StatusNotFound, "not_found", "this port takes streams, with POST /v1/streams"}
		if request.URL.Path == "/v1/streams" {
			w.Header().Set("Allow", http.MethodPost)
			refused.status, refused.Type = http.StatusMethodNotAllowed, "invalid_request"
		}
		refused.write(w)
	})
	return mux, err
}

// push is one POST /v1/streams. It is the turn.Sink and stream.Source of its runs.
type push struct {
	receiver *streamReceiver
	w        http.ResponseWriter
	request  *http.Request
	reading  *reading
	spec     turnSpec
	handle   *control.Handle
	ctx      context.Context

	// mu is held except while the handler waits for the body, when an early
	// answer may be given.
	mu       sync.Mutex
	reader   *stream.Reader
	batch    batch
	open     map[*turn.Turn]struct{}
	runs     int
	unsaved  bool
	answer   pushAnswer
	answered bool
	grace    clockwork.Timer
	// failure is why the push cannot go on.
	failure error
}

type pushAnswer struct {
	RunID string `json:"run_id"`
	// Stop tells the sender that Budget is exhausted.
	Stop   bool          `json:"stop"`
	Budget *event.Budget `json:"budget,omitzero"`
	// Unreadable lists the first events that were lost.
	Unreadable []string `json:"unreadable,omitzero"`
}

func (p *push) serve(reading *reading) {
	if refused := p.admit(reading); refused != nil {
		refused.write(p.w)
		return
	}
	p.handle = control.NewHandle(control.ModeDurable, func() { go p.planEarlyAnswer() })
	p.ctx = control.NewContext(context.WithoutCancel(p.request.Context()), p.handle)
	p.mu.Lock()
	defer p.mu.Unlock()
	defer func() { p.answered = true }()

	p.reader = p.receiver.newReader(p.reading, p)
	p.reader.Interleaved = p.spec.runID == ""
	now := p.receiver.clock.Now()
	saved := savedStream{
		reader: p.reader,
		frame: func(f *frame.Frame) {
			if p.failure == nil {
				p.reader.Frame(f, now)
			}
		},
		next: func(drained bool, read func()) error {
			// A whole body needs no commit before its end.
			if drained && p.request.ContentLength < 0 || p.batch.count >= maxBatchEvents {
				p.commit()
			}
			if p.failure == nil {
				p.mu.Unlock()
				read()
				p.mu.Lock()
				now = p.receiver.clock.Now()
			}
			return p.failure
		},
	}
	err := saved.read(decompress.NewReader(p.request.Header.Get("Content-Encoding"), p.request.Body))
	p.finish(cmp.Or(p.failure, err), now)
}

func (p *push) admit(reading *reading) *refusal {
	header := p.request.Header
	var err error
	if p.spec, err = parseRunHeaders(header); err != nil {
		return badRequest(err)
	}
	if p.spec.number, err = parseTurnHeader(header); err != nil {
		return badRequest(err)
	}
	if p.reading, err = reading.withDialect(strings.ToLower(header.Get(headerDialect))); err != nil {
		return badRequest(fmt.Errorf("%s: the %w", headerDialect, err))
	}
	if p.spec.tenant, err = p.receiver.cfg.Tenant.FromRequest(p.request); err != nil {
		return &refusal{http.StatusUnauthorized, "unauthorized", err.Error()}
	}
	if err := cmp.Or(p.receiver.storeErr, p.receiver.store.Err()); err != nil {
		return unavailable("state cannot be saved at the moment; send the stream again")
	}
	p.spec.labels.Agent = event.Name(header.Get(headerAgent))
	return nil
}

// finish ends the runs, unless more of them may come, and answers.
func (p *push) finish(err error, now time.Time) {
	_, bad := errors.AsType[*inputError](err)
	if bad = bad || errors.Is(err, decompress.ErrRatio) || errors.Is(err, decompress.ErrUnknownEncoding); bad {
		p.failure = nil // What came before the fault is kept.
	}
	piecewise := p.reader.Dialect() != nil && p.reader.Dialect().Unified
	if (err == nil || bad) && !piecewise || p.answer.Stop {
		p.reader.End(err == nil, turn.StreamEnded, now)
	}
	p.commit()
	if err == nil && piecewise && len(p.answer.Unreadable) > 0 {
		// Such a sender wrote the events itself, and has to learn of its mistake.
		err, bad = errors.New(strings.Join(p.answer.Unreadable, "; ")), true
	}
	if p.answered {
		return
	}
	if p.answer.RunID != "" {
		p.w.Header().Set(headerRunID, p.answer.RunID)
	}
	switch {
	case consumererror.IsPermanent(p.failure):
		badRequest(p.failure).write(p.w)
	case p.failure != nil:
		unavailable(p.failure.Error()).write(p.w)
	case bad:
		badRequest(err).write(p.w)
	case p.receiver.ctx.Err() != nil:
		unavailable("the collector is shutting down; send the stream again").write(p.w)
	case err != nil:
		badRequest(fmt.Errorf("the body could not be read: %w", err)).write(p.w)
	default:
		p.sendAnswer()
	}
}

// commit returns once all that was read is safe, or sets failure.
func (p *push) commit() {
	if p.failure == nil {
		p.failure = p.batch.send(p.ctx)
	}
	if p.failure == nil && p.unsaved {
		p.failure, p.unsaved = p.receiver.store.Sync(p.ctx), false
	}
	p.answer.Budget = p.receiver.takeVerdict(p.handle)
}

func (p *push) sendAnswer() {
	p.answer.Stop, p.answered = p.answer.Budget != nil, true
	p.w.Header().Set(headerRunID, p.answer.RunID)
	writeJSON(p.w, http.StatusOK, &p.answer)
}

// planEarlyAnswer tells a sender to stop while it is still writing.
func (p *push) planEarlyAnswer() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.answered || p.grace != nil || p.request.ContentLength >= 0 || !p.handle.Stopped() {
		return
	}
	p.grace = p.receiver.clock.AfterFunc(answerGrace, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.answered {
			return
		}
		if p.commit(); p.failure == nil {
			p.sendAnswer()
			for t := range p.open {
				t.AskedToStop(stoppedAt(p.answer.Budget))
			}
		}
	})
}

// Open implements stream.Source.
func (p *push) Open(d *dialect.Dialect, key string) *turn.Turn {
	spec := p.spec
	switch p.runs++; {
	case d.Unified:
		spec.runID = cmp.Or(spec.runID, event.Name(key))
		if key == "" && p.runs > 1 {
			spec.runID = p.answer.RunID
		}
	case p.runs > 1 && spec.runID != "":
		spec.runID, spec.number = event.Name(fmt.Sprintf("%s.%d", spec.runID, p.runs)), 1
	case spec.number > 1:
		spec.earlier = p.receiver.waiting.ByTurn(spec.tenant, spec.runID, spec.number-1, p.receiver.clock.Now())
	}
	t := p.receiver.newTurn(p.reading, &spec, p)
	p.open[t] = struct{}{}
	p.answer.RunID = cmp.Or(p.answer.RunID, t.Run().ID)
	return t
}

// Closed implements stream.Source. What a waiting turn left is kept even after
// the next has come: that one may be sent again, and must then read the same.
func (p *push) Closed(t *turn.Turn) {
	delete(p.open, t)
	if t.Concluded().State == event.StateAwaitingInput && !p.reader.Dialect().Unified {
		entry := waiting.NewEntry(t.Run(), t.Save(p.receiver.cfg.Content), p.receiver.clock.Now())
		entry.OfTurn = true
		p.failure, p.unsaved = cmp.Or(p.failure, p.receiver.waiting.Put(entry)), true
	}
}

// Unreadable implements stream.Source.
func (p *push) Unreadable(line int, gap event.Gap, cause error) {
	p.receiver.reporter.gap(pushRoute, gap, cause)
	fault := &inputError{line, cause}
	if gap == event.GapOversizedEvent {
		p.failure = cmp.Or(p.failure, error(fault))
	} else if len(p.answer.Unreadable) < maxListedFaults {
		p.answer.Unreadable = append(p.answer.Unreadable, fault.Error())
	}
}

// Event implements turn.Sink.
func (p *push) Event(e *event.Event) { p.batch.add(e) }

// Hint implements turn.Sink.
func (p *push) Hint(text string) { p.receiver.reporter.hint(pushRoute, text) }

// Ignored implements turn.Sink.
func (p *push) Ignored(string) { p.receiver.reporter.ignored() }
