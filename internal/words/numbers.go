package words

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/runstitch/runstitch/internal/event"
)

// Count writes a number with its noun.
func Count(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.FormatInt(n, 10) + " " + many
}

// FormatMS writes a duration in milliseconds the way a person would say it.
func FormatMS(ms int64) string {
	switch {
	case ms < 100:
		return strconv.FormatInt(ms, 10) + " ms"
	case ms < 60_000:
		return strings.TrimSuffix(strconv.FormatFloat(float64(ms)/1000, 'f', 1, 64), ".0") + " s"
	}
	d := (time.Duration(ms) * time.Millisecond).Round(time.Second)
	large, largeUnit, small, smallUnit := d/time.Minute, "min", d%time.Minute/time.Second, "s"
	if d >= time.Hour {
		large, largeUnit, small, smallUnit = d/time.Hour, "h", d%time.Hour/time.Minute, "min"
	}
	if small == 0 {
		return fmt.Sprintf("%d %s", int64(large), largeUnit)
	}
	return fmt.Sprintf("%d %s %d %s", int64(large), largeUnit, int64(small), smallUnit)
}

// Dollars writes an amount with its cents, and a small one with enough digits to
// tell it from nothing: $12.50, $0.0495, $0.000012.
func Dollars(amount event.Money) string {
	if !amount.Known() {
		return amount.String()
	}
	const significantDigits = 3
	dollars := amount.Float()
	decimals := 2
	if dollars > 0 && dollars < 1 {
		decimals = significantDigits - 1 - int(math.Floor(math.Log10(dollars)))
	}
	whole, fraction, _ := strings.Cut(strconv.FormatFloat(dollars, 'f', decimals, 64), ".")
	if n, err := strconv.ParseInt(whole, 10, 64); err == nil && n > 0 {
		whole = humanize.Comma(n)
	}
	return "$" + whole + "." + fraction[:2] + strings.TrimRight(fraction[2:], "0")
}
