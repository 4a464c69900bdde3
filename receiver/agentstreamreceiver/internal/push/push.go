// Package push takes streams that a sender posts to /v1/streams.
package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
	"go.opentelemetry.io/collector/consumer/consumererror"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/capture"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/decompress"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/emit"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/source"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/stream"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

const (
	// Route is the route of pushed runs.
	Route = "push"
	// Path is where streams are posted.
	Path = "/v1/streams"

	maxTurn         = 1_000_000
	maxListedFaults = 10
	// maxOpenRuns bounds the runs that one request holds open. Past it, the tenth that has
	// been silent longest gives way.
	maxOpenRuns = 20_000
)

// NewHandler returns the handler of the push listener.
func NewHandler(env *source.Env, reading *source.Reading) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		p := &push{
			RouteReporter: env.Reporter.ForRoute(Route), env: env, w: w, request: request,
			batch: env.Emitter.NewBatch(""), open: map[control.RunKey]openRun{},
		}
		if refusal := p.admit(reading); refusal != nil {
			source.CloseAfterResponse(w, request)
			refusal.Write(w)
			return
		}
		p.serve()
	})
}

// push is one POST. It is the turn.Sink and stream.Source of its runs.
type push struct {
	emit.RouteReporter
	env     *source.Env
	w       http.ResponseWriter
	request *http.Request
	reading *source.Reading
	spec    source.TurnSpec
	handle  *control.Handle
	ctx     context.Context

	// mu is held except while the handler waits for the body, when an early
	// answer may be given.
	mu     sync.Mutex
	reader *stream.Reader
	batch  emit.Batch
	open   map[control.RunKey]openRun
	// runs counts the runs so far, and firstRunID names the first.
	runs       int
	firstRunID string
	// unsaved says that a waiting run has not reached storage yet.
	unsaved    bool
	unreadable []string
	// failure is why the push cannot go on.
	failure error

	answered bool
	// toldToStop has the verdicts that an early answer has named.
	toldToStop  []*control.Verdict
	earlyAnswer clockwork.Timer
}

type openRun struct {
	// key is the dialect's name for the run.
	key  string
	turn *turn.Turn
}

func (p *push) admit(reading *source.Reading) *source.Refusal {
	header := p.request.Header
	switch {
	case p.request.URL.Path != Path:
		return source.NewRefusal(http.StatusNotFound, "this port takes streams, with POST "+Path)
	case p.request.Method != http.MethodPost:
		p.w.Header().Set("Allow", http.MethodPost)
		return source.NewRefusal(http.StatusMethodNotAllowed, "this port takes streams, with POST "+Path)
	}
	var err error
	if p.spec, err = source.ParseRunHeaders(header); err != nil {
		return source.BadRequest(err)
	}
	if p.spec.Number, err = parseTurnHeader(header); err != nil {
		return source.BadRequest(err)
	}
	if p.reading, err = reading.WithDialect(strings.ToLower(header.Get(source.HeaderDialect))); err != nil {
		return source.BadRequest(fmt.Errorf("%s: the %w", source.HeaderDialect, err))
	}
	if err = p.env.IdentifyCaller(p.request, &p.spec); err != nil {
		return source.NewRefusal(http.StatusUnauthorized, err.Error())
	}
	if p.env.Store.Err() != nil {
		return source.Unavailable("state cannot be saved at the moment; send the stream again")
	}
	p.spec.Labels.Credential, _ = p.env.CredentialHash(p.request, true)
	p.spec.Labels.Agent = event.Name(header.Get(source.HeaderAgent))
	return nil
}

func parseTurnHeader(header http.Header) (int, error) {
	number, err := strconv.Atoi(cmp.Or(header.Get(source.HeaderTurn), "1"))
	switch {
	case err != nil || number < 1 || number > maxTurn:
		return 0, fmt.Errorf("%s must be a number from 1 to %d", source.HeaderTurn, maxTurn)
	case number > 1 && header.Get(source.HeaderRunID) == "":
		return 0, errors.New(source.HeaderTurn + " needs " + source.HeaderRunID + " to say which run goes on")
	}
	return number, nil
}

func (p *push) serve() {
	p.handle = p.env.Directory.NewHandle(control.ModeDurable, func() { go p.planEarlyAnswer() })
	defer p.handle.Close()
	p.ctx = control.NewContext(context.WithoutCancel(p.request.Context()), p.handle)
	p.mu.Lock()
	defer p.mu.Unlock()
	defer func() { p.answered = true }()

	p.reader = p.env.NewReader(p.reading, p)
	p.reader.Interleaved = p.spec.RunID == ""
	now := p.env.Clock.Now()
	saved := capture.Stream{
		Reader: p.reader,
		Frame: func(f *frame.Frame) {
			if p.failure == nil {
				p.reader.Frame(f, now)
			}
			if len(p.open) > maxOpenRuns {
				p.reader.Thin(maxOpenRuns/10*9, source.WentSilent, now)
			}
		},
		Next: func(drained bool, read func()) error {
			// A body of known length needs no commit before its end.
			if drained && p.request.ContentLength < 0 || p.batch.Full() {
				p.commit()
			}
			if p.failure == nil {
				p.mu.Unlock()
				read()
				p.mu.Lock()
				now = p.env.Clock.Now()
			}
			return p.failure
		},
	}
	err := saved.Read(decompress.NewReader(decompress.Encoding(p.request.Header), p.request.Body))
	p.finish(cmp.Or(p.failure, err), now)
}

// finish ends the runs of which no more can come, and answers.
func (p *push) finish(err error, now time.Time) {
	_, badInput := errors.AsType[*capture.InputError](err)
	badInput = badInput || errors.Is(err, decompress.ErrRatio) || errors.Is(err, decompress.ErrUnknownEncoding)
	if badInput {
		p.failure = nil // What came before the fault is kept.
	}
	// Unified events name their run, which may go on in a later push.
	unified := p.reader.Dialect() != nil && p.reader.Dialect().Unified
	switch {
	case unified:
		for _, verdict := range p.toldToStop {
			if run, open := p.open[verdict.Run]; open {
				p.reader.EndRun(run.key, turn.StreamEnded, now)
			}
		}
	case err == nil, badInput, p.toldToStop != nil:
		p.reader.End(err == nil, turn.StreamEnded, now)
	}
	p.commit()
	if p.answered {
		return
	}
	if err == nil && unified && len(p.unreadable) > 0 {
		// The sender of unified events wrote them itself, so a broken one is its error.
		err, badInput = errors.New(strings.Join(p.unreadable, "; ")), true
	}
	refusal := p.refusal(err, badInput)
	if refusal == nil {
		p.answer()
		return
	}
	if p.firstRunID != "" {
		p.w.Header().Set(source.HeaderRunID, p.firstRunID)
	}
	source.CloseAfterResponse(p.w, p.request)
	refusal.Write(p.w)
}

// refusal returns nil if all of the body was read and is safe.
func (p *push) refusal(readErr error, badInput bool) *source.Refusal {
	switch {
	case consumererror.IsPermanent(p.failure):
		return source.BadRequest(p.failure)
	case p.failure != nil:
		return source.Unavailable(p.failure.Error())
	case badInput:
		return source.BadRequest(readErr)
	case p.env.Ctx.Err() != nil:
		return source.Unavailable("the collector is shutting down; send the stream again")
	case readErr != nil:
		return source.BadRequest(fmt.Errorf("the body could not be read: %w", readErr))
	}
	return nil
}

// commit returns once all that was read is safe, or sets failure.
func (p *push) commit() {
	if p.failure == nil {
		p.failure = p.batch.Send(p.ctx)
	}
	if p.failure == nil && p.unsaved {
		p.failure, p.unsaved = p.env.Store.Sync(p.ctx), false
	}
	p.env.Emitter.LogNotices(p.handle)
}

// Open implements stream.Source.
func (p *push) Open(d *dialect.Dialect, key string) *turn.Turn {
	spec := p.spec
	p.runs++
	switch {
	case d.Unified:
		spec.RunID = cmp.Or(spec.RunID, event.Name(key))
		if key == "" && p.runs > 1 {
			spec.RunID = p.firstRunID
		}
	case p.runs > 1 && spec.RunID != "":
		spec.RunID, spec.Number = event.Name(fmt.Sprintf("%s.%d", spec.RunID, p.runs)), 1
	case spec.Number > 1:
		spec.Earlier = p.env.Waiting.ByTurn(spec.Tenant, spec.RunID, spec.Number-1, p.env.Clock.Now())
	}
	t := p.env.NewTurn(p.reading, &spec, p)
	if !d.Unified && (p.env.Emitter.MayStop() || t.Run().Labels.RequestedBudget != "") {
		t.WatchRepeats() // Unified events are numbered by their sender, so none can be added.
	}
	run := source.RunKey(t)
	p.open[run] = openRun{key, t}
	p.handle.Register(run)
	p.firstRunID = cmp.Or(p.firstRunID, run.ID)
	return t
}

// Closed implements stream.Source. What a waiting turn left is kept even after
// the next has come: that one may be sent again, and must then read the same.
func (p *push) Closed(t *turn.Turn) {
	delete(p.open, source.RunKey(t))
	p.handle.Release(source.RunKey(t))
	if !p.reader.Dialect().Unified && t.Concluded().State == event.StateAwaitingInput {
		p.failure, p.unsaved = cmp.Or(p.failure, p.env.Waiting.PutTurn(p.env.Snapshot(t), p.env.Clock.Now())), true
	}
}

// Unreadable implements stream.Source.
func (p *push) Unreadable(line int, gap event.Gap, cause error) {
	p.RouteReporter.Unreadable(line, gap, cause)
	fault := &capture.InputError{Line: line, Cause: cause}
	if gap == event.GapOversizedEvent {
		p.failure = cmp.Or(p.failure, error(fault))
	} else if len(p.unreadable) < maxListedFaults {
		p.unreadable = append(p.unreadable, fault.Error())
	}
}

// Event implements turn.Sink.
func (p *push) Event(e *event.Event) { p.batch.Add(e) }
