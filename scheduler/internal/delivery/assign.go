package delivery

import (
	"fmt"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
)

const (
	// unassignedFor is how long a firing waits for a worker that can take it, before it goes back to its lane.
	unassignedFor = time.Second
	// ticketOverhead is the JSON around a ticket in a request.
	ticketOverhead = len(`{"ticket":""},`)
)

// pulledState is the part of a [Firing] that is about workers.
type pulledState struct {
	pulled      bool
	inherited   bool // A worker had it before this leader put it under way.
	interrupted bool
	groups      int // So many get it, or got it from the last leader.
	open        int // So many of their workers have yet to end it.
	unclaimed   int // So many of the last leader's groups have not spoken of it.
	worst       Outcome
}

// assignment is a firing in the hands of one group.
type assignment struct {
	firing *Firing // This is nil while the assignment is only a claim.
	claim  *Claim
	ticket string
	apart  bool // The firing may be what has killed workers, so it shares none with another such.

	sentIn   uint64 // The answer to the request with this number carries it.
	listedIn uint64 // This is the latest request that named it.
	ended    bool   // It stays on the books for as long as the worker repeats its result.
	told     bool   // An answer has carried its interrupt.

	group      string
	waitsUntil time.Time // With no worker by then, it goes back to its lane.
}

func (a *assignment) isInterrupted() bool { return !a.ended && a.firing != nil && a.firing.interrupted }

// assign gives a firing to one worker of each group.
func (r *roster) assign(f *Firing, groups [][]*dispatch.Pool) {
	f.pulled, f.groups, f.open = true, len(groups), len(groups)
	size, apart := f.framedSize(), r.losses[f.Identity] >= lossesUntilApart
	for _, pools := range groups {
		a := r.newAssignment(f, pools[0].Group, apart)
		switch size := size + len(a.ticket); {
		case signalBytes+size > r.MaxMessage:
			r.finish(a, Outcome{Verdict: Failed, Error: fmt.Sprintf("the job is over the server's max_payload of %d bytes: raise that, or give the job a smaller payload", r.MaxMessage)})
		case !r.giveToGroup(a, size, pools):
			r.awaitWorker(a, unassignedFor)
		}
	}
}

func (r *roster) newAssignment(f *Firing, group string, apart bool) *assignment {
	ticket := f.ticket(r.term, r.newToken())
	return &assignment{firing: f, ticket: ticket.encode(), apart: apart, group: group}
}

func (r *roster) awaitWorker(a *assignment, wait time.Duration) {
	a.waitsUntil = r.Real.Add(wait)
	r.unassigned = append(r.unassigned, a)
	r.checkBy(a.waitsUntil)
}

// takeBack is for a firing that its worker has not begun. Where several groups have it, only this one gets it again.
func (r *roster) takeBack(a *assignment, verdict Verdict) {
	f := a.firing
	if f == nil || f.groups == 1 || f.inherited || f.recalled {
		r.finish(a, Outcome{Verdict: verdict})
		return
	}
	a.ended = true
	r.awaitWorker(r.newAssignment(f, a.group, a.apart), f.Confirm)
	r.checkBy(r.Real)
}

// giveToGroup tries the narrowest pool first, which leaves wildcard workers for the subjects that only they take.
func (r *roster) giveToGroup(a *assignment, size int, pools []*dispatch.Pool) bool {
	if len(pools) > 1 {
		pools = slices.SortedStableFunc(slices.Values(pools), func(a, b *dispatch.Pool) int { return breadth(a.Subject) - breadth(b.Subject) })
	}
	for _, each := range pools {
		p := r.byPool[each]
		for range len(p.turns) {
			w := p.turns[0]
			given := r.give(a, size, w)
			p.turns = p.turns[1:]
			if w.inTurn = w.free > 0; w.inTurn {
				p.turns = append(p.turns, w)
			}
			if given {
				return true
			}
		}
	}
	return false
}

// breadth is higher for a pattern with more wildcards, and highest for one that ends in ">".
func breadth(pattern string) (score int) {
	for _, c := range pattern {
		switch c {
		case '*':
			score++
		case '>':
			score += len(pattern)
		}
	}
	return score
}

// give puts a firing into a worker's answer, if that can take it.
func (r *roster) give(a *assignment, size int, w *worker) bool {
	if w.free == 0 || a.apart && w.hasOneApart() {
		return false
	}
	if signalBytes+w.answerBytes+size > r.MaxMessage {
		r.setFree(w, 0) // No later firing may pass this one.
		return false
	}
	if f := a.firing; !f.begun {
		f.begin()
		r.subjects.publishCopy(f)
	}
	a.sentIn = w.number
	w.add(a)
	w.answer.Firings = append(w.answer.Firings, Assigned{a.firing, a.ticket})
	w.answerBytes += size
	if r.hasTooManyTickets(w) {
		r.setFree(w, 0)
	} else {
		r.setFree(w, w.free-1)
	}
	r.answerSoon(w)
	return true
}

func (w *worker) add(a *assignment) {
	w.assignments, w.byTicket[a.ticket] = append(w.assignments, a), a
	w.ticketBytes += ticketOverhead + len(a.ticket)
}

func (w *worker) hasOneApart() bool {
	return slices.ContainsFunc(w.assignments, func(a *assignment) bool { return a.apart && !a.ended })
}

func (r *roster) dropAssignments(w *worker, drop func(*assignment) bool) {
	w.assignments = slices.DeleteFunc(w.assignments, func(a *assignment) bool {
		if !drop(a) {
			return false
		}
		delete(w.byTicket, a.ticket)
		w.ticketBytes -= ticketOverhead + len(a.ticket)
		return true
	})
}

// offerUnassigned comes before the lanes have their turn, since these firings were admitted earlier.
func (r *roster) offerUnassigned(w *worker) {
	r.unassigned = slices.DeleteFunc(r.unassigned, func(a *assignment) bool {
		f := a.firing
		return w.free > 0 && a.isFor(w.pool) && !f.recalled && r.give(a, f.framedSize()+len(a.ticket), w)
	})
}

// checkUnassigned sends back to their lanes the firings that have been recalled, have waited too long or have lost their group.
func (r *roster) checkUnassigned() {
	for _, w := range r.workers {
		if len(r.unassigned) > 0 && w.free > 0 {
			r.offerUnassigned(w)
		}
	}
	r.unassigned = slices.DeleteFunc(r.unassigned, func(a *assignment) bool {
		hasGroup := slices.ContainsFunc(r.pools, func(p *pool) bool { return p.offered && a.isFor(p) })
		if hasGroup && !a.firing.recalled && r.Real.Before(a.waitsUntil) {
			r.checkBy(r.Real.Add(min(a.waitsUntil.Sub(r.Real), unassignedFor)))
			return false
		}
		r.finish(a, Outcome{Verdict: Withdrawn})
		return true
	})
}

func (a *assignment) isFor(p *pool) bool {
	return a.group == p.Group && payload.Covers(p.Subject, a.firing.Target)
}

// precedence says whose verdict stands when several groups have had a firing. One that has it sent again comes before one that ends it.
var precedence = [...]int{Delivered: 0, Dead: 1, Withdrawn: 2, Unsent: 3, Snoozed: 4, Throttled: 5, Failed: 6}

// finish ends one group's part in a firing, and with the last part the attempt.
func (r *roster) finish(a *assignment, o Outcome) {
	a.ended = true
	f := a.firing
	if f == nil {
		a.claim.result = &o
		return
	}
	if a.claim != nil && f.Overtaken && o.Verdict == Delivered {
		// The firing may have been given up as dead meanwhile.
		r.claims = append(r.claims, LateSuccess(a.claim.Ticket))
	}
	if o.Verdict == Throttled && f.groups > 1 {
		// The other groups may take long, or end with a verdict that stands above this one.
		r.lanes.Throttle(f.Ticket.Lane, r.Steady.Add(o.RetryAfter))
	}
	if precedence[o.Verdict] >= precedence[f.worst.Verdict] {
		f.worst = o
	}
	f.open--
	if f.open > 0 {
		return
	}
	o = f.worst
	o.Firing = f
	if f.unclaimed > 0 && !o.Verdict.IsFailure() {
		// Another group may have failed, and told only the last leader.
		o = Outcome{Firing: f, Verdict: Withdrawn}
	}
	if o.Verdict == Delivered && len(r.losses) > 0 {
		delete(r.losses, f.Identity)
	}
	r.outcomes = append(r.outcomes, o)
}
