package agentstreamreceiver

import (
	"context"
	"net"
	"net/http"
	"slices"
	"strconv"
)

type connKey struct{}

// withConn is an http.Server's ConnContext, where no middleware needs to see a
// response's body.
func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// chunkedConn returns the request's connection if net/http sends the response in
// chunks, or nil. Once the headers are flushed, its buffers are empty, and chunks
// may go straight to the connection. It still writes the last one.
func chunkedConn(r *http.Request, status int, header http.Header) net.Conn {
	if r.ProtoMajor != 1 || r.ProtoMinor < 1 || r.Method == http.MethodHead || status != http.StatusOK ||
		header["Content-Length"] != nil || header["Transfer-Encoding"] != nil {
		return nil
	}
	conn, _ := r.Context().Value(connKey{}).(net.Conn)
	return conn
}

// writeChunks reports whether it sent p. If not, a write through net/http fails
// too, and ends the request.
//
// Its buffer is shared, and so in the CPU's cache, which the two that net/http
// has for each response are not. Unlike net/http it allocates nothing, so no text
// delta has to wait for the garbage collector.
func writeChunks(conn net.Conn, p []byte) bool {
	const framingBytes = 16
	buffer := buffers.Get()
	defer buffers.Put(buffer)
	for data := range slices.Chunk(p, len(buffer)-framingBytes) {
		sizeLine := append(strconv.AppendInt(buffer[:0], int64(len(data)), 16), "\r\n"...)
		if _, err := conn.Write(append(append(sizeLine, data...), "\r\n"...)); err != nil {
			_ = conn.SetWriteDeadline(longAgo) // With TLS, Close would wait for a client that has stopped reading.
			return false
		}
	}
	return true
}
