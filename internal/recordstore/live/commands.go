package live

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/recordstore"
)

const (
	// CommandInterval is how often Obey should be called.
	CommandInterval = 400 * time.Millisecond

	// commandLife allows for clocks that differ, and for a collector that restarts.
	commandLife = time.Minute
	// answerWait is how long a stop waits for the collector that holds the run.
	answerWait = 2 * time.Second
	answerPoll = 50 * time.Millisecond

	actionStop   = "stop"
	actionForget = "forget"
)

// commandLog has the numbers of the commands that this process has carried out.
type commandLog struct {
	mu   sync.Mutex
	done map[int64]time.Time
}

// claim reports whether a command is new, and remembers it for longer than it lasts.
func (l *commandLog) claim(number int64, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.done == nil {
		l.done = map[int64]time.Time{}
	}
	_, seen := l.done[number]
	l.done[number] = now
	return !seen
}

func (l *commandLog) prune(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for number, seen := range l.done {
		if now.Sub(seen) > 2*commandLife {
			delete(l.done, number)
		}
	}
}

// send asks all other processes to do what this one has done.
func (v *View) send(ctx context.Context, action string, keys ...record.Key) ([]recordstore.Command, error) {
	commands := make([]recordstore.Command, len(keys))
	for i, key := range keys {
		commands[i] = recordstore.Command{Number: rand.Int64(), Action: action, Run: key, Expires: record.TimeOf(v.clock.Now().Add(commandLife))}
		v.commands.claim(commands[i].Number, v.clock.Now())
	}
	return commands, v.store.AddCommands(ctx, commands)
}

// Obey carries out the commands of other processes.
func (v *View) Obey(ctx context.Context) error {
	v.commands.prune(v.clock.Now())
	commands, err := v.store.Commands(ctx)
	for _, command := range commands {
		// The exporter starts before the components that hold runs. So a command from
		// before its start is repeated, until one of them answers or it expires.
		sentAt := command.Expires.Time().Add(-commandLife)
		repeat := sentAt.Before(v.startedAt) && command.Result == int64(control.StopNotFound)
		switch isNew := v.commands.claim(command.Number, v.clock.Now()); {
		case !isNew && !repeat:
		case command.Action == actionForget && !v.beganAfter(command.Run, sentAt):
			v.forget(command.Run)
		case command.Action == actionStop:
			if result := v.holders.StopRun(control.RunKey(command.Run)); result != control.StopNotFound {
				err = errors.Join(err, v.store.ReportResult(ctx, command.Number, int64(result)))
			}
		}
	}
	return err
}

// beganAfter reports whether a new run with this key came here after a time. The id
// of a deleted run that was over may be used again at once.
func (v *View) beganAfter(key record.Key, t time.Time) (began bool) {
	v.withFlight(key, func(_ *shard, f *flight) {
		f.read()
		began = f.head.Turn == 1 && f.firstHeard.After(t)
	})
	return began
}

// Stop ends a run on an operator's word, in whichever process holds it.
func (v *View) Stop(ctx context.Context, run *record.Row) (control.StopResult, error) {
	result := v.holders.StopRun(control.RunKey(run.Key()))
	if !run.Open() && result < control.StopRecorded {
		return control.StopAlreadyOver, nil
	}
	// Another replica may have a later turn of the same run.
	commands, err := v.send(ctx, actionStop, run.Key())
	if result >= control.StopImpossible {
		if err == nil {
			_ = v.store.ReportResult(ctx, commands[0].Number, int64(result)) // Without it the command is only repeated.
		}
		return result, nil // The holder has answered, whether or not the others can be told.
	}
	for deadline := time.Now().Add(v.answerWait); err == nil && result < control.StopImpossible && time.Now().Before(deadline); {
		select {
		case <-ctx.Done():
			return result, ctx.Err()
		case <-time.After(answerPoll):
		}
		// This process is asked again, since it may still have been starting.
		var reported int64
		reported, err = v.store.Result(ctx, commands[0].Number)
		result = max(result, control.StopResult(reported), v.holders.StopRun(control.RunKey(run.Key())))
	}
	return result, err
}

// Delete removes runs from the store, from the views of all collectors and from
// their saved state, and erases them from the disk.
func (v *View) Delete(ctx context.Context, keys []record.Key) error {
	sightings, err := v.sightings(ctx, "", "")
	if err != nil {
		return err
	}
	flights := make(map[record.Key]*record.Live, len(sightings))
	for key, seen := range sightings {
		flights[key] = &seen.head
	}
	if err := v.store.Delete(ctx, keys, flights); err != nil {
		return err
	}
	for _, key := range keys {
		v.forget(key)
	}
	if _, err := v.send(ctx, actionForget, keys...); err != nil {
		return err
	}
	// The published view has the arguments of open calls, so it goes first.
	if err := v.Publish(ctx); err != nil {
		return err
	}
	// That is enough for several hundred megabytes. Upkeep does the rest of a larger file.
	return v.store.Erase(ctx, 3*time.Second)
}

func (v *View) forget(key record.Key) {
	s := &v.shards[shardOf(key.ID)]
	s.mu.Lock()
	if f := s.flights[key]; f != nil {
		s.remove(key, f)
	}
	// The id may begin a new run.
	delete(s.stored, key)
	delete(s.storedBefore, key)
	s.mu.Unlock()
	v.holders.ForgetRun(control.RunKey(key))
}

// holders reaches the components that hold runs in this process.
type holders struct {
	StopRun   func(control.RunKey) control.StopResult
	ForgetRun func(control.RunKey)
}
