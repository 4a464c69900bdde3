package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/source"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/stream"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// exchange is the HTTP side of one request. This file takes it up to the
// response's headers, and relay.go from there.
type exchange struct {
	env     *source.Env
	route   *route
	request *http.Request
	body    *requestBody
	text    requestText
	traffic traffic
	// usage is set if we ask the agent for usage that the client did not ask for.
	usage *usageRequest
	// unenforced is set once the request was counted as one on which a limit cannot act.
	unenforced bool
	// upstream is the context of the request to the agent, and disconnect ends it.
	upstream   context.Context
	disconnect context.CancelFunc

	// mu guards all below. The handler holds it except while it waits for the
	// client's body or for the agent. Others take it to add a notice or a heartbeat.
	mu     sync.Mutex
	run    tracker
	client client
	output output
	// response and reader are set once a response that may be a run's has come.
	response *agentResponse
	reader   *stream.Reader
	relay    relay
	// watch is set if the turn goes on after its response.
	watch *watch
	// broken makes the client's connection break in place of a proper end.
	broken bool
}

func newExchange(rt *route, w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{env: rt.env, route: rt, request: r, body: newRequestBody(r)}
	x.client.init(w)
	x.run.init(rt, r, x)
	if rt.FollowTimeout > 0 {
		x.outliveClient()
	} else {
		x.upstream, x.disconnect = context.WithCancel(r.Context())
	}
	return x
}

func (x *exchange) serve() {
	defer x.finish()
	if !x.admit() {
		return
	}
	x.route.forward(x.client.w, x.request.WithContext(x.upstream), x)
	if x.response != nil {
		x.relayResponse()
	}
}

// admit reads the request, and starts its run if it plainly has one. It reports
// false if it has refused the request.
func (x *exchange) admit() bool {
	r := x.request
	spec, err := source.ParseRunHeaders(r.Header)
	if err == nil {
		x.output.mode, err = parseOutputHeader(r.Header, x.route.Output)
	}
	if err != nil {
		x.refuse(source.BadRequest(err))
		return false
	}
	x.output.wantsNotices = x.route.Notices
	spec.FullContent, spec.StartedAt = x.output.mode != OutputNative, x.env.Clock.Now()
	callerErr := x.env.IdentifyCaller(r, &spec)
	x.readRequest()
	defer x.unloadText()
	if refusal := x.refuseUnread(&spec); refusal != nil {
		x.refuse(refusal)
		return false
	}

	x.mu.Lock()
	defer x.mu.Unlock()
	x.run.inspect(spec, &x.text.Request, x.text.oversized())
	x.run.resumes = x.route.followed.resumedBy(r, &spec, x.env)
	x.traffic = x.classify(&x.text.Request)
	if x.traffic != trafficAgent && x.traffic != trafficLabelled && x.run.requestSocketDialect() == nil {
		return true
	}
	switch {
	case callerErr != nil:
		x.refuse(source.NewRefusal(http.StatusUnauthorized, callerErr.Error()))
		return false
	case spec.Labels.RequestedBudget != "" && !x.env.Emitter.Linked():
		x.refuse(source.Unavailable(source.HeaderBudget + " cannot be enforced: the agent_run processor must come first in this receiver's traces pipeline"))
		return false
	}
	x.prepareToAwaitUsage()
	if x.startsBeforeDial() && !x.startRun() {
		return false
	}
	x.planUsageRequest()
	return true
}

// startRun reports false if a verdict has refused the request.
func (x *exchange) startRun() bool {
	verdict := x.run.start()
	if verdict != nil {
		x.refuse(source.RefusalFor(verdict))
	}
	return verdict == nil
}

// prepare implements forwarder.
func (x *exchange) prepare(out *http.Request) {
	if out.Body != nil {
		// ReverseProxy closes the body that it made when it returns, which is
		// before a stream is relayed.
		out.Body = x.body.forAgent(x.usage != nil)
	}
	if out.Header["Upgrade"] != nil && (x.traffic != trafficOther || offersH2C(out.Header)) {
		// If the agent granted it, all later requests would pass through a tunnel.
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
	if x.run.requestSocketDialect() != nil {
		out.Header.Del("Sec-WebSocket-Extensions") // Compressed messages could not be withheld one by one.
	}
	if parent := x.run.traceParent(); parent != "" {
		out.Header.Set(source.HeaderTraceParent, parent)
	}
}

// respond implements forwarder. It takes over a response that may be a run's stream.
func (x *exchange) respond(response *http.Response) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if response.StatusCode == http.StatusSwitchingProtocols {
		x.run.observeSocket(response)
		return nil
	}
	x.closeIfBodyUnread()
	carriesRun := x.carriesRun(response)
	x.learnPath(response, carriesRun)
	if !carriesRun {
		x.run.withdraw()
		x.dropText()
		return nil
	}
	if x.text.onDisk && x.run.recognized() {
		x.text.err = x.loadText()
	}
	if response.StatusCode/100 == 2 {
		x.run.accept()
	}
	if !x.run.started() && (x.traffic == trafficAgent || x.traffic == trafficLabelled) && !x.startRun() {
		return errTakenOver
	}
	if id := x.run.reserveID(); id != "" {
		setRunID(response.Header, id)
	}
	if response.StatusCode/100 != 2 {
		x.run.endFailed(turn.Ending{State: event.StateFailed, Reason: event.ReasonUpstreamError, ErrorType: "http_" + strconv.Itoa(response.StatusCode)})
		x.dropText()
		return nil
	}
	x.reportUnreadRequest()
	x.response = &agentResponse{Response: response, body: response.Body, moreAtHand: true}
	response.Body = http.NoBody // ReverseProxy closes it.
	return errTakenOver
}

// agentResponse is a response that was taken over, and how far it has been read.
type agentResponse struct {
	*http.Response
	body     io.ReadCloser
	received int64
	// moreAtHand is a guess: the headers have just come, or a read has filled its buffer.
	moreAtHand bool
	// err is how the body ended: io.EOF if it did so properly.
	err error
}

// fail implements forwarder.
func (x *exchange) fail(cause error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	refusal := source.NewRefusal(http.StatusBadGateway, "the agent could not be reached, or gave no response")
	ending := turn.Ending{State: event.StateFailed, Reason: event.ReasonUpstreamError, ErrorType: "no_response", Error: cause.Error()}
	var tooLarge *http.MaxBytesError
	switch verdict := x.run.verdict; {
	case verdict != nil:
		x.run.endFailed(source.StoppedBy(verdict))
		x.refuse(source.RefusalFor(verdict))
		return
	case x.upstream.Err() != nil:
		ending = x.cutOff()
	case errors.As(cause, &tooLarge):
		refusal = source.NewRefusal(http.StatusRequestEntityTooLarge, "the request is larger than `max_request_body_size`")
	default:
		x.env.Reporter.Sampled.Warn("The agent gave no response", zap.String("route", x.route.name()), zap.Error(cause))
	}
	x.run.endFailed(ending)
	x.refuse(refusal)
}

// cutOff is the ending of a stream that stopped before its agent said so.
func (x *exchange) cutOff() turn.Ending {
	switch {
	case x.env.Ctx.Err() != nil:
		return source.CollectorStopped
	case x.upstream.Err() != nil:
		return source.ClientLeft
	}
	return turn.StreamEnded
}

// refuse answers in place of the agent. No headers have been sent.
func (x *exchange) refuse(refusal *source.Refusal) {
	header := x.client.w.Header()
	if id := x.run.id(); id != "" {
		header.Set(source.HeaderRunID, id)
	}
	x.route.shareRefusal(x.request, header)
	x.closeIfBodyUnread()
	x.client.discard()
	refusal.Write(x.client.w)
}

func (x *exchange) closeIfBodyUnread() {
	if !x.body.exhausted() {
		source.CloseAfterResponse(x.client.w, x.request)
	}
}

// stuckClientGrace is how long a stopped run waits for a client that does not read.
const stuckClientGrace = 2 * time.Second

// wake implements runHost. It acts on a notice or a verdict that came while the
// agent was silent.
func (x *exchange) wake(handle *control.Handle) {
	// The handler may hold the lock in a write that never returns.
	stuck := x.env.Clock.AfterFunc(stuckClientGrace, func() {
		if handle.Stopped() {
			x.disconnect()
			x.client.abandon()
		}
	})
	x.mu.Lock()
	defer x.mu.Unlock()
	stuck.Stop()
	if !x.run.open() {
		return
	}
	x.run.deliver()
	switch {
	case x.run.verdict != nil && x.watch != nil:
		x.watch.cancel(nil) // The watch then ends the run.
	case x.run.verdict != nil:
		x.disconnect() // The handler then ends the run.
	case x.relay != nil && x.watch == nil:
		x.relay.addNotices()
		x.client.flush()
	}
}

// finish runs last, even after a panic: no run stays open without a watch, and nothing writes to
// a response that is over.
func (x *exchange) finish() {
	defer x.disconnect()
	defer x.body.release()
	defer x.unloadText()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.client.release()
	if x.watch == nil {
		x.run.abort(x.cutOff())
	}
	if x.broken {
		panic(http.ErrAbortHandler)
	}
}
