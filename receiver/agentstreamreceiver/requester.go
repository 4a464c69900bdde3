package agentstreamreceiver

import (
	"net"
	"net/http"
	"sync"
	"time"
)

// longAgo is a deadline that makes writes fail.
var longAgo = time.Unix(1, 0)

// requester is the client's end of an exchange. The exchange's lock guards it,
// but for abandon.
type requester struct {
	w        http.ResponseWriter
	request  *http.Request
	response *http.ResponseController
	// chunked is set while the body may go straight to the connection.
	chunked net.Conn
	// pending goes out with the next flush, once the headers have.
	pending     []byte
	headersSent bool
	// gone is set once a write has failed, or the handler has returned.
	gone bool

	releaseMu sync.Mutex
	released  bool
}

func newRequester(w http.ResponseWriter, r *http.Request) requester {
	return requester{w: w, request: r, response: http.NewResponseController(w)}
}

func (c *requester) sendHeaders(status int, header http.Header) {
	for name, values := range header {
		c.w.Header()[name] = append(c.w.Header()[name], values...)
	}
	c.w.WriteHeader(status)
	c.headersSent = true
	c.write(c.pending)
	c.pending, c.chunked = nil, chunkedConn(c.request, status, c.w.Header())
}

// write sends p at once.
func (c *requester) write(p []byte) {
	if c.gone || c.chunked != nil && writeChunks(c.chunked, p) {
		return
	}
	_, err := c.w.Write(p)
	c.gone = err != nil && len(p) > 0 || c.response.Flush() != nil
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
		_ = c.response.SetWriteDeadline(longAgo) // If it is closed, the write has failed already.
	}
}

func (c *requester) release() {
	c.releaseMu.Lock()
	defer c.releaseMu.Unlock()
	c.gone, c.released = true, true
}
