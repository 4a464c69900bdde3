package agentstreamreceiver

import (
	"context"
	"fmt"
	"net/http"
	"reflect"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configtls"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/listeners"
	"github.com/runstitch/runstitch/internal/sharedcomponent"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/push"
)

// reloadable is one signal's share of a receiver. It takes new routes, clients and push
// settings, and new authentication, CORS and certificates for its servers.
type reloadable struct {
	*sharedcomponent.Share[*streamReceiver]
}

// CanReload implements reload.Component.
func (s reloadable) CanReload(cfg component.Config) bool {
	return reflect.DeepEqual(fixedKeys(*s.Unwrap().cfg), fixedKeys(*cfg.(*Config)))
}

// fixedKeys returns cfg without the keys that Reload applies.
func fixedKeys(cfg Config) Config {
	if proxy := cfg.Proxy.Get(); proxy != nil {
		cfg.Proxy = configoptional.Some(ProxyConfig{Server: fixedServerKeys(proxy.Server)})
	}
	if push := cfg.Push.Get(); push != nil {
		cfg.Push = configoptional.Some(PushConfig{Server: fixedServerKeys(push.Server)})
	}
	cfg.Clients, cfg.DrainTimeout = nil, 0
	return cfg
}

// fixedServerKeys leaves out what belongs to the handler, and the certificates of a
// port that can be given a new listener.
func fixedServerKeys(server confighttp.ServerConfig) confighttp.ServerConfig {
	var unset confighttp.ServerConfig
	server.Auth, server.CORS, server.Middlewares = unset.Auth, unset.CORS, nil
	server.ResponseHeaders, server.MaxRequestBodySize, server.IncludeMetadata = nil, 0, false
	if renewsCertificates(&server) {
		server.TLS = configoptional.Some(configtls.ServerConfig{})
	}
	return server
}

func renewsCertificates(server *confighttp.ServerConfig) bool {
	return server.TLS.HasValue() && listeners.IsHeld(server.NetAddr.Endpoint)
}

// Reload implements reload.Component. An exchange keeps the route that it began with.
func (s reloadable) Reload(ctx context.Context, untyped component.Config) error {
	r, cfg := s.Unwrap(), untyped.(*Config)
	if err := r.checkCredentialKey(ctx); err != nil {
		return err
	}
	r.env.Waiting.SetMaxAge(r.env.Emitter.AbandonAfter()) // The processor has been reloaded first.
	r.env.Waiting.SetClients(cfg.Clients)
	r.drainTimeout = cfg.DrainTimeout
	for name, upstream := range r.subscribed {
		if err := upstream.UseAuthenticator(ctx, r.env.Host); err != nil {
			return fmt.Errorf("subscribe %q: %w", name, err)
		}
	}
	for _, server := range r.servers {
		p := server.Handler.(*port)
		if err := r.reloadPort(ctx, cfg, server, p); err != nil {
			return fmt.Errorf("%s: %w", p.kind, err)
		}
	}
	return nil
}

func (r *streamReceiver) reloadPort(ctx context.Context, cfg *Config, server *http.Server, p *port) error {
	if p.kind == event.SourcePush {
		keys := cfg.Push.Get()
		reading, err := keys.Reading.newReading(event.SourcePush, push.Route)
		if err != nil {
			return err
		}
		return r.replaceHandler(ctx, &keys.Server, server, push.NewHandler(r.env, reading), true)
	}
	keys := cfg.Proxy.Get()
	routes, err := keys.routeSettings()
	// A route that lends credentials must not be open for a moment without its guard,
	// so the guard comes first and goes last.
	if err == nil && keys.lendsCredentials() {
		err = r.replaceHandler(ctx, &keys.Server, server, r.proxy, true)
	}
	if err == nil {
		err = r.proxy.SetRoutes(ctx, routes)
	}
	if err == nil && !keys.lendsCredentials() {
		err = r.replaceHandler(ctx, &keys.Server, server, r.proxy, false)
	}
	return err
}

func (r *streamReceiver) replaceHandler(ctx context.Context, cfg *confighttp.ServerConfig, server *http.Server, handler http.Handler, guarded bool) error {
	fresh, err := r.newServer(ctx, *cfg, handler, guarded)
	if err != nil {
		return err
	}
	p := server.Handler.(*port)
	p.handler.Store(&fresh.Handler)
	if renewsCertificates(cfg) {
		return r.accept(ctx, cfg, server, p)
	}
	return nil
}
