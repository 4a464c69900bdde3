// Package stream reads one byte stream for any source: it finds the dialect,
// hands each frame to its run's decoder, and contains a decoder's faults.
package stream

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// How much of a stream is kept while no dialect has accepted it.
const (
	maxUndetectedFrames = 64
	maxUndetectedBytes  = 1 << 20
)

// Source is what a Reader needs from the place where its stream comes in.
type Source interface {
	// Open returns the Turn for a run that begins, or nil to pass over the
	// frame. The key is the dialect's name for the run, or empty.
	Open(d *dialect.Dialect, key string) *turn.Turn
	// Closed is told of each Turn from Open once it is over, or Thin has let go of it.
	Closed(*turn.Turn)
	// Unreadable is told of each frame that was lost.
	Unreadable(line int, gap event.Gap, cause error)
}

// Reader reads one stream. It is not safe for concurrent use.
type Reader struct {
	Splitter frame.Splitter
	// Dialects are the candidates.
	Dialects []*dialect.Dialect
	// Request and Header are what is known of the exchange.
	Request *dialect.Request
	Header  http.Header
	// Interleaved lets the dialect's RunOf keep runs apart.
	Interleaved bool
	Source      Source

	dialect    *dialect.Dialect
	refiners   []*dialect.Dialect
	undetected []*frame.Frame
	frames     int
	keptBytes  int
	unknown    bool
	sample     dialect.Sample

	current *run
	byKey   map[string]*run
	opened  int
	// skipped are lines that were skipped while no run was open, and are not reported yet.
	skipped []int
	// nextRunHasGap says that such a line may have belonged to the next run.
	nextRunHasGap bool
}

type run struct {
	key     string
	turn    *turn.Turn
	decoder dialect.Decoder
	order   int
	// lastFrame is the number of its newest frame.
	lastFrame int
}

// Dialect returns the stream's dialect, or nil if none is known.
func (r *Reader) Dialect() *dialect.Dialect { return r.dialect }

// Frames counts the frames that were read.
func (r *Reader) Frames() int { return r.frames }

// Unknown reports whether detection has given up.
func (r *Reader) Unknown() bool { return r.unknown }

// Decoder returns the decoder of the newest frame's run, or nil.
func (r *Reader) Decoder() dialect.Decoder {
	if r.current == nil {
		return nil
	}
	return r.current.decoder
}

// Use fixes the dialect in place of detection.
func (r *Reader) Use(d *dialect.Dialect) {
	r.dialect, r.refiners = d, nil
	for _, other := range r.Dialects {
		if other.Refines == d.Name {
			r.refiners = append(r.refiners, other)
		}
	}
}

// Start opens the first run before any frame has come. The dialect is known.
func (r *Reader) Start(now time.Time) {
	if r.current == nil {
		r.open("", now)
	}
}

// Reopen opens the run that the dialect names by key, whose first frames an
// earlier Reader has read. The dialect is known.
func (r *Reader) Reopen(key string, now time.Time) { r.open(key, now) }

// EndRun closes one open run, with fallback if the agent showed no ending.
func (r *Reader) EndRun(key string, fallback turn.Ending, now time.Time) {
	if open := r.byKey[key]; open != nil {
		r.end(open, false, fallback, now)
	}
}

// Thin lets go of all but the keep open runs that were heard of last. A run of unified
// events stays open downstream, and its next event opens it here again. Any other is
// closed with fallback.
func (r *Reader) Thin(keep int, fallback turn.Ending, now time.Time) {
	open := slices.SortedFunc(maps.Values(r.byKey), func(a, b *run) int { return a.lastFrame - b.lastFrame })
	for _, quiet := range open[:max(0, len(open)-keep)] {
		if r.dialect.Unified {
			r.retire(quiet)
		} else {
			r.end(quiet, false, fallback, now)
		}
	}
}

// Write reads all of p, which arrived at now.
func (r *Reader) Write(p []byte, now time.Time) {
	if !r.unknown {
		r.Splitter.Each(p, func(f *frame.Frame) { r.Frame(f, now) })
	}
}

// Frame reads one frame.
func (r *Reader) Frame(f *frame.Frame, now time.Time) {
	if r.unknown {
		return
	}
	if f.Skipped {
		r.skip(f.Line)
		return
	}
	r.frames++
	if f.Truncated {
		f.Data = frame.CloseJSON(f.Data)
	}
	if r.dialect != nil {
		r.decode(f, now)
		return
	}
	d := r.detect(r.Dialects, f)
	if d == nil {
		r.undetected, r.keptBytes = append(r.undetected, f.Clone()), r.keptBytes+len(f.Data)
		r.unknown = len(r.undetected) >= maxUndetectedFrames || r.keptBytes > maxUndetectedBytes && len(r.undetected) > 1
		return
	}
	r.Use(d)
	for _, earlier := range r.undetected {
		if !ofAnotherCall(d, earlier, f) {
			r.decode(earlier, now)
		}
	}
	r.undetected = nil
	r.decode(f, now)
}

// ofAnotherCall reports whether an earlier frame in a socket's capture belongs to
// another call than the first frame that was detected. It must not open a run.
func ofAnotherCall(d *dialect.Dialect, earlier, first *frame.Frame) bool {
	if d.Socket == nil || d.RunOf == nil {
		return false
	}
	call := d.RunOf(earlier)
	return call != "" && call != d.RunOf(first)
}

// Sample returns what the dialect was detected by. It is for the Source's first Open,
// and has no frame if the dialect was not detected but given.
func (r *Reader) Sample() *dialect.Sample { return &r.sample }

// Undetected returns the first frame of a stream that no dialect has accepted,
// or nil.
func (r *Reader) Undetected() *frame.Frame {
	if len(r.undetected) == 0 {
		return nil
	}
	return r.undetected[0]
}

func (r *Reader) detect(candidates []*dialect.Dialect, f *frame.Frame) *dialect.Dialect {
	r.sample = dialect.Sample{Request: r.Request, Header: r.Header, Comment: r.Splitter.Comment, Frame: f}
	for _, d := range candidates {
		accepts := false
		_ = Contain(func() error { accepts = d.Detect(&r.sample); return nil }) // A fault is a no.
		if accepts {
			return d
		}
	}
	return nil
}

func (r *Reader) decode(f *frame.Frame, now time.Time) {
	err := Contain(func() error { return r.decodeInRun(f, now) })
	current := r.current
	if err != nil || f.Truncated {
		gap := event.GapUnreadableEvent
		if f.Truncated {
			gap, err = event.GapOversizedEvent, fmt.Errorf("the event is larger than the limit of %d bytes (`max_event_size`)", r.Splitter.MaxBytes)
		}
		if current != nil {
			current.turn.Gap(gap)
		}
		r.Source.Unreadable(f.Line, gap, err)
	}
	if current != nil && current.decoder != nil && current.turn.Over() {
		r.retire(current)
	}
}

func (r *Reader) decodeInRun(f *frame.Frame, now time.Time) error {
	current := r.runOf(f, now)
	if current == nil {
		return nil
	}
	current.lastFrame = r.frames
	t := current.turn
	t.At(now)
	if len(r.refiners) > 0 {
		if d := r.detect(r.refiners, f); d != nil {
			r.Use(d)
			r.newDecoder(current, &dialect.Request{})
		}
	}
	t.NextFrame(f.Truncated)
	if !f.Truncated {
		err := current.decoder.Decode(f)
		if err == nil || !errors.Is(err, dialect.ErrNextRun) {
			return err
		}
		r.end(current, true, turn.StreamEnded, now)
		current = r.open(current.key, now)
		if current == nil {
			return nil
		}
		current.turn.NextFrame(false)
		return current.decoder.Decode(f)
	}
	t.Gap(event.GapOversizedEvent)
	t.Begin()
	before := t.Activity()
	err := Contain(func() error { return current.decoder.Decode(f) })
	if t.Activity() == before {
		t.MayHideCall()
	}
	return err
}

// runOf returns the open run that f belongs to, or nil if f trails an ending.
func (r *Reader) runOf(f *frame.Frame, now time.Time) *run {
	key, current := "", r.current
	if r.Interleaved && r.dialect.RunOf != nil {
		key = r.dialect.RunOf(f)
		if key != "" {
			current = r.byKey[key]
		}
	}
	opens := func() bool { return r.dialect.Opens != nil && r.dialect.Opens(f) }
	switch {
	case current != nil && current.decoder != nil:
		r.current = current
		return current
	case r.opened == 0, key != "" && r.dialect.Opens == nil, opens():
		return r.open(key, now)
	}
	return nil
}

func (r *Reader) open(key string, now time.Time) *run {
	t := r.Source.Open(r.dialect, key)
	if t == nil {
		return nil
	}
	r.opened++
	r.reportSkipped(t)
	r.current = &run{key: key, turn: t, order: r.opened, lastFrame: r.frames}
	if r.byKey == nil {
		r.byKey = map[string]*run{}
	}
	r.byKey[key] = r.current
	request := r.Request
	// The body may be large, and belongs to the first run alone.
	r.Request = &dialect.Request{Method: request.Method, Path: request.Path, Header: request.Header}
	r.sample = dialect.Sample{}
	// The results that the request brings were there when it was sent. The clock
	// moves on only after them, or the wait for the model would count as theirs.
	r.newDecoder(r.current, request)
	t.At(now)
	return r.current
}

func (r *Reader) newDecoder(current *run, request *dialect.Request) {
	current.turn.Describe(event.Labels{Dialect: r.dialect.Name})
	for _, request := range []*dialect.Request{request, r.Request} {
		err := Contain(func() error { current.decoder = r.dialect.NewDecoder(current.turn, request); return nil })
		if err == nil {
			return
		}
		current.turn.Gap(event.GapUnreadableEvent)
		r.Source.Unreadable(0, event.GapUnreadableEvent, err)
	}
}

func (r *Reader) retire(done *run) {
	done.decoder = nil
	delete(r.byKey, done.key)
	r.Source.Closed(done.turn)
}

// Flush reads a last frame that has no blank line after it.
func (r *Reader) Flush(now time.Time) {
	for f := r.Splitter.Flush(); f != nil; f = r.Splitter.Flush() {
		r.Frame(f, now)
	}
}

// End closes every open run, with fallback where the agent showed no ending.
// With clean, the transport ended properly.
func (r *Reader) End(clean bool, fallback turn.Ending, now time.Time) {
	open := make([]*run, 0, len(r.byKey))
	for _, each := range r.byKey {
		open = append(open, each)
	}
	slices.SortFunc(open, func(a, b *run) int { return a.order - b.order })
	for _, each := range open {
		r.end(each, clean, fallback, now)
	}
}

func (r *Reader) end(each *run, clean bool, fallback turn.Ending, now time.Time) {
	each.turn.At(now)
	each.turn.NextFrame(false)
	if !clean {
		each.turn.BrokeOff()
	}
	if ender, ok := each.decoder.(dialect.Ender); ok && !each.turn.Over() {
		if err := Contain(func() error { ender.End(clean); return nil }); err != nil {
			each.turn.Gap(event.GapUnreadableEvent)
			r.Source.Unreadable(0, event.GapUnreadableEvent, err)
		}
	}
	each.turn.Close(fallback)
	r.retire(each)
}

// ErrPanic marks a fault in a dialect's code.
var ErrPanic = errors.New("the decoder panicked")

// Contain runs a dialect's code, and turns a panic into an error.
func Contain(work func() error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%w: %v", ErrPanic, fault)
		}
	}()
	return work()
}
