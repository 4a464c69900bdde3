package agentstreamreceiver

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryWayOfDelimitingABodyLeavesTheConnectionUsable(t *testing.T) {
	stream := sse(partStep, `{"type":"text-delta","id":"0","delta":"`+strings.Repeat("a", 3*copyBufferBytes)+`"}`, partStop, partDone)
	g := startRig(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/sized" {
			w.Header().Set("Content-Length", strconv.Itoa(len(stream)))
		}
		send(w, stream)
		w.Header().Set(http.TrailerPrefix+"Cost", "3")
	}, rigOptions{})

	for _, events := range []string{"", "Runstitch-Events: native\r\n"} {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(g.proxyURL, "http://"))
		require.NoError(t, err)
		answers := bufio.NewReader(conn)
		for _, asked := range []struct{ method, path, version, body, cost string }{
			{http.MethodPost, "/chunked", "1.1", stream, "3"},
			{http.MethodPost, "/sized", "1.1", stream, ""},
			{http.MethodHead, "/chunked", "1.1", "", ""},
			{http.MethodPost, "/chunked", "1.1", stream, "3"},
			{http.MethodPost, "/chunked", "1.0", stream, ""},
		} {
			_, err := fmt.Fprintf(conn, "%s %s HTTP/%s\r\nHost: proxy\r\n%sContent-Length: %d\r\n\r\n%s",
				asked.method, asked.path, asked.version, events, len(chatRequest), chatRequest)
			require.NoError(t, err)
			response, err := http.ReadResponse(answers, &http.Request{Method: asked.method})
			require.NoError(t, err)
			body, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			assert.Equal(t, asked.body, string(body))
			assert.Equal(t, asked.cost, response.Trailer.Get("Cost"))
		}
		require.NoError(t, conn.Close())
	}
}

func TestAStreamWaitsInALargeBufferOnlyAfterAReadThatFilledItsOwn(t *testing.T) {
	own := make([]byte, idleBufferBytes)
	buffer := own
	for _, read := range []struct{ bytes, next int }{
		{100, idleBufferBytes},
		{idleBufferBytes, copyBufferBytes},
		{copyBufferBytes, copyBufferBytes},
		{20_000, eventBufferBytes},
		{1000, eventBufferBytes},
		{100, idleBufferBytes},
	} {
		buffer = buffers.next(own, buffer, read.bytes)
		require.Len(t, buffer, read.next)
	}
}

func TestAfterAFailedChunkNoWriteSucceedsAndNothingWaitsForTheClient(t *testing.T) {
	server, client := net.Pipe()
	defer client.Close()
	defer server.Close()
	require.False(t, writeChunks(failingConn{Conn: server, t: t}, []byte("a")))
	_, err := server.Write([]byte("b"))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

type failingConn struct {
	net.Conn
	t *testing.T
}

func (failingConn) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func (c failingConn) Close() error {
	c.t.Error("closing a TLS connection writes to it, and may wait")
	return c.Conn.Close()
}
