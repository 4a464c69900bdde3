package proxy

import "sync"

const (
	// idleBufferBytes fits a usual event, and eventBufferBytes a large one.
	idleBufferBytes  = 512
	eventBufferBytes = 4 << 10
	copyBufferBytes  = 32 << 10
	// maxReusedOutputBytes keeps the buffer of one huge event from being held for ever.
	maxReusedOutputBytes = 128 << 10
)

var buffers = &bufferPool{}

// bufferPool lends buffers, so that the many streams that wait for their agent
// hold only small ones. It is an httputil.BufferPool.
type bufferPool struct{ events, copies, outputs sync.Pool }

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

// getOutput returns an empty buffer to append to.
func (b *bufferPool) getOutput() *[]byte { return pooled[[]byte](&b.outputs) }

func (b *bufferPool) putOutput(buffer *[]byte) {
	if cap(*buffer) <= maxReusedOutputBytes {
		*buffer = (*buffer)[:0]
		b.outputs.Put(buffer)
	}
}

func pooled[T any](pool *sync.Pool) *T {
	if item, ok := pool.Get().(*T); ok {
		return item
	}
	return new(T)
}
