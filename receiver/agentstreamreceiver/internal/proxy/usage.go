package proxy

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/stream"
)

const hintUsageRefused = "The model API refuses the option that asks for usage. Unless it reports usage by itself, " +
	"limits on tokens and cost cannot act on its streams"

// usageRequest is how an exchange asks a model API for the usage that its client
// did not ask for, and that a limit on tokens or cost needs.
type usageRequest struct {
	option *dialect.UsageOption
	edit   dialect.Edit
	// model is whose refusal of the option is remembered.
	model string
}

// usagePatience is how long usage is awaited after the client has left. Many a client
// hangs up at the finish reason, and would otherwise never spend any tokens.
const usagePatience = 2 * time.Second

// prepareToAwaitUsage is called before the run starts, from when on others may disconnect.
func (x *exchange) prepareToAwaitUsage() {
	if x.route.FollowTimeout == 0 && x.run.reportsUsageLast() && x.run.needsUsage() {
		x.disconnect() // This is the context that ends with the client. Nothing has used it.
		x.outliveClient()
	}
}

// planUsageRequest is called while the request's text is loaded, once the run has started.
func (x *exchange) planUsageRequest() {
	d := x.run.dialect
	if d == nil || d.UsageOption == nil || !x.run.needsUsage() || x.text.Body == "" {
		return
	}
	usage := &usageRequest{option: d.UsageOption, model: x.run.opening.Labels.Model}
	needed := false
	_ = stream.Contain(func() error { usage.edit, needed = usage.option.Ask(&x.text.Request); return nil }) // A panic is a no.
	// Only an edit before the first string has the same place in an abridged text.
	if !needed || x.text.abridged && usage.edit.End > strings.IndexByte(x.text.Body, '"') {
		return
	}
	if x.route.usageRefusals.has(usage.model, x.env.Clock.Now()) {
		x.reportUnenforced(causeUsageRefused)
		return
	}
	if strings.HasPrefix(x.body.plain.head(), byteOrderMark) {
		usage.edit.Start += len(byteOrderMark)
		usage.edit.End += len(byteOrderMark)
	}
	x.usage = usage
}

// RoundTrip sends the request to the agent. If the agent takes our option for a
// mistake, the client's own request follows.
func (x *exchange) RoundTrip(out *http.Request) (*http.Response, error) {
	transport := x.route.upstream.Transport
	if x.usage == nil {
		return transport.RoundTrip(out)
	}
	response, err := transport.RoundTrip(x.withUsageOption(out))
	if err != nil || !rejectsRequest(response.StatusCode) {
		x.body.skipReplay()
		return response, err
	}
	_ = response.Body.Close() // The answer to the client's own request is the one that counts.
	model := x.usage.model
	x.usage = nil
	response, err = transport.RoundTrip(out)
	if err == nil && response.StatusCode/100 == 2 {
		x.route.usageRefusals.add(model, x.env.Clock.Now())
		x.env.Reporter.Hint(x.route.name(), hintUsageRefused)
		x.reportUnenforced(causeUsageRefused)
	}
	return response, err
}

func rejectsRequest(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusUnprocessableEntity
}

// withUsageOption returns out with the edited body, which is not compressed.
func (x *exchange) withUsageOption(out *http.Request) *http.Request {
	edit, plain := x.usage.edit, x.body.plain
	original := plain.reader()
	edited := *out
	edited.Header, edited.TransferEncoding = out.Header.Clone(), nil
	edited.Header.Del("Content-Encoding")
	edited.ContentLength = plain.size() + int64(len(edit.Text)-(edit.End-edit.Start))
	edited.Body = io.NopCloser(io.MultiReader(
		io.LimitReader(original, int64(edit.Start)), strings.NewReader(edit.Text), skipper{original, int64(edit.End - edit.Start)}, original,
	))
	return &edited
}

// skipper is an empty reader that drops bytes of another when its turn comes.
type skipper struct {
	from  io.Reader
	bytes int64
}

func (s skipper) Read([]byte) (int, error) {
	if _, err := io.CopyN(io.Discard, s.from, s.bytes); err != nil {
		return 0, err
	}
	return 0, io.EOF
}

// hides reports whether a frame came only because we asked for usage. It is false on nil.
func (u *usageRequest) hides(f *frame.Frame) (extra bool) {
	if u != nil {
		_ = stream.Contain(func() error { extra = u.option.IsExtraFrame(f); return nil }) // A panic is a no.
	}
	return extra
}

const (
	// usageRefusalLife is how long a model is not asked again.
	usageRefusalLife = 10 * time.Minute
	maxUsageRefusals = 1024
)

// usageRefusals remembers the models of a route that refuse the option, so that
// their requests are not all sent twice. It is safe for concurrent use.
type usageRefusals struct {
	mu    sync.Mutex
	since map[string]time.Time
}

func (r *usageRefusals) add(model string, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.since == nil || len(r.since) >= maxUsageRefusals {
		r.since = map[string]time.Time{}
	}
	r.since[model] = now
}

func (r *usageRefusals) has(model string, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	since, refused := r.since[model]
	return refused && now.Sub(since) < usageRefusalLife
}
