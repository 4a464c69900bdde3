package source

import (
	"time"

	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/lineage"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// TurnSpec says which turn of which run begins.
type TurnSpec struct {
	Tenant string
	// RunID is generated if it is empty.
	RunID string
	// Number counts from 1, and is 1 if it is not set.
	Number int
	Trace  event.Trace
	// Labels are the request's, and override the source's.
	Labels event.Labels
	// Earlier is what the run's previous turn left, if there was one.
	Earlier *lineage.Snapshot
	// FullContent says that the client gets the events, and so all their content.
	FullContent bool
	// StartedAt is the current time if it is not set.
	StartedAt time.Time
}

// NewTurn returns a turn that has emitted nothing yet.
func (env *Env) NewTurn(reading *Reading, spec *TurnSpec, sink turn.Sink) *turn.Turn {
	run := turn.Run{Tenant: spec.Tenant, ID: spec.RunID, Trace: spec.Trace, Labels: reading.Labels, Turn: max(spec.Number, 1)}
	if spec.Earlier != nil {
		run = spec.Earlier.Run
		run.Turn++
	}
	if run.ID == "" {
		run.ID = ids.NewRun()
	}
	if run.Trace.ID == ([16]byte{}) {
		run.Trace.ID = ids.Trace(run.Tenant, run.ID)
	}
	run.Labels.Merge(spec.Labels)
	startedAt := spec.StartedAt
	if startedAt.IsZero() {
		startedAt = env.Clock.Now()
	}
	t := turn.New(run, env.TurnSettings(reading, spec.FullContent), sink, startedAt)
	if spec.Earlier != nil {
		t.Restore(&spec.Earlier.Open)
	}
	return t
}

// TurnSettings returns the settings for a turn. With fullContent, its events carry
// all their content, whatever the policy keeps.
func (env *Env) TurnSettings(reading *Reading, fullContent bool) turn.Settings {
	settings := reading.Settings
	switch {
	case fullContent:
		settings.ContentBytes, settings.Paragraphs = env.MaxEventSize, true
	case env.Content.Keeps():
		settings.ContentBytes = content.ReadBytes
	}
	return settings
}

// Snapshot returns what a later turn needs to go on from where t stands.
func (env *Env) Snapshot(t *turn.Turn) *lineage.Snapshot {
	policy := env.Content
	if env.Deletions.since(RunKey(t), t.StartedAt()) {
		policy = content.PolicyNone
	}
	return &lineage.Snapshot{Run: t.Run(), Open: t.Save(policy)}
}

// RunKey names the run of t.
func RunKey(t *turn.Turn) control.RunKey {
	run := t.Run()
	return control.RunKey{Tenant: run.Tenant, ID: run.ID}
}

// The endings that a source gives a turn whose agent showed none.
var (
	ClientLeft       = turn.Ending{State: event.StateCancelled, Reason: event.ReasonClientDisconnected, Disconnected: true}
	CollectorStopped = turn.Ending{State: event.StateInterrupted, Reason: event.ReasonCollectorRestarted, Inferred: true, Disconnected: true}
	WentSilent       = turn.Ending{State: event.StateInterrupted, Reason: event.ReasonIdleTimeout, Inferred: true}
)

// StoppedBy is the ending of a turn that we ended at a verdict.
func StoppedBy(verdict *control.Verdict) turn.Ending {
	return turn.Ending{State: verdict.State(), Reason: verdict.Reason(), Disconnected: true}
}
