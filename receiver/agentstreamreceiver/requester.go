package agentstreamreceiver

import (
	"net/http"
	"sync"
	"time"
)

// keptBufferBytes is the largest buffer that an idle stream keeps.
const keptBufferBytes = 4 << 10

// requester is the client's end of an exchange. The exchange's lock guards it,
// but for abandon.
type requester struct {
	w        http.ResponseWriter
	response *http.ResponseController
	// pending goes out with the next flush, once the headers have.
	pending     []byte
	headersSent bool
	// gone is set once a write has failed, or the handler has returned.
	gone bool

	releaseMu sync.Mutex
	released  bool
}

func newRequester(w http.ResponseWriter) requester {
	return requester{w: w, response: http.NewResponseController(w)}
}

func (c *requester) sendHeaders(status int, header http.Header) {
	for name, values := range header {
		c.w.Header()[name] = append(c.w.Header()[name], values...)
	}
	c.w.WriteHeader(status)
	c.headersSent = true
	c.write(c.pending)
	c.pending = nil
}

// write sends p at once.
func (c *requester) write(p []byte) {
	if !c.gone {
		_, err := c.w.Write(p)
		c.gone = err != nil && len(p) > 0 || c.response.Flush() != nil
	}
}

func (c *requester) flush() {
	if c.headersSent && len(c.pending) > 0 {
		c.write(c.pending)
		c.pending = emptied(c.pending)
	}
}

// abandon makes a write that is blocked fail.
func (c *requester) abandon() {
	c.releaseMu.Lock()
	defer c.releaseMu.Unlock()
	if !c.released {
		_ = c.response.SetWriteDeadline(time.Unix(1, 0)) // If it is closed, the write has failed already.
	}
}

func (c *requester) release() {
	c.releaseMu.Lock()
	defer c.releaseMu.Unlock()
	c.gone, c.released = true, true
}

func emptied(buffer []byte) []byte {
	if cap(buffer) > keptBufferBytes {
		return nil
	}
	return buffer[:0]
}
