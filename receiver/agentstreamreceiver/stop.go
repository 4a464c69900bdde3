package agentstreamreceiver

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"go.uber.org/zap"

	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/stream"
)

const cancelTimeout = 5 * time.Second

// stop ends an exchange at its verdict: the agent first, since it is still
// spending, then the client, then the run. The lock is held.
func (x *exchange) stop(now time.Time) {
	x.disconnect()
	x.closing = true
	if x.reader.Decoder() == nil && x.guess != nil && !x.run.opened {
		// No frame has come, but the request showed what the client speaks.
		x.reader.Use(x.guess)
		x.reader.Start(now)
	}
	t, decoder := x.run.turn, x.reader.Decoder()
	if err := stream.Contain(func() error { x.cancelAtAgent(decoder); return nil }); err != nil {
		x.receiver.reporter.sampled.Warn("The agent's work could not be cancelled", zap.Error(err))
	}
	switch {
	case !x.client.headersSent:
		x.client.pending = nil
		x.refuseLocked(budgetRefusal(x.verdict))
	case x.unified == nil:
		x.broken = stream.Contain(func() error { return x.sayFarewell(decoder) }) != nil
	}
	x.leftOpen = t.Keys()
	t.At(now)
	t.Stop(stoppedAt(x.verdict))
	x.Closed(t)
	x.client.flush()
}

// sayFarewell fails where no ending can be added. The client then gets a break,
// which unlike a bare close it cannot take for a finished answer.
func (x *exchange) sayFarewell(decoder dialect.Decoder) error {
	stopper, ok := decoder.(dialect.Stopper)
	if !ok || x.unary || x.response.Header["Content-Encoding"] != nil || x.response.Header["Content-Length"] != nil {
		return io.ErrUnexpectedEOF
	}
	if x.mayBePlainText() && (x.midFrame || x.reader.Splitter.StrayLine > 0) {
		return io.ErrUnexpectedEOF // The client would show our frames as the answer.
	}
	farewell := stopper.Farewell(dialect.Stop{Message: stopMessage(x.verdict), OpenCalls: x.run.turn.ShownCalls(x.withheld)})
	if len(farewell) == 0 {
		return io.ErrUnexpectedEOF
	}
	if x.midFrame {
		x.client.pending = append(x.client.pending, "\n\n"...)
	}
	x.midFrame, x.forwarded = false, true
	x.appendNotices()
	x.client.pending = append(x.client.pending, farewell...)
	return nil
}

// cancelAtAgent makes the protocol's cancel call, if it has one, in the
// background and with the credentials of the run's request.
func (x *exchange) cancelAtAgent(decoder dialect.Decoder) {
	canceller, ok := decoder.(dialect.Canceller)
	if !ok || x.resumes != nil {
		return
	}
	call := canceller.Cancel()
	if call == nil {
		return
	}
	in := x.request.Clone(context.Background())
	x.receiver.work.Go(func() {
		if err := x.sendCancel(in, call); err != nil {
			x.receiver.reporter.sampled.Warn("The agent's work could not be cancelled", zap.String("route", x.Name), zap.Error(err))
		}
	})
}

func (rt *route) sendCancel(in *http.Request, call *dialect.CancelCall) error {
	ctx, cancel := context.WithTimeout(context.Background(), cancelTimeout)
	defer cancel()
	out, err := http.NewRequestWithContext(ctx, http.MethodPost, "/", bytes.NewReader(call.Body))
	if err != nil {
		return err
	}
	if out.URL.Path, err = url.PathUnescape(call.Path); err != nil {
		return err
	}
	out.URL.RawPath, out.Header = call.Path, in.Header.Clone()
	for _, name := range []string{"Content-Length", "Content-Encoding", "Accept-Encoding", "Connection", "Expect", "Idempotency-Key"} {
		out.Header.Del(name)
	}
	out.Header.Set("Content-Type", "application/json")
	out.Header.Set("Accept", "application/json")
	rt.address(&httputil.ProxyRequest{In: in, Out: out})
	response, err := rt.transport.RoundTrip(out)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the cancel call got status %d", response.StatusCode)
	}
	return nil
}
