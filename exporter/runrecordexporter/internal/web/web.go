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
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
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

// Settings is what the pages need besides the records.
type Settings struct {
	// TraceURL, if set, makes the link from a run to its trace. It contains {trace_id}.
	TraceURL string
	// Confined says that each reader sees one tenant, and so nothing that is counted across tenants.
	Confined bool
	Clock    clockwork.Clock
	Logger   *zap.Logger
}

type site struct {
	Settings
	reader record.Reader
	// runs is the reader, or a snapshot of it.
	runs record.Lister
}

// New returns the pages. They show what reader gives for the request's context.
func New(reader record.Reader, settings Settings) http.Handler {
	s := site{Settings: settings, reader: reader, runs: reader}
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", s.serve(s.atOneMoment(site.list)))
	mux.Handle("GET /runs", s.serve(redirectToList))
	mux.Handle("GET /runs/{$}", s.serve(redirectToList))
	mux.Handle("GET /runs/{id...}", s.serve(s.run))
	mux.Handle("GET /conversation", s.serve(s.conversation))
	mux.Handle("GET /search", s.serve(s.search))
	mux.Handle("GET /overview", s.serve(s.atOneMoment(site.overview)))
	mux.Handle("GET /spending", s.serve(s.atOneMoment(site.spending)))
	mux.Handle("GET /compare", s.serve(s.atOneMoment(site.compare)))
	mux.Handle("GET /limits", s.serve(s.atOneMoment(site.limits)))
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	mux.Handle("GET /", s.serve(func(*http.Request, url.Values) (page, error) { return page{}, errNoPage }))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// now is in whole seconds, since periods such as "7d" end up in links and forms as absolute times.
func (s site) now() time.Time { return s.Clock.Now().Truncate(time.Second) }

// How often, in milliseconds, a browser asks for a page again.
const (
	refreshOften  = 1500
	refreshSeldom = 5000
)

// page is what the frame needs to know of any page.
type page struct {
	// Name selects the template, and the current entry of the navigation.
	Name  string
	Title string
	Body  any
	// Status is 200 if it is not set.
	Status int
	// RefreshMS is 0 for a page that does not keep itself up to date.
	RefreshMS int
	// Redirect, if set, is a link from the top of the site that takes the page's place.
	Redirect string

	// Root leads from the page to the top of the site.
	Root string
	// Tenant is the one that the reader chose, which the navigation keeps.
	Tenant string
	// Search is what the search box holds.
	Search string
}

// Navigation lists the main pages.
func (p page) Navigation() []navigationLink {
	scope := query(url.Values{"tenant": {p.Tenant}})
	entry := func(label, name, path string) navigationLink {
		return navigationLink{Name: name, link: link{Label: label, Href: p.Root + path + scope, Current: p.Name == name}}
	}
	return []navigationLink{
		entry("Runs", "list", ""), entry("Overview", "overview", "overview"), entry("Spending", "spending", "spending"),
		entry("Compare", "compare", "compare"), entry("Limits", "limits", "limits"),
	}
}

type navigationLink struct {
	link
	Name string
}

func redirectToList(_ *http.Request, values url.Values) (page, error) {
	return page{Redirect: "./" + query(values)}, nil
}

type builder func(*http.Request, url.Values) (page, error)

// atOneMoment builds a page of several queries from one snapshot, so that its numbers agree.
func (s site) atOneMoment(build func(site, *http.Request, url.Values) (page, error)) builder {
	return func(r *http.Request, values url.Values) (shown page, err error) {
		err = s.reader.Snapshot(r.Context(), func(runs record.Lister) (err error) {
			shown, err = build(site{Settings: s.Settings, runs: runs}, r, values)
			return err
		})
		return shown, err
	}
}

func (s site) serve(build builder) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var shown page
		// URL.Query would drop a damaged filter, and so show more than was asked for.
		values, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			err = fmt.Errorf("%w: %w", record.ErrBadQuery, err)
		} else {
			shown, err = build(r, values)
		}
		if err != nil {
			shown = problemPage(err)
		}
		if shown.Status == http.StatusServiceUnavailable && r.Context().Err() == nil {
			s.Logger.Warn("Could not read the records for a page", zap.Error(err))
		}
		shown.Root, shown.Tenant, shown.Search = rootOf(r), values.Get("tenant"), values.Get("search")
		write(w, shown)
	})
}

func write(w http.ResponseWriter, shown page) {
	if shown.Redirect != "" {
		// http.Redirect would make the link absolute.
		w.Header().Set("Location", shown.Root+strings.TrimPrefix(shown.Redirect, "./"))
		w.WriteHeader(http.StatusFound)
		return
	}
	var html bytes.Buffer
	if err := templates().ExecuteTemplate(&html, shown.Name+".html", shown); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(max(shown.Status, http.StatusOK))
	_, _ = html.WriteTo(w) // It fails only if the reader has left.
}

var errNoPage = errors.New("no such page")

func problemPage(err error) page {
	problem := func(status int, title, text string, refreshMS int) page {
		return page{Name: "problem", Status: status, Title: title, Body: text, RefreshMS: refreshMS}
	}
	switch {
	case errors.Is(err, errNoPage):
		return problem(http.StatusNotFound, "No such page", "Nothing is at this address.", 0)
	case errors.Is(err, record.ErrNotFound):
		return problem(http.StatusNotFound, "No such run", "No run has this id. If it has only just begun, it will appear here by itself.", refreshOften)
	case errors.Is(err, record.ErrBadQuery), errors.Is(err, record.ErrAmbiguous):
		return problem(http.StatusBadRequest, "This address needs a change", err.Error(), 0)
	}
	// The store's own message may name hosts and paths.
	return problem(http.StatusServiceUnavailable, "The records cannot be read now",
		"The store did not answer; the collector's log has the cause. This page will try again by itself.", refreshOften)
}

func rootOf(r *http.Request) string {
	if depth := strings.Count(r.URL.EscapedPath(), "/") - 1; depth > 0 {
		return strings.Repeat("../", depth)
	}
	return "./"
}
