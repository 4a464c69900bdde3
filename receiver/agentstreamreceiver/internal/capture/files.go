// Package capture reads streams that were saved: the file source, and the forms
// in which people write a stream to a file or a push.
package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/savedfiles"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/emit"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/lineage"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/source"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// Route is the route of the runs in files.
const Route = "file"

// Emit reads files into the receiver's pipelines, and reports what it could not read.
func Emit(env *source.Env, reading *source.Reading, include []string) {
	hooks := savedfiles.Hooks{Warning: func(message string) {
		env.Reporter.Sampled.Warn("A file was read with a warning", zap.String("warning", message))
	}}
	err := ReadFiles(env.Ctx, env, reading, include, &asSpans{env.Emitter.NewBatch("")}, hooks)
	if err != nil && env.Ctx.Err() == nil {
		env.Logger.Error("Not every file could be read", zap.Error(err))
		componentstatus.ReportStatus(env.Host, componentstatus.NewPermanentErrorEvent(err))
	}
}

// asSpans is the savedfiles.Consumer of a receiver in a pipeline.
type asSpans struct{ batch emit.Batch }

func (s *asSpans) Event(e *event.Event) { s.batch.AddAdmitted(e) }

func (s *asSpans) Flush(ctx context.Context, drained bool) error {
	if drained || s.batch.Full() {
		return s.batch.SendWithRetry(ctx)
	}
	return nil
}

// fileReader reads a list of files.
type fileReader struct {
	env         *source.Env
	reading     *source.Reading
	hooks       savedfiles.Hooks
	next        savedfiles.Consumer
	read, total int64
	hinted      map[string]bool
	// endings close the runs that a later file could have continued.
	endings []func()

	// waiting is apart from the receiver's: a file never continues a live run.
	waiting *lineage.Table
	// last is the newest run, if it waits, and lastSeries is the series of its response.
	last       *lineage.Snapshot
	lastSeries string
	// lastMatched says that waiting has that run too.
	lastMatched bool
}

// ReadFiles reads the included paths and globs in order, and hands the events to
// next. The error names each file that could not be read; the others are read all the same.
func ReadFiles(ctx context.Context, env *source.Env, reading *source.Reading, include []string, next savedfiles.Consumer, hooks savedfiles.Hooks) error {
	f := &fileReader{
		env: env, reading: reading, hooks: hooks, next: next,
		waiting: lineage.NewTable(lineage.Settings{MaxRuns: env.MaxWaitingRuns, Content: env.Content}), hinted: map[string]bool{},
	}
	files, errs := listFiles(include)
	for _, file := range files {
		f.total += file.size
	}
	for _, file := range files {
		errs = append(errs, locate(file.name(), f.readFile(ctx, file)))
		if ctx.Err() != nil {
			return errors.Join(errs...)
		}
	}
	for _, end := range f.endings {
		end()
	}
	return errors.Join(append(errs, f.next.Flush(ctx, true))...)
}

// locate puts the name of the input, and the line if there is one, before an error.
func locate(name string, err error) error {
	if bad, ok := errors.AsType[*InputError](err); ok && bad.Line > 0 {
		return fmt.Errorf("%s:%d: %w", name, bad.Line, bad.Cause)
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (f *fileReader) readFile(ctx context.Context, file savedFile) error {
	input, identity, err := file.open()
	if err != nil {
		return err
	}
	defer input.Close()
	contents, form, err := unpack(readerFunc(func(p []byte) (int, error) {
		n, err := input.Read(p)
		f.read += int64(n)
		if f.hooks.Progress != nil {
			f.hooks.Progress(f.read, f.total)
		}
		return n, err
	}))
	switch {
	case err != nil:
		return err
	case form == formHAR:
		return f.readHAR(ctx, file, identity, contents)
	case form == formOTLP:
		return f.readOTLP(ctx, contents)
	case form == formSocket:
		return f.readSocketLog(ctx, &response{name: file.name(), identity: identity}, contents)
	}
	request := &dialect.Request{}
	if request.Body, err = file.readRequest(f.env.MaxRequestCopy); err != nil {
		f.warn(fmt.Sprintf("%s: %v, so results and decisions in it may be missed", file.requestPath(), err))
	}
	return f.readResponse(ctx, &response{name: file.name(), identity: identity, series: file.series, turn: file.turn, request: request}, contents)
}

func (f *fileReader) readResponse(ctx context.Context, from *response, body io.Reader) error {
	runs := &responseRuns{fileReader: f, response: from}
	reader := f.env.NewReader(f.reading, runs)
	reader.Interleaved, reader.Request, reader.Header = true, from.request, from.header
	earlier := f.reading.DialectToResume(runs.findEarlierTurn(), runs.asked.Dialect)
	from.request = nil // The reader lets go of the body after the first run.
	if earlier != nil && reader.Dialect() == nil {
		reader.Use(earlier)
	}
	now := f.env.Clock.Now()
	saved := Stream{
		Reader: reader,
		Frame:  func(fr *frame.Frame) { reader.Frame(fr, now) },
		Next: func(drained bool, read func()) error {
			if err := f.next.Flush(ctx, drained); err != nil {
				return err
			}
			read()
			return ctx.Err()
		},
	}
	err := saved.Read(body)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	end := func() { reader.End(err == nil, turn.StreamEnded, now) }
	if d := reader.Dialect(); d != nil && d.Unified && runs.open > 0 {
		// These events name their run, so the next file may bring its rest.
		f.endings = append(f.endings, end)
	} else {
		end()
	}
	return cmp.Or(f.next.Flush(ctx, true), err)
}

func (f *fileReader) warn(message string) {
	if f.hooks.Warning != nil {
		f.hooks.Warning(message)
	}
}
