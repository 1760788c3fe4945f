package core

import (
	"cmp"
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/delivery"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// claims deals with what receivers say of firings that are not under way: those of the last leader, and
// those that were given up. A success ends its firing. One that is still running is put under way, whatever
// would hold a new one back, so that it takes up its job, key and windows, and can be interrupted.
type claims struct {
	*step
	jobs       *index.Index
	pager      *pager
	attempts   *attempts
	interrupts *interrupts

	waiting []*delivery.Claim // These wait for their entries or their payloads.
}

// active holds all other firings back, since they might share a job or a key with those that wait.
func (c *claims) active() bool { return len(c.waiting) > 0 }

func (c *claims) add(claims ...*delivery.Claim) { c.waiting = append(c.waiting, claims...) }

func (c *claims) tend() {
	var unread []index.Handle
	c.waiting = slices.DeleteFunc(c.waiting, func(claim *delivery.Claim) bool {
		hasJob, hasFiring := c.pager.has([]byte(claim.JobID)), c.pager.has(record.FiringKey(claim.ID(c.Tenant)))
		if !hasJob || !hasFiring {
			return false
		}
		needsBodyOf := c.settle(claim)
		if needsBodyOf != 0 {
			unread = append(unread, needsBodyOf)
		}
		return needsBodyOf == 0
	})
	c.attempts.bodies.fetch(unread)
}

// settle gives zero, or else the entry whose payload it needs first.
func (c *claims) settle(claim *delivery.Claim) (needsBodyOf index.Handle) {
	h, current := c.find(claim)
	if claim.Succeeded() {
		if current {
			c.attempts.succeedLate(h, &claim.Ticket)
		}
		return 0
	}
	if current && c.jobs.At(h).Is(record.FlagDead) {
		// One group's worker has given the firing up, and another's may still be running it, which its job must wait for.
		h, current = c.jobOf(claim), false
	}
	underWay := c.attempts.flights.of(h)
	switch {
	case underWay != nil && current && c.attempts.machine.Join(claim, underWay):
	case underWay == nil && current && c.resumes(claim, h):
		if !c.jobs.At(h).Is(record.FlagCached) {
			return h
		}
		c.attempts.agenda.unplace(h)
		s := c.jobs.StateOf(h)
		f := c.attempts.start(h, &s, c.attempts.lanes.Open(claim.Target))
		// An update may have given the job another target or key since, where it has a place too.
		f.Sent, f.Target = claim.Sent, claim.Target
		c.attempts.agenda.holdKey(h)
		c.adopt(claim, f)
	case claim.Running() && underWay != nil:
		c.adopt(claim, c.outdated(claim, 0))
	case claim.Running():
		c.adopt(claim, c.outdated(claim, h))
	}
	return 0
}

// find gives the entry that a firing is of, if that is still there, and says whether it is still at that firing.
func (c *claims) find(claim *delivery.Claim) (h index.Handle, current bool) {
	h = c.jobs.FindFiring(claim.ID(c.Tenant))
	if h != 0 && !c.jobs.At(h).Is(record.FlagKept) {
		if c.attempts.sweeper.overtake(h) {
			return c.find(claim)
		}
		// A replay has the id of the firing that it repeats, and that one's result is not its own.
		if e := c.jobs.At(h); !e.Is(record.FlagReplay) || e.Serial == claim.Serial {
			return h, true
		}
	}
	if h = c.jobOf(claim); h == 0 {
		return 0, false
	}
	s := c.jobs.StateOf(h)
	return h, c.jobs.IdentityOf(h, &s) == claim.Identity
}

// jobOf gives the job that has a claim's id, or zero if there is none or the firing stands alone.
func (c *claims) jobOf(claim *delivery.Claim) index.Handle {
	h := c.jobs.Find([]byte(claim.JobID))
	if h == 0 || claim.OwnID != "" {
		return 0
	}
	if c.attempts.sweeper.overtake(h) {
		return c.jobOf(claim)
	}
	return h
}

// resumes reports whether a claim is to count as the next attempt at its firing. A result does only if it has not been counted.
func (c *claims) resumes(claim *delivery.Claim, h index.Handle) bool {
	s := c.jobs.StateOf(h)
	if s.Due > c.now {
		return false // This leader's clock is behind.
	}
	return claim.Running() || claim.Inherited && claim.Attempt == s.Failures+1
}

// outdated stands for a firing whose job has been removed or has moved on, so that its end records nothing.
func (c *claims) outdated(claim *delivery.Claim, h index.Handle) *Firing {
	f := &Firing{
		Identity: claim.Identity, Tenant: c.Tenant, JobID: claim.JobID, Target: claim.Target, Attempt: claim.Attempt, Next: claim.Next, Sent: claim.Sent,
		Overtaken: true, Handle: h, Profile: &index.Profile{Target: claim.Target, Shown: claim.Target, Labels: claim.Labels},
	}
	if h != 0 {
		c.attempts.agenda.unplace(h)
		c.attempts.agenda.placeLater(h)
	}
	c.attempts.flights.add(f)
	return f
}

func (c *claims) adopt(claim *delivery.Claim, f *Firing) {
	lanes := c.attempts.lanes
	ln := lanes.Open(f.Target)
	lanes.Occupy(ln, claim.Labels.Key, &f.Ticket)
	f.HasRunner, f.Probe, f.Confirm = true, false, cmp.Or(f.Confirm, runnerAck(ln), payload.DefaultAck)
	c.attempts.machine.Adopt(claim, f)
	if f.Overtaken && c.interrupts.cover(f) {
		c.interrupts.send(f)
	}
}
