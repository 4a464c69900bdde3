package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Client gives up on a request that hangs.
var Client = &http.Client{Timeout: Patience}

// Answer is a whole response.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// RunID is the run that the answer names.
func (a Answer) RunID() string {
	return a.Header.Get("Runstitch-Run-Id")
}

// Open posts body and returns when the response's headers are in. Headers are
// names and values in turn.
func Open(url, body string, headers ...string) (*http.Response, error) {
	request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return Client.Do(request)
}

// TryPost is Open, and reads the response. If that breaks off, the Answer has
// what came before.
func TryPost(url, body string, headers ...string) (Answer, error) {
	response, err := Open(url, body, headers...)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Answer{Status: response.StatusCode, Header: response.Header, Body: string(text)}, err
}

// Post is TryPost for an exchange that must not break.
func Post(t *testing.T, url, body string, headers ...string) Answer {
	t.Helper()
	answer, err := TryPost(url, body, headers...)
	require.NoError(t, err)
	return answer
}

// GetJSON decodes a 200 response into value.
func GetJSON(url string, value any) error {
	response, err := Client.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return fmt.Errorf("GET %s: %s: %s", url, response.Status, text)
	}
	return json.NewDecoder(response.Body).Decode(value)
}

// Stream is the agent's side of one SSE response. Headers can be set until the first Send.
type Stream struct {
	http.ResponseWriter
	Request *http.Request
}

// Send writes and flushes each piece as it is.
func (s Stream) Send(pieces ...string) {
	for _, piece := range pieces {
		// A client that has left shows in the request's context.
		_, _ = io.WriteString(s, piece)
		_ = http.NewResponseController(s.ResponseWriter).Flush()
	}
}

// Data sends each payload as a data frame.
func (s Stream) Data(payloads ...string) {
	for _, payload := range payloads {
		s.Send("data: " + payload + "\n\n")
	}
}

// Replay sends a saved stream frame by frame, with a pause after each.
func (s Stream) Replay(saved string, pause time.Duration) {
	for frame := range strings.SplitAfterSeq(saved, "\n\n") {
		s.Send(frame)
		time.Sleep(pause)
	}
}

// Upstream starts an agent that answers every request by script, and returns its URL.
func Upstream(t *testing.T, script func(Stream)) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The server notices a disconnect only once the body has been read.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		w.Header().Set("Content-Type", "text/event-stream")
		script(Stream{w, r})
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}
