package agentrunprocessor

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/processor"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/quota"
	"github.com/runstitch/runstitch/internal/sampled"
	"github.com/runstitch/runstitch/internal/statestore"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/foreign"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/join"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/ledger"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/metadata"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/streamed"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/vocabulary"
)

// runProcessor puts two engines between a pipeline, a clock and storage: one for
// events and one for other producers' spans. A call changes state in memory and
// adds finished spans to the outbox; the store's writer commits both together; the
// outbox's sender then exports them.
//
// Whoever needs the locks of both engines takes that of foreign first.
type runProcessor struct {
	settings  processor.Settings
	config    *Config
	next      consumer.Traces
	instances *instances
	logger    *zap.Logger
	telemetry *metadata.TelemetryBuilder
	mayStop   atomic.Bool
	// abandonAfter is a time.Duration, which a reload may change.
	abandonAfter atomic.Int64
	quotas       *quota.Book
	scans        sync.Pool

	streamed  runner[*streamed.Engine]
	liveInput liveInput
	foreign   runner[*foreign.Engine]
	outbox    *outbox.Outbox

	// These are set by Start.
	host  component.Host
	store *statestore.Store
	// unavailable is why the configured storage will never be used.
	unavailable error
	// obsoleteKeys are those of version 1, until the first commit replaces them.
	obsoleteKeys []string
	// versionSaved belongs to the store's writer.
	versionSaved bool
	// unlist undoes what lets other components of the process find this one.
	unlist []func()
}

func newProcessor(settings processor.Settings, config *Config, next consumer.Traces, running *instances) (*runProcessor, error) {
	policy, err := config.policy()
	if err != nil {
		return nil, err
	}
	vocabularies, err := vocabulary.NewSet(config.Vocabularies)
	if err != nil {
		return nil, err
	}
	telemetry, err := metadata.NewTelemetryBuilder(settings.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	// Whatever goes wrong here goes wrong for every run, so each message shows once a minute.
	logger := sampled.Logger(settings.Logger)
	p := &runProcessor{settings: settings, config: config, next: next, instances: running, logger: logger, telemetry: telemetry}
	if p.quotas, err = config.quotaBook(&policy.Budgets, func() { p.store.Touch() }); err != nil {
		return nil, err
	}
	policy.Quotas = p.quotas
	p.noteWhetherLimitsStop(&policy.Budgets)
	p.abandonAfter.Store(int64(config.AbandonAfter))
	p.scans.New = func() any { return &batchScan{reader: vocabularies.NewReader()} }
	p.outbox = outbox.New(outbox.Settings{
		Next: next, MaxBytes: int64(config.Limits.OutboxMiB) * mib, Logger: logger, Take: p.collect, Report: p.report, Strip: vocabularies.Strip,
	})
	p.streamed.logger, p.streamed.writer = logger, p.outbox.NewWriter()
	p.streamed.engine = streamed.New(streamed.Settings{
		Limits: config.registryLimits(), Policy: policy, Logger: logger, Writer: p.streamed.writer,
		ApprovalWaited: p.recordApprovalWait, TurnEnded: p.turnEnded,
	})
	p.foreign.logger, p.foreign.writer = logger, p.outbox.NewWriter()
	p.foreign.engine = foreign.New(foreign.Settings{
		Limits: config.registryLimits(), Policy: policy, Logger: logger, Writer: p.foreign.writer, Streamed: p.useStreamed,
	})
	return p, nil
}

func (p *runProcessor) noteWhetherLimitsStop(budgets *ledger.Budgets) {
	_, quotasStop := p.quotas.Limits(quota.Measures...)
	p.mayStop.Store(quotasStop || budgets.MayStop())
}

// useStreamed is the foreign engine's join.Access.
func (p *runProcessor) useStreamed(use func(join.Runs)) {
	_ = p.streamed.change(func(engine *streamed.Engine) { use(engine) }) // A fault has been logged.
}

// turnEnded is called under the streamed engine's lock, and so leaves the work to a timer.
func (p *runProcessor) turnEnded(tenant string, traceID [16]byte) {
	const gatherFor = 50 * time.Millisecond
	if p.foreign.engine.TurnEnded(tenant, traceID) {
		time.AfterFunc(gatherFor, p.foreign.tick)
	}
}

func (*runProcessor) Capabilities() consumer.Capabilities {
	return consumer.Capabilities{MutatesData: true}
}

func (p *runProcessor) Start(ctx context.Context, host component.Host) error {
	if err := p.instances.add(p); err != nil {
		return err
	}
	p.host = host
	if err := p.startEngines(ctx); err != nil {
		return err
	}
	p.outbox.Start()
	p.unlist = append(p.unlist, control.AddHolder(p), quota.Register(p.quotas))
	return p.observe(ctx)
}

// report tells the Collector of trouble downstream, or with nil of its end.
func (p *runProcessor) report(err error) {
	status := componentstatus.NewEvent(componentstatus.StatusOK)
	if trouble := errors.Join(err, p.unavailable, p.store.Err()); trouble != nil {
		status = componentstatus.NewRecoverableErrorEvent(trouble)
	}
	componentstatus.ReportStatus(p.host, status)
}

func (p *runProcessor) Shutdown(ctx context.Context) error {
	defer p.instances.remove(p)
	p.telemetry.Shutdown()
	// Traces go first, since they may add to streamed runs.
	if !p.foreign.stop() {
		return nil
	}
	p.streamed.stop()
	for _, unlist := range p.unlist {
		unlist()
	}
	_ = p.store.Sync(ctx) // Close reports a failure that lasts.
	return errors.Join(p.outbox.Shutdown(ctx), p.store.Close(ctx))
}
