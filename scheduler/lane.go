package scheduler

import (
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/tidwall/btree"
	"golang.org/x/time/rate"
)

// lane is one target's due jobs. It exists only while there are any, and has a
// window of its own, so that a slow or absent target delays no other.
type lane struct {
	target   string
	isURL    bool
	waiting  order
	inFlight int
	held     bool  // it had no subscriber, so it sends one firing now and then
	heldTill int64 // when that last ended

	parked    bool // runnable, resting, stalled or blocked at its gate: something will come back to it
	restUntil time.Time
	reach     int // how many bytes its next load may read

	gate        *gate
	gateVersion int
}

// gate applies a runner's window and rate to all the lanes that it matches.
type gate struct {
	payload.Runner
	limiter  *rate.Limiter // nil for no limit
	inFlight int
	blocked  []*lane
}

type restingLane struct {
	lane  *lane
	until time.Time
	order uint64
}

func newRestingLanes() *btree.BTreeG[restingLane] {
	return btree.NewBTreeGOptions(func(a, b restingLane) bool {
		return a.until.Before(b.until) || a.until.Equal(b.until) && a.order < b.order
	}, btree.Options{NoLocks: true})
}

func (l *leader) laneFor(target string) *lane {
	ln := l.lanes[target]
	if ln == nil {
		ln = &lane{target: target, isURL: payload.IsURL(target), waiting: newOrder()}
		l.lanes[target] = ln
	}
	return ln
}

// wake makes a lane runnable unless something else will, and drops an empty one.
func (l *leader) wake(ln *lane) {
	switch {
	case ln.parked:
	case ln.waiting.Len() > 0:
		ln.parked, l.runnable = true, append(l.runnable, ln)
	case ln.inFlight == 0 && l.lanes[ln.target] == ln:
		l.setHeld(ln, false)
		delete(l.lanes, ln.target)
	}
}

func (l *leader) unpark(ln *lane) {
	ln.parked = false
	l.wake(ln)
}

// tally counts jobs into a lane or out of it, waiting or under way.
func (l *leader) tally(ln *lane, delta int) {
	l.inLanes += delta
	if ln.held {
		l.heldJobs += delta
	}
}

func (l *leader) setHeld(ln *lane, held bool) {
	if ln.held == held {
		return
	}
	sign := 1
	if ln.held = held; held {
		l.releaseBodies(ln)
	} else {
		sign, ln.restUntil, ln.heldTill = -1, time.Time{}, l.now
	}
	l.heldLanes += sign
	l.heldJobs += sign * (ln.waiting.Len() + ln.inFlight)
}

// probeInterval grows with the held targets, so that probes stay under 20,000 a second.
func (l *leader) probeInterval() time.Duration {
	return max(250*time.Millisecond, time.Duration(l.heldLanes)*50*time.Microsecond)
}

// wakeRested wakes the lanes whose rest ends by a time, and says when the next does.
func (l *leader) wakeRested(by time.Time) time.Duration {
	for {
		next, ok := l.resting.Min()
		if !ok {
			return longestSleep
		}
		if next.until.After(by) {
			return next.until.Sub(by)
		}
		l.resting.PopMin()
		next.lane.restUntil = time.Time{}
		l.unpark(next.lane)
	}
}

// resetGates matches the gates to the runners. One that stays keeps its count.
func (l *leader) resetGates() {
	old := l.gates
	l.gates = make(map[string]*gate, len(l.settings.Runners))
	l.gateVersion++
	for _, g := range old {
		for _, ln := range g.blocked {
			l.unpark(ln)
		}
		g.blocked = nil
	}
	for _, runner := range l.settings.Runners {
		g := old[runner.Target]
		if g == nil {
			g = new(gate)
		}
		if g.Rate != runner.Rate {
			g.limiter = nil
			if runner.Rate > 0 {
				// A burst of a hundredth of a second makes up for coarse timers.
				g.limiter = rate.NewLimiter(rate.Limit(runner.Rate), int(max(1, runner.Rate/100)))
			}
		}
		g.Runner, l.gates[runner.Target] = runner, g
	}
}

// gateFor is the gate of the narrowest runner that applies to a lane, if any does.
func (l *leader) gateFor(ln *lane) *gate {
	if ln.gateVersion != l.gateVersion && !ln.isURL {
		ln.gate, ln.gateVersion = nil, l.gateVersion
		if runner, found := payload.NarrowestRunner(l.settings.Runners, ln.target); found {
			ln.gate = l.gates[runner.Target]
		}
	}
	if ln.gate == nil || l.term.Sender.Captured(ln.target) {
		return nil
	}
	return ln.gate
}

// room is how many more firings the gate lets through now.
func (g *gate) room(now time.Time) int {
	room := g.MaxInFlight - g.inFlight
	if g.limiter != nil {
		room = min(room, int(g.limiter.TokensAt(now)))
	}
	return room
}

// openGates wakes the blocked lanes that there is room for, and says when a rate will allow more.
func (l *leader) openGates(now time.Time) time.Duration {
	wait := longestSleep
	for g := range l.crowded {
		for room := g.room(now); room > 0 && len(g.blocked) > 0; room-- {
			l.unpark(g.blocked[0])
			g.blocked = g.blocked[1:]
			l.busy = true
		}
		if len(g.blocked) == 0 {
			delete(l.crowded, g)
		} else if g.limiter != nil && g.inFlight < g.MaxInFlight {
			seconds := min((1-g.limiter.TokensAt(now))/g.Rate, 1)
			wait = min(wait, time.Duration(seconds*float64(time.Second))+time.Microsecond)
		}
	}
	return wait
}
