package collector

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestValidateFindsWhatWouldFailOnlyAtTheStart(t *testing.T) {
	const (
		base = `
receivers: {agent_stream: {push: {}}, otlp: {protocols: {http: {}}}}
processors: {agent_run: {}}
exporters: {run_record: {}, nop: {}}
service: {pipelines: {traces: {receivers: [agent_stream], processors: [agent_run], exporters: [run_record]}}}`
		fleet         = "exporters: {run_record: {postgres: {dsn: 'postgres://127.0.0.1/runs'}}}"
		perCredential = "processors: {agent_run: {quotas: [{per: credential, every: day, runs: 1}]}}"
	)
	for name, test := range map[string]struct {
		changes []string
		want    string
	}{
		"a fleet with no key": {[]string{fleet, perCredential}, "receivers::agent_stream: `credential::key` must be set"},
		"a fleet with a key":  {[]string{fleet, perCredential, "receivers: {agent_stream: {credential: {key: 0123456789abcdef}}}"}, ""},
		"a quota per user":    {[]string{fleet, "processors: {agent_run: {quotas: [{per: user, every: day, runs: 1}]}}"}, ""},
		"no fleet":            {[]string{perCredential}, ""},
		"an unused database":  {[]string{fleet, perCredential, "service: {pipelines: {traces: {exporters: [nop]}}}"}, ""},
		"a shared processor": {
			[]string{"service: {pipelines: {traces/spans: {receivers: [otlp], processors: [agent_run], exporters: [nop]}}}"},
			"processors::agent_run: it can be in only one pipeline",
		},
	} {
		t.Run(name, func(t *testing.T) {
			configs := []string{"yaml:" + base}
			for _, change := range test.changes {
				configs = append(configs, "yaml:"+change)
			}
			err := Collector{Configs: configs}.Validate(t.Context())
			if test.want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, test.want)
			}
		})
	}
}
