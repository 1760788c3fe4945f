package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
)

// Block is why a firing that is in no queue holds up the later firings of its key.
type Block uint8

// Neither applies where a key may have several firings under way.
const (
	// Delayed is for a firing that is due and cannot go yet, as before a retry. It applies under strict order.
	Delayed Block = iota
	// Unwritten is for a firing whose end, or other change, is not in the journal yet. A crash would bring it back.
	Unwritten
	blockKinds
)

// keyState is what only a key's queue has.
type keyState struct {
	blockers [blockKinds][]Item // Each is in order.
	// priorities counts the waiting firings by priority. It is nil while all have had the default.
	priorities *[2*payload.MaxPriority + 1]int32
}

// Blocker is a firing's place in the order of its key.
type Blocker struct {
	Kind        Block
	Target, Key string
	Item
}

func compareItems(a, b Item) int {
	return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.Serial, b.Serial))
}

// Block holds up the later firings of a key until [Dispatcher.Unblock]. It reports whether any of the key's are waiting.
func (d *Dispatcher) Block(b *Blocker) (awaited bool) {
	b.Lane = d.Open(b.Target)
	b.Lane.blockers++
	q := d.QueueOf(b.Lane, b.Key, 0)
	q.addBlocker(b.Kind, b.Item)
	if q.at == &q.gate {
		q.limit = q.keyWindow()
	}
	return q.first.Lane != nil
}

// KeyAdmits is the first part of [Dispatcher.Admit], for which the caller need not look at the next firing's job.
func (d *Dispatcher) KeyAdmits(q *Queue, now time.Time) bool {
	if q.key == "" || q.first.Lane == nil {
		return true
	}
	q.limit = q.keyWindow()
	return d.pass(q, &q.gate, now)
}

func (q *Queue) addBlocker(kind Block, item Item) {
	at, _ := slices.BinarySearchFunc(q.blockers[kind], item, compareItems)
	q.blockers[kind] = slices.Insert(q.blockers[kind], at, item)
}

// Unblock takes a Blocker as [Dispatcher.Block] has left it.
func (d *Dispatcher) Unblock(b *Blocker) {
	q := d.QueueOf(b.Lane, b.Key, 0)
	blockers := q.blockers[b.Kind]
	at, _ := slices.BinarySearchFunc(blockers, b.Item, compareItems)
	at += slices.Index(blockers[at:], b.Item)
	if at == 0 && len(blockers) > 1 {
		q.blockers[b.Kind] = blockers[1:] // They mostly go in order, and a key may have very many.
	} else {
		q.blockers[b.Kind] = slices.Delete(blockers, at, at+1)
	}
	b.Lane.blockers--
	if q.at == &q.gate {
		q.limit = q.keyWindow()
		d.mayOpen(&q.gate)
	}
	d.mayBeIdle(b.Lane, q)
}

// moveBlockers follows a change of scope.
func (d *Dispatcher) moveBlockers(q *Queue) {
	for kind := range blockKinds {
		q.blockers[kind] = slices.DeleteFunc(q.blockers[kind], func(item Item) bool {
			if item.Lane.scope == q.scope {
				return false
			}
			d.QueueOf(item.Lane, q.key, 0).addBlocker(kind, item)
			return true
		})
	}
}

// keyWindow is how many firings a key may have under way for its first waiting one to start.
func (q *Queue) keyWindow() int {
	ln := q.head().Lane
	if ln.perKey == 1 && q.isBehind(Unwritten) || q.awaitsRetry() {
		return 0
	}
	return ln.perKey
}

// awaitsRetry reports whether strict order holds up the first waiting firing.
func (q *Queue) awaitsRetry() bool {
	ln := q.head().Lane
	return ln.strict && ln.perKey == 1 && q.isBehind(Delayed)
}

func (q *Queue) isBehind(kind Block) bool {
	return len(q.blockers[kind]) > 0 && q.blockers[kind][0].before(q.head())
}

// countPriority follows a change to the waiting firings.
func (q *Queue) countPriority(priority int8, delta int32) {
	if q.key == "" || q.priorities == nil && priority == 0 {
		return
	}
	if q.priorities == nil {
		q.priorities = new([2*payload.MaxPriority + 1]int32)
		q.priorities[payload.MaxPriority] = int32(q.waiting.Len()) - delta
	}
	q.priorities[priority+payload.MaxPriority] += delta
}

// topPriority is that of the highest waiting firing, which cannot go before those ahead of it in its key.
func (q *Queue) topPriority() int8 {
	if q.key == "" {
		return q.priority
	}
	if q.priorities != nil {
		for i, count := range slices.Backward(q.priorities[:]) {
			if count > 0 {
				return int8(i - payload.MaxPriority)
			}
		}
	}
	return 0
}
