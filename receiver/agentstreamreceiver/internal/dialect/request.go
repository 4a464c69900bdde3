package dialect

import (
	"net/http"

	"github.com/tidwall/gjson"
)

// Request is what the client sent. For a saved file only the body may be known,
// and for a push nothing is.
type Request struct {
	Method string
	// Path is escaped, and has no query.
	Path   string
	Header http.Header
	// Body is JSON, or empty.
	Body string

	members map[string]gjson.Result
	last    map[string]gjson.Result
}

// Get returns a top-level member of the body. The body is scanned once for all
// dialects. The result shares the body's memory, which may be megabytes: use
// strings.Clone on whatever outlives the request.
func (r *Request) Get(name string) gjson.Result {
	if r.members == nil {
		r.members = map[string]gjson.Result{}
		if body := gjson.Parse(r.Body); body.IsObject() {
			body.ForEach(func(key, value gjson.Result) bool {
				r.members[key.Str] = value
				return len(r.members) < maxMembers
			})
		}
	}
	return r.members[name]
}

const maxMembers = 1000

// Last returns the last element of a top-level array, which is also found once.
func (r *Request) Last(name string) gjson.Result {
	last, known := r.last[name]
	if list := r.Get(name); !known && list.IsArray() {
		list.ForEach(func(_, element gjson.Result) bool {
			last = element
			return true
		})
		if r.last == nil {
			r.last = map[string]gjson.Result{}
		}
		r.last[name] = last
	}
	return last
}
