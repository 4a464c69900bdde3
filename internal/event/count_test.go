package event

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACountKeepsAnyNumberApartFromUnknown(t *testing.T) {
	for _, n := range []int64{math.MinInt64 + 1, -2, -1, 0, 1, math.MaxInt64} {
		assert.True(t, Known(n).Known(), n)
		assert.Equal(t, n, Known(n).Int())
		assert.Equal(t, Known(n), Count{}.Plus(Known(n)))
		assert.Equal(t, Known(0), Known(n).Minus(Known(n)))
	}
	assert.Equal(t, Known(math.MinInt64+1), Known(math.MinInt64))
	assert.False(t, Count{}.Plus(Count{}).Known())
}
