package access

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configoptional"
)

func listener(endpoint string) *confighttp.ServerConfig {
	server := confighttp.NewDefaultServerConfig()
	server.NetAddr.Endpoint = endpoint
	return &server
}

func TestOnlyLoopbackMayGoWithoutAnAuthenticator(t *testing.T) {
	for _, endpoint := range []string{"127.0.0.1:1", "127.8.0.1:1", "[::1]:1", "LocalHost:0"} {
		assert.NoError(t, CheckListener(listener(endpoint), false), endpoint)
	}
	for _, endpoint := range []string{":1", "0.0.0.0:1", "[::]:1", "192.0.2.1:1", "localhost.example:1"} {
		server := listener(endpoint)
		require.ErrorContains(t, CheckListener(server, false), "`allow_unauthenticated: true`", endpoint)
		require.NoError(t, CheckListener(server, true))
		server.Auth = configoptional.Some(confighttp.AuthConfig{})
		require.NoError(t, CheckListener(server, false))
	}
	assert.ErrorContains(t, CheckListener(listener("4381"), true), "HOST:PORT")
}

func TestGuard(t *testing.T) {
	server := listener("127.0.0.1:4381")
	server.CORS = configoptional.Some(confighttp.CORSConfig{AllowedOrigins: []string{"https://*.app.example"}})
	guarded := Guard(server, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for _, test := range []struct {
		method, host, origin string
		want                 int
	}{
		{http.MethodGet, "localhost:4381", "", http.StatusOK},
		{http.MethodGet, "[::1]", "https://other.example", http.StatusOK},
		{http.MethodGet, "other.example:4381", "", http.StatusForbidden},
		{http.MethodGet, "127.0.0.1.other.example", "", http.StatusForbidden},
		{http.MethodDelete, "127.0.0.1:4381", "", http.StatusOK},
		{http.MethodDelete, "127.0.0.1:4381", "http://127.0.0.1:4381", http.StatusOK},
		{http.MethodDelete, "127.0.0.1:4381", "https://eu.app.example", http.StatusOK},
		{http.MethodPost, "127.0.0.1:4381", "https://other.example", http.StatusForbidden},
		{http.MethodPost, "127.0.0.1:4381", "null", http.StatusForbidden},
	} {
		request, response := httptest.NewRequest(test.method, "/", http.NoBody), httptest.NewRecorder()
		request.Host = test.host
		if test.origin != "" {
			request.Header.Set("Origin", test.origin)
		}
		guarded.ServeHTTP(response, request)
		assert.Equal(t, test.want, response.Code, "%+v", test)
	}
}

type claims map[string]string

func (c claims) GetAttribute(name string) any { return c[name] }
func (claims) GetAttributeNames() []string    { return nil }

func TestTenant(t *testing.T) {
	info := client.Info{Auth: claims{"org": "from-auth"}, Metadata: client.NewMetadata(map[string][]string{"x-tenant": {"from-metadata"}})}
	request := httptest.NewRequestWithContext(client.NewContext(t.Context(), info), http.MethodGet, "/", http.NoBody)
	request.Header = http.Header{"X-Tenant": {"from-header"}, "X-Twice": {"a", "b"}}
	for config, want := range map[TenantConfig]string{{}: "", {Header: "x-tenant"}: "from-header", {AuthAttribute: "org"}: "from-auth"} {
		tenant, err := config.FromRequest(request)
		require.NoError(t, err)
		assert.Equal(t, want, tenant)
	}
	for _, config := range []TenantConfig{{Header: "X-Twice"}, {Header: "X-Absent"}, {AuthAttribute: "absent"}} {
		_, err := config.FromRequest(request)
		require.ErrorContains(t, err, "exactly one tenant")
	}
	tenant, err := TenantConfig{Header: "X-Tenant"}.FromContext(request.Context())
	require.NoError(t, err)
	assert.Equal(t, "from-metadata", tenant)

	require.ErrorContains(t, TenantConfig{Header: "a", AuthAttribute: "b"}.Validate(), "not both")
	require.ErrorContains(t, TenantConfig{Header: "X Tenant"}.Validate(), "`header`")
}
