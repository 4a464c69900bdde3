// Package job runs one command as one run, for `runstitch exec`.
//
//	command <-> private proxy -> run -> agent_run -> record, store, backend
//
// The proxy is the ordinary receiver. The run between it and the processor makes one
// turn of all the command's requests, and gives it the command's start and ending.
package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"go.opentelemetry.io/collector/component"

	"github.com/runstitch/runstitch/cmd/runstitch/internal/collector"
	"github.com/runstitch/runstitch/cmd/runstitch/internal/process"
	"github.com/runstitch/runstitch/internal/budget"
	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/internal/prices"
	"github.com/runstitch/runstitch/internal/record"
)

// The exit codes that are not the command's own. They are those of timeout(1).
const (
	ExitStopped   = 124
	ExitOwnFault  = 125
	ExitCannotRun = 126
	ExitNotFound  = 127
)

// runIDVariable tells the command the id of its run.
const runIDVariable = "RUNSTITCH_RUN_ID"

// Options say what to run and where its record goes.
type Options struct {
	Build component.BuildInfo
	Args  []string
	// Launcher is the command line that calls clients.Relaunch.
	Launcher []string

	// Labels may have the agent's name, the user and the tags.
	Labels  event.Labels
	Budget  budget.Limits
	Prices  []prices.Config
	Content bool
	// Data is empty if there is no folder to store the record in.
	Data   collector.DataDir
	Export *collector.Backend

	// Warn is told of what goes wrong without ending the job. It is not called while
	// the command runs, since the two share a terminal.
	Warn func(message string)
	// Report is given the record as soon as it is complete, before it is stored.
	Report func(*record.Record)
}

// Run runs the command, and returns the code to exit with. The error says why the
// command was not started.
func Run(ctx context.Context, options Options) (exitCode int, err error) {
	id := ids.NewRun()
	out := startOutputs(ctx, &options, id)
	folder, err := claimRunFolder(options.Data, id)
	if err != nil {
		folder = nil // The store lies beside it, and reports the same trouble.
	}
	engine, err := startProcessor(ctx, &options, folder, out)
	if err != nil {
		out.close(folder)
		return ExitOwnFault, err
	}
	exitCode, release, err := supervise(ctx, &options, newRun(id, engine.live, out))
	engine.shutdown(ctx)
	if err == nil {
		// A second Ctrl-C must not cost the record.
		defer release()
		options.Report(out.record())
	}
	out.close(folder)
	return exitCode, err
}

// supervise takes the command from its start to its run's ending. Until release is
// called, signals do not end this program.
func supervise(ctx context.Context, options *Options, run *run) (exitCode int, release func(), err error) {
	proxy, err := startProxy(ctx, options, run)
	if err != nil {
		return ExitOwnFault, nil, fmt.Errorf("the private proxy did not start: %w", err)
	}
	plan := proxy.plan
	defer plan.Close()
	for _, warning := range plan.Warnings {
		options.Warn(warning)
	}
	plan.Env.Set(runIDVariable, run.key.ID)

	labels := options.Labels
	labels.Source, labels.Route, labels.Trigger = event.SourceExec, string(event.SourceExec), event.TriggerScheduled
	if process.HasTerminal() {
		labels.Trigger = event.TriggerInteractive
	}
	if labels.Agent == "" {
		labels.Agent = event.Name(plan.Agent())
	}
	run.prepare(labels)

	command, err := process.Start(process.Command{Args: plan.Args, Env: plan.Env, Marker: runIDVariable + "=" + run.key.ID})
	if err != nil {
		proxy.shutdown(ctx)
		exitCode, err = startFailure(options.Args[0], err)
		return exitCode, nil, err
	}
	run.begin()
	if limit, ok := options.Budget.Get(event.BudgetDuration); ok {
		defer run.stopAfter(time.Duration(limit) * time.Millisecond).Stop()
	}
	exit := command.Wait(run.stopped)
	proxy.shutdown(ctx)
	verdict := run.verdictActedOn()
	if verdict != nil && !exit.Stopped && verdict.Budget.Name != event.BudgetDuration {
		// The command gave up at the proxy's refusal before it was told to.
		exit = command.StopDescendants(exit)
	}
	if exit.Survivors > 0 {
		options.Warn(fmt.Sprintf("%d of the command's processes could not be ended", exit.Survivors))
	}
	if exit.Stopped {
		exit.Code = ExitStopped
	}
	run.end(endingOf(exit, verdict))
	return exit.Code, command.Release, nil
}

// startFailure returns the exit code for a command that did not start, and the system's reason.
func startFailure(program string, err error) (exitCode int, described error) {
	exitCode = ExitCannotRun
	if process.NotFound(err) {
		exitCode = ExitNotFound
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return exitCode, fmt.Errorf("cannot run %q: %w", program, err)
}

// endingOf goes by the limit, else the signal, else the exit code. A signal goes
// before the code because some agents exit with 0 when they are interrupted.
func endingOf(exit process.Exit, verdict *control.Verdict) event.Event {
	switch {
	case exit.Stopped:
		return event.Event{State: verdict.State(), Reason: verdict.Reason()}
	case exit.InterruptedBy != 0:
		return event.Event{State: event.StateCancelled, Reason: event.ReasonAborted, ProducerEnding: process.SignalName(exit.InterruptedBy)}
	case exit.KilledBy == os.Interrupt, exit.KilledBy == syscall.SIGTERM, exit.KilledBy == syscall.SIGHUP:
		return event.Event{State: event.StateCancelled, Reason: event.ReasonAborted, ProducerEnding: process.SignalName(exit.KilledBy)}
	case exit.KilledBy != 0:
		name := process.SignalName(exit.KilledBy)
		return event.Event{State: event.StateFailed, Reason: event.ReasonAgentError, ErrorType: name, ProducerEnding: name}
	case exit.Code != 0:
		code := strconv.Itoa(exit.Code)
		return event.Event{State: event.StateFailed, Reason: event.ReasonAgentError, ErrorType: "exit_" + code, ProducerEnding: "exit code " + code}
	}
	return event.Event{State: event.StateCompleted, Reason: event.ReasonFinished}
}
