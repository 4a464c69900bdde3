package statestore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.uber.org/zap"
)

// delay is how long a write that nobody waits for may stay in memory.
const delay = 100 * time.Millisecond

func (s *Store) write() {
	defer close(s.stopped)
	for retry := new(retrying); s.awaitWork(retry); {
		s.commit()
	}
	s.commit()
	err := s.closeClient()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = errors.Join(s.err, err)
	s.next.err = errors.New("saved state is closed")
	close(s.next.done)
}

// awaitWork returns false once the Store is closing.
func (s *Store) awaitWork(retry *retrying) bool {
	var due <-chan time.Time
	for touched := s.touched; ; {
		select {
		case <-touched:
			touched, due = nil, time.After(delay)
		case <-due:
			return true
		case <-s.awaited:
			return true
		case retry.takeUp = <-s.retry:
			retry.planAttempt()
		case <-retry.due:
			s.reopen(retry)
			return true
		case <-s.closing:
			return false
		}
	}
}

func (s *Store) commit() {
	// Callers join the next commit from here on, as Collect may miss their change.
	s.mu.Lock()
	current := s.next
	s.next = &commit{done: make(chan struct{})}
	s.mu.Unlock()

	var done func(error)
	if s.settings.Collect != nil {
		done = s.settings.Collect()
	}
	current.err = s.flush()
	if done != nil {
		done(current.err)
	}
	close(current.done)
}

func (s *Store) flush() error {
	if s.client == nil {
		return s.holdBack()
	}
	s.mu.Lock()
	writes := s.pending
	s.pending = map[string][]byte{}
	s.mu.Unlock()

	ops := make([]*storage.Operation, 0, len(writes)+len(s.appended))
	for key, value := range writes {
		if value != nil {
			ops = append(ops, storage.SetOperation(key, value))
		} else if _, stored := s.stored[hashKey(key)]; stored {
			ops = append(ops, storage.DeleteOperation(key))
		} else {
			delete(writes, key)
		}
	}
	if len(ops)+len(s.appended) == 0 && s.Err() == nil {
		return nil
	}
	// A B-tree takes keys in order much faster than at random.
	slices.SortFunc(ops, func(a, b *storage.Operation) int { return strings.Compare(a.Key, b.Key) })
	err := guard(func() error { return s.client.Batch(context.Background(), appendOperations(ops, s.appended)...) })
	if err != nil {
		err = fmt.Errorf("write saved state: %w", err)
		s.mu.Lock()
		maps.Copy(writes, s.pending)
		s.pending = writes
		s.mu.Unlock()
		s.appended = lastWrites(s.appended)
		s.Touch()
	} else {
		s.noteStored(ops)
		s.appended = nil
	}
	s.report(err)
	return err
}

func appendOperations(ops []*storage.Operation, writes []Write) []*storage.Operation {
	all := make([]storage.Operation, len(writes))
	for i, write := range writes {
		all[i] = storage.Operation{Type: storage.Set, Key: write.Key, Value: write.Value}
		if write.Value == nil {
			all[i].Type = storage.Delete
		}
		ops = append(ops, &all[i])
	}
	return ops
}

// lastWrites keeps one write for each key, and none for a key that came and went. That
// bounds what is held while commits fail.
func lastWrites(writes []Write) (kept []Write) {
	positions := make(map[string]int, len(writes))
	for _, write := range writes {
		if position, seen := positions[write.Key]; seen {
			kept[position].Value = write.Value
		} else {
			positions[write.Key], kept = len(kept), append(kept, write)
		}
	}
	return slices.DeleteFunc(kept, func(write Write) bool { return write.IsNew && write.Value == nil })
}

func (s *Store) noteStored(ops []*storage.Operation) {
	for _, op := range ops {
		if op.Type == storage.Set {
			s.stored[hashKey(op.Key)] = struct{}{}
		} else {
			delete(s.stored, hashKey(op.Key))
		}
	}
}

// report speaks once when writes begin to fail, and once when they work again.
func (s *Store) report(err error) {
	s.mu.Lock()
	failed := s.err != nil
	s.err = err
	s.mu.Unlock()
	switch {
	case err != nil && !failed:
		s.settings.Logger.Error("State cannot be saved; going on from memory and trying again", zap.Error(err))
		componentstatus.ReportStatus(s.host, componentstatus.NewRecoverableErrorEvent(err))
	case err == nil && failed:
		s.settings.Logger.Info("State is being saved again")
		componentstatus.ReportStatus(s.host, componentstatus.NewEvent(componentstatus.StatusOK))
	}
}
