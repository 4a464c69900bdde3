package snapshot

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/runstitch/runstitch/internal/event"
)

// state has a field of each kind.
type state struct {
	number int64
	name   string
	count  event.Count
	names  []string
	rows   Table[int, string]
	event  event.Event
}

func (s *state) code(c *Codec) {
	Int(c, 1, &s.number)
	Text(c, 2, &s.name)
	c.Count(3, &s.count)
	Texts(c, 4, &s.names)
	s.rows.Code(c, 5, func(row *Row[int, string], c *Codec) {
		Int(c, 1, &row.Key)
		Text(c, 2, &row.Value)
	})
	c.Event(6, &s.event)
}

func (s *state) contents() (rows []Row[int, string]) {
	for _, row := range s.rows.Rows() {
		rows = append(rows, *row)
	}
	return rows
}

func someState(rows int) *state {
	s := &state{number: -5, name: "\xff not UTF-8", count: event.Known(0), names: []string{"", strings.Repeat("x", 300)}}
	s.event = event.Event{Type: event.TypeReply, Seq: 3, Time: time.Unix(5, 6).UTC(), Content: event.Content{Text: "hello"}}
	for i := range rows {
		s.rows.Add(i).Value = "row"
	}
	return s
}

func TestAStateReadsBackAsItWas(t *testing.T) {
	want, got := someState(100), new(state)
	require.NoError(t, Encode(want.code).Decode(got.code))
	assert.Equal(t, want, got)
}

func TestFieldsMayBeAddedAndRemoved(t *testing.T) {
	var name, added string
	require.NoError(t, Encode(someState(1).code).Decode(func(c *Codec) {
		Text(c, 2, &name)
		Text(c, 9, &added)
	}))
	assert.Equal(t, []string{"\xff not UTF-8", ""}, []string{name, added})
}

func TestAMissingOrAlteredValueIsDamage(t *testing.T) {
	whole := Encode(someState(2 * rowsPerPage).code)
	altered := slices.Clone(whole.Head)
	altered[3] ^= 1
	for _, damaged := range []Snapshot{{Pages: whole.Pages}, {Head: whole.Head, Pages: whole.Pages[:1]}, {Head: altered, Pages: whole.Pages}} {
		assert.ErrorIs(t, damaged.Decode(new(state).code), ErrDamaged)
	}
}

func TestAnAdditionHasOnlyNewRowsAndNeedsTheHeadsBeforeIt(t *testing.T) {
	s := someState(20)
	first := Encode(s.code)
	s.rows.Add(20).Value = "new"
	addition := EncodeAddition(s.code)
	assert.NotContains(t, string(addition.Head), "row")
	require.NoError(t, addition.DecodeAfter([][]byte{first.Head}, func(c *Codec) { new(state).code(c) }))
	assert.ErrorIs(t, addition.Decode(new(state).code), ErrDamaged)
}

func TestTheChangesAddUpToTheWholeState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, next, disk := someState(0), 0, map[PageID][]byte{}
		var earlier [][]byte
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for range rapid.IntRange(1, 50).Draw(t, "rows") {
					next++
					s.rows.Add(next)
				}
			},
			"change": func(t *rapid.T) { *s.rows.Edit(rapid.IntRange(0, next).Draw(t, "key")) += "x" },
			"delete": func(*rapid.T) { s.rows.DeleteFunc(func(row *Row[int, string]) bool { return row.Key%3 != 0 }) },
			"save": func(t *rapid.T) {
				encode := EncodeAddition
				if earlier == nil || rapid.IntRange(0, 4).Draw(t, "whole head") == 0 {
					encode, earlier = EncodeChanges, nil
				}
				changes := encode(s.code)
				for _, page := range changes.Pages {
					disk[page.ID] = page.Data
				}
				stored, read := Snapshot{Head: changes.Head}, new(state)
				for id, data := range disk {
					if data != nil {
						stored.Pages = append(stored.Pages, Page{ID: id, Data: data})
					}
				}
				require.NoError(t, stored.DecodeAfter(earlier, func(c *Codec) {
					read = new(state)
					read.code(c)
				}))
				earlier = append(earlier, changes.Head)
				require.Equal(t, s.contents(), read.contents())
				require.Len(t, stored.Pages, s.rows.Len()/rowsPerPage)
				require.Empty(t, EncodeChanges(s.code).Pages)
				if rapid.Bool().Draw(t, "restart") {
					s = read
				}
			},
		})
	})
}

// fill gives every field of a struct a value of its own.
func fill(value reflect.Value) {
	for i := range value.NumField() {
		switch field := value.Field(i); field.Interface().(type) {
		case bool:
			field.SetBool(true)
		case event.Count:
			field.Set(reflect.ValueOf(event.Known(int64(i))))
		case event.Money:
			field.Set(reflect.ValueOf(event.Dollars(float64(i))))
		default:
			field.SetString(strconv.Itoa(i))
		}
	}
}

func TestEveryLabelAndEveryFigureOfUsageIsSaved(t *testing.T) {
	type both struct {
		labels event.Labels
		usage  event.Usage
	}
	code := func(b *both) func(*Codec) {
		return func(c *Codec) {
			c.Labels(1, &b.labels)
			c.Usage(2, &b.usage)
		}
	}
	var want, got both
	fill(reflect.ValueOf(&want.labels).Elem())
	fill(reflect.ValueOf(&want.usage).Elem())
	require.NoError(t, Encode(code(&want)).Decode(code(&got)))
	assert.Equal(t, want, got)
}

func FuzzDecode(f *testing.F) {
	head, _ := verifyChecksum(Encode(someState(3).code).Head)
	f.Add(head)
	f.Fuzz(func(t *testing.T, data []byte) {
		s := new(state)
		if (Snapshot{Head: addChecksum(data)}).Decode(s.code) == nil {
			assert.NoError(t, Encode(s.code).Decode(new(state).code))
		}
	})
}
