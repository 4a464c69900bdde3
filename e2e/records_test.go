package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/e2e/harness"
)

func recordsFetch(t *testing.T, url string) string {
	t.Helper()
	response, err := harness.Client.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s: %s", url, body)
	return string(body)
}

// recordsShown is all that the server and the CLI say about a run.
func recordsShown(t *testing.T, s *harness.Server, id string) string {
	t.Helper()
	var all strings.Builder
	for _, path := range []string{"/api/v1/runs", "/api/v1/totals", "/api/v1/runs/" + id, "/api/v1/runs/" + id + "/markdown"} {
		all.WriteString(recordsFetch(t, s.Records.URL+path))
	}
	return all.String() + harness.Run(t, harness.Runstitch("show", id, "--json", "--data", s.DataDir))
}

func TestRecordsAreIdenticalAfterAKill(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, "http://"+harness.FreeAddr(t), "--content")
	samples := map[string]string{
		"aura/orch_parallel_replan.sse": "completed", "aura/orch_approval_denied.sse": "completed",
		"aisdk/v7-approval-pending.sse": "awaiting_input", "aisdk/v7-cut-mid-tool.sse": "interrupted",
	}
	shown := map[string]string{}
	for sample, state := range samples {
		id := harness.Post(t, s.Push+"/v1/streams", harness.ReadFile(t, "testdata/streams/"+sample)).RunID()
		s.Records.Wait(t, id, state)
		shown[id] = ""
	}
	for id := range shown {
		shown[id] = recordsShown(t, s, id)
	}
	s.Kill()
	for id, before := range shown {
		assert.Contains(t, before, harness.Run(t, harness.Runstitch("show", id, "--json", "--data", s.DataDir)), "with no server")
	}
	s.Restart()
	for id, before := range shown {
		assert.Equal(t, before, recordsShown(t, s, id))
	}
}

// recordsBackend keeps the raw bytes of the traces that it is sent.
func recordsBackend(t *testing.T) (url string, received func() string) {
	t.Helper()
	var (
		mu  sync.Mutex
		all strings.Builder
	)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := gzip.NewReader(r.Body)
		if assert.NoError(t, err) {
			mu.Lock()
			defer mu.Unlock()
			_, _ = io.Copy(&all, body) // A request that breaks off is sent again.
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, func() string {
		mu.Lock()
		defer mu.Unlock()
		return all.String()
	}
}

func TestAPlantedSecretIsNowhereToBeFound(t *testing.T) {
	t.Parallel()
	const secret, ordinary = "Qz7plantedW9xK4", "Ulaanbaatar"
	for _, flags := range [][]string{nil, {"--content"}} {
		t.Run(fmt.Sprint(flags), func(t *testing.T) {
			t.Parallel()
			arguments := `{"city":"` + ordinary + `","api_key":"` + secret + `"}`
			agent := harness.Upstream(t, func(s harness.Stream) {
				s.Header().Set("Set-Cookie", "sid="+secret)
				s.Data(`{"type":"start"}`, `{"type":"start-step"}`,
					`{"type":"tool-input-available","toolCallId":"a","toolName":"look","input":`+arguments+`}`,
					`{"type":"tool-output-available","toolCallId":"a","output":{"url":"postgres://app:`+secret+`@db"}}`,
					`{"type":"tool-input-available","toolCallId":"b","toolName":"send","input":`+arguments+`}`,
					`{"type":"tool-output-error","toolCallId":"b","errorText":"401 for Bearer `+secret+`"}`,
					`{"type":"tool-output-available","broken":"`+secret,
					`{"type":"text-start","id":"t"}`, `{"type":"text-delta","id":"t","delta":"I tried token=`+secret[:5]+`"}`,
					`{"type":"text-delta","id":"t","delta":"`+secret[5:]+`"}`, `{"type":"text-end","id":"t"}`,
					// A waiting run is also kept in the saved state.
					`{"type":"tool-input-available","toolCallId":"c","toolName":"wipe","input":`+arguments+`}`,
					`{"type":"tool-approval-request","toolCallId":"c","approvalId":"p"}`,
					`{"type":"finish-step"}`, `{"type":"finish","finishReason":"tool-calls"}`, `[DONE]`)
			})
			backend, received := recordsBackend(t)
			s := harness.Serve(t, agent, append(flags, "--export", backend, "--log-level", "debug")...)
			id := harness.Post(t, s.Proxy+"/api/chat?key="+secret,
				`{"id":"chat","trigger":"submit-message","messages":[{"id":"m","role":"user","parts":[{"type":"text","text":"`+secret+`"}]}]}`,
				"Authorization", "Bearer "+secret, "Cookie", "sid="+secret, "X-Api-Key", secret).RunID()
			record := s.Records.Wait(t, id, "awaiting_input")
			require.Equal(t, []string{"look succeeded", "send failed", "wipe waiting"}, record.Outcomes())
			harness.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, received(), "invoke_agent") })

			places := map[string]string{"record": recordsShown(t, s, id), "page": recordsFetch(t, s.Records.URL+"/runs/"+id), "spans": received()}
			for place, text := range places {
				assert.Equal(t, flags != nil, strings.Contains(text, ordinary), "ordinary content in the %s", place)
				assert.Equal(t, flags != nil, strings.Contains(text, "[masked]"), "a mask in the %s", place)
			}
			s.Kill()
			places["log"] = s.Log()
			require.NoError(t, filepath.WalkDir(s.DataDir, func(path string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				data, err := os.ReadFile(path)
				places[path] = string(data)
				return err
			}))
			for place, text := range places {
				assert.False(t, strings.Contains(text, secret[5:]), "the secret is in %s", place) //nolint:testifylint // NotContains would print whole files.
			}
		})
	}
}
