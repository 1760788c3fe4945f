package core

import (
	"cmp"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// delivery starts the firings that the lanes allow, and acts on how they end.
type delivery struct {
	*step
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

	lateness     recentLateness
	activity     outcomeCounts
	awaitingDisk []*dispatch.Queue
	putOff       Outcomes
}

// dispatch starts firings while allowed says so, and says when a rest or a rate will allow more.
func (d *delivery) dispatch(allowed func() bool) time.Duration {
	wait := d.lanes.Advance(d.Steady)
	for visits := 0; visits < 2*d.Limits.Slice && d.lanes.Runnable() > 0 && len(d.out.Send) < d.Limits.Slice && allowed(); visits++ {
		if d.drain(d.lanes.Next()); d.lanes.Runnable() == 0 {
			wait = d.lanes.Advance(d.Steady)
		}
	}
	d.busy = d.busy || (d.lanes.Runnable() > 0 || len(d.agenda.changed) > 0) && allowed()
	return wait
}

// drain starts firings from a queue, and leaves it where it must wait next.
func (d *delivery) drain(q *dispatch.Queue) {
	var ln *dispatch.Lane
	var learned *index.LearnedTarget
	var stream string
	for range d.Limits.QueueTurn {
		head, ok := q.Head()
		if !ok {
			break
		}
		h := index.Handle(head.Handle)
		if d.sweeper.overtake(h) {
			continue
		}
		if head.Lane != ln {
			ln, learned, stream = head.Lane, d.jobs.Learned.Find(head.Lane.Target), d.Receivers.StreamOf(head.Lane.Target)
			d.lanes.SetStream(ln, stream)
		}
		rules, s := d.jobs.RulesOf(h), d.jobs.StateOf(h)
		need := dispatch.Need{Bytes: int(d.jobs.At(h).Record.Size), Retry: s.Failures > 0, Confirms: rules.Spec.Ack > 0 || learned != nil && learned.Stream == ""}
		switch dies := d.recorder.dies(h, &s); {
		case rules.TooLateAt(&s) <= d.now || d.agenda.mustWait(h, &s):
			d.agenda.placeAgain(h)
		case (!dies || d.lanes.AwaitsWorkers(ln, d.Steady)) && !d.lanes.Admit(q, need, d.Steady):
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
			f := d.start(h, &s, d.bodies.get(h), ln)
			d.lanes.Start(q, need, &f.ticket, d.Steady)
			runner := ln.Runner()
			if f.HasRunner = runner != nil; f.HasRunner && stream == "" {
				f.Confirm = cmp.Or(f.Confirm, time.Duration(runner.Ack))
			} else if learned != nil {
				f.Learned, f.Stream, f.Confirm = f.Confirm == 0, learned.Stream, cmp.Or(f.Confirm, payload.DefaultAck)
			}
		}
	}
	d.lanes.Release(q)
}

// putsOff keeps a failure until the index knows the key that its firing would take if it died. Late replies keep their place behind it.
func (d *delivery) putsOff(o *Outcome) bool {
	waits := o.Firing == nil && len(d.putOff) > 0 || o.Firing != nil && (o.Verdict == Failed || o.Verdict == Dead) && !d.recorder.canBury(o.Firing.Identity)
	if waits {
		d.putOff = append(d.putOff, *o)
	}
	return waits
}

// lookedUp gives another turn to the queues that waited for the disk, and returns the outcomes that did.
func (d *delivery) lookedUp() (putOff Outcomes) {
	for _, q := range d.awaitingDisk {
		d.lanes.Release(q)
	}
	putOff, d.awaitingDisk, d.putOff = d.putOff, nil, nil
	return putOff
}

func (d *delivery) start(h index.Handle, s *record.State, body []byte, ln *dispatch.Lane) *Firing {
	e := d.jobs.At(h)
	p := d.jobs.ProfileOf(e)
	if e.Is(record.FlagWasHeld) && ln.HeldTill == 0 {
		ln.HeldTill = d.now // An earlier leader found the target absent, so the jobs behind this one were held too.
	}
	f := &Firing{
		Identity: d.jobs.IdentityOf(h, s), JobID: d.jobs.JobID(h), Target: p.Target, Method: p.Rules.Spec.Method, Attempt: s.Failures + 1, Next: s.Next(), Sent: d.now,
		Confirm: p.Rules.Spec.Ack, ToStream: s.Is(record.FlagToStream), Probe: ln.Held(), Replay: s.Is(record.FlagReplay),
		Attended: ln.Attended, Unattended: ln.Unattended,
		tenant: d.Tenant, body: body, latestBody: body, location: e.Record, profile: p, handle: h,
		wasHeld: ln.Held() || ln.HeldTill != 0 && s.Due <= ln.HeldTill || e.Is(record.FlagWasHeld),
	}
	if s.Resume == 0 {
		f.missed = s.Missed + p.Rules.PassedOver(s, cmp.Or(s.FirstTry, d.now))
	}
	d.agenda.started(h)
	d.bodies.drop(h)
	d.flights.add(f)
	d.out.Send = append(d.out.Send, f)
	return f
}

// finish records how an attempt ended. Recording comes after delivering: a crash
// in between repeats the firing under its id, where the other order would lose it.
func (d *delivery) finish(o *Outcome) {
	f, ln := o.Firing, o.Firing.ticket.Lane
	d.activity.note(o, d.now)
	if !f.HasRunner {
		d.runners.learn(f.Target, o)
	}
	if f.Unattended && o.Confirmed {
		// A subscriber that sends no heartbeats has taken the workers' place.
		d.runners.unannounce(func(subject string) bool { return payload.Covers(subject, f.Target) })
	}
	if ln.Held() && o.Verdict != NoSubscriber && o.Verdict != Unsent {
		ln.HeldTill = d.now
	}
	if o.Verdict == Taken {
		d.lanes.Taken(&f.ticket, d.Steady)
		return
	}
	if f.handle != 0 {
		d.sweeper.overtake(f.handle)
	}
	firstToBeHeld := !ln.Held()
	d.land(f, o)
	var s record.State
	if f.handle != 0 {
		s = d.jobs.StateOf(f.handle)
	}
	if f.handle == 0 || f.overtaken || !f.IsOf(&s) {
		d.finishOutdated(o)
		return
	}
	// One job of a held lane says so in the journal, for the next leader.
	if o.Verdict == NoSubscriber && !f.Attended && (firstToBeHeld || f.Probe) && !s.Is(record.FlagWasHeld) && d.jobs.ProfileOf(d.jobs.At(f.handle)).Target == f.Target {
		s.Flags |= record.FlagWasHeld
		d.log.setState(f.handle, &s)
	}
	d.finishCurrent(o, &s)
}

// land takes a firing off the books, and lets its lane learn from the verdict.
func (d *delivery) land(f *Firing, o *Outcome) {
	end := dispatch.Reached
	switch {
	case o.Verdict == NoSubscriber:
		end = dispatch.Absent
	case o.Verdict == Unsent && f.phase.Load() == phaseRecalled:
		end = dispatch.Withdrawn
	case o.Verdict == Unsent:
		end = dispatch.Unsent
	case o.Verdict == Delivered && f.OwnID == "" && o.Confirmed:
		d.lateness.add(d.now - f.Next)
	case o.Verdict == Delivered && f.OwnID == "":
		d.lateness.add(f.Sent - f.Next)
	}
	if o.Confirmed && d.now-f.Sent < f.Confirm.Milliseconds()/2 {
		end = dispatch.Prompt
	}
	d.flights.remove(f)
	d.lanes.Finish(&f.ticket, end, d.Steady)
}

// finishOutdated is for a firing whose job was removed or replaced meanwhile. What happened still belongs in history.
func (d *delivery) finishOutdated(o *Outcome) {
	f := o.Firing
	switch {
	case f.overtaken:
	case o.Verdict == Delivered:
		d.recordDelivery(d.log.commands(), o, true)
	case f.superseded:
		d.recorder.dropped(d.log.commands(), f, reasonRetimed)
	}
	if f.handle != 0 {
		d.agenda.placeLater(f.handle)
	}
}

func (d *delivery) finishCurrent(o *Outcome, s *record.State) {
	f, h := o.Firing, o.Firing.handle
	e := d.jobs.At(h)
	sameTarget := d.jobs.ProfileOf(e).Target == f.Target
	if o.ToStream && sameTarget {
		s.Flags |= record.FlagToStream
	}
	if f.wasHeld = f.wasHeld && sameTarget; f.wasHeld {
		s.Flags |= record.FlagWasHeld
	}
	if s.Due != f.Due && o.Verdict != NoSubscriber && o.Verdict != Unsent {
		// It was shifted too late, and keeps the id under which it has arrived.
		if s.Due = f.Due; s.Unshifted == s.Due {
			s.Unshifted, s.ShiftedTo = 0, 0
		}
		s.Wait = f.Next - f.Due
		d.log.setState(h, s)
	}
	switch o.Verdict {
	case Delivered:
		w := d.recorder.advance(d.log.commands(), h, s, cmp.Or(s.FirstTry, f.Sent))
		if f.wasHeld && !o.Confirmed {
			w = d.kept.keep(w, f, s)
		}
		d.recordDelivery(w, o, false)
	case Dropped:
		d.recorder.dropped(d.recorder.advance(d.log.commands(), h, s, f.Sent), f, record.ShortError(o.Error))
	case Failed, Dead:
		if o.Token != 0 {
			r := f.receipt(o)
			r.timedOut = true
			d.receipts.add(&r, d.now)
		}
		d.recorder.failed(h, s, o)
	case Snoozed:
		d.recorder.snooze(s, o)
		d.log.setState(h, s)
	default:
		d.agenda.placeAgain(h)
	}
	if d.jobs.Live(h) && e.Serial == f.Serial {
		d.bodies.offer(h, f.latestBody)
	}
}

// recordDelivery writes some commands together with the firing's line of history.
func (d *delivery) recordDelivery(w record.Writer, o *Outcome, outdated bool) {
	f := o.Firing
	line := f.line(payload.OutcomeDelivered)
	if line.Confirmed = o.Confirmed; f.Replay {
		line.Outcome = payload.OutcomeReplayed
	}
	before := len(w)
	w = w.Finished(&line)
	size := uint32(len(w) - before)
	end := d.log.write(w)
	if o.Token != 0 {
		r := f.receipt(o)
		r.line, r.removed = record.Location{Commit: end.Commit, Offset: end.Offset - size, Size: size}, outdated
		d.receipts.add(&r, d.now)
	}
	event := f.event(payload.EventFired)
	event.Confirmed = o.Confirmed
	d.log.emit(event)
}

// confirmLate finishes a firing that was confirmed after its time had run out. It reports whether the reply was to such an attempt.
func (d *delivery) confirmLate(o *Outcome) bool {
	r := d.receipts.find(o.Token)
	if r == nil || !r.timedOut {
		return false
	} else if o.Verdict != Delivered || r.confirmed {
		return true
	}
	r.confirmed = true
	d.lanes.ConfirmedLate(r.profile.Target)
	// It may have died meanwhile, or have been retried from there. If it has left memory, it stays as it is.
	h := d.jobs.FindFiring(r.ID(d.Tenant))
	if h == 0 && r.OwnID == "" {
		h = d.jobs.Find([]byte(r.jobID))
	}
	if h == 0 || d.sweeper.overtake(h) {
		return true
	}
	s := d.jobs.StateOf(h)
	if s.Failures == 0 || !s.Is(record.FlagAlone) && d.jobs.IdentityOf(h, &s) != r.Identity {
		return true
	}
	if again := d.flights.current(h, &s); again != nil {
		again.overtaken = true
		again.recall()
	}
	f := &Firing{
		Identity: r.Identity, JobID: r.jobID, Target: r.profile.Target, Attempt: r.attempt, Next: s.Next(), Sent: r.sent, Replay: r.replay,
		missed: r.missed, location: d.jobs.At(h).Record, profile: r.profile,
	}
	d.recordDelivery(d.recorder.advance(d.log.commands(), h, &s, s.FirstTry), &Outcome{Firing: f, Confirmed: true}, false)
	return true
}
