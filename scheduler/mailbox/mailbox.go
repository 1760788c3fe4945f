// Package mailbox hands items to one goroutine in batches. It is a part of the
// scheduler and the broker, and not meant for other programs.
package mailbox

import "sync"

// Box is a queue whose senders never wait. It has no limit, so they must keep to one.
type Box[T any] struct {
	mu    sync.Mutex
	items []T
	ready chan struct{}
}

// New returns an empty Box.
func New[T any]() *Box[T] { return &Box[T]{ready: make(chan struct{}, 1)} }

// Post adds an item.
func (b *Box[T]) Post(item T) {
	b.mu.Lock()
	first := len(b.items) == 0
	b.items = append(b.items, item)
	b.mu.Unlock()
	if first {
		select {
		case b.ready <- struct{}{}:
		default:
		}
	}
}

// Ready signals the first item since the last [Box.Take], which must follow.
func (b *Box[T]) Ready() <-chan struct{} { return b.ready }

// Take returns all the items. It reuses spent, which is nil or what the last call returned.
func (b *Box[T]) Take(spent []T) []T {
	clear(spent)
	b.mu.Lock()
	defer b.mu.Unlock()
	items := b.items
	b.items = spent[:0]
	return items
}
