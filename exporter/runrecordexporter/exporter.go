package runrecordexporter

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/quota"
	"github.com/runstitch/runstitch/internal/quota/fleet"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/recordstore"
	"github.com/runstitch/runstitch/internal/recordstore/live"
)

const (
	// startWait is how long Start waits for the database. A slower one is opened in the background.
	startWait      = time.Second
	upkeepInterval = time.Second
	expireInterval = time.Minute
	// eraseTime is the part of a round of upkeep that erasing may take.
	eraseTime = upkeepInterval / 8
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
	host     component.Host
	location recordstore.Location
	store    *recordstore.Store
	view     *live.View
	health   *health
	server   *http.Server
	stop     context.CancelFunc

	background sync.WaitGroup
}

// Start does not fail for a database that cannot be used, since that would keep the
// proxy from starting too. It says so, and keeps trying.
func (e *recordExporter) Start(ctx context.Context, host component.Host) (err error) {
	if e.location, err = e.config.Store.location(); err != nil {
		return err
	}
	e.store, err = recordstore.Open(e.location, recordstore.Settings{
		Clock: e.clock, Logger: e.telemetry.Logger, GiveUpAfter: e.config.GiveUpAfter,
		Expired: func(run record.Key) { control.ExpireRun(control.RunKey(run)) },
	})
	if err != nil {
		return fmt.Errorf("opening %s: %w", e.location, err)
	}
	e.host, e.view, e.health = host, live.NewView(e.store, e.clock), &health{host: host, logger: e.telemetry.Logger}

	var chores context.Context
	chores, e.stop = context.WithCancel(context.WithoutCancel(ctx))
	tried := make(chan struct{})
	retry := e.clock.NewTicker(upkeepInterval)
	e.background.Go(func() { e.open(chores, retry, tried) })
	e.every(chores, live.PublishInterval, e.view.Urgent(), "update the live view", e.view.Publish)
	e.every(chores, live.CommandInterval, nil, "look for stops and deletions by other collectors", e.view.Obey)
	e.every(chores, upkeepInterval, nil, "bring run lists up to date", e.upkeep)
	e.every(chores, expireInterval, nil, "remove what has expired", e.expire)
	if e.location.DSN != "" {
		leave := quota.JoinFleet() // The receiver asks about it as soon as it starts.
		e.background.Go(func() {
			defer leave()
			fleet.Share(chores, e.location.DSN, quota.Books, e.telemetry.Logger)
		})
	}
	select {
	case <-tried:
	case <-time.After(startWait):
	}
	return e.serve(ctx)
}

// open prepares the database until that works, and closes tried after the first attempt.
func (e *recordExporter) open(ctx context.Context, retry clockwork.Ticker, tried chan<- struct{}) {
	defer retry.Stop()
	markTried := sync.OnceFunc(func() { close(tried) })
	for {
		err := e.store.Prepare(ctx)
		if err != nil {
			err = fmt.Errorf("opening %s: %w", e.location, err)
		}
		if ctx.Err() == nil {
			e.health.reportOpening(err)
		}
		markTried()
		if err == nil {
			if e.config.HTTP.HasValue() {
				_ = e.store.Preload(ctx) // A failure shows again to the first reader.
			}
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-retry.Chan():
		}
	}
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
	if e.health.isOpen() {
		// What cannot be withdrawn expires, and closing the database empties its log too.
		_ = e.view.Withdraw(ctx)
		_ = e.store.Erase(ctx, eraseTime)
	}
	return errors.Join(err, e.store.Close())
}

func (e *recordExporter) writeTraces(ctx context.Context, traces ptrace.Traces) error {
	e.view.Resume(control.OpenTurns(ctx))
	written, err := e.store.Write(ctx, record.Spans(traces, e.config.Content))
	if err != nil {
		err = fmt.Errorf("storing records in %s: %w", e.location, err)
		if !errors.Is(err, context.Canceled) {
			e.health.reportWrite(err)
		}
		return err
	}
	if written.Runs > 0 {
		e.health.reportWrite(nil)
	}
	e.view.Forget(written.Endings)
	return nil
}

func (e *recordExporter) watchLogs(_ context.Context, logs plog.Logs) error {
	e.view.Add(logs)
	return nil
}

func (e *recordExporter) upkeep(ctx context.Context) error {
	settleErr := e.store.SettleDue(ctx)
	_, packErr := e.store.Pack(ctx)
	return errors.Join(settleErr, packErr, e.store.Erase(ctx, eraseTime))
}

func (e *recordExporter) expire(ctx context.Context) error {
	if err := e.store.DropExpired(ctx); err != nil || e.config.Retention == 0 {
		return err
	}
	return e.store.Expire(ctx, e.config.Retention)
}

// every repeats a chore until ctx ends, and also runs it when woken. It logs only the
// first of its failures in a row.
func (e *recordExporter) every(ctx context.Context, interval time.Duration, wake <-chan struct{}, what string, chore func(context.Context) error) {
	ticker := e.clock.NewTicker(interval)
	e.background.Go(func() {
		defer ticker.Stop()
		for failed := false; ; {
			select {
			case <-ctx.Done():
				return
			case <-wake:
			case <-ticker.Chan():
			}
			round, cancel := context.WithTimeout(ctx, choreTimeout)
			err := chore(round)
			// While the database is known to fail, that has been said.
			if err != nil && !failed && round.Err() == nil && e.health.isWell() {
				e.telemetry.Logger.Warn("Could not "+what+"; will keep trying", zap.Error(err))
			}
			cancel()
			failed = err != nil
		}
	})
}
