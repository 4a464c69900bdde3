package proxy

import (
	"net/http"
	"sync"
	"time"
)

// client is the client's end of an exchange. The exchange's lock guards it,
// except in abandon.
type client struct {
	w          http.ResponseWriter
	controller *http.ResponseController
	// pending goes out with the next flush. It is borrowed from a pool, so that an
	// idle stream holds no buffer.
	pending *[]byte
	// Nothing is written until headersSet. headersPending says that they have not gone out yet.
	headersSet, headersPending bool
	// midFrame is set while the client has been given only a part of a frame.
	midFrame bool
	// gone is set once a write has failed, or the handler has returned.
	gone bool

	releaseMu sync.Mutex
	released  bool
}

func (c *client) init(w http.ResponseWriter) { c.w, c.controller = w, http.NewResponseController(w) }

// setHeaders begins the response, which goes out with the next flush.
func (c *client) setHeaders(status int, header http.Header) {
	own := c.w.Header()
	for name, values := range header {
		if own[name] != nil {
			values = append(own[name], values...)
		}
		own[name] = values
	}
	if own["Content-Length"] == nil {
		// net/http would give a length to a response that ends before its first flush.
		own["Transfer-Encoding"] = []string{"chunked"}
	}
	c.w.WriteHeader(status)
	c.headersSet, c.headersPending = true, true
}

// holdsLittle reports whether what is pending would not fill a write.
func (c *client) holdsLittle() bool { return c.pending == nil || len(*c.pending) < eventBufferBytes }

func (c *client) buffer() *[]byte {
	if c.pending == nil {
		c.pending = buffers.getOutput()
	}
	return c.pending
}

// add queues p for the next flush.
func (c *client) add(p []byte) {
	if len(p) > 0 {
		buffer := c.buffer()
		*buffer = append(*buffer, p...)
	}
}

// endFrame makes sure that what is added next is a frame of its own.
func (c *client) endFrame() {
	if c.midFrame {
		c.add([]byte("\n\n"))
		c.midFrame = false
	}
}

// flush sends what is pending, once the headers are set.
func (c *client) flush() {
	if !c.headersSet || c.pending == nil && !c.headersPending {
		return
	}
	c.write()
	c.headersPending = false
	c.gone = c.gone || c.controller.Flush() != nil
}

// write hands what is pending to net/http, which may keep it until the handler returns.
func (c *client) write() {
	if c.pending != nil && !c.gone {
		_, err := c.w.Write(*c.pending)
		c.gone = err != nil
	}
	c.discard()
}

// discard drops what is pending.
func (c *client) discard() {
	if c.pending != nil {
		buffers.putOutput(c.pending)
		c.pending = nil
	}
}

// abandon makes a write that is blocked fail.
func (c *client) abandon() {
	c.releaseMu.Lock()
	defer c.releaseMu.Unlock()
	if !c.released {
		_ = c.controller.SetWriteDeadline(time.Unix(1, 0)) // If it is closed, the write has failed already.
	}
}

// release is called before the handler returns, after which w must not be used.
func (c *client) release() {
	c.discard()
	c.releaseMu.Lock()
	defer c.releaseMu.Unlock()
	c.gone, c.released = true, true
}
