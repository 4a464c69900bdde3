// Package decompress undoes an HTTP Content-Encoding.
package decompress

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// A body may unpack to freeBytes plus maxRatio times its own size.
const (
	maxRatio      = 200
	freeBytes     = 64 << 20
	maxZstdWindow = 64 << 20
)

// ErrRatio marks a body that unpacks to more than any real stream does.
var ErrRatio = fmt.Errorf("the body unpacks to more than the limit of %d MiB plus %d times its size", freeBytes>>20, maxRatio)

// ErrUnknownEncoding marks a Content-Encoding that cannot be undone.
var ErrUnknownEncoding = errors.New("the Content-Encoding is none of gzip, deflate, br and zstd")

var decoders = map[string]func(io.Reader) (io.Reader, error){
	"gzip":    func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	"x-gzip":  func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	"deflate": func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
	"br":      func(r io.Reader) (io.Reader, error) { return brotli.NewReader(r), nil },
	// With a concurrency of 1 it starts no goroutine, and needs no Close.
	"zstd": func(r io.Reader) (io.Reader, error) {
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(maxZstdWindow))
	},
}

func isPlain(encoding string) bool { return encoding == "" || strings.EqualFold(encoding, "identity") }

// Knows reports whether NewReader can undo the encoding.
func Knows(encoding string) bool {
	return isPlain(encoding) || decoders[strings.ToLower(encoding)] != nil
}

// NewReader returns the plain bytes of body. It reads nothing before its first
// Read.
func NewReader(encoding string, body io.Reader) io.Reader {
	if isPlain(encoding) {
		return body
	}
	return &reader{open: decoders[strings.ToLower(encoding)], packed: counter{Reader: body}}
}

type reader struct {
	open   func(io.Reader) (io.Reader, error)
	packed counter
	plain  counter
}

func (r *reader) Read(p []byte) (int, error) {
	switch {
	case r.open == nil:
		return 0, ErrUnknownEncoding
	case r.plain.bytes > freeBytes+maxRatio*r.packed.bytes:
		return 0, ErrRatio
	case r.plain.Reader == nil:
		plain, err := r.open(&r.packed)
		if err != nil {
			return 0, err
		}
		r.plain.Reader = plain
	}
	return r.plain.Read(p)
}

type counter struct {
	io.Reader
	bytes int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes += int64(n)
	return n, err
}
