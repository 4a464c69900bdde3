package agentstreamreceiver

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/receiver"

	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/sharedcomponent"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/metadata"
)

var receivers = sharedcomponent.NewReceivers[component.Config, *streamReceiver]()

// NewFactory returns the factory of the agent_stream receiver.
func NewFactory() receiver.Factory {
	return receiver.NewFactory(metadata.Type, func() component.Config { return NewDefaultConfig() },
		receiver.WithTraces(createTraces, metadata.TracesStability),
		receiver.WithLogs(createLogs, metadata.LogsStability))
}

// NewDefaultConfig returns a Config that has no source yet.
func NewDefaultConfig() *Config {
	return &Config{
		Proxy:          configoptional.Default(ProxyConfig{Server: streamingServer("127.0.0.1:4380")}),
		Push:           configoptional.Default(PushConfig{Server: streamingServer("127.0.0.1:4382")}),
		Content:        content.PolicyNone,
		MaxEventSize:   16 << 20,
		MaxRequestCopy: 32 << 20,
		MaxWaitingRuns: 100_000,
		DrainTimeout:   10 * time.Second,
	}
}

func streamingServer(endpoint string) confighttp.ServerConfig {
	server := confighttp.NewDefaultServerConfig()
	server.NetAddr.Endpoint = endpoint
	server.WriteTimeout = 0
	return server
}

func createTraces(_ context.Context, set receiver.Settings, cfg component.Config, next consumer.Traces) (receiver.Traces, error) {
	return createShared(set, cfg, func(p *pipeline) { p.traces = next })
}

func createLogs(_ context.Context, set receiver.Settings, cfg component.Config, next consumer.Logs) (receiver.Logs, error) {
	return createShared(set, cfg, func(p *pipeline) { p.logs = next })
}

func createShared(set receiver.Settings, cfg component.Config, connect func(*pipeline)) (component.Component, error) {
	share, err := receivers.LoadOrStore(cfg, func() (*streamReceiver, error) { return newReceiver(set, cfg.(*Config)) })
	if err != nil {
		return nil, err
	}
	connect(share.Unwrap().pipeline)
	return share, nil
}
