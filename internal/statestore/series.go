package statestore

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Prefix begins the keys of values that are numbered in the order of writing.
type Prefix string

// Key names the value with a number.
func (p Prefix) Key(number uint64) string { return fmt.Sprintf("%s%016x", p, number) }

// Series gathers the values under one Prefix while state is loaded.
type Series map[uint64][]byte

// Add copies value, if key is one of the prefix's.
func (s Series) Add(prefix Prefix, key string, value []byte) {
	if name, ok := strings.CutPrefix(key, string(prefix)); ok {
		if number, err := strconv.ParseUint(name, 16, 64); err == nil {
			s[number] = slices.Clone(value)
		}
	}
}
