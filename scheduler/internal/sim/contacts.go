package sim

import (
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/delivery"
)

// closedLimit is how long a worker's connection may be closed before its firings go to others.
const closedLimit = 3 * sec

// contact is what a leader has been told of a worker.
type contact struct {
	worker  *worker
	metAt   time.Duration
	request *payload.Pull // This is its latest.
	waiting bool          // That has not been answered.
	since   time.Duration // It came then, or else was answered then.
	parts   []*part       // These have not ended.

	closedFrom     time.Duration // The first 503 since that request came then,
	closedAt       time.Duration // and the latest then.
	steadilyFrom   time.Duration // They have come with no gap since then.
	mayBeForgotten bool
}

// isLive reports whether the leader has no reason to leave the worker out.
func (c *contact) isLive() bool { return !c.request.Leaving && !c.mayBeForgotten }

func (o *observer) contactOf(w *worker) *contact {
	if at := slices.IndexFunc(o.contacts, func(c *contact) bool { return c.worker == w }); at >= 0 {
		return o.contacts[at]
	}
	o.contacts = append(o.contacts, &contact{worker: w, metAt: o.now, request: new(payload.Pull)})
	return o.contacts[len(o.contacts)-1]
}

func (o *observer) heardPull(w *worker, request *payload.Pull, listed listing) {
	if !o.leased {
		return
	}
	o.logf("instance %d hears request %d of %s: received %d, free %d, running %d, results %d",
		o.term.host.number, request.Number, w.name, request.Received, request.Free, len(listed.running), len(listed.results))
	c := o.contactOf(w)
	if request.Number <= c.request.Number {
		return
	}
	if c.mayBeForgotten {
		c.metAt = o.now
	}
	c.request, c.waiting, c.since, c.closedFrom, c.mayBeForgotten = request, true, o.now, 0, request.Leaving
	for _, h := range listed.results {
		if p := o.listed(c, h); !p.ended {
			o.heardResult(p)
		}
	}
	for _, h := range listed.running {
		if p := o.listed(c, h); !p.open {
			o.claim(p)
		}
	}
	for _, p := range c.parts {
		if isLost := p.sentIn <= request.Received && !slices.Contains(listed.running, p.handout); isLost {
			o.end(p, bounced)
		}
	}
	c.parts = slices.DeleteFunc(c.parts, func(p *part) bool { return p.ended })
}

// listed gives the part that a request names, which may be from an earlier leader.
func (o *observer) listed(c *contact, h *handout) *part {
	p := o.byTicket[h.ticket]
	if p == nil {
		s := o.byFiring[h.firing]
		if s == nil {
			s = o.inherit(h.attempt)
		}
		p = o.addPart(s)
		p.handout, o.byTicket[h.ticket], c.parts = h, p, append(c.parts, p)
		o.claim(p)
	}
	return p
}

// claim is for a firing that a worker still has. A leader that had given it up, or never knew of it, must take it in.
func (o *observer) claim(p *part) {
	p.open, p.ended, p.claimed, p.ack = true, false, true, o.settings.ack
	o.resume(p.sending)
}

func (o *observer) heardResult(p *part) {
	h := p.handout
	h.succeeded = h.result == payload.Result{}
	inTime := !slices.ContainsFunc(p.parts, func(other *part) bool {
		return other.claimed || other.handout.lapsed || other != p && other.fate != done
	})
	switch {
	case !h.isDoneByAll():
	case inTime && !h.staggered:
		o.model.confirm(h.attempt, o.term)
	default:
		o.model.confirmLate(h.attempt)
		if len(h.handouts) == 1 && !h.staggered {
			o.lateSuccesses = append(o.lateSuccesses, h.attempt)
		}
	}
	o.endWith(p, h.result)
}

// heardClosed is told of a 503 for an answer, which nobody has then got.
func (o *observer) heardClosed(to inbox, given []*handout) {
	c := o.contactOf(to.worker)
	if to.number != c.request.Number {
		return
	}
	for _, h := range given {
		o.end(o.byTicket[h.ticket], bounced)
	}
	if o.now-c.closedAt > sec/2 {
		c.steadilyFrom = o.now
	}
	c.closedAt = o.now
	if c.closedFrom == 0 {
		c.closedFrom = o.now
	}
	if o.now-c.closedFrom >= closedLimit {
		c.mayBeForgotten = true
		for _, p := range c.parts {
			o.lapse(c, p)
		}
	}
}

// lapseSilent comes before each step, once its reports have been noted.
func (o *observer) lapseSilent() {
	for _, c := range o.contacts {
		silentFor := o.now - c.since
		for _, p := range c.parts {
			if !c.waiting && silentFor >= p.ack {
				o.lapse(c, p)
			}
		}
		c.mayBeForgotten = c.mayBeForgotten || silentFor >= payload.DefaultAck
	}
}

// lapse is for a firing that the leader may take from its worker. That costs no attempt if the worker is leaving.
func (o *observer) lapse(c *contact, p *part) {
	if !p.open {
		return
	}
	o.logf("%s may be taken from %s", p.id, c.worker.name)
	p.handout.lapsed, p.handout.mustStop, p.owesInterrupt, p.refunded = true, false, false, true
	o.losses[p.id] = append(o.losses[p.id], p.handout)
	if !c.request.Leaving {
		o.model.blame(p.attempt)
	}
	o.release(p, unsure)
}

// answered notes a message to a worker. Its place among those of the step tells it from the others.
func (o *observer) answered(answer *delivery.Answer, place channel) {
	to := o.fleet.byInbox[answer.ReplyTo]
	c := o.contactOf(to.worker)
	o.checkGivenUp(c)
	if answer.Refusal != nil {
		failf("request %d of %s is refused: %v", to.number, to.worker.name, answer.Refusal)
	}
	for _, assigned := range answer.Firings {
		p := o.addPart(o.sendingOf(assigned.Firing, place))
		p.handout, p.ack, p.sentIn = &handout{attempt: p.attempt, worker: to.worker, ticket: assigned.Ticket}, assigned.Firing.Confirm, to.number
		o.logf("answer %d to %s has %s", to.number, to.worker.name, p.id)
		o.checkHandout(p.handout)
		p.handouts, o.byTicket[assigned.Ticket], c.parts = append(p.handouts, p.handout), p, append(c.parts, p)
	}
	if c.waiting && to.number == c.request.Number {
		c.waiting, c.since = false, o.now
		o.checkInterrupts(c, answer.Interrupt)
	}
}

// liveGroups gives the groups that the leader must give a firing of a target to.
func (o *observer) liveGroups(target string) (groups []string) {
	for _, c := range o.contacts {
		// The leader may have admitted the firing a step earlier.
		if c.isLive() && c.metAt < o.now-ms && matches(c.worker.subject, target) {
			groups = append(groups, c.worker.group)
		}
	}
	return groups
}
