package runnotifyexporter

import (
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/exporter"

	"github.com/runstitch/runstitch/exporter/runnotifyexporter/internal/metadata"
	"github.com/runstitch/runstitch/internal/sharedcomponent"
)

// NewFactory returns the factory of the run_notify exporter.
func NewFactory() exporter.Factory {
	// Both signals get one notifier, so that what they both show is told once.
	notifiers := sharedcomponent.NewExporters(newNotifier)
	return exporter.NewFactory(metadata.Type, defaultConfig,
		exporter.WithTraces(notifiers.Traces((*notifier).consumeTraces), metadata.TracesStability),
		exporter.WithLogs(notifiers.Logs((*notifier).consumeLogs), metadata.LogsStability))
}

func defaultConfig() component.Config {
	client := confighttp.NewDefaultClientConfig()
	client.Timeout = 10 * time.Second
	retry := configretry.NewDefaultBackOffConfig()
	retry.InitialInterval = time.Second
	return &Config{
		ApprovalAfter: 10 * time.Minute,
		PagesURL:      "http://127.0.0.1:4381",
		Storm:         StormConfig{MaxMessages: 10, Window: 30 * time.Second},
		Client:        client,
		Retry:         retry,
		Queue:         metadata.NewDefaultSendingQueueConfig(),
	}
}
