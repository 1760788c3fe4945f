package core

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

const (
	// By this long into a term, every worker that outlived the last has been heard.
	workersReturnWithin = time.Minute
	mostEarlyInterrupts = 1 << 14
)

// Inherited is a firing that a worker got from an earlier leader.
type Inherited struct {
	payload.Described
	Ended bool // The worker has a result for it.
}

// heir puts inherited firings under way, whatever would hold a new one back. They then take up
// their jobs, keys and windows, can be interrupted, and have their results recorded.
type heir struct {
	*step
	jobs     *index.Index
	pager    *pager
	delivery *delivery

	began      time.Time
	waiting    []Inherited // These wait for their entries or their payloads.
	interrupts []interruption
}

// interruption is what a removal with interrupt has selected.
type interruption struct {
	jobID string
	span  record.Span
}

func (i *interruption) covers(f *Firing) bool {
	return cmp.Or(i.jobID, f.JobID) == f.JobID && i.span.Covers(f.Next, f.Target, f.profile.Tags)
}

// remember keeps an interruption for the workers that have yet to say what they have.
func (r *heir) remember(i interruption) {
	if r.isEarly() && len(r.interrupts) < mostEarlyInterrupts {
		r.interrupts = append(r.interrupts, i)
	}
}

func (r *heir) isEarly() bool { return r.Steady.Sub(r.began) < workersReturnWithin }

// active holds all other firings back, since they might share a job or a key with those that wait.
func (r *heir) active() bool { return len(r.waiting) > 0 }

func (r *heir) tend() {
	if r.began = cmp.Or(r.began, r.Steady); !r.isEarly() {
		r.interrupts = nil
	}
	var unread []index.Handle
	r.waiting = slices.DeleteFunc(append(r.waiting, r.Receivers.Inheritance()...), func(in Inherited) bool {
		if job, firing := r.pager.has([]byte(in.Job)), r.pager.has(record.FiringKey(in.Firing)); !job || !firing {
			return false
		}
		h, current := r.find(&in)
		if current && r.delivery.flights.of(h) == nil && !r.jobs.At(h).Is(record.FlagCached) {
			unread = append(unread, h)
			return false
		}
		r.adopt(&in, h, current)
		return true
	})
	r.delivery.bodies.fetch(unread)
}

// find gives the entry that a firing is of, if that is still there, and says whether it is still at that firing.
func (r *heir) find(in *Inherited) (h index.Handle, current bool) {
	if h = r.jobs.FindFiring(in.Firing); h == 0 || r.jobs.At(h).Is(record.FlagDead|record.FlagKept) {
		h = r.jobs.Find([]byte(in.Job))
	}
	if r.delivery.sweeper.overtake(h) {
		return r.find(in)
	}
	if h == 0 {
		return 0, false
	}
	s := r.jobs.StateOf(h)
	firing := r.jobs.IdentityOf(h, &s)
	return h, firing.ID(r.Tenant) == in.Firing && s.Due <= r.now
}

func (r *heir) adopt(in *Inherited, h index.Handle, current bool) {
	d := r.delivery
	if d.flights.of(h) != nil {
		if current {
			return // It is being sent again, and the worker answers for that.
		}
		h = 0
	}
	if !current && in.Ended {
		return
	}
	if h != 0 {
		d.agenda.unplace(h)
	}
	var f *Firing
	if current {
		s, p := r.jobs.StateOf(h), r.jobs.ProfileOf(r.jobs.At(h))
		f = d.start(h, &s, d.bodies.get(h), d.lanes.Open(p.Target))
	} else {
		f = r.outdated(in, h)
	}
	f.Inherited, f.HasRunner, f.Attended, f.Probe = true, true, true, false
	f.phase.Store(phaseBegun)
	ln := d.lanes.Open(f.Target)
	d.lanes.Occupy(ln, f.profile.Key, &f.ticket)
	if runner := ln.Runner(); runner != nil {
		f.Confirm = cmp.Or(f.Confirm, time.Duration(runner.Ack))
	}
	f.Confirm = cmp.Or(f.Confirm, payload.DefaultAck)
}

// outdated stands for a firing whose job has been removed or has moved on, so that its end records nothing.
func (r *heir) outdated(in *Inherited, h index.Handle) *Firing {
	labels := record.Labels{Key: in.Key, Tags: strings.Join(in.Tags, ",")}
	f := &Firing{
		Identity: record.Identity{OwnID: in.Firing, Due: in.Due.UnixMilli()}, JobID: in.Job, Target: in.Subject, Attempt: in.Attempt, Next: in.Due.UnixMilli(), Sent: r.now,
		overtaken: true, handle: h, profile: &index.Profile{Target: in.Subject, Shown: in.Subject, Labels: labels},
	}
	r.delivery.flights.add(f)
	r.out.Send = append(r.out.Send, f)
	if slices.ContainsFunc(r.interrupts, func(i interruption) bool { return i.covers(f) }) {
		r.out.Interrupt = append(r.out.Interrupt, f)
	}
	return f
}
