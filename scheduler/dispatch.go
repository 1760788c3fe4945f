package scheduler

import (
	"cmp"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/tidwall/btree"
)

// Windows, for a target that no runner governs.
const (
	plainWindow    = 2048
	callbackWindow = 64
)

const (
	laneTurn      = 512 // firings from one lane before the next has its turn
	mostInFlight  = 1 << 16
	mostFlightSum = 128 << 20 // bytes under way, past which each lane keeps to one firing
	laneFlightSum = 8 << 20
)

// dispatcher takes due jobs to the Sender.
type dispatcher struct {
	cursor   slot     // jobs before it have been placed
	unplaced []handle // changed since then
	gated    []handle // waiting for a commit
	alarms   order    // jitter, backoff and the end of a grace
	alarmAt  map[handle]int64

	lanes                        map[string]*lane
	runnable                     []*lane
	resting                      *btree.BTreeG[restingLane]
	rests                        uint64
	inLanes, heldJobs, heldLanes int

	gates       map[string]*gate
	gateVersion int
	crowded     map[*gate]bool

	flights     map[handle]*Firing
	orphans     map[*Firing]bool // of jobs that have been removed
	inFlight    int
	flightBytes int
}

func (l *leader) startDispatcher() {
	l.dispatcher = dispatcher{
		cursor: firstSlot, alarms: newOrder(), alarmAt: map[handle]int64{}, lanes: map[string]*lane{}, resting: newRestingLanes(),
		crowded: map[*gate]bool{}, flights: map[handle]*Firing{}, orphans: map[*Firing]bool{},
	}
	l.cache = bodyCache{table: &l.table, bodies: map[handle][]byte{}, aheadFrom: firstSlot}
	l.cleaner.durableFloor = l.ledger.floor
	l.resetGates()
}

// dispatch sends what the windows allow, and says when a rest or a rate will allow more.
// Those run on the machine's own clock, whatever the scheduler's says.
func (l *leader) dispatch() time.Duration {
	now := time.Now()
	l.wakeRested(now)
	l.openGates(now)
	var firings []*Firing
	for visits := len(l.runnable); visits > 0 && len(firings) < sliceSize && l.maySend(); visits-- {
		ln := l.runnable[0]
		l.runnable = l.runnable[1:]
		firings = l.drain(ln, now, firings)
	}
	if len(firings) > 0 {
		l.term.Sender.Send(firings, l.report)
	}
	wait := min(l.wakeRested(now), l.openGates(now))
	l.busy = l.busy || (len(l.runnable) > 0 || len(l.unplaced) > 0) && l.maySend()
	return wait
}

func (l *leader) maySend() bool {
	// A sweep that writes needs the journal to catch up, and requests wait for the sweep.
	if l.sweep != nil && !l.mayAccept() {
		return false
	}
	return l.inFlight < mostInFlight && l.mayRecord() && !l.waitsForRoom()
}

func (l *leader) report(outcomes []Outcome) {
	l.mail.Post(func() {
		for i := range outcomes {
			if o := &outcomes[i]; o.Firing == nil {
				l.judgeLate(o)
			} else {
				l.finish(o)
			}
		}
	})
}

// drain starts firings from a runnable lane, and leaves it where it must wait next.
func (l *leader) drain(ln *lane, now time.Time, firings []*Firing) []*Firing {
	if ln.restUntil.After(now) {
		l.rests++
		l.resting.Set(restingLane{ln, ln.restUntil, l.rests})
		return firings
	}
	g := l.gateFor(ln)
	for range laneTurn {
		head, ok := ln.waiting.Min()
		if !ok {
			break
		}
		h := head.handle
		if l.doomed(h) {
			continue
		}
		body := l.cache.bodies[h]
		r, s := l.rulesOf(h), l.stateOf(h)
		dies := s.failures > 0 && (s.is(flagGivenUp) || r.overtakenAt(&s) <= l.now) && l.hasRoomForDead(h)
		switch {
		case r.tooLateAt(&s) <= l.now || startsAt(r, &s) > l.now:
			// It has waited too long, or the clock has stepped back.
			l.changing(h)
			l.admit(h)
		case dies && body != nil:
			l.bury(h, &s, body, s.firstTry)
		case dies:
			l.cache.stalled = append(l.cache.stalled, ln)
			return firings
		case !l.hasWindow(ln, r, g, int(l.at(h).record.size)):
			ln.parked = false // the end of a firing wakes it
			return firings
		case g != nil && g.room(now) < 1:
			g.blocked, l.crowded[g] = append(g.blocked, ln), true
			return firings
		case body == nil:
			l.cache.stalled = append(l.cache.stalled, ln)
			return firings
		default:
			firings = append(firings, l.launch(h, &s, body, ln, g, now))
		}
	}
	l.unpark(ln)
	return firings
}

func (l *leader) hasWindow(ln *lane, r *rules, g *gate, size int) bool {
	switch {
	case ln.inFlight == 0:
		return true
	case ln.held || l.flightBytes > mostFlightSum || ln.inFlight*size > laneFlightSum:
		return false
	case ln.isURL:
		return ln.inFlight < callbackWindow
	case g != nil:
		return true
	case r.spec.Ack > 0:
		return ln.inFlight < payload.DefaultMaxInFlight
	}
	if t := l.learned.find(ln.target); t != nil && t.stream == "" {
		return ln.inFlight < payload.DefaultMaxInFlight
	}
	return ln.inFlight < plainWindow
}

func (l *leader) launch(h handle, s *state, body []byte, ln *lane, g *gate, now time.Time) *Firing {
	e := l.at(h)
	p := l.profileOf(e)
	f := &Firing{
		JobID: l.jobID(h), Target: p.target, Method: p.rules.spec.Method, Confirm: p.rules.spec.Ack, ToStream: s.is(flagToStream), Probe: ln.held,
		Replay: s.is(flagReplay), HasRunner: ln.gate != nil, tenant: l.cfg.Name, identity: l.identityOf(h, s), sent: l.now, attempt: s.failures + 1,
		body: body, latestBody: body, record: e.record, profile: p, handle: h, lane: ln, gate: g,
		wasHeld: ln.held || ln.heldTill != 0 && s.due <= ln.heldTill || e.is(flagWasHeld),
	}
	if s.resume == 0 {
		f.missed = s.missed + p.rules.passedOver(s, cmp.Or(s.firstTry, l.now))
	}
	if g == nil {
		l.expectReply(f)
	} else {
		f.Confirm = cmp.Or(f.Confirm, time.Duration(g.Ack))
		if g.inFlight++; g.limiter != nil {
			g.limiter.AllowN(now, 1)
		}
	}
	ln.waiting.PopMin()
	e.place = placeNone
	l.changing(h)
	l.cache.drop(h)
	l.flights[h] = f
	ln.inFlight++
	l.inFlight++
	l.flightBytes += len(f.body)
	return f
}
