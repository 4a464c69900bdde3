package snapshot

import "slices"

const (
	// rowsPerPage is part of the format.
	rowsPerPage = 32
	// A table of up to this many rows is searched, and a longer one gets an index.
	// Most runs are short, and so never allocate a map.
	maxRowsSearched = 24
)

// Table is a map in insertion order that knows which of its rows have changed
// since the last snapshot. The zero value is empty.
type Table[K comparable, V any] struct {
	rows  []*Row[K, V]
	index map[K]*Row[K, V]
	// changed has an element for each full page of the last snapshot.
	changed []bool
	// current is the number of leading rows that are as the last snapshot had them.
	// It matters only past the full pages.
	current int
}

// Row is one entry of a Table. Write to its Value only after Table.Change.
type Row[K comparable, V any] struct {
	Key      K
	Value    V
	position int
}

// Position is the number of rows that were added before this one.
func (r *Row[K, V]) Position() int { return r.position }

// Rows returns the rows in the order in which they were added.
func (t *Table[K, V]) Rows() []*Row[K, V] { return t.rows }

// Len returns the number of rows.
func (t *Table[K, V]) Len() int { return len(t.rows) }

// Find returns the row with a key, or nil.
func (t *Table[K, V]) Find(key K) *Row[K, V] {
	if len(t.rows) <= maxRowsSearched {
		for _, row := range slices.Backward(t.rows) {
			if row.Key == key {
				return row
			}
		}
		return nil
	}
	if t.index == nil {
		t.index = make(map[K]*Row[K, V], 2*len(t.rows))
		for _, row := range t.rows {
			t.index[row.Key] = row
		}
	}
	return t.index[key]
}

// Add appends a row with a zero value. The key must be new.
func (t *Table[K, V]) Add(key K) *Row[K, V] {
	row := &Row[K, V]{Key: key}
	t.append(row)
	return row
}

func (t *Table[K, V]) append(row *Row[K, V]) {
	row.position = len(t.rows)
	t.rows = append(t.rows, row)
	if t.index != nil {
		t.index[row.Key] = row
	}
}

// Change returns a row's value for writing.
func (t *Table[K, V]) Change(row *Row[K, V]) *V {
	if page := row.position / rowsPerPage; page < len(t.changed) {
		t.changed[page] = true
	} else {
		t.current = min(t.current, row.position)
	}
	return &row.Value
}

// Edit returns the value under a key for writing, and adds it if it is new.
func (t *Table[K, V]) Edit(key K) *V {
	if row := t.Find(key); row != nil {
		return t.Change(row)
	}
	return &t.Add(key).Value
}

// DeleteFunc removes the rows for which remove returns true.
func (t *Table[K, V]) DeleteFunc(remove func(*Row[K, V]) bool) {
	rows := t.rows
	t.Clear()
	for _, row := range rows {
		if !remove(row) {
			t.append(row)
		}
	}
}

// Clear removes all rows.
func (t *Table[K, V]) Clear() {
	t.rows, t.index, t.current = nil, nil, 0
	for page := range t.changed {
		t.changed[page] = true
	}
}

// Code codes the table: its full pages apart, and the rest in the head. No two
// tables of one state may have the same tag.
func (t *Table[K, V]) Code(c *Codec, tag Tag, codeRow func(*Row[K, V], *Codec)) {
	if !c.reading {
		t.writePages(c, tag, codeRow)
		if len(t.rows) == 0 {
			return
		}
	}
	c.Message(tag, func(c *Codec) {
		if c.reading {
			t.read(c, tag, codeRow)
		} else {
			t.writeTail(c, codeRow)
		}
	})
}

// The fields of a table in a head. A page has only rows.
const (
	tagPages Tag = 1
	// tagLeftOut counts the rows between the last page and those of this head.
	tagLeftOut Tag = 2
	tagRow     Tag = 3
)

func (t *Table[K, V]) writePages(c *Codec, tag Tag, codeRow func(*Row[K, V], *Codec)) {
	full := len(t.rows) / rowsPerPage
	for len(t.changed) < full {
		t.changed = append(t.changed, true)
	}
	for number, changed := range t.changed {
		if !changed && c.extent != extentWhole {
			continue
		}
		page := Page{ID: PageID{tag, number}, Changed: changed}
		if number < full {
			page.Data = c.encodeValue(func(c *Codec) { writeRows(c, t.rows[number*rowsPerPage:][:rowsPerPage], codeRow) })
		}
		c.pages = append(c.pages, page)
	}
	t.changed = t.changed[:full]
	clear(t.changed)
}

func (t *Table[K, V]) writeTail(c *Codec, codeRow func(*Row[K, V], *Codec)) {
	pages, leftOut := len(t.changed), 0
	if c.extent == extentAddition {
		leftOut = max(0, t.current-pages*rowsPerPage)
	}
	Int(c, tagPages, &pages)
	Int(c, tagLeftOut, &leftOut)
	writeRows(c, t.rows[pages*rowsPerPage+leftOut:], codeRow)
	t.current = len(t.rows)
}

func (t *Table[K, V]) read(c *Codec, tag Tag, codeRow func(*Row[K, V], *Codec)) {
	var pages, leftOut int
	Int(c, tagPages, &pages)
	Int(c, tagLeftOut, &leftOut)
	if c.skimming {
		c.keepRows(tag, pages*rowsPerPage+leftOut)
		return
	}
	for number := 0; number < pages && !c.damaged; number++ {
		c.decodeValue(c.pagesByID[PageID{tag, number}], func(c *Codec) { t.readRows(c, codeRow) })
		t.changed = append(t.changed, false)
	}
	for ; leftOut > 0 && !c.damaged; leftOut-- {
		encoded, found := c.earlierRows[rowID{tag, len(t.rows)}]
		c.damaged = !found
		c.readFrom(encoded, func(c *Codec) { t.readRow(c, codeRow) })
	}
	t.readRows(c, codeRow)
	t.current = len(t.rows)
}

// rowID names a row by the tag of its table and its position there.
type rowID struct {
	table    Tag
	position int
}

// keepRows notes the rows of an earlier head, without decoding them.
func (c *Codec) keepRows(table Tag, position int) {
	for encoded, more := c.readBytes(tagRow); more; encoded, more = c.readBytes(tagRow) {
		c.earlierRows[rowID{table, position}] = encoded
		position++
	}
}

func writeRows[K comparable, V any](c *Codec, rows []*Row[K, V], codeRow func(*Row[K, V], *Codec)) {
	for _, row := range rows {
		c.writeMessage(tagRow, func(c *Codec) { codeRow(row, c) })
	}
}

func (t *Table[K, V]) readRows(c *Codec, codeRow func(*Row[K, V], *Codec)) {
	for more := true; more; {
		more = c.Message(tagRow, func(c *Codec) { t.readRow(c, codeRow) })
	}
}

func (t *Table[K, V]) readRow(c *Codec, codeRow func(*Row[K, V], *Codec)) {
	row := new(Row[K, V])
	codeRow(row, c)
	t.append(row)
}
