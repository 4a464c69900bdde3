package main

import (
	"context"
	"encoding/json"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

func startNginx(upstream string) *process {
	p := newProcess()
	return p.start("nginx", "-e", "stderr", "-c", p.config(`
daemon off; master_process off; pid DIR/pid;
events { worker_connections 16384; }
http {
  access_log off; client_max_body_size 0; keepalive_requests 1000000;
  client_body_temp_path DIR/body; proxy_temp_path DIR/proxy; fastcgi_temp_path DIR/f; uwsgi_temp_path DIR/u; scgi_temp_path DIR/s;
  upstream agent { server `+upstream+`; keepalive 64; keepalive_requests 1000000; }
  server {
    listen ADDR backlog=4096;
    location / {
      proxy_pass http://agent; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_buffering off; proxy_request_buffering off; proxy_read_timeout 1h;
    }
  }
}`))
}

func startBareProxy(upstream string) *process {
	p := newProcess()
	return p.start(must(os.Executable()), "-bare-proxy", upstream, p.addr)
}

func serveBareProxy(addr, upstream string) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream})
	proxy.Transport = client.Transport
	server := http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		check(http.NewResponseController(w).EnableFullDuplex())
		proxy.ServeHTTP(w, r)
	})}
	log.Fatal(server.Serve(listen(addr)))
}

// serve starts `runstitch serve` with its defaults: saved state and SQLite records.
func serve(flags ...string) func(upstream string) *process {
	return func(upstream string) *process {
		p := newProcess()
		return p.start(*runstitch, append(p.serveArgs(upstream), flags...)...)
	}
}

func (p *process) serveArgs(upstream string) []string {
	return []string{"serve", "--upstream", "http://" + upstream, "--listen", p.addr, "--ui", p.status, "--push", freeAddr(), "--data", p.dir}
}

// printConfig returns the config that `runstitch serve` makes of its flags.
func (p *process) printConfig(upstream string, flags ...string) string {
	args := slices.Concat(p.serveArgs(upstream), flags, []string{"--print-config"})
	return string(must(exec.CommandContext(context.Background(), *runstitch, args...).Output()))
}

// awaitRecords waits until so many runs are stored as completed, and checks the
// newest one's calls. Peers store nothing.
func (p *process) awaitRecords(runs, calls int) {
	if p.cmd.Args[0] != *runstitch {
		return
	}
	api := func(path string, into any) {
		check(json.Unmarshal(fetch(http.MethodGet, "http://"+p.status+"/api/v1/"+path, nil), into))
	}
	var totals struct{ States map[string]int }
	p.await("the records", func() bool {
		api("totals", &totals)
		return totals.States["completed"] >= runs
	})
	expect("completed runs", totals.States["completed"], runs)
	var list struct{ Runs []struct{ ID string } }
	api("runs?limit=1", &list)
	var record struct {
		Tools []struct{ Outcome string }
		Gaps  []string
	}
	api("runs/"+list.Runs[0].ID, &record)
	expect("calls in a record", len(record.Tools), calls)
	expect("gaps in a record", strings.Join(record.Gaps, ","), "")
}

// startCollector runs one pipeline into the nop exporter, with its own metrics on.
func startCollector(program, components, signal, receiver, processor string) *process {
	p := newProcess()
	extensions := ""
	if strings.Contains(components, "file_storage") {
		components += "\nextensions: {file_storage: {directory: DIR, fsync: true}}"
		extensions = "file_storage"
	}
	host, port, _ := strings.Cut(p.status, ":")
	args := []string{"--config", p.config(components + `
exporters: {nop: {}}
service:
  extensions: [` + extensions + `]
  telemetry: {metrics: {readers: [{pull: {exporter: {prometheus: {host: ` + host + `, port: ` + port + `}}}}]}}
  pipelines: {` + signal + `: {receivers: [` + receiver + `], processors: [` + processor + `], exporters: [nop]}}
`)}
	if program == *runstitch {
		args = append([]string{"serve"}, args...)
	}
	return p.start(program, args...)
}

func startPushCollector() *process {
	return startCollector(*runstitch, "receivers: {agent_stream: {push: {endpoint: ADDR}}}\nprocessors: {agent_run: {}}", "traces", "agent_stream", "agent_run")
}
