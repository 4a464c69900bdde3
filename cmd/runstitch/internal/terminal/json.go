package terminal

import (
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/transform"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/outline"
	"github.com/runstitch/runstitch/internal/record"
)

// JSON writes a record or a row on one line.
func (p *Printer) JSON(value any) error {
	if p.escaped == nil {
		// It holds back only a part of a character, so it needs no Close.
		p.escaped = transform.NewWriter(p.out, jsonEscaper{})
	}
	if err := record.WriteJSON(p.escaped, value); err != nil {
		return err
	}
	return p.out.Flush()
}

// jsonEscaper writes as \uXXXX the characters that JSON allows in a string but a
// terminal or a line splitter acts on. The value stays the same.
type jsonEscaper struct{ transform.NopResetter }

func (jsonEscaper) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	const longest = len(`\u0000`)
	for read < len(src) {
		if len(dst)-written < longest {
			return written, read, transform.ErrShortDst
		}
		if plain := event.PlainPrefix(src[read:min(len(src), read+len(dst)-written)]); plain > 0 {
			written, read = written+copy(dst[written:], src[read:read+plain]), read+plain
			continue
		}
		if !atEOF && !utf8.FullRune(src[read:]) {
			return written, read, transform.ErrShortSrc
		}
		r, size := utf8.DecodeRune(src[read:])
		if r != '\n' && outline.IsActive(r) {
			written += len(fmt.Appendf(dst[written:written], `\u%04x`, r))
		} else {
			written += copy(dst[written:], src[read:read+size])
		}
		read += size
	}
	return written, read, nil
}
