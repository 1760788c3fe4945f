package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

// updater changes single jobs.
type updater struct {
	*step
	jobs   *index.Index
	log    *committer
	adder  *adder
	viewer *viewer
}

// update is for a request that the reviser has found ready.
func (u *updater) update(r *Update) error {
	switch h := u.jobs.Find([]byte(r.ID)); {
	case h == 0:
		return u.viewer.notFound(payload.Ref{ID: r.ID})
	case r.revision.err != nil:
		return r.revision.err
	default:
		return u.apply(h, r, &r.revision.Revision)
	}
}

// CannotRead is the refusal of a request for which the journal could not be read.
func CannotRead(err error) error {
	return payload.Errorf(payload.CodeUnavailable, "cannot read from the journal just now: %v", err)
}

// apply moves the due time only for a change of timing, and that ends any firing that is failing or under way.
func (u *updater) apply(h index.Handle, request *Update, r *draft.Revision) error {
	d, old := &r.Draft, u.jobs.RulesOf(h)
	if err := checkRevision(u.jobs, h, request.Revision); err != nil {
		return err
	}
	s := u.adder.carriedOver(h, d)
	s.Revised = u.log.newSerial()
	start, moves := newTiming(&request.Update, &r.Old, &r.New, s.Runs > 0, !old.SameZone(d.Rules))
	var passed int64
	if moves = moves || d.Rules.Dialect() != old.Dialect() || u.undoesShift(&request.Update, &s, d.Rules); moves {
		if old.Recurs() {
			passed = u.adder.overdue(h, &s)
		}
		if err := u.retime(h, &s, &start, d.Rules, request.DryRun); err != nil {
			return err
		}
	}
	if err := u.adder.fitCalendar(h, d.Rules, &s, moves); err != nil {
		return err
	}
	if r.New.Period == 0 && !d.Rules.Recurs() {
		s.Step = 0 // It has become a one-shot job.
	}
	if err := d.Rules.RefuseIfSpent(&s); err != nil {
		return err
	}
	d.Rules.With(u.jobs.Calendars).Plan(&s, u.now)
	if request.DryRun {
		job := u.viewer.describe(h)
		job.Next, job.Due, job.Dropped = payload.UnixMilli(s.Next()), payload.UnixMilli(s.Due), passed
		job.Dialect, job.Schedule = d.Rules.Dialect(), u.viewer.outlook(d.Rules, s)
		request.Reply = Whole(job, r.New)
		return nil
	}
	d.Job.State = s
	w := u.log.commands().Job(record.OpPut, &d.Job)
	if err := u.adder.budget.check(0, int64(len(w))-int64(u.jobs.At(h).Record.Size), int64(len(w))); err != nil {
		return err
	}
	var skipped []payload.Event
	if moves {
		w, skipped = u.adder.linePassingOver(w, h, passed), u.adder.passOver(h, passed)
	}
	u.log.write(w)
	u.adder.bodies.stored(&d.Job, s.Next())
	u.log.emit(append(skipped, timeEvent(payload.EventUpdated, d.ID, d.Shown, s.Due, s.Next()))...)
	request.Reply = Whole(u.viewer.describe(h), r.New)
	request.Reply.Dropped = passed
	return nil
}

// undoesShift reports whether an update gives a start from which a shift has moved the job's first firing. The declaration is then the same, and the time is not.
func (u *updater) undoesShift(update *payload.Update, s *record.State, rules *timing.Rules) bool {
	if update.Set.At.IsZero() {
		return false
	}
	if rules.Recurs() {
		return s.Unshifted != 0 && s.Sent.Latest() == 0
	}
	at := record.CeilUnixMilli(update.Set.At)
	// A calendar takes a time in the past for the moment of adding, and that is no shift.
	takenForNow := rules.Spec.Calendar != "" && at <= u.now
	return at != cmp.Or(s.Tick, s.Resume, s.Due) && !takenForNow
}

// newTiming gives the declaration from which an updated job's due time would be
// worked out afresh, and says whether the update calls for that.
func newTiming(u *payload.Update, old, spec *payload.Spec, started, rezoned bool) (start payload.Spec, moves bool) {
	differ := func(names ...payload.Field) bool {
		return slices.ContainsFunc(names, func(name payload.Field) bool { return old.Get(name) != spec.Get(name) })
	}
	switch {
	case spec.Cron != "":
		return *spec, rezoned || differ(payload.FieldCron, payload.FieldDelay, payload.FieldAt)
	case !spec.Every.IsZero():
		return *spec, rezoned || differ(payload.FieldEvery, payload.FieldAt)
	case u.Set.HasDelay(), !spec.At.IsZero() && differ(payload.FieldAt):
		// A new start. Even the same delay is one, since it counts from now.
		return *spec, true
	case spec.Period == 0:
		return *spec, old.Cron != ""
	case old.Cron == "" && !started && (spec.HasDelay() || !spec.At.IsZero()):
		// Its start is still to come, whatever the period.
		return *spec, false
	}
	// The start is spent or cleared, so a period counts from now.
	start = *spec
	start.Delay, start.Immediate, start.At = 0, false, time.Time{}
	return start, differ(payload.FieldCron, payload.FieldEvery, payload.FieldPeriod) || !started && differ(payload.FieldDelay, payload.FieldAt)
}

// retime gives the job a new incarnation, so that the end of a firing under way leaves it alone.
func (u *updater) retime(h index.Handle, s *record.State, start *payload.Spec, rules *timing.Rules, dryRun bool) error {
	due, err := rules.FirstOrRefusal(start, u.Wall)
	if err != nil {
		return err
	}
	before, old := *s, u.jobs.RulesOf(h)
	if old.Recurs() {
		s.Sent = u.adder.sentBy(h, s)
	}
	if !start.At.IsZero() {
		if err := u.adder.refuseIfSent(h, rules, s.Sent, due); err != nil {
			return err
		}
	}
	afresh := record.State{Due: due, Progress: record.Progress{Sent: s.Sent}}
	u.adder.passOverSent(rules, &afresh)
	if due = afresh.Due; due == record.Never && rules.HasTicks() {
		return payload.Invalid(payload.FieldCron, "has no tick left that the job has not sent: give another entry, or remove the job")
	} else if due == record.Never {
		return payload.Invalid(payload.FieldAt, "leaves no due time that the job has not passed already: give a later one")
	}
	if f := u.adder.flights.current(h, s); f != nil && !f.Probe && (dryRun || f.Recall()) {
		if s.Runs++; s.Resume == 0 && rules.Recurs() {
			s.Step++
		}
	}
	if rules.HasTicks() || old.HasTicks() {
		s.Step = 0
	}
	s.ForgetFailures()
	s.Due, s.Resume, s.Missed, s.Unshifted, s.RunningAt = due, 0, 0, 0, rules.RunningFrom(start, u.Wall)
	s.Wait, s.ShiftedTo, s.ShiftOwed = 0, 0, 0
	if s.Serial, s.Generation = u.adder.incarnationAfter(h, &before, due); s.Serial == 0 {
		s.Serial = u.log.newSerial()
	}
	return nil
}

// run fires a job now, paused or not, and in time off too. A recurring job keeps its schedule.
func (u *updater) run(id string, firing bool) (payload.Job, error) {
	h := u.jobs.Find([]byte(id))
	if h == 0 {
		return payload.Job{}, u.viewer.notFound(payload.Ref{ID: id})
	}
	if !firing {
		return payload.Job{}, payload.Invalid(payload.FieldState, "is standby, in which nothing fires: start the scheduler first")
	}
	s := u.jobs.StateOf(h)
	refuse := func(why string) (payload.Job, error) {
		return payload.Job{}, payload.Invalid(payload.FieldState, "of job %s is that %s", payload.Quote(id), why)
	}
	f, tried := u.adder.flights.of(h), s.RetryAt != 0 || s.Failures > 0
	switch {
	case s.Resume != 0 && !s.Fires():
		s.RetryAt = min(s.RetryAt, u.now)
	case tried && !s.Fires():
		return refuse("it is paused while a firing waits to be retried: resume it first")
	case tried && f == nil:
		s.RetryAt = min(s.RetryAt, u.now)
	case tried || s.Resume != 0 || f != nil && f.Recall():
		return refuse("a firing is under way: let it end first")
	default:
		s.Resume, s.Due, s.Wait = max(s.Due, 1), u.now, 0
	}
	s.Flags, s.ByHand = s.Flags&^record.FlagRunPaused, true
	u.log.setState(h, &s)
	job := u.viewer.describe(h)
	u.log.emit(timeEvent(payload.EventUpdated, id, job.Target, s.Due, u.jobs.SlotOf(h).Time))
	return job, nil
}
