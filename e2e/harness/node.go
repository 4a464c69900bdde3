package harness

import (
	"net"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// Node is a command for a TypeScript file of the repository, which Node runs as
// it is. The script finds the browser's path in CHROMIUM.
func Node(fromRoot string, args ...string) *exec.Cmd {
	cmd := exec.Command("node", append([]string{Path(fromRoot)}, args...)...)
	cmd.Env = os.Environ()
	if chromium, err := exec.LookPath("chromium"); err == nil && os.Getenv("CHROMIUM") == "" {
		cmd.Env = append(cmd.Env, "CHROMIUM="+chromium)
	}
	return cmd
}

// NodeServer starts a Node command that listens on 127.0.0.1:$PORT, and returns its URL.
func NodeServer(t *testing.T, cmd *exec.Cmd) (*Process, string) {
	t.Helper()
	addr := FreeAddr(t)
	cmd.Env = append(cmd.Env, "PORT="+Port(t, addr))
	return Start(t, cmd, addr), "http://" + addr
}

// Port is the port of a host:port.
func Port(t *testing.T, addr string) string {
	t.Helper()
	_, port, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	return port
}
