package collector

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/otelcol"

	"github.com/runstitch/runstitch/internal/budget"
	"github.com/runstitch/runstitch/internal/listeners"
	"github.com/runstitch/runstitch/internal/quota"
)

const patience = time.Minute

// lines delivers each write.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

// served is a running Collector in front of a scripted agent.
type served struct {
	t        *testing.T
	options  Options
	config   string
	reloads  chan os.Signal
	warnings lines
	// proceed lets one waiting stream make its second call and end.
	proceed chan struct{}
}

func serveAgent(t *testing.T, adjust func(*Options)) *served {
	s := &served{t: t, config: filepath.Join(t.TempDir(), "c.yaml"), reloads: make(chan os.Signal), warnings: make(lines, 100), proceed: make(chan struct{}, 10)}
	agent := httptest.NewServer(http.HandlerFunc(s.actAsAgent))
	t.Cleanup(agent.Close)
	s.options = Options{
		Listen: heldAddress(t), UI: heldAddress(t), Push: heldAddress(t), Dialect: "auto", LogLevel: "error", Data: DataDir(t.TempDir()),
		Routes: []Route{{Name: "default", PathPrefix: "/", Upstream: agent.URL + "/first"}},
	}
	adjust(&s.options)
	s.write(func(yaml string) string { return yaml })
	ctx, stop := context.WithCancel(context.WithoutCancel(t.Context())) // It outlasts the other cleanups.
	ready, done := make(chan struct{}), make(chan error, 1)
	go func() {
		done <- Collector{Configs: []string{s.config}, Reloads: s.reloads, Warnings: s.warnings}.Run(ctx, func(*otelcol.Config) { close(ready) })
	}()
	select {
	case <-ready:
	case err := <-done:
		require.NoError(t, err)
	}
	t.Cleanup(func() {
		stop()
		assert.NoError(t, <-done)
	})
	return s
}

func heldAddress(t *testing.T) string {
	address, release, err := listeners.Hold("127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(release)
	return address
}

func (s *served) actAsAgent(w http.ResponseWriter, r *http.Request) {
	send := func(parts ...string) {
		fmt.Fprint(w, "data: "+strings.Join(parts, "\n\ndata: ")+"\n\n")
		_ = http.NewResponseController(w).Flush()
	}
	call := func(id string) {
		send(`{"type":"tool-input-available","toolCallId":"`+id+`","toolName":"f","input":{}}`, `{"type":"tool-output-available","toolCallId":"`+id+`","output":1}`)
	}
	switch filepath.Base(r.URL.Path) {
	case "socket":
		conn, err := websocket.Accept(w, r, nil)
		for err == nil {
			var message []byte
			if _, message, err = conn.Read(r.Context()); err == nil {
				err = conn.Write(r.Context(), websocket.MessageText, message)
			}
		}
	case "chat":
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		send(`{"type":"start"}`)
		call("a")
		select {
		case <-s.proceed:
			call("b")
			send(`{"type":"finish","finishReason":"stop"}`, "[DONE]")
		case <-r.Context().Done():
		}
	default:
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, r.URL.Path)
	}
}

func (s *served) write(edit func(yaml string) string) {
	yaml, err := s.options.YAML()
	require.NoError(s.t, err)
	// A restart would cut a stream at once.
	yaml = strings.Replace(yaml, "  agent_stream:\n", "  agent_stream:\n    drain_timeout: 1ms\n", 1)
	require.NoError(s.t, os.WriteFile(s.config, []byte(edit(yaml)), 0o600))
}

// reload returns all that was said up to its result.
func (s *served) reload(replacements ...string) (said string) {
	s.write(strings.NewReplacer(replacements...).Replace)
	s.reloads <- os.Interrupt
	for !strings.Contains(said, "reloaded") {
		select {
		case line := <-s.warnings:
			said += line
		case <-time.After(patience):
			require.FailNow(s.t, "no result of the reload", said)
		}
	}
	return said
}

func get(url string) (string, error) {
	response, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// chat returns once the stream's first call is through.
func (s *served) chat(id string) (finish func() gjson.Result) {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, "http://"+s.options.Listen+"/chat",
		strings.NewReader(`{"id":"`+id+`","trigger":"submit-message","messages":[{"id":"u","role":"user","parts":[{"type":"text","text":"hi"}]}]}`))
	require.NoError(s.t, err)
	request.Header.Set("Runstitch-Run-Id", id)
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // finish does.
	require.NoError(s.t, err)
	stream := bufio.NewScanner(response.Body)
	for stream.Scan() && !strings.Contains(stream.Text(), "tool-output") {
		require.NoError(s.t, stream.Err())
	}
	return func() (run gjson.Result) {
		s.proceed <- struct{}{}
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		require.Eventually(s.t, func() bool {
			body, _ := get("http://" + s.options.UI + "/api/v1/runs/" + id)
			run = gjson.Parse(body)
			return run.Get("ended_at").Type == gjson.String && run.Get("state").Str != "interrupted"
		}, patience, 20*time.Millisecond)
		return run
	}
}

// pollUntilTheEnd fails the test if any request to the proxy does.
func (s *served) pollUntilTheEnd() {
	var polling sync.WaitGroup
	var done atomic.Bool
	url := "http://" + s.options.Listen + "/health"
	for _, client := range []*http.Client{{Transport: &http.Transport{}}, {Transport: &http.Transport{DisableKeepAlives: true}}} {
		polling.Go(func() {
			defer client.CloseIdleConnections()
			for ; !done.Load(); time.Sleep(time.Millisecond) {
				response, err := client.Post(url, "text/plain", strings.NewReader("?"))
				if !assert.NoError(s.t, err) {
					return
				}
				_, _ = io.Copy(io.Discard, response.Body)
				assert.NoError(s.t, response.Body.Close())
				assert.Equal(s.t, http.StatusOK, response.StatusCode)
			}
		})
	}
	s.t.Cleanup(func() {
		done.Store(true)
		polling.Wait()
	})
}

func TestAReloadAppliesItsChangesAndHarmsNoConnection(t *testing.T) {
	var exported atomic.Int64
	backend := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { exported.Add(1) }))
	defer backend.Close()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	s := serveAgent(t, func(o *Options) { o.Metrics = free.Addr().String() })
	s.pollUntilTheEnd()
	socket, _, err := websocket.Dial(t.Context(), "ws://"+s.options.Listen+"/socket", nil) //nolint:bodyclose // The connection has it.
	require.NoError(t, err)
	defer func() { _ = socket.CloseNow() }()
	finishFirst := s.chat("first")

	s.options.Routes[0].Upstream = strings.Replace(s.options.Routes[0].Upstream, "first", "second", 1)
	assert.Equal(t, "runstitch: the config was reloaded\n", s.reload())
	path, err := get("http://" + s.options.Listen + "/where")
	require.NoError(t, err)
	assert.Equal(t, "/second/where", path)

	s.options.Export, err = ParseBackend(backend.URL)
	require.NoError(t, err)
	assert.Equal(t, "runstitch: the config was reloaded\n", s.reload())
	assert.JSONEq(t, `["completed",2,[]]`, finishFirst().Get("[state,usage.tool_calls,gaps]").Raw)
	assert.Eventually(t, func() bool { return exported.Load() > 0 }, patience, 10*time.Millisecond)

	s.options.Budget, err = budget.Parse("tool_calls=1")
	require.NoError(t, err)
	assert.Equal(t, "runstitch: the config was reloaded\n", s.reload())
	assert.Equal(t, "budget_exhausted", s.chat("second")().Get("state").Str)

	require.NoError(t, socket.Write(t.Context(), websocket.MessageText, []byte("still there")))
	_, echo, err := socket.Read(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "still there", string(echo))
	metrics, err := get("http://" + s.options.Metrics + "/metrics")
	require.NoError(t, err)
	assert.Regexp(t, `(?m)^otelcol_processor_agent_run_runs\{.*state="completed".* 1$`, metrics)
	assert.Contains(t, metrics, "otelcol_process_uptime")
}

func TestAConfigThatIsBadOrDoesNotStartLeavesTheOldOneInUse(t *testing.T) {
	s := serveAgent(t, func(*Options) {})
	s.pollUntilTheEnd()
	finish := s.chat("run")
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	good := s.options
	for want, reload := range map[string]func() string{
		"procesors":      func() string { return s.reload("\nprocessors:", "\nprocesors:") },
		"push::endpoint": func() string { s.options.Push = taken.Addr().String(); return s.reload() },
		`"otlp"`:         func() string { s.options.OTLPHTTP = taken.Addr().String(); return s.reload() },
		"missing.pem": func() string {
			return s.reload("          upstream:\n", "          upstream:\n            tls: {ca_file: missing.pem}\n")
		},
	} {
		s.options = good
		said := reload()
		assert.Contains(t, said, "the old one stays in use")
		assert.Contains(t, said, want)
	}
	s.options = good
	assert.JSONEq(t, `["completed",[]]`, finish().Get("[state,gaps]").Raw)
}

func TestAStreamAndItsBudgetOutliveTheProcessor(t *testing.T) {
	for limit, want := range map[string]string{"tool_calls=2": "completed", "tool_calls=1": "budget_exhausted"} {
		s := serveAgent(t, func(o *Options) { o.Budget, _ = budget.Parse(limit) })
		finish := s.chat("run")
		assert.Equal(t, "runstitch: the config was reloaded\n", s.reload("  agent_run:\n", "  agent_run:\n    limits: {outbox_mib: 32}\n"))
		assert.JSONEq(t, `["`+want+`",2,["restart"]]`, finish().Get("[state,usage.tool_calls,gaps]").Raw)
	}
}

func TestANewQuotaLeavesNoGapInARunInFlight(t *testing.T) {
	s := serveAgent(t, func(*Options) {})
	s.pollUntilTheEnd()
	finish := s.chat("run")
	monthly, err := quota.ParseFlag("per=all, every=month, runs=1")
	require.NoError(t, err)
	s.options.Quotas = append(s.options.Quotas, monthly)
	assert.Equal(t, "runstitch: the config was reloaded\n", s.reload("  agent_run:\n", "  agent_run:\n    idle_timeout: 5m\n    abandon_after: 200h\n"))
	assert.JSONEq(t, `["completed",2,[]]`, finish().Get("[state,usage.tool_calls,gaps]").Raw)
	quotas, err := get("http://" + s.options.UI + "/api/v1/quotas")
	require.NoError(t, err)
	assert.Contains(t, quotas, `"month"`)
}

func TestANewPipelineClientOrDrainTimeoutCutsNoStream(t *testing.T) {
	s := serveAgent(t, func(*Options) {})
	s.pollUntilTheEnd()
	finish := s.chat("run")
	assert.Equal(t, "runstitch: the config was reloaded\n", s.reload(
		"drain_timeout: 1ms\n", "drain_timeout: 2ms\n    clients: [{name: ours, session_headers: [X-Job]}]\n",
		"\nexporters:\n", "\nexporters:\n  nop:\n",
		"  pipelines:\n", "  pipelines:\n    logs/more: {receivers: [agent_stream], exporters: [nop]}\n",
	))
	assert.JSONEq(t, `["completed",2,[]]`, finish().Get("[state,usage.tool_calls,gaps]").Raw)
}

func TestAChangeThatNeedsARestartSaysSo(t *testing.T) {
	s := serveAgent(t, func(*Options) {})
	s.options.Content = true
	assert.Regexp(t, `(?s)needs a restart.*was reloaded`, s.reload())
	assert.Equal(t, "1", s.chat("run")().Get("tools.0.result").String())
}

func TestTheProxyStartsThoughNoStateCanBeWritten(t *testing.T) {
	s := serveAgent(t, func(o *Options) {
		require.NoError(t, os.Symlink(filepath.Join(t.TempDir(), "gone", "state"), o.Data.state()))
		o.Export, _ = ParseBackend("http://127.0.0.1:1")
		o.Budget, _ = budget.Parse("tool_calls=1")
	})
	assert.Contains(t, <-s.warnings, "is in memory")
	assert.Equal(t, "budget_exhausted", s.chat("run")().Get("state").Str)
}

func TestANotifierWithNoStateIsNotTakenForAQueue(t *testing.T) {
	s := serveAgent(t, func(o *Options) {
		require.NoError(t, os.Symlink(filepath.Join(t.TempDir(), "gone", "state"), o.Data.state()))
		o.Notify = "http://" + o.UI + "/hook"
	})
	assert.Empty(t, s.warnings)
}

func TestASubscriptionUsesTheReloadedAuthenticator(t *testing.T) {
	var token atomic.Value
	feed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token.Store(r.Header.Get("Authorization"))
		w.Header().Set("Content-Type", "text/event-stream")
	}))
	t.Cleanup(feed.Close)
	s := serveAgent(t, func(*Options) {})
	for _, secret := range []string{"first", "second"} {
		said := s.reload(
			"  file_storage:\n", "  bearertokenauth: {token: "+secret+"}\n  file_storage:\n",
			"extensions: [", "extensions: [bearertokenauth, ",
			"    proxy:\n", "    subscribe: [{endpoint: '"+feed.URL+"', auth: {authenticator: bearertokenauth}}]\n    proxy:\n",
		)
		require.Contains(t, said, "the config was reloaded")
		require.Eventually(t, func() bool { return token.Load() == "Bearer "+secret }, patience, 10*time.Millisecond)
	}
}
