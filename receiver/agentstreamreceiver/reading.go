package agentstreamreceiver

import (
	"cmp"
	"slices"
	"strings"

	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect/all"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/stream"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/waiting"
)

const hintUnknownDialect = "A stream is in no dialect that Runstitch knows. It is forwarded, but not read: " +
	"set `dialect`, or describe it under `custom`"

// reading is a ReadingConfig made ready for use.
type reading struct {
	labels   event.Labels
	settings turn.Settings
	// dialects are the candidates; fixed is the one that the config names.
	dialects []*dialect.Dialect
	fixed    *dialect.Dialect
}

func newReading(source event.Source, route string, cfg *ReadingConfig) (*reading, error) {
	r := &reading{
		labels:   event.Labels{Source: source, Route: route, Agent: event.Name(cfg.Agent), Trigger: cmp.Or(cfg.Trigger, event.TriggerInteractive)},
		settings: turn.Settings{FailureWhen: cfg.FailureWhen, Untimed: source == event.SourceFile},
		dialects: all.Dialects(cfg.Dialects),
	}
	if cfg.FailureWhen == nil {
		r.settings.FailureWhen = turn.DefaultFailureRules()
	}
	if globs := cfg.GatedTools; globs != nil {
		r.settings.Gated = func(tool string) bool {
			return slices.ContainsFunc(globs, func(glob string) bool {
				glob = strings.TrimSpace(glob)
				return glob != "none" && turn.MatchTool(glob, tool)
			})
		}
	}
	return r.withDialect(cfg.Dialect)
}

// withDialect returns a reading that takes every stream to be in that dialect.
func (r *reading) withDialect(name string) (*reading, error) {
	if name == "" || name == dialectAuto {
		return r, nil
	}
	if fixed := r.dialect(name); fixed != nil {
		narrowed := *r
		narrowed.fixed = fixed
		return &narrowed, nil
	}
	names := []string{dialectAuto}
	for _, d := range r.dialects {
		names = append(names, d.Name)
	}
	return nil, oneOf("name", name, names...)
}

func (r *reading) dialect(name string) *dialect.Dialect {
	for _, d := range r.dialects {
		if d.Name == name {
			return d
		}
	}
	return nil
}

// recognize returns the dialect to whose agents the request is plainly sent.
func (r *reading) recognize(request *dialect.Request) (found *dialect.Dialect, opening dialect.Opening) {
	for _, d := range r.dialects {
		if d.Recognize == nil || r.fixed != nil && d != r.fixed && d.Name != r.fixed.Refines {
			continue
		}
		plainly := false
		_ = stream.Contain(func() error { opening, plainly = d.Recognize(request); return nil }) // A fault is a no.
		if plainly {
			// They would keep the whole body in memory.
			for _, text := range []*string{&opening.Labels.ConversationID, &opening.Labels.MessageID, &opening.Labels.Model, &opening.Labels.Agent, &opening.Scope} {
				*text = strings.Clone(event.Name(*text))
			}
			for i, key := range opening.Keys {
				opening.Keys[i] = strings.Clone(event.Name(key))
			}
			return cmp.Or(r.fixed, d), opening
		}
	}
	return nil, dialect.Opening{}
}

// isErrand reports whether some dialect knows the request not to begin a turn.
func (r *reading) isErrand(request *dialect.Request) bool {
	return slices.ContainsFunc(r.dialects, func(d *dialect.Dialect) bool { return d.Errand != nil && d.Errand(request) })
}

// newReader returns a reader for one stream.
func (r *streamReceiver) newReader(reading *reading, source stream.Source) *stream.Reader {
	reader := &stream.Reader{
		Splitter: frame.Splitter{MaxBytes: r.cfg.MaxEventSize},
		Dialects: reading.dialects, Request: &dialect.Request{}, Source: source,
	}
	if reading.fixed != nil {
		reader.Dialects = nil
		reader.Use(reading.fixed)
	}
	return reader
}

// turnSpec says which turn of which run begins.
type turnSpec struct {
	tenant string
	// runID is made up if it is empty.
	runID  string
	number int
	trace  event.Trace
	// labels are the request's, and go before the source's.
	labels event.Labels
	// earlier is what the run's previous turn left, if there was one.
	earlier *waiting.Entry
	// shown says that the requester gets the events, with all their content.
	shown bool
}

func (r *streamReceiver) newTurn(reading *reading, spec *turnSpec, sink turn.Sink) *turn.Turn {
	run := turn.Run{Tenant: spec.tenant, ID: spec.runID, Trace: spec.trace, Labels: reading.labels, Turn: max(spec.number, 1)}
	if earlier := spec.earlier; earlier != nil {
		run = earlier.Run()
		run.Turn++
	}
	if run.ID == "" {
		run.ID = ids.NewRun()
	}
	if run.Trace.ID == ([16]byte{}) {
		run.Trace.ID = ids.Trace(run.Tenant, run.ID)
	}
	run.Labels.Merge(spec.labels)
	settings := reading.settings
	switch {
	case spec.shown:
		settings.ContentBytes, settings.Paragraphs = r.cfg.MaxEventSize, true
	case r.cfg.Content.Keeps():
		settings.ContentBytes = content.ReadBytes
	}
	t := turn.New(run, settings, sink, r.clock.Now())
	if spec.earlier != nil {
		t.Restore(&spec.earlier.Open)
	}
	return t
}

// stoppedAt is the ending of a run that we ended at a budget.
func stoppedAt(budget *event.Budget) turn.Ending {
	return turn.Ending{State: event.StateBudgetExhausted, Reason: event.Reason(budget.Name), Disconnected: true}
}
