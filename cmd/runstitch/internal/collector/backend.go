package collector

import (
	"errors"
	"net/url"
	"strings"

	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/otlpexporter"
	"go.opentelemetry.io/collector/exporter/otlphttpexporter"
)

// Backend is a tracing backend that takes OTLP.
type Backend struct {
	Factory  exporter.Factory
	Endpoint string
	// Insecure is gRPC without TLS.
	Insecure bool
}

// ParseBackend reads an OTLP/HTTP base URL, grpc://HOST:PORT or grpcs://HOST:PORT.
func ParseBackend(text string) (*Backend, error) {
	parsed, err := url.Parse(text)
	if err == nil && parsed.Hostname() != "" {
		switch parsed.Scheme {
		case "http", "https":
			// Backends' manuals give the URL with this path as often as without.
			base := strings.TrimSuffix(strings.TrimSuffix(text, "/"), "/v1/traces")
			return &Backend{Factory: otlphttpexporter.NewFactory(), Endpoint: base}, nil
		case "grpc", "grpcs":
			if parsed.Port() != "" {
				return &Backend{Factory: otlpexporter.NewFactory(), Endpoint: parsed.Host, Insecure: parsed.Scheme == "grpc"}, nil
			}
		}
	}
	return nil, errors.New("must be an OTLP/HTTP base URL such as http://127.0.0.1:4318, or grpc://HOST:PORT (grpcs:// for TLS)")
}

// Type is the exporter's name in a config.
func (b *Backend) Type() string { return b.Factory.Type().String() }
