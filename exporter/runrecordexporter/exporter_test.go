package runrecordexporter

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/runstitch/runstitch/exporter/runrecordexporter/internal/metadata"
	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/record/recordtest"
	"github.com/runstitch/runstitch/internal/recordstore"
	"github.com/runstitch/runstitch/internal/recordstore/live"
	"github.com/runstitch/runstitch/internal/recordstore/storetest"
)

type statusHost struct {
	component.Host
	statuses chan componentstatus.Status
}

func (h statusHost) Report(e *componentstatus.Event) { h.statuses <- e.Status() }

type fixture struct {
	config *Config
	clock  *clockwork.FakeClock
	host   statusHost
	traces exporter.Traces
	logs   exporter.Logs
	logged *observer.ObservedLogs
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{
		config: defaultConfig().(*Config), clock: clockwork.NewFakeClockAt(recordtest.Epoch),
		host: statusHost{componenttest.NewNopHost(), make(chan componentstatus.Status, 10)},
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	f.config.HTTP.Get().Server.NetAddr.Endpoint = listener.Addr().String()
	f.config.Store.SQLite.Path = filepath.Join(t.TempDir(), DatabaseFile)
	return f
}

func (f *fixture) start(t *testing.T) (err error) {
	t.Helper()
	factory, settings := newFactory(f.clock), exportertest.NewNopSettings(metadata.Type)
	core, logged := observer.New(zap.InfoLevel)
	settings.Logger, f.logged = zap.New(core), logged
	f.traces, err = factory.CreateTraces(t.Context(), settings, f.config)
	require.NoError(t, err)
	f.logs, err = factory.CreateLogs(t.Context(), settings, f.config)
	require.NoError(t, err)
	t.Cleanup(func() { f.stop(t) })
	return errors.Join(f.logs.Start(t.Context(), f.host), f.traces.Start(t.Context(), f.host))
}

func (f *fixture) stop(t *testing.T) {
	t.Helper()
	if f.traces != nil {
		ctx := context.WithoutCancel(t.Context())
		require.NoError(t, errors.Join(f.logs.Shutdown(ctx), f.traces.Shutdown(ctx)))
		f.traces = nil
	}
}

func (f *fixture) request(t *testing.T, method, path string, change func(*http.Request)) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+f.config.HTTP.Get().Server.NetAddr.Endpoint+path, http.NoBody)
	require.NoError(t, err)
	request.Close = true
	if change != nil {
		change(request)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(data)
}

func (f *fixture) send(ctx context.Context) error {
	return f.traces.ConsumeTraces(ctx, recordtest.Traces(recordtest.Eventful("", "r", recordtest.Epoch).Spans...))
}

func TestARecordIsServedAtOnceAndAfterARestart(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.start(t))
	require.NoError(t, f.logs.ConsumeLogs(t.Context(), recordtest.NewRun("", "r", recordtest.Epoch).Logs(event.Event{Type: event.TypeRunStarted})))
	_, body := f.request(t, http.MethodGet, "/api/v1/runs/r", nil)
	assert.Contains(t, body, `"state":"running"`)

	require.NoError(t, f.logs.Shutdown(t.Context()), "the traces pipeline may still be flushing")
	require.NoError(t, f.send(t.Context()))
	_, before := f.request(t, http.MethodGet, "/api/v1/runs/r", nil)
	assert.Contains(t, before, `"reason":"finished"`)

	reader, err := live.OpenReader(t.Context(), recordstore.Location{Path: f.config.Store.SQLite.Path})
	require.NoError(t, err)
	read, err := reader.Get(t.Context(), record.Key{ID: "r"})
	require.NoError(t, errors.Join(err, reader.Close()))
	assert.Len(t, read.Tools, 2)

	f.stop(t)
	require.NoError(t, f.start(t))
	_, after := f.request(t, http.MethodGet, "/api/v1/runs/r", nil)
	assert.Equal(t, before, after)
}

func TestTheListenerIsGuarded(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.start(t))
	require.NoError(t, f.send(t.Context()))
	for _, path := range []string{"/", "/api/v1/runs"} {
		status, _ := f.request(t, http.MethodGet, path, func(r *http.Request) { r.Host = "other.example" })
		assert.Equal(t, http.StatusForbidden, status)
	}
	status, _ := f.request(t, http.MethodDelete, "/api/v1/runs/r", func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") })
	assert.Equal(t, http.StatusForbidden, status)
	status, _ = f.request(t, http.MethodPost, "/api/v1/runs/r/stop", func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") })
	assert.Equal(t, http.StatusForbidden, status)
	status, _ = f.request(t, http.MethodDelete, "/api/v1/runs/r", nil)
	assert.Equal(t, http.StatusOK, status)
}

// expiries is a control.Expirer that passes on what it hears.
type expiries chan control.RunKey

func (expiries) StopRun(control.Verdict) control.StopResult { return control.StopNotFound }
func (expiries) ForgetRun(control.RunKey)                   {}
func (e expiries) ExpireRun(run control.RunKey)             { e <- run }

func TestRetentionRunsByItself(t *testing.T) {
	expired := make(expiries, 1)
	defer control.AddHolder(expired)()
	f := newFixture(t)
	f.config.Retention = time.Hour
	require.NoError(t, f.start(t))
	require.NoError(t, f.send(t.Context()))
	f.clock.Advance(2 * time.Hour)
	require.Eventually(t, func() bool {
		status, _ := f.request(t, http.MethodGet, "/api/v1/runs/r", nil)
		return status == http.StatusNotFound
	}, time.Minute, 10*time.Millisecond)
	assert.Equal(t, "r", (<-expired).ID, "saved state is told")
}

func TestAWriteIsRetriedUntilTheDatabaseTakesIt(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.start(t))
	behind := (&storetest.Database{Path: f.config.Store.SQLite.Path}).SQL(t)
	_, err := behind.ExecContext(t.Context(), `ALTER TABLE runstitch_chunks RENAME TO away`)
	require.NoError(t, err)

	result := make(chan error, 1)
	go func() { result <- f.send(t.Context()) }()
	assert.Equal(t, componentstatus.StatusRecoverableError, <-f.host.statuses)
	assert.Empty(t, result)
	_, err = behind.ExecContext(t.Context(), `PRAGMA busy_timeout = 60000; ALTER TABLE away RENAME TO runstitch_chunks`)
	require.NoError(t, err)
	require.NoError(t, <-result)
	assert.Equal(t, componentstatus.StatusOK, <-f.host.statuses)
}

func TestAPostgresThatIsAwayDoesNotStopTheStart(t *testing.T) {
	f := newFixture(t)
	f.config.Store = StoreConfig{Postgres: PostgresConfig{DSN: configopaque.String("host=" + filepath.ToSlash(t.TempDir()))}}
	f.config.Retry.Enabled = false
	require.NoError(t, f.start(t))
	assert.Equal(t, componentstatus.StatusRecoverableError, <-f.host.statuses)
	err := f.send(t.Context())
	require.Error(t, err)
	assert.False(t, consumererror.IsPermanent(err))
}

func TestABatchWithoutRunsSaysNothingOfTheDatabase(t *testing.T) {
	f := newFixture(t)
	f.config.Store = StoreConfig{Postgres: PostgresConfig{DSN: configopaque.String("host=" + filepath.ToSlash(t.TempDir()))}}
	require.NoError(t, f.start(t))
	assert.Equal(t, componentstatus.StatusRecoverableError, <-f.host.statuses)
	require.NoError(t, f.traces.ConsumeTraces(t.Context(), recordtest.Traces(ptrace.NewSpan())))
	assert.Empty(t, f.host.statuses)
	assert.Zero(t, f.logged.FilterMessageSnippet("stored again").Len())
}

func TestADamagedDatabaseIsNamedAndDoesNotStopTheStart(t *testing.T) {
	f := newFixture(t)
	path := f.config.Store.SQLite.Path
	require.NoError(t, os.WriteFile(path, []byte("these are my notes, and no database"), 0o600))
	require.NoError(t, f.start(t))
	assert.Equal(t, componentstatus.StatusRecoverableError, <-f.host.statuses)
	assert.Contains(t, f.logged.FilterMessageSnippet("Cannot store records").All()[0].ContextMap()["error"], path+": it is damaged")
	status, _ := f.request(t, http.MethodGet, "/api/v1/runs", nil)
	assert.Equal(t, http.StatusServiceUnavailable, status)

	require.NoError(t, os.Rename(path, path+".away"))
	require.NoError(t, f.send(t.Context()), "moving it away is enough")
	assert.Equal(t, componentstatus.StatusOK, <-f.host.statuses)
	status, _ = f.request(t, http.MethodGet, "/api/v1/runs/r", nil)
	assert.Equal(t, http.StatusOK, status)
}

func TestTheDefaultDatabaseIsInTheUsersDataFolder(t *testing.T) {
	f, home := newFixture(t), t.TempDir()
	t.Setenv("XDG_DATA_HOME", home)
	f.config.Store = StoreConfig{}
	_, err := live.OpenReader(t.Context(), recordstore.Location{Path: filepath.Join(home, "runstitch", DatabaseFile)})
	require.ErrorIs(t, err, os.ErrNotExist)
	require.NoError(t, f.start(t))
	assert.FileExists(t, filepath.Join(home, "runstitch", DatabaseFile))
}
