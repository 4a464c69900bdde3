package collector

import (
	"context"
	"errors"
	"io"
	"os"
	"regexp"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/provider/envprovider"
	"go.opentelemetry.io/collector/confmap/provider/fileprovider"
	"go.opentelemetry.io/collector/confmap/provider/yamlprovider"
	"go.opentelemetry.io/collector/otelcol"
	"go.opentelemetry.io/collector/service"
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
	// Warnings gets what the user should know and no component logs. It may be nil.
	Warnings io.Writer
	// Reloads asks Run to read the configs again.
	Reloads <-chan os.Signal
}

var inlineConfig = regexp.MustCompile(`^(env|yaml|file):`)

// Load reads the config and checks each key. It opens and creates nothing.
func (c Collector) Load(ctx context.Context) (*otelcol.Config, error) {
	all, err := factories()
	if err != nil {
		return nil, err
	}
	uris := make([]string, len(c.Configs))
	for i, config := range c.Configs {
		uris[i] = config
		if !inlineConfig.MatchString(config) {
			uris[i] = "file:" + config
		}
	}
	provider, err := otelcol.NewConfigProvider(otelcol.ConfigProviderSettings{ResolverSettings: confmap.ResolverSettings{
		URIs:              uris,
		DefaultScheme:     "env",
		ProviderFactories: []confmap.ProviderFactory{fileprovider.NewFactory(), envprovider.NewFactory(), yamlprovider.NewFactory()},
		ProviderSettings:  confmap.ProviderSettings{Logger: c.warningLogger()},
	}})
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

// loaded is a config in two copies, since components fill in the one that they are given.
type loaded struct{ written, given *otelcol.Config }

func (c Collector) loadTwice(ctx context.Context) (cfg loaded, err error) {
	if cfg.written, err = c.Load(ctx); err == nil {
		c.Warnings = nil
		cfg.given, err = c.Load(ctx)
	}
	return cfg, err
}

// warningLogger tells of such things as a reference to a variable that is not set.
func (c Collector) warningLogger() *zap.Logger {
	if c.Warnings == nil {
		return zap.NewNop()
	}
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", NameKey: "name", ConsoleSeparator: " "})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(c.Warnings), zapcore.WarnLevel)).Named("runstitch:")
}

// Validate also checks that the config's pipelines can be built. It does not return
// the config: components are shared by its pointer, and these never start.
func (c Collector) Validate(ctx context.Context) error {
	cfg, err := c.Load(ctx)
	if err != nil {
		return err
	}
	if err := checkAcrossComponents(cfg); err != nil {
		return err
	}
	all, err := factories()
	if err != nil {
		return err
	}
	return service.Validate(ctx, c.serviceSettings(cfg, all), cfg.Service)
}

func (c Collector) serviceSettings(cfg *otelcol.Config, all otelcol.Factories) service.Settings {
	return service.Settings{
		BuildInfo:        c.Build,
		ReceiversConfigs: cfg.Receivers, ReceiversFactories: all.Receivers,
		ProcessorsConfigs: cfg.Processors, ProcessorsFactories: all.Processors,
		ExportersConfigs: cfg.Exporters, ExportersFactories: all.Exporters,
		ExtensionsConfigs: cfg.Extensions, ExtensionsFactories: all.Extensions,
		TelemetryFactory: all.Telemetry,
	}
}

// Run serves until ctx ends. It calls ready once every listener is open.
func (c Collector) Run(ctx context.Context, ready func(*otelcol.Config)) error {
	cfg, err := c.loadTwice(ctx)
	if err != nil {
		return err
	}
	s := &server{Collector: c, fatal: make(chan error, fatalErrorBuffer), log: c.warningLogger()}
	// The context ends to ask for a shutdown, which must not itself be cancelled.
	lasting := context.WithoutCancel(ctx)
	if s.releasePorts, err = holdPorts(cfg.written); err != nil {
		return err
	}
	if err := s.start(lasting, cfg); err != nil {
		s.releasePorts()
		return err
	}
	ready(cfg.written)
	for err == nil && ctx.Err() == nil {
		select {
		case <-c.Reloads:
			err = s.reload(lasting)
		case err = <-s.fatal:
		case <-ctx.Done():
		}
	}
	s.releasePorts() // New connections are refused while the open ones drain.
	return errors.Join(err, s.stop(lasting))
}
