package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/e2e/harness"
)

// The browser drives this server: it pushes runs and watches the pages follow.
func TestPagesFollowRunsLiveBehindAPathPrefix(t *testing.T) {
	server := harness.Serve(t, "http://"+harness.FreeAddr(t), "--content", "--trace-url", "http://127.0.0.1:16686/trace/{trace_id}")
	pages, err := url.Parse(server.Records.URL)
	require.NoError(t, err)
	front := httptest.NewServer(http.StripPrefix("/tools/runstitch", httputil.NewSingleHostReverseProxy(pages)))
	defer front.Close()

	harness.Run(t, harness.Node("e2e/node/pages-live.ts", front.URL+"/tools/runstitch/", server.Push))
}

func TestPagesOfTheDemoAndOfALongRun(t *testing.T) {
	ui := harness.FreeAddr(t)
	demo := harness.Start(t, harness.Runstitch("demo", "--ui", ui, "--data", t.TempDir()), ui)

	server := harness.Serve(t, "http://"+harness.FreeAddr(t))
	var long strings.Builder
	long.WriteString(`{"type":"start"}` + "\n")
	for i := range 10_000 {
		fmt.Fprintf(&long, `{"type":"tool-input-available","toolCallId":"c%d","toolName":"tool_%[1]d","input":{}}`+"\n", i)
		fmt.Fprintf(&long, `{"type":"tool-output-available","toolCallId":"c%d","output":{"ok":%t}}`+"\n", i, i != 7777)
	}
	long.WriteString(`{"type":"finish","finishReason":"stop"}` + "\n")
	id := harness.Post(t, server.Push+"/v1/streams", long.String()).RunID()
	server.Records.Wait(t, id, "completed")

	demo.WaitLog("Ctrl-C ends the demo")
	harness.Run(t, harness.Node("e2e/node/pages-read.ts", "http://"+ui+"/", server.Records.URL+"/runs/"+id))
	demo.Stop()
}

func TestPagesShowATenantOnlyItsOwnRuns(t *testing.T) {
	t.Parallel()
	push, ui := harness.FreeAddr(t), harness.FreeAddr(t)
	config := harness.Run(t, harness.Runstitch("serve", "--print-config", "--push", push, "--ui", ui, "--data", t.TempDir()))
	const byHeader = "    content: none\n    tenant: {header: X-Tenant}\n"
	harness.ServeConfig(t, strings.ReplaceAll(config, "    content: none\n", byHeader), push, ui)
	for _, tenant := range []string{"ours", "theirs"} {
		stream := `{"type":"tool-input-available","toolCallId":"c","toolName":"tool_of_` + tenant + `","input":{}}
{"type":"tool-output-error","toolCallId":"c","errorText":"no"}
{"type":"finish","finishReason":"stop"}`
		answer := harness.Post(t, "http://"+push+"/v1/streams", stream, "X-Tenant", tenant, "Runstitch-Run-Id", "run_of_"+tenant)
		require.Less(t, answer.Status, 300, answer.Body)
	}
	pageOf := func(t require.TestingT, tenant, path string) string {
		request, err := http.NewRequest(http.MethodGet, "http://"+ui+path, nil)
		require.NoError(t, err)
		request.Header.Set("X-Tenant", tenant)
		response, err := harness.Client.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(page)
	}
	for _, path := range []string{"/", "/overview", "/runs/run_of_theirs"} {
		harness.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, pageOf(c, "theirs", path), "_of_theirs") })
		assert.NotContains(t, pageOf(t, "ours", path), "_of_theirs")
		assert.NotContains(t, pageOf(t, "ours", path+"?tenant=theirs"), "_of_theirs")
	}
}
