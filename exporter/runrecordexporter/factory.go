package runrecordexporter

import (
	"context"
	"time"

	"github.com/jonboulle/clockwork"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"

	"github.com/runstitch/runstitch/exporter/runrecordexporter/internal/metadata"
	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/sharedcomponent"
)

const defaultEndpoint = "127.0.0.1:4381"

// NewFactory returns the factory of the run_record exporter.
func NewFactory() exporter.Factory { return newFactory(clockwork.NewRealClock()) }

func newFactory(clock clockwork.Clock) exporter.Factory {
	f := factory{sharedcomponent.NewExporters(func(_ context.Context, settings exporter.Settings, config *Config) (*recordExporter, error) {
		return &recordExporter{config: config, telemetry: settings.TelemetrySettings, clock: clock}, nil
	})}
	return exporter.NewFactory(metadata.Type, defaultConfig,
		exporter.WithTraces(f.createTraces, metadata.TracesStability),
		// Logs only go to memory, and need no queue, retry or timeout.
		exporter.WithLogs(f.exporters.Logs((*recordExporter).watchLogs), metadata.LogsStability))
}

// defaultConfig has no queue and never stops retrying: the caller forgets its
// spans once it hears of success, so that must mean that they are on disk.
func defaultConfig() component.Config {
	server := confighttp.NewDefaultServerConfig()
	server.NetAddr.Endpoint = defaultEndpoint
	retry := configretry.NewDefaultBackOffConfig()
	retry.InitialInterval, retry.MaxInterval, retry.MaxElapsedTime = 250*time.Millisecond, 10*time.Second, 0
	return &Config{
		GiveUpAfter: 24 * time.Hour,
		Content:     content.PolicyNone,
		HTTP:        configoptional.Some(HTTPConfig{Server: server}),
		Timeout:     exporterhelper.TimeoutConfig{Timeout: 30 * time.Second},
		Retry:       retry,
		Queue:       metadata.NewDefaultSendingQueueConfig(),
	}
}

type factory struct {
	exporters *sharedcomponent.Exporters[*Config, *recordExporter]
}

func (f factory) createTraces(ctx context.Context, settings exporter.Settings, untyped component.Config) (exporter.Traces, error) {
	config := untyped.(*Config)
	share, err := f.exporters.Share(ctx, settings, config)
	if err != nil {
		return nil, err
	}
	return exporterhelper.NewTraces(ctx, settings, config, share.Unwrap().writeTraces,
		exporterhelper.WithStart(share.Start), exporterhelper.WithShutdown(share.Shutdown),
		exporterhelper.WithTimeout(config.Timeout), exporterhelper.WithRetry(config.Retry), exporterhelper.WithQueue(config.Queue))
}
