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

// startEngines opens the storage, if any, and gives the engines what it holds.
func (p *runProcessor) startEngines(ctx context.Context) error {
	stored, err := p.openStore(ctx)
	if errors.Is(err, statestore.ErrUnavailable) {
		p.unavailable = err
		p.logger.Error("Live streams are stitched from memory, and senders that need a durable answer are refused. "+
			"Make room if the disk is full, or else repair the state file or move it away, and restart", zap.Error(err))
		p.report(nil)
	} else if err != nil {
		return err
	}
	// A migration must be committed whole, so the store learns of changes only once
	// both engines have loaded.
	p.streamed.start(nil)
	p.foreign.start(nil)
	if p.store == nil {
		return nil
	}
	p.loadQuotas(stored.Values)
	_ = p.streamed.change(func(engine *streamed.Engine) { engine.Load(stored) }) // A fault has been logged.
	_ = p.foreign.change(func(engine *foreign.Engine) { engine.Load(stored) })
	p.streamed.start(p.store)
	p.foreign.start(p.store)
	p.store.Touch()
	p.announceOpenTurns(ctx)
	return nil
}

// openStore sets p.store, loads the outbox, and returns the rest of what was saved.
func (p *runProcessor) openStore(ctx context.Context) (registry.Stored, error) {
	stored := registry.Stored{Values: map[string][]byte{}}
	batches, version1 := statestore.Series{}, statestore.Series{}
	store, err := statestore.Open(ctx, p.host, statestore.Settings{
		Storage: p.config.Storage, Kind: component.KindProcessor, ID: p.settings.ID, Logger: p.settings.Logger, Collect: p.collectCommit,
		Load: func(key string, value []byte) {
			if !batches.Add(outbox.Prefix, key, value) && !version1.Add(snapshot.V1Prefix, key, value) {
				stored.Values[key] = slices.Clone(value)
			}
		},
	})
	if store == nil {
		return stored, err
	}
	if err := snapshot.CheckVersion(version1); err != nil {
		return stored, errors.Join(fmt.Errorf("%w: %w", statestore.ErrUnavailable, err), store.Close(ctx))
	}
	p.store = store
	p.outbox.Load(store, batches)

	var damaged int
	stored.V1, damaged = snapshot.ReadV1(version1)
	for range damaged {
		p.streamed.engine.Stats().Drop(stats.CauseUnreadableState)
	}
	for number := range version1 {
		if key := snapshot.V1Prefix.Key(number); key != snapshot.VersionKey {
			p.obsoleteKeys = append(p.obsoleteKeys, key)
		}
	}
	return stored, nil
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
			p.quotas.Save(p.store)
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
	if !p.versionSaved {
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
