package recordstore

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

// fill gives each exported field a value of its own.
func fill(v reflect.Value, next *int64) {
	*next++
	switch value := v.Addr().Interface().(type) {
	case *time.Time:
		*value = time.Unix(1_800_000_000, *next).UTC()
	case *event.Count:
		*value = event.Known(*next)
	case *event.Money:
		*value = event.Nanodollars(event.Known(*next))
	case *event.Tags:
		*value = "team=search"
	default:
		fillByKind(v, next)
	}
}

func fillByKind(v reflect.Value, next *int64) {
	switch {
	case v.Kind() == reflect.String:
		v.SetString("text" + strings.Repeat("!", int(*next%100)))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(*next)
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), next)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), next)
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).IsExported() {
				fill(v.Field(i), next)
			}
		}
	}
}

func filled[T any]() *T {
	value := new(T)
	fill(reflect.ValueOf(value).Elem(), new(int64))
	return value
}

func asJSON(t *testing.T, value any) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, record.WriteJSON(&out, value))
	return out.String()
}

// A failure here means that a record shows a field that storedspan.go or fields.go does not keep.
func TestAStoredSpanGivesTheSameRecord(t *testing.T) {
	for _, kind := range event.Types {
		span := filled[record.Span]()
		span.Type, span.State, span.Untimed, span.Foreign, span.FirstFormat = kind, event.StateFailed, false, false, false
		span.Notes[0].Type, span.TraceID = event.TypeReply, [16]byte{1}
		direct := record.NewBuilder(record.Key{})
		direct.Add(span)

		arrivals := (&Store{}).gather(func(yield func(record.Key, *record.Span) bool) { yield(record.Key{}, span) })
		stored := &rebuild{builder: record.NewBuilder(record.Key{})}
		require.NoError(t, new(chunkReader).addTo(stored, arrivals[0].chunk))
		require.JSONEq(t, asJSON(t, direct.Record(record.AwaitEnding)), asJSON(t, stored.builder.Record(record.AwaitEnding)), kind)
	}
}

// A failure here means that a row has a field that storedhead.go or fields.go does not keep.
func TestAStoredHeadGivesTheSameRow(t *testing.T) {
	want := filled[record.Head]()
	want.State, want.Tools[0].Runs, want.Tools[0].FailedRuns, want.Models[0].CacheWrite1hTokens = event.StateFailed, 1, 1, event.Count{}
	want.SetTools(want.Tools)
	encoded := new(headWriter).encode(want)
	got, version, err := decodeHead(&run{key: want.Key(), started: want.Order, head: encoded})
	require.NoError(t, err)
	require.Equal(t, formatVersion, version)
	require.Equal(t, want, got)
}
