package runnotifyexporter

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/runstitch/runstitch/internal/content"
)

// webhook posts messages. No error or span of its own holds the URL.
type webhook struct {
	config    *Config
	telemetry component.TelemetrySettings
	client    *http.Client
	// closing ends the posts that a shutdown has waited long enough for.
	closing context.Context
}

func (w *webhook) start(ctx context.Context, host component.Host) (err error) {
	telemetry := w.telemetry
	telemetry.TracerProvider = noop.NewTracerProvider() // A client span would record the URL.
	w.client, err = w.config.Client.ToClient(ctx, host.GetExtensions(), telemetry)
	if err != nil {
		return fmt.Errorf("client: %w", err)
	}
	// Following a redirect would turn the POST into a GET, and lose the message unnoticed.
	w.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return nil
}

func (w *webhook) shutdown(context.Context) error {
	if w.client != nil {
		w.client.CloseIdleConnections()
	}
	return nil
}

// post sends the one message that the notifier put into logs.
func (w *webhook) post(ctx context.Context, logs plog.Logs) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.closing, cancel)()

	body := logs.ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().At(0).Body().Str()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, string(w.config.URL), strings.NewReader(body))
	if err != nil {
		return consumererror.NewPermanent(content.WithoutURL(err))
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := w.client.Do(request)
	if err != nil {
		return fmt.Errorf("the webhook could not be reached: %w", content.WithoutURL(err))
	}
	defer response.Body.Close()
	// Reading a short answer to its end lets the connection be used again. It is
	// not logged, since an error page may quote the URL.
	_, _ = io.CopyN(io.Discard, response.Body, 4096)
	return errorOf(response)
}

func errorOf(response *http.Response) error {
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	err := fmt.Errorf("the webhook answered %d %s", status, http.StatusText(status))
	if status != http.StatusTooManyRequests && status != http.StatusRequestTimeout && status < 500 {
		return consumererror.NewPermanent(err)
	}
	if seconds, parseErr := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16); parseErr == nil {
		return exporterhelper.NewThrottleRetry(err, time.Duration(seconds)*time.Second)
	}
	return err
}
