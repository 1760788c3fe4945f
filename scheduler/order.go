package scheduler

import (
	"math"
	"sort"
	"strings"

	"github.com/natsched/natsched/payload"
	"github.com/tidwall/btree"
)

// slot is an entry's place in an order: by a time, then by acceptance.
type slot struct {
	time   int64
	serial uint64
	handle handle
}

func (a slot) before(b slot) bool { return a.time < b.time || a.time == b.time && a.serial < b.serial }

// successor is the least slot after a.
func (a slot) successor() slot { return slot{time: a.time, serial: a.serial + 1} }

var firstSlot = slot{time: math.MinInt64}

type order struct{ *btree.BTreeG[slot] }

func newOrder() order {
	return order{btree.NewBTreeGOptions(slot.before, btree.Options{NoLocks: true})}
}

// insert is quickest for a slot that comes last, as most do.
func (o order) insert(s slot) { o.Load(s) }

// firstFrom is the first slot that is not before from.
func (o order) firstFrom(from slot) (first slot, ok bool) {
	o.Ascend(from, func(s slot) bool { first, ok = s, true; return false })
	return first, ok
}

// slice appends up to limit slots, from one on and with times up to through.
// Callers change the order only once they have their slice.
func (o order) slice(slots []slot, from slot, through int64, limit int) []slot {
	o.Ascend(from, func(s slot) bool {
		if s.time > through {
			return false
		}
		slots = append(slots, s)
		return len(slots) < limit
	})
	return slots
}

// countBefore counts the slots earlier than a time without visiting them.
func (o order) countBefore(time int64) int {
	return sort.Search(o.Len(), func(i int) bool {
		s, _ := o.GetAt(i)
		return s.time >= time
	})
}

// countIn counts the slots between the ends of a span.
func (o order) countIn(s span) int { return o.countBefore(s.to+1) - o.countBefore(s.from) }

// span selects entries by due time, both ends included, and by target and state.
type span struct {
	from, to int64
	target   string
	state    payload.State
	stored   bool // It is a command, whose meaning must never change.
}

// spanOf rounds both ends up, as due times are. A zero time leaves its end open.
func spanOf(from, to payload.Time, target string, state payload.State) span {
	s := span{from: math.MinInt64, to: never - 1, target: target, state: state}
	if !from.IsZero() {
		s.from = ceilUnixMilli(from.Time)
	}
	if !to.IsZero() {
		s.to = ceilUnixMilli(to.Time)
	}
	return s
}

func (s span) start() slot { return slot{time: s.from} }

func (s span) covers(due int64, target string) bool {
	return s.from <= due && due <= s.to && s.matches(target)
}

func (s span) matches(target string) bool {
	if s.stored && payload.IsURL(s.target) {
		return s.target == target || payload.IsURL(target) && s.target == shownInFormat1(target)
	}
	return s.target == "" || payload.MatchTarget(s.target, target)
}

// shownInFormat1 is a URL as stored removals name it: with only the long tokens of its path hidden.
func shownInFormat1(target string) string {
	return payload.RedactURL(target, func(segment string) bool {
		mixedCase := strings.ToLower(segment) != segment && strings.ToUpper(segment) != segment
		return len(segment) >= 20 && (mixedCase || strings.ContainsAny(segment, "0123456789"))
	})
}

// journalled reports whether the journal alone tells what the span selects. It does not say
// which jobs are held, nor so which are pending or retrying, nor how a URL is shown.
func (s span) journalled() bool { return s.hasStoredState() && !payload.IsURL(s.target) }

func (s span) hasStoredState() bool {
	return s.state == "" || s.state == payload.StatePaused || s.state == payload.StateDead
}
