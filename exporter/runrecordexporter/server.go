package runrecordexporter

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/exporter/runrecordexporter/internal/api"
	"github.com/runstitch/runstitch/exporter/runrecordexporter/internal/web"
	"github.com/runstitch/runstitch/internal/access"
	"github.com/runstitch/runstitch/internal/listeners"
)

// serve starts the listener for the API and the pages, if there is to be one.
func (e *recordExporter) serve(ctx context.Context) (err error) {
	if !e.config.HTTP.HasValue() {
		return nil
	}
	config := new(e.config.HTTP.Get().Server) // A copy, since ToServer fills in defaults.
	records, withTenant := api.Confine(e.view, e.config.Tenant)
	mux := http.NewServeMux()
	mux.Handle(api.Prefix, api.New(records, e.clock, e.telemetry.Logger))
	mux.Handle("/", web.New(records, web.Settings{TraceURL: e.config.TraceURL, Confined: e.config.Tenant.Enabled(), Clock: e.clock, Logger: e.telemetry.Logger}))

	if e.server, err = config.ToServer(ctx, e.host.GetExtensions(), e.telemetry, access.Guard(config, withTenant(mux))); err != nil {
		return fmt.Errorf("setting up `http`: %w", err)
	}
	listener, err := listeners.Listen(ctx, config)
	if err != nil {
		return fmt.Errorf("listening on `http::endpoint`: %w", err)
	}
	e.telemetry.Logger.Info("Serving records", zap.Stringer("endpoint", listener.Addr()))
	e.background.Go(func() {
		if err := e.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			componentstatus.ReportStatus(e.host, componentstatus.NewPermanentErrorEvent(err))
		}
	})
	return nil
}
