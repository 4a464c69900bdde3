package source

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configauth"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/config/configtls"
)

// UpstreamSettings say where an agent is.
type UpstreamSettings struct {
	// URL has the scheme http or https.
	URL *url.URL
	TLS configtls.ClientConfig
	// Auth may be nil.
	Auth                 *configauth.Config
	Headers              configopaque.MapList
	ProxyFromEnvironment bool
}

// Upstream is the way to an agent. It has a transport of its own, because
// confighttp's client asks for gzip, unpacks it, and times a stream out.
type Upstream struct {
	URL *url.URL
	// Header is added to each request by the caller. It may hold Host.
	Header    http.Header
	Transport http.RoundTripper
	pool      *http.Transport
	// authenticated is the Transport if there is an authenticator, and else nil.
	authenticated *authenticatedTransport
}

// NewUpstream opens no connection yet. Its error begins with the key at fault.
func (env *Env) NewUpstream(ctx context.Context, set UpstreamSettings) (*Upstream, error) {
	tlsConfig, err := set.TLS.LoadTLSConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("tls: %w", err)
	}
	pool := http.DefaultTransport.(*http.Transport).Clone()
	pool.TLSClientConfig, pool.DisableCompression = tlsConfig, true
	if !set.ProxyFromEnvironment {
		pool.Proxy = nil
	}
	pool.MaxIdleConns, pool.MaxIdleConnsPerHost = 0, 1024
	// Every open stream holds these, and large reads and writes go past them. The
	// default of 4 KiB each takes 10% more memory per idle stream.
	pool.ReadBufferSize, pool.WriteBufferSize = 1024, 1024
	// A POST on a connection that the agent is just closing cannot be sent
	// again. Application servers close theirs after two seconds or more.
	pool.IdleConnTimeout = 50 * time.Second
	if set.URL.Scheme == "http" {
		pool.IdleConnTimeout = 1500 * time.Millisecond
	}

	u := &Upstream{URL: set.URL, Header: http.Header{}, Transport: pool, pool: pool}
	for name, value := range set.Headers.Iter {
		u.Header.Set(name, string(value))
	}
	if set.Auth != nil {
		u.authenticated = &authenticatedTransport{config: *set.Auth}
		u.Transport = u.authenticated
	}
	if err := u.UseAuthenticator(ctx, env.Host); err != nil {
		return nil, err
	}
	return u, nil
}

// authenticatedTransport sends each request through the newest authenticator.
type authenticatedTransport struct {
	config  configauth.Config
	current atomic.Pointer[http.RoundTripper]
}

func (t *authenticatedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	return (*t.current.Load()).RoundTrip(request)
}

// UseAuthenticator takes the upstream's authenticator, if it has one, from the host's
// extensions. A reload replaces those, and the old one then renews its token no more.
func (u *Upstream) UseAuthenticator(ctx context.Context, host component.Host) error {
	if u.authenticated == nil {
		return nil
	}
	authenticator, err := u.authenticated.config.GetHTTPClientAuthenticator(ctx, host.GetExtensions())
	if err != nil {
		return fmt.Errorf("auth: %w", err)
	}
	transport, err := authenticator.RoundTripper(u.pool)
	if err != nil {
		return fmt.Errorf("auth: %w", err)
	}
	u.authenticated.current.Store(&transport)
	return nil
}

// CloseIdleConnections closes the pooled connections.
func (u *Upstream) CloseIdleConnections() { u.pool.CloseIdleConnections() }
