package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/decompress"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/source"
)

const hintUnknownDialect = "A stream is in no dialect that Runstitch knows. It is forwarded, but not read: " +
	"set `dialect`, or describe it under `custom`"

// relay passes one response on to the client, and to the exchange's reader.
//
// What a relay adds to the client goes out before the next wait for the agent,
// and so after it was decoded. A client can thus never act on something that the
// run does not know of yet. The exchange's lock is held in every call.
type relay interface {
	// received is given each read as the agent sent it, and decode the same, unpacked.
	received(raw []byte)
	decode(plain []byte, now time.Time)
	// forwardsRaw reports whether the client can do without the unpacked body.
	forwardsRaw() bool
	// addNotices adds the notices that wait, if the stream has a place for them.
	addNotices()
	// decodeRest decodes what the body's proper end completes.
	decodeRest(now time.Time)
	// release gives the client what was held back, at the body's end.
	release(clean bool)
	// stop ends a response that has begun, at the run's verdict. It reports false if it could
	// not say so. The client's connection is then broken, which unlike a bare end
	// it cannot take for a finished answer.
	stop() (told bool)
}

// newRelay chooses the relay that changes the least.
func (x *exchange) newRelay() relay {
	header := x.response.Header
	if !decompress.Knows(decompress.Encoding(header)) {
		x.output = output{}
		x.client.discard()
		return newTeeRelay(x)
	}
	switch {
	case isJSON(source.MediaType(header)):
		return newDocumentRelay(x)
	case x.output.mode != OutputNative, x.output.wantsNotices, x.run.mayBeStopped(), x.usage != nil:
		return newRewriteRelay(x)
	}
	return newTeeRelay(x)
}

func isJSON(mediaType string) bool {
	return mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")
}

// relayResponse passes the response on and reads it, to its end or to a verdict.
func (x *exchange) relayResponse() {
	defer x.response.body.Close()
	x.env.Reporter.OpenStreams(1)
	defer x.env.Reporter.OpenStreams(-1)
	x.mu.Lock()
	defer x.mu.Unlock()

	plain := decompress.NewReader(decompress.Encoding(x.response.Header), agentBody{x})
	x.reader = x.run.newReader(x.response.Header)
	x.relay = x.newRelay()
	if x.text.onDisk && x.run.recognized() && x.reader.Dialect() == nil {
		// The text cannot stay in memory until a first frame shows the dialect.
		x.reader.Use(x.run.dialect)
	}
	x.run.startReading(x.reader)
	x.unloadText()
	x.dropTextIfRead()
	if x.output.mode != OutputNative {
		defer x.sendHeartbeats()()
	}
	if err := x.decodeBody(plain); x.run.verdict == nil {
		x.forwardRest(err)
	}
	x.endResponse()
}

// decodeBody returns the error with which plain ended, or nil at a verdict.
func (x *exchange) decodeBody(plain io.Reader) error {
	own := make([]byte, idleBufferBytes)
	buffer := own
	defer func() { buffers.Put(buffer) }()
	for x.run.verdict == nil {
		n, err := plain.Read(buffer)
		if n > 0 {
			x.relay.decode(buffer[:n], x.env.Clock.Now())
			x.run.deliverPending()
			x.relay.addNotices()
			x.dropTextIfRead()
		}
		if err != nil {
			return err
		}
		buffer = buffers.next(own, buffer, n)
	}
	return nil
}

// dropTextIfRead lets go of the request once the response's decoder has seen it.
func (x *exchange) dropTextIfRead() {
	reader := x.reader
	if !x.text.dropped && (reader.Decoder() != nil || reader.Dialect() != nil && reader.Frames() > 0 || reader.Unknown()) {
		x.dropText()
	}
}

// forwardRest goes on after a body that cannot be unpacked, or that has bytes
// after its packed end.
func (x *exchange) forwardRest(cause error) {
	if x.response.err != nil && !errors.Is(x.response.err, io.EOF) {
		return // The connection broke.
	}
	if !errors.Is(cause, io.EOF) {
		x.reportUnread(event.GapUnreadableStream, cause)
		if !x.relay.forwardsRaw() {
			x.response.err = cause
			return
		}
	}
	if x.response.err == nil {
		_, _ = io.Copy(io.Discard, agentBody{x}) // It forwards, and keeps the error.
	}
}

// agentBody yields the bytes as the agent sent them. Its Read is the only place
// where a relay flushes, and where it lets go of the lock.
type agentBody struct{ x *exchange }

func (b agentBody) Read(p []byte) (int, error) {
	x, response := b.x, b.x.response
	if response.err != nil {
		return 0, response.err
	}
	switch {
	case response.received == response.ContentLength:
		// With the last byte of a known length the client has its answer. The read
		// that only finds the end does not wait, and the run ends first.
	case response.moreAtHand && x.client.holdsLittle():
		defer x.flushIfAgentPauses().Stop()
	default:
		x.client.flush()
	}
	if x.client.gone && x.timeWithoutClient() == 0 {
		x.disconnect()
	}
	x.mu.Unlock()
	n, err := response.body.Read(p)
	x.mu.Lock()
	if x.run.verdict != nil {
		n, err = 0, context.Canceled
	}
	x.relay.received(p[:n])
	response.received += int64(n)
	response.moreAtHand, response.err = n == len(p), err
	return n, err
}

// flushIfAgentPauses stands in for the flush before a read that is unlikely to wait, so
// that one write sends what the agent sent at once. The read stops the timer.
func (x *exchange) flushIfAgentPauses() *time.Timer {
	const pause = time.Millisecond
	received := x.response.received
	return time.AfterFunc(pause, func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		if x.response.received == received {
			x.client.flush()
		}
	})
}

// endResponse ends the run, and the client's response the way the agent's ended.
func (x *exchange) endResponse() {
	now := x.env.Clock.Now()
	clean := errors.Is(x.response.err, io.EOF)
	if clean && x.run.verdict == nil {
		x.relay.decodeRest(now)
	}
	if !clean && x.run.open() {
		x.run.deliver() // A verdict may be why the connection was given up.
	}
	if x.reader.Dialect() == nil && (x.reader.Undetected() != nil || x.reader.Splitter.StrayLine > 0) {
		x.env.Reporter.Hint(x.route.name(), hintUnknownDialect)
		x.reportUnread(event.GapUnknownDialect, nil)
	}
	if x.run.verdict != nil {
		x.stop(now)
		return
	}
	x.relay.release(clean)
	if !clean || !x.startWatch() {
		x.run.endStream(x.reader, clean, x.cutOff(), now)
	}
	for name, values := range x.response.Trailer {
		x.client.w.Header()[http.TrailerPrefix+name] = values
	}
	// A unified stream has reported the break in an event, so it can end cleanly.
	x.broken = !clean && x.output.unified == nil
	if x.broken || !x.body.exhausted() {
		x.client.flush()
	} else {
		x.client.write() // net/http sends it together with the body's end.
	}
}

// stop ends the exchange at its verdict: the agent first, since it is still
// spending, then the run. The client hears last, so that its request is known to
// have been stopped by the time that it can send it again.
func (x *exchange) stop(now time.Time) {
	x.disconnect()
	x.run.beginStop(x.reader, now)
	if !x.client.headersSet {
		x.run.endStop(now)
		x.refuse(source.RefusalFor(x.run.verdict))
		return
	}
	x.broken = !x.relay.stop()
	x.run.endStop(now)
	x.client.flush()
}

// reportUnread is for a response of which nothing more can be read.
func (x *exchange) reportUnread(gap event.Gap, cause error) {
	x.env.Reporter.Gap(x.route.name(), gap, cause)
	x.run.addGap(gap)
	if x.run.mayBeStopped() && x.run.verdict == nil {
		x.reportUnenforced(gap)
	}
}

// mayBePlainText reports that neither header nor body has shown a stream of events.
func (x *exchange) mayBePlainText() bool {
	return (x.reader.Dialect() == nil || x.reader.Frames() == 0) && !source.IsEventStream(x.response.Header)
}

// addStopFrames ends a stream in its own dialect, and reports whether it could.
// With withheld, the frame that brought the verdict did not reach the client.
func (x *exchange) addStopFrames(withheld bool, before func()) bool {
	if x.mayBePlainText() && (x.client.midFrame || x.reader.Splitter.StrayLine > 0) {
		return false // The client would show our frames as the answer.
	}
	frames := x.run.stopFrames(x.reader, withheld)
	if len(frames) == 0 {
		return false
	}
	x.client.endFrame()
	before()
	x.client.add(frames)
	return true
}
