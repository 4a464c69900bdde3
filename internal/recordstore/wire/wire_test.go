package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/runstitch/runstitch/internal/event"
)

type sample struct {
	n     int64
	count event.Count
	text  string
	texts []string
	next  *sample
	list  []sample
	flag  bool
}

func (s *sample) fields(c *Coder) {
	Int(c, 1, &s.n)
	Count(c, 2, &s.count)
	Text(c, 3, &s.text)
	Texts(c, 4, &s.texts)
	Optional(c, 5, &s.next, (*sample).fields)
	List(c, 6, &s.list, (*sample).fields)
	Bool(c, 70, &s.flag)
}

func drawSample(t *rapid.T, depth int) (s sample) {
	s.n, s.text, s.flag = rapid.Int64().Draw(t, "n"), rapid.StringN(0, 200, -1).Draw(t, "text"), rapid.Bool().Draw(t, "flag")
	s.count = rapid.SampledFrom([]event.Count{{}, event.Known(0), event.Known(-3), event.Known(1 << 60)}).Draw(t, "count")
	s.texts = append(s.texts, rapid.SliceOf(rapid.String()).Draw(t, "texts")...)
	for range rapid.IntRange(0, depth).Draw(t, "children") {
		s.list, s.next = append(s.list, drawSample(t, depth-1)), new(drawSample(t, depth-1))
	}
	return s
}

func TestAValueReadsAsItWasWrittenAndNotAtAllIfCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawSample(t, 2)
		stream := Append(nil, &want, (*sample).fields)
		var got sample
		rest, err := Read(append(stream, "more"...), &got, (*sample).fields)
		require.NoError(t, err)
		require.Equal(t, []any{want, "more"}, []any{got, string(rest)})

		_, err = Read(stream[:rapid.IntRange(0, len(stream)-1).Draw(t, "cut")], &sample{}, (*sample).fields)
		require.ErrorIs(t, err, ErrDamaged)
	})
}

func TestAReaderSkipsFieldsThatItDoesNotKnow(t *testing.T) {
	stream := Append(nil, &sample{n: 1, text: "a\xffb", list: []sample{{n: 2}}, flag: true}, (*sample).fields)
	var got sample
	_, err := Read(stream, &got, func(s *sample, c *Coder) {
		Text(c, 3, &s.text)
		Bool(c, 70, &s.flag)
	})
	require.NoError(t, err)
	require.Equal(t, sample{text: "a\uFFFDb", flag: true}, got)
}

func FuzzRead(f *testing.F) {
	f.Add(Append(nil, &sample{n: 1, texts: []string{"a"}, list: []sample{{flag: true}}}, (*sample).fields))
	f.Fuzz(func(t *testing.T, stream []byte) {
		if rest, err := Read(stream, &sample{}, (*sample).fields); err == nil {
			require.Less(t, len(rest), len(stream))
		}
	})
}
