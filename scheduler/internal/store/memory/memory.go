// Package memory stands in for the disk under an index, in tests and in the simulation.
package memory

import (
	"bytes"
	"context"
	"iter"
	"sync"

	"github.com/tidwall/btree"
)

// Engine is a store's engine that can be made to fail. Its zero value is empty.
type Engine struct {
	mu                sync.Mutex
	pairs             btree.Map[string, []byte]
	readErr, writeErr error
	writesLeft        int // So many succeed before writeErr applies.
}

// FailReads makes reads fail until the Engine is cleared.
func (e *Engine) FailReads(err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.readErr = err
}

// FailWrites lets so many more writes succeed, and then none. A nil error ends that.
func (e *Engine) FailWrites(after int, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.writeErr, e.writesLeft = err, after
}

// Get visits the value of each key that has one.
func (e *Engine) Get(keys [][]byte, visit func(key, value []byte)) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, key := range keys {
		if value, ok := e.pairs.Get(string(key)); ok {
			visit(key, value)
		}
	}
	return e.readErr
}

// Scan visits the pairs from one key on and before another.
func (e *Engine) Scan(from, before []byte, visit func(key, value []byte) bool) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.pairs.Ascend(string(from), func(key string, value []byte) bool { return key < string(before) && visit([]byte(key), value) })
	return e.readErr
}

// Write panics on keys that do not rise, which the real engine refuses.
func (e *Engine) Write(_ context.Context, pairs iter.Seq2[[]byte, []byte]) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.writesLeft--; e.writeErr != nil && e.writesLeft < 0 {
		return e.writeErr
	}
	last := ""
	for key, value := range pairs {
		if string(key) <= last {
			panic("the keys of a write do not rise")
		}
		if last = string(key); value == nil {
			e.pairs.Delete(last)
		} else {
			e.pairs.Set(last, bytes.Clone(value))
		}
	}
	return nil
}

// Clear drops everything, damage included.
func (e *Engine) Clear() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.pairs, e.readErr = btree.Map[string, []byte]{}, nil
	return nil
}
