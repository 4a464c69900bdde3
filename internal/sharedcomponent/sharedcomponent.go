// Package sharedcomponent lets one instance of a component serve several
// signals. The Collector asks a factory for one component per signal, and
// orders starts and stops only within each pipeline.
package sharedcomponent

import (
	"context"
	"sync"

	"go.opentelemetry.io/collector/component"
)

// Map holds the shared instances, usually by config pointer.
type Map[K comparable, V component.Component] struct {
	// isReceiver is set for instances that run only while every pipeline does. The
	// others run while any pipeline does.
	isReceiver bool

	mu        sync.Mutex
	instances map[K]*instance[V]
}

// NewReceivers returns a Map whose instances start with their last signal and
// stop with their first, so that they never feed a pipeline that is not running.
func NewReceivers[K comparable, V component.Component]() *Map[K, V] {
	return &Map[K, V]{isReceiver: true, instances: map[K]*instance[V]{}}
}

type instance[V component.Component] struct {
	value      V
	isReceiver bool
	forget     func()

	mu                     sync.Mutex
	shares, starts, stops  int
	hasStarted, hasStopped bool
	startErr               error
}

// LoadOrStore returns a new share of the instance for key, which it creates if
// there is none. A stopped instance is forgotten.
func (m *Map[K, V]) LoadOrStore(key K, create func() (V, error)) (*Share[V], error) {
	m.mu.Lock()
	shared, ok := m.instances[key]
	if !ok {
		value, err := create()
		if err != nil {
			m.mu.Unlock()
			return nil, err
		}
		shared = &instance[V]{value: value, isReceiver: m.isReceiver, forget: func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			delete(m.instances, key)
		}}
		m.instances[key] = shared
	}
	m.mu.Unlock()

	shared.mu.Lock()
	defer shared.mu.Unlock()
	shared.shares++
	return &Share[V]{instance: shared}, nil
}

// Share is one signal's component.
type Share[V component.Component] struct {
	instance *instance[V]
	stopped  bool // guarded by instance.mu
}

// Unwrap returns the shared instance.
func (s *Share[V]) Unwrap() V { return s.instance.value }

// Start starts a receiver with its last share, and an exporter with its first.
func (s *Share[V]) Start(ctx context.Context, host component.Host) error {
	shared := s.instance
	shared.mu.Lock()
	defer shared.mu.Unlock()
	shared.starts++
	if !shared.hasStarted && (!shared.isReceiver || shared.starts >= shared.shares) {
		shared.hasStarted = true
		shared.startErr = shared.value.Start(ctx, host)
	}
	return shared.startErr
}

// Shutdown stops a receiver with its first share, and an exporter with its last.
func (s *Share[V]) Shutdown(ctx context.Context) error {
	shared := s.instance
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if !s.stopped {
		s.stopped = true
		shared.stops++
	}
	if shared.hasStopped || (!shared.isReceiver && shared.stops < shared.shares) {
		return nil
	}
	shared.hasStopped = true
	shared.forget()
	return shared.value.Shutdown(ctx)
}
