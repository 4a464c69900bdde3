package outline

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/runstitch/runstitch/internal/event"
)

// Inert spells out, as \n or \u202e, each character that would move the cursor,
// start an escape sequence, break the line or reorder it.
func Inert(text string) string {
	if rest := text[event.PlainPrefix(text):]; utf8.ValidString(rest) && !strings.ContainsFunc(rest, IsActive) {
		return text
	}
	var shown strings.Builder
	for _, r := range text {
		if IsActive(r) {
			shown.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			shown.WriteRune(r)
		}
	}
	return shown.String()
}

// IsActive reports whether Inert would spell r out.
func IsActive(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}
