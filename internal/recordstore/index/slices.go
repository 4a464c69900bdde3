package index

import (
	"math"
	"slices"
)

// resize returns a list of n values, which are whatever list held.
func resize[T any](list []T, n int) []T { return slices.Grow(list[:0], n)[:n] }

// extend adds zeros to a list until it has at least n values.
func extend[T any](list []T, n int) []T { return append(list, make([]T, max(n-len(list), 0))...) }

func appendRange(list []int32, from, to int) []int32 {
	for n := from; n < to; n++ {
		list = append(list, int32(n))
	}
	return list
}

// countIf compiles to no branch.
func countIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// saturatingAdd keeps absurd figures from overflowing. Both must fit an int64, and so does the result.
func saturatingAdd(a, b uint64) uint64 { return min(a+b, math.MaxInt64) }
