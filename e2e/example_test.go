package e2e

import (
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/e2e/harness"
)

// example is a running config from examples/.
type example struct {
	*harness.Process
	// Proxy, Push and Metrics are host:port.
	Proxy, Push, Metrics string
	Records              harness.Records
}

// startExample runs a shipped config in an empty folder, with free ports in place
// of the usual ones and with the other strings in oldNew replaced.
func startExample(t *testing.T, cmd *exec.Cmd, path string, oldNew ...string) *example {
	t.Helper()
	text := harness.ReadFile(t, path)
	var listeners []string
	move := func(usual string, written func(addr string) string) string {
		addr := harness.FreeAddr(t)
		if strings.Contains(text, usual) {
			oldNew, listeners = append(oldNew, usual, written(addr)), append(listeners, addr)
		}
		return addr
	}
	whole := func(addr string) string { return addr }
	e := &example{
		Proxy:   move("127.0.0.1:4380", whole),
		Push:    move("127.0.0.1:4382", whole),
		Metrics: move("port: 8888", func(addr string) string { return "port: " + harness.Port(t, addr) }),
		Records: harness.Records{URL: "http://" + move("127.0.0.1:4381", whole)},
	}
	cmd.Args = append(cmd.Args, "--config", harness.Rewrite(t, path, oldNew...))
	cmd.Dir = t.TempDir()
	e.Process = harness.Start(t, cmd, listeners...)
	return e
}

// scrape returns the collector's own metrics as text.
func (e *example) scrape(t require.TestingT) string {
	response, err := harness.Client.Get("http://" + e.Metrics + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(metrics)
}

func TestExampleConfigsAreValid(t *testing.T) {
	t.Parallel()
	isCollectorConfig := regexp.MustCompile(`(?m)^service:`)
	var configs []string
	require.NoError(t, filepath.WalkDir(harness.Path("examples"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		text, err := os.ReadFile(path)
		if isCollectorConfig.Match(text) {
			configs = append(configs, path)
		}
		return err
	}))
	require.NotEmpty(t, configs)
	for _, path := range configs {
		t.Run(strings.TrimPrefix(path, harness.Path("examples")+"/"), func(t *testing.T) {
			cmd := harness.Collector("validate", "--config", path)
			cmd.Dir = t.TempDir()
			// A config may include another file, by its path from the root.
			require.NoError(t, os.Symlink(harness.Path("examples"), filepath.Join(cmd.Dir, "examples")))
			cmd.Env = append(os.Environ(), "RUNSTITCH_POSTGRES=postgres://127.0.0.1/runstitch")
			harness.Run(t, cmd)
		})
	}
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	harness.Run(t, exec.Command("promtool", "check", "config", harness.Path("examples/prometheus/prometheus.yml")))
	harness.Run(t, exec.Command("promtool", "check", "config", "--syntax-only", harness.Path("examples/compose/prometheus.yml")))
	harness.Run(t, exec.Command("promtool", "test", "rules", harness.Path("examples/prometheus/alerts_test.yml")))
}
