package event

import (
	"math"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Count is a whole number that may be unknown. The zero value is unknown, which
// differs from a known 0. In JSON it is a number or null.
type Count struct {
	// stored is the number, less one unless it is positive, which leaves 0 to mean
	// unknown. Events, spans and runs hold many counts, so each takes one word.
	stored int64
}

// Known returns the count n. The lowest int64 becomes the next higher one.
func Known(n int64) Count {
	if n <= 0 && n != math.MinInt64 {
		n--
	}
	return Count{n}
}

// Known reports whether there is a number.
func (c Count) Known() bool { return c.stored != 0 }

// Int returns the number, or 0 if it is unknown.
func (c Count) Int() int64 {
	if c.stored < 0 {
		return c.stored + 1
	}
	return c.stored
}

// Or returns c if it is known, and otherwise fallback.
func (c Count) Or(fallback Count) Count {
	if c.Known() {
		return c
	}
	return fallback
}

// Clamp returns c moved into a range, or unknown if it is.
func (c Count) Clamp(lowest, highest int64) Count {
	if !c.Known() {
		return c
	}
	return Known(min(max(c.Int(), lowest), highest))
}

// Plus adds up what is known. The sum is unknown only if both counts are.
func (c Count) Plus(other Count) Count {
	if !other.Known() {
		return c
	}
	return Known(c.Int() + other.Int())
}

// Minus returns what c adds to an earlier count. It is unknown if c is.
func (c Count) Minus(earlier Count) Count {
	if !c.Known() {
		return c
	}
	return Known(c.Int() - earlier.Int())
}

// String implements fmt.Stringer.
func (c Count) String() string {
	if !c.Known() {
		return "unknown"
	}
	return strconv.FormatInt(c.Int(), 10)
}

// MarshalJSONTo implements json.MarshalerTo.
func (c Count) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if !c.Known() {
		return encoder.WriteToken(jsontext.Null)
	}
	return encoder.WriteToken(jsontext.Int(c.Int()))
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (c *Count) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	*c = Count{}
	isNull := decoder.PeekKind() == 'n'
	if err := json.UnmarshalDecode(decoder, &c.stored); err != nil || isNull {
		return err
	}
	*c = Known(c.stored)
	return nil
}
