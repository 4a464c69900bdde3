package collector

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/collector/otelcol"
	"go.opentelemetry.io/collector/service"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/runstitch/runstitch/internal/outline"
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
