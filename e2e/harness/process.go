package harness

import (
	"bytes"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Process is a running program. A failed test prints the end of its output.
type Process struct {
	t       *testing.T
	cmd     *exec.Cmd
	addrs   []string
	logPath string
	exited  chan struct{}
}

// Start starts cmd and waits until it listens on every one of addrs.
func Start(t *testing.T, cmd *exec.Cmd, addrs ...string) *Process {
	t.Helper()
	p := &Process{t: t, addrs: addrs, logPath: filepath.Join(t.TempDir(), "log")}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// Its own group, so that Kill reaches its children.
	cmd.SysProcAttr.Setpgid = true
	t.Cleanup(func() {
		if p.exited == nil {
			return
		}
		p.Kill()
		if t.Failed() {
			log := p.Log()
			t.Logf("output of %s:\n%s", cmd, log[max(0, len(log)-3000):])
		}
	})
	p.start(cmd)
	return p
}

func (p *Process) start(cmd *exec.Cmd) {
	p.t.Helper()
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(p.t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(p.t, cmd.Start())
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Wait reports the exit code.
		close(exited)
	}()
	for _, addr := range p.addrs {
		p.await("listen on "+addr, func() bool {
			conn, err := net.Dial("tcp", addr)
			return err == nil && conn.Close() == nil
		})
	}
}

func (p *Process) await(what string, done func() bool) {
	p.t.Helper()
	deadline := time.After(Patience)
	for !done() {
		select {
		case <-p.exited:
			require.True(p.t, done(), "%s exited and did not %s", p.cmd.Path, what)
		case <-deadline:
			p.t.Fatalf("%s did not %s", p.cmd.Path, what)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Restart starts the same command again, after Kill or Stop. The log goes on.
func (p *Process) Restart() {
	p.t.Helper()
	p.Wait()
	old := p.cmd
	p.start(&exec.Cmd{Path: old.Path, Args: old.Args, Env: old.Env, Dir: old.Dir, SysProcAttr: old.SysProcAttr})
}

// PID is the process id.
func (p *Process) PID() int {
	return p.cmd.Process.Pid
}

// Log is all that the program has written to its standard output and error.
func (p *Process) Log() string {
	log, _ := os.ReadFile(p.logPath) // start created it.
	return string(log)
}

// WaitLog waits until the log contains text.
func (p *Process) WaitLog(text string) {
	p.t.Helper()
	p.await("log "+text, func() bool { return strings.Contains(p.Log(), text) })
}

// Signal sends a signal and returns at once.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(signal))
}

// Wait waits for the program to end and returns its exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s did not exit", p.cmd.Path)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and requires a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	require.Zero(p.t, p.Wait(), "exit code of %s", p.cmd.Path)
}

// Kill is kill -9.
func (p *Process) Kill() {
	select {
	case <-p.exited:
	default:
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // It may have just ended by itself.
		<-p.exited
	}
}

// Run runs cmd to its end, requires success, and returns its standard output.
func Run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	require.NoError(t, cmd.Start())
	timeout := time.AfterFunc(2*Patience, func() { _ = cmd.Process.Kill() })
	defer timeout.Stop()
	err := cmd.Wait()
	require.NoError(t, err, "%s\n%s%s", cmd, &stdout, &stderr)
	return stdout.String()
}

// RunJSON is Run for a program that prints one JSON value.
func RunJSON[T any](t *testing.T, cmd *exec.Cmd) T {
	t.Helper()
	var value T
	output := Run(t, cmd)
	require.NoError(t, json.Unmarshal([]byte(output), &value), output)
	return value
}
