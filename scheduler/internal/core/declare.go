package core

import (
	"cmp"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

// verdict is what adding a draft would do.
type verdict struct {
	payload.Added
	old   index.Handle // This is the job that has the id, if one has.
	state record.State // A serial of zero asks for a new one.
	// If a recurring job's timing changes, passed counts the firings that it passes over.
	retimes bool
	passed  int64
}

// judge says what adding a draft would do. It changes nothing.
func (a *adder) judge(d *draft.Draft) (v verdict, err error) {
	if d.Request != (record.RequestID{}) {
		if first, seen := a.jobs.Requests.Find(d.Request); seen {
			v.Added = a.asAdded(a.jobs.Find([]byte(first.JobID)), first.JobID, payload.StatusDuplicate)
			v.FirstStatus = first.Status
			return v, nil
		}
	}
	v = verdict{old: a.jobs.Find(d.Job.Key), state: d.Job.State}
	v.ID, v.Status, v.Dialect = d.ID, payload.StatusReplaced, d.Rules.Dialect()
	afresh := !d.Restores
	switch digest := d.Job.State.Digest; {
	case d.IfExists == payload.IfExistsOnce && (v.old != 0 || d.Seen):
		v.Added = a.asAdded(v.old, d.ID, payload.StatusDuplicate)
		return v, nil
	case d.IfExists == payload.IfExistsOnce && a.jobs.MarkedSince(d.Job.Key, d.Checked):
		err = payload.Errorf(payload.CodeUnavailable, "a job with the id %s may have ended just now: try again", payload.Quote(d.ID))
	case v.old == 0 || a.jobs.At(v.old).Is(record.FlagKept):
		v.Status, err = payload.StatusCreated, d.Unfit
	case d.IfExists == payload.IfExistsFail:
		err = payload.Errorf(payload.CodeExists, "a job with the id %s exists: use another id, or let Sched-If-Exists be replace or keep", payload.Quote(d.ID))
	case d.IfExists == payload.IfExistsKeep, digest != 0 && !d.Restores && digest == a.jobs.StateOf(v.old).Digest:
		v.Added = a.asAdded(v.old, d.ID, payload.StatusUnchanged)
		return v, nil
	case d.Job.State.Is(record.FlagAlone):
	case a.repeats.failure(v.old, d) != nil:
		err = a.repeats.failure(v.old, d)
	case a.repeats.is(v.old, d):
		v.Added = a.asAdded(v.old, d.ID, payload.StatusUnchanged)
		return v, nil
	case !d.Restores && a.keepsTiming(v.old, d):
		v.state, afresh = a.carriedOver(v.old, d), false
		err = d.Rules.RefuseIfSpent(&v.state)
	default:
		err = cmp.Or(d.Unfit, a.replace(&v, d))
	}
	if err == nil && !v.state.Is(record.FlagAlone) {
		err = a.fitCalendar(v.old, d.Rules, &v.state, afresh)
	}
	v.Next = payload.UnixMilli(v.state.Next())
	return v, err
}

// fitCalendar takes a due time out of time off: a first one, or one that the job had before.
func (a *adder) fitCalendar(old index.Handle, r *timing.Rules, s *record.State, afresh bool) error {
	r = r.With(a.jobs.Calendars)
	switch err := r.CheckCalendar(); {
	case err != nil:
		return err
	case afresh:
		return r.Begin(s, a.now)
	case a.flights.current(old, s) == nil:
		r.Refit(s, a.now)
	}
	return nil
}

func (a *adder) asAdded(h index.Handle, id string, status payload.Status) payload.Added {
	added := payload.Added{ID: id, Status: status}
	if h != 0 {
		added.Next, added.Dialect = payload.UnixMilli(a.jobs.At(h).Next), a.jobs.RulesOf(h).Dialect()
	}
	return added
}

// keepsTiming reports whether a draft declares a job again with the same due times.
func (a *adder) keepsTiming(h index.Handle, d *draft.Draft) bool {
	old, r := a.jobs.RulesOf(h), d.Rules
	if !old.Recurs() && !r.Recurs() {
		return d.Amends
	}
	if !old.Recurs() || !r.Recurs() || !a.jobs.At(h).Is(record.FlagProgress) || old.Period != r.Period || !old.SameTicks(r) {
		return false
	}
	oldStart, newStart := a.jobs.Progress[h].Start, record.StartOf(d.Job.Body)
	if !r.HasTicks() {
		return oldStart == newStart
	}
	// A cron entry's start has no more say once it has passed.
	return max(oldStart.At(), a.now) == max(newStart.At(), a.now)
}

// carriedOver is a job's state under a new declaration that leaves its timing alone.
func (a *adder) carriedOver(h index.Handle, d *draft.Draft) record.State {
	s := a.jobs.StateOf(h)
	if d.Target != a.jobs.ProfileOf(a.jobs.At(h)).Target {
		s.Flags = s.Flags&^(record.FlagToStream|record.FlagWasHeld) | d.Job.State.Flags&record.FlagToStream
		s.RetryAt = min(s.RetryAt, a.now)
	}
	a.followStream(&s, d.Target, d.Rules)
	if d.Rules.Spec.Jitter != a.jobs.RulesOf(h).Spec.Jitter {
		s.Wait = 0 // It is drawn again.
	}
	if s.Digest = d.Job.State.Digest; d.Job.State.Is(record.FlagPaused) && !s.Is(record.FlagPaused) {
		s.Pause(0)
	}
	return s
}

// followStream lets a job that is changed or retried go to a subscriber who must confirm, once its stream is gone.
func (a *adder) followStream(s *record.State, target string, rules *timing.Rules) {
	if !s.Is(record.FlagToStream) || a.Routes.RouteOf(target).Stream != "" {
		return
	}
	if _, registered := payload.NarrowestRunner(a.jobs.Settings.Runners, target); registered || rules.Spec.Ack > 0 {
		s.Flags &^= record.FlagToStream
	}
}

// replace gives a draft what outlasts the job whose place it takes: its pause, and the due times that it has sent.
func (a *adder) replace(v *verdict, d *draft.Draft) error {
	old, s := a.jobs.StateOf(v.old), &v.state
	if old.Is(record.FlagPaused) && !s.Is(record.FlagPaused) {
		s.Flags, s.PausedUntil = s.Flags|record.FlagPaused, old.PausedUntil
	}
	v.retimes = a.jobs.RulesOf(v.old).Recurs()
	if r := d.Rules; (v.retimes || old.Sent.Latest() != 0) && !d.Restores {
		if s.Sent = old.Sent; v.retimes {
			v.passed, s.Sent = a.overdue(v.old, &old), a.sentBy(v.old, &old)
		}
		if err := a.refuseIfSent(v.old, r, s.Sent, record.StartOf(d.Job.Body).At()); err != nil {
			return err
		}
		if v.passed = max(v.passed, a.passOverSent(r, s)); r.Bounded(s.Due) == record.Never {
			return payload.Invalid(payload.FieldUntil, "leaves no due time that job %s has not passed already: give a later one, or remove the job first", payload.Quote(d.ID))
		}
	}
	s.Serial, s.Generation = a.incarnationAfter(v.old, &old, s.Due)
	return nil
}

// refuseIfSent keeps a job that has recurred from becoming a one-shot job at a time that it has sent. Zero is no time.
func (a *adder) refuseIfSent(h index.Handle, r *timing.Rules, sent record.SentTimes, at int64) error {
	if old := a.jobs.StateOf(h); at == 0 || r.Recurs() || !a.jobs.RulesOf(h).MayHaveSent(&old, sent, at) {
		return nil
	}
	return payload.Invalid(payload.FieldAt, "%s is a due time that job %s has reached already, and is not sent twice: give a later one, or remove the job",
		payload.UnixMilli(at), payload.Quote(a.jobs.JobID(h)))
}

// passOverSent keeps a new timing from sending a due time twice, and counts the firings of a period that it passes over.
func (a *adder) passOverSent(r *timing.Rules, s *record.State) (passed int64) {
	if r.HasTicks() {
		s.Due = r.UnsentTick(s, s.Due)
	} else if r.Recurs() && s.Due <= min(s.Sent.Latest(), a.now) {
		// The start reaches back to what may have been sent, so the job goes on from now.
		next := r.SkipBefore(s, a.now+1)
		s.Due, passed = next.Due, next.Passed
	}
	return passed
}

// incarnationAfter lets a job keep its serial if it keeps its due time, and so its
// place in the order and in a list. Otherwise the serial is zero, for a new one.
func (a *adder) incarnationAfter(h index.Handle, old *record.State, due int64) (serial uint64, generation int64) {
	switch {
	case due != old.Due:
		return 0, 0
	case old.Progress != record.Progress{Revised: old.Revised} || a.flights.of(h) != nil || old.Due <= a.now+timing.ClockStep:
		// This leader or the last may have used the firing's id.
		return old.Serial, old.Generation + 1
	}
	return old.Serial, 0
}

// sentBy includes a firing that is due, since a former leader may have sent it.
func (a *adder) sentBy(h index.Handle, s *record.State) record.SentTimes {
	sent := s.Sent
	if sent.Latest() == 0 && s.Runs > 0 {
		sent.Add(min(s.Due-1, a.now)) // The job was imported, or stored in format 1.
	}
	if due := cmp.Or(s.Unshifted, s.Resume, s.Due); due <= a.now || s.Resume == 0 && a.flights.current(h, s) != nil {
		sent.Add(due)
	}
	return sent
}

// overdue counts a recurring job's firings that are due and have not been sent.
// One that is under way is reported when it ends, if it has to be.
func (a *adder) overdue(h index.Handle, s *record.State) (firings int64) {
	if s.Due > a.now {
		return 0
	}
	if firings = 1; s.Resume == 0 {
		r := a.jobs.RulesOf(h)
		firings = min(r.SkipBefore(s, a.now+1).Passed, r.Limit-s.Runs)
	}
	if f := a.flights.current(h, s); f != nil {
		firings--
	}
	return firings
}

// linePassingOver adds a line of history for the firings that a job drops as its timing changes.
func (a *adder) linePassingOver(w record.Writer, h index.Handle, firings int64) record.Writer {
	if firings == 0 {
		return w
	}
	s := a.jobs.StateOf(h)
	line := a.jobs.LineFor(h, &s, payload.OutcomeSkipped)
	line.Due, line.LastError = min(line.Due, a.now), reasonRetimed
	return w.Finished(&line)
}

// passOver comes before a change of timing, and gives the event that must follow it, if any does.
func (a *adder) passOver(h index.Handle, firings int64) []payload.Event {
	s := a.jobs.StateOf(h)
	if f := a.flights.current(h, &s); f != nil && a.jobs.RulesOf(h).Recurs() {
		f.Superseded = true
	}
	if firings == 0 {
		return nil
	}
	return []payload.Event{{
		Kind: payload.EventSkipped, ID: a.jobs.JobID(h), Target: a.jobs.ProfileOf(a.jobs.At(h)).Shown, Due: payload.UnixMilli(min(s.Due, a.now)), Count: firings, Error: reasonRetimed,
	}}
}

const reasonRetimed = "the job's timing was changed"
