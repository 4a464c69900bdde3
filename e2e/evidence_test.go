package e2e

import (
	"compress/gzip"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/e2e/harness"
)

const (
	plantedSecret = "sk-live-4eC39HqLyjWDarjtT1zdp7dc"
	// plantedWord is content that is no secret, and so shows where content is kept.
	plantedWord = "rhubarb"
	plantedChat = `{"id":"chat_1","trigger":"submit-message","messages":[{"id":"m1","role":"user","parts":[{"type":"text","text":"` + plantedSecret + `"}]}]}`
)

// plantingAgent writes the secret in every place that an agent can. Under /wait
// its run stays waiting, and so in the saved state.
func plantingAgent(s harness.Stream) {
	const both = plantedWord + " " + plantedSecret
	s.Header().Set("Set-Cookie", "session="+plantedSecret)
	if s.Request.URL.Path == "/refuse" {
		http.Error(s, both, http.StatusUnauthorized)
		return
	}
	s.Data(`{"type":"start"}`, `{"type":"start-step"}`,
		`{"type":"tool-input-available","toolCallId":"c1","toolName":"login","input":{"user":"`+plantedWord+`","password":"`+plantedSecret+`"}}`,
		`{"type":"tool-output-available","toolCallId":"c1","output":"`+both+`"}`,
		`{"type":"tool-input-available","toolCallId":"c2","toolName":"charge","input":{"note":"`+both+`"}}`,
		`{"type":"tool-output-available","toolCallId":"`+both+` and the event breaks off`)
	if s.Request.URL.Path == "/wait" {
		s.Data(`{"type":"tool-approval-request","approvalId":"a1","toolCallId":"c2"}`, `{"type":"finish","finishReason":"tool-calls"}`, "[DONE]")
		return
	}
	s.Data(`{"type":"tool-output-error","toolCallId":"c2","errorText":"`+both+`"}`,
		`{"type":"text-delta","id":"t","delta":"`+both+`"}`, `{"type":"error","errorText":"`+both+`"}`, "[DONE]")
}

// plantRuns makes a failed, a refused and a waiting run, and returns their ids.
func plantRuns(t *testing.T, server *harness.Server) (ids []string) {
	t.Helper()
	for _, run := range [][2]string{{"/fail", "failed"}, {"/refuse", "failed"}, {"/wait", "awaiting_input"}} {
		id := harness.Post(t, server.Proxy+run[0]+"?key="+plantedSecret, plantedChat,
			"Authorization", "Bearer "+plantedSecret, "Cookie", "session="+plantedSecret, "X-Api-Key", plantedSecret).RunID()
		server.Records.Wait(t, id, run[1])
		ids = append(ids, id)
	}
	return ids
}

// spanTap is an OTLP/HTTP backend that keeps the bytes it is sent.
type spanTap struct {
	url  string
	down atomic.Bool
	mu   sync.Mutex
	sent []byte
}

func newSpanTap(t *testing.T) *spanTap {
	t.Helper()
	tap := &spanTap{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := gzip.NewReader(r.Body)
		if err != nil || tap.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		spans, _ := io.ReadAll(body)
		tap.mu.Lock()
		defer tap.mu.Unlock()
		tap.sent = append(tap.sent, spans...)
	}))
	t.Cleanup(server.Close)
	tap.url = server.URL
	return tap
}

// await returns all that was sent, once it holds the turn of each of so many runs.
func (s *spanTap) await(t *testing.T, runs int) (sent string) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		s.mu.Lock()
		defer s.mu.Unlock()
		sent = string(s.sent)
		assert.GreaterOrEqual(c, strings.Count(sent, "runstitch.run.summary"), runs)
	})
	return sent
}

// everyViewOf returns each way to read the runs, by name.
func everyViewOf(t *testing.T, server *harness.Server, ids []string) map[string]string {
	t.Helper()
	views := map[string]string{"runs": harness.Run(t, harness.Runstitch("runs", "--json", "--data", server.DataDir))}
	paths := []string{"/?quiet=all", "/api/v1/runs"}
	for _, id := range ids {
		paths = append(paths, "/runs/"+id, "/api/v1/runs/"+id, "/api/v1/runs/"+id+"/markdown")
		views["show "+id] = harness.Run(t, harness.Runstitch("show", id, "--data", server.DataDir))
	}
	for _, path := range paths {
		response, err := harness.Client.Get(server.Records.URL + path)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusOK, response.StatusCode, path)
		views[path] = string(body)
	}
	return views
}

func TestAPlantedSecretIsNowhere(t *testing.T) {
	t.Parallel()
	for _, content := range []string{"--content=false", "--content=true"} {
		t.Run(content, func(t *testing.T) {
			tap := newSpanTap(t)
			server := harness.Serve(t, harness.Upstream(t, plantingAgent), content, "--export", tap.url, "--log-level", "debug")
			ids := plantRuns(t, server)

			places := everyViewOf(t, server, ids)
			places["spans"] = tap.await(t, len(ids))
			server.Kill()
			places["log"] = server.Log()
			require.NoError(t, filepath.WalkDir(server.DataDir, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					var stored []byte
					stored, err = os.ReadFile(path)
					places[path] = string(stored)
				}
				return err
			}))

			kept := content == "--content=true"
			for place, text := range places {
				assert.False(t, strings.Contains(text, plantedSecret), "the secret is in %s", place) //nolint:testifylint // NotContains would print whole files.
				assert.False(t, strings.Contains(text, plantedWord) && (!kept || place == "log"), "content is in %s", place)
			}
			for _, place := range []string{"spans", "/runs/" + ids[0], "/api/v1/runs/" + ids[0], "show " + ids[0]} {
				assert.Equal(t, kept, strings.Contains(places[place], plantedWord+" [masked]"), "masked content in %s", place)
			}
		})
	}
}

func TestRecordsAreTheSameAfterAKillAndUnsentSpansStillArrive(t *testing.T) {
	t.Parallel()
	tap := newSpanTap(t)
	tap.down.Store(true)
	server := harness.Serve(t, harness.Upstream(t, plantingAgent), "--content", "--export", tap.url)
	ids := plantRuns(t, server)
	before := everyViewOf(t, server, ids)

	server.Kill()
	assert.Equal(t, before["show "+ids[0]], harness.Run(t, harness.Runstitch("show", ids[0], "--data", server.DataDir)), "with no server running")

	tap.down.Store(false)
	server.Restart()
	sent := tap.await(t, len(ids))
	for _, id := range ids {
		assert.Contains(t, sent, id)
	}
	assert.Equal(t, before, everyViewOf(t, server, ids))
}

func TestADamagedQueueDoesNotStopConversations(t *testing.T) {
	t.Parallel()
	tap := newSpanTap(t)
	server := harness.Serve(t, harness.Upstream(t, plantingAgent), "--export", tap.url)
	server.Stop()
	queues, err := filepath.Glob(filepath.Join(server.DataDir, "state", "exporter_*"))
	require.NoError(t, err)
	require.Len(t, queues, 2)
	for _, queue := range queues {
		require.NoError(t, os.WriteFile(queue, []byte(strings.Repeat("garbage ", 4096)), 0o600))
	}

	server.Restart()
	tap.await(t, len(plantRuns(t, server)))
	assert.Equal(t, 2, strings.Count(server.Log(), "the file is kept as"))
}
