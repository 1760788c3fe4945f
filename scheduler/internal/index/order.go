package index

import (
	"math"
	"sort"

	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/tidwall/btree"
)

// Slot is an entry's place in an order: by a time, then by acceptance.
type Slot struct {
	Time   int64
	Serial uint64
	Handle Handle
}

func (a Slot) Before(b Slot) bool { return a.Time < b.Time || a.Time == b.Time && a.Serial < b.Serial }

// Successor is the least slot after a.
func (a Slot) Successor() Slot { return Slot{Time: a.Time, Serial: a.Serial + 1} }

var FirstSlot = Slot{Time: math.MinInt64}

type Order struct{ *btree.BTreeG[Slot] }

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

// Slice appends up to limit slots, from one on and with times up to through.
// Callers change the order only once they have their slice.
func (o Order) Slice(slots []Slot, from Slot, through int64, limit int) []Slot {
	o.Ascend(from, func(s Slot) bool {
		if s.Time > through {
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

// CountIn counts the slots between the ends of a span.
func (o Order) CountIn(s record.Span) int { return o.CountBefore(s.To+1) - o.CountBefore(s.From) }

// SpanStart is the least slot within a span.
func SpanStart(s record.Span) Slot { return Slot{Time: s.From} }
