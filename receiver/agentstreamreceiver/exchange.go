package agentstreamreceiver

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/stream"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/unified"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/waiting"
)

// exchange is one request on its way through the proxy. This file takes it up
// to the response's headers, and relay.go from there.
type exchange struct {
	*route
	request *http.Request
	body    *readAhead
	// disconnect ends the request to the agent.
	disconnect context.CancelFunc
	upstream   context.Context

	// asked is the request as the dialects see it, and guess the dialect that
	// recognised it.
	asked   *dialect.Request
	guess   *dialect.Dialect
	opening dialect.Opening
	spec    turnSpec
	events  Events
	// scope holds the run's keys, of which the request brought presented.
	scope      waiting.Scope
	presented  []string
	requestErr error

	// mu guards all below. The handler holds it except while it waits for the
	// agent; timers take it to add a notice or to stop the run.
	mu     sync.Mutex
	client requester
	run    *liveRun
	reader *stream.Reader
	// unified is set if the client gets unified events in place of the agent's.
	unified *unified.Stream
	// resumes is the run whose stream this response only repeats.
	resumes *followedRun
	relayState
}

// serve keeps little on the stack while it relays. Under 3.2 KiB in all, Go
// shrinks an idle stream's stack from 16 KiB to 8; the memory benchmark shows it.
func (rt *route) serve(w http.ResponseWriter, r *http.Request) {
	x := newExchange(rt, w, r)
	defer x.finish()
	if x.dial(); x.response.Body != nil {
		x.relay()
	}
}

func newExchange(rt *route, w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{route: rt, request: r, body: &readAhead{body: r.Body}, events: rt.Events, client: newRequester(w, r)}
	if rt.OnDisconnect == OnDisconnectFollow {
		x.follow()
	} else {
		x.upstream, x.disconnect = context.WithCancel(r.Context())
	}
	return x
}

// dial answers the request, or leaves a response to relay.
func (x *exchange) dial() {
	if refused := x.admit(); refused != nil {
		x.refuse(refused)
		return
	}
	x.forward(x.client.w, x.request.WithContext(x.upstream), x.complete, x.respond, x.fail)
}

// admit starts the run if the request is plainly an agent's, or is meant for us.
func (x *exchange) admit() *refusal {
	r := x.request
	var err error
	if x.spec, err = parseRunHeaders(r.Header); err != nil {
		return badRequest(err)
	}
	if x.events, err = parseEventsHeader(r.Header, x.Events); err != nil {
		return badRequest(err)
	}
	x.asked = &dialect.Request{Method: r.Method, Path: r.URL.EscapedPath(), Header: r.Header}
	x.asked.Body, x.requestErr = x.body.copyJSON(r, x.receiver.cfg.MaxRequestCopy)
	x.guess, x.opening = x.reading.recognize(x.asked)
	x.spec.tenant, err = x.receiver.cfg.Tenant.FromRequest(r)

	x.mu.Lock()
	defer x.mu.Unlock()
	if x.OnDisconnect == OnDisconnectFollow {
		x.resumes = x.followed.resumedBy(r, &x.spec)
	}
	switch {
	case x.guess == nil && !hasOurHeader(r.Header), x.resumes != nil, r.Header["Upgrade"] != nil, x.reading.isErrand(x.asked):
		return nil
	case err != nil:
		return &refusal{http.StatusUnauthorized, "unauthorized", err.Error()}
	case x.spec.labels.RequestedBudget != "" && !x.receiver.pipeline.direct.Load():
		return unavailable(headerBudget + " cannot be enforced: the agent_run processor must come first in this receiver's traces pipeline")
	}
	// A client may send our headers with all that it asks. Other than a POST,
	// such a request is a run only if it gets a stream.
	if x.guess == nil && r.Method != http.MethodPost {
		return nil
	}
	x.findEarlierTurn()
	x.startRun(x.reading.fixed)
	if x.verdict != nil {
		x.run.turn.Refuse(stoppedAt(x.verdict))
		x.Closed(x.run.turn)
		return budgetRefusal(x.verdict)
	}
	return nil
}

func (x *exchange) findEarlierTurn() {
	labels := x.opening.Labels
	if x.reading.labels.Agent != "" {
		labels.Agent = ""
	}
	labels.Merge(x.spec.labels)
	x.spec.labels = labels
	x.scope = waiting.Scope{Tenant: x.spec.tenant, Route: x.Name, Conversation: labels.ConversationID, Caller: credential(x.request.Header) + x.opening.Scope}
	x.presented = x.scope.Keys(x.opening.Keys)

	table, now := x.receiver.waiting, x.receiver.clock.Now()
	if x.spec.runID != "" {
		x.spec.earlier = table.ByID(x.spec.tenant, x.spec.runID, now)
	} else if len(x.presented) > 0 {
		x.spec.earlier = table.ByKeys(x.presented, now)
		if earlier := x.spec.earlier; earlier != nil && earlier.Ended && x.opening.Said != "" && x.opening.Said != earlier.Said {
			x.spec.earlier, x.presented = nil, nil
		}
	}
	if labels.Route = x.Name; x.spec.earlier == nil {
		table.Supersede(x.spec.tenant, &labels)
	}
}

// credential is what tells callers apart where there is no conversation.
func credential(header http.Header) string {
	return cmp.Or(header.Get("Authorization")+header.Get("X-Api-Key")+header.Get("Api-Key"), header.Get("Cookie"))
}

// complete gives the agent's request a body that outlives ReverseProxy, which
// returns before a stream is relayed, and the turn's span as its parent.
func (x *exchange) complete(out *http.Request) {
	if out.Body != nil {
		out.Body = x.body
	}
	if x.run != nil {
		out.Header.Set(headerTraceParent, traceParent(x.run.turn.Run()))
	}
}

// respond takes over a response that may be an agent's stream.
func (x *exchange) respond(response *http.Response) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if response.StatusCode == http.StatusSwitchingProtocols {
		x.observeSocket(response)
		return nil
	}
	kind := mediaType(response.Header)
	isStream := isEventStream(response.Header)
	succeeded := response.StatusCode/100 == 2
	if x.run == nil && (!isStream || !succeeded) {
		return nil
	}
	switch {
	case x.run != nil:
		x.spec.runID = x.run.turn.Run().ID
	case x.resumes != nil:
		x.spec.runID = x.resumes.runID
	case hasOurHeader(x.request.Header):
		x.findEarlierTurn()
		x.startRun(x.reading.fixed)
		x.spec.runID = x.run.turn.Run().ID
	default:
		// The headers cannot wait until the first frame shows whose stream it is.
		x.findEarlierTurn()
		x.spec.runID = ids.NewRun()
	}
	response.Header.Set(headerRunID, x.spec.runID)
	if response.Header[headerCORSOrigin] != nil {
		response.Header.Add(headerCORSExposed, headerRunID)
	}
	if !succeeded {
		x.endUnserved(turn.Ending{State: event.StateFailed, Reason: event.ReasonUpstreamError, ErrorType: "http_" + strconv.Itoa(response.StatusCode)})
		return nil
	}
	if !isStream && x.guess == nil && x.reading.fixed == nil && (isJSON(kind) || response.ContentLength == 0) {
		// Only our headers made this a run, and its answer is none of our business.
		x.run.turn.Gap(event.GapUnknownDialect)
		x.endUnserved(turn.StreamEnded)
		return nil
	}
	x.response = agentResponse{Body: response.Body, StatusCode: response.StatusCode, Header: response.Header, Trailer: &response.Trailer}
	x.unary, response.Body = isJSON(kind), http.NoBody
	return errAnswered
}

func isEventStream(header http.Header) bool {
	kind := mediaType(header)
	return kind == "text/event-stream" || strings.HasSuffix(kind, "ndjson") || strings.HasSuffix(kind, "jsonl")
}

// fail answers a request that got no response.
func (x *exchange) fail(cause error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	refused := &refusal{http.StatusBadGateway, "upstream_error", "the agent could not be reached, or gave no response"}
	ending := turn.Ending{State: event.StateFailed, Reason: event.ReasonUpstreamError, ErrorType: "no_response", Error: cause.Error()}
	var tooLarge *http.MaxBytesError
	switch {
	case x.verdict != nil:
		refused, ending = budgetRefusal(x.verdict), stoppedAt(x.verdict)
	case x.upstream.Err() != nil:
		ending = x.cutOff()
	case errors.As(cause, &tooLarge):
		refused = &refusal{http.StatusRequestEntityTooLarge, "invalid_request", "the request is larger than `max_request_body_size`"}
	default:
		x.receiver.reporter.sampled.Warn("The agent gave no response", zap.String("route", x.Name), zap.Error(cause))
	}
	x.endUnserved(ending)
	x.refuseLocked(refused)
}

// endUnserved ends a run whose request brought no stream.
func (x *exchange) endUnserved(ending turn.Ending) {
	if x.run != nil {
		x.run.turn.At(x.receiver.clock.Now())
		x.run.turn.Refuse(ending)
		x.Closed(x.run.turn)
	}
}

// cutOff is the ending of a stream that stopped before its agent said so.
func (x *exchange) cutOff() turn.Ending {
	switch {
	case x.receiver.ctx.Err() != nil:
		return collectorStopped
	case x.upstream.Err() != nil:
		return clientLeft
	}
	return turn.StreamEnded
}

func (x *exchange) refuse(refused *refusal) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.refuseLocked(refused)
}

func (x *exchange) refuseLocked(refused *refusal) {
	header := x.client.w.Header()
	if x.run != nil {
		header.Set(headerRunID, x.run.turn.Run().ID)
	}
	// The agent was not asked which origins it allows. A refusal holds nothing
	// that the page did not bring, and the page has to be able to show it.
	if origin := x.request.Header.Get("Origin"); origin != "" && !x.ownCORS {
		header.Set(headerCORSOrigin, origin)
		header.Set("Access-Control-Allow-Credentials", "true")
		header.Set(headerCORSExposed, headerRunID)
	}
	refused.write(x.client.w)
}

// finish runs last, even after a panic: no run stays open, and no timer writes
// to a response that is over.
func (x *exchange) finish() {
	defer x.disconnect()
	defer x.body.Close()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.client.release()
	if x.run != nil && !x.run.turn.Over() {
		x.run.turn.Stop(x.cutOff())
		x.Closed(x.run.turn)
	}
	if x.broken {
		panic(http.ErrAbortHandler) // The client has to see the break too.
	}
}
