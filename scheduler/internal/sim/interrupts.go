package sim

import (
	"slices"

	"github.com/natsched/natsched/payload"
)

// mostInterrupts keeps the settings, which list them, within the simulation's tiny slack for compaction.
const mostInterrupts = 14

// mayInterrupt chooses whether a removal does. Most of those that do are of a job that is running.
func (c *clients) mayInterrupt(sel payload.Selection) bool {
	isRunning := slices.ContainsFunc(c.fleet.running(), func(h *handout) bool { return h.jobKey == sel.ID })
	if c.interrupts == mostInterrupts || !isRunning && !c.oneIn(30) || c.oneIn(4) {
		return false
	}
	c.interrupts++
	return true
}

// removeRunning picks a job that a worker has in hand, and may add its id again at once.
func (c *clients) removeRunning(t *term) {
	running := c.fleet.running()
	if len(running) == 0 || c.oneIn(2) {
		return
	}
	id := pick(c.world, running...).firing.JobID
	c.remove(t, payload.ByID(id))
	if c.oneIn(2) {
		o := c.newOrder(id)
		c.allow(o.declared)
		c.add(t, o)
	}
}

// expectInterrupts follows the acknowledgement of a removal by id, which found some handlers running when it was sent.
// The leader may then die, and its successor must go on with them.
func (c *clients) expectInterrupts(t *term, jobID string, running []*handout) {
	for _, h := range t.observer.toInterrupt(jobID) {
		h.mustStop = h.mustStop || slices.Contains(running, h)
		c.after(c.transit(), func() {
			if h.mustStop && !t.over && c.faults.strikes(crash, 1) {
				c.faults.crashAndRestart(t.host)
			}
		})
	}
}

// toInterrupt gives the handlers that a removal by id must stop, if it succeeds.
func (o *observer) toInterrupt(jobID string) (found []*handout) {
	for _, h := range o.fleet.running() {
		p := o.byTicket[h.ticket]
		isKnown := p != nil && p.open || h.worker.counted
		if h.jobKey == jobID && isKnown && !h.lapsed && !h.fenced {
			found = append(found, h)
		}
	}
	return found
}

// oweInterrupts is for a leader at rest, which has looked into all that its workers have said.
func (o *observer) oweInterrupts() {
	for _, c := range o.contacts {
		for _, p := range c.parts {
			p.owesInterrupt = p.owesInterrupt || p.open && p.handout.mustStop
		}
	}
}

// checkInterrupts requires that each answer carries those that the leader owes, since any may be lost.
func (o *observer) checkInterrupts(c *contact, tickets []string) {
	for _, p := range c.parts {
		told := slices.Contains(tickets, p.handout.ticket)
		if told {
			o.report.Interrupts++
		}
		if p.open && p.owesInterrupt && !told && o.term.current() {
			failf("interrupt: the answer to %s has none for %v", c.worker.name, p.sending)
		}
		p.owesInterrupt = p.open && (told || p.owesInterrupt)
	}
}
