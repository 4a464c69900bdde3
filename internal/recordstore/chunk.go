package recordstore

import (
	"bytes"
	"errors"
	"iter"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/s2"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/recordstore/wire"
)

// A chunk is what one batch held of one run: a stream of storedSpans, compressed with S2.

var errNewerFormat = errors.New("it was written by a newer Runstitch")

// arrival is what one batch holds of one run.
type arrival struct {
	key record.Key
	// builder has the batch's spans. If cached is set, it also has those before.
	builder *record.Builder
	cached  *cachedRun
	chunk   []byte
	spans   int
	// first is the earliest end of a span.
	first record.Time
	// endedTurn is the newest turn that has an ending here, or 0.
	endedTurn int
	finished  bool
}

// gather groups spans by run. It does the work that needs no transaction.
func (s *Store) gather(spans iter.Seq2[record.Key, *record.Span]) []*arrival {
	var (
		arrivals []*arrival
		writer   spanWriter
		encoded  []byte
	)
	byKey := map[record.Key]*arrival{}
	for key, span := range spans {
		a := byKey[key]
		if a == nil {
			a = s.newArrival(key, record.TimeOf(span.Time))
			byKey[key], arrivals = a, append(arrivals, a)
		}
		a.builder.Add(span)
		a.spans++
		a.first = min(a.first, record.TimeOf(span.Time))
		if span.EndsTurn() {
			a.endedTurn, a.finished = max(a.endedTurn, span.Turn, 1), a.finished || span.Type == event.TypeRunFinished
		}
		encoded = writer.appendTo(encoded[:0], span)
		a.chunk = append(a.chunk, encoded...)
	}
	var packed []byte
	for _, a := range arrivals {
		packed = s2.Encode(packed[:cap(packed)], a.chunk)
		a.chunk = append(a.chunk[:0], packed...)
	}
	return arrivals
}

func (s *Store) newArrival(key record.Key, first record.Time) *arrival {
	a := &arrival{key: key, first: first, cached: s.builders.take(key)}
	if a.cached != nil {
		a.builder = a.cached.builder
	} else {
		a.builder = newHeadBuilder(key)
	}
	return a
}

// newHeadBuilder returns a builder that drops content, which a head does not have.
func newHeadBuilder(key record.Key) *record.Builder {
	builder := record.NewBuilder(key)
	builder.MaxContentBytes = 1
	return builder
}

// digest tells a chunk that is sent again from a new one. It is never 0.
func digest(chunk []byte) int64 { return int64(max(xxhash.Sum64(chunk), 1)) }

// chunkReader keeps its buffers from one chunk to the next.
type chunkReader struct {
	unpacked []byte
	stored   storedSpan
	span     record.Span
}

// maxChunkBytes is far above any batch. A larger size is a sign of damage.
const maxChunkBytes = 1 << 30

// addTo gives a chunk's spans to a run. If it fails, those before the damage were given.
func (c *chunkReader) addTo(r *rebuild, chunk []byte) error {
	size, err := s2.DecodedLen(chunk)
	if err != nil || size > maxChunkBytes {
		return s2.ErrCorrupt
	}
	if c.unpacked, err = s2.Decode(c.unpacked[:cap(c.unpacked)], chunk); err != nil {
		return err
	}
	for rest := c.unpacked; len(rest) > 0; {
		rest, err = c.read(rest)
		switch {
		case err != nil:
			return err
		case c.stored.Version > formatVersion:
			return errNewerFormat
		case c.stored.Live != nil:
			r.savedTurns = append(r.savedTurns, c.stored.restoreLive())
			continue
		case c.stored.Version == 1:
			c.stored.upgradeVersion1()
		}
		c.span = c.stored.restore()
		r.builder.Add(&c.span)
	}
	return nil
}

// read sets c.stored to the first value of a stream, and returns the rest.
func (c *chunkReader) read(stream []byte) (rest []byte, err error) {
	c.stored = storedSpan{Version: 1}
	if !isJSON(stream) {
		return wire.Read(stream, &c.stored, (*storedSpan).fields)
	}
	line, rest, _ := bytes.Cut(stream, []byte{'\n'})
	return rest, json.Unmarshal(line, &c.stored, event.JSONOptions)
}

// isJSON tells the two stored forms apart.
func isJSON(stored []byte) bool { return len(stored) > 0 && stored[0] == '{' }
