package collector

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
)

func TestLiveEventsAreCopiedUnlessOnlyTheProcessorWouldGetThem(t *testing.T) {
	const (
		components = `yaml:{receivers: {agent_stream: {push: {}}, otlp: {protocols: {http: {}}}}, processors: {agent_run: {}, memory_limiter: {check_interval: 1s, limit_mib: 100}}, exporters: {debug: {}}}`
		stitched   = `traces: {receivers: [agent_stream], processors: [agent_run, memory_limiter], exporters: [debug]}`
	)
	for pipelines, only := range map[string]bool{
		stitched: true,
		stitched + `, logs: {receivers: [agent_stream], exporters: [debug]}`:                               true,
		stitched + `, traces/other: {receivers: [otlp], exporters: [debug]}`:                               true,
		stitched + `, traces/raw: {receivers: [otlp, agent_stream], exporters: [debug]}`:                   false,
		`traces: {receivers: [agent_stream], processors: [memory_limiter, agent_run], exporters: [debug]}`: false,
		`traces: {receivers: [agent_stream], exporters: [debug]}`:                                          false,
	} {
		cfg, err := Collector{Configs: []string{components, `yaml:{service: {pipelines: {` + pipelines + `}}}`}}.Load(t.Context())
		require.NoError(t, err)
		assert.Equal(t, only, feedsOnlyProcessor(cfg, component.NewID(streamReceiverType)), pipelines)
	}
}
