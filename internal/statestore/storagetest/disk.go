// Package storagetest is a storage extension in memory, whose writes a test can
// fail and whose contents it can copy as a crash would leave them.
package storagetest

import (
	"context"
	"maps"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension/xextension/storage"
)

// ID is the name under which a Disk offers itself.
var ID = component.MustNewID("test_storage")

// Disk is a host, its one storage extension, and that extension's one client.
type Disk struct {
	component.StartFunc
	component.ShutdownFunc

	mu      sync.Mutex
	entries map[string][]byte
	err     error
	written int
}

// NewDisk returns an empty Disk.
func NewDisk() *Disk { return &Disk{entries: map[string][]byte{}} }

// Copy returns a Disk with what is committed now.
func (d *Disk) Copy() *Disk { return &Disk{entries: d.Entries()} }

// Entries returns what is committed now.
func (d *Disk) Entries() map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.entries)
}

// Written returns the number of bytes set so far.
func (d *Disk) Written() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.written
}

// Fail makes every operation return err, until it is called with nil.
func (d *Disk) Fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.err = err
}

// GetExtensions implements component.Host.
func (d *Disk) GetExtensions() map[component.ID]component.Component {
	return map[component.ID]component.Component{ID: d}
}

// GetClient implements storage.Extension.
func (d *Disk) GetClient(context.Context, component.Kind, component.ID, string) (storage.Client, error) {
	return d, nil
}

// Get implements storage.Client.
func (d *Disk) Get(ctx context.Context, key string) ([]byte, error) {
	op := storage.GetOperation(key)
	err := d.Batch(ctx, op)
	return op.Value, err
}

// Set implements storage.Client.
func (d *Disk) Set(ctx context.Context, key string, value []byte) error {
	return d.Batch(ctx, storage.SetOperation(key, value))
}

// Delete implements storage.Client.
func (d *Disk) Delete(ctx context.Context, key string) error {
	return d.Batch(ctx, storage.DeleteOperation(key))
}

// Batch implements storage.Client.
func (d *Disk) Batch(_ context.Context, ops ...*storage.Operation) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return d.err
	}
	for _, op := range ops {
		switch op.Type {
		case storage.Get:
			op.Value = d.entries[op.Key]
		case storage.Set:
			d.entries[op.Key] = op.Value
			d.written += len(op.Value)
		case storage.Delete:
			delete(d.entries, op.Key)
		}
	}
	return nil
}

// Walk implements storage.Walker for functions that only read.
func (d *Disk) Walk(ctx context.Context, visit storage.WalkFunc) error {
	if err := d.Batch(ctx); err != nil {
		return err
	}
	for key, value := range d.Entries() {
		if _, err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

// Close implements storage.Client.
func (*Disk) Close(context.Context) error { return nil }
