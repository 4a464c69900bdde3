package agentstreamreceiver

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABadConfigNamesItsKey(t *testing.T) {
	route := func(keys string) string {
		return `proxy: {routes: [{upstream: {endpoint: "http://127.0.0.1:1"}, ` + keys + `}]}`
	}
	for config, want := range map[string]string{
		`content: none`:                      "no source is set",
		`{push: {}, content: all}`:           "content: must be",
		`{push: {}, max_event_size: 0}`:      "`max_event_size`",
		`push: {endpoint: "0.0.0.0:4382"}`:   "allow_unauthenticated",
		`proxy: {}`:                          "`routes`",
		`file: {include: ["["]}`:             "`include`",
		route(`dialect: morse`):              "`dialect`",
		route(`trigger: nightly`):            "`trigger`",
		route(`events: all`):                 "`events`",
		route(`on_disconnect: stay`):         "`on_disconnect`",
		route(`path_prefix: api`):            "`path_prefix`",
		route(`gated_tools: ["["]`):          "`gated_tools`",
		route(`failure_when: [{tool: x}]`):   "`field` or `prefix`",
		route(`gated: x`):                    "gated",
		`proxy: {routes: [{name: x}]}`:       "upstream: `endpoint` must be a URL",
		`proxy: {routes: [{}, {name: two}]}`: "two routes have the `path_prefix`",
		`proxy: {endpoint: "0.0.0.0:1", routes: [{upstream: {endpoint: "http://127.0.0.1:1", headers: {Authorization: x}}}]}`: "allow_unauthenticated",
	} {
		assert.ErrorContains(t, unmarshalYAML(config, NewDefaultConfig()), want, config)
	}
}

func TestARouteNeedsOnlyItsUpstream(t *testing.T) {
	cfg := NewDefaultConfig()
	require.NoError(t, unmarshalYAML(`proxy: {routes: [{upstream: {endpoint: "ws://127.0.0.1:1"}, gated_tools: none}]}`, cfg))
	want := NewDefaultRouteConfig()
	want.Upstream.Endpoint, want.Reading.GatedTools = "ws://127.0.0.1:1", []string{"none"}
	assert.Equal(t, []RouteConfig{want}, cfg.Proxy.Get().Routes)
	assert.Equal(t, "127.0.0.1:4380", cfg.Proxy.Get().Server.NetAddr.Endpoint)
	assert.False(t, cfg.Push.HasValue())
}
