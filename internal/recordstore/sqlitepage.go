package recordstore

import (
	"bytes"
	"database/sql"
	"encoding/binary"
	"slices"

	"github.com/go-json-experiment/json"
)

// This file finds the unused bytes of SQLite's pages, by https://sqlite.org/fileformat2.html.

var (
	selectPages = portable(`SELECT pgno, data FROM json_each(?) CROSS JOIN sqlite_dbpage ON pgno = value`)
	updatePage  = portable(`UPDATE sqlite_dbpage SET data = $2 WHERE pgno = $1`)
)

// The first byte of a page that holds rows or index entries. Every other kind of page
// begins with a lower byte, or with a page number, which is below maxPages.
const (
	indexLeaf, tableLeaf = 0x0a, 0x0d
	maxPages             = indexLeaf << 24
)

// eachPage may change the page that it is given, which is a copy.
func eachPage(s *session, numbers []int64, visit func(number int64, page []byte)) error {
	var (
		number int64
		page   sql.RawBytes
	)
	list, _ := json.Marshal(numbers) // Numbers cannot fail.
	return s.query(selectPages, []any{string(list)}, []any{&number, &page}, func() error {
		visit(number, page)
		return nil
	})
}

// cleanedPages returns those of some pages that have anything in their unused bytes,
// with that cleared. The first page is left out, since it holds only the schema.
func cleanedPages(s *session, numbers []int64) (cleaned map[int64][]byte, err error) {
	freeFrom, err := freePages(s)
	if err != nil {
		return nil, err
	}
	cleaned = map[int64][]byte{}
	return cleaned, eachPage(s, numbers, func(number int64, page []byte) {
		changed := false
		if from, free := freeFrom[number]; free {
			changed = wipe(page, from, len(page))
		} else if number > 1 && (page[0] == indexLeaf || page[0] == tableLeaf) {
			changed = cleanLeaf(page)
		}
		if changed {
			cleaned[number] = slices.Clone(page)
		}
	})
}

// cleanLeaf clears the gap before the page's cells, and the free blocks among them.
func cleanLeaf(page []byte) (changed bool) {
	const headerBytes, firstFreeBlock, cellCount, cellsStart, freeBlockHeader = 8, 1, 3, 5, 4
	at := func(offset int) int { return int(binary.BigEndian.Uint16(page[offset:])) }
	end := at(cellsStart)
	changed = wipe(page, headerBytes+2*at(cellCount), end)
	for block := at(firstFreeBlock); block > 0 && block >= end && block+freeBlockHeader <= len(page); block = at(block) {
		end = block + max(at(block+2), freeBlockHeader)
		changed = wipe(page, block+freeBlockHeader, end) || changed
	}
	return changed
}

// wipe clears a range, unless that is not within the page, and reports whether it held anything.
func wipe(page []byte, from, to int) bool {
	if from >= to || to > len(page) || bytes.Count(page[from:to], []byte{0}) == to-from {
		return false
	}
	clear(page[from:to])
	return true
}

// freePages gives, for each free page, where its unused bytes begin. It is empty for a
// file that can shrink: those have always had secure_delete, which clears free pages.
func freePages(s *session) (freeFrom map[int64]int, err error) {
	const firstTrunk, trunkHeader = 32, 8
	var autoVacuum, trunk int64
	if err := pragma(s, "auto_vacuum", &autoVacuum); err != nil || autoVacuum != 0 {
		return nil, err
	}
	at := func(page []byte, offset int) int64 { return int64(binary.BigEndian.Uint32(page[offset:])) }
	err = eachPage(s, []int64{1}, func(_ int64, page []byte) { trunk = at(page, firstTrunk) })
	// A trunk is a free page that lists others, and names the next trunk.
	for freeFrom = map[int64]int{}; err == nil && trunk != 0 && freeFrom[trunk] == 0; {
		current := []int64{trunk}
		trunk = 0
		err = eachPage(s, current, func(number int64, page []byte) {
			end := int(min(trunkHeader+4*at(page, 4), int64(len(page))))
			for offset := trunkHeader; offset < end; offset += 4 {
				freeFrom[at(page, offset)] = 0
			}
			freeFrom[number], trunk = end, at(page, 0)
		})
	}
	return freeFrom, err
}
