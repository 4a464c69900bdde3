package runrecordexporter

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
)

func load(t *testing.T, yaml string) (*Config, error) {
	t.Helper()
	retrieved, err := confmap.NewRetrievedFromYAML([]byte(yaml))
	require.NoError(t, err)
	conf, err := retrieved.AsConf()
	require.NoError(t, err)
	config := defaultConfig().(*Config)
	require.NoError(t, conf.Unmarshal(config))
	return config, confmap.Validate(config)
}

func TestTheDefaultsNeitherLoseNorExposeRecords(t *testing.T) {
	config, err := load(t, `{}`)
	require.NoError(t, err)
	assert.False(t, config.Queue.HasValue())
	assert.Zero(t, config.Retry.MaxElapsedTime)
	assert.Zero(t, config.Retention)
	assert.False(t, config.Content.Keeps())
	assert.Equal(t, "127.0.0.1:4381", config.HTTP.Get().Server.NetAddr.Endpoint)
}

func TestGoodConfigs(t *testing.T) {
	for _, yaml := range []string{
		`{sqlite: {path: a.db}, retention: 720h, content: redacted, timeout: 5s, trace_url: "http://127.0.0.1:16686/trace/{trace_id}"}`,
		`{postgres: {dsn: "postgres://a:b@db/runs"}, sending_queue: {storage: file_storage}, http: {enabled: false}}`,
		`{http: {endpoint: "0.0.0.0:1", allow_unauthenticated: true}, tenant: {header: X-Tenant}}`,
		`{http: {endpoint: "0.0.0.0:1", auth: {authenticator: oidc}}, tenant: {auth_attribute: subject}}`,
	} {
		_, err := load(t, yaml)
		assert.NoError(t, err, yaml)
	}
}

func TestNamingAStorageTurnsTheQueueOn(t *testing.T) {
	config, err := load(t, `{sending_queue: {storage: file_storage, sizer: bytes, queue_size: 1000000000}}`)
	require.NoError(t, err)
	require.True(t, config.Queue.HasValue())
	assert.Equal(t, "file_storage", config.Queue.Get().StorageID.String())
}

func TestBadConfigsNameTheirKey(t *testing.T) {
	for yaml, want := range map[string]string{
		`{retention: 30}`:                                   "`retention` must be a duration",
		`{give_up_after: 0s}`:                               "`give_up_after`",
		`{content: all}`:                                    `content: must be "none" or "redacted"`,
		`{trace_url: "javascript:{trace_id}"}`:              "`trace_url`",
		`{trace_url: "http://jaeger/trace"}`:                "`trace_url`",
		`{sqlite: {path: a.db}, postgres: {dsn: "host=a"}}`: "not both",
		`{postgres: {dsn: "postgres://a:hunter2#@db:x/"}}`:  "`postgres::dsn`",
		`{postgres: {dsn: "password=hunter2 port=x"}}`:      "invalid port",
		`{http: {endpoint: ":4381"}}`:                       "`allow_unauthenticated: true`",
		`{tenant: {auth_attribute: subject}}`:               "`http::auth::authenticator`",
	} {
		_, err := load(t, yaml)
		require.ErrorContains(t, err, want, yaml)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
