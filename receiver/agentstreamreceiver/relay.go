package agentstreamreceiver

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/decompress"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/stream"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/unified"
)

const heartbeatInterval = 10 * time.Second

// relayState is an exchange's state while it passes a response's body on.
//
// Unless the user asked for more, each read goes to the client before it is
// looked at. With a stop budget, unified events or notices, the exchange
// rewrites: the client gets whole frames, unpacked, after they were decoded.
type relayState struct {
	response agentResponse
	rewrites bool
	// unary is set if the body is one JSON document.
	unary bool
	// held is what the client has not got yet: a frame that is not complete.
	held []byte
	// midFrame is set while the client has only a part of a frame.
	midFrame  bool
	forwarded bool
	// undelivered is set while the run's batch has events.
	undelivered bool
	notices     []event.Event

	// verdict is the budget that ends the run. With withheld, the frame that
	// crossed it did not reach the client.
	verdict  *event.Budget
	withheld bool
	// closing is set once no stream is left for a verdict to stop.
	closing bool
	// leftOpen are the producer's ids for what the turn left unanswered.
	leftOpen []string

	// transportErr is how the agent's connection ended.
	transportErr error
	broken       bool

	own [idleBufferBytes]byte
}

// agentResponse is the part of a response that a stream keeps for its life.
type agentResponse struct {
	Body       io.ReadCloser
	StatusCode int
	Header     http.Header
	// Trailer is filled in when Body ends.
	Trailer *http.Header
}

// relay passes the response on and reads it.
func (x *exchange) relay() {
	x.mu.Lock()
	defer x.mu.Unlock()
	plain, done := x.beginRelay()
	defer done()
	err := x.readBody(plain)
	if x.verdict == nil && (x.transportErr == nil || errors.Is(x.transportErr, io.EOF)) {
		x.giveUpReading(err)
	}
	x.endRelay()
}

// beginRelay chooses the mode, sends the headers, and returns the unpacked body.
func (x *exchange) beginRelay() (plain io.Reader, done func()) {
	header := x.response.Header
	encoding := header.Get("Content-Encoding")
	x.rewrites = decompress.Knows(encoding) && (x.events != EventsNative || x.Notices || x.mayBeStopped())
	if x.rewrites {
		header.Del("Content-Encoding")
		header.Del("Content-Length")
	} else {
		x.events, x.unified, x.client.pending = EventsNative, nil, nil
	}
	if x.openReader(); x.unified != nil {
		header.Set("Content-Type", "text/event-stream")
	}
	// A document can still be refused as a whole.
	if !x.rewrites || !x.unary || x.unified != nil {
		x.client.sendHeaders(x.response.StatusCode, header)
	}
	stopHeartbeats := func() {}
	if x.events != EventsNative {
		stopHeartbeats = x.keepAlive()
	}
	streams := x.receiver.reporter.metrics.AgentStreamOpenStreams
	streams.Add(context.Background(), 1)
	return decompress.NewReader(encoding, (*agentBody)(x)), func() {
		streams.Add(context.Background(), -1)
		stopHeartbeats()
		_ = x.response.Body.Close()
	}
}

func (x *exchange) mayBeStopped() bool {
	if x.run == nil {
		return x.resumes != nil || x.receiver.pipeline.mayStop.Load()
	}
	return x.run.stops
}

func (x *exchange) openReader() {
	x.reader = x.receiver.newReader(x.reading, x)
	x.reader.Request, x.reader.Header, x.asked = x.asked, x.response.Header, nil
	if earlier := x.spec.earlier; earlier != nil && x.reader.Dialect() == nil {
		if d := x.reading.dialect(earlier.Labels.Dialect); d != nil {
			x.reader.Use(d)
		}
	}
	if x.run != nil && x.reader.Dialect() != nil {
		// The decisions that the request brings take effect now.
		x.reader.Start(x.receiver.clock.Now())
		x.deliver()
	}
}

// agentBody yields the bytes as the agent sent them. Its Read is the only place
// where the relay lets go of the lock.
type agentBody exchange

func (x *agentBody) Read(p []byte) (int, error) {
	if x.transportErr != nil {
		return 0, x.transportErr
	}
	x.mu.Unlock()
	n, err := x.response.Body.Read(p)
	x.mu.Lock()
	if x.verdict != nil {
		n, err = 0, context.Canceled
	}
	if n > 0 && !x.rewrites {
		x.client.write(p[:n])
	}
	if x.client.gone && (x.run == nil || x.run.followed == nil) {
		x.disconnect()
	}
	x.transportErr = err
	return n, err
}

func (x *exchange) readBody(plain io.Reader) error {
	for buffer := x.own[:]; ; {
		n, err := plain.Read(buffer)
		if n > 0 {
			x.consume(buffer[:n])
		}
		if err != nil || x.verdict != nil {
			buffers.Put(buffer)
			return err
		}
		buffer = buffers.next(x.own[:], buffer, n)
	}
}

// giveUpReading goes on after a body that cannot be unpacked, or that has bytes
// after its packed end.
func (x *exchange) giveUpReading(cause error) {
	if !errors.Is(cause, io.EOF) {
		x.Unreadable(0, event.GapUnreadableStream, cause)
		if x.run != nil {
			x.run.turn.Gap(event.GapUnreadableStream)
		}
		if x.rewrites {
			x.transportErr = cause
			return
		}
	}
	_, _ = io.Copy(io.Discard, (*agentBody)(x)) // It forwards, and keeps the error.
}

func (x *exchange) consume(p []byte) {
	now := x.receiver.clock.Now()
	switch {
	case x.unary:
		x.gather(p, now)
	case x.rewrites:
		x.rewrite(p, now)
	default:
		x.reader.Write(p, now)
		x.midFrame = !x.reader.Splitter.AtBoundary()
	}
	if x.undelivered {
		x.deliver()
	}
	if x.rewrites {
		x.appendNotices()
		x.client.flush()
	}
}

// gather collects a document, which is decoded at its end or at the size limit.
func (x *exchange) gather(p []byte, now time.Time) {
	limit := x.reader.Splitter.MaxBytes
	if x.held = append(x.held, p...); !x.midFrame && len(x.held) > limit {
		x.reader.Frame(&frame.Frame{Data: x.held[:limit], Line: 1, Truncated: true}, now)
		x.midFrame = true
	}
	if x.midFrame && x.verdict == nil {
		x.release()
	}
}

func (x *exchange) rewrite(p []byte, now time.Time) {
	splitter, frames := &x.reader.Splitter, 0
	for len(p) > 0 {
		n, f := splitter.Next(p)
		x.held, p = append(x.held, p[:n]...), p[n:]
		if f != nil {
			frames++
			if x.reader.Frame(f, now); x.verdict != nil {
				return
			}
			x.appendNotices()
		}
		if boundary := splitter.AtBoundary(); f != nil || boundary || splitter.Skipping() || x.reader.Unknown() || len(x.held) > 2*splitter.MaxBytes || x.mayBePlainText() {
			x.release()
			x.midFrame, x.forwarded = !boundary, x.forwarded || f != nil
		}
	}
	if frames == 0 && x.unified != nil && x.reader.Dialect() != nil && splitter.AtBoundary() {
		x.client.pending = append(x.client.pending, unified.Heartbeat...)
	}
}

// mayBePlainText reports that neither header nor body has shown a stream of events.
// Such a body is not held back, since it may never end a line.
func (x *exchange) mayBePlainText() bool {
	return (x.reader.Dialect() == nil || x.reader.Frames() == 0) && !isEventStream(x.response.Header)
}

// release lets what is held go to the client, unless the client gets unified
// events instead. A stream that no dialect knows has none, and is forwarded.
func (x *exchange) release() {
	switch {
	case !x.rewrites, x.unified != nil && x.reader.Dialect() != nil:
	case x.unified != nil && !x.reader.Unknown() && !x.closing && len(x.held) <= x.reader.Splitter.MaxBytes:
		return
	default:
		x.client.pending = append(x.client.pending, x.held...)
	}
	x.held = emptied(x.held)
	if x.rewrites && !x.client.headersSent {
		x.client.sendHeaders(x.response.StatusCode, x.response.Header)
	}
}

// appendNotices adds our frames between two of the agent's. None comes before
// the first, which opens the client's message.
func (x *exchange) appendNotices() {
	if len(x.notices) == 0 || x.midFrame || !x.forwarded {
		return
	}
	if noticer, ok := x.reader.Decoder().(dialect.Noticer); ok {
		for i := range x.notices {
			_ = stream.Contain(func() error { // A fault costs the notice.
				x.client.pending = append(x.client.pending, noticer.Notice(&x.notices[i])...)
				return nil
			})
		}
	}
	x.notices = nil
}

func (x *exchange) keepAlive() (stop func()) {
	var beat clockwork.Timer
	beat = x.receiver.clock.AfterFunc(heartbeatInterval, func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		if x.client.gone {
			return
		}
		if x.unified != nil && !x.reader.Unknown() {
			x.client.write([]byte(unified.Heartbeat))
		}
		beat.Reset(heartbeatInterval)
	})
	return func() { beat.Stop() }
}

// endRelay ends the run, and the client's stream the way the agent's ended.
func (x *exchange) endRelay() {
	now := x.receiver.clock.Now()
	clean := errors.Is(x.transportErr, io.EOF)
	if clean && x.verdict == nil {
		if !x.unary {
			x.reader.Flush(now)
		} else if !x.midFrame && len(x.held) > 0 {
			x.reader.Frame(&frame.Frame{Data: x.held, Line: 1}, now)
		}
	}
	if !clean && x.run != nil {
		x.deliver() // A verdict may be why the connection was given up.
	}
	if x.verdict != nil {
		x.stop(now)
		return
	}
	if x.unified != nil && !clean && x.reader.Frames() == 0 && !x.mayBePlainText() {
		x.held = nil // Half a first frame is no stream in another dialect.
	}
	x.closing, x.midFrame = true, x.midFrame || len(x.held) > 0
	x.release()
	if x.reader.Dialect() == nil && (x.reader.Undetected() != nil || x.reader.Splitter.StrayLine > 0) {
		x.Hint(hintUnknownDialect)
		x.Unreadable(0, event.GapUnknownDialect, nil)
		if x.run != nil {
			x.run.turn.Gap(event.GapUnknownDialect)
		}
	}
	x.reader.End(clean, x.cutOff(), now)
	if x.run != nil {
		x.run.turn.At(now)
		x.run.turn.Close(x.cutOff())
		x.Closed(x.run.turn)
	}
	x.client.flush()
	for name, values := range *x.response.Trailer {
		x.client.w.Header()[http.TrailerPrefix+name] = values
	}
	// Unified events have told of the break, and end properly.
	x.broken = !clean && x.unified == nil
}
