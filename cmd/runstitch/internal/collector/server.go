package collector

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/confignet"
	"go.opentelemetry.io/collector/otelcol"
	"go.opentelemetry.io/collector/pipeline"
	"go.opentelemetry.io/collector/service"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/runstitch/runstitch/exporter/runrecordexporter"
	"github.com/runstitch/runstitch/internal/listeners"
	"github.com/runstitch/runstitch/internal/outline"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver"
)

// fatalErrorBuffer keeps a component that reports during a shutdown from blocking it.
const fatalErrorBuffer = 16

// server runs the Collector's service, and changes its config with as little harm as
// the change allows:
//
//   - If only agent_stream and agent_run change, they take their new config in place.
//   - If other components change, the service is built anew around those two.
//   - If agent_stream cannot take its change, everything is stopped and started.
//
// In each case our ports stay open. otelcol.Collector always does the last, closes the
// ports meanwhile, and exits if the new config is bad.
type server struct {
	Collector
	log   *zap.Logger
	fatal chan error
	// serving is false during a start or a stop.
	serving atomic.Bool

	cfg loaded
	// service is nil if none runs.
	service      *service.Service
	survivors    survivors
	releasePorts func()
}

func (s *server) warn(message string) { s.log.Warn(outline.Inert(message)) }

func (s *server) start(ctx context.Context, cfg loaded) error {
	all, err := factories()
	if err != nil {
		return err
	}
	setAsideDamaged(cfg.given, s.warn)
	tolerateStorageFaults(&all, s.warn)
	s.survivors.wrap(&all, cfg.given)
	settings := s.serviceSettings(cfg.given, all)
	settings.AsyncErrorChannel, settings.BuildZapLogger = s.fatal, s.buildLogger
	built, err := service.New(ctx, settings, cfg.given.Service)
	if err != nil {
		return err
	}
	s.service = built
	if err := built.Start(ctx); err != nil {
		return errors.Join(err, s.stop(ctx))
	}
	s.cfg = cfg
	s.serving.Store(true)
	return nil
}

func (s *server) stop(ctx context.Context) error {
	running := s.service
	if running == nil {
		return nil
	}
	s.service = nil
	s.serving.Store(false)
	return running.Shutdown(ctx)
}

func (s *server) buildLogger(config zap.Config, options ...zap.Option) (*zap.Logger, error) {
	if !s.Quiet {
		return config.Build(options...)
	}
	return config.Build(append(options, zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		// The error cannot happen: it is for an enabler that allows more than core does.
		muted, _ := zapcore.NewIncreaseLevelCore(core, zap.LevelEnablerFunc(func(level zapcore.Level) bool {
			return core.Enabled(level) && (level > zapcore.InfoLevel || s.serving.Load())
		}))
		return muted
	}))...)
}

// reload fails only if nothing runs any more.
func (s *server) reload(ctx context.Context) error {
	const kept = "the config was not reloaded, and the old one stays in use: "
	next, err := s.loadTwice(ctx)
	if err == nil {
		err = Collector{Build: s.Build, Configs: s.Configs}.Validate(ctx)
	}
	var releaseNext func()
	if err == nil {
		releaseNext, err = holdPorts(next.written)
	}
	if err != nil {
		s.warn(kept + strings.Join(strings.Fields(err.Error()), " ")) // The Collector's errors have several lines.
		return nil
	}
	old, change := s.cfg, s.chooseChange(next.written)
	if err = change(ctx, next); err == nil {
		s.releasePorts()
		s.releasePorts = releaseNext
		s.warn("the config was reloaded")
		return nil
	}
	releaseNext()
	if undoErr := change(ctx, old); undoErr != nil {
		return errors.Join(fmt.Errorf("the new config does not start: %w", err), fmt.Errorf("nor does the old one: %w", undoErr), s.survivors.shutdown(ctx))
	}
	s.warn(kept + err.Error())
	return nil
}

// chooseChange returns the gentlest way from the config in use to next, and back.
func (s *server) chooseChange(next *otelcol.Config) func(context.Context, loaded) error {
	switch {
	case !s.survivors.canReload(next) || !sameFoundation(s.cfg.written, next):
		s.warn("this change needs a restart of the pipelines: open streams have drain_timeout to finish, and new connections wait")
		return s.restart
	case reflect.DeepEqual(s.survivors.without(s.cfg.written), s.survivors.without(next)):
		return s.reconfigure
	default:
		return s.rebuild
	}
}

func (s *server) reconfigure(ctx context.Context, cfg loaded) error {
	s.cfg = cfg
	return s.survivors.reload(ctx, cfg.given)
}

func (s *server) rebuild(ctx context.Context, cfg loaded) error {
	s.survivors.kept = true
	defer func() { s.survivors.kept = false }()
	if err := s.restart(ctx, cfg); err != nil {
		return err
	}
	return s.survivors.reload(ctx, cfg.given)
}

func (s *server) restart(ctx context.Context, cfg loaded) error {
	if err := s.stop(ctx); err != nil {
		s.warn("the old pipelines stopped with an error: " + err.Error())
	}
	return s.start(ctx, cfg)
}

// sameFoundation reports whether two configs agree in all that a running agent_stream
// or agent_run has taken from outside itself: its storage, its telemetry, and the way
// from one to the other.
func sameFoundation(a, b *otelcol.Config) bool {
	for id, config := range a.Extensions {
		if _, isStorage := config.(*filestorage.Config); isStorage && !reflect.DeepEqual(config, b.Extensions[id]) {
			return false
		}
	}
	return reflect.DeepEqual(a.Service.Telemetry, b.Service.Telemetry) && maps.Equal(survivorWiring(a), survivorWiring(b))
}

// wire is a pipeline's use of an agent_stream, of an agent_run, or of both.
type wire struct {
	signal              pipeline.Signal
	receiver, processor component.ID
	// before names the processors in front of the agent_run.
	before string
}

// survivorWiring returns the signals that agent_stream emits, and what feeds agent_run.
// Any other part of the pipelines can change around those two.
func survivorWiring(cfg *otelcol.Config) map[wire]bool {
	wires := map[wire]bool{}
	for id, p := range cfg.Service.Pipelines {
		ends := []wire{{signal: id.Signal()}}
		for i, processor := range p.Processors {
			if processor.Type() == runProcessorType {
				ends = append(ends, wire{signal: id.Signal(), processor: processor, before: fmt.Sprint(p.Processors[:i])})
				wires[ends[len(ends)-1]] = true
			}
		}
		for _, receiver := range p.Receivers {
			if receiver.Type() != streamReceiverType {
				continue
			}
			for _, end := range ends {
				end.receiver = receiver
				wires[end] = true
			}
		}
	}
	return wires
}

// usedComponents returns the configs of the receivers and exporters that are in a pipeline.
func usedComponents(cfg *otelcol.Config) (receivers, exporters map[string]component.Config) {
	receivers, exporters = map[string]component.Config{}, map[string]component.Config{}
	for _, pipeline := range cfg.Service.Pipelines {
		for _, id := range pipeline.Receivers {
			receivers[id.String()] = cfg.Receivers[id]
		}
		for _, id := range pipeline.Exporters {
			exporters[id.String()] = cfg.Exporters[id]
		}
	}
	return receivers, exporters
}

// holdPorts opens the ports of our own components, and keeps them open until release is called.
func holdPorts(cfg *otelcol.Config) (release func(), err error) {
	var releases []func()
	release = func() {
		for _, release := range releases {
			release()
		}
	}
	keyAt := map[string]string{}
	servers := ownServers(cfg)
	for _, key := range slices.Sorted(maps.Keys(servers)) {
		address := servers[key].NetAddr
		if _, port, _ := net.SplitHostPort(address.Endpoint); address.Transport != confignet.TransportTypeTCP || port == "0" {
			continue
		}
		var releaseOne func()
		if other, taken := keyAt[address.Endpoint]; taken {
			err = fmt.Errorf("%s is also the address of %s", address.Endpoint, other)
		} else {
			_, releaseOne, err = listeners.Hold(address.Endpoint)
		}
		if err != nil {
			release()
			return nil, fmt.Errorf("%s::endpoint: %w", key, err)
		}
		keyAt[address.Endpoint], releases = key, append(releases, releaseOne)
	}
	return release, nil
}

// ownServers returns the listeners of our own components, by their place in the config.
func ownServers(cfg *otelcol.Config) map[string]*confighttp.ServerConfig {
	servers := map[string]*confighttp.ServerConfig{}
	receivers, exporters := usedComponents(cfg)
	for id, config := range receivers {
		if streams, ok := config.(*agentstreamreceiver.Config); ok {
			if proxy := streams.Proxy.Get(); proxy != nil {
				servers["receivers::"+id+"::proxy"] = &proxy.Server
			}
			if push := streams.Push.Get(); push != nil {
				servers["receivers::"+id+"::push"] = &push.Server
			}
		}
	}
	for id, config := range exporters {
		if records, ok := config.(*runrecordexporter.Config); ok && records.HTTP.HasValue() {
			servers["exporters::"+id+"::http"] = &records.HTTP.Get().Server
		}
	}
	return servers
}
