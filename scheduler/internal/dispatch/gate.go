package dispatch

import (
	"math"
	"slices"
	"time"

	"github.com/tidwall/btree"
)

const unlimited = math.MaxInt32

// gate lets firings through within a window and a rate, and holds the queues that it has stopped.
type gate struct {
	limit, inFlight int
	restUntil       time.Time
	interval        time.Duration // This is between firings, or zero for no rate.
	nextAt          time.Time     // The rate lets the next through then.

	blocked line
	shared  bool // It is not one lane's or one key's own.
	dirty   bool // It may have opened.
	alarm   alarm
}

func (g *gate) setRate(perSecond float64) {
	if g.interval = 0; perSecond > 0 {
		g.interval = max(time.Duration(float64(time.Second)/perSecond), 1)
	}
}

// burst is a hundredth of a second's worth, which makes up for coarse timers.
func (g *gate) burst() int { return max(int(10*time.Millisecond/g.interval), 1) }

// room is how many more firings the gate lets through now. If only time stands in the way, it says until when.
func (g *gate) room(now time.Time) (room int, until time.Time) {
	switch room = g.limit - g.inFlight; {
	case room <= 0:
		return 0, time.Time{}
	case g.restUntil.After(now):
		return 0, g.restUntil
	case g.interval == 0:
		return room, time.Time{}
	case g.nextAt.After(now):
		return 0, g.nextAt
	}
	return int(min(int64(room), int64(g.burst()), int64(min(now.Sub(g.nextAt), time.Second)/g.interval)+1)), time.Time{}
}

func (g *gate) charge(now time.Time) {
	if g.interval == 0 {
		return
	}
	if earliest := now.Add(-time.Duration(g.burst()-1) * g.interval); g.nextAt.Before(earliest) {
		g.nextAt = earliest
	}
	g.nextAt = g.nextAt.Add(g.interval)
}

type alarm struct {
	at    time.Time
	order uint64
	gate  *gate
}

func (a alarm) before(b alarm) bool {
	return a.at.Before(b.at) || a.at.Equal(b.at) && a.order < b.order
}

// gates moves queues between the gates and the line of those that may run. It
// looks at a gate only when something has happened to it, since there may be very many.
type gates struct {
	runnable   line
	toOpen     []*gate
	alarms     *btree.BTreeG[alarm]
	alarmCount uint64
	atShared   int // So many queues wait at shared gates.
}

func newGates() gates {
	return gates{alarms: btree.NewBTreeGOptions(alarm.before, btree.Options{NoLocks: true})}
}

// passedAll marks a queue that has started a firing in its present turn.
var passedAll = new(gate)

// pass reports whether a gate lets a queue by, and otherwise makes it wait there.
func (gs *gates) pass(q *Queue, g *gate, now time.Time) bool {
	room, _ := g.room(now)
	// A queue that has not waited at a shared gate overtakes none that has, which is how keys take turns.
	newcomer := q.releasedBy == nil || q.releasedBy != passedAll && !q.releasedBy.shared
	yieldsFrom := q.topPriority()
	if !newcomer {
		yieldsFrom++ // Its wait at another gate is no reason to overtake a higher priority.
	}
	if room > 0 && (!g.shared || !g.blocked.hasFrom(yieldsFrom)) {
		return true
	}
	// One that was let go and then beaten to the room keeps its place.
	g.blocked.add(q, q.releasedBy == g)
	if q.at = g; g.shared {
		gs.atShared++
	}
	gs.mayOpen(g)
	return false
}

func (gs *gates) mayOpen(g *gate) {
	if !g.dirty && g.blocked.len > 0 {
		g.dirty, gs.toOpen = true, append(gs.toOpen, g)
	}
}

// unblock takes a queue away from the gate that it waits at, and lets it run.
func (gs *gates) unblock(q *Queue) {
	if q.at.blocked.remove(q); q.at.shared {
		gs.atShared--
	}
	q.releasedBy, q.at = q.at, nil
	gs.runnable.add(q, false)
}

func (gs *gates) unblockAll(g *gate) {
	for g.blocked.len > 0 {
		gs.unblock(g.blocked.first())
	}
}

// Advance makes runnable the queues that the gates now allow, and says when time will allow more.
func (gs *gates) Advance(now time.Time) time.Duration {
	for next, ok := gs.alarms.Min(); ok && !next.at.After(now); next, ok = gs.alarms.Min() {
		gs.alarms.PopMin()
		next.gate.alarm = alarm{}
		gs.mayOpen(next.gate)
	}
	gs.toOpen = slices.DeleteFunc(gs.toOpen, func(g *gate) bool {
		room, until := g.room(now)
		if !until.IsZero() && g.blocked.len > 0 && !until.Equal(g.alarm.at) {
			gs.setAlarm(g, until)
		}
		// Those that are let go may not use the room, so the gate is looked at again.
		g.dirty = room > 0 && g.blocked.len > room
		for ; room > 0 && g.blocked.len > 0; room-- {
			gs.unblock(g.blocked.first())
		}
		return !g.dirty
	})
	if next, ok := gs.alarms.Min(); ok {
		return next.at.Sub(now)
	}
	return NoWait
}

func (gs *gates) setAlarm(g *gate, at time.Time) {
	if g.alarm.gate != nil {
		gs.alarms.Delete(g.alarm)
	}
	gs.alarmCount++
	g.alarm = alarm{at, gs.alarmCount, g}
	gs.alarms.Set(g.alarm)
}

// Runnable counts the queues that [gates.Next] has to offer.
func (gs *gates) Runnable() int { return gs.runnable.len }

// Waits reports whether any queue is runnable, or waits for its share of something.
func (gs *gates) Waits() bool { return gs.runnable.len+gs.atShared+len(gs.toOpen) > 0 }

// Next hands the caller the runnable queue of the highest priority that has waited longest. It is the
// caller's until [Dispatcher.Admit] refuses it, or the caller gives it to [Dispatcher.Release].
func (gs *gates) Next() *Queue {
	q := gs.runnable.first()
	gs.runnable.remove(q)
	q.taken = true
	return q
}

// line is queues that wait their turn: by priority, and then in order of coming.
type line struct {
	levels []level // The highest is first, and none is empty.
	len    int
}

type level struct {
	priority    int8
	first, last *Queue
}

func (l *line) first() *Queue              { return l.levels[0].first }
func (l *line) hasFrom(priority int8) bool { return l.len > 0 && l.levels[0].priority >= priority }

func (l *line) levelOf(priority int8) int {
	i := 0
	for i < len(l.levels) && l.levels[i].priority > priority {
		i++
	}
	return i
}

func (l *line) add(q *Queue, atFront bool) {
	q.priority, q.taken, q.inLine = q.topPriority(), false, true
	i := l.levelOf(q.priority)
	if l.len++; i == len(l.levels) || l.levels[i].priority != q.priority {
		l.levels = slices.Insert(l.levels, i, level{q.priority, q, q})
	} else if lv := &l.levels[i]; atFront {
		q.next, lv.first.previous, lv.first = lv.first, q, q
	} else {
		q.previous, lv.last.next, lv.last = lv.last, q, q
	}
}

func (l *line) remove(q *Queue) {
	i := l.levelOf(q.priority)
	lv := &l.levels[i]
	if q.previous != nil {
		q.previous.next = q.next
	} else {
		lv.first = q.next
	}
	if q.next != nil {
		q.next.previous = q.previous
	} else {
		lv.last = q.previous
	}
	if l.len, q.next, q.previous, q.inLine = l.len-1, nil, nil, false; lv.first == nil {
		l.levels = slices.Delete(l.levels, i, i+1)
	}
}
