// Package source holds what the receiver's sources have in common: their
// environment, how a stream is read, our request headers, and the way to an agent.
package source

import (
	"context"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
	"go.opentelemetry.io/collector/component"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/access"
	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/statestore"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/emit"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/lineage"
)

// Env is what a receiver gives each of its sources. Its fields do not change
// once a source has started.
type Env struct {
	// These are the config keys of the same names.
	Content        content.Policy
	Tenant         access.TenantConfig
	MaxEventSize   int
	MaxRequestCopy int
	MaxWaitingRuns int
	Caller         CallerSettings

	Host     component.Host
	Logger   *zap.Logger
	Clock    clockwork.Clock
	Emitter  *emit.Emitter
	Reporter *emit.Reporter
	// Directory has the live runs, and Waiting those that a request may continue.
	Directory *control.Directory
	Waiting   *lineage.Table
	Deletions Deletions
	// Store is nil without storage.
	Store *statestore.Store

	// Ctx ends at shutdown, when the time to drain is up. The receiver then waits
	// for Work, which counts all that uses this Env.
	Ctx  context.Context
	Work sync.WaitGroup
}

// Sleep waits for d, or until shutdown.
func (env *Env) Sleep(d time.Duration) {
	select {
	case <-env.Clock.After(d):
	case <-env.Ctx.Done():
	}
}

// shutdownGrace is how long the last events may take to be acknowledged.
const shutdownGrace = 2 * time.Second

// DeliveryContext returns a context that ends a little later than Ctx, so that a
// source can still deliver its last events.
func (env *Env) DeliveryContext() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(env.Ctx))
	stop := context.AfterFunc(env.Ctx, func() { time.AfterFunc(shutdownGrace, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}
