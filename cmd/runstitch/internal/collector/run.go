package collector

import (
	"context"
	"io"
	"regexp"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/provider/envprovider"
	"go.opentelemetry.io/collector/confmap/provider/fileprovider"
	"go.opentelemetry.io/collector/confmap/provider/yamlprovider"
	"go.opentelemetry.io/collector/otelcol"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Collector is one config, ready to be checked or run.
type Collector struct {
	Build component.BuildInfo
	// Configs are merged in order. Each is a file, env:NAME or yaml:TEXT.
	Configs []string
	// Quiet leaves out the info logs of starting and stopping.
	Quiet bool
}

var inlineConfig = regexp.MustCompile(`^(env|yaml|file):`)

func (c Collector) settings() otelcol.CollectorSettings {
	uris := make([]string, len(c.Configs))
	for i, config := range c.Configs {
		if uris[i] = config; !inlineConfig.MatchString(config) {
			uris[i] = "file:" + config
		}
	}
	return otelcol.CollectorSettings{
		Factories: factories,
		BuildInfo: c.Build,
		// The caller's context carries the signals.
		DisableGracefulShutdown: true,
		ConfigProviderSettings: otelcol.ConfigProviderSettings{ResolverSettings: confmap.ResolverSettings{
			URIs:              uris,
			DefaultScheme:     "env",
			ProviderFactories: []confmap.ProviderFactory{fileprovider.NewFactory(), envprovider.NewFactory(), yamlprovider.NewFactory()},
		}},
	}
}

// Load reads the config and checks each key. It opens and creates nothing.
func (c Collector) Load(ctx context.Context) (*otelcol.Config, error) {
	all, err := factories()
	if err != nil {
		return nil, err
	}
	provider, err := otelcol.NewConfigProvider(c.settings().ConfigProviderSettings)
	if err != nil {
		return nil, err
	}
	defer func() { _ = provider.Shutdown(ctx) }()
	cfg, err := provider.Get(ctx, all)
	if err != nil {
		return nil, err
	}
	return cfg, confmap.Validate(cfg)
}

// Validate checks the config and that its pipelines can be built.
func (c Collector) Validate(ctx context.Context) error {
	col, err := otelcol.NewCollector(c.settings())
	if err != nil {
		return err
	}
	return col.DryRun(ctx)
}

// Run serves until ctx ends. It calls ready once every listener is open.
func (c Collector) Run(ctx context.Context, warnings io.Writer, ready func(*otelcol.Config)) error {
	cfg, err := c.Load(ctx)
	if err != nil {
		return err
	}
	setAsideDamaged(cfg, warnings)

	var serving atomic.Bool
	settings := c.settings()
	if c.Quiet {
		settings.LoggingOptions = []zap.Option{muteInfoUnless(func() bool { return serving.Load() && ctx.Err() == nil })}
	}
	col, err := otelcol.NewCollector(settings)
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- col.Run(ctx) }()
	// The Collector has no callback for the end of its start-up.
	for col.GetState() != otelcol.StateRunning {
		select {
		case err := <-done:
			return err
		case <-time.After(2 * time.Millisecond):
		}
	}
	serving.Store(true)
	ready(cfg)
	return <-done
}

func muteInfoUnless(wanted func() bool) zap.Option {
	return zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		// It fails only for an enabler that lets more through than core does.
		muted, _ := zapcore.NewIncreaseLevelCore(core, zap.LevelEnablerFunc(func(level zapcore.Level) bool {
			return core.Enabled(level) && (level > zapcore.InfoLevel || wanted())
		}))
		return muted
	})
}
