package capture

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/lineage"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/source"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// response is one saved response: a file, or an entry of a HAR file.
type response struct {
	name string
	// identity stays the same while the file does, and so do its runs' ids.
	identity string
	// series and turn are NAME and 2 for the file NAME.2.sse.
	series string
	turn   int
	// request has an empty body if none was saved.
	request *dialect.Request
	header  http.Header
}

// responseRuns is the stream.Source and turn.Sink of the runs in one response. Only
// the first of them can continue an earlier run, since the request is its own.
type responseRuns struct {
	*fileReader
	*response
	asked lineage.Request
	// exchange is that of the first run while it is open. It is nil if that run goes
	// on from earlier, a run that was not the first of its own response.
	exchange *lineage.Exchange
	earlier  *lineage.Snapshot
	// sending is reused for each event of the exchange.
	sending []event.Event
	// begun counts the runs, and open those that have not ended.
	begun, open int
	unified     bool
}

// findEarlierTurn goes by the request, and failing that by the number in the file's
// name. It returns the dialect of the run that the response continues, if any.
func (r *responseRuns) findEarlierTurn() (dialectName string) {
	var previous *lineage.Snapshot
	if r.turn > 1 && r.series == r.lastSeries {
		previous = r.last
	}
	r.last, r.lastSeries = nil, r.series
	r.asked = lineage.Request{Defaults: r.reading.Labels, Accepted: true, Saved: true, Time: r.env.Clock.Now(), Sent: r.request}
	if r.request.Body != "" {
		r.asked.Dialect, r.asked.Opening = r.reading.Recognize(r.request)
		r.asked.Labels = r.asked.Opening.Labels
	}
	if run, continues := r.waiting.Peek(&r.asked); continues {
		return run.Labels.Dialect
	}
	switch {
	case previous == nil || r.asked.Dialect != nil && !r.asked.Answers():
		return ""
	case r.lastMatched:
		r.asked.RunID = previous.Run.ID
	default:
		r.earlier = previous
	}
	return previous.Run.Labels.Dialect
}

// Open implements stream.Source.
func (r *responseRuns) Open(d *dialect.Dialect, key string) *turn.Turn {
	r.dropLast()
	r.unified = d.Unified
	r.begun++
	r.open++
	asked := r.asked
	r.asked = lineage.Request{} // It holds the body.
	spec := source.TurnSpec{RunID: r.derivedID(strconv.Itoa(r.begun)), Labels: asked.Labels}
	switch {
	case d.Unified:
		spec.RunID = cmp.Or(event.Name(key), r.derivedID(""))
		if key != "" && r.hooks.Named != nil {
			r.hooks.Named(spec.RunID)
		}
	case r.begun > 1:
	case r.earlier != nil || d.RunOf != nil: // Interleaved runs would share the exchange.
		spec.Earlier = r.earlier
	default:
		return r.join(&asked, d, spec.RunID)
	}
	return r.env.NewTurn(r.reading, &spec, r)
}

// join opens the first run as the proxy would for its request.
func (r *responseRuns) join(asked *lineage.Request, d *dialect.Dialect, newRunID string) *turn.Turn {
	asked.NewRunID, asked.Labels.Dialect = newRunID, d.Name
	if asked.Dialect == nil && d.History != nil || asked.Dialect != nil && asked.Dialect.History != nil && d.Provider != "" {
		asked.Dialect = d // With no path, a request may not show which API it is for.
	}
	r.exchange = r.waiting.Join(asked).Exchange
	t := r.exchange.Start(r.env.TurnSettings(r.reading, false), r)
	r.exchange.TakeRequest()
	return t
}

func (r *responseRuns) derivedID(number string) string {
	id := ids.Trace(r.identity, number)
	return hex.EncodeToString(id[:])
}

// Closed implements stream.Source.
func (r *responseRuns) Closed(t *turn.Turn) {
	r.open--
	r.dropLast()
	r.lastMatched, r.exchange = r.exchange != nil, nil
	if t.Concluded().State == event.StateAwaitingInput {
		r.last = r.env.Snapshot(t)
	}
}

// dropLast is for a waiting run that is no longer the newest. It may yet be found by
// a request, by its conversation, or as unified events by its id.
func (r *responseRuns) dropLast() {
	last := r.last
	r.last = nil
	if last != nil && !r.lastMatched && last.Run.Labels.ConversationID == "" && !r.unified && r.hooks.Unanswerable != nil {
		r.hooks.Unanswerable(last.Run.ID)
	}
}

// Unreadable implements stream.Source.
func (r *responseRuns) Unreadable(line int, _ event.Gap, cause error) {
	r.warn(fmt.Sprintf("%s:%d: skipped one event: %v", r.name, line, cause))
}

// Event implements turn.Sink.
func (r *responseRuns) Event(e *event.Event) {
	if r.exchange == nil {
		r.emit(e)
		return
	}
	r.sending = append(r.sending[:0], *e)
	_ = r.exchange.Send(r.sending, func(events []event.Event) { // Without storage it cannot fail.
		for i := range events {
			r.emit(&events[i])
		}
	})
}

func (r *responseRuns) emit(e *event.Event) {
	r.env.Emitter.Admit(e)
	r.next.Event(e)
}

// Hint implements turn.Sink.
func (r *responseRuns) Hint(text string) {
	if !r.hinted[text] {
		r.hinted[text] = true
		r.warn(r.name + ": " + text)
	}
}

// Ignored implements turn.Sink.
func (r *responseRuns) Ignored(kind string) {
	r.env.Reporter.Ignored()
	if r.hooks.Unmapped != nil {
		r.hooks.Unmapped(kind)
	}
}
