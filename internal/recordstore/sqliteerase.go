package recordstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	sqlitelib "modernc.org/sqlite/lib"
)

// secure_delete overwrites what is deleted, but for two things. The log still has the
// old contents of the pages. And when SQLite moves rows between pages, it can leave a
// copy in the unused part of the old page. So a small file is written anew, and a larger
// one is swept: read from end to end, to clear the unused parts.

const (
	// rewritePages is the size up to which a file is cheap to write anew, 16 MiB.
	rewritePages = 4096
	// convertPages, 256 MiB, is that size for a file of version 1, which cannot shrink
	// until it has been written anew once.
	convertPages = 16 * rewritePages
	// shrinkPages is how much one step gives back to the file system.
	shrinkPages = 4096
	// sweepPages is how much one step of a sweep reads. Writes wait only while it clears some of them.
	sweepPages = 2048
	// Retention removes runs all the time, so it has the file swept only this often.
	sweepInterval = time.Hour
)

// sweep is guarded by Store.erasing.
type sweep struct {
	// next is the highest page that is still to be read, or 0. A sweep goes down, as
	// do the pages that shrinking moves.
	next int64
	// mark is the file's mark when the sweep began.
	mark int64
	// wanted says that runs have been removed since then.
	wanted  bool
	beganAt time.Time
}

// markDeletion leaves a mark in the file's header, so that a sweep follows even after a crash.
func (*sqliteBackend) markDeletion(w *session) error { return setMark(w, 1+rand.Int64N(math.MaxInt32)) }

func setMark(w *session, mark int64) error {
	return w.script(fmt.Sprint("PRAGMA user_version = ", mark))
}

func readMark(s *session) (mark int64, err error) {
	err = pragma(s, "user_version", &mark)
	return mark, err
}

// clearMark leaves a mark that is newer than the one that was dealt with.
func clearMark(w *session, dealtWith int64) (remains bool, err error) {
	err = w.transaction(beginWrite, func(w *session) error {
		mark, err := readMark(w)
		if remains = mark != 0 && mark != dealtWith; err != nil || remains || mark == 0 {
			return err
		}
		return setMark(w, 0)
	})
	return remains, err
}

func (*sqliteBackend) hasMark(w *session) (bool, error) {
	mark, err := readMark(w)
	return mark != 0, err
}

func (b *sqliteBackend) erase(ctx context.Context, s *Store, removed bool, deadline time.Time) (more bool, err error) {
	now := s.settings.Clock.Now()
	b.sweep.wanted = b.sweep.wanted || removed
	isDue := b.sweep.wanted && now.Sub(b.sweep.beganAt) >= sweepInterval
	if !removed && !isDue && b.sweep.next == 0 {
		return false, nil
	}
	err = s.withWriter(ctx, func(w *session) (err error) {
		if more, err = shrink(w); err != nil || b.sweep.next != 0 {
			return err
		}
		mark, err := readMark(w)
		if err != nil || mark == 0 && !isDue {
			return err
		}
		b.sweep = sweep{mark: mark, beganAt: now}
		return pragma(w, "page_count", &b.sweep.next)
	})
	for stepped := false; err == nil && b.sweep.next > 0 && (!stepped || time.Now().Before(deadline)); stepped = true {
		var again bool
		again, err = b.sweep.step(ctx, s)
		more = more || again
	}
	blocked := true
	err = errors.Join(err, s.withWriter(ctx, func(w *session) (err error) {
		blocked, err = emptyLog(w)
		return err
	}))
	return more || blocked || err != nil, err
}

// step reports, at the sweep's end, whether a deletion since its beginning needs another.
func (p *sweep) step(ctx context.Context, s *Store) (again bool, err error) {
	if p.next >= maxPages {
		p.next = 0
		return false, errors.New("the file is too large to clear its unused parts: run VACUUM on it")
	}
	var numbers []int64
	for number := max(p.next-sweepPages, 0) + 1; number <= p.next; number++ {
		numbers = append(numbers, number)
	}
	var cleaned map[int64][]byte
	err = s.read(ctx, func(r *session) (err error) {
		cleaned, err = cleanedPages(r, numbers)
		return err
	})
	if err == nil && len(cleaned) > 0 {
		err = s.write(ctx, func(w *session) error { return cleanPages(w, slices.Sorted(maps.Keys(cleaned))) })
	}
	if err == nil && numbers[0] == 1 {
		err = s.withWriter(ctx, func(w *session) (err error) {
			again, err = clearMark(w, p.mark)
			return err
		})
	}
	if err == nil {
		p.next = numbers[0] - 1
	}
	return again, err
}

// cleanPages reads the pages again, since only now can nobody else change them.
func cleanPages(w *session, numbers []int64) error {
	cleaned, err := cleanedPages(w, numbers)
	var pages rows
	for number, page := range cleaned {
		pages.add(number, page)
	}
	return errors.Join(err, w.execRows(updatePage, pages))
}

// shrink gives free pages back, and reports whether there are more.
func shrink(w *session) (more bool, err error) {
	var pages, free, autoVacuum, mark int64
	err = errors.Join(pragma(w, "page_count", &pages), pragma(w, "freelist_count", &free), pragma(w, "auto_vacuum", &autoVacuum), pragma(w, "user_version", &mark))
	switch used := pages - free; {
	case err != nil:
	case mark != 0 && used <= rewritePages, autoVacuum == 0 && free >= pages/4 && used <= convertPages:
		if err = rewrite(w, used); err == nil {
			more, err = clearMark(w, mark)
		}
	case autoVacuum != 0 && free > pages/10:
		// Fewer free pages than that are soon used again.
		more, err = free > shrinkPages, pragma(w, fmt.Sprintf("incremental_vacuum(%d)", shrinkPages))
	}
	if sqliteCode(err)&0xff == sqlitelib.SQLITE_FULL {
		return more, nil // There is no room to write the file anew. A sweep needs next to none.
	}
	return more, err
}

// rewrite builds a small file's copy in memory, so that it leaves no trace in a temporary file.
func rewrite(w *session, usedPages int64) error {
	const vacuum = `PRAGMA auto_vacuum = INCREMENTAL; VACUUM`
	if usedPages <= rewritePages {
		return w.script(vacuum)
	}
	return errors.Join(w.script(`PRAGMA temp_store = FILE; `+vacuum), w.script(`PRAGMA temp_store = MEMORY`))
}

// emptyLog reports whether a reader was in the way. A long read by another program must
// not hold up writes for the usual time.
func emptyLog(w *session) (blocked bool, err error) {
	var ignored int64
	err = errors.Join(w.script(`PRAGMA busy_timeout = 250`), pragma(w, "wal_checkpoint(TRUNCATE)", &blocked, &ignored, &ignored), w.script(`PRAGMA busy_timeout = 5000`))
	return blocked, err
}
