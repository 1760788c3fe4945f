package index

import (
	"cmp"
	"math"
	"sort"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/tidwall/btree"
)

// Slot is an entry's place in an order: by a time, then by acceptance.
type Slot struct {
	Time   int64
	Serial uint64
	Handle Handle
}

// Before ignores the handles.
func (a Slot) Before(b Slot) bool { return a.Time < b.Time || a.Time == b.Time && a.Serial < b.Serial }

// Compare ignores them too.
func (a Slot) Compare(b Slot) int {
	return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Serial, b.Serial))
}

// Successor is the least slot after a.
func (a Slot) Successor() Slot { return Slot{Time: a.Time, Serial: a.Serial + 1} }

// Every entry's slot lies between these.
var (
	FirstSlot = Slot{Time: math.MinInt64}
	LastSlot  = Slot{Time: record.Never}
)

// Earlier gives the one of two slots that comes first.
func Earlier(a, b Slot) Slot {
	if b.Before(a) {
		return b
	}
	return a
}

// Order holds slots in order.
type Order struct{ *btree.BTreeG[Slot] }

// NewOrder returns an empty Order, for one goroutine.
func NewOrder() Order {
	return Order{btree.NewBTreeGOptions(Slot.Before, btree.Options{NoLocks: true})}
}

// Insert is quickest for a slot that comes last, as most do.
func (o Order) Insert(s Slot) { o.Load(s) }

// FirstFrom is the first slot that is not before from.
func (o Order) FirstFrom(from Slot) (first Slot, ok bool) {
	o.Ascend(from, func(s Slot) bool { first, ok = s, true; return false })
	return first, ok
}

// Slice appends up to limit slots, from one on and before another.
// Callers change the order only once they have their slice.
func (o Order) Slice(slots []Slot, from Slot, before Slot, limit int) []Slot {
	o.Ascend(from, func(s Slot) bool {
		if !s.Before(before) {
			return false
		}
		slots = append(slots, s)
		return len(slots) < limit
	})
	return slots
}

// CountBefore counts the slots earlier than a time without visiting them.
func (o Order) CountBefore(time int64) int {
	return sort.Search(o.Len(), func(i int) bool {
		s, _ := o.GetAt(i)
		return s.Time >= time
	})
}

// SpanStart is the least slot within a span.
func SpanStart(s record.Span) Slot { return Slot{Time: s.From} }

// SpanEnd is the least slot after a span.
func SpanEnd(s record.Span) Slot { return Slot{Time: min(s.To, record.Never-1) + 1} }

// Kind names one of the orders by next time. Each entry is in exactly one, and may be in a [Side] too.
type Kind uint8

// A firing that stands alone is among the jobs while it waits to be sent.
const (
	Jobs Kind = iota
	Dead
	Kept
	kinds
)

// KindOf gives the order of an entry with some flags.
func KindOf(f record.Flags) Kind {
	switch {
	case f&record.FlagDead != 0:
		return Dead
	case f&record.FlagKept != 0:
		return Kept
	}
	return Jobs
}

// KindsFor gives the orders that hold the entries in a state. Only the first is seen by users.
func KindsFor(state payload.State) []Kind {
	switch state {
	case payload.StateDead:
		return []Kind{Dead}
	case "":
		return []Kind{Jobs, Kept}
	}
	return []Kind{Jobs}
}
