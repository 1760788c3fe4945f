package core

import (
	"cmp"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/delivery"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

type (
	// Firing is one attempt to deliver a job.
	Firing = delivery.Firing
	// Outcome is how an attempt ended.
	Outcome = delivery.Outcome
)

// attempts hands the machine the firings that the lanes allow, and records how they end.
type attempts struct {
	*step
	machine  *delivery.Machine
	jobs     *index.Index
	log      *committer
	lanes    *dispatch.Dispatcher
	recorder *recorder
	flights  *flights
	bodies   *bodyCache
	sweeper  *sweeper
	agenda   *agenda
	kept     *keptFirings
	runners  *runners
	receipts *receipts

	burst        burstGauge
	lateness     recentLateness
	activity     outcomeCounts
	awaitingDisk []*dispatch.Queue
	deferred     []Outcome
	started      int // So many firings have been started in this step.
	last         destination
}

// destination is what is known of a lane's target in this step.
type destination struct {
	lane    *dispatch.Lane
	route   *delivery.Route
	learned *index.LearnedTarget
}

// dispatch starts firings while allowed says so, and says when a rest or a rate will allow more.
func (d *attempts) dispatch(allowed func() bool) time.Duration {
	wait := d.lanes.Advance(d.Steady)
	d.started, d.last = 0, destination{}
	for visits := 0; visits < 2*d.Limits.Slice && d.lanes.Runnable() > 0 && d.started < d.Limits.Slice && allowed(); visits++ {
		if d.drain(d.lanes.Next()); d.lanes.Runnable() == 0 {
			wait = d.lanes.Advance(d.Steady)
		}
	}
	d.busy = d.busy || (d.lanes.Runnable() > 0 || len(d.agenda.changed) > 0) && allowed()
	return wait
}

// drain starts firings from a queue, and leaves it where it must wait next.
func (d *attempts) drain(q *dispatch.Queue) {
	for range d.Limits.QueueTurn {
		head, ok := q.Head()
		if !ok {
			break
		}
		h := index.Handle(head.Handle)
		if d.sweeper.overtake(h) {
			continue
		}
		ln := head.Lane
		route, learned := d.destinationOf(ln)
		rules, s := d.jobs.RulesOf(h), d.jobs.StateOf(h)
		need := dispatch.Need{Bytes: int(d.jobs.At(h).Record.Size), Retry: s.Failures > 0, Confirms: rules.Spec.Ack > 0 || learned != nil && learned.Stream == ""}
		switch dies := d.recorder.dies(h, &s); {
		case rules.TooLateAt(&s) <= d.now || d.agenda.mustWait(h, &s):
			d.agenda.placeAgain(h)
		case (!dies || ln.AwaitsWorkers()) && !d.lanes.Admit(q, need, d.Steady):
			if ln.Held() {
				d.bodies.release(q)
			}
			return
		case !d.jobs.At(h).Is(record.FlagCached):
			d.bodies.stall(q)
			return
		case dies && !d.recorder.canBury(d.jobs.IdentityOf(h, &s)):
			d.awaitingDisk = append(d.awaitingDisk, q)
			return
		case dies:
			d.recorder.bury(h, &s, d.bodies.get(h), s.FirstTry)
		default:
			f := d.start(h, &s, ln)
			d.lanes.Start(q, need, &f.Ticket, d.Steady)
			expectReply(f, route, learned)
			d.machine.Send(f, route)
			d.started++
			if !d.lanes.KeyAdmits(q, d.Steady) {
				return
			}
		}
	}
	d.lanes.Release(q)
}

// destinationOf remembers the last lane, since many keys' queues may share it.
func (d *attempts) destinationOf(ln *dispatch.Lane) (*delivery.Route, *index.LearnedTarget) {
	if d.last.lane != ln {
		route, learned := new(d.Routes.RouteOf(ln.Target)), d.jobs.Learned.Find(ln.Target)
		d.lanes.SetStream(ln, dispatch.Stream{Name: route.Stream, Indirect: learned != nil && learned.Stream != ""})
		d.last = destination{ln, route, learned}
	}
	return d.last.route, d.last.learned
}

// expectReply says who must confirm a firing, and how soon.
func expectReply(f *Firing, route *delivery.Route, learned *index.LearnedTarget) {
	ln := f.Ticket.Lane
	f.HasRunner = ln.Runner() != nil
	switch {
	case learned != nil && learned.Stream != "":
		f.Learned, f.Stream, f.Confirm = f.Confirm == 0, learned.Stream, cmp.Or(f.Confirm, payload.DefaultAck)
	case ln.Attended, f.HasRunner && route.Stream == "":
		f.Confirm = cmp.Or(f.Confirm, runnerAck(ln), payload.DefaultAck)
	case learned != nil:
		f.Learned, f.Confirm = f.Confirm == 0, cmp.Or(f.Confirm, payload.DefaultAck)
	}
}

// runnerAck is zero for a lane that has no runner.
func runnerAck(ln *dispatch.Lane) time.Duration {
	if runner := ln.Runner(); runner != nil {
		return time.Duration(runner.Ack)
	}
	return 0
}

// defers keeps a failure until the index knows the key that its firing would take if it died.
func (d *attempts) defers(o *Outcome) bool {
	waits := len(d.deferred) > 0 // A late reply keeps its place behind earlier outcomes.
	if !o.IsLateReply() {
		waits = o.Verdict.IsFailure() && !d.recorder.canBury(o.Firing.Identity)
	}
	if waits {
		d.deferred = append(d.deferred, *o)
	}
	return waits
}

// lookedUp gives another turn to the queues that waited for the disk, and returns the outcomes that did.
func (d *attempts) lookedUp() (deferred []Outcome) {
	for _, q := range d.awaitingDisk {
		d.lanes.Release(q)
	}
	deferred, d.awaitingDisk, d.deferred = d.deferred, nil, nil
	return deferred
}

// firingOf describes the next attempt at the firing that an entry is at.
func (d *attempts) firingOf(h index.Handle, s *record.State) *Firing {
	e := d.jobs.At(h)
	p := d.jobs.ProfileOf(e)
	f := &Firing{
		Identity: d.jobs.IdentityOf(h, s), Tenant: d.Tenant, JobID: d.jobs.JobID(h), Target: p.Target, Method: p.Rules.Spec.Method, Attempt: s.Failures + 1, Next: s.Next(), Sent: d.now,
		Confirm: p.Rules.Spec.Ack, ToStream: s.Is(record.FlagToStream), Replay: s.Is(record.FlagReplay),
		Location: e.Record, Profile: p, Handle: h,
	}
	if s.Resume == 0 {
		f.Missed = s.Missed + p.Rules.PassedOver(s, cmp.Or(s.FirstTry, d.now))
	}
	return f
}

// start puts a firing on the books. Its body must be in the cache.
func (d *attempts) start(h index.Handle, s *record.State, ln *dispatch.Lane) *Firing {
	if s.Is(record.FlagWasHeld) && ln.HeldTill == 0 {
		ln.HeldTill = d.now // An earlier leader found the target absent, so the jobs behind this one were held too.
	}
	f := d.firingOf(h, s)
	f.Body, f.Probe = d.bodies.get(h), ln.Held()
	f.LatestBody = f.Body
	dueWhileHeld := ln.HeldTill != 0 && s.Due <= ln.HeldTill
	f.WasHeld = ln.Held() || dueWhileHeld || s.Is(record.FlagWasHeld)
	d.agenda.started(h)
	d.bodies.drop(h)
	d.flights.add(f)
	return f
}

// finish records how an attempt ended. Recording comes after delivering: a crash
// in between repeats the firing under its id, where the other order would lose it.
func (d *attempts) finish(o *Outcome) {
	f, ln := o.Firing, o.Firing.Ticket.Lane
	if !f.Overtaken {
		d.activity.note(o, d.now)
	}
	if !f.HasRunner {
		d.runners.learn(f.Target, o)
	} else if f.Stream != "" && o.Verdict == delivery.NoSubscriber {
		d.runners.unlearn(f.Target) // The stream has gone, so the runner's workers are next.
	}
	if ln.Held() && o.Verdict.Reached() {
		ln.HeldTill = d.now
	}
	if o.Verdict == delivery.Taken {
		d.lanes.Taken(&f.Ticket, d.Steady)
		return
	}
	if f.Handle != 0 {
		d.sweeper.overtake(f.Handle)
	}
	firstToBeHeld := !ln.Held()
	d.land(f, o)
	var s record.State
	if f.Handle != 0 {
		s = d.jobs.StateOf(f.Handle)
	}
	if f.Handle == 0 || f.Overtaken || !f.IsOf(&s) {
		d.finishOutdated(o)
		return
	}
	// One job of a held lane says so in the journal, for the next leader.
	if o.Verdict == delivery.NoSubscriber && !ln.Attended && (firstToBeHeld || f.Probe) && !s.Is(record.FlagWasHeld) && d.jobs.ProfileOf(d.jobs.At(f.Handle)).Target == f.Target {
		s.Flags |= record.FlagWasHeld
		d.log.setState(f.Handle, &s)
	}
	d.finishCurrent(o, &s)
}

// land takes a firing off the books, and lets its lane learn from the verdict.
func (d *attempts) land(f *Firing, o *Outcome) {
	end := dispatch.Reached
	switch {
	case o.Verdict == delivery.NoSubscriber:
		end = dispatch.Absent
	case o.Verdict == delivery.Withdrawn:
		end = dispatch.Withdrawn
	case o.Verdict == delivery.Throttled:
		end = dispatch.Withdrawn
		d.lanes.Throttle(f.Ticket.Lane, d.Steady.Add(o.RetryAfter))
	case o.Verdict == delivery.Unsent:
		end = dispatch.Unsent
	case f.Overtaken:
	case o.Verdict == delivery.Delivered && f.OwnID == "" && o.Confirmed:
		d.lateness.add(d.now - f.Next)
	case o.Verdict == delivery.Delivered && f.OwnID == "":
		d.lateness.add(f.Sent - f.Next)
	}
	if o.Confirmed && d.now-f.Sent < f.Confirm.Milliseconds()/2 {
		end = dispatch.Prompt
	}
	if o.Verdict.Reached() {
		d.burst.ended++
	}
	d.flights.remove(f)
	d.lanes.Finish(&f.Ticket, end, d.Steady)
}

// finishOutdated is for a firing whose job was removed or replaced meanwhile. What happened still belongs in history.
func (d *attempts) finishOutdated(o *Outcome) {
	f := o.Firing
	switch {
	case f.Overtaken:
	case o.Verdict == delivery.Delivered:
		d.recordDelivery(d.log.commands(), o, true)
	case f.Superseded:
		d.recorder.dropped(d.log.commands(), f, reasonRetimed)
	}
	if f.Handle != 0 {
		d.agenda.placeLater(f.Handle)
	}
}

func (d *attempts) finishCurrent(o *Outcome, s *record.State) {
	f, h := o.Firing, o.Firing.Handle
	e := d.jobs.At(h)
	sameTarget := d.jobs.ProfileOf(e).Target == f.Target
	if o.ToStream && sameTarget {
		s.Flags |= record.FlagToStream
	}
	if f.WasHeld = f.WasHeld && sameTarget; f.WasHeld {
		s.Flags |= record.FlagWasHeld
	}
	if s.Due != f.Due && o.Verdict.Reached() {
		// It was shifted too late, and keeps the id under which it has arrived.
		if s.Due = f.Due; s.Unshifted == s.Due {
			s.Unshifted, s.ShiftedTo = 0, 0
		}
		s.Wait = f.Next - f.Due
		d.log.setState(h, s)
	}
	switch o.Verdict {
	case delivery.Delivered:
		w := d.recorder.advance(d.log.commands(), h, s, cmp.Or(s.FirstTry, f.Sent))
		if f.WasHeld && !o.Confirmed {
			w = d.kept.keep(w, f, s)
		}
		d.recordDelivery(w, o, false)
	case delivery.Dropped:
		d.recorder.dropped(d.recorder.advance(d.log.commands(), h, s, f.Sent), f, record.ShortError(o.Error))
	case delivery.Failed, delivery.Dead:
		if o.Token != 0 {
			r := receiptOf(o)
			r.timedOut = true
			d.receipts.add(&r, d.now)
		}
		d.recorder.failed(h, s, o)
	case delivery.Snoozed:
		d.recorder.snooze(s, o)
		d.log.setState(h, s)
	default:
		d.agenda.placeAgain(h)
	}
	if d.jobs.Live(h) && e.Serial == f.Serial {
		d.bodies.offer(h, f.LatestBody)
	}
}

// recordDelivery writes some commands together with the firing's line of history.
func (d *attempts) recordDelivery(w record.Writer, o *Outcome, outdated bool) {
	f := o.Firing
	line := f.Line(payload.OutcomeDelivered)
	if line.Confirmed = o.Confirmed; f.Replay {
		line.Outcome = payload.OutcomeReplayed
	}
	before := len(w)
	w = w.Finished(&line)
	size := uint32(len(w) - before)
	end := d.log.write(w)
	if o.Token != 0 {
		r := receiptOf(o)
		r.line, r.removed = record.Location{Commit: end.Commit, Offset: end.Offset - size, Size: size}, outdated
		d.receipts.add(&r, d.now)
	}
	event := f.Event(payload.EventFired)
	event.Confirmed = o.Confirmed
	d.log.emit(event)
}

// succeedLate ends the firing that an entry is at, for an attempt that was no longer under way. The entry may be dead.
func (d *attempts) succeedLate(h index.Handle, attempt *delivery.Ticket) {
	s := d.jobs.StateOf(h)
	if again := d.flights.current(h, &s); again != nil {
		again.Overtaken = true
		again.Recall()
	}
	f := d.firingOf(h, &s)
	f.Identity, f.Attempt, f.Sent = attempt.Identity, attempt.Attempt, attempt.Sent
	w := d.recorder.advance(d.log.commands(), h, &s, cmp.Or(s.FirstTry, f.Sent))
	d.recordDelivery(w, &Outcome{Firing: f, Confirmed: true}, false)
}
