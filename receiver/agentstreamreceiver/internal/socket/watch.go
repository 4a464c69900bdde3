package socket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/coder/websocket"

	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/source"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/stream"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

const (
	dialTimeout = 30 * time.Second
	// A watched run is interrupted once its producer has been out of reach for
	// outagePatience, or the run has had no news for silencePatience.
	outagePatience  = 15 * time.Minute
	silencePatience = 24 * time.Hour
	cancelTimeout   = 5 * time.Second
	cancelTries     = 3
)

var (
	errUnnamedRun = errors.New("this kind of run has no id that a cancel call could name")
	errRunEnded   = errors.New("the run has ended")
)

// Follow watches the named run on connections of our own, until its ending is
// recorded, it has long been silent, or the receiver shuts down.
func (t *Runs) Follow(p Producer, name string) {
	s := t.newProducer(p, control.ModeSubscribed)
	for t.env.Ctx.Err() == nil && !s.finished(name) && !s.watch(name, nil) {
		t.env.Sleep(time.Second) // The ending may be on its way into the table.
	}
}

// watch follows a run on connections of our own, each of which replays it from
// the beginning. A run that is given already counts us as a viewer. It returns at
// the run's end, or after too long an outage or silence.
func (s *producer) watch(name string, run *socketRun) (wentQuiet bool) {
	clock, retry := s.env.Clock, s.env.NewReconnector(s.route())
	request, renewal := s.dialect.Socket.Watch(name)
	for reached := clock.Now(); ; {
		ctx, drop := context.WithCancel(s.env.Ctx)
		renew := clock.AfterFunc(renewal, drop)
		shown := false
		err := s.call(ctx, request, func(sign dialect.Sign, message []byte, truncated bool) error {
			if !shown {
				if run == nil {
					if run = s.join(sign.Subscription, sign.Part); run == nil {
						return errRunEnded
					}
				}
				shown = true
				retry.Succeeded()
				run.replaying()
				go run.dropWhenOver(ctx, drop)
			}
			run.read(sign, message, truncated)
			return nil
		})
		dropped := ctx.Err() != nil
		renew.Stop()
		drop()
		if shown || dropped {
			reached = clock.Now()
		}
		over, lastNews := run.progress()
		switch {
		case over, errors.Is(err, errRunEnded), s.env.Ctx.Err() != nil:
			return false
		case run != nil && clock.Since(lastNews) >= silencePatience:
			run.leave(dialect.RoleWatches, source.WentSilent, "")
			return true
		case run != nil && clock.Since(reached) >= outagePatience:
			run.leave(dialect.RoleWatches, turn.StreamEnded, "")
			return false
		case !dropped:
			retry.WaitAfter(err)
		}
	}
}

func (r *socketRun) replaying() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := r.env.Clock.Now(); now.Sub(r.lastNews) > historyWindow {
		r.history = now.Add(historyWindow)
	}
}

func (r *socketRun) dropWhenOver(ctx context.Context, drop func()) {
	select {
	case <-r.delivered:
		drop()
	case <-ctx.Done():
	}
}

func (r *socketRun) progress() (over bool, lastNews time.Time) {
	if r == nil {
		return false, time.Time{}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.final != nil, r.lastNews
}

func (s *producer) cancelAtProducer(name string) error {
	if name == "" {
		return errUnnamedRun
	}
	_, err := backoff.Retry(s.env.Ctx, func() (struct{}, error) {
		ctx, cancel := context.WithTimeout(s.env.Ctx, cancelTimeout)
		defer cancel()
		err := s.call(ctx, s.dialect.Socket.Cancel(name), func(dialect.Sign, []byte, bool) error { return nil })
		if errors.Is(err, errCallOver) {
			err = nil
		}
		return struct{}{}, err
	}, backoff.WithMaxTries(cancelTries))
	return err
}

var errCallOver = errors.New("the server ended the subscription")

// call sends one request on a new connection, and passes on the messages that
// show a run until the call is over.
func (s *producer) call(ctx context.Context, request []byte, show func(sign dialect.Sign, message []byte, truncated bool) error) error {
	conn, err := s.dial(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseNow() }() // Nothing is left to say.
	conn.SetReadLimit(-1)
	if err := conn.Write(ctx, websocket.MessageText, request); err != nil {
		return err
	}
	return stream.Contain(func() error {
		session := s.dialect.Socket.NewSession()
		session.Sent(request)
		for {
			message, truncated, err := readMessage(ctx, conn, s.env.MaxEventSize)
			if err != nil {
				return err
			}
			switch sign := session.Received(message); {
			case sign.Refused != "":
				return errors.New(sign.Refused)
			case sign.Over:
				return errCallOver
			case sign.Shows:
				if err := show(sign, message, truncated); err != nil {
					return err
				}
			}
		}
	})
}

func readMessage(ctx context.Context, conn *websocket.Conn, limit int) (message []byte, truncated bool, err error) {
	_, reader, err := conn.Reader(ctx)
	if err != nil {
		return nil, false, err
	}
	if message, err = io.ReadAll(io.LimitReader(reader, int64(limit)+1)); err != nil || len(message) <= limit {
		return message, false, err
	}
	_, err = io.Copy(io.Discard, reader)
	return message[:limit], true, err
}

func (s *producer) dial(ctx context.Context) (*websocket.Conn, error) {
	header := s.Header.Clone()
	var protocols []string
	for name, values := range header {
		if name == "Sec-Websocket-Protocol" {
			protocols = strings.FieldsFunc(strings.Join(values, ","), func(c rune) bool { return c == ',' || c == ' ' })
		}
		if strings.HasPrefix(name, "Sec-Websocket-") {
			delete(header, name)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	// A redirect would take the credentials elsewhere.
	client := &http.Client{Transport: s.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	conn, response, err := websocket.Dial(ctx, s.URL, &websocket.DialOptions{ //nolint:bodyclose // Dial does.
		HTTPClient: client, HTTPHeader: header, Host: s.Host, Subprotocols: protocols,
	})
	if err != nil && response != nil && response.StatusCode != http.StatusSwitchingProtocols {
		return nil, fmt.Errorf("the server answered with status %d", response.StatusCode)
	}
	return conn, content.WithoutURL(err)
}
