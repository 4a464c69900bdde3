package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/e2e/harness"
)

// TestInstall follows docs/install.md outside the checkout, with the last commit as a release.
func TestInstall(t *testing.T) {
	const module = "github.com/runstitch/runstitch"
	repository := t.TempDir()
	harness.Run(t, exec.Command("git", "clone", "--quiet", harness.Path("."), repository))
	commit := harness.Run(t, exec.Command("git", "-C", repository, "rev-parse", "HEAD"))[:12]
	throughGitURL := []string{
		"GOPRIVATE=github.com/runstitch", "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}
	runIn := func(t *testing.T, dir string, env []string, name string, args ...string) string {
		t.Helper()
		cmd := exec.Command(name, args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
		return harness.Run(t, cmd)
	}
	doesTheJob := func(t *testing.T, cmd *exec.Cmd) {
		t.Helper()
		collector := startExample(t, cmd, "examples/chatapp/runstitch.yaml", "http://127.0.0.1:3000", loadAgent(t, nil), "notices: true", "")
		requireWholeRuns(t, collector.Records, proxyWholeRun(t, "http://"+collector.Proxy))
	}

	t.Run("archive", func(t *testing.T) {
		runIn(t, repository, []string{"PLATFORMS=" + runtime.GOOS + "/" + runtime.GOARCH}, "make", "dist", "VERSION=v1.2.3")
		dist, home := filepath.Join(repository, "dist"), t.TempDir()
		runIn(t, dist, nil, "shasum", "-c", "SHA256SUMS")
		name := fmt.Sprintf("runstitch_v1.2.3_%s_%s", runtime.GOOS, runtime.GOARCH)
		runIn(t, home, nil, "tar", "-xzf", filepath.Join(dist, name+".tar.gz"))
		binary := filepath.Join(home, name, "runstitch")
		assert.Equal(t, "runstitch v1.2.3\n", runIn(t, home, nil, binary, "--version"))
		assert.Contains(t, runIn(t, home, nil, binary, "completion", "bash"), "__start_runstitch")
		doesTheJob(t, exec.Command(binary, "serve"))
	})

	t.Run("go install", func(t *testing.T) {
		home := t.TempDir()
		runIn(t, home, append(throughGitURL, "GOBIN="+home), "go", "install", module+"/cmd/runstitch@"+commit)
		binary := filepath.Join(home, "runstitch")
		assert.Regexp(t, `^runstitch v\d`, runIn(t, home, nil, binary, "--version"))
		doesTheJob(t, exec.Command(binary, "serve"))
	})

	t.Run("own ocb manifest", func(t *testing.T) {
		home := t.TempDir()
		version := runIn(t, home, throughGitURL, "go", "list", "-m", "-f", "{{.Path}} {{.Version}}", module+"@"+commit)
		manifest := fmt.Sprintf(`
dist: {name: my-collector, output_path: ./my-collector}
receivers:
  - import: %[1]s/receiver/agentstreamreceiver
    gomod: %[2]s
processors:
  - import: %[1]s/processor/agentrunprocessor
    gomod: %[2]s
exporters:
  - import: %[1]s/exporter/runrecordexporter
    gomod: %[2]s
extensions:
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage v0.165.0
`, module, version)
		require.NoError(t, os.WriteFile(filepath.Join(home, "manifest.yaml"), []byte(manifest), 0o600))
		runIn(t, home, throughGitURL, "builder", "--config", "manifest.yaml")
		doesTheJob(t, exec.Command(filepath.Join(home, "my-collector", "my-collector")))
	})
}
