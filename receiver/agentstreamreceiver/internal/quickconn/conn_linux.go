//go:build amd64 || arm64

package quickconn

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// Wrap returns a connection that behaves as conn does.
//
// Go takes each read and write for a call that may block: it wakes its monitor
// thread, which then polls and hands the processor on. Its sockets never block,
// so these calls go past that, and past the kernel's file layer too. Waiting,
// deadlines and closing stay with Go's poller.
func Wrap(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	c := &quickConn{TCPConn: tcp, raw: raw}
	c.in.attempt, c.out.attempt = c.in.receive, c.out.send
	return c
}

// maxCallBytes keeps one call short, since the runtime cannot interrupt it.
const maxCallBytes = 256 << 10

type quickConn struct {
	*net.TCPConn
	raw     syscall.RawConn
	in, out transfer
}

// transfer is the call in progress in one direction. A closure would be allocated each time.
type transfer struct {
	mu      sync.Mutex
	attempt func(fd uintptr) (over bool)
	buffer  []byte
	done    int
	errno   syscall.Errno
}

func (c *quickConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	t := &c.in
	t.begin(p)
	n, err := t.end(c.raw.Read(t.attempt))
	switch {
	case err != nil:
		return n, c.describe("read", err)
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

func (c *quickConn) Write(p []byte) (int, error) {
	t := &c.out
	t.begin(p)
	n, err := t.end(c.raw.Write(t.attempt))
	if err != nil {
		return n, c.describe("write", err)
	}
	return n, nil
}

// describe gives an error the form that net/http knows from a plain connection.
func (c *quickConn) describe(op string, err error) error {
	if polling, ok := err.(*net.OpError); ok { //nolint:errorlint // It is not wrapped.
		polling.Op = op
		return polling
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(op, err)}
}

func (t *transfer) begin(p []byte) {
	t.mu.Lock()
	t.buffer, t.done, t.errno = p, 0, 0
}

func (t *transfer) end(err error) (int, error) {
	defer t.mu.Unlock()
	if t.buffer = nil; err == nil && t.errno != 0 {
		err = t.errno
	}
	return t.done, err
}

func (t *transfer) receive(fd uintptr) bool {
	t.call(syscall.SYS_RECVFROM, fd, 0)
	return t.errno != syscall.EAGAIN
}

func (t *transfer) send(fd uintptr) bool {
	for t.errno = 0; t.errno == 0 && t.done < len(t.buffer); {
		t.call(syscall.SYS_SENDTO, fd, syscall.MSG_NOSIGNAL)
	}
	return t.errno != syscall.EAGAIN
}

// call is never interrupted by a signal, since it never sleeps.
func (t *transfer) call(trap, fd, flags uintptr) {
	rest := t.buffer[t.done:]
	var n uintptr
	//nolint:gosec // The pointer is to the buffer, and the count at most its length.
	if n, _, t.errno = syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&rest[0])), uintptr(min(len(rest), maxCallBytes)), flags, 0, 0); t.errno == 0 {
		t.done += int(n) //nolint:gosec // As above.
	}
}
