package agentstreamreceiver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/receiver"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/statestore"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/capture"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/emit"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/feed"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/lineage"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/proxy"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/push"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/socket"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/source"
)

// streamReceiver starts and stops the sources, and owns what they share.
type streamReceiver struct {
	cfg      *Config
	settings receiver.Settings
	env      *source.Env
	// cancel ends env.Ctx.
	cancel  context.CancelFunc
	sockets *socket.Runs
	cursors feed.Cursors
	// subscribed has the upstream of each subscription, by its name.
	subscribed map[string]*source.Upstream
	// drainTimeout is that of the newest config.
	drainTimeout time.Duration

	proxy     *proxy.Proxy
	servers   []*http.Server
	listeners []control.Listener
	// withdrawals take the receiver off the process-wide lists of package control.
	withdrawals []func()
}

func newReceiver(set receiver.Settings, cfg *Config) (*streamReceiver, error) {
	reporter, err := emit.NewReporter(set.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	emitter, err := emit.New(set, cfg.Content, reporter)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	env := &source.Env{
		Content: cfg.Content, Tenant: cfg.Tenant,
		MaxEventSize: cfg.MaxEventSize, MaxRequestCopy: cfg.MaxRequestCopy, MaxWaitingRuns: cfg.MaxWaitingRuns,
		Logger: set.Logger, Clock: clockwork.NewRealClock(), Emitter: emitter, Reporter: reporter,
		Directory: new(control.Directory), Waiting: lineage.NewTable(lineage.Settings{MaxRuns: cfg.MaxWaitingRuns, Content: cfg.Content, Clients: cfg.Clients}), Ctx: ctx,
	}
	return &streamReceiver{
		cfg: cfg, settings: set, env: env, cancel: cancel, sockets: socket.NewRuns(env), cursors: feed.Cursors{},
		subscribed: map[string]*source.Upstream{}, drainTimeout: cfg.DrainTimeout,
	}, nil
}

// Start implements component.Component.
func (r *streamReceiver) Start(ctx context.Context, host component.Host) error {
	r.env.Host = host
	r.env.Emitter.Start()
	r.env.Waiting.SetMaxAge(r.env.Emitter.AbandonAfter())
	for _, step := range []func(context.Context) error{r.checkCredentialKey, r.openState, r.startProxy, r.startPush, r.startSubscriptions, r.startFiles} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	r.withdrawals = []func(){control.AddHolder(r), control.AddReceiver(r.status)}
	return nil
}

func (r *streamReceiver) openState(ctx context.Context) error {
	env := r.env
	var unreadable error
	var storedKey []byte
	// Subscriptions begin with the start, so positions that are read later are of no use.
	cursors := r.cursors
	store, err := statestore.Open(ctx, env.Host, statestore.Settings{
		Storage: r.cfg.Storage, Kind: component.KindReceiver, ID: r.settings.ID, Logger: env.Logger,
		Load: func(key string, value []byte) {
			if key == credentialKeyName {
				storedKey = bytes.Clone(value)
			}
			cursors.Load(key, value)
			if err := env.Waiting.Load(key, value); err != nil {
				unreadable = err
			}
		},
	})
	if errors.Is(err, statestore.ErrUnavailable) {
		env.Logger.Error("Going on from memory until saved state opens: waiting runs would not outlive a restart, and push is refused", zap.Error(err))
		componentstatus.ReportStatus(env.Host, componentstatus.NewRecoverableErrorEvent(err))
	} else if err != nil {
		return err
	}
	cursors = feed.Cursors{}
	key := &credentialKey{store: store, configured: []byte(r.cfg.Credential.Key)}
	env.Store, env.Caller = store, r.callerSettings(key)
	takeUp := func() error {
		if unreadable != nil {
			env.Logger.Error("Some waiting runs cannot be continued; their saved state is left as it is", zap.Error(unreadable))
		}
		key.useStored(storedKey)
		return env.Waiting.Start(store)
	}
	if err := takeUp(); err != nil {
		return err
	}
	store.Retry(takeUp)
	return nil
}

func (r *streamReceiver) startProxy(ctx context.Context) error {
	cfg := r.cfg.Proxy.Get()
	if cfg == nil {
		return nil
	}
	r.proxy = proxy.New(r.env, r.sockets)
	routes, err := cfg.routeSettings()
	if err == nil {
		err = r.proxy.SetRoutes(ctx, routes)
	}
	if err != nil {
		return fmt.Errorf("proxy: %w", err)
	}
	return r.listen(ctx, event.SourceProxy, cfg.Server, r.proxy, cfg.lendsCredentials())
}

func (r *streamReceiver) startPush(ctx context.Context) error {
	cfg := r.cfg.Push.Get()
	if cfg == nil {
		return nil
	}
	reading, err := cfg.Reading.newReading(event.SourcePush, push.Route)
	if err != nil {
		return fmt.Errorf("push: %w", err)
	}
	return r.listen(ctx, event.SourcePush, cfg.Server, push.NewHandler(r.env, reading), true)
}

func (r *streamReceiver) startSubscriptions(ctx context.Context) error {
	for i := range r.cfg.Subscribe {
		if err := r.subscribe(ctx, &r.cfg.Subscribe[i]); err != nil {
			return fmt.Errorf("subscribe %q: %w", r.cfg.Subscribe[i].Name, err)
		}
	}
	return nil
}

func (r *streamReceiver) subscribe(ctx context.Context, cfg *SubscribeConfig) error {
	reading, readingErr := cfg.Reading.newReading(event.SourceSubscribe, cfg.Name)
	settings, upstreamErr := cfg.Upstream.settings()
	if err := errors.Join(readingErr, upstreamErr); err != nil {
		return err
	}
	upstream, err := r.env.NewUpstream(ctx, settings)
	if err != nil {
		return err
	}
	context.AfterFunc(r.env.Ctx, upstream.CloseIdleConnections)
	r.subscribed[cfg.Name] = upstream
	for _, graph := range cfg.Graphs {
		r.env.Work.Go(func() {
			r.sockets.Follow(socket.Producer{
				Reading: reading, Spec: source.TurnSpec{Tenant: cfg.Tenant},
				Transport: upstream.Transport, URL: upstream.URL.String(), Host: upstream.Header.Get("Host"), Header: upstream.Header,
			}, graph)
		})
	}
	if len(cfg.Graphs) > 0 {
		return nil
	}
	if err := feed.Start(r.env, reading, upstream, cfg.Tenant, r.cursors); err != nil {
		// Do not fail the start: the other sources carry live conversations.
		r.env.Logger.Error("A subscription is not followed", zap.String("route", cfg.Name), zap.Error(err))
		componentstatus.ReportStatus(r.env.Host, componentstatus.NewRecoverableErrorEvent(err))
	}
	return nil
}

func (r *streamReceiver) startFiles(context.Context) error {
	if len(r.cfg.File.Include) == 0 {
		return nil
	}
	reading, err := r.cfg.File.Reading.newReading(event.SourceFile, capture.Route)
	if err != nil {
		return fmt.Errorf("file: %w", err)
	}
	r.env.Work.Go(func() { capture.Emit(r.env, reading, r.cfg.File.Include) })
	return nil
}

// StopRun implements control.Holder.
func (r *streamReceiver) StopRun(verdict control.Verdict) control.StopResult {
	return r.env.Directory.StopRun(verdict)
}

// ForgetRun implements control.Holder.
func (r *streamReceiver) ForgetRun(run control.RunKey) {
	r.env.Deletions.Add(run, r.env.Clock.Now())
	r.ExpireRun(run)
}

// ExpireRun implements control.Expirer. A run that expires has no open turn.
func (r *streamReceiver) ExpireRun(run control.RunKey) {
	if err := r.env.Waiting.Erase(run.Tenant, run.ID); err != nil {
		r.env.Logger.Error("The content of a deleted run could not be erased from saved state", zap.Error(err))
	}
}

func (r *streamReceiver) status() control.Status {
	return control.Status{Listeners: r.listeners, Unenforced: r.env.Reporter.UnenforcedSoFar()}
}

// Shutdown lets open streams run for drain_timeout, and then ends their runs.
func (r *streamReceiver) Shutdown(ctx context.Context) error {
	drain, cancel := context.WithTimeout(ctx, r.drainTimeout)
	defer cancel()
	var draining sync.WaitGroup
	for _, server := range r.servers {
		draining.Go(func() { _ = server.Shutdown(drain) }) // What is still open is closed below.
	}
	draining.Wait()
	for _, withdraw := range r.withdrawals {
		withdraw()
	}
	r.cancel()
	var errs []error
	for _, server := range r.servers {
		errs = append(errs, server.Close())
	}
	r.env.Work.Wait()
	if r.proxy != nil {
		r.proxy.Close()
	}
	r.env.Emitter.Shutdown(ctx)
	return errors.Join(append(errs, r.env.Store.Close(ctx))...)
}
