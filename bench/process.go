package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// process is a server under measurement.
type process struct {
	cmd *exec.Cmd
	// addr takes the load; status is the records API or the metrics endpoint.
	addr, status string
	dir          string
}

func newProcess() *process {
	return &process{addr: freeAddr(), status: freeAddr(), dir: must(os.MkdirTemp(scratch, ""))}
}

func listen(addr string) net.Listener {
	return must(new(net.ListenConfig).Listen(context.Background(), "tcp", addr))
}

func dial(addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(context.Background(), "tcp", addr)
}

func freeAddr() string {
	listener := listen("127.0.0.1:0")
	defer listener.Close()
	return listener.Addr().String()
}

// config writes a file in which ADDR, STATUS and DIR stand for the process's own.
func (p *process) config(text string) string {
	path := filepath.Join(p.dir, "config.yaml")
	check(os.WriteFile(path, []byte(strings.NewReplacer("ADDR", p.addr, "STATUS", p.status, "DIR", p.dir).Replace(text)), 0o600))
	return path
}

func (p *process) start(program string, args ...string) *process {
	p.cmd = exec.CommandContext(context.Background(), program, args...)
	output := must(os.Create(filepath.Join(p.dir, "log")))
	defer output.Close()
	p.cmd.Stdout, p.cmd.Stderr = output, output
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(p.cmd.Start())
	p.await(program+" to listen", func() bool {
		conn, err := dial(p.addr)
		return err == nil && conn.Close() == nil
	})
	time.Sleep(300 * time.Millisecond) // Start-up is not part of any figure.
	return p
}

func (p *process) await(what string, done func() bool) {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			log.Panicf("gave up waiting for %s\n%s", what, must(os.ReadFile(filepath.Join(p.dir, "log"))))
		}
	}
}

func (p *process) stop() {
	check(p.cmd.Process.Kill())
	_ = p.cmd.Wait() // It was killed.
	check(os.RemoveAll(p.dir))
}

// cpu returns the seconds of CPU, user and system, that the process spends on work.
func (p *process) cpu(work func()) float64 {
	const ticksPerSecond = 100
	spent := func() float64 {
		_, stat, _ := strings.Cut(p.proc("stat"), ") ")
		fields := strings.Fields(stat)
		return (must(strconv.ParseFloat(fields[11], 64)) + must(strconv.ParseFloat(fields[12], 64))) / ticksPerSecond
	}
	before := spent()
	work()
	return spent() - before
}

// kibibytes returns VmRSS, the resident memory, or VmHWM, its peak.
func (p *process) kibibytes(key string) float64 {
	_, rest, _ := strings.Cut(p.proc("status"), key+":")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64))
}

func (p *process) proc(name string) string {
	return string(must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, name))))
}

// awaitMetric waits until the series whose names begin so add up to want.
func (p *process) awaitMetric(name string, want int) {
	var sum float64
	p.await(fmt.Sprint(name, " to reach ", want), func() bool {
		sum = 0
		for line := range strings.Lines(string(fetch(http.MethodGet, "http://"+p.status+"/metrics", nil))) {
			if fields := strings.Fields(line); strings.HasPrefix(line, name) {
				sum += must(strconv.ParseFloat(fields[len(fields)-1], 64))
			}
		}
		return int(sum) >= want
	})
	expect(name, int(sum), want)
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}

func send(method, url string, body io.Reader, headers ...string) *http.Response {
	request := must(http.NewRequestWithContext(context.Background(), method, url, body))
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response := must(client.Do(request))
	if response.StatusCode != http.StatusOK {
		log.Panicf("%s: %s: %s", url, response.Status, must(io.ReadAll(response.Body)))
	}
	return response
}

func fetch(method, url string, body io.Reader, headers ...string) []byte {
	response := send(method, url, body, headers...)
	defer response.Body.Close()
	return must(io.ReadAll(response.Body))
}
