package agentstreamreceiver

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/stream"
)

// inputError is a fault of a pushed or saved stream that no retry would mend.
type inputError struct {
	line  int
	cause error
}

func (e *inputError) Error() string {
	if e.line == 0 {
		return e.cause.Error()
	}
	return fmt.Sprintf("line %d: %v", e.line, e.cause)
}

func (e *inputError) Unwrap() error { return e.cause }

const savedBufferBytes = 256 << 10

var savedBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, savedBufferBytes) }}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }

// asText undoes the encoding that a byte order mark announces.
func asText(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// savedStream is a stream that is read for its own sake, from a file or a push,
// in the forms in which people save and write one.
type savedStream struct {
	reader *stream.Reader
	// frame reads one frame.
	frame func(*frame.Frame)
	// next wraps each read of more input. With drained, the read may have to
	// wait. An error ends the reading.
	next func(drained bool, read func()) error
}

// read reads all of input. It leaves the stream's runs open.
func (s *savedStream) read(input io.Reader) error {
	buffered := savedBuffers.Get().(*bufio.Reader)
	buffered.Reset(input)
	defer func() {
		buffered.Reset(nil)
		savedBuffers.Put(buffered)
	}()
	text := asText(buffered)
	paced := readerFunc(func(p []byte) (n int, err error) {
		// text yields little at a time, so this takes all that is at hand.
		fill := func() {
			for more := true; more; more = err == nil && n < len(p) && buffered.Buffered() > 0 {
				var added int
				added, err = text.Read(p[n:])
				n += added
			}
		}
		if stop := s.next(buffered.Buffered() == 0, fill); stop != nil {
			return 0, stop
		}
		return n, err
	})

	buffer := buffers.Get()
	defer buffers.Put(buffer)
	n, err := io.ReadAtLeast(paced, buffer, 1)
	if errors.Is(err, io.EOF) {
		return &inputError{1, errors.New("it is empty")}
	}
	if err == nil && isIndentedJSON(buffer[:n]) {
		err = s.readValues(io.MultiReader(bytes.NewReader(buffer[:n]), paced))
	} else if err == nil {
		err = s.readFrames(buffer, n, paced)
	}
	if err != nil {
		return err
	}
	return s.checkRecognised()
}

func (s *savedStream) readFrames(buffer []byte, n int, rest io.Reader) (err error) {
	splitter := &s.reader.Splitter
	splitter.Saved = true
	for !s.reader.Unknown() {
		if splitter.Each(buffer[:n], s.frame); err != nil {
			break
		}
		n, err = rest.Read(buffer)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	for f := splitter.Flush(); f != nil; f = splitter.Flush() {
		s.frame(f)
	}
	return nil
}

// isIndentedJSON spots events in an array, or spread over several lines each.
func isIndentedJSON(start []byte) bool {
	line, _, whole := bytes.Cut(bytes.TrimSpace(start), []byte("\n"))
	line = bytes.TrimSpace(line)
	return bytes.Equal(line, []byte("[")) || bytes.HasPrefix(line, []byte("[{")) ||
		whole && bytes.HasPrefix(line, []byte("{")) && bytes.ContainsAny(line[len(line)-1:], "{[,")
}

func (s *savedStream) readValues(input io.Reader) error {
	limit, lines := s.reader.Splitter.MaxBytes, 1
	limited := &io.LimitedReader{}
	limited.R = readerFunc(func(p []byte) (int, error) {
		n, err := input.Read(p)
		lines += bytes.Count(p[:n], []byte("\n"))
		return n, err
	})
	decoder := jsontext.NewDecoder(limited, event.JSONOptions)
	for !s.reader.Unknown() {
		limited.N = int64(limit) + 1
		var value jsontext.Value
		var err error
		if kind := decoder.PeekKind(); kind == ']' || kind == '[' && decoder.StackDepth() == 0 {
			_, err = decoder.ReadToken()
		} else {
			value, err = decoder.ReadValue()
		}
		unread := decoder.UnreadBuffer()
		if err != nil {
			unread = bytes.TrimLeft(unread, ", \t\r\n")
		}
		line := lines - bytes.Count(unread, []byte("\n")) - bytes.Count(value, []byte("\n"))
		var syntax *jsontext.SyntacticError
		switch {
		case err != nil && limited.N == 0:
			return &inputError{line, fmt.Errorf("an event is larger than the limit of %d bytes (`max_event_size`)", limit)}
		case errors.As(err, &syntax):
			return &inputError{line, fmt.Errorf("the JSON that begins here is broken: %w", syntax.Err)}
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case value != nil && value.Compact(event.JSONOptions) == nil:
			s.frame(&frame.Frame{Data: value, Line: line})
		}
	}
	return nil
}

func (s *savedStream) checkRecognised() error {
	splitter := &s.reader.Splitter
	switch first := s.reader.Undetected(); {
	case first != nil:
		return &inputError{first.Line, errors.New("the stream is in no known dialect: name one, or describe it with a custom mapping")}
	case s.reader.Frames() > 0:
		return nil
	case splitter.StrayLine > 0:
		return &inputError{splitter.StrayLine, errors.New(`this is no stream: expected Server-Sent Events ("data: …") or JSON Lines`)}
	}
	return &inputError{1, errors.New("it holds no event")}
}
