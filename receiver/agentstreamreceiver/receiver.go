package agentstreamreceiver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/jonboulle/clockwork"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/receiver"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/statestore"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/waiting"
)

// streamReceiver owns what the sources share.
type streamReceiver struct {
	cfg      *Config
	settings receiver.Settings
	clock    clockwork.Clock
	pipeline *pipeline
	reporter *reporter
	waiting  *waiting.Table

	host  component.Host
	store *statestore.Store
	// storeErr is why the configured storage did not open.
	storeErr error

	// ctx ends when the time to drain is up; work counts all that uses it.
	ctx     context.Context
	cancel  context.CancelFunc
	work    sync.WaitGroup
	servers []*http.Server
	proxy   *proxy

	socketRuns socketRuns
	// cursors are the saved places of the subscriptions, by storage key.
	cursors map[string][]byte
}

func newReceiver(set receiver.Settings, cfg *Config) (*streamReceiver, error) {
	reporter, err := newReporter(set.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	r := &streamReceiver{
		cfg: cfg, settings: set, clock: clockwork.NewRealClock(), reporter: reporter,
		waiting: waiting.NewTable(cfg.MaxWaitingRuns),
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.pipeline, err = newPipeline(set, cfg.Content, reporter)
	return r, err
}

// Start implements component.Component.
func (r *streamReceiver) Start(ctx context.Context, host component.Host) error {
	r.host = host
	if err := r.openState(ctx); err != nil {
		return err
	}
	r.pipeline.start(r.cfg.Proxy.HasValue())
	if cfg := r.cfg.Proxy.Get(); cfg != nil {
		var err error
		if r.proxy, err = newProxy(ctx, r, cfg); err != nil {
			return fmt.Errorf("proxy: %w", err)
		}
		if err := r.listen(ctx, "proxy", cfg.Server, r.proxy, cfg.lendsCredentials()); err != nil {
			return err
		}
	}
	if cfg := r.cfg.Push.Get(); cfg != nil {
		handler, err := newPushHandler(r, cfg)
		if err != nil {
			return fmt.Errorf("push: %w", err)
		}
		if err := r.listen(ctx, "push", cfg.Server, handler, true); err != nil {
			return err
		}
	}
	for i := range r.cfg.Subscribe {
		if err := r.subscribe(ctx, &r.cfg.Subscribe[i]); err != nil {
			return fmt.Errorf("subscribe %q: %w", r.cfg.Subscribe[i].Name, err)
		}
	}
	if len(r.cfg.File.Include) > 0 {
		r.work.Go(r.readConfiguredFiles)
	}
	return nil
}

func (r *streamReceiver) openState(ctx context.Context) error {
	var unreadable error
	store, err := statestore.Open(ctx, r.host, statestore.Settings{
		Storage: r.cfg.Storage, Kind: component.KindReceiver, ID: r.settings.ID, Logger: r.settings.Logger,
		Load: func(key string, value []byte) {
			r.loadCursor(key, value)
			if err := r.waiting.Load(key, value); err != nil {
				unreadable = err
			}
		},
	})
	if errors.Is(err, statestore.ErrUnavailable) {
		r.storeErr = err
		r.settings.Logger.Error("Going on from memory: waiting runs will not outlive a restart, and push is refused", zap.Error(err))
		componentstatus.ReportStatus(r.host, componentstatus.NewRecoverableErrorEvent(err))
	} else if err != nil {
		return err
	}
	if unreadable != nil {
		r.settings.Logger.Error("Some waiting runs cannot be continued; their saved state is left as it is", zap.Error(unreadable))
	}
	r.store = store
	r.waiting.Start(store)
	return nil
}

// Shutdown lets open streams run for drain_timeout, and then ends their runs.
func (r *streamReceiver) Shutdown(ctx context.Context) error {
	drain, cancel := context.WithTimeout(ctx, r.cfg.DrainTimeout)
	defer cancel()
	var draining sync.WaitGroup
	for _, server := range r.servers {
		draining.Go(func() { _ = server.Shutdown(drain) }) // What is still open is closed below.
	}
	draining.Wait()
	r.cancel()
	var errs []error
	for _, server := range r.servers {
		errs = append(errs, server.Close())
	}
	r.work.Wait()
	if r.proxy != nil {
		r.proxy.close()
	}
	r.pipeline.stop(ctx)
	return errors.Join(append(errs, r.store.Close(ctx))...)
}
