package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/runstitch/runstitch/e2e/harness"
)

func TestOutageFromAFullDisk(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, loadAgent(t, nil))
	ids := sendBothWays(t, server, "before")
	requireWholeRuns(t, server.Records, ids...)
	// With a file size limit of 0, every write to a file fails.
	limitFiles := func(bytes uint64) {
		require.NoError(t, unix.Prlimit(server.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}

	limitFiles(0)
	for range 5 {
		ids = append(ids, proxyWholeRun(t, server.Proxy))
	}
	refused := harness.Post(t, server.Push+"/v1/streams", loadStream(), "Runstitch-Run-Id", "refused")
	assert.Equal(t, http.StatusServiceUnavailable, refused.Status, refused.Body)

	limitFiles(unix.RLIM_INFINITY)
	ids = append(ids, pushWholeRun(t, server.Push, "refused"))
	requireWholeRuns(t, server.Records, ids...)
}
