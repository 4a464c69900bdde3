package collector

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.opentelemetry.io/collector/otelcol"
)

// memoryQueueBytes bounds an exporter's queue that has no file. Beyond it, the spans
// wait in agent_run.
const memoryQueueBytes = 64 << 20

var errMemoryQueueFull = errors.New("the queue has no file, and its room in memory is used up")

// tolerateStorageFaults keeps a full or unwritable disk from failing the start. Our own
// components cope with a file that will not open; an exporter's queue goes to memory.
func tolerateStorageFaults(all *otelcol.Factories, warn func(message string)) {
	files := all.Extensions[filestorage.NewFactory().Type()]
	all.Extensions[files.Type()] = extension.NewFactory(files.Type(), files.CreateDefaultConfig,
		func(ctx context.Context, set extension.Settings, cfg component.Config) (extension.Extension, error) {
			created, err := files.Create(ctx, set, cfg)
			if err != nil {
				return &tolerantStorage{Component: nopComponent{}, fault: err, warn: warn}, nil
			}
			return &tolerantStorage{Component: created, warn: warn}, nil
		}, files.Stability())
}

type nopComponent struct {
	component.StartFunc
	component.ShutdownFunc
}

type tolerantStorage struct {
	// Component is file_storage, unless fault says why that could not be created.
	component.Component
	fault error
	warn  func(message string)
}

// GetClient implements storage.Extension.
func (t *tolerantStorage) GetClient(ctx context.Context, kind component.Kind, id component.ID, name string) (client storage.Client, err error) {
	err = t.fault
	if err == nil {
		client, err = t.Component.(storage.Extension).GetClient(ctx, kind, id, name)
	}
	// A queue is named after its signal. The state of our own exporters has no name.
	if err != nil && kind == component.KindExporter && name != "" {
		t.warn(fmt.Sprintf("the queue of %s is in memory until the next start, and is lost at a stop: %v", id, err))
		return &memoryClient{values: map[string][]byte{}}, nil
	}
	return client, err
}

// memoryClient is a storage.Client that keeps nothing on disk.
type memoryClient struct {
	mu     sync.Mutex
	values map[string][]byte
	bytes  int
}

func (m *memoryClient) Get(ctx context.Context, key string) ([]byte, error) {
	get := storage.GetOperation(key)
	err := m.Batch(ctx, get)
	return get.Value, err
}

func (m *memoryClient) Set(ctx context.Context, key string, value []byte) error {
	return m.Batch(ctx, storage.SetOperation(key, value))
}

func (m *memoryClient) Delete(ctx context.Context, key string) error {
	return m.Batch(ctx, storage.DeleteOperation(key))
}

// Batch refuses new keys once it is full. The queue can still update its indexes then,
// which it must to get rid of an item.
func (m *memoryClient) Batch(_ context.Context, operations ...*storage.Operation) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, operation := range operations {
		if operation.Type == storage.Set && m.bytes > memoryQueueBytes && m.values[operation.Key] == nil {
			return errMemoryQueueFull
		}
	}
	for _, operation := range operations {
		old := m.values[operation.Key]
		switch operation.Type {
		case storage.Get:
			operation.Value = old
		case storage.Set:
			m.values[operation.Key], m.bytes = operation.Value, m.bytes+len(operation.Value)-len(old)
		case storage.Delete:
			delete(m.values, operation.Key)
			m.bytes -= len(old)
		}
	}
	return nil
}

func (*memoryClient) Close(context.Context) error { return nil }
