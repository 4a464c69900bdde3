package turn

import (
	"container/list"

	"github.com/runstitch/runstitch/internal/event"
)

// MaxRemembered bounds the calls, the tasks and the approvals whose ids one run
// remembers. Past it, a finished one is forgotten.
const MaxRemembered = 50_000

// wholeCalls is how many finished calls are remembered by more than their id.
const wholeCalls = 1024

// registry has the things that are open, and finds things by the producer's id.
type registry[T comparable] struct {
	newest  map[string]T
	open    list.List
	entries map[T]*list.Element
}

// add opens item. It returns the oldest open item if too many are open, which
// the caller must then close.
func (r *registry[T]) add(providerID string, item T) (oldest T) {
	if r.newest == nil {
		r.newest, r.entries = map[string]T{}, map[T]*list.Element{}
	}
	r.newest[providerID] = item
	r.entries[item] = r.open.PushBack(item)
	if r.open.Len() > MaxRemembered {
		oldest, _ = r.open.Front().Value.(T)
	}
	return oldest
}

func (r *registry[T]) find(providerID string) T {
	return r.newest[event.Name(providerID)]
}

func (r *registry[T]) close(providerID string, item T) {
	r.unlist(item)
	if len(r.newest) > MaxRemembered {
		r.forget(providerID, item)
	}
}

func (r *registry[T]) unlist(item T) {
	if entry, ok := r.entries[item]; ok {
		r.open.Remove(entry)
		delete(r.entries, item)
	}
}

// forget lets go of a closed item. Within the bound, its id stays known.
func (r *registry[T]) forget(providerID string, item T) {
	var none T
	switch {
	case r.newest[providerID] != item:
	case len(r.newest) > MaxRemembered:
		delete(r.newest, providerID)
	default:
		r.newest[providerID] = none
	}
}

// all returns what is open, oldest first.
func (r *registry[T]) all() []T {
	items := make([]T, 0, r.open.Len())
	for entry := r.open.Front(); entry != nil; entry = entry.Next() {
		item, _ := entry.Value.(T)
		items = append(items, item)
	}
	return items
}

// first returns the oldest open item that matches.
func (r *registry[T]) first(matches func(T) bool) (none T) {
	for entry := r.open.Front(); entry != nil; entry = entry.Next() {
		if item, _ := entry.Value.(T); matches == nil || matches(item) {
			return item
		}
	}
	return none
}

// last returns the newest open item that matches.
func (r *registry[T]) last(matches func(T) bool) (none T) {
	for entry := r.open.Back(); entry != nil; entry = entry.Prev() {
		if item, _ := entry.Value.(T); matches == nil || matches(item) {
			return item
		}
	}
	return none
}
