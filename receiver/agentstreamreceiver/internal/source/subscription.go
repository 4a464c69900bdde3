package source

import (
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"
)

const (
	longestReconnectWait = 30 * time.Second
	saveInterval         = 100 * time.Millisecond
)

// SaveThrottle spaces out the saves of a state that grows with its runs.
type SaveThrottle struct {
	last time.Time
	// Due fires when a save that was put off may be made.
	Due <-chan time.Time
}

// Allow reports whether to save now. If not, Due will fire.
func (t *SaveThrottle) Allow() bool {
	if wait := saveInterval - time.Since(t.last); wait > 0 {
		t.Due = time.After(wait)
		return false
	}
	t.last, t.Due = time.Now(), nil
	return true
}

// Reconnector waits longer after each failure of a subscription, and tells the operator.
type Reconnector struct {
	env      *Env
	route    string
	waits    *backoff.ExponentialBackOff
	failures int
}

// NewReconnector returns a Reconnector for one subscription.
func (env *Env) NewReconnector(route string) *Reconnector {
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.MaxInterval = 200*time.Millisecond, longestReconnectWait
	return &Reconnector{env: env, route: route, waits: waits}
}

// Succeeded is called when a connection has brought something new.
func (r *Reconnector) Succeeded() {
	if r.failures > 1 {
		componentstatus.ReportStatus(r.env.Host, componentstatus.NewEvent(componentstatus.StatusOK))
	}
	r.failures = 0
	r.waits.Reset()
}

// WaitAfter returns when it is time for the next attempt. One lost connection is
// normal for a stream, and is not reported.
func (r *Reconnector) WaitAfter(cause error) {
	r.failures++
	if r.failures > 1 && cause != nil {
		r.env.Reporter.Sampled.Warn("A subscription is down; trying again", zap.String("route", r.route), zap.Error(cause))
		componentstatus.ReportStatus(r.env.Host, componentstatus.NewRecoverableErrorEvent(cause))
	}
	r.env.Sleep(r.waits.NextBackOff())
}
