package core

import (
	"cmp"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// laneTurn is how many firings one lane starts before the next has its turn.
const laneTurn = 512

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

	lateness recentLateness
}

// dispatch starts firings while allowed says so, and says when a rest or a rate will allow more.
func (d *delivery) dispatch(allowed func() bool) time.Duration {
	maySend := func() bool { return !d.lanes.Saturated() && allowed() }
	d.lanes.Advance(d.Steady)
	for visits := d.lanes.Runnable(); visits > 0 && len(d.out.Send) < sliceSize && maySend(); visits-- {
		if ln := d.lanes.Next(d.Steady); ln != nil {
			d.drain(ln)
		}
	}
	wait := d.lanes.Advance(d.Steady)
	d.busy = d.busy || (d.lanes.Runnable() > 0 || len(d.agenda.changed) > 0) && maySend()
	return wait
}

// drain starts firings from a lane, and leaves it where it must wait next.
func (d *delivery) drain(ln *dispatch.Lane) {
	runner := d.lanes.Runner(ln)
	governed := runner != nil && !d.Streams.Captured(ln.Target)
	learned := d.jobs.Learned.Find(ln.Target)
	for range laneTurn {
		head, ok := ln.Head()
		if !ok {
			break
		}
		h := index.Handle(head.Handle)
		if d.sweeper.removeIfCovered(h) {
			continue
		}
		body, rules, s := d.bodies.get(h), d.jobs.RulesOf(h), d.jobs.StateOf(h)
		need := dispatch.Need{Bytes: int(d.jobs.At(h).Record.Size), Governed: governed, Confirms: rules.Spec.Ack > 0 || learned != nil && learned.Stream == ""}
		switch dies := d.recorder.dies(h, &s); {
		case rules.TooLateAt(&s) <= d.now || rules.StartsAt(&s) > d.now:
			// It has waited too long, or the clock has stepped back.
			d.agenda.placeAgain(h)
		case !dies && !d.lanes.Admit(ln, need, d.Steady):
			return
		case body == nil:
			d.bodies.stall(ln)
			return
		case dies && !d.recorder.canBury(h, &s):
			ln.Rest(d.Steady.Add(time.Millisecond))
			d.lanes.Release(ln)
			return
		case dies:
			d.recorder.bury(h, &s, body, s.FirstTry)
		default:
			f := d.start(h, &s, body, d.lanes.Start(ln, need, d.Steady))
			if f.HasRunner = runner != nil; governed {
				f.Confirm = cmp.Or(f.Confirm, time.Duration(runner.Ack))
			} else if learned != nil {
				f.Learned, f.Stream, f.Confirm = f.Confirm == 0, learned.Stream, cmp.Or(f.Confirm, payload.DefaultAck)
			}
		}
	}
	d.lanes.Release(ln)
}

func (d *delivery) start(h index.Handle, s *record.State, body []byte, ticket dispatch.Ticket) *Firing {
	e, ln := d.jobs.At(h), ticket.Lane
	p := d.jobs.ProfileOf(e)
	if e.Is(record.FlagWasHeld) && ln.HeldTill == 0 {
		ln.HeldTill = d.now // An earlier leader found the target absent, so the jobs behind this one were held too.
	}
	f := &Firing{
		Identity: d.jobs.IdentityOf(h, s), JobID: d.jobs.JobID(h), Target: p.Target, Method: p.Rules.Spec.Method, Attempt: s.Failures + 1, Sent: d.now,
		Confirm: p.Rules.Spec.Ack, ToStream: s.Is(record.FlagToStream), Probe: ln.Held(), Replay: s.Is(record.FlagReplay),
		tenant: d.Tenant, body: body, latestBody: body, location: e.Record, profile: p, ticket: ticket, handle: h,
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
	if !f.HasRunner {
		d.runners.learn(f.Target, o)
	}
	if ln.Held() && o.Verdict != NoSubscriber && o.Verdict != Unsent {
		ln.HeldTill = d.now
	}
	if o.Verdict == Taken {
		d.lanes.Unhold(ln)
		return
	}
	if f.handle != 0 {
		d.sweeper.removeIfCovered(f.handle)
	}
	firstToBeHeld := !ln.Held()
	d.land(f, o)
	defer d.lanes.Settle(ln)
	var s record.State
	if f.handle != 0 {
		s = d.jobs.StateOf(f.handle)
	}
	if f.handle == 0 || !f.IsOf(&s) {
		d.finishOutdated(o)
		return
	}
	// One job of a held lane says so in the journal, for the next leader.
	if o.Verdict == NoSubscriber && (firstToBeHeld || f.Probe) && !s.Is(record.FlagWasHeld) {
		s.Flags |= record.FlagWasHeld
		d.log.setState(f.handle, &s)
	}
	d.finishCurrent(o, &s)
}

// land takes a firing off the books, and lets its lane learn from the verdict.
func (d *delivery) land(f *Firing, o *Outcome) {
	ln, end := f.ticket.Lane, dispatch.Reached
	switch {
	case o.Verdict == NoSubscriber:
		if end = dispatch.Absent; !ln.Held() {
			d.bodies.release(ln)
		}
	case o.Verdict == Unsent && f.phase.Load() == phaseRecalled:
		end = dispatch.Withdrawn
	case o.Verdict == Unsent:
		end = dispatch.Unsent
	case o.Verdict == Delivered && f.OwnID == "" && o.Confirmed:
		d.lateness.add(d.now - f.Due)
	case o.Verdict == Delivered && f.OwnID == "":
		d.lateness.add(f.Sent - f.Due)
	}
	d.flights.remove(f)
	d.lanes.Finish(f.ticket, end, d.Steady)
}

// finishOutdated is for a firing whose job was removed or replaced meanwhile. What happened still belongs in history.
func (d *delivery) finishOutdated(o *Outcome) {
	f := o.Firing
	if o.Verdict == Delivered {
		d.recordDelivery(d.log.commands(), o, true)
	} else if f.superseded {
		d.recorder.dropped(d.log.commands(), f, reasonRetimed)
	}
	if f.handle != 0 {
		d.agenda.placeLater(f.handle)
	}
}

func (d *delivery) finishCurrent(o *Outcome, s *record.State) {
	f, h := o.Firing, o.Firing.handle
	e := d.jobs.At(h)
	if o.ToStream && d.jobs.ProfileOf(e).Target == f.Target {
		s.Flags |= record.FlagToStream
	}
	if f.wasHeld {
		s.Flags |= record.FlagWasHeld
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
		d.recorder.failed(h, s, o)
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
		d.receipts.add(&receipt{
			Identity: f.Identity, token: o.Token, jobID: f.JobID, profile: f.profile, missed: f.missed, sent: f.Sent, attempt: f.Attempt,
			job: f.location, line: record.Location{Commit: end.Commit, Offset: end.Offset - size, Size: size}, confirmed: o.Confirmed, removed: outdated,
		}, d.now)
	}
	event := f.event(payload.EventFired)
	event.Confirmed = o.Confirmed
	d.log.emit(event)
}
