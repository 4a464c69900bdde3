package e2e

import (
	"bytes"
	"database/sql"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/runstitch/runstitch/e2e/harness"
)

// sendBothWays sends a few runs through the proxy and by push, and returns their ids.
func sendBothWays(t *testing.T, server *harness.Server, name string) []string {
	t.Helper()
	var ids []string
	for i := range 5 {
		ids = append(ids, proxyWholeRun(t, server.Proxy), pushWholeRun(t, server.Push, fmt.Sprint(name, i)))
	}
	return ids
}

// requireWholeTraces waits until Jaeger has each run's ending and calls.
func requireWholeTraces(t *testing.T, jaeger *harness.Jaeger, ids ...string) {
	t.Helper()
	for _, id := range ids {
		harness.Eventually(t, func(c *assert.CollectT) {
			traces, err := jaeger.Find("runstitch.run.id", id)
			require.NoError(c, err)
			require.Len(c, traces, 1, id)
			tree := []byte(traces[0].Tree("runstitch.run.state", "runstitch.call.outcome"))
			assert.Equal(c, 1, bytes.Count(tree, []byte("[completed]")), "%s", tree)
			assert.Equal(c, loadCalls, bytes.Count(tree, []byte("execute_tool search [succeeded]")), "%s", tree)
		})
	}
}

func TestOutageOfTheTracingBackend(t *testing.T) {
	t.Parallel()
	jaeger := harness.StartJaeger(t)
	jaeger.Kill()
	server := harness.Serve(t, loadAgent(t, nil), "--export", "http://"+jaeger.OTLPHTTP)

	// The outage outlasts both a crash and an orderly stop.
	var ids []string
	for i, end := range []func(){server.Kill, server.Stop} {
		ids = append(ids, sendBothWays(t, server, fmt.Sprint("round", i, "-"))...)
		requireWholeRuns(t, server.Records, ids...)
		end()
		server.Restart()
	}

	jaeger.Restart()
	requireWholeTraces(t, jaeger, ids...)
}

func TestOutageOfTheStore(t *testing.T) {
	t.Parallel()
	jaeger := harness.StartJaeger(t)
	server := harness.Serve(t, loadAgent(t, nil), "--export", "http://"+jaeger.OTLPHTTP)
	db, err := sql.Open("sqlite", filepath.Join(server.DataDir, "runs.db")+"?_txlock=immediate&_pragma=busy_timeout(60000)")
	require.NoError(t, err)
	defer db.Close()
	lock, err := db.Begin()
	require.NoError(t, err)

	ids := sendBothWays(t, server, "locked")
	requireWholeTraces(t, jaeger, ids...)
	stored, err := server.Records.List("state=completed")
	require.NoError(t, err, "the API answers while the store is locked")
	require.Empty(t, stored)

	require.NoError(t, lock.Rollback())
	requireWholeRuns(t, server.Records, ids...)
}

func TestOutageFromDamagedState(t *testing.T) {
	t.Parallel()
	garbage := func(b []byte) { copy(b, bytes.Repeat([]byte("garbage!"), len(b)/8)) }
	for name, damage := range map[string]func([]byte) []byte{
		"overwritten":   func(file []byte) []byte { garbage(file); return file },
		"pages damaged": func(file []byte) []byte { garbage(file[2*os.Getpagesize():]); return file },
		"cut short":     func(file []byte) []byte { return file[:2*os.Getpagesize()+100] },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := harness.Serve(t, loadAgent(t, nil))
			before := sendBothWays(t, server, "before")
			requireWholeRuns(t, server.Records, before...)
			server.Stop()

			files, err := filepath.Glob(filepath.Join(server.DataDir, "state", "*"))
			require.NoError(t, err)
			require.NotEmpty(t, files)
			for _, path := range files {
				file, err := os.ReadFile(path)
				require.NoError(t, err)
				require.NoError(t, os.WriteFile(path, damage(file), 0o600))
			}
			logged := len(server.Log())
			server.Restart()

			requireWholeRuns(t, server.Records, append(before, proxyWholeRun(t, server.Proxy))...)
			assert.Regexp(t, "(?i)state", server.Log()[logged:], "the log names the damage")
			// Push either refuses, or keeps its promise.
			answer := harness.Post(t, server.Push+"/v1/streams", loadStream(), "Runstitch-Run-Id", "after")
			if answer.Status != 503 {
				server.Kill()
				server.Restart()
				requireWholeRuns(t, server.Records, "after")
			}
		})
	}
}

func TestSignalsDrainStreams(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			release := make(chan struct{})
			agent := loadAgent(t, func(s harness.Stream, frame int) {
				gate := map[string]chan struct{}{"/finishes": release, "/hangs": nil}
				if wait, gated := gate[s.Request.URL.Path]; gated && frame == 2 {
					select {
					case <-wait:
					case <-s.Request.Context().Done():
					}
				}
			})
			server := harness.Serve(t, agent)
			open := func(path string) (id string, body io.Reader) {
				response, err := harness.Open(server.Proxy+path, loadChatRequest(path)) //nolint:bodyclose // Closed with the test.
				require.NoError(t, err)
				t.Cleanup(func() { response.Body.Close() })
				id = response.Header.Get("Runstitch-Run-Id")
				waitForCalls(t, server.Records, id, 1)
				return id, response.Body
			}
			finishingID, finishing := open("/finishes")
			hangingID, hanging := open("/hangs")

			server.Signal(signal)
			harness.Eventually(t, func(c *assert.CollectT) {
				conn, err := net.Dial("tcp", server.Proxy[len("http://"):])
				if !assert.Error(c, err, "the drain has not begun") {
					conn.Close()
				}
			})
			close(release)
			answer, err := io.ReadAll(finishing)
			require.NoError(t, err)
			assert.Equal(t, loadStream(), string(answer))
			_, err = io.ReadAll(hanging)
			require.ErrorIs(t, err, io.ErrUnexpectedEOF, "a stream that outlasts the drain is cut, and its client can tell")

			if signal == syscall.SIGTERM {
				require.Zero(t, server.Wait())
				server.Restart()
			}
			requireWholeRuns(t, server.Records, finishingID, pushWholeRun(t, server.Push, "after"))
			assert.Equal(t, "collector_restarted", server.Records.Wait(t, hangingID, "interrupted").Reason)
			requireWholeRuns(t, server.Records, proxyWholeRun(t, server.Proxy))
		})
	}
}
