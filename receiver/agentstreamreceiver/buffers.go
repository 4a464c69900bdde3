package agentstreamreceiver

import "sync"

const (
	// idleBufferBytes fits a usual event, and eventBufferBytes a large one.
	idleBufferBytes  = 512
	eventBufferBytes = 4 << 10
	copyBufferBytes  = 32 << 10
)

var buffers = &bufferPool{}

// bufferPool lends buffers of the two larger sizes. It is an httputil.BufferPool.
type bufferPool struct{ events, copies sync.Pool }

// Get returns a buffer of copyBufferBytes.
func (b *bufferPool) Get() []byte { return pooled[[copyBufferBytes]byte](&b.copies)[:] }

// Put takes back a buffer, and ignores one that it did not lend.
func (b *bufferPool) Put(buffer []byte) {
	switch len(buffer) {
	case eventBufferBytes:
		b.events.Put((*[eventBufferBytes]byte)(buffer))
	case copyBufferBytes:
		b.copies.Put((*[copyBufferBytes]byte)(buffer))
	}
}

// next returns the buffer in which a stream waits after it has read n bytes into
// last. The wait may be long, so the buffer is large only if more seems at hand.
func (b *bufferPool) next(own, last []byte, n int) []byte {
	b.Put(last)
	switch {
	case n == len(last):
		return b.Get()
	case n >= len(own):
		return pooled[[eventBufferBytes]byte](&b.events)[:]
	}
	return own
}

func pooled[T any](pool *sync.Pool) *T {
	if item, ok := pool.Get().(*T); ok {
		return item
	}
	return new(T)
}

// emptied returns a buffer for reuse, unless it is too large for an idle stream.
func emptied(buffer []byte) []byte {
	if cap(buffer) > eventBufferBytes {
		return nil
	}
	return buffer[:0]
}
