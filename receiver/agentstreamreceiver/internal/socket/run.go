package socket

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/emit"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/lineage"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/source"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/stream"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

const (
	// historyWindow is how long a new watcher's events are taken for history,
	// whose arrival times say nothing.
	historyWindow = 250 * time.Millisecond
	// endingPatience is how long a run that was told to stop has to show it.
	endingPatience = 10 * time.Second
	maxRunNames    = 64
)

// socketRun is a run that subscriptions show. Reading a message never waits:
// one goroutine delivers the events. It is a turn.Sink and a stream.Source.
type socketRun struct {
	*producer
	// name is the producer's, or empty if the run began without one.
	name      string
	handle    *control.Handle
	news      chan struct{}
	delivered chan struct{}
	// names and unlisted are guarded by the lock of Runs.
	names    []string
	unlisted bool

	mu       sync.Mutex
	turn     *turn.Turn
	reader   *stream.Reader
	batch    emit.Batch
	viewers  int
	lastNews time.Time
	// aliases are the names that its subscriptions went by.
	aliases []string
	// leaveEnding is how the subscription that drove the run ended.
	leaveEnding turn.Ending
	// stopping is the verdict that the producer is being told of.
	stopping *control.Verdict
	// final is what a run that is over leaves behind.
	final *lineage.Snapshot
	// Events up to these times are replayed history, after the first and the newest
	// subscription. Work that began before the first, or ended before the second, has
	// no known duration.
	firstHistory, history time.Time
}

// enter counts one more subscription, unless the run is over.
func (r *socketRun) enter(role dialect.Role) (joined bool, left *lineage.Snapshot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.viewers++
	if role == dialect.RoleWatches && r.viewers == 1 {
		r.history = r.env.Clock.Now().Add(historyWindow)
	}
	return r.final == nil, r.final
}

func (r *socketRun) read(sign dialect.Sign, message []byte, truncated bool) {
	name := sign.Subscription.Run
	r.runs.name(r, name, sign.Part)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.final != nil {
		return
	}
	if name != "" && len(r.aliases) < maxRunNames && !slices.Contains(r.aliases, name) {
		r.aliases = append(r.aliases, name)
	}
	now, seq := r.env.Clock.Now(), r.turn.Run().Seq
	r.reader.Frame(&frame.Frame{Data: message, Truncated: truncated}, now)
	if r.turn.Run().Seq != seq {
		r.lastNews = now
	}
	if ending := r.turn.Concluded(); ending != nil {
		if r.stopping != nil && ending.State == event.StateCancelled {
			r.turn.AskedToStop(source.StoppedBy(r.stopping))
		}
		r.end(*ending, true)
	}
}

// leave counts one subscription less. The last one ends the run, unless it has
// set the run going by itself: we then watch in its place.
func (r *socketRun) leave(role dialect.Role, leaveEnding turn.Ending, gap event.Gap) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if gap != "" {
		r.turn.Gap(gap)
	}
	if role == dialect.RoleDrives {
		r.leaveEnding = leaveEnding
	}
	switch {
	case r.final != nil, r.env.Ctx.Err() != nil:
	case role == dialect.RoleDetaches && r.name != "":
		r.env.Work.Go(func() { r.watch(r.name, r) })
	case r.viewers > 1:
		r.viewers--
	case role == dialect.RoleWatches && leaveEnding.Reason == event.ReasonIdleTimeout:
		r.end(leaveEnding, false)
	default:
		r.end(cmp.Or(r.leaveEnding, turn.StreamEnded), false)
	}
}

// end closes the turn. Unless that is for good, a later subscription takes the run
// up again. The lock is held.
func (r *socketRun) end(fallback turn.Ending, forGood bool) {
	if r.final != nil {
		return
	}
	r.final = r.snapshot()
	if forGood {
		r.final.Open, r.final.Finished = turn.Saved{}, append(slices.Clone(r.aliases), r.final.Run.ID)
	}
	r.reader.End(forGood, fallback, r.env.Clock.Now())
	r.signal()
}

func (r *socketRun) snapshot() *lineage.Snapshot {
	entry := r.env.Snapshot(r.turn)
	entry.Run.Labels.ConversationID = "" // No later message supersedes it.
	return entry
}

// deliver hands the events on until the run is over, and saves how far it got.
func (r *socketRun) deliver() {
	defer close(r.delivered)
	defer r.runs.remove(r)
	defer r.handle.Close()
	ctx, cancel := r.env.DeliveryContext()
	defer cancel()
	var saves source.SaveThrottle
	for over, stopped := false, false; !over; {
		select {
		case <-r.news:
		case <-saves.Due:
		case <-r.env.Ctx.Done():
			over = true
		}
		r.mu.Lock()
		if over && (r.mode == control.ModeLive || !r.env.Store.Opened()) {
			r.end(source.CollectorStopped, false)
		}
		taken, entry := r.batch.Take(), r.final
		over = over || entry != nil
		if entry == nil && r.name != "" && (over || saves.Allow()) {
			entry = r.snapshot()
		}
		r.mu.Unlock()

		if !r.send(ctx, &taken) {
			r.gap(event.GapDroppedTelemetry)
		}
		if entry != nil && ctx.Err() == nil {
			if err := r.env.Waiting.Put(entry, r.env.Clock.Now()); err != nil {
				r.Unreadable(0, event.GapUnreadableEvent, err)
			}
		}
		r.env.Emitter.LogNotices(r.handle)
		if verdicts := r.handle.Verdicts(); verdicts != nil && !stopped && !over {
			stopped = true
			r.env.Work.Go(func() { r.stop(verdicts[0]) })
		}
	}
}

// send reports whether the pipeline took the events.
func (r *socketRun) send(ctx context.Context, b *emit.Batch) bool {
	if r.mode == control.ModeLive {
		return b.SendLive(r.handle)
	}
	return b.SendWithRetry(control.NewContext(ctx, r.handle)) == nil
}

// signal wakes the goroutine that delivers.
func (r *socketRun) signal() {
	select {
	case r.news <- struct{}{}:
	default:
	}
}

func (r *socketRun) gap(gap event.Gap) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.turn.Gap(gap)
}

// stop tells the producer to end the run, on a connection of our own. The
// client's is shared with other runs, and stays as it is.
func (r *socketRun) stop(verdict *control.Verdict) {
	setStopping := func(verdict *control.Verdict) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.stopping = verdict
	}
	setStopping(verdict)
	if err := r.cancelAtProducer(r.name); err != nil {
		setStopping(nil)
		r.gap(event.GapBudgetNotEnforced)
		r.env.Reporter.Sampled.Warn("The agent's work could not be cancelled", zap.String("route", r.route()), zap.Error(err))
		return
	}
	select {
	case <-r.delivered:
	case <-r.env.Clock.After(endingPatience):
		r.mu.Lock()
		defer r.mu.Unlock()
		r.end(source.StoppedBy(verdict), true)
	}
}

// Open implements stream.Source.
func (r *socketRun) Open(*dialect.Dialect, string) *turn.Turn { return r.turn }

// Closed implements stream.Source.
func (*socketRun) Closed(*turn.Turn) {}

// Event implements turn.Sink.
func (r *socketRun) Event(e *event.Event) {
	if e.DurationMS.Known() && (e.StartedAt.Before(r.firstHistory) || e.Time.Before(r.history)) {
		e.DurationMS, e.Untimed = event.Count{}, true
	}
	r.batch.Add(e)
	r.signal()
}
