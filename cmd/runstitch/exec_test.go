//go:build unix

package main

import (
	"bufio"
	"cmp"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/term"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

// exec takes over its process's signals and children, so the test binary is started
// again: as runstitch, and as the agent that this runs.
func TestMain(m *testing.M) {
	switch {
	case os.Getenv("TEST_AS_PROGRAM") == "":
		os.Exit(m.Run())
	case os.Args[1] == "agent":
		loopOverTools()
	default:
		main()
	}
}

// loopOverTools answers the model's calls until it asks for none. It takes no notice
// of a refusal, so only exec can end it then.
func loopOverTools() {
	messages := `{"role":"user","content":"go"}`
	for {
		request := `{"model":"` + cmp.Or(os.Getenv("MODEL"), "gpt-4o") + `","stream":true,"stream_options":{"include_usage":true},"messages":[` + messages + `]}`
		response, err := http.Post(os.Getenv("OPENAI_BASE_URL")+"/chat/completions", "application/json", strings.NewReader(request))
		if err != nil {
			panic(err)
		}
		body, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if strings.Contains(string(body), "budget_exhausted") {
			time.Sleep(time.Hour)
		}
		call := gjson.GetBytes(body[len("data: "):], "choices.0.delta.tool_calls.0")
		if !call.Exists() {
			fmt.Println("answered")
			return
		}
		fmt.Println("ran a tool")
		if os.Getenv("NEVER_ANSWER") != "" {
			return
		}
		messages += `,{"role":"assistant","tool_calls":[` + call.Raw + `]},{"role":"tool","tool_call_id":` + call.Get("id").Raw + `,"content":"fine"}`
	}
}

// scriptedModel asks for the given number of calls in each conversation, and then
// answers. Each response has 100 tokens of input and 10 of output.
func scriptedModel(calls int, requests *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		body, _ := io.ReadAll(r.Body)
		step := int(gjson.GetBytes(body, "messages.#").Int() / 2)
		delta, reason := `{"role":"assistant","content":"Done."}`, "stop"
		if step < calls {
			call := fmt.Sprintf(`{"index":0,"id":"call_%d","type":"function","function":{"name":"search","arguments":"{\"page\":%[1]d}"}}`, step)
			delta, reason = `{"role":"assistant","tool_calls":[`+call+`]}`, "tool_calls"
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, rest := range []string{
			`[{"index":0,"delta":` + delta + `}]`, `[{"index":0,"delta":{},"finish_reason":"` + reason + `"}]`,
			`[],"usage":{"prompt_tokens":100,"completion_tokens":10}`,
		} {
			fmt.Fprintf(w, `data: {"id":"r%d","object":"chat.completion.chunk","model":%s,"choices":%s}`+"\n\n", step, gjson.GetBytes(body, "model").Raw, rest)
			_ = http.NewResponseController(w).Flush()
		}
		fmt.Fprint(w, "data: [DONE]\n\n")
	}
}

// machine is a user's folders, with a model server on loopback behind every upstream.
type machine struct {
	t         *testing.T
	dir, data string
	model     string
	env       []string
	requests  atomic.Int64
}

func newMachine(t *testing.T, calls int) *machine {
	t.Parallel()
	m := &machine{t: t, dir: t.TempDir(), data: t.TempDir()}
	model := httptest.NewServer(scriptedModel(calls, &m.requests))
	t.Cleanup(model.Close)
	self, err := os.Executable()
	require.NoError(t, err)
	m.model, m.env = model.URL, []string{
		"TEST_AS_PROGRAM=1", "SELF=" + self, "HOME=" + m.dir, "TMPDIR=" + m.dir, "PATH=/usr/bin:/bin",
		"OPENAI_BASE_URL=" + model.URL + "/v1", "ANTHROPIC_BASE_URL=" + model.URL, "GOOGLE_GEMINI_BASE_URL=" + model.URL,
	}
	return m
}

// execution is one runstitch exec around a shell script.
type execution struct {
	*exec.Cmd
	stdout, stderr output
}

func (m *machine) command(script string, flags ...string) *execution {
	self, _ := os.Executable()
	args := append(append([]string{"exec", "--data", m.data}, flags...), "--", "sh", "-c", script)
	e := &execution{Cmd: exec.CommandContext(m.t.Context(), self, args...)}
	e.Env, e.Dir, e.Stdout, e.Stderr, e.WaitDelay = m.env, m.dir, &e.stdout, &e.stderr, time.Second
	e.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return e
}

func (m *machine) run(script string, flags ...string) *execution {
	e := m.command(script, flags...)
	require.NoError(m.t, e.Start())
	e.wait()
	return e
}

// start returns once the script has printed "ready".
func (m *machine) start(script string, flags ...string) *execution {
	e := m.command(script, flags...)
	require.NoError(m.t, e.Start())
	m.await(&e.stdout, "ready")
	return e
}

func (m *machine) await(printed *output, text string) {
	m.t.Helper()
	require.Eventually(m.t, func() bool { return strings.Contains(printed.String(), text) }, patience, 5*time.Millisecond, "no %q", text)
}

func (e *execution) wait() (exitCode int) {
	defer time.AfterFunc(patience, func() { _ = e.Process.Kill() }).Stop()
	_ = e.Wait() // The exit code tells all.
	return e.ProcessState.ExitCode()
}

func (m *machine) onlyRecord() record.Record {
	m.t.Helper()
	rows := records(m.t, succeed(m.t, "runs", "--json", "--data", m.data))
	require.Len(m.t, rows, 1)
	return records(m.t, succeed(m.t, "show", rows[0].ID, "--json", "--data", m.data))[0]
}

// running returns those processes that are alive of the ones that scripts have noted in the file "pids".
func (m *machine) running() (alive []int) {
	noted, err := os.ReadFile(filepath.Join(m.dir, "pids"))
	require.NoError(m.t, err)
	for field := range strings.FieldsSeq(string(noted)) {
		pid, err := strconv.Atoi(field)
		require.NoError(m.t, err)
		stat, _ := os.ReadFile("/proc/" + field + "/stat")
		if syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ") {
			alive = append(alive, pid)
		}
	}
	return alive
}

// stubbornChildren starts a process that ignores SIGTERM, and an orphan in a process
// group of its own.
const stubbornChildren = `(trap '' TERM; exec sleep 600) & echo $! >>pids
perl -e 'setpgrp; if ($pid = fork) { print "$pid\n" } else { sleep 600 }' >>pids
`

func TestExecMakesOneRunOfAllThatTheCommandAsks(t *testing.T) {
	m := newMachine(t, 2)
	summary := filepath.Join(m.dir, "summary.md")
	require.NoError(t, os.WriteFile(summary, []byte("An earlier step."), 0o600))
	e := m.command(`cat; "$SELF" agent; sleep 0.3; "$SELF" agent >/dev/null & "$SELF" agent >/dev/null; wait; echo "$RUNSTITCH_RUN_ID" >&2`,
		"--agent", "nightly", "--summary", summary, "--user", "ann", "--tags", "v=2")
	e.Stdin = strings.NewReader("input\n")
	require.NoError(t, e.Run(), e.stderr.String())
	assert.Equal(t, "input\nran a tool\nran a tool\nanswered\n", e.stdout.String())

	run := m.onlyRecord()
	assert.Regexp(t, `^`+run.ID+`\n■ completed +The command ended by itself`, e.stderr.String())
	assert.Equal(t, event.StateCompleted, run.State)
	assert.Equal(t, []record.Text{"exec", "nightly", "scheduled", "gpt-4o"}, []record.Text{run.Source, run.Agent, run.Trigger, run.Model})
	assert.Empty(t, run.Gaps)
	require.Len(t, run.Tools, 6, "each conversation has a call_0 and a call_1")
	for _, tool := range run.Tools {
		assert.Equal(t, event.OutcomeReturned, tool.Outcome)
		assert.Empty(t, tool.Arguments)
	}
	assert.Equal(t, event.Known(900), run.Usage.InputTokens)
	assert.GreaterOrEqual(t, run.Usage.DurationMS.Int(), int64(300))

	written, err := os.ReadFile(summary)
	require.NoError(t, err)
	assert.Contains(t, string(written), "An earlier step.\n\n# Run "+run.ID)
	left, err := os.ReadDir(filepath.Join(m.data, "exec"))
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestExecEndsEveryDescendantAtALimit(t *testing.T) {
	for budget, want := range map[string]struct{ tools, requests int }{
		"tool_calls=3": {3, 4},
		"tokens=250":   {3, 3},
		"cost=0.001":   {3, 3},
	} {
		t.Run(budget, func(t *testing.T) {
			m := newMachine(t, 100)
			e := m.run(stubbornChildren+`"$SELF" agent & echo $! >>pids; wait`, "--budget", budget)
			assert.Equal(t, 124, e.ProcessState.ExitCode(), e.stderr.String())
			assert.LessOrEqual(t, strings.Count(e.stdout.String(), "ran a tool"), want.tools)
			assert.EqualValues(t, want.requests, m.requests.Load())
			assert.Empty(t, m.running())
			run := m.onlyRecord()
			assert.Equal(t, event.StateBudgetExhausted, run.State)
			assert.True(t, strings.HasPrefix(budget, string(run.Reason)+"="), run.Reason)
		})
	}
}

func TestExecHoldsAModelWithNoPriceToACostLimit(t *testing.T) {
	m := newMachine(t, 100)
	m.env = append(m.env, "MODEL=our-own")
	e := m.run(`"$SELF" agent`, "--budget", "cost=1")
	assert.Equal(t, 124, e.ProcessState.ExitCode())
	assert.EqualValues(t, 1, m.requests.Load())
	assert.Contains(t, e.stderr.String(), "--price")

	m.data = t.TempDir()
	assert.Equal(t, 124, m.run(`"$SELF" agent`, "--budget", "cost=1", "--price", "model=our-*, input=4000, output=0").ProcessState.ExitCode())
	assert.EqualValues(t, 1+3, m.requests.Load())
}

func TestExecLetsALastAnswerPassItsTokenLimit(t *testing.T) {
	m := newMachine(t, 1)
	e := m.run(`"$SELF" agent; sleep 0.2; echo saved`, "--budget", "tokens=150")
	assert.Zero(t, e.ProcessState.ExitCode())
	assert.Equal(t, "ran a tool\nanswered\nsaved\n", e.stdout.String())
	run := m.onlyRecord()
	assert.Equal(t, event.StateCompleted, run.State)
	assert.Equal(t, event.BudgetExhausted, run.Budgets[0].Status)
}

func TestExecsDurationIsTheWallClock(t *testing.T) {
	m := newMachine(t, 0)
	e := m.run(`trap '' TERM; echo $$ >>pids; `+stubbornChildren+`sleep 600`, "--budget", "duration=1s, tool_calls=1")
	assert.Equal(t, 124, e.ProcessState.ExitCode())
	assert.Empty(t, m.running())
	run := m.onlyRecord()
	assert.Equal(t, event.StateBudgetExhausted, run.State)
	assert.EqualValues(t, event.BudgetDuration, run.Reason)
	assert.Contains(t, run.Gaps, event.GapNoModelTraffic)
	for _, count := range []event.Count{run.Usage.ToolCalls, run.Usage.Retries, run.Usage.InputTokens} {
		assert.False(t, count.Known())
	}
	assert.Equal(t, event.BudgetUnknown, run.Budgets[0].Status)
}

func TestExecsEndingComesFromTheExit(t *testing.T) {
	for script, want := range map[string]struct {
		code    int
		state   event.State
		summary string
	}{
		`"$SELF" agent; exit 7`: {7, event.StateFailed, "exit code 7"},
		`kill -KILL $$`:         {137, event.StateFailed, "SIGKILL"},
		`kill -TERM $$`:         {143, event.StateCancelled, "SIGTERM"},
	} {
		t.Run(want.summary, func(t *testing.T) {
			m := newMachine(t, 0)
			assert.Equal(t, want.code, m.run(script).ProcessState.ExitCode())
			run := m.onlyRecord()
			assert.Equal(t, want.state, run.State)
			assert.Contains(t, run.Summary, want.summary)
		})
	}
}

func TestExecLeavesWhatACommandThatEndedByItselfStarted(t *testing.T) {
	m := newMachine(t, 0)
	assert.Zero(t, m.run(`sleep 600 >/dev/null 2>&1 & echo $! >>pids`).ProcessState.ExitCode())
	alive := m.running()
	require.Len(t, alive, 1)
	require.NoError(t, syscall.Kill(alive[0], syscall.SIGKILL))
}

func TestExecsOwnExitCodes(t *testing.T) {
	m := newMachine(t, 0)
	require.NoError(t, os.WriteFile(filepath.Join(m.dir, "text"), []byte("exit 9\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(m.dir, "script"), []byte("exit 9\n"), 0o700))
	for line, want := range map[string]int{
		"--budget duration=5 -- true": 125, "--nope true": 125, "": 125, "./text": 126, "no-such-program": 127, "./nothing": 127, "./script --help": 9,
	} {
		e := m.command("")
		e.Args = append(e.Args[:4], strings.Fields(line)...)
		require.NoError(t, e.Start())
		assert.Equal(t, want, e.wait(), line)
		assert.Equal(t, want != 9, strings.HasPrefix(e.stderr.String(), "runstitch: "), e.stderr.String())
	}
	assert.Equal(t, record.Text("script"), m.onlyRecord().Agent, "a command that never ran has no record")
}

// countsInterrupts exits with 0 a moment after SIGINT, and leaves its children running.
const countsInterrupts = stubbornChildren + `exec perl -e '$| = 1; $SIG{INT} = sub { $n++ }; print "ready\n"; select(undef, undef, undef, 0.02) until $n;
select(undef, undef, undef, 0.05) for 1..8; print "interrupts: $n\n"'`

func TestExecPassesASignalOnOnce(t *testing.T) {
	for name, sign := range map[string]int{"to exec": 1, "to its process group": -1} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, 0)
			e := m.start(countsInterrupts)
			require.NoError(t, syscall.Kill(sign*e.Process.Pid, syscall.SIGINT))
			assert.Zero(t, e.wait())
			assert.Contains(t, e.stdout.String(), "interrupts: 1\n")
			assert.Empty(t, m.running())
			assert.Equal(t, event.StateCancelled, m.onlyRecord().State)
		})
	}
}

// onTerminal starts e with a terminal as its input and output.
func (m *machine) onTerminal(e *execution) (keyboard, terminal *os.File) {
	keyboard, terminal, err := pty.Open()
	require.NoError(m.t, err)
	m.t.Cleanup(func() { _, _ = keyboard.Close(), terminal.Close() })
	e.Stdin, e.Stdout, e.Stderr, e.SysProcAttr.Setctty = terminal, terminal, terminal, true
	require.NoError(m.t, e.Start())
	go func() { _, _ = bufio.NewReader(keyboard).WriteTo(&e.stdout) }()
	return keyboard, terminal
}

func TestExecOnATerminal(t *testing.T) {
	m := newMachine(t, 0)
	e := m.command(`read line; test -t 1 && echo "got $line"; ` + countsInterrupts)
	keyboard, _ := m.onTerminal(e)
	fmt.Fprint(keyboard, "hello\n")
	m.await(&e.stdout, "ready")
	fmt.Fprint(keyboard, "\x03")
	m.await(&e.stdout, "cancelled")
	assert.Zero(t, e.wait())
	assert.Regexp(t, `(?s)got hello.*interrupts: 1\r`, e.stdout.String())
	assert.Empty(t, m.running())
	assert.EqualValues(t, event.TriggerInteractive, m.onlyRecord().Trigger)
}

func TestExecRestoresTheTerminalOfACommandThatItKilled(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the terminal is revoked when its session ends")
	}
	m := newMachine(t, 0)
	e := m.command(`read line; stty raw -echo; "$SELF" agent; "$SELF" agent`, "--budget", "tokens=1")
	keyboard, terminal := m.onTerminal(e)
	before, err := term.GetState(int(terminal.Fd()))
	require.NoError(t, err)
	fmt.Fprint(keyboard, "\n")
	assert.Equal(t, 124, e.wait())
	after, err := term.GetState(int(terminal.Fd()))
	require.NoError(t, err)
	assert.Equal(t, before, after)
}

func TestTwentyExecsBesideAServeLoseNothing(t *testing.T) {
	m := newMachine(t, 1)
	var all sync.WaitGroup
	defer all.Wait()
	for range 20 {
		e := m.command(`"$SELF" agent`)
		all.Go(func() { assert.NoError(t, e.Run(), e.stderr.String()) })
	}
	background(t, "Records", "serve", "--data", m.data, "--ui", "0", "--push", "0")
	all.Wait()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		rows := records(c, runstitch(t, "runs", "--json", "--data", m.data, "--state", "completed").stdout)
		assert.Len(c, rows, 20)
		for _, row := range rows {
			assert.Equal(c, event.Known(1), row.Usage.ToolCalls)
			assert.Empty(c, row.Gaps)
		}
	}, patience, 100*time.Millisecond)
}

func TestAKilledExecLeavesNoRecordRunning(t *testing.T) {
	m := newMachine(t, 2)
	e := m.start(`"$SELF" agent; echo $$ >>pids; echo ready; exec sleep 600`)
	require.Eventually(t, func() bool {
		rows := records(t, runstitch(t, "runs", "--json", "--data", m.data).stdout)
		return len(rows) == 1 && rows[0].State == event.StateRunning && rows[0].Usage.InputTokens == event.Known(300)
	}, patience, 50*time.Millisecond)
	require.NoError(t, e.Process.Kill())
	e.wait()
	if runtime.GOOS != "linux" {
		require.NoError(t, syscall.Kill(m.running()[0], syscall.SIGKILL))
	}
	assert.Eventually(t, func() bool { return len(m.running()) == 0 }, patience, 10*time.Millisecond)

	run := m.onlyRecord()
	assert.Equal(t, event.StateInterrupted, run.State)
	assert.Equal(t, event.Known(2), run.Usage.ToolCalls)
	assert.Equal(t, event.Known(300), run.Usage.InputTokens)
	assert.NoDirExists(t, filepath.Join(m.data, "exec", run.ID))
}

func TestAStoreThatCannotBeWrittenDoesNotCostTheJob(t *testing.T) {
	m := newMachine(t, 100)
	database := filepath.Join(m.data, "runs.db")
	require.NoError(t, os.Mkdir(database, 0o700))
	e := m.run(`"$SELF" agent`, "--budget", "tool_calls=1", "--export", "http://127.0.0.1:1", "--summary", m.dir)
	assert.Equal(t, 124, e.ProcessState.ExitCode())
	for _, want := range []string{"budget exhausted", "the record is not stored yet", "--export: ", "--summary: "} {
		assert.Contains(t, e.stderr.String(), want)
	}
	require.NoError(t, os.Remove(database))
	assert.Equal(t, event.StateBudgetExhausted, m.onlyRecord().State)

	e = m.run(`"$SELF" agent`, "--budget", "tool_calls=1", "--data", filepath.Join(database, "below-a-file"))
	assert.Equal(t, 124, e.ProcessState.ExitCode())
	assert.Contains(t, e.stderr.String(), "the record was not stored")
}

func TestExecStoresItsRecordThoughNobodyReadsItsVerdict(t *testing.T) {
	m := newMachine(t, 0)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, reader.Close())
	e := m.command(`exit 3`)
	e.Stderr = writer
	require.NoError(t, e.Start())
	assert.Equal(t, 3, e.wait())
	assert.Equal(t, event.StateFailed, m.onlyRecord().State)
}

func TestExecReachesAnUpstreamThroughTheUsersProxy(t *testing.T) {
	m := newMachine(t, 0)
	// The model server stands in for the proxy: the upstream's name does not exist.
	m.env = append(m.env, "HTTP_PROXY="+m.model, "OPENAI_BASE_URL=http://model.invalid/v1")
	e := m.run(`"$SELF" agent`)
	assert.Equal(t, "answered\n", e.stdout.String())
	assert.Equal(t, event.Known(100), m.onlyRecord().Usage.InputTokens)
}

func TestExecTrustsTheCertificatesThatItsClientsDo(t *testing.T) {
	m := newMachine(t, 0)
	model := httptest.NewTLSServer(scriptedModel(0, &m.requests))
	defer model.Close()
	authority := file(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: model.Certificate().Raw})))
	plain := slices.Concat(m.env, []string{"OPENAI_BASE_URL=" + model.URL + "/v1"})
	for _, name := range []string{"NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"} {
		m.env, m.data = append(slices.Clip(plain), name+"="+authority), t.TempDir()
		m.run(`"$SELF" agent`)
		assert.Equal(t, event.Known(100), m.onlyRecord().Usage.InputTokens, name)
	}
}

func TestExecOverridesTheConfigOfAClientThatAScriptStarts(t *testing.T) {
	m := newMachine(t, 0)
	require.NoError(t, os.WriteFile(filepath.Join(m.dir, "codex"), []byte("#!/bin/sh\nprintf '%s\\n' \"$@\"\n"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(m.dir, "config.toml"), []byte("openai_base_url = '"+m.model+"/v1'"), 0o600))
	m.env = append(m.env, "PATH="+m.dir+":/usr/bin:/bin", "CODEX_HOME="+m.dir)
	assert.Regexp(t, `^-c\nopenai_base_url="http://127\.0\.0\.1:\d+/\w+/1/\S+/v1"\nexec\ntwo words\n$`, m.run(`codex exec 'two words'`).stdout.String())
}

func TestStopEndsAnExec(t *testing.T) {
	m := newMachine(t, 0)
	e := m.start(`echo $$ >>pids; echo "$RUNSTITCH_RUN_ID ready"; exec sleep 600`)
	id := strings.Fields(e.stdout.String())[0]
	require.Eventually(t, func() bool { return runstitch(t, "show", id, "--data", m.data).code == 0 }, patience, 50*time.Millisecond)
	assert.Equal(t, "The command is being ended.\n", succeed(t, "stop", id, "--data", m.data))
	assert.Equal(t, 124, e.wait())
	assert.Empty(t, m.running())
	run := m.onlyRecord()
	assert.Equal(t, event.StateCancelled, run.State)
	assert.EqualValues(t, event.ReasonOperator, run.Reason)
}

func TestExecCountsRepeatsThatAreNeverAnswered(t *testing.T) {
	m := newMachine(t, 1)
	e := m.run(`for i in 1 2 3 4; do NEVER_ANSWER=1 "$SELF" agent; done`, "--budget", "repeats=2")
	assert.Equal(t, 124, e.ProcessState.ExitCode(), e.stderr.String())
	assert.Equal(t, "ran a tool\nran a tool\n", e.stdout.String())
}
