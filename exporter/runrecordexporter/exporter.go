package runrecordexporter

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jonboulle/clockwork"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/exporter/runrecordexporter/internal/live"
	"github.com/runstitch/runstitch/exporter/runrecordexporter/internal/store"
	"github.com/runstitch/runstitch/internal/record"
)

const (
	settleInterval = time.Second
	expireInterval = time.Minute
	// choreTimeout bounds one round of upkeep. The next round takes up what is left.
	choreTimeout    = 45 * time.Second
	shutdownTimeout = 3 * time.Second
)

// recordExporter is the one instance behind the traces and the logs exporter.
type recordExporter struct {
	config    *Config
	telemetry component.TelemetrySettings
	clock     clockwork.Clock

	// These are set by Start.
	host   component.Host
	store  *store.Store
	view   *live.View
	server *http.Server
	stop   context.CancelFunc

	background sync.WaitGroup
	failing    atomic.Bool
	// unreached is set until the database has answered once. Only expire uses it after Start.
	unreached bool
}

func (e *recordExporter) Start(ctx context.Context, host component.Host) (err error) {
	e.host = host
	e.store, err = e.config.Store.open(ctx, store.Settings{Clock: e.clock, GiveUpAfter: e.config.GiveUpAfter})
	if e.store == nil {
		return err
	}
	// A database server that is away must not keep the proxy from starting.
	e.unreached = err != nil
	e.report(err)
	e.view = live.NewView(e.store, e.clock)

	var chores context.Context
	chores, e.stop = context.WithCancel(context.WithoutCancel(ctx))
	e.every(chores, live.PublishInterval, "update the live view", e.view.Publish)
	e.every(chores, settleInterval, "bring run lists up to date", e.store.SettleDue)
	e.every(chores, expireInterval, "remove what has expired", e.expire)
	return e.serve(ctx)
}

func (e *recordExporter) Shutdown(ctx context.Context) error {
	if e.store == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, shutdownTimeout)
	defer cancel()
	var err error
	if e.server != nil && e.server.Shutdown(ctx) != nil {
		err = e.server.Close()
	}
	e.stop()
	e.background.Wait()
	_ = e.view.Withdraw(ctx) // If it cannot be removed, it expires.
	return errors.Join(err, e.store.Close())
}

func (e *recordExporter) writeTraces(ctx context.Context, traces ptrace.Traces) error {
	endings, err := e.store.Write(ctx, record.Spans(traces, e.config.Content))
	if !errors.Is(err, context.Canceled) {
		e.report(err)
	}
	if err != nil {
		return fmt.Errorf("storing records: %w", err)
	}
	e.view.Forget(endings)
	return nil
}

func (e *recordExporter) watchLogs(_ context.Context, logs plog.Logs) error {
	e.view.Add(logs)
	return nil
}

func (e *recordExporter) expire(ctx context.Context) error {
	if err := e.store.DropExpiredShards(ctx); err != nil {
		return err
	}
	if e.unreached {
		e.unreached = false
		e.report(nil)
	}
	if e.config.Retention == 0 {
		return nil
	}
	return e.store.Expire(ctx, e.config.Retention)
}

// report tells of a change in whether the database takes writes.
func (e *recordExporter) report(err error) {
	switch wasFailing := e.failing.Swap(err != nil); {
	case err != nil && !wasFailing:
		e.telemetry.Logger.Error("Cannot store records; will keep trying", zap.Error(err))
		componentstatus.ReportStatus(e.host, componentstatus.NewRecoverableErrorEvent(err))
	case err == nil && wasFailing:
		e.telemetry.Logger.Info("Records are being stored again")
		componentstatus.ReportStatus(e.host, componentstatus.NewEvent(componentstatus.StatusOK))
	}
}

// every repeats a chore until ctx ends, and logs only the first of its failures in a row.
func (e *recordExporter) every(ctx context.Context, interval time.Duration, what string, chore func(context.Context) error) {
	ticker := e.clock.NewTicker(interval)
	e.background.Go(func() {
		defer ticker.Stop()
		for failed := false; ; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.Chan():
			}
			round, cancel := context.WithTimeout(ctx, choreTimeout)
			err := chore(round)
			if err != nil && !failed && round.Err() == nil {
				e.telemetry.Logger.Warn("Could not "+what+"; will keep trying", zap.Error(err))
			}
			cancel()
			failed = err != nil
		}
	})
}
