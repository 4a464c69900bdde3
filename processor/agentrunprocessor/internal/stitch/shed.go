package stitch

import (
	"slices"

	"github.com/cespare/xxhash/v2"
)

// shedEvery is how many items a run gains before its old calls are shed.
const shedEvery = 2048

// shedding lets a long run keep only a hash of each call whose result is long
// past. The hashes have no saved form, so only a diverted Engine sheds.
type shedding struct {
	// hashes is sorted.
	hashes []uint64
	// kept is the number of items that the last round left.
	kept int
}

// hasShed reports whether packing a state would lose hashes.
func hasShed(s state) bool {
	r, ok := s.(*run)
	return ok && len(r.shed.hashes) > 0
}

func (r *run) wasShed(key itemKey) bool {
	if key.kind != kindCall || len(r.shed.hashes) == 0 {
		return false
	}
	_, found := slices.BinarySearch(r.shed.hashes, xxhash.Sum64String(key.id))
	return found
}

func (r *run) shedOldCalls() {
	if len(r.items.rows) < r.shed.kept+max(shedEvery, r.shed.kept, len(r.shed.hashes)/8) {
		return
	}
	var kept table[itemKey, item]
	for i, it := range r.items.rows {
		if it.key.kind == kindCall && it.value.closure == closureObserved && i < len(r.items.rows)-shedEvery/2 {
			r.shed.hashes = append(r.shed.hashes, xxhash.Sum64String(it.key.id))
		} else {
			kept.adopt(it.key, it)
		}
	}
	slices.Sort(r.shed.hashes)
	r.items, r.shed.kept = kept, len(kept.rows)
}
