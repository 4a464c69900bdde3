// Package web serves the pages on which people read records. They are rendered
// on the server, and every link in them is relative, so that they work behind a
// path prefix.
package web

import (
	"bytes"
	"embed"
	"errors"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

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
	now      func() time.Time
}

// New returns the pages. They show what reader gives for the request's context.
// If traceURL is set, its {trace_id} makes the link from a run to its trace.
func New(reader record.Reader, traceURL string) http.Handler {
	return site{reader: reader, traceURL: traceURL, now: time.Now}.handler()
}

func (s site) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", pageFunc(s.list))
	mux.Handle("GET /runs/{id...}", pageFunc(s.run))
	mux.Handle("GET /overview", pageFunc(s.overview))
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	mux.Handle("GET /", pageFunc(func(*http.Request) (page, error) { return page{}, errNoPage }))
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

type pageFunc func(*http.Request) (page, error)

func (f pageFunc) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	shown, err := f(r)
	status := http.StatusOK
	if err != nil {
		shown, status = problemPage(err)
	}
	shown.Root, shown.Scope = rootOf(r), query(url.Values{"tenant": {r.URL.Query().Get("tenant")}})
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
	shown.Title, shown.Body, shown.Live = "The records cannot be read now", "The store did not answer. This page will try again by itself.", true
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
