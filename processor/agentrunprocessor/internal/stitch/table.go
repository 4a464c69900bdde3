package stitch

import "slices"

// table is a map in insertion order that can save just the rows that changed,
// so that the cost of saving a long run does not grow with its length.
type table[K comparable, V any] struct {
	rows []*row[K, V]
	// A short table is searched by its keys, which lie together. A long one has an index.
	keys  []K
	index map[K]*row[K, V]
	// Rows from saved on are new. Those before it are in changed if they changed.
	saved   int
	changed []*row[K, V]
}

type row[K comparable, V any] struct {
	key      K
	value    V
	position int32
	changed  bool
}

const longestSearched = 24

func (t *table[K, V]) find(key K) *row[K, V] {
	if len(t.rows) <= longestSearched {
		for _, r := range t.rows[len(t.keys):] {
			t.keys = append(t.keys, r.key)
		}
		if i := slices.Index(t.keys, key); i >= 0 {
			return t.rows[i]
		}
		return nil
	}
	if t.index == nil {
		t.keys, t.index = nil, make(map[K]*row[K, V], 2*len(t.rows))
		for _, r := range t.rows {
			t.index[r.key] = r
		}
	}
	return t.index[key]
}

func (t *table[K, V]) add(key K) *row[K, V] { return t.adopt(key, new(row[K, V])) }

// adopt adds an empty row.
func (t *table[K, V]) adopt(key K, r *row[K, V]) *row[K, V] {
	r.key, r.position = key, int32(len(t.rows)) //nolint:gosec // Tables are bounded far below this.
	t.rows = append(t.rows, r)
	if t.index != nil {
		t.index[key] = r
	}
	return r
}

// change must be called for a row whose value is written to.
func (t *table[K, V]) change(r *row[K, V]) *V {
	if !r.changed && int(r.position) < t.saved {
		r.changed = true
		t.changed = append(t.changed, r)
	}
	return &r.value
}

// edit returns the value under key, new if need be, for writing.
func (t *table[K, V]) edit(key K) *V {
	if r := t.find(key); r != nil {
		return t.change(r)
	}
	return &t.add(key).value
}

func (t *table[K, V]) code(c *codec, codeRow func(*codec, *K, *V)) {
	if c.whole && !c.reading {
		t.saved = 0
	}
	var changed []*row[K, V]
	for _, r := range t.changed {
		if r.changed = false; int(r.position) < t.saved {
			changed = append(changed, r)
		}
	}
	size := len(t.rows)
	number(c, &t.saved)
	number(c, &size)
	if c.reading && !t.resize(c, size) {
		return
	}
	for _, r := range t.rows[t.saved:] {
		codeRow(c, &r.key, &r.value)
	}
	list(c, &changed, func(c *codec, r **row[K, V]) {
		var position int32
		if *r != nil {
			position = (*r).position
		}
		if number(c, &position); position < 0 || int(position) >= size {
			c.damaged = true
			return
		}
		codeRow(c, &t.rows[position].key, &t.rows[position].value)
	})
	t.saved, t.changed = size, nil
}

// resize keeps the rows before saved, and makes room for the rest.
func (t *table[K, V]) resize(c *codec, size int) bool {
	if t.saved < 0 || t.saved > len(t.rows) || size < t.saved || size-t.saved > len(c.data) {
		c.damaged = true
		return false
	}
	t.rows, t.keys, t.index = t.rows[:t.saved], nil, nil
	for len(t.rows) < size {
		var key K
		t.add(key)
	}
	return true
}
