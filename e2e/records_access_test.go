package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/e2e/harness"
)

const recordsAccessConfig = `
extensions:
  bearertokenauth: {token: letmein}
receivers:
  agent_stream:
    tenant: {header: X-Tenant}
    push: {endpoint: %q}
processors:
  agent_run:
exporters:
  run_record:
    postgres: {dsn: %q}
    tenant: {header: X-Tenant}
    http: {endpoint: %q, auth: {authenticator: bearertokenauth}}
service:
  extensions: [bearertokenauth]
  telemetry: {metrics: {level: none}}
  pipelines:
    traces: {receivers: [agent_stream], processors: [agent_run], exporters: [run_record]}
    logs: {receivers: [agent_stream], exporters: [run_record]}
`

func TestRecordsAndPagesNeedTheTokenAndTheTenant(t *testing.T) {
	t.Parallel()
	push, ui := harness.FreeAddr(t), harness.FreeAddr(t)
	harness.ServeConfig(t, fmt.Sprintf(recordsAccessConfig, push, harness.StartPostgres(t), ui), push, ui)
	id := harness.Post(t, "http://"+push+"/v1/streams", harness.ReadFile(t, "testdata/streams/aura/single_tools.sse"), "X-Tenant", "acme").RunID()
	status := func(t require.TestingT, method, path, token, tenant string) int {
		request, err := http.NewRequest(method, "http://"+ui+path, http.NoBody)
		require.NoError(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + token}, "X-Tenant": {tenant}}
		response, err := harness.Client.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode
	}
	for _, path := range []string{"/api/v1/runs/" + id, "/runs/" + id, "/runs/" + id + "?tenant=acme"} {
		harness.Eventually(t, func(c *assert.CollectT) {
			assert.Equal(c, http.StatusOK, status(c, http.MethodGet, path, "letmein", "acme"))
		})
		assert.Equal(t, http.StatusUnauthorized, status(t, http.MethodGet, path, "wrong", "acme"))
		assert.Equal(t, http.StatusForbidden, status(t, http.MethodGet, path, "letmein", ""))
		assert.Equal(t, http.StatusNotFound, status(t, http.MethodGet, path, "letmein", "other"))
	}
	assert.Equal(t, http.StatusNotFound, status(t, http.MethodDelete, "/api/v1/runs/"+id, "letmein", "other"))
	assert.Equal(t, http.StatusOK, status(t, http.MethodDelete, "/api/v1/runs/"+id, "letmein", "acme"))
	assert.Equal(t, http.StatusNotFound, status(t, http.MethodGet, "/api/v1/runs/"+id, "letmein", "acme"))
}
