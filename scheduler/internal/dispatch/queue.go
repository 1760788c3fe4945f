package dispatch

import (
	"slices"
	"strings"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/tidwall/btree"
)

// Item is a due firing. A queue orders them by due time, and then by serial.
type Item struct {
	Due      int64
	Next     int64 // It was first to go out then, which jitter or a calendar can make later.
	Serial   uint64
	Handle   uint32
	Priority int8
	Lane     *Lane // The dispatcher fills this in.
}

func (a Item) before(b Item) bool { return a.Due < b.Due || a.Due == b.Due && a.Serial < b.Serial }

// Queue is firings that go in order. Its own gate limits a key.
type Queue struct {
	gate
	ReadAhead int // The caller counts here the payloads that it has loaded. The dispatcher never reads it.

	keyName
	lane    *Lane // This is nil for a key's, whose firings may have several.
	waiting *btree.BTreeG[Item]
	first   Item // With many keys, each look into a tree would miss the processor's cache.
	keyState

	// A key rests from when its last firing started, for as long as that one's runners say.
	startedAt time.Time
	startedTo string

	// A queue that has firings is in one line, or taken by the caller.
	inLine, taken  bool
	priority       int8
	at             *gate // This is nil in the line of those that may run.
	releasedBy     *gate
	next, previous *Queue
}

type keyName struct{ scope, key string }

// Head is the item whose turn it is.
func (q *Queue) Head() (Item, bool) { return q.first, q.first.Lane != nil }

func (q *Queue) head() Item { return q.first }

func (q *Queue) push(item Item) {
	q.waiting.Load(item)
	q.countPriority(item.Priority, 1)
	if q.first.Lane == nil || item.before(q.first) {
		q.first = item
	}
}

func (q *Queue) pop() Item {
	item, _ := q.waiting.PopMin()
	q.removed(item)
	return item
}

func (q *Queue) remove(item Item) {
	q.waiting.Delete(item)
	q.removed(item)
}

func (q *Queue) removed(item Item) {
	q.countPriority(item.Priority, -1)
	q.first, _ = q.waiting.Min()
}

// Waiting yields the items that wait, in order.
func (q *Queue) Waiting(yield func(Item) bool) { q.waiting.Scan(yield) }

// Rest keeps the queue from sending until a time.
func (q *Queue) Rest(until time.Time) {
	if until.After(q.restUntil) {
		q.restUntil = until
	}
}

// Lane is what is known of a target while it has firings. Its own gate is its window, and its rest.
type Lane struct {
	gate
	Route
	Target   string
	HeldTill int64 // The caller notes here when the lane was last held. The dispatcher never reads it.

	queues     []*Queue // These are for the firings with no key, by priority.
	waiting    int
	blockers   int  // So many of its firings hold up their keys from outside the queues.
	absent     bool // Nobody took the last firing, so one is sent now and then.
	probeBytes int  // This is the size of the last firing that nobody took.
	bounces    int
	window     float64
}

// Held reports whether the target has nobody to take its firings, or is in standby.
func (ln *Lane) Held() bool { return ln.absent || ln.suspended }

// IsStopped reports whether a hold or a throttle bars the lane's firings.
func (ln *Lane) IsStopped(now time.Time) bool {
	return ln.suspended || slices.ContainsFunc(ln.runners, func(r *runner) bool { return r.rest.restUntil.After(now) })
}

// bounce rests a lane whose workers had no place after all, and for longer each time running.
func (ln *Lane) bounce(now time.Time) {
	if !ln.restUntil.After(now) {
		ln.restUntil, ln.bounces = now.Add(min(time.Millisecond<<ln.bounces, unsentRest)), min(ln.bounces+1, 10)
	}
}

// Lane is a target's, or nil if it has nothing waiting or under way.
func (d *Dispatcher) Lane(target string) *Lane { return d.lanes[target] }

// Open gives a target's lane, which it makes if there is none. The caller must then put a firing in it.
func (d *Dispatcher) Open(target string) *Lane {
	ln := d.lanes[target]
	if ln == nil {
		ln = &Lane{Target: target, window: payload.DefaultMaxInFlight}
		d.lanes[target] = ln
		d.route(ln)
	}
	return ln
}

// Add makes an item wait its turn, and gives its queue.
func (d *Dispatcher) Add(target, key string, item Item) *Queue {
	item.Lane = d.Open(target)
	item.Lane.waiting++
	d.count(item.Lane, 1)
	return d.enqueue(key, item)
}

func (d *Dispatcher) enqueue(key string, item Item) *Queue {
	q := d.QueueOf(item.Lane, key, item.Priority)
	q.push(item)
	keyChanged := key != "" && (q.head() == item || q.topPriority() != q.priority)
	if !q.inLine || keyChanged {
		d.headChanged(q)
	}
	return q
}

// QueueOf gives the queue for a lane's firings with a key and a priority, which it makes if there is none.
func (d *Dispatcher) QueueOf(ln *Lane, key string, priority int8) *Queue {
	newQueue := func() *Queue {
		return &Queue{gate: gate{limit: unlimited}, waiting: btree.NewBTreeGOptions(Item.before, btree.Options{NoLocks: true})}
	}
	if key != "" {
		name := keyName{ln.scope, key}
		q := d.keyed[name]
		if q == nil {
			q = newQueue()
			q.keyName, d.keyed[name] = name, q
		}
		return q
	}
	for _, q := range ln.queues {
		if q.priority == priority {
			return q
		}
	}
	q := newQueue()
	q.lane, q.priority, ln.queues = ln, priority, append(ln.queues, q)
	return q
}

// Remove takes out an item that is waiting.
func (d *Dispatcher) Remove(target, key string, item Item) {
	ln := d.lanes[target]
	q := d.QueueOf(ln, key, item.Priority)
	wasHead := q.head().Handle == item.Handle
	q.remove(item)
	ln.waiting--
	d.count(ln, -1)
	keyChanged := key != "" && (wasHead || q.topPriority() != q.priority)
	if keyChanged || q.waiting.Len() == 0 {
		d.headChanged(q)
	}
	d.mayBeIdle(ln, q)
}

// headChanged starts a queue afresh, since its first firing may have other gates to pass.
func (d *Dispatcher) headChanged(q *Queue) {
	if q.at != nil {
		if q.at.blocked.remove(q); q.at.shared {
			d.atShared--
		}
	} else if q.inLine {
		d.runnable.remove(q)
	}
	if q.at = nil; !q.taken {
		d.Release(q)
	}
}

// Release gives a queue back, to take its turn again if it has more waiting.
func (d *Dispatcher) Release(q *Queue) {
	if q.taken, q.releasedBy = false, nil; q.waiting.Len() > 0 {
		d.runnable.add(q, false)
	} else if q.key != "" {
		d.idleQueues = append(d.idleQueues, q)
	}
}

func (ln *Lane) isEmpty() bool { return ln.waiting+ln.inFlight+ln.blockers == 0 }

func (q *Queue) isEmpty() bool {
	return q.waiting.Len()+q.inFlight+len(q.blockers[Delayed])+len(q.blockers[Unwritten]) == 0
}

func (d *Dispatcher) mayBeIdle(ln *Lane, q *Queue) {
	if ln.isEmpty() {
		d.idleLanes = append(d.idleLanes, ln)
	}
	if q.key != "" && q.isEmpty() {
		d.idleQueues = append(d.idleQueues, q)
	}
}

// Tidy drops what has become empty. A key is remembered until its rate would let it go again.
func (d *Dispatcher) Tidy(now time.Time) {
	for _, ln := range d.idleLanes {
		if ln.isEmpty() && d.lanes[ln.Target] == ln {
			d.setHeld(ln, false, false)
			d.leaveRoute(ln)
			delete(d.lanes, ln.Target)
		}
	}
	for _, q := range d.idleQueues {
		if q.isEmpty() && q.restUntil.After(now) {
			d.resting = append(d.resting, q)
		} else {
			d.dropIfIdle(q)
		}
	}
	// A few are looked at each time, which keeps up with their coming.
	for visits := min(len(d.resting), 2*len(d.idleQueues)+64); visits > 0; visits-- {
		q := d.resting[0]
		if d.resting = d.resting[1:]; q.isEmpty() && q.restUntil.After(now) {
			d.resting = append(d.resting, q)
		} else {
			d.dropIfIdle(q)
		}
	}
	clear(d.idleLanes)
	clear(d.idleQueues)
	d.idleLanes, d.idleQueues = d.idleLanes[:0], d.idleQueues[:0]
}

func (d *Dispatcher) dropIfIdle(q *Queue) {
	if q.isEmpty() && d.keyed[q.keyName] == q {
		delete(d.keyed, q.keyName)
	}
}

func (d *Dispatcher) count(ln *Lane, delta int) {
	if d.firings += delta; ln.Held() {
		d.held += delta
	}
}

func (d *Dispatcher) setAbsent(ln *Lane, absent bool) {
	if ln.absent != absent {
		d.setHeld(ln, absent, ln.suspended)
	}
}

// tallyHeld takes a lane out of the totals before it changes, and puts it back afterwards.
func (d *Dispatcher) tallyHeld(ln *Lane, sign int) {
	if ln.Held() {
		d.probeCost += sign * (1 + ln.probeBytes/bytesPerProbe)
		d.held += sign * (ln.waiting + ln.inFlight)
	}
}

func (d *Dispatcher) setHeld(ln *Lane, absent, suspended bool) {
	d.tallyHeld(ln, -1)
	if ln.absent && !absent {
		ln.restUntil = time.Time{}
	}
	ln.absent, ln.suspended = absent, suspended
	d.tallyHeld(ln, 1)
	// Its queues find out for themselves what its window is now.
	if !suspended && !absent {
		ln.limit = unlimited
	} else if !suspended {
		ln.limit = 1
	}
	d.mayOpen(&ln.gate)
}

// lanesWhere lists lanes in an order that does not depend on that of a map.
func (d *Dispatcher) lanesWhere(wanted func(*Lane) bool) (lanes []*Lane) {
	for _, ln := range d.lanes {
		if wanted(ln) {
			lanes = append(lanes, ln)
		}
	}
	slices.SortFunc(lanes, func(a, b *Lane) int { return strings.Compare(a.Target, b.Target) })
	return lanes
}
