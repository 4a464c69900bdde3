package event

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
)

// MaxNameBytes bounds every id and name.
const MaxNameBytes = 256

// Name makes a producer's id or name safe to store and export: valid UTF-8, no
// NUL, and at most MaxNameBytes. Two long names that differ stay different.
func Name(name string) string {
	if len(name) <= MaxNameBytes {
		if name = CleanText(name); len(name) <= MaxNameBytes {
			return name
		}
	}
	suffix := fmt.Sprintf("~%016x", xxhash.Sum64String(name))
	return Cut(CleanText(name[:MaxNameBytes]), MaxNameBytes-len(suffix)) + suffix
}

// CleanText replaces what OTLP and PostgreSQL refuse: broken UTF-8 and NUL.
func CleanText(text string) string {
	if PlainPrefix(text) == len(text) {
		return text
	}
	return strings.ReplaceAll(validUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

// Cut shortens valid UTF-8 to at most limit bytes, between two characters.
func Cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return validUTF8(text[:limit], "")
}

// validUTF8 checks first, which for whole text is many times faster than repairing.
func validUTF8(text, replacement string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(text, replacement)
}

// ErrorClass replaces an error's whole text, which some producers put where its
// class belongs.
func ErrorClass(text string) string {
	const longest = 100
	if len(text) > longest || strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c == '=' || c == '"' || c > '~' }) {
		return "_OTHER"
	}
	return text
}
