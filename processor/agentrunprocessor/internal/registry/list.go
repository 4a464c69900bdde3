package registry

// entryList has the entries of one phase. It links them through their own fields, since
// container/list would add an object to each of hundreds of thousands.
type entryList[S State] struct {
	oldest, newest *Entry[S]
	count, bytes   int
}

func (l *entryList[S]) add(e *Entry[S]) {
	e.older, e.newer, e.listed = l.newest, nil, true
	if l.newest == nil {
		l.oldest = e
	} else {
		l.newest.newer = e
	}
	l.newest, l.count, l.bytes = e, l.count+1, l.bytes+e.size
}

// remove does nothing to an entry that is in no list.
func (l *entryList[S]) remove(e *Entry[S]) {
	if !e.listed {
		return
	}
	if e.older == nil {
		l.oldest = e.newer
	} else {
		e.older.newer = e.newer
	}
	if e.newer == nil {
		l.newest = e.older
	} else {
		e.newer.older = e.older
	}
	e.older, e.newer, e.listed = nil, nil, false
	l.count, l.bytes = l.count-1, l.bytes-e.size
}
