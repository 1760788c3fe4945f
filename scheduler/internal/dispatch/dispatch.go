// Package dispatch decides which due firing goes next. Firings wait in queues: one
// for each key, and otherwise one for each target and priority. To start, the first
// of a queue must pass some gates, each of which stands for something that is
// shared: a key, a target, a runner, some workers, a stream or a callback's host. A
// queue waits at the gate that stops it, so it holds up only those that share that.
//
// It knows nothing of jobs, and has no clock: callers pass a monotonic time.
package dispatch

import (
	"math"
	"time"

	"github.com/natsched/natsched/payload"
)

const (
	// These are the windows of a subject that nothing governs, and of a stream.
	plainWindow, streamWindow = 2048, 1024

	// Past so many firings under way in all beyond each lane's first, or so many
	// bytes in all or in one lane, a lane keeps to one firing.
	mostExtra                = 1 << 16
	mostBytes, mostLaneBytes = 128 << 20, 8 << 20

	// stragglerRate bounds the probes and retries that lanes begin with, so that any number of bad targets leaves time for the good.
	stragglerRate = 20_000
	// restingProbeRate is what the probes of targets that stay held slow down to, in all.
	restingProbeRate = 1500
	// bytesPerProbe makes a large firing count as several probes.
	bytesPerProbe = 4 << 10
	// After so many probes in a row have reached somebody, a wildcard subscriber has most likely come.
	probesForWildcard = 32

	unsentRest, probeRest = 100 * time.Millisecond, 250 * time.Millisecond
	unattendedRest        = time.Second
	// NoWait stands for a wait that nothing ends.
	NoWait = time.Duration(math.MaxInt64)
)

// Dispatcher holds the lanes and queues that have firings waiting or under way.
type Dispatcher struct {
	gates
	routes
	lanes        map[string]*Lane
	keyed        map[keyName]*Queue
	keyedTickets map[*Ticket]struct{}
	stragglers   gate
	// These may be empty. They are dropped only at the end of a step, so that a firing which is put back finds its lane as it left it.
	idleLanes  []*Lane
	idleQueues []*Queue
	resting    []*Queue // These are empty, and wait out their keys' rates.

	firings, held          int // These count those waiting and those under way.
	probeCost              int // So many probes stand for one try of every held target.
	inFlight, extra, bytes int
	probesTaken            int       // So many in a row have reached somebody.
	restsEnded             time.Time // They were last cut short for that at this time.
}

// New returns a Dispatcher with no lanes and no runners.
func New() *Dispatcher {
	d := &Dispatcher{gates: newGates(), routes: newRoutes(), lanes: map[string]*Lane{}, keyed: map[keyName]*Queue{}, keyedTickets: map[*Ticket]struct{}{}}
	d.stragglers = gate{limit: unlimited, shared: true}
	d.stragglers.setRate(stragglerRate)
	return d
}

// Counts describes a Dispatcher. Firings and Held include those that are under way.
type Counts struct{ Lanes, Keys, Firings, Held, InFlight, Bytes int }

// Counts is cheap enough to call for every firing.
func (d *Dispatcher) Counts() Counts {
	return Counts{len(d.lanes), len(d.keyed), d.firings, d.held, d.inFlight, d.bytes}
}

// Need describes the firing at the head of a queue.
type Need struct {
	Bytes    int
	Confirms bool // Its subscriber must confirm it.
	Retry    bool
}

// Admit reports whether every gate lets a queue's first firing start. If
// not, it takes the queue back, and offers it again when that gate may.
func (d *Dispatcher) Admit(q *Queue, need Need, now time.Time) bool {
	ln := q.head().Lane
	ln.limit, q.limit = d.windowOf(ln, need), unlimited
	if ln.Unattended && !ln.restUntil.After(now) {
		// It sends nothing. Its queue comes round now and then only so that a new stream is noticed.
		ln.restUntil = now.Add(max(unattendedRest, d.probeRound(restingProbeRate)))
	}
	if q.key != "" {
		q.limit = q.keyWindow()
	}
	if !d.pass(q, &q.gate, now) || !d.pass(q, &ln.gate, now) || ln.inFlight == 0 && (ln.absent || need.Retry) && !d.pass(q, &d.stragglers, now) {
		return false
	}
	for _, r := range ln.runners {
		if !d.pass(q, &r.rest, now) {
			return false
		}
	}
	if ln.crew != nil && !d.pass(q, &ln.crew.gate, now) {
		return false
	}
	for _, g := range ln.windows {
		if !d.pass(q, g, now) {
			return false
		}
	}
	for _, r := range ln.rated {
		if !d.pass(q, r.rateFor(ln), now) {
			return false
		}
	}
	return true
}

func (d *Dispatcher) windowOf(ln *Lane, need Need) int {
	switch {
	case ln.suspended:
		return 0
	case ln.absent:
		return 1
	case d.bytes > mostBytes || d.extra > mostExtra || ln.inFlight*need.Bytes > mostLaneBytes:
		return max(ln.inFlight, 1)
	case ln.Attended, len(ln.windows) > 0:
		return unlimited
	case need.Confirms:
		return int(ln.window)
	}
	return plainWindow
}

// Ticket stands for a firing that is under way. It must stay where it is until [Dispatcher.Finish].
type Ticket struct {
	Lane  *Lane
	Queue *Queue

	windows []*gate
	rated   []*runner
	probe   bool // It has not been charged to their rates, and holds a place among their probes.
	bytes   int
}

// Start puts the first firing of a queue under way, once it has been admitted.
func (d *Dispatcher) Start(q *Queue, need Need, t *Ticket, now time.Time) {
	ln := q.pop().Lane
	if ln.crew != nil {
		d.turns++
		ln.crew.lastTurn = d.turns
	}
	*t = Ticket{Lane: ln, Queue: q, rated: ln.rated, probe: ln.absent, bytes: need.Bytes}
	if ln.inFlight == 0 && (ln.absent || need.Retry) {
		d.stragglers.charge(now)
	}
	ln.waiting--
	d.enterWindows(t)
	for _, r := range t.rated {
		if t.probe {
			r.probes.inFlight++
		} else {
			r.rate.charge(now)
		}
	}
	if q.releasedBy = passedAll; q.key != "" {
		q.startedAt, q.startedTo, q.restUntil = now, ln.Target, now.Add(ln.keyInterval)
	}
}

// Occupy takes a place in every window for a firing that is under way already, even where none is free.
func (d *Dispatcher) Occupy(ln *Lane, key string, t *Ticket) {
	*t = Ticket{Lane: ln, Queue: d.QueueOf(ln, key, 0)}
	d.count(ln, 1)
	d.enterWindows(t)
}

func (d *Dispatcher) enterWindows(t *Ticket) {
	ln, q := t.Lane, t.Queue
	if ln.inFlight > 0 {
		d.extra++
	}
	t.windows, ln.inFlight, q.inFlight, d.inFlight, d.bytes = ln.windows, ln.inFlight+1, q.inFlight+1, d.inFlight+1, d.bytes+t.bytes
	for _, g := range t.windows {
		g.inFlight++
	}
	if q.key != "" {
		d.keyedTickets[t] = struct{}{}
	}
}

// End is what a firing's end shows of its target.
type End uint8

// Only Absent holds a lane.
const (
	Reached   End = iota // Somebody got it, whatever they made of it.
	Prompt               // Its confirmation came with time to spare.
	Absent               // Nobody is there to take it.
	Unsent               // It could not be sent or started just now.
	Withdrawn            // It was recalled before it was sent, or did not arrive, through no fault of its target.
)

// Finish frees a firing's place in its windows.
func (d *Dispatcher) Finish(t *Ticket, end End, now time.Time) {
	ln, q, reached := t.Lane, t.Queue, end == Reached || end == Prompt
	d.count(ln, -1)
	if ln.inFlight--; ln.inFlight > 0 {
		d.extra--
	}
	q.inFlight, d.inFlight, d.bytes = q.inFlight-1, d.inFlight-1, d.bytes-t.bytes
	for _, g := range t.windows {
		g.inFlight--
		d.mayOpen(g)
	}
	d.settleRates(t, reached, now)
	if q.key != "" {
		if delete(d.keyedTickets, t); !reached {
			q.startedAt, q.restUntil = time.Time{}, time.Time{}
		}
	}
	switch {
	case reached:
		d.widen(ln, end)
		d.reach(ln, now)
		ln.bounces = 0
	case end == Absent && ln.Attended:
		// Workers have come since it was published.
	case end == Absent:
		d.tallyHeld(ln, -1)
		ln.probeBytes = t.bytes
		d.tallyHeld(ln, 1)
		d.setAbsent(ln, true)
		// The interval grows with the held targets, so that their probes do not queue, and then cost little.
		ln.restUntil = now.Add(max(probeRest, min(d.probeRound(stragglerRate)<<(2*ln.bounces), d.probeRound(restingProbeRate))))
		ln.bounces, d.probesTaken = min(ln.bounces+1, 2), 0
	case end == Unsent && ln.Attended:
		ln.bounce(now)
	case end == Unsent:
		ln.restUntil = now.Add(unsentRest)
	}
	d.mayOpen(&ln.gate)
	d.mayOpen(&q.gate)
	d.mayBeIdle(ln, q)
}

// probeRound is how long it takes to try every held target at a rate.
func (d *Dispatcher) probeRound(rate time.Duration) time.Duration {
	return time.Duration(d.probeCost) * time.Second / rate
}

// settleRates leaves a firing charged to its runners' rates only if it has reached somebody.
func (d *Dispatcher) settleRates(t *Ticket, reached bool, now time.Time) {
	for _, r := range t.rated {
		switch {
		case t.probe:
			r.probes.inFlight--
			if d.mayOpen(&r.probes); reached {
				r.rate.charge(now)
			}
		case !reached:
			r.rate.nextAt = r.rate.nextAt.Add(-r.rate.interval)
			d.mayOpen(&r.rate)
		}
	}
	t.probe = false
}

// Taken is for a firing that has reached a subscriber, and has yet to end.
func (d *Dispatcher) Taken(t *Ticket, now time.Time) {
	d.settleRates(t, true, now)
	d.reach(t.Lane, now)
}

func (d *Dispatcher) reach(ln *Lane, now time.Time) {
	if !ln.absent || ln.Unattended {
		return
	}
	d.setAbsent(ln, false)
	if d.probesTaken++; d.probesTaken == probesForWildcard && now.Sub(d.restsEnded) > d.probeRound(restingProbeRate) {
		d.restsEnded = now
		d.EndRests()
	}
}

// A receiver that does not say how much it can take gets a window that follows how promptly it confirms.

func (d *Dispatcher) widen(ln *Lane, end End) {
	window, most := &ln.window, payload.DefaultMaxInFlight
	if ln.narrowest != nil {
		window, most = &ln.narrowest.window, ln.narrowest.fullWindow()
	}
	if *window == float64(most) {
		return
	}
	step := 1 / *window
	if end == Prompt {
		step = 1
	}
	if *window = min(*window+step, float64(most)); ln.narrowest != nil {
		ln.narrowest.limit = int(*window)
	}
}

// ConfirmedLate halves the window of a target whose receiver has let a firing wait past its time.
func (d *Dispatcher) ConfirmedLate(target string) {
	switch ln := d.lanes[target]; {
	case ln == nil || ln.Attended:
	case ln.narrowest != nil:
		ln.narrowest.window = max(ln.narrowest.window/2, 1)
		ln.narrowest.limit = int(ln.narrowest.window)
	default:
		ln.window = max(ln.window/2, 1)
	}
}

// Throttle rests a lane's runner, or the lane itself if it has none.
func (d *Dispatcher) Throttle(ln *Lane, until time.Time) {
	g := &ln.gate
	if ln.narrowest != nil {
		g = &ln.narrowest.rest
	}
	if until.After(g.restUntil) {
		g.restUntil = until
	}
}

// ThrottledUntil is when the first rest ends for which a firing waits, or zero.
func (d *Dispatcher) ThrottledUntil() (first time.Time) {
	for _, r := range d.runners {
		if r.rest.blocked.len > 0 && (first.IsZero() || r.rest.restUntil.Before(first)) {
			first = r.rest.restUntil
		}
	}
	return first
}

// EndRests lets every held target be tried at once.
func (d *Dispatcher) EndRests() {
	for _, ln := range d.lanesWhere(func(ln *Lane) bool { return !ln.restUntil.IsZero() }) {
		ln.restUntil = time.Time{}
		d.mayOpen(&ln.gate)
	}
}
