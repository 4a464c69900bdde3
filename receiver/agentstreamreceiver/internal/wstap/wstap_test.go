package wstap

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/gobwas/ws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func wire() []byte {
	var all []byte
	for _, frame := range []ws.Frame{
		ws.MaskFrame(ws.NewFrame(ws.OpText, false, []byte("split "))),
		ws.NewPingFrame([]byte("ping")),
		ws.MaskFrame(ws.NewFrame(ws.OpContinuation, true, []byte("in two"))),
		ws.NewBinaryFrame([]byte("binary")),
		ws.NewTextFrame(nil),
		ws.MaskFrame(ws.NewTextFrame([]byte(strings.Repeat("x", 300)))),
	} {
		all = append(all, ws.MustCompileFrame(frame)...)
	}
	// The two compressed messages of RFC 7692, section 7.2.3.2. The second refers to the first.
	all = append(all, "\xc1\x07\xf2\x48\xcd\xc9\xc9\x07\x00\xc1\x05\xf2\x00\x11\x00\x00"...)
	return append(all, ws.CompiledClose...)
}

func TestMessagesDoNotDependOnWhereTheBytesAreCut(t *testing.T) {
	input := wire()
	for size := 1; size <= len(input); size++ {
		var seen []string
		tap := Tap{MaxBytes: 20, Closing: func() { seen = append(seen, "closed") }, Message: func(text []byte, truncated bool) {
			seen = append(seen, string(text))
			assert.Equal(t, len(text) == 20, truncated)
		}}
		given := bytes.Clone(input)
		for piece := range slices.Chunk(given, size) {
			require.NoError(t, tap.Read(piece))
		}
		require.Equal(t, []string{"split in two", "", strings.Repeat("x", 20), "Hello", "Hello", "closed"}, seen, size)
		require.Equal(t, input, given, "the bytes are on their way to a peer")
	}
}

func FuzzRead(f *testing.F) {
	f.Add(wire())
	f.Fuzz(func(t *testing.T, input []byte) {
		tap := Tap{MaxBytes: 100, Closing: func() {}, Message: func(text []byte, _ bool) { require.LessOrEqual(t, len(text), 100) }}
		_ = tap.Read(input) // Most inputs are no WebSocket.
	})
}
