// Package dispatch decides which due firing goes next. Each target has a lane
// with a window of its own, so that one which is slow or absent delays no other.
// A runner's window and rate are a gate that its lanes share.
//
// It knows nothing of jobs, and has no clock: callers pass a monotonic time.
package dispatch

import (
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/tidwall/btree"
)

const (
	// These are the windows of targets that no runner governs.
	plainWindow    = 2048
	callbackWindow = 64

	mostInFlight = 1 << 16
	// Past so many bytes under way in all, or in one lane, a lane keeps to one firing.
	mostBytes, mostLaneBytes = 128 << 20, 8 << 20

	// unsentRest is how long a lane waits after a firing could not be sent.
	unsentRest = 100 * time.Millisecond
	// NoWait stands for a wait that nothing ends.
	NoWait = time.Duration(1<<63 - 1)
)

// Dispatcher holds the lanes that have firings waiting or under way.
type Dispatcher struct {
	lanes    map[string]*Lane
	runnable []*Lane
	resting  *btree.BTreeG[restingLane]
	rests    uint64
	gates    gates

	firings, held, heldLanes int // The first two count those waiting and those under way.
	inFlight, bytes          int
}

// New returns a Dispatcher with no lanes and no runners.
func New() *Dispatcher {
	return &Dispatcher{lanes: map[string]*Lane{}, resting: btree.NewBTreeGOptions(restingLane.before, btree.Options{NoLocks: true})}
}

// Counts describes a Dispatcher. Firings and Held include those that are under way.
type Counts struct{ Lanes, Firings, Held, InFlight, Bytes int }

// Counts is cheap enough to call for every firing.
func (d *Dispatcher) Counts() Counts {
	return Counts{len(d.lanes), d.firings, d.held, d.inFlight, d.bytes}
}

// Lane is a target's, or nil if it has nothing waiting or under way.
func (d *Dispatcher) Lane(target string) *Lane { return d.lanes[target] }

// Add makes an item wait its turn in its target's lane.
func (d *Dispatcher) Add(target string, item Item) *Lane {
	ln := d.lanes[target]
	if ln == nil {
		ln = &Lane{Target: target, isURL: payload.IsURL(target), waiting: btree.NewBTreeGOptions(Item.before, btree.Options{NoLocks: true})}
		d.lanes[target] = ln
	}
	ln.waiting.Load(item)
	d.count(ln, 1)
	d.wake(ln)
	return ln
}

// Remove takes out an item that is waiting.
func (d *Dispatcher) Remove(target string, item Item) {
	ln := d.lanes[target]
	ln.waiting.Delete(item)
	d.count(ln, -1)
	d.wake(ln)
}

func (d *Dispatcher) count(ln *Lane, delta int) {
	if d.firings += delta; ln.held {
		d.held += delta
	}
}

// wake makes a lane runnable unless something else will, and drops one that is empty.
func (d *Dispatcher) wake(ln *Lane) {
	switch {
	case ln.claimed:
	case ln.waiting.Len() > 0:
		ln.claimed, d.runnable = true, append(d.runnable, ln)
	case ln.inFlight == 0 && d.lanes[ln.Target] == ln:
		d.setHeld(ln, false)
		delete(d.lanes, ln.Target)
	}
}

// Runnable counts the lanes that [Dispatcher.Next] has to offer.
func (d *Dispatcher) Runnable() int { return len(d.runnable) }

// Waits reports whether any lane is runnable or blocked at a gate.
func (d *Dispatcher) Waits() bool { return len(d.runnable)+len(d.gates.crowded) > 0 }

// Saturated reports whether so much is under way that no lane may start more.
func (d *Dispatcher) Saturated() bool { return d.inFlight >= mostInFlight }

// Next hands the next runnable lane to the caller, or returns nil if that one has to rest first. The
// lane is the caller's until [Dispatcher.Admit] refuses it, or the caller gives it to [Dispatcher.Release].
func (d *Dispatcher) Next(now time.Time) *Lane {
	ln := d.runnable[0]
	if d.runnable = d.runnable[1:]; !ln.restUntil.After(now) {
		return ln
	}
	d.rests++
	d.resting.Set(restingLane{ln, ln.restUntil, d.rests})
	return nil
}

// Release gives a lane back, to take its turn again if it has more waiting.
func (d *Dispatcher) Release(ln *Lane) {
	ln.claimed = false
	d.wake(ln)
}

// Need describes the firing at the head of a lane.
type Need struct {
	Bytes    int
	Governed bool // The lane's runner applies to it.
	Confirms bool // Its subscriber must confirm it.
}

// Admit reports whether the windows and the rate let a lane's first firing start.
// If not, it takes the lane back, and offers it again when they may.
func (d *Dispatcher) Admit(ln *Lane, need Need, now time.Time) bool {
	switch {
	case !d.hasWindow(ln, need):
		ln.claimed = false // The end of a firing wakes it.
		return false
	case need.Governed && ln.gate.room(now) < 1:
		d.gates.block(ln)
		return false
	}
	return true
}

func (d *Dispatcher) hasWindow(ln *Lane, need Need) bool {
	switch {
	case ln.inFlight == 0:
		return true
	case ln.held || d.bytes > mostBytes || ln.inFlight*need.Bytes > mostLaneBytes:
		return false
	case ln.isURL:
		return ln.inFlight < callbackWindow
	case need.Governed:
		return true
	case need.Confirms:
		return ln.inFlight < payload.DefaultMaxInFlight
	}
	return ln.inFlight < plainWindow
}

// Ticket stands for a firing that is under way.
type Ticket struct {
	Lane  *Lane
	gate  *gate
	bytes int
}

// Start puts the first firing of a lane under way, once it has been admitted.
func (d *Dispatcher) Start(ln *Lane, need Need, now time.Time) Ticket {
	ln.waiting.PopMin()
	ln.inFlight++
	d.inFlight++
	d.bytes += need.Bytes
	ticket := Ticket{Lane: ln, bytes: need.Bytes}
	if need.Governed {
		ticket.gate = ln.gate
		ln.gate.enter(now)
	}
	return ticket
}

// End is what a firing's end shows of its target.
type End uint8

// Only Absent holds a lane.
const (
	Reached   End = iota // Somebody got it, whatever they made of it.
	Absent               // Nobody is subscribed.
	Unsent               // It could not be sent just now.
	Withdrawn            // It was recalled before it was sent.
)

// Finish frees a firing's place in its windows.
func (d *Dispatcher) Finish(t Ticket, end End, now time.Time) {
	ln := t.Lane
	d.count(ln, -1)
	ln.inFlight--
	d.inFlight--
	if d.bytes -= t.bytes; t.gate != nil {
		t.gate.inFlight--
	}
	switch end {
	case Reached:
		d.setHeld(ln, false)
	case Absent:
		d.setHeld(ln, true)
		// The interval grows with the held targets, so that probes stay under 20,000 a second.
		ln.restUntil = now.Add(max(250*time.Millisecond, time.Duration(d.heldLanes)*50*time.Microsecond))
	case Unsent:
		ln.restUntil = now.Add(unsentRest)
	}
}

// Settle follows [Dispatcher.Finish], once the firing has gone back into its lane if it is to.
func (d *Dispatcher) Settle(ln *Lane) { d.wake(ln) }

// Unhold is for a lane whose probe has reached a subscriber, and has yet to end.
func (d *Dispatcher) Unhold(ln *Lane) {
	d.setHeld(ln, false)
	d.wake(ln)
}

func (d *Dispatcher) setHeld(ln *Lane, held bool) {
	if ln.held == held {
		return
	}
	sign := 1
	if ln.held = held; !held {
		sign, ln.restUntil = -1, time.Time{}
	}
	d.heldLanes += sign
	d.held += sign * (ln.waiting.Len() + ln.inFlight)
}

// Advance makes runnable the lanes that time or a gate now allows, and says when time will allow more.
func (d *Dispatcher) Advance(now time.Time) time.Duration {
	return min(d.endRests(now), d.gates.open(now, d.Release))
}

// EndRests lets every held target be tried at once.
func (d *Dispatcher) EndRests(now time.Time) {
	for _, ln := range d.lanes {
		ln.restUntil = time.Time{}
	}
	d.endRests(now.Add(payload.MaxAhead))
}

func (d *Dispatcher) endRests(by time.Time) time.Duration {
	for {
		next, ok := d.resting.Min()
		if !ok {
			return NoWait
		}
		if next.until.After(by) {
			return next.until.Sub(by)
		}
		d.resting.PopMin()
		next.lane.restUntil = time.Time{}
		d.Release(next.lane)
	}
}
