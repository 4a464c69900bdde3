package agentstreamreceiver

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/stream"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/waiting"
)

// maxFeedRuns bounds the runs that are open on one feed. The oldest gives way.
const maxFeedRuns = 10_000

var errFeedOver = errors.New("the server answered 204, which asks for no more connections")

// feed follows the Server-Sent Events at a URL across connections and restarts.
// It is the turn.Sink and stream.Source of its runs, and has one goroutine.
type feed struct {
	receiver *streamReceiver
	reading  *reading
	spec     turnSpec
	connector
	header http.Header

	reader *stream.Reader
	batch  batch
	open   []feedRun
	place
	saved place
	// frame is the one that is being read, and resumed the run being restored.
	frame   *frame.Frame
	resumed *waiting.Entry
}

type feedRun struct {
	key  string
	turn *turn.Turn
}

func (f *feed) route() string { return f.reading.labels.Route }

func (f *feed) newReader() {
	f.reader = f.receiver.newReader(f.reading, f)
	f.reader.Interleaved = true
}

func (f *feed) follow() {
	ctx, cancel := f.receiver.outlastingShutdown()
	defer cancel()
	retry := f.receiver.newReconnection(f.route())
	for f.receiver.ctx.Err() == nil {
		// While no connection stands behind them, the runs may idle out.
		handle := control.NewHandle(control.ModeSubscribed, nil)
		delivery := control.NewContext(ctx, handle)
		err := f.read(delivery, retry.succeeded)
		stopping, over := f.receiver.ctx.Err() != nil, errors.Is(err, errFeedOver)
		if resumable := f.LastID != "" && !over && (!stopping || f.receiver.store != nil); !resumable && !f.unified() {
			f.endRuns(err == nil || over, stopping)
		}
		if f.commit(delivery) {
			f.save()
		}
		handle.Close()
		if over {
			f.receiver.settings.Logger.Info("A subscription has ended", zap.String("route", f.route()), zap.Error(err))
			return
		}
		if !stopping {
			retry.failed(err)
		}
	}
}

// unified runs are numbered by their sender, and may go on over any connection.
func (f *feed) unified() bool { return f.reader.Dialect() != nil && f.reader.Dialect().Unified }

func (f *feed) endRuns(clean, stopping bool) {
	ending := turn.StreamEnded
	if stopping {
		ending = collectorStopped
	}
	f.reader.End(clean, ending, f.receiver.clock.Now())
	f.newReader()
}

func (f *feed) connect() (*http.Response, error) {
	request, err := http.NewRequestWithContext(f.receiver.ctx, http.MethodGet, f.target.String(), http.NoBody)
	if err != nil {
		return nil, withoutURL(err)
	}
	request.Header, request.Host = f.header.Clone(), f.header.Get("Host")
	if request.Header.Get("Accept") == "" {
		request.Header.Set("Accept", "text/event-stream")
	}
	request.Header.Set("Cache-Control", "no-cache")
	if f.LastID != "" {
		request.Header.Set("Last-Event-ID", f.LastID)
	}
	response, err := f.transport.RoundTrip(request)
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusNoContent:
		err = errFeedOver
	case response.StatusCode != http.StatusOK:
		err = fmt.Errorf("the server answered with status %d", response.StatusCode)
	case !isEventStream(response.Header):
		err = fmt.Errorf("the server answered with %q, and not with a stream", event.Name(mediaType(response.Header)))
	default:
		return response, nil
	}
	return nil, errors.Join(err, response.Body.Close())
}

// read reads one connection to its end. It reads no further until the pipeline
// has taken what came, and only then counts the place as reached.
func (f *feed) read(delivery context.Context, progressed func()) error {
	response, err := f.connect() //nolint:bodyclose // readPieces does.
	if err != nil {
		return err
	}
	pieces := readPieces(response.Body)
	defer pieces.close()
	f.reader.Header = response.Header
	f.reader.Splitter = frame.Splitter{MaxBytes: f.receiver.cfg.MaxEventSize}
	repeats := f.Unnumbered
	var pace savePace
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
				if piece = piece[used:]; next != nil && f.advance(next, &repeats) {
					progressed()
					f.readFrame(next)
				}
			}
		case <-pace.due:
		}
		if !f.commit(delivery) {
			return delivery.Err()
		}
		if f.place != f.saved && pace.ready() {
			f.save()
		}
	}
}

// readLastFrame reads a frame that only the body's end completes, unless the
// server has ids, and so will send it again.
func (f *feed) readLastFrame() {
	if last := f.reader.Splitter.Flush(); last != nil && f.LastID == "" && len(last.ID) == 0 {
		f.readFrame(last)
	}
}

// advance moves the place past a frame, and reports whether the frame is new. A
// server that resumes after an id repeats the frames without one that followed it.
func (f *feed) advance(next *frame.Frame, repeats *int) bool {
	switch id := string(next.ID); {
	case id != "" && id != f.LastID && !strings.ContainsFunc(id, func(c rune) bool { return c < ' ' || c == 0x7f }):
		f.LastID, f.Unnumbered, *repeats = id, 0, 0
	case *repeats > 0:
		*repeats--
		return false
	case f.LastID != "":
		f.Unnumbered++
	}
	return true
}

func (f *feed) readFrame(next *frame.Frame) {
	now := f.receiver.clock.Now()
	f.frame = next
	f.reader.Frame(next, now)
	if f.frame = nil; len(f.open) > maxFeedRuns {
		f.reader.EndRun(f.open[0].key, wentSilent, now)
	}
	if f.reader.Unknown() {
		// A feed may carry much else before its first run, so detection starts over.
		f.Hint("A subscription's events are in no dialect that Runstitch knows: set `dialect`, or describe them under `custom`")
		splitter, header := f.reader.Splitter, f.reader.Header
		f.newReader()
		f.reader.Splitter, f.reader.Header = splitter, header
	}
}

// commit reports whether the place may be saved. Events that the pipeline will
// never take are passed over.
func (f *feed) commit(delivery context.Context) bool {
	if !f.batch.sendOrDrop(delivery) {
		for _, run := range f.open {
			run.turn.Gap(event.GapDroppedTelemetry)
		}
	}
	f.receiver.takeVerdict(control.FromContext(delivery)) // A feed has no way to stop a run.
	return delivery.Err() == nil
}

// Open implements stream.Source. A run's id follows from its place in the feed,
// so that a run which is read again after a crash is the same run.
func (f *feed) Open(d *dialect.Dialect, key string) *turn.Turn {
	spec := f.spec
	switch {
	case f.resumed != nil:
		spec.earlier = f.resumed
	case d.Unified && key != "":
		spec.runID = event.Name(key)
	case f.LastID != "":
		id := ids.Trace(f.route(), strings.Join([]string{f.LastID, strconv.Itoa(f.Unnumbered), key, string(f.frame.Data)}, "\x00"))
		spec.runID = hex.EncodeToString(id[:])
	}
	t := f.receiver.newTurn(f.reading, &spec, f)
	if earlier := spec.earlier; earlier != nil {
		if t.Resume(earlier.Turn, earlier.Seq); !d.Unified {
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

// Unreadable implements stream.Source.
func (f *feed) Unreadable(_ int, gap event.Gap, cause error) {
	f.receiver.reporter.gap(f.route(), gap, cause)
}

// Event implements turn.Sink.
func (f *feed) Event(e *event.Event) { f.batch.add(e) }

// Hint implements turn.Sink.
func (f *feed) Hint(text string) { f.receiver.reporter.hint(f.route(), text) }

// Ignored implements turn.Sink.
func (f *feed) Ignored(string) { f.receiver.reporter.ignored() }

// pieces lets a reader wait for a body and for a timer at once.
type pieces struct {
	body io.Closer
	next chan []byte
	// err is why next was closed, and nil at the body's end.
	err error
}

func readPieces(body io.ReadCloser) *pieces {
	p := &pieces{body: body, next: make(chan []byte)}
	go func() {
		defer close(p.next)
		_, p.err = io.Copy(p, body)
	}()
	return p
}

func (p *pieces) Write(piece []byte) (int, error) {
	p.next <- bytes.Clone(piece)
	return len(piece), nil
}

func (p *pieces) close() {
	_ = p.body.Close() // The connection is given up either way.
	for range p.next { // Draining lets the copy end.
	}
}
