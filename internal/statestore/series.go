package statestore

import (
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
)

// Prefix begins the keys of values that are numbered in the order of writing.
type Prefix string

// Key names the value with a number.
func (p Prefix) Key(number uint64) string { return string(p.AppendKey(make([]byte, 0, 64), number)) }

// AppendKey appends what Key returns. Keys sort as their numbers do.
func (p Prefix) AppendKey(to []byte, number uint64) []byte {
	return hex.AppendEncode(append(to, p...), binary.BigEndian.AppendUint64(make([]byte, 0, 8), number))
}

// Series gathers the values under one Prefix while state is loaded.
type Series map[uint64][]byte

// Add copies value if key is one of the prefix's, and reports whether it is.
func (s Series) Add(prefix Prefix, key string, value []byte) bool {
	name, hasPrefix := strings.CutPrefix(key, string(prefix))
	number, err := strconv.ParseUint(name, 16, 64)
	if !hasPrefix || err != nil {
		return false
	}
	s[number] = slices.Clone(value)
	return true
}
