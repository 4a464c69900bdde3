package agentrunprocessor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/quota"
	"github.com/runstitch/runstitch/internal/statestore"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/foreign"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/registry"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/snapshot"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/stats"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/streamed"
)

// savedState is what the storage held, by the part that reads it.
type savedState struct {
	batches, version1 statestore.Series
	values            map[string][]byte
}

func newSavedState() *savedState {
	return &savedState{batches: statestore.Series{}, version1: statestore.Series{}, values: map[string][]byte{}}
}

func (s *savedState) add(key string, value []byte) {
	if !s.batches.Add(outbox.Prefix, key, value) && !s.version1.Add(snapshot.V1Prefix, key, value) {
		s.values[key] = slices.Clone(value)
	}
}

// startEngines opens the storage, if any, and gives the engines what it holds.
func (p *runProcessor) startEngines(ctx context.Context) error {
	saved := newSavedState()
	store, err := statestore.Open(ctx, p.host, statestore.Settings{
		Storage: p.config.Storage, Kind: component.KindProcessor, ID: p.settings.ID, Logger: p.settings.Logger,
		Load: saved.add, Collect: p.collectCommit,
	})
	if store == nil && err != nil {
		return err
	}
	advice := "Make room if the disk is full, or else repair the state file or move it away; it is tried again every few seconds"
	if err != nil {
		*saved = *newSavedState()
	} else if tooNew := snapshot.CheckVersion(saved.version1); tooNew != nil {
		err = errors.Join(fmt.Errorf("%w: %w", statestore.ErrUnavailable, tooNew), store.Close(ctx))
		store, p.unavailable, advice = nil, err, "Move the state file away, and restart"
	}
	p.store = store
	if err != nil {
		p.logger.Error("Live streams are stitched from memory, and senders that need a durable answer are refused. "+advice, zap.Error(err))
		p.report(nil)
	}
	// A migration must be committed whole, so the store learns of changes only once
	// both engines have loaded.
	p.streamed.start(nil)
	p.foreign.start(nil)
	if store == nil {
		return nil
	}
	p.outbox.SaveTo(store)
	_ = p.takeUp(ctx, saved) // The engines have just been started.
	p.streamed.start(store)
	p.foreign.start(store)
	store.Touch()
	store.Retry(func() error {
		if err := snapshot.CheckVersion(saved.version1); err != nil {
			return err
		}
		return p.takeUp(context.WithoutCancel(ctx), saved)
	})
	return nil
}

// takeUp gives the outbox, the quotas and the engines what was saved, and empties saved.
// It fails only if a shutdown has overtaken it.
func (p *runProcessor) takeUp(ctx context.Context, saved *savedState) error {
	p.outbox.Load(saved.batches)
	for number := range saved.version1 {
		if key := snapshot.V1Prefix.Key(number); key != snapshot.VersionKey {
			p.obsoleteKeys = append(p.obsoleteKeys, key)
		}
	}
	version1, damaged := snapshot.ReadV1(saved.version1)
	stored := registry.Stored{Values: saved.values, V1: version1, FirstNumber: p.store.FirstNumber()}
	*saved = *newSavedState()
	streamedErr := p.streamed.change(func(engine *streamed.Engine) {
		for range damaged {
			engine.Stats().Drop(stats.CauseUnreadableState)
		}
		p.loadQuotas(stored.Values)
		engine.Load(stored)
	})
	foreignErr := p.foreign.change(func(engine *foreign.Engine) { engine.Load(stored) })
	if errors.Is(errors.Join(streamedErr, foreignErr), errNotRunning) { // Any other fault has been logged.
		return errNotRunning
	}
	p.announceOpenTurns(ctx)
	return nil
}

func (p *runProcessor) loadQuotas(values map[string][]byte) {
	now := time.Now()
	for key, value := range values {
		if !strings.HasPrefix(key, quota.Prefix) {
			continue
		}
		if err := p.quotas.Load(key, value, now); err != nil {
			p.logger.Error("The saved use of an allowance cannot be read, so it starts from nothing", zap.Error(err))
			p.streamed.engine.Stats().Dropped.Add(stats.CauseUnreadableState)
		}
	}
}

// collect takes the state and the finished spans of one moment. It gives the state
// to the store, and returns the spans.
func (p *runProcessor) collect() (batches []*outbox.Batch) {
	p.foreign.inspect(func(traces *foreign.Engine) {
		traces.Save(p.store)
		p.streamed.inspect(func(runs *streamed.Engine) {
			runs.Save(p.store)
			if p.store.Opened() { // Before that, it would replace the counts that are still to be read.
				p.quotas.Save(p.store)
			}
			batches = append(p.streamed.writer.Take(), p.foreign.writer.Take()...)
		})
	})
	return batches
}

// collectCommit gives the store's writer all that it commits together.
func (p *runProcessor) collectCommit() (done func(error)) {
	if p.store == nil {
		return nil // The store is being closed unused.
	}
	if !p.versionSaved && p.store.Opened() {
		p.versionSaved = true
		p.store.Put(snapshot.VersionKey, snapshot.VersionValue())
		for _, key := range p.obsoleteKeys {
			p.store.Delete(key)
		}
	}
	batches := p.collect()
	p.outbox.Save(batches)
	// They are sent even if the commit fails: a full disk should not cost the telemetry of live streams.
	return func(error) { p.outbox.Enqueue(batches) }
}
