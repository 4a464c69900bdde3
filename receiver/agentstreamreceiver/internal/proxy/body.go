package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/decompress"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/source"
)

// bodyPause is how long a body of unknown length may be silent before we look
// whether it is an upload that waits for its response.
const bodyPause = 250 * time.Millisecond

const byteOrderMark = "\uFEFF"

// requestBody is a client's body, of which the beginning or all is read ahead into
// a copy, since it tells which run a request continues. As an io.ReadCloser it
// yields the whole body, once, for the request to the agent.
type requestBody struct {
	request *http.Request
	// ended is set once the client's body has been read to its end.
	ended  atomic.Bool
	closed atomic.Bool

	// These belong to the handler while it reads ahead, and then to Read.
	// unsaved was read, but the copy had no space for it.
	unsaved []byte
	// pending brings the read that was under way when reading ahead stopped.
	pending chan piece
	// err is how the client's body ended.
	err error

	mu sync.Mutex
	// sent is the body as it came, and plain the same or unpacked. Both are nil
	// once they are no longer needed.
	sent, plain *bodyCopy
	// replay yields what Read has not yet yielded of the copy.
	replay io.Reader
	// inspected is set once the run side has done with the copy.
	inspected bool
}

type piece struct {
	data []byte
	err  error
}

func newRequestBody(r *http.Request) *requestBody {
	b := &requestBody{request: r}
	b.ended.Store(r.ContentLength == 0)
	return b
}

// exhausted reports whether the client's body has been read to its end.
func (b *requestBody) exhausted() bool { return b.ended.Load() }

func (b *requestBody) readClient(p []byte) (int, error) {
	n, err := b.request.Body.Read(p)
	if errors.Is(err, io.EOF) {
		b.ended.Store(true)
	}
	return n, err
}

// mayBeJSON includes what fetch and curl send when they are not told a type.
func mayBeJSON(header http.Header) bool {
	kind := source.MediaType(header)
	return isJSON(kind) || kind == "" || kind == "text/plain" || kind == "application/x-www-form-urlencoded"
}

func (b *requestBody) encoding() string { return decompress.Encoding(b.request.Header) }

// readAhead extends the copy until it has more than limit bytes, the body has
// ended, or the body shows that it is not one JSON object. It fails if the copy
// has no space. Nothing of the body is lost either way.
func (b *requestBody) readAhead(limit int64) error {
	buffer := buffers.Get()
	for b.err == nil && b.pending == nil && b.sent.size() <= limit && !b.isNoObject() {
		next, arrived := b.nextPiece(buffer)
		if !arrived {
			return nil // The read keeps the buffer.
		}
		b.err = next.err
		if _, err := b.sent.Write(next.data); err != nil {
			b.unsaved = next.data
			return err
		}
	}
	buffers.Put(buffer)
	return nil
}

// nextPiece waits for the client, however slow it is, unless it may itself be
// waiting for the response.
func (b *requestBody) nextPiece(buffer []byte) (next piece, arrived bool) {
	read := func() piece {
		n, err := b.readClient(buffer)
		return piece{buffer[:n], err}
	}
	if b.request.ContentLength > 0 {
		return read(), true
	}
	pending := make(chan piece, 1)
	go func() { pending <- read() }()
	select {
	case next = <-pending:
		return next, true
	case <-time.After(bodyPause):
	}
	if b.mayWaitForResponse() {
		b.pending = pending
		return piece{}, false
	}
	return <-pending, true
}

// mayWaitForResponse is false in the middle of a JSON document, where no client
// expects an answer.
func (b *requestBody) mayWaitForResponse() bool {
	if b.sent.size() == 0 {
		return source.MediaType(b.request.Header) != "application/json"
	}
	if b.encoding() != "" {
		return false
	}
	text := strings.TrimPrefix(b.sent.head(), byteOrderMark)
	if !b.sent.inMemory() || !strings.HasSuffix(strings.TrimSpace(text), "}") {
		return false
	}
	return !errors.Is(jsontext.NewDecoder(strings.NewReader(text), event.JSONOptions).SkipValue(), io.ErrUnexpectedEOF)
}

// isNoObject reports whether the body's first bytes show that no dialect could read it.
func (b *requestBody) isNoObject() bool {
	head := b.sent.head()
	if b.encoding() != "" || strings.HasPrefix(byteOrderMark, head) {
		return false
	}
	head = strings.TrimLeft(strings.TrimPrefix(head[:min(len(head), headBytes)], byteOrderMark), " \t\r\n")
	return head != "" && head[0] != '{'
}

// startReplay ends reading ahead.
func (b *requestBody) startReplay() {
	if b.sent != nil {
		b.replay = b.sent.reader()
	}
	if b.unsaved != nil {
		b.replay, b.unsaved = io.MultiReader(b.replay, bytes.NewReader(b.unsaved)), nil
	}
}

// maxSmallBody is as much as the transport sends together with the headers.
const maxSmallBody = 1 << 10

// forAgent returns the body for the request to the agent. net/http sends the headers
// ahead of any body but one that it knows to be in memory, so a small one is given so.
func (b *requestBody) forAgent(mayBeEdited bool) io.ReadCloser {
	if mayBeEdited || b.sent == nil || b.sent.size() != b.request.ContentLength || b.sent.size() > maxSmallBody {
		return b
	}
	b.skipReplay()
	return io.NopCloser(strings.NewReader(b.sent.head()))
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if n, err := b.readReplay(p); n > 0 || err != nil {
		return n, err
	}
	if b.pending != nil {
		next := <-b.pending
		b.pending, b.err = nil, next.err
		b.mu.Lock()
		b.replay = bytes.NewReader(next.data)
		b.mu.Unlock()
		return b.Read(p)
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.readClient(p)
}

// readReplay returns 0 and nil at the end of what was read ahead.
func (b *requestBody) readReplay(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.replay == nil {
		return 0, nil
	}
	n, err := b.replay.Read(p)
	if errors.Is(err, io.EOF) {
		b.replay, err = nil, nil
		b.releaseIfDone()
	}
	return n, err
}

// skipReplay is for a body that has reached the agent in another form.
func (b *requestBody) skipReplay() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.replay = nil
}

// doneInspecting lets go of the copy as soon as the agent has it too, since a
// request lives as long as its stream.
func (b *requestBody) doneInspecting() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inspected = true
	b.releaseIfDone()
}

func (b *requestBody) releaseIfDone() {
	if b.inspected && b.replay == nil {
		b.sent.release()
		b.plain.release()
		b.sent, b.plain = nil, nil
	}
}

// Close leaves the client's body open: closing that waits for the client.
func (b *requestBody) Close() error {
	b.closed.Store(true)
	return nil
}

// release is called when the exchange is over.
func (b *requestBody) release() {
	b.closed.Store(true)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.replay, b.inspected = nil, true
	b.releaseIfDone()
}
