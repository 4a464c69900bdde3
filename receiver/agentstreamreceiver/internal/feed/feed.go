// Package feed follows the Server-Sent Events at a URL, across connections and restarts.
package feed

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/emit"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/lineage"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/source"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/stream"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// maxFeedRuns bounds the runs that are open on one feed. The oldest gives way.
const maxFeedRuns = 10_000

var errFeedOver = errors.New("the server answered 204, which asks for no more connections")

// Start takes up a feed at its saved position, and follows it until shutdown. It
// fails if that position cannot be read.
func Start(env *source.Env, reading *source.Reading, upstream *source.Upstream, tenant string, cursors Cursors) error {
	f := &feed{
		RouteReporter: env.Reporter.ForRoute(reading.Route()), env: env, reading: reading, upstream: upstream,
		spec: source.TurnSpec{Tenant: tenant}, batch: env.Emitter.NewBatch(reading.Labels.Agent),
	}
	f.newReader()
	if err := f.restore(cursors); err != nil {
		return err
	}
	env.Work.Go(f.follow)
	return nil
}

// feed is the turn.Sink and stream.Source of its runs, and has one goroutine.
type feed struct {
	emit.RouteReporter
	env      *source.Env
	reading  *source.Reading
	upstream *source.Upstream
	spec     source.TurnSpec

	reader *stream.Reader
	batch  emit.Batch
	open   []feedRun
	position
	saved position
	// frame is the one that is being read, and resumed the run being restored.
	frame   *frame.Frame
	resumed *lineage.Snapshot
}

type feedRun struct {
	key  string
	turn *turn.Turn
}

func (f *feed) route() string { return f.reading.Route() }

func (f *feed) newReader() {
	f.reader = f.env.NewReader(f.reading, f)
	f.reader.Interleaved = true
}

func (f *feed) follow() {
	ctx, cancel := f.env.DeliveryContext()
	defer cancel()
	retry := f.env.NewReconnector(f.route())
	for f.env.Ctx.Err() == nil {
		// Each connection has a handle of its own, so that runs can time out between connections.
		handle := control.NewHandle(control.ModeSubscribed, nil)
		delivery := control.NewContext(ctx, handle)
		err := f.read(delivery, retry.Succeeded)
		stopping, over := f.env.Ctx.Err() != nil, errors.Is(err, errFeedOver)
		resumable := f.lastID != "" && !over && (!stopping || f.env.Store.Opened())
		if !resumable && !f.unified() {
			f.endRuns(err == nil || over, stopping)
		}
		if f.commit(delivery) {
			f.save()
		}
		handle.Close()
		if over {
			f.env.Logger.Info("A subscription has ended", zap.String("route", f.route()), zap.Error(err))
			return
		}
		if !stopping {
			retry.WaitAfter(err)
		}
	}
}

// unified runs are numbered by their sender, and may go on over any connection.
func (f *feed) unified() bool { return f.reader.Dialect() != nil && f.reader.Dialect().Unified }

func (f *feed) endRuns(clean, stopping bool) {
	ending := turn.StreamEnded
	if stopping {
		ending = source.CollectorStopped
	}
	f.reader.End(clean, ending, f.env.Clock.Now())
	f.newReader()
}

func (f *feed) connect() (*http.Response, error) {
	request, err := http.NewRequestWithContext(f.env.Ctx, http.MethodGet, f.upstream.URL.String(), http.NoBody)
	if err != nil {
		return nil, content.WithoutURL(err)
	}
	request.Header, request.Host = f.upstream.Header.Clone(), f.upstream.Header.Get("Host")
	if request.Header.Get("Accept") == "" {
		request.Header.Set("Accept", "text/event-stream")
	}
	request.Header.Set("Cache-Control", "no-cache")
	if f.lastID != "" {
		request.Header.Set("Last-Event-ID", f.lastID)
	}
	response, err := f.upstream.Transport.RoundTrip(request)
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusNoContent:
		err = errFeedOver
	case response.StatusCode != http.StatusOK:
		err = fmt.Errorf("the server answered with status %d", response.StatusCode)
	case !source.IsEventStream(response.Header):
		err = fmt.Errorf("the server answered with %q, and not with a stream", event.Name(source.MediaType(response.Header)))
	default:
		return response, nil
	}
	return nil, errors.Join(err, response.Body.Close())
}

// read reads one connection to its end. It reads no further until the pipeline
// has taken what came, and only then counts the position as reached.
func (f *feed) read(delivery context.Context, progressed func()) error {
	response, err := f.connect() //nolint:bodyclose // readPieces does.
	if err != nil {
		return err
	}
	pieces := readPieces(response.Body)
	defer pieces.close()
	f.reader.Header = response.Header
	f.reader.Splitter = frame.Splitter{MaxBytes: f.env.MaxEventSize}
	repeats := f.unnumbered
	var saves source.SaveThrottle
	for {
		select {
		case piece, more := <-pieces.next:
			if !more {
				if pieces.err == nil {
					f.readLastFrame()
				}
				return pieces.err
			}
			for len(piece) > 0 {
				used, next := f.reader.Splitter.Next(piece)
				piece = piece[used:]
				if next != nil && f.advance(next, &repeats) {
					progressed()
					f.readFrame(next)
				}
			}
		case <-saves.Due:
		}
		if !f.commit(delivery) {
			return delivery.Err()
		}
		if f.position != f.saved && saves.Allow() {
			f.save()
		}
	}
}

// readLastFrame reads a frame that only the body's end completes, unless the
// server has ids, and so will send it again.
func (f *feed) readLastFrame() {
	if last := f.reader.Splitter.Flush(); last != nil && f.lastID == "" && len(last.ID) == 0 {
		f.readFrame(last)
	}
}

// advance moves the position past a frame, and reports whether the frame is new. A
// server that resumes after an id repeats the frames without one that followed it.
func (f *feed) advance(next *frame.Frame, repeats *int) bool {
	switch id := string(next.ID); {
	case id != "" && id != f.lastID && !strings.ContainsFunc(id, func(c rune) bool { return c < ' ' || c == 0x7f }):
		f.lastID, f.unnumbered, *repeats = id, 0, 0
	case *repeats > 0:
		*repeats--
		return false
	case f.lastID != "":
		f.unnumbered++
	}
	return true
}

func (f *feed) readFrame(next *frame.Frame) {
	now := f.env.Clock.Now()
	f.frame = next
	f.reader.Frame(next, now)
	f.frame = nil
	if len(f.open) > maxFeedRuns {
		f.reader.EndRun(f.open[0].key, source.WentSilent, now)
	}
	if f.reader.Unknown() {
		// A feed may carry much else before its first run, so detection starts over.
		f.Hint("A subscription's events are in no dialect that Runstitch knows: set `dialect`, or describe them under `custom`")
		splitter, header := f.reader.Splitter, f.reader.Header
		f.newReader()
		f.reader.Splitter, f.reader.Header = splitter, header
	}
}

// commit reports whether the position may be saved. Events that the pipeline will
// never take are passed over.
func (f *feed) commit(delivery context.Context) bool {
	if f.batch.SendWithRetry(delivery) != nil {
		for _, run := range f.open {
			run.turn.Gap(event.GapDroppedTelemetry)
		}
	}
	handle := control.FromContext(delivery)
	f.env.Emitter.LogNotices(handle)
	handle.DropVerdicts() // A feed has no way to stop a run.
	return delivery.Err() == nil
}

// Open implements stream.Source. A run's id follows from its position in the feed,
// so that a run which is read again after a crash is the same run.
func (f *feed) Open(d *dialect.Dialect, key string) *turn.Turn {
	spec := f.spec
	switch {
	case f.resumed != nil:
		spec.Earlier = f.resumed
	case d.Unified && key != "":
		spec.RunID = event.Name(key)
	case f.lastID != "":
		id := ids.Trace(f.route(), strings.Join([]string{f.lastID, strconv.Itoa(f.unnumbered), key, string(f.frame.Data)}, "\x00"))
		spec.RunID = hex.EncodeToString(id[:])
	}
	t := f.env.NewTurn(f.reading, &spec, f)
	if earlier := spec.Earlier; earlier != nil {
		t.Resume(earlier.Run.Turn, earlier.Run.Seq)
		if !d.Unified {
			t.Gap(event.GapRestart)
		}
	}
	f.open = append(f.open, feedRun{key, t})
	return t
}

// Closed implements stream.Source.
func (f *feed) Closed(t *turn.Turn) {
	f.open = slices.DeleteFunc(f.open, func(run feedRun) bool { return run.turn == t })
}

// Event implements turn.Sink.
func (f *feed) Event(e *event.Event) { f.batch.Add(e) }
