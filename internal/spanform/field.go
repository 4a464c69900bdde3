package spanform

import (
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/runstitch/runstitch/internal/event"
)

// field ties one attribute to one place in a T, in both directions. A zero
// value is not written.
type field[T any] struct {
	key  string
	put  func(pcommon.Map, *T)
	read func(pcommon.Value, *T)
}

type table[T any] struct {
	fields []field[T]
	byKey  map[string]func(pcommon.Value, *T)
}

func newTable[T any](fields ...field[T]) table[T] {
	t := table[T]{fields: fields, byKey: map[string]func(pcommon.Value, *T){}}
	for _, f := range fields {
		t.byKey[f.key] = f.read
	}
	return t
}

// with returns the table of only some of the fields.
func (t table[T]) with(keys ...string) table[T] {
	return newTable(slices.DeleteFunc(slices.Clone(t.fields), func(f field[T]) bool { return !slices.Contains(keys, f.key) })...)
}

func (t table[T]) put(attrs pcommon.Map, from *T) {
	for i := range t.fields {
		t.fields[i].put(attrs, from)
	}
}

func (t table[T]) read(attrs pcommon.Map, into *T) {
	for key, value := range attrs.All() {
		if read, ok := t.byKey[key]; ok {
			read(value, into)
		}
	}
}

// pick is read for a table that has far fewer fields than there are attributes.
func (t table[T]) pick(attrs pcommon.Map, into *T) {
	for i := range t.fields {
		if value, ok := attrs.Get(t.fields[i].key); ok {
			t.fields[i].read(value, into)
		}
	}
}

// only limits a field to the values that satisfy applies, so that one place in
// a T can go by several names.
func only[T any](applies func(*T) bool, f field[T]) field[T] {
	put := f.put
	f.put = func(attrs pcommon.Map, from *T) {
		if applies(from) {
			put(attrs, from)
		}
	}
	return f
}

func text[T any, S ~string](key string, at func(*T) *S) field[T] {
	return field[T]{
		key,
		func(attrs pcommon.Map, from *T) {
			if s := *at(from); s != "" {
				attrs.PutStr(key, string(s))
			}
		},
		func(value pcommon.Value, into *T) { *at(into) = S(value.AsString()) },
	}
}

func texts[T any, S ~string](key string, at func(*T) *[]S) field[T] {
	return field[T]{
		key,
		func(attrs pcommon.Map, from *T) {
			if items := *at(from); len(items) > 0 {
				list := attrs.PutEmptySlice(key)
				for _, item := range items {
					list.AppendEmpty().SetStr(string(item))
				}
			}
		},
		func(value pcommon.Value, into *T) {
			if value.Type() == pcommon.ValueTypeSlice {
				for _, item := range value.Slice().All() {
					*at(into) = append(*at(into), S(item.AsString()))
				}
			}
		},
	}
}

func flag[T any](key string, at func(*T) *bool) field[T] {
	return field[T]{
		key,
		func(attrs pcommon.Map, from *T) {
			if *at(from) {
				attrs.PutBool(key, true)
			}
		},
		func(value pcommon.Value, into *T) { *at(into) = value.Bool() },
	}
}

func number[T any, N int | int64](key string, at func(*T) *N) field[T] {
	return field[T]{
		key,
		func(attrs pcommon.Map, from *T) {
			if n := *at(from); n != 0 {
				attrs.PutInt(key, int64(n))
			}
		},
		func(value pcommon.Value, into *T) { *at(into) = N(value.Int()) },
	}
}

// optional is a number for which 0 and unknown differ.
func optional[T any](key string, at func(*T) *event.Count) field[T] {
	return field[T]{
		key,
		func(attrs pcommon.Map, from *T) {
			if n := *at(from); n.Known() {
				attrs.PutInt(key, n.Int())
			}
		},
		func(value pcommon.Value, into *T) {
			if value.Type() == pcommon.ValueTypeInt {
				*at(into) = event.Known(value.Int())
			}
		},
	}
}

// instant is a time as Unix nanoseconds.
func instant[T any](key string, at func(*T) *time.Time) field[T] {
	return field[T]{
		key,
		func(attrs pcommon.Map, from *T) {
			if t := at(from); !t.IsZero() {
				attrs.PutInt(key, t.UnixNano())
			}
		},
		func(value pcommon.Value, into *T) { *at(into) = time.Unix(0, value.Int()).UTC() },
	}
}

// money is an amount in dollars, which is how backends read a cost.
func money[T any](key string, at func(*T) *event.Money) field[T] {
	return field[T]{
		key,
		func(attrs pcommon.Map, from *T) {
			if amount := *at(from); amount.Known() {
				attrs.PutDouble(key, amount.Float())
			}
		},
		func(value pcommon.Value, into *T) {
			switch value.Type() {
			case pcommon.ValueTypeDouble:
				*at(into) = event.Dollars(value.Double())
			case pcommon.ValueTypeInt: // A hop through JSON may have dropped the fraction of a whole number.
				*at(into) = event.Dollars(float64(value.Int()))
			default:
			}
		},
	}
}

// seconds is a number of milliseconds, written in seconds as the conventions ask.
func seconds[T any](key string, at func(*T) *event.Count) field[T] {
	return field[T]{
		key,
		func(attrs pcommon.Map, from *T) {
			if ms := *at(from); ms.Known() {
				attrs.PutDouble(key, float64(ms.Int())/1000)
			}
		},
		func(value pcommon.Value, into *T) {
			if value.Type() == pcommon.ValueTypeDouble {
				*at(into) = event.Known(int64(math.Round(value.Double() * 1000)))
			}
		},
	}
}

// listOfOne is a text that the conventions define as a list.
func listOfOne[T any](key string, at func(*T) *string) field[T] {
	return field[T]{
		key,
		func(attrs pcommon.Map, from *T) {
			if s := *at(from); s != "" {
				attrs.PutEmptySlice(key).AppendEmpty().SetStr(s)
			}
		},
		func(value pcommon.Value, into *T) {
			if value.Type() == pcommon.ValueTypeSlice && value.Slice().Len() > 0 {
				*at(into) = value.Slice().At(0).AsString()
			}
		},
	}
}

// usageFields writes a Usage under a prefix of our own, with the names of its JSON form.
func usageFields[T any](prefix string, at func(*T) *event.Usage) []field[T] {
	return []field[T]{
		optional(prefix+"input_tokens", func(t *T) *event.Count { return &at(t).InputTokens }),
		optional(prefix+"cache_read_tokens", func(t *T) *event.Count { return &at(t).CacheReadTokens }),
		optional(prefix+"cache_write_tokens", func(t *T) *event.Count { return &at(t).CacheWriteTokens }),
		optional(prefix+"cache_write_1h_tokens", func(t *T) *event.Count { return &at(t).CacheWrite1hTokens }),
		optional(prefix+"output_tokens", func(t *T) *event.Count { return &at(t).OutputTokens }),
		optional(prefix+"reasoning_tokens", func(t *T) *event.Count { return &at(t).ReasoningTokens }),
		money(prefix+"cost_usd", func(t *T) *event.Money { return &at(t).Cost }),
		text(prefix+"cost_source", func(t *T) *event.CostSource { return &at(t).CostSource }),
	}
}
