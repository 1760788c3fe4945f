package delivery

import (
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/record"
)

const (
	maxWorkers = 1 << 14
	// takeoverWait is how long a new leader waits for the last one's workers. A live one has asked again by then.
	takeoverWait = payload.PullTimeout + 500*time.Millisecond
	// missedFor is how long after that one which has only stalled may still be heard.
	missedFor = time.Minute
	// strayFor is how long an old request may still be on its way after its worker has gone.
	strayFor = 5 * time.Second
)

// roster is the workers that pull, and the firings that they have.
type roster struct {
	*shared
	term     uint32
	lanes    *dispatch.Dispatcher
	subjects *publisher

	workers []*worker
	byName  map[workerName]*worker
	byToken map[uint64]*worker // These are the tokens of each worker's last answer and its pings.
	pools   []*pool
	byPool  map[*dispatch.Pool]*pool
	changed bool // The pools have, or their numbers of workers.

	departed []departure // The oldest is first.

	toAnswer      []*worker
	unassigned    []*assignment // No worker could take these when they were admitted.
	claims        []*Claim
	losses        map[record.Identity]int // This counts the workers that each firing has lost.
	hasInterrupts bool

	takeoverEnds time.Time
	heard        map[workerName]bool // These have been counted against missing.
	missing      int                 // So many of the last leader's workers have not been heard.
	nextCheck    time.Time           // This is zero if nothing has a deadline.
}

type workerName struct{ name, subject, group string }

// departure is a worker that has just been dismissed, with the number of its last request.
type departure struct {
	name   workerName
	number uint64
	at     time.Time
}

// worker is one that pulls.
type worker struct {
	name    workerName
	pool    *pool
	leaving bool

	// These are from its latest request.
	number     uint64
	replyTo    string
	maxMessage int  // A larger answer would close a leaf link on its way.
	waiting    bool // That has not been answered.
	// since is when the request came, or else when it was answered.
	since time.Time

	answer      Answer // This gathers until the end of the step.
	answerBytes int
	subscribes  bool // Its last answer said that a stream captures some of its subject.
	answerDue   bool
	free        int  // This is zero unless a request waits.
	inTurn      bool // It is in its pool's list of those with a free place.

	assignments []*assignment
	suspects    []*assignment // These had lost a worker before they came to this one. Some may have ended.
	byTicket    map[string]*assignment
	ticketBytes int
	silence
}

// pool is the workers of one subject and group.
type pool struct {
	dispatch.Pool
	members  []*worker
	turns    []*worker // These have a free place, or had. Each gets a firing in turn.
	free     int
	offered  bool // The dispatcher has it.
	expected int  // So many of the last leader's workers have not been heard.
	awaited  bool
}

func newRoster(s *shared, term uint64, lanes *dispatch.Dispatcher, subjects *publisher, expected []record.Pulled) *roster {
	r := &roster{
		shared: s, term: uint32(term), lanes: lanes, subjects: subjects,
		byName: map[workerName]*worker{}, byToken: map[uint64]*worker{}, byPool: map[*dispatch.Pool]*pool{}, losses: map[record.Identity]int{},
		heard: map[workerName]bool{},
	}
	for _, last := range expected {
		if last.Workers > 0 {
			p := r.poolOf(last.Subject, last.Group)
			p.expected, p.awaited, p.offered = last.Workers, true, true
			lanes.SetAwaited(&p.Pool, true)
			r.missing += last.Workers
		}
	}
	r.offerPools()
	return r
}

func (r *roster) poolOf(subject, group string) *pool {
	for _, p := range r.pools {
		if p.Subject == subject && p.Group == group {
			return p
		}
	}
	p := &pool{Pool: dispatch.Pool{Subject: subject, Group: group}}
	r.pools, r.byPool[&p.Pool] = append(r.pools, p), p
	return p
}

func (r *roster) join(name workerName, request *Pull) *worker {
	w := &worker{name: name, pool: r.poolOf(name.subject, name.group), leaving: request.Leaving, byTicket: map[string]*assignment{}}
	r.workers, r.byName[name] = append(r.workers, w), w
	p := w.pool
	p.members = append(p.members, w)
	// A worker that has had no answer yet is a new one, and none of the last leader's.
	if request.Received > 0 && r.missing > 0 && !r.heard[name] {
		r.heard[name] = true
		r.missing--
		p.expected = max(p.expected-1, 0)
	}
	r.changed = true
	r.recount(p)
	return w
}

// dismiss forgets a worker that has no firing under way.
func (r *roster) dismiss(w *worker) {
	r.setFree(w, 0)
	r.forgetTokens(w)
	delete(r.byName, w.name)
	r.forgetOldDepartures()
	r.departed = append(r.departed, departure{w.name, w.number, r.Real})
	isIt := func(other *worker) bool { return other == w }
	r.workers = slices.DeleteFunc(r.workers, isIt)
	w.pool.members = slices.DeleteFunc(w.pool.members, isIt)
	r.changed = true
	r.recount(w.pool)
}

func (r *roster) forgetOldDepartures() {
	for len(r.departed) > 0 && r.Real.Sub(r.departed[0].at) >= strayFor {
		r.departed = r.departed[1:]
	}
}

// isOvertaken reports whether a later request of a worker has been taken. An
// older one must not bring back a worker that has gone, with firings that it has long finished.
func (r *roster) isOvertaken(name workerName, number uint64) bool {
	if w := r.byName[name]; w != nil {
		return number <= w.number
	}
	r.forgetOldDepartures()
	return slices.ContainsFunc(r.departed, func(d departure) bool { return d.name == name && number <= d.number })
}

// recount follows a change in a pool's members. A silent worker keeps its group's firings waiting, and one that leaves does not.
func (r *roster) recount(p *pool) {
	staying := 0
	p.Workers = 0
	for _, w := range p.members {
		if !w.leaving {
			staying++
		}
		if !w.leaving && !w.silent {
			p.Workers++
		}
	}
	if p.awaited && p.expected == 0 {
		p.awaited = false
		r.lanes.SetAwaited(&p.Pool, false)
	}
	if len(p.members) == 0 && !p.awaited {
		r.pools = slices.DeleteFunc(r.pools, func(other *pool) bool { return other == p })
		delete(r.byPool, &p.Pool)
	}
	if offered := staying > 0 || p.awaited; offered != p.offered {
		p.offered = offered
		r.offerPools()
	}
}

func (r *roster) offerPools() {
	var offered []*dispatch.Pool
	for _, p := range r.pools {
		if p.offered {
			offered = append(offered, &p.Pool)
		}
	}
	r.lanes.SetPools(offered)
}

// endTakeover stops waiting for the last leader's workers.
func (r *roster) endTakeover() {
	for _, p := range slices.Clone(r.pools) {
		if p.awaited {
			p.expected, r.changed = 0, true
			r.recount(p)
		}
	}
}

func (r *roster) setFree(w *worker, free int) {
	p := w.pool
	if free == w.free {
		return
	}
	p.free += free - w.free
	w.free = free
	if free > 0 && !w.inTurn {
		p.turns, w.inTurn = append(p.turns, w), true
	}
	r.lanes.SetFree(&p.Pool, p.free)
}

// Pulled lists the pools, with how many workers a new leader should wait for.
func (m *Machine) Pulled() (pools []record.Pulled) {
	for _, p := range m.workers.pools {
		pools = append(pools, record.Pulled{Subject: p.Subject, Group: p.Group, Workers: len(p.members) + p.expected})
	}
	return pools
}

// PulledChanged reports whether [Machine.Pulled] has changed since the last call.
func (m *Machine) PulledChanged() bool {
	changed := m.workers.changed
	m.workers.changed = false
	return changed
}

// MissesWorkers reports whether any of the last leader's workers may have yet to say what it is running.
// A full count does not settle it at first: one that the last leader had given up may have come back in another's place.
func (m *Machine) MissesWorkers() bool {
	r := m.workers
	return m.Real.Before(r.takeoverEnds) || r.missing > 0 && m.Real.Before(r.takeoverEnds.Add(missedFor))
}
