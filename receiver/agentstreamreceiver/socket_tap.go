package agentstreamreceiver

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/stream"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/wstap"
)

var clientLeft = turn.Ending{State: event.StateCancelled, Reason: event.ReasonClientDisconnected, Disconnected: true}

// tappedSocket is the agent's end of a WebSocket that the proxy passes through.
// It reads along, and changes and holds back nothing.
type tappedSocket struct {
	io.ReadWriteCloser
	source *socketSource

	mu             sync.Mutex
	sent, received wstap.Tap
	session        dialect.Session
	// runs has nil for a subscription to a run that is over and recorded.
	runs map[*dialect.Subscription]*socketRun
	// parting is how the runs that this socket drives end with it. The side that
	// closes first decides.
	parting turn.Ending
	done    bool
}

// observeSocket reads along on a connection that the agent has upgraded.
func (x *exchange) observeSocket(response *http.Response) {
	d := x.reading.socketDialect()
	agent, writable := response.Body.(io.ReadWriteCloser)
	if d == nil || !writable || !strings.EqualFold(response.Header.Get("Upgrade"), "websocket") {
		return
	}
	if _, err := x.receiver.cfg.Tenant.FromRequest(x.request); err != nil {
		x.Hint("A WebSocket names no tenant. It is passed through, but its runs are not recorded")
		return
	}
	out := response.Request
	source := &socketSource{
		receiver: x.receiver, reading: x.reading, dialect: d, mode: control.ModeLive,
		spec:      turnSpec{tenant: x.spec.tenant, labels: x.spec.labels, trace: x.spec.trace},
		transport: x.transport, url: out.URL.String(), host: out.Host, header: out.Header.Clone(),
	}
	s := &tappedSocket{ReadWriteCloser: agent, source: source, session: d.Socket.NewSession(), runs: map[*dialect.Subscription]*socketRun{}}
	s.sent = wstap.Tap{
		MaxBytes: x.receiver.cfg.MaxRequestCopy, Closing: func() { s.parting = cmp.Or(s.parting, clientLeft) },
		Message: func(text []byte, _ bool) { s.follow(s.session.Sent(text), nil, false, clientLeft) },
	}
	s.received = wstap.Tap{
		MaxBytes: x.receiver.cfg.MaxEventSize, Closing: func() { s.parting = cmp.Or(s.parting, turn.StreamEnded) },
		Message: func(text []byte, truncated bool) {
			s.follow(s.session.Received(text), text, truncated, turn.StreamEnded)
		},
	}
	response.Body = s
}

// socketDialect returns the dialect in which WebSockets are read, or nil.
func (r *reading) socketDialect() *dialect.Dialect {
	for _, d := range r.dialects {
		if d.Socket != nil && (r.fixed == nil || r.fixed == d) {
			return d
		}
	}
	return nil
}

func (s *tappedSocket) Read(p []byte) (int, error) {
	n, err := s.ReadWriteCloser.Read(p)
	s.observe(&s.received, p[:n])
	if err != nil {
		s.end(turn.StreamEnded)
	}
	return n, err
}

// Write reads a request before the agent can answer it.
func (s *tappedSocket) Write(p []byte) (int, error) {
	s.observe(&s.sent, p)
	n, err := s.ReadWriteCloser.Write(p)
	if err != nil {
		s.parts(turn.StreamEnded)
	}
	return n, err
}

func (s *tappedSocket) parts(parting turn.Ending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.parting = cmp.Or(s.parting, parting)
}

// CloseWrite passes on that the client will send no more.
func (s *tappedSocket) CloseWrite() error {
	s.parts(clientLeft)
	if half, ok := s.ReadWriteCloser.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (s *tappedSocket) Close() error {
	s.end(clientLeft)
	return s.ReadWriteCloser.Close()
}

func (s *tappedSocket) observe(tap *wstap.Tap, p []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done {
		return
	}
	if err := stream.Contain(func() error { return tap.Read(p) }); err != nil {
		s.source.receiver.reporter.gap(s.source.route(), event.GapUnreadableStream, err)
		s.leaveAll(turn.StreamEnded, event.GapUnreadableStream)
	}
}

// follow acts on one message. With it, a subscription may end as parting says.
func (s *tappedSocket) follow(sign dialect.Sign, message []byte, truncated bool, parting turn.Ending) {
	subscription := sign.Subscription
	run, joined := s.runs[subscription]
	if sign.Shows && !joined {
		run = s.source.join(subscription, sign.Part)
		s.runs[subscription] = run
	}
	if run != nil && sign.Shows {
		run.read(sign, message, truncated)
	}
	if sign.Over {
		delete(s.runs, subscription)
		run.leave(subscription.Role, cmp.Or(s.parting, parting), "")
	}
}

func (s *tappedSocket) end(parting turn.Ending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leaveAll(cmp.Or(s.parting, parting), "")
}

func (s *tappedSocket) leaveAll(parting turn.Ending, gap event.Gap) {
	for subscription, run := range s.runs {
		run.leave(subscription.Role, parting, gap)
	}
	s.runs, s.done = nil, true
}
