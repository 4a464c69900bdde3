// Package web serves the pages on which people read records. They are rendered
// on the server, and every link in them is relative, so that they work behind a
// path prefix.
package web

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/record"
)

//go:embed static templates
var files embed.FS

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Parsing waits for the first request, since most commands serve no page.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(templateFuncs).ParseFS(files, "templates/*.html"))
})

type site struct {
	reader   record.Reader
	traceURL string
	logger   *zap.Logger
	now      func() time.Time
}

// New returns the pages. They show what reader gives for the request's context.
// If traceURL is set, its {trace_id} makes the link from a run to its trace.
func New(reader record.Reader, traceURL string, logger *zap.Logger) http.Handler {
	return site{reader: reader, traceURL: traceURL, logger: logger, now: time.Now}.handler()
}

func (s site) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", s.show(s.list))
	mux.HandleFunc("GET /runs", redirectToList)
	mux.HandleFunc("GET /runs/{$}", redirectToList)
	mux.Handle("GET /runs/{id...}", s.show(s.run))
	mux.Handle("GET /overview", s.show(s.overview))
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	mux.Handle("GET /", s.show(func(*http.Request, url.Values) (page, error) { return page{}, errNoPage }))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// page is what the frame needs to know of any page.
type page struct {
	Template string
	Title    string
	// Live asks the browser to keep the page up to date.
	Live bool
	Body any
	// Root leads from the page to the top of the site.
	Root string
	// Scope is the query that keeps a reader within the tenant they chose.
	Scope string
}

// redirectToList does without http.Redirect, which would make the link absolute.
func redirectToList(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Location", rootOf(r)+strings.TrimSuffix("?"+r.URL.RawQuery, "?"))
	w.WriteHeader(http.StatusFound)
}

func (s site) show(build func(*http.Request, url.Values) (page, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		shown, status := page{}, http.StatusOK
		// URL.Query would drop a damaged filter, and so show more than was asked for.
		values, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			err = fmt.Errorf("%w: %w", record.ErrBadQuery, err)
		} else {
			shown, err = build(r, values)
		}
		if err != nil {
			shown, status = problemPage(err)
		}
		if status == http.StatusServiceUnavailable && r.Context().Err() == nil {
			s.logger.Warn("Could not read the records for a page", zap.Error(err))
		}
		shown.Root, shown.Scope = rootOf(r), query(url.Values{"tenant": {values.Get("tenant")}})
		render(w, shown, status)
	})
}

func render(w http.ResponseWriter, shown page, status int) {
	var html bytes.Buffer
	if err := templates().ExecuteTemplate(&html, shown.Template, shown); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // A reader who has left needs no answer.
}

var errNoPage = errors.New("no such page")

func problemPage(err error) (shown page, status int) {
	shown = page{Template: "problem.html"}
	switch {
	case errors.Is(err, errNoPage):
		shown.Title, shown.Body = "No such page", "Nothing is at this address."
		return shown, http.StatusNotFound
	case errors.Is(err, record.ErrNotFound):
		shown.Title, shown.Body, shown.Live = "No such run", "No run has this id. If it has only just begun, it will appear here by itself.", true
		return shown, http.StatusNotFound
	case errors.Is(err, record.ErrBadQuery), errors.Is(err, record.ErrAmbiguous):
		shown.Title, shown.Body = "This address needs a change", err.Error()
		return shown, http.StatusBadRequest
	}
	// The store's own message may name hosts and paths.
	shown.Title, shown.Body, shown.Live = "The records cannot be read now", "The store did not answer; the collector's log has the cause. This page will try again by itself.", true
	return shown, http.StatusServiceUnavailable
}

func rootOf(r *http.Request) string {
	if depth := strings.Count(r.URL.EscapedPath(), "/") - 1; depth > 0 {
		return strings.Repeat("../", depth)
	}
	return "./"
}

// query writes values, changed by pairs of name and value, as the end of a link.
// An empty value is left out.
func query(values url.Values, changes ...string) string {
	changed := url.Values{}
	maps.Copy(changed, values)
	for i := 0; i+1 < len(changes); i += 2 {
		changed.Set(changes[i], changes[i+1])
	}
	maps.DeleteFunc(changed, func(_ string, list []string) bool { return strings.Join(list, "") == "" })
	if len(changed) == 0 {
		return ""
	}
	return "?" + changed.Encode()
}

// runPath leads to a run from the top of the site or of the API.
func runPath(run *record.Row) string { return "runs/" + url.PathEscape(run.ID) }

func tenantQuery(run *record.Row, changes ...string) string {
	return query(url.Values{"tenant": {string(run.Tenant)}}, changes...)
}
