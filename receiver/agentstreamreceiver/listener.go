package agentstreamreceiver

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"slices"

	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configoptional"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/runstitch/runstitch/internal/access"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/quickconn"
)

// listen serves handler with bodies of any size, as they were sent. With
// guarded, web pages of other sites are kept out.
func (r *streamReceiver) listen(ctx context.Context, key string, cfg confighttp.ServerConfig, handler http.Handler, guarded bool) error {
	cfg.CompressionAlgorithms = []string{}
	if cfg.MaxRequestBodySize <= 0 {
		cfg.MaxRequestBodySize = math.MaxInt64
	}
	if cors := cfg.CORS.Get(); cors != nil {
		own := *cors
		own.AllowedHeaders = slices.Concat(cors.AllowedHeaders, requestHeaders, []string{"Content-Type", "Authorization"})
		own.ExposedHeaders = slices.Concat(cors.ExposedHeaders, []string{headerRunID})
		cfg.CORS = configoptional.Some(own)
	}
	if guarded {
		handler = access.Guard(&cfg, handler)
	}
	server, err := r.newServer(ctx, &cfg, handler)
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	listener, err := cfg.ToListener(ctx)
	if err != nil {
		return fmt.Errorf("%s::endpoint: %w", key, err)
	}
	server.Addr, server.Handler = listener.Addr().String(), r.inFullDuplex(server.Handler)
	server.BaseContext = func(net.Listener) context.Context { return r.ctx }
	r.servers = append(r.servers, server)
	r.work.Go(func() {
		if err := server.Serve(quickconn.Listener{Listener: listener}); !errors.Is(err, http.ErrServerClosed) {
			componentstatus.ReportStatus(r.host, componentstatus.NewFatalErrorEvent(err))
		}
	})
	return nil
}

type admittedKey struct{}

// newServer uses confighttp's handlers as a gate that a request passes before it
// is served. Served inside them, a stream would pay for their wrappers at each
// event, and keep their stack for its life. A middleware may want the response,
// so with one the request is served inside.
func (r *streamReceiver) newServer(ctx context.Context, cfg *confighttp.ServerConfig, handler http.Handler) (*http.Server, error) {
	settings := r.settings.TelemetrySettings
	if len(cfg.Middlewares) > 0 {
		return cfg.ToServer(ctx, r.host.GetExtensions(), settings, handler)
	}
	// They would describe the gate, and not the request.
	settings.MeterProvider, settings.TracerProvider = metricnoop.NewMeterProvider(), tracenoop.NewTracerProvider()
	server, err := cfg.ToServer(ctx, r.host.GetExtensions(), settings, http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		*request.Context().Value(admittedKey{}).(*context.Context) = request.Context()
	}))
	if err != nil {
		return nil, err
	}
	gate := server.Handler
	server.ConnContext = withConn
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if admitted := pass(gate, w, request, cfg.MaxRequestBodySize); admitted != nil {
			handler.ServeHTTP(w, admitted)
		}
	})
	return server, nil
}

// pass returns the request with what the gate learned of its client, or nil if
// the gate has answered it.
func pass(gate http.Handler, w http.ResponseWriter, request *http.Request, maxBodyBytes int64) *http.Request {
	var admitted context.Context
	gate.ServeHTTP(w, request.WithContext(context.WithValue(request.Context(), admittedKey{}, &admitted)))
	if admitted == nil {
		return nil
	}
	request = request.WithContext(client.NewContext(request.Context(), client.FromContext(admitted)))
	request.Body = http.MaxBytesReader(w, request.Body, maxBodyBytes)
	return request
}

// inFullDuplex lets an answer begin before its request has ended. Without it,
// such an answer is now and then cut.
func (r *streamReceiver) inFullDuplex(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.work.Add(1)
		defer r.work.Done()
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
