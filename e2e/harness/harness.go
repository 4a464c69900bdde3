// Package harness starts real programs on loopback for a test, and ends them
// with it. A program that is not installed fails the test; nothing is skipped.
package harness

import (
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Patience bounds every wait. It is long because only a failing test uses it up.
const Patience = 60 * time.Second

var root = sync.OnceValue(func() string {
	dir, _ := os.Getwd()
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "e2e", "go.mod")); err == nil {
			return dir
		}
		dir = filepath.Dir(dir)
	}
	panic("the tests must run inside a checkout")
})

// Path turns a path from the repository's root into an absolute one.
func Path(fromRoot string) string {
	return filepath.Join(root(), fromRoot)
}

// ReadFile returns a file of the repository.
func ReadFile(t *testing.T, fromRoot string) string {
	t.Helper()
	text, err := os.ReadFile(Path(fromRoot))
	require.NoError(t, err)
	return string(text)
}

// WriteFile writes text to a temporary file and returns its path.
func WriteFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Rewrite copies a file of the repository with each old string replaced by the
// new one after it, so that a test can run a shipped example on its own ports.
func Rewrite(t *testing.T, fromRoot string, oldNew ...string) string {
	t.Helper()
	text := ReadFile(t, fromRoot)
	for i := 0; i < len(oldNew); i += 2 {
		require.Contains(t, text, oldNew[i], fromRoot)
	}
	return WriteFile(t, filepath.Base(fromRoot), strings.NewReplacer(oldNew...).Replace(text))
}

// Ports lie below the range that the kernel gives to outgoing connections, so
// that none is taken while its server restarts.
const firstPort, portCount = 10000, 22000

var (
	portOffset = rand.Int32N(portCount)
	portsUsed  atomic.Int32
)

// FreeAddr returns a loopback host:port that nothing listens on.
func FreeAddr(t *testing.T) string {
	t.Helper()
	// A child forked by a parallel test would hold the trial listener open for a moment.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for range portCount {
		port := firstPort + (portOffset+portsUsed.Add(1))%portCount
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port)))
		if listener, err := net.Listen("tcp", addr); err == nil {
			require.NoError(t, listener.Close())
			return addr
		}
	}
	t.Fatal("no free port")
	return ""
}

// Eventually repeats check until none of its assertions fails.
func Eventually(t *testing.T, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, Patience, 50*time.Millisecond)
}
