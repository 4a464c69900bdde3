package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/collector/confmap"

	"github.com/runstitch/runstitch/cmd/runstitch/internal/collector"
	"github.com/runstitch/runstitch/cmd/runstitch/internal/replay"
	"github.com/runstitch/runstitch/cmd/runstitch/internal/terminal"
	"github.com/runstitch/runstitch/internal/outline"
	"github.com/runstitch/runstitch/internal/savedfiles"
)

const customDialect = "custom"

func newReadCommand() *cobra.Command {
	options := replay.Options{Build: buildInfo(), Dialect: autoDialect}
	var (
		asJSON  bool
		mapping string
	)
	cmd := &cobra.Command{
		Use:   "read FILE...",
		Short: "Explain saved streams, and store nothing",
		Long: `Read shows what the runs in saved streams (SSE or JSON Lines) did and why they
stopped. It uses the same code as serve, and stores nothing. It also takes a log
or curl's output with a stream in it, a HAR file, spans in OTLP JSON, and any of
these in gzip.

"-" is standard input. NAME.1.sse and NAME.2.sse are turns of one run, and
NAME.request.json beside NAME.sse is that turn's request body.

Content is shown, with secrets masked, since the file is your own. It is
exported only with --content.`,
		Example: `  runstitch read chat.sse
  curl -sN http://127.0.0.1:3000/api/chat -d @request.json | runstitch read -
  runstitch read --json captures/*.sse | jq -r .state
  runstitch read --budget tool_calls=5 chat.sse       where would it have been stopped?
  runstitch read --export http://127.0.0.1:4318 chat.sse
  runstitch read --mapping my-agent.yaml my-agent.jsonl`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name a saved stream: runstitch read FILE, or - for standard input")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			options.Files = args
			if mapping != "" {
				if options.Dialect != autoDialect && options.Dialect != customDialect {
					return fmt.Errorf("--mapping describes the dialect %s, and cannot go with --dialect %s", customDialect, options.Dialect)
				}
				options.Dialect = customDialect
				if options.Mapping, err = readMapping(mapping); err != nil {
					return fmt.Errorf("--mapping %s: %w", mapping, rootCause(err))
				}
			} else if options.Dialect == customDialect {
				return errors.New("--dialect custom needs --mapping FILE")
			}
			return read(cmd, options, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&asJSON, "json", false, "print one record per line, as JSON")
	addDialectFlag(cmd, &options.Dialect, customDialect)
	flags.StringVar(&mapping, "mapping", "", "read with the custom dialect's mapping in this YAML `FILE`, and list the events that it leaves unmapped")
	_ = cmd.MarkFlagFilename("mapping", "yaml", "yml")
	addBudgetFlag(cmd, &options.Budget, "show where these limits would have stopped each run")
	addPriceFlag(cmd, &options.Prices)
	addGatedToolsFlag(cmd, &options.GatedTools)
	flags.StringVar(&options.Agent, "agent", "", "the agent's `NAME` in records and traces")
	addExportFlag(cmd, &options.Export)
	flags.BoolVar(&options.ExportContent, "content", false, "export arguments, results, errors and replies too")
	return cmd
}

// readMapping takes the keys that go under `custom` in a config, with that key
// above them or without.
func readMapping(path string) (collector.Keys, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	retrieved, err := confmap.NewRetrievedFromYAML(text)
	if err != nil {
		return nil, err
	}
	keys, err := retrieved.AsConf()
	if err == nil && keys.IsSet(customDialect) {
		keys, err = keys.Sub(customDialect)
	}
	if err != nil {
		return nil, err
	}
	mapping := keys.ToStringMap()
	return mapping, replay.CheckMapping(mapping)
}

func read(cmd *cobra.Command, options replay.Options, asJSON bool) error {
	out, progress := terminal.NewPrinter(cmd.OutOrStdout()), terminal.NewProgress(cmd.ErrOrStderr())
	warnings := warningLog{w: cmd.ErrOrStderr()}
	var unmapped replay.Tally
	options.Hooks = savedfiles.Hooks{
		Progress: progress.Show,
		Warning:  func(message string) { progress.Aside(func() { warnings.add(message) }) },
	}
	if options.Mapping != nil {
		options.Hooks.Unmapped = unmapped.Add
	}
	printed := false
	err := replay.Read(cmd.Context(), options, func(run replay.Run) (err error) {
		progress.Aside(func() {
			if asJSON {
				err = out.JSON(run.Record)
				return
			}
			if printed {
				out.Separator()
			}
			printed, err = true, out.Record(run.Record, run.Stop)
		})
		return err
	})
	progress.Aside(warnings.finish)
	if options.Mapping != nil {
		listUnmapped(cmd.ErrOrStderr(), unmapped.Commonest(), err == nil)
	}
	return err
}

// warningLog shows the first warnings and counts the rest, so that a damaged
// capture does not bury its records.
type warningLog struct {
	w     io.Writer
	count int
}

const mostWarnings = 20

func (l *warningLog) add(message string) {
	l.count++
	if l.count <= mostWarnings {
		fmt.Fprintln(l.w, "warning: "+outline.Inert(message))
	}
}

func (l *warningLog) finish() {
	if l.count > mostWarnings {
		fmt.Fprintf(l.w, "warning: and %d more\n", l.count-mostWarnings)
	}
}

func listUnmapped(w io.Writer, kinds []replay.Count, readAll bool) {
	switch {
	case len(kinds) > 0:
		fmt.Fprintln(w, "\nEvents that the mapping left unmapped:")
	case readAll:
		fmt.Fprintln(w, "\nThe mapping left no event unmapped.")
	}
	for _, kind := range kinds {
		fmt.Fprintf(w, "%8d  %s\n", kind.Times, outline.Inert(kind.Name))
	}
}
