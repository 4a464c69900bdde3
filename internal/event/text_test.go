package event

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestTheQuickWaysThroughTextAgreeWithThePlainOnes(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a word", "~~~~~~~~~", " ", "\n", "\x1f", "\x7f", "\xff", "é", "\u00a0", "…"})
	rapid.Check(t, func(t *rapid.T) {
		text, limit := strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), ""), rapid.IntRange(0, 30).Draw(t, "limit")
		require.Equal(t, strings.IndexFunc(text+"\n", func(c rune) bool { return c < ' ' || c > '~' }), PlainPrefix(text))
		require.Equal(t, strings.Join(strings.Fields(text), " "), OneLine(text))
		runes := []rune(text)
		require.Equal(t, runes[:min(limit, len(runes))], []rune(FirstRunes(text, limit)))
	})
}
