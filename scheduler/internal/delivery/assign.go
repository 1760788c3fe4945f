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
	// apartFor is how long a suspect firing counts as one on its worker. Long jobs must not go one by one.
	apartFor = 10 * time.Second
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
	size   int // It takes at most this in an answer.
	losses int // The firing has lost so many workers, so it may be what killed them.

	sentIn   uint64 // The answer to the request with this number carries it.
	listedIn uint64 // This is the latest request that named it.
	ended    bool   // It stays on the books for as long as the worker repeats its result.
	told     bool   // An answer has carried its interrupt.

	group       string
	offeredFrom time.Time
	givenAt     time.Time
	waitsUntil  time.Time // With no worker by then, it goes back to its lane.
}

func (a *assignment) isInterrupted() bool { return !a.ended && a.firing != nil && a.firing.interrupted }

// isApart reports whether the firing is to share its worker with no other that has lost one.
func (a *assignment) isApart() bool { return a.losses >= lossesUntilApart }

// assign gives a firing to one worker of each group.
func (r *roster) assign(f *Firing, groups [][]*dispatch.Pool) {
	f.pulled, f.groups, f.open = true, len(groups), len(groups)
	for _, pools := range groups {
		a := r.newAssignment(f, pools[0].Group)
		if !r.giveToGroup(a, pools) {
			r.awaitWorker(a, unassignedFor)
		}
	}
}

func (r *roster) newAssignment(f *Firing, group string) *assignment {
	ticket := f.ticket(r.term, r.newToken())
	a := &assignment{firing: f, ticket: ticket.encode(), losses: r.losses[f.Identity], group: group}
	a.size = f.framedSize() + len(a.ticket)
	return a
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
	again := r.newAssignment(f, a.group)
	if verdict == Unsent {
		again.offeredFrom = r.Real.Add(checkInterval) // Or a worker that returns everything would spin.
	}
	r.awaitWorker(again, f.Confirm)
	r.checkBy(r.Real.Add(checkInterval))
}

// giveToGroup tries the narrowest pool first, which leaves wildcard workers for the subjects that only they take.
func (r *roster) giveToGroup(a *assignment, pools []*dispatch.Pool) bool {
	if len(pools) > 1 {
		pools = slices.SortedStableFunc(slices.Values(pools), func(a, b *dispatch.Pool) int { return breadth(a.Subject) - breadth(b.Subject) })
	}
	for _, each := range pools {
		p := r.byPool[each]
		for range len(p.turns) {
			w := p.turns[0]
			given := r.give(a, w)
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

// give puts a firing into a worker's answer, or fails it if no answer could hold it. It reports false if it has done neither.
func (r *roster) give(a *assignment, w *worker) bool {
	switch {
	case w.free == 0 || r.clashes(a, w):
		return false
	case signalBytes+a.size > w.maxMessage:
		r.finish(a, Outcome{Verdict: Failed, Error: fmt.Sprintf(
			"the job is over the max_payload of %d bytes on its way to worker %s: raise that, or give the job a smaller payload", w.maxMessage, payload.Quote(w.name.name))})
		return true
	case signalBytes+w.answerBytes+a.size > w.maxMessage:
		r.setFree(w, 0) // No later firing may pass this one.
		return false
	}
	if f := a.firing; !f.begun {
		f.begin()
		r.subjects.publishCopy(f)
	}
	a.sentIn, a.givenAt = w.number, r.Real
	w.add(a)
	if a.losses > 0 {
		w.suspects = append(w.suspects, a)
	}
	w.answer.Firings = append(w.answer.Firings, Assigned{a.firing, a.ticket})
	w.answerBytes += a.size
	if w.hasTooManyTickets() {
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

// clashes reports whether a firing and one that a worker has are both suspects, and either is to be tried apart.
func (r *roster) clashes(a *assignment, w *worker) bool {
	if a.losses == 0 {
		return false
	}
	isCleared := func(other *assignment) bool { return other.ended || r.Real.Sub(other.givenAt) >= apartFor }
	for len(w.suspects) > 0 && isCleared(w.suspects[0]) {
		w.suspects[0], w.suspects = nil, w.suspects[1:]
	}
	// One that is apart is the only suspect, and so the first.
	return len(w.suspects) > 0 && (a.isApart() || w.suspects[0].isApart())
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
	if len(r.unassigned) == 0 {
		return
	}
	r.unassigned = slices.DeleteFunc(r.unassigned, func(a *assignment) bool {
		return w.free > 0 && a.isFor(w.pool) && r.mayOffer(a) && r.give(a, w)
	})
}

// mayOffer looks for what has changed since the firing's lane admitted it.
func (r *roster) mayOffer(a *assignment) bool {
	return !a.firing.recalled && !r.Real.Before(a.offeredFrom) && !a.firing.Ticket.Lane.IsStopped(r.Steady)
}

// checkUnassigned sends back to their lanes the firings that have been recalled, have waited too long or have lost their group.
func (r *roster) checkUnassigned() {
	for _, w := range r.workers {
		if w.free > 0 {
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
