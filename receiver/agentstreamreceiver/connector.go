package agentstreamreceiver

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"go.opentelemetry.io/collector/component"

	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/quickconn"
)

// connector is an UpstreamConfig made ready for use.
type connector struct {
	target    *url.URL
	pool      *http.Transport
	transport http.RoundTripper
}

func (c *connector) connect(ctx context.Context, host component.Host, cfg *UpstreamConfig) (err error) {
	if c.target, err = cfg.url(); err != nil {
		return err
	}
	c.pool = http.DefaultTransport.(*http.Transport).Clone()
	c.pool.Proxy, c.pool.DisableCompression, c.pool.DialContext = nil, true, quickconn.WrapDial(c.pool.DialContext)
	c.pool.MaxIdleConns, c.pool.MaxIdleConnsPerHost = 0, 1024
	// Every open stream holds these. Large reads and writes go past them.
	c.pool.ReadBufferSize, c.pool.WriteBufferSize = 1024, 1024
	// A POST on a connection that the agent is just closing cannot be sent
	// again. Application servers close theirs after two seconds or more.
	if c.pool.IdleConnTimeout = 50 * time.Second; c.target.Scheme == "http" {
		c.pool.IdleConnTimeout = 1500 * time.Millisecond
	}
	if c.pool.TLSClientConfig, err = cfg.TLS.LoadTLSConfig(ctx); err != nil {
		return fmt.Errorf("tls: %w", err)
	}
	c.transport = c.pool
	if auth := cfg.Auth.Get(); auth != nil {
		authenticator, err := auth.GetHTTPClientAuthenticator(ctx, host.GetExtensions())
		if err == nil {
			c.transport, err = authenticator.RoundTripper(c.pool)
		}
		if err != nil {
			return fmt.Errorf("auth: %w", err)
		}
	}
	return nil
}
