package agentstreamreceiver

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/confighttp/xconfighttp"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"

	"github.com/runstitch/runstitch/internal/access"
	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/listeners"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/source"
)

// port is the handler of one of the receiver's servers. A reload gives it another
// handler and listener, while the server and its connections stay.
type port struct {
	kind     event.Source
	handler  atomic.Pointer[http.Handler]
	listener net.Listener
}

func (p *port) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	(*p.handler.Load()).ServeHTTP(w, request)
}

// listen serves handler with bodies of any size, as they were sent. With
// guarded, web pages of other sites are kept out.
func (r *streamReceiver) listen(ctx context.Context, kind event.Source, cfg confighttp.ServerConfig, handler http.Handler, guarded bool) error {
	server, err := r.newServer(ctx, cfg, handler, guarded)
	if err != nil {
		return fmt.Errorf("%s: %w", kind, err)
	}
	p := &port{kind: kind}
	p.handler.Store(new(server.Handler))
	server.Handler, server.BaseContext = p, func(net.Listener) context.Context { return r.env.Ctx }
	if err := r.accept(ctx, &cfg, server, p); err != nil {
		return err
	}
	server.Addr = p.listener.Addr().String()
	scheme := "http://"
	if cfg.TLS.HasValue() {
		scheme = "https://"
	}
	r.servers = append(r.servers, server)
	r.listeners = append(r.listeners, control.Listener{Source: kind, URL: scheme + server.Addr})
	return nil
}

// withoutHTTPTelemetry turns off the Collector's span and http.server metrics for each
// request. Every run has spans and metrics of its own, and these would put three more
// wrappers around each write.
var withoutHTTPTelemetry = xconfighttp.WithOtelHTTPOptions(otelhttp.WithFilter(func(*http.Request) bool { return false }))

func (r *streamReceiver) newServer(ctx context.Context, cfg confighttp.ServerConfig, handler http.Handler, guarded bool) (*http.Server, error) {
	cfg.CompressionAlgorithms = []string{}
	if cfg.MaxRequestBodySize <= 0 {
		cfg.MaxRequestBodySize = math.MaxInt64
	}
	if cors := cfg.CORS.Get(); cors != nil {
		own := *cors
		own.AllowedHeaders = slices.Concat(cors.AllowedHeaders, source.RequestHeaders, []string{"Content-Type", "Authorization"})
		own.ExposedHeaders = slices.Concat(cors.ExposedHeaders, []string{source.HeaderRunID})
		cfg.CORS = configoptional.Some(own)
	}
	if guarded {
		handler = access.Guard(&cfg, handler)
	}
	return cfg.ToServer(ctx, r.env.Host.GetExtensions(), r.settings.TelemetrySettings, r.inFullDuplex(handler), withoutHTTPTelemetry)
}

// accept opens a listener for the server, in place of the one that it may have.
func (r *streamReceiver) accept(ctx context.Context, cfg *confighttp.ServerConfig, server *http.Server, p *port) error {
	listener, err := listeners.Listen(ctx, cfg)
	if err != nil {
		return fmt.Errorf("%s::endpoint: %w", p.kind, err)
	}
	r.env.Work.Go(func() {
		err := server.Serve(listener)
		if !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			componentstatus.ReportStatus(r.env.Host, componentstatus.NewFatalErrorEvent(err))
		}
	})
	if p.listener != nil {
		_ = p.listener.Close() // The new one has the same socket.
	}
	p.listener = listener
	return nil
}

// inFullDuplex lets a response begin before its request has ended. Without it,
// such a response is now and then cut.
func (r *streamReceiver) inFullDuplex(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.env.Work.Add(1)
		defer r.env.Work.Done()
		_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is.
		body := request.Body
		handler.ServeHTTP(w, request)
		// In full duplex, net/http resets a connection whose body it has to
		// finish reading itself. Close does that here, where it delays no answer.
		if request.ContentLength > 0 || w.Header()["Content-Length"] != nil {
			_ = body.Close()
		}
	})
}
