package agentstreamreceiver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/component"

	"github.com/runstitch/runstitch/internal/event"
)

// proxy finds a request's route.
type proxy struct {
	// routes has the longest prefix first.
	routes []*route
}

// route is a RouteConfig made ready for use.
type route struct {
	*RouteConfig
	receiver *streamReceiver
	reading  *reading
	// prefix has no slash at its end.
	prefix string
	connector
	// ownCORS is set if the listener, and not the agent, answers for CORS.
	ownCORS  bool
	followed followedRuns
}

func newProxy(ctx context.Context, r *streamReceiver, cfg *ProxyConfig) (*proxy, error) {
	p := &proxy{}
	for i := range cfg.Routes {
		rt := &route{RouteConfig: &cfg.Routes[i], receiver: r, prefix: strings.TrimSuffix(cfg.Routes[i].PathPrefix, "/"), ownCORS: cfg.Server.CORS.HasValue()}
		if err := rt.prepare(ctx, r.host); err != nil {
			return nil, fmt.Errorf("route %q: %w", rt.Name, err)
		}
		p.routes = append(p.routes, rt)
	}
	slices.SortFunc(p.routes, func(a, b *route) int { return len(b.prefix) - len(a.prefix) })
	return p, nil
}

func (rt *route) prepare(ctx context.Context, host component.Host) (err error) {
	if rt.reading, err = newReading(event.SourceProxy, rt.Name, &rt.Reading); err != nil {
		return err
	}
	if err := rt.connect(ctx, host, &rt.Upstream); err != nil {
		return fmt.Errorf("upstream::%w", err)
	}
	return nil
}

func (p *proxy) close() {
	for _, rt := range p.routes {
		rt.pool.CloseIdleConnections()
	}
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i := slices.IndexFunc(p.routes, func(rt *route) bool {
		rest, under := strings.CutPrefix(r.URL.Path, rt.prefix)
		return under && (rest == "" || rest[0] == '/')
	})
	switch {
	case r.Method == http.MethodConnect:
		(&refusal{http.StatusMethodNotAllowed, "invalid_request", "this is a reverse proxy, and opens no tunnels"}).write(w)
	case i < 0:
		(&refusal{http.StatusNotFound, "not_found", "no route has a `path_prefix` that matches this path"}).write(w)
	case p.routes[i].confined() && climbs(r.URL.Path):
		badRequest(errors.New(`the path has a ".." segment, which could leave its route`)).write(w)
	default:
		p.routes[i].serve(w, r)
	}
}

// confined reports whether the route stands for only a part of its upstream.
func (rt *route) confined() bool { return rt.prefix != "" || strings.Trim(rt.target.Path, "/") != "" }

func climbs(path string) bool {
	return strings.Contains(path, "..") && slices.Contains(strings.FieldsFunc(path, func(c rune) bool { return c == '/' || c == '\\' || c == ';' }), "..")
}

// forward passes a request to the agent. Respond sees the response first, and
// takes it over by returning errAnswered.
func (rt *route) forward(w http.ResponseWriter, r *http.Request, rewrite func(*http.Request), respond func(*http.Response) error, fail func(error)) {
	w.Header()["Content-Type"] = nil // The server must not guess one.
	(&httputil.ReverseProxy{
		Transport: rt.transport, FlushInterval: -1, BufferPool: buffers, ErrorLog: silentLog,
		Rewrite: func(request *httputil.ProxyRequest) {
			rt.address(request)
			rewrite(request.Out)
		},
		ModifyResponse: func(response *http.Response) error {
			rt.shareAcrossOrigins(r, response.Header)
			return respond(response)
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if !errors.Is(err, errAnswered) {
				fail(err)
			}
		},
	}).ServeHTTP(w, r)
}

var (
	errAnswered = errors.New("the response was taken over")
	// A stream that breaks is the client's news, not the operator's.
	silentLog = log.New(io.Discard, "", 0)
)

// address points a request at the agent, with the client's query and headers
// but for ours.
func (rt *route) address(request *httputil.ProxyRequest) {
	in, out := request.In, request.Out
	out.URL.RawQuery = in.URL.RawQuery
	if rt.StripPrefix {
		out.URL.Path, out.URL.RawPath = strings.TrimPrefix(out.URL.Path, rt.prefix), strings.TrimPrefix(out.URL.RawPath, rt.prefix)
	}
	request.SetURL(rt.target)
	keep := func(names ...string) {
		for _, name := range names {
			if values := in.Header[name]; values != nil {
				out.Header[name] = values
			}
		}
	}
	keep("X-Forwarded-For")
	request.SetXForwarded()
	keep("Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto")
	for name := range out.Header {
		if isOurHeader(name) {
			delete(out.Header, name)
		}
	}
	if ours, others := splitRequestedHeaders(in); len(ours) > 0 {
		if out.Header.Del(headerCORSRequested); len(others) > 0 {
			out.Header.Set(headerCORSRequested, strings.Join(others, ","))
		}
	}
	for name, value := range rt.Upstream.Headers.Iter {
		if out.Header.Set(name, string(value)); strings.EqualFold(name, "Host") {
			out.Host = string(value)
		}
	}
}

const (
	headerCORSRequested = "Access-Control-Request-Headers"
	headerCORSOrigin    = "Access-Control-Allow-Origin"
	headerCORSExposed   = "Access-Control-Expose-Headers"
)

// splitRequestedHeaders sorts the headers that a preflight asks about.
func splitRequestedHeaders(r *http.Request) (ours, others []string) {
	if r.Method != http.MethodOptions {
		return nil, nil
	}
	for name := range strings.SplitSeq(strings.Join(r.Header.Values(headerCORSRequested), ","), ",") {
		if name = strings.TrimSpace(name); isOurHeader(name) {
			ours = append(ours, name)
		} else if name != "" {
			others = append(others, name)
		}
	}
	return ours, others
}

// shareAcrossOrigins lets the origins that the agent allows send our headers,
// which it knows nothing of.
func (rt *route) shareAcrossOrigins(r *http.Request, response http.Header) {
	if rt.ownCORS {
		response.Del(headerCORSOrigin)
		response.Del("Access-Control-Allow-Credentials")
	} else if ours, _ := splitRequestedHeaders(r); len(ours) > 0 && response[headerCORSOrigin] != nil {
		response.Add("Access-Control-Allow-Headers", strings.Join(ours, ","))
	}
}
