package collector

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configtelemetry"
	"go.opentelemetry.io/collector/exporter/otlpexporter"
	"go.opentelemetry.io/collector/exporter/otlphttpexporter"
	"go.opentelemetry.io/collector/otelcol"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/service/telemetry/otelconftelemetry"

	"github.com/runstitch/runstitch/exporter/runnotifyexporter"
	"github.com/runstitch/runstitch/exporter/runrecordexporter"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver"
)

// WriteBanner says where a running Collector listens and where its runs go.
func WriteBanner(w io.Writer, version string, cfg *otelcol.Config) {
	var banner strings.Builder
	say := func(label, value string) { fmt.Fprintf(&banner, "  %-8s %s\n", label, value) }
	receivers, exporters := usedComponents(cfg)
	for _, used := range []map[string]component.Config{receivers, exporters} {
		for _, id := range slices.Sorted(maps.Keys(used)) {
			describe(used[id], say)
		}
	}
	describe(cfg.Service.Telemetry, say)
	fmt.Fprintf(w, "Runstitch %s is ready. Ctrl-C stops it.\n%s", version, banner.String())
}

func describe(config component.Config, say func(label, value string)) {
	switch c := config.(type) {
	case *agentstreamreceiver.Config:
		if proxy := c.Proxy.Get(); proxy != nil {
			for i := range proxy.Routes {
				route := &proxy.Routes[i]
				say("Proxy", baseURL(&proxy.Server)+strings.TrimSuffix(route.PathPrefix, "/")+" -> "+origin(route.Upstream.Endpoint))
			}
		}
		if push := c.Push.Get(); push != nil {
			say("Push", baseURL(&push.Server)+"/v1/streams")
		}
	case *otlpreceiver.Config:
		if grpc := c.Protocols.GRPC.Get(); grpc != nil {
			say("OTLP", "grpc://"+grpc.NetAddr.Endpoint)
		}
		if http := c.Protocols.HTTP.Get(); http != nil {
			say("OTLP", baseURL(&http.ServerConfig))
		}
	case *runrecordexporter.Config:
		if http := c.HTTP.Get(); http != nil {
			say("Page", baseURL(&http.Server)+"/")
		}
		if path := c.Store.SQLite.Path; path != "" {
			say("Records", path)
		}
	case *runnotifyexporter.Config:
		say("Notify", "a webhook") // Even its host may be the secret.
	case *otlphttpexporter.Config:
		say("Traces", origin(c.ClientConfig.Endpoint))
	case *otlpexporter.Config:
		say("Traces", grpcURL(c))
	case *otelconftelemetry.Config:
		for _, reader := range c.Metrics.Readers {
			if c.Metrics.Level == configtelemetry.LevelNone || reader.Pull == nil {
				continue
			}
			if server := reader.Pull.Exporter.Prometheus; server != nil && server.Host != nil && server.Port != nil {
				say("Metrics", "http://"+net.JoinHostPort(*server.Host, strconv.Itoa(*server.Port))+"/metrics")
			}
		}
	}
}

func baseURL(server *confighttp.ServerConfig) string {
	if server.TLS.HasValue() {
		return "https://" + server.NetAddr.Endpoint
	}
	return "http://" + server.NetAddr.Endpoint
}

func grpcURL(exporter *otlpexporter.Config) string {
	switch client := &exporter.ClientConfig; {
	case strings.Contains(client.Endpoint, "://"):
		return client.Endpoint
	case client.TLS.Insecure:
		return "grpc://" + client.Endpoint
	default:
		return "grpcs://" + client.Endpoint
	}
}

// origin leaves out the parts of a URL that can hold a secret. It marks a path,
// since that is put before each request's own.
func origin(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	shown := (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host}).String()
	if strings.Trim(parsed.Path, "/") != "" {
		shown += "/…"
	}
	return shown
}
