package sharedcomponent

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
)

type counter struct{ starts, stops int }

func (c *counter) Start(context.Context, component.Host) error { c.starts++; return nil }
func (c *counter) Shutdown(context.Context) error              { c.stops++; return nil }

func TestAnInstanceStartsAndStopsOnceAtItsTurn(t *testing.T) {
	for name, test := range map[string]struct {
		instances *Map[int, *counter]
		want      []counter
	}{
		"receiver": {NewReceivers[int, *counter](), []counter{{0, 0}, {1, 0}, {1, 1}, {1, 1}, {1, 1}}},
		"exporter": {&NewExporters[int, *counter](nil).instances, []counter{{1, 0}, {1, 0}, {1, 0}, {1, 0}, {1, 1}}},
	} {
		t.Run(name, func(t *testing.T) {
			share := func() *Share[*counter] {
				s, err := test.instances.LoadOrStore(1, func() (*counter, error) { return &counter{}, nil })
				require.NoError(t, err)
				return s
			}
			traces, logs := share(), share()
			require.Same(t, traces.Unwrap(), logs.Unwrap())
			var got []counter
			for _, s := range []*Share[*counter]{logs, traces} {
				require.NoError(t, s.Start(t.Context(), nil))
				got = append(got, *s.Unwrap())
			}
			for _, s := range []*Share[*counter]{logs, logs, traces} {
				require.NoError(t, s.Shutdown(t.Context()))
				got = append(got, *s.Unwrap())
			}
			assert.Equal(t, test.want, got)
			assert.NotSame(t, traces.Unwrap(), share().Unwrap())
		})
	}
}
