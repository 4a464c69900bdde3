package runnotifyexporter

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/exporter/runnotifyexporter/internal/watch"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/statestore"
)

// notifier joins a Watcher, which picks the events and words them, to the webhook.
// Each message travels as one log record through exporterhelper's queue and
// retries, so a retry repeats that message and no other. The pipelines never
// hear of a failure: it would make them send their spans again.
type notifier struct {
	logger  *zap.Logger
	watcher *watch.Watcher
	queue   exporter.Logs
	// storage is where store is opened, which is nil if there is none.
	storage statestore.Settings
	store   *statestore.Store
	// abandonPosts makes the post in flight and all later ones fail at once.
	abandonPosts context.CancelFunc
}

// shutdownGrace is how long a hook that hangs may hold up a shutdown.
const shutdownGrace = 3 * time.Second

func newNotifier(ctx context.Context, settings exporter.Settings, config *Config) (*notifier, error) {
	closing, abandonPosts := context.WithCancel(context.Background())
	hook := &webhook{config: config, telemetry: settings.TelemetrySettings, closing: closing}
	queue, err := exporterhelper.NewLogs(ctx, settings, config, hook.post,
		exporterhelper.WithStart(hook.start), exporterhelper.WithShutdown(hook.shutdown),
		exporterhelper.WithTimeout(exporterhelper.TimeoutConfig{}), // The client has its own.
		exporterhelper.WithRetry(config.Retry), exporterhelper.WithQueue(config.Queue))
	if err != nil {
		abandonPosts()
		return nil, err
	}
	n := &notifier{logger: settings.Logger, queue: queue, abandonPosts: abandonPosts}
	n.storage = statestore.Settings{Storage: config.Storage, Kind: component.KindExporter, ID: settings.ID, Logger: settings.Logger}
	n.watcher = watch.New(config.watchSettings(), n.enqueue)
	return n, nil
}

func (n *notifier) Start(ctx context.Context, host component.Host) error {
	if err := n.queue.Start(ctx, host); err != nil {
		return err
	}
	saved, storage := map[string][]byte{}, n.storage
	storage.Load = func(key string, value []byte) { saved[key] = bytes.Clone(value) }
	store, err := statestore.Open(ctx, host, storage)
	if err != nil && !errors.Is(err, statestore.ErrUnavailable) {
		return err
	}
	n.store = store
	restore := func(openErr error) {
		if err := errors.Join(openErr, n.watcher.Restore(store, saved)); err != nil {
			n.logger.Error("Some approvals that wait across a restart get no notification", zap.Error(err))
		}
		clear(saved)
	}
	restore(err)
	store.Retry(func() error {
		restore(nil)
		return nil
	})
	return nil
}

func (n *notifier) Shutdown(ctx context.Context) error {
	n.watcher.Close()
	defer time.AfterFunc(shutdownGrace, n.abandonPosts).Stop()
	return errors.Join(n.store.Close(ctx), n.queue.Shutdown(ctx))
}

func (n *notifier) consumeTraces(_ context.Context, traces ptrace.Traces) error {
	n.watcher.Spans(traces)
	return nil
}

func (n *notifier) consumeLogs(_ context.Context, logs plog.Logs) error {
	n.watcher.Logs(logs)
	return nil
}

func (n *notifier) enqueue(message *watch.Message) {
	body, err := json.Marshal(message, event.JSONOptions, json.Deterministic(true))
	if err == nil {
		logs := plog.NewLogs()
		logs.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords().AppendEmpty().Body().SetStr(string(body))
		err = n.queue.ConsumeLogs(context.Background(), logs)
	}
	if err != nil {
		n.logger.Warn("A notification was dropped", zap.String("event", string(message.Event)), zap.Error(err))
	}
}
