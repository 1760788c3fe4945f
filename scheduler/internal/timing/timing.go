package timing

import (
	"cmp"
	"math"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// first is the first due time of a job declared at now, or never.
func (r *Rules) first(spec *payload.Spec, now time.Time) int64 {
	switch {
	case r.Cron != nil:
		after := now.UnixMilli()
		if spec.At.After(now) {
			after = record.CeilUnixMilli(spec.At) - 1
		}
		return r.tickAfter(after + r.Shift)
	case r.interval != nil && spec.At.Before(now.Add(-payload.DefaultGrace)):
		return r.tickAfter(now.UnixMilli() - 1) // A start that has only just gone by still fires.
	case !spec.At.IsZero():
		return record.CeilUnixMilli(spec.At)
	case spec.HasDelay():
		return record.CeilUnixMilli(now.Add(spec.Delay))
	}
	return record.CeilUnixMilli(now.Add(spec.Period))
}

// FirstOrRefusal is first, for a job that must fire.
func (r *Rules) FirstOrRefusal(spec *payload.Spec, now time.Time) (int64, error) {
	due := r.first(spec, now)
	switch {
	case due == record.Never:
		return 0, payload.Invalid(payload.FieldCron, "%s never fires from now on: check its day, month and year", payload.Quote(spec.Cron))
	case due > r.until:
		return 0, payload.Invalid(payload.FieldUntil, "%s is before the first firing, at %s, so the job never fires: give a later time",
			payload.FormatTime(spec.Until), payload.UnixMilli(due))
	case !r.HasTicks() && r.Recurs() && r.hasEnded(due, now):
		return 0, payload.Invalid(payload.FieldUntil, "%s leaves no firing from now on, so the job never fires: give a later time", payload.FormatTime(spec.Until))
	case due > record.CeilUnixMilli(now.Add(payload.MaxAhead)):
		field := payload.FieldAt
		if spec.At.IsZero() {
			field = payload.FieldCron
		}
		return 0, payload.Invalid(field, "puts the first firing at %s, over 100 years ahead: give an earlier one", payload.UnixMilli(due))
	}
	return due, nil
}

// hasEnded reports whether all the due times of a period that starts at first have gone by.
// The last may have done so a moment ago, on the way here.
func (r *Rules) hasEnded(first int64, now time.Time) bool {
	if r.until == math.MaxInt64 {
		return false
	}
	last := first
	if r.Period > 0 {
		last += (r.until - first) / r.Period * r.Period
	}
	return r.until < now.UnixMilli() || last < now.Add(-payload.DefaultGrace).UnixMilli()
}

// RunningFrom is the time from which a job that is declared at now follows a
// step back of the clock, or zero if it has a start to wait for first.
func (r *Rules) RunningFrom(spec *payload.Spec, now time.Time) int64 {
	if !r.Recurs() || !spec.At.IsZero() || spec.Delay > 0 {
		return 0
	}
	return now.UnixMilli()
}

// tickAfter is the first tick, shifted, that is later than t.
func (r *Rules) tickAfter(t int64) int64 {
	if r.interval != nil {
		return r.interval.After(t)
	}
	tick, ok := r.Cron.Next(time.UnixMilli(t - r.Shift))
	if !ok {
		return record.Never
	}
	return tick.UnixMilli() + r.Shift
}

// UnsentTick is a tick or, if the job sent that before the clock stepped back, the next that it has not.
func (r *Rules) UnsentTick(s *record.State, tick int64) int64 {
	for _, sent := range s.Sent {
		if sent.From <= tick && tick <= sent.Through {
			tick = r.tickAfter(sent.Through)
		}
	}
	return tick
}

// MayHaveSent reports whether a job that is at s may have sent a firing that was due at a time.
func (r *Rules) MayHaveSent(s *record.State, sent record.SentTimes, due int64) bool {
	if !sent.Covers(due) {
		return false
	}
	switch {
	case r.Spec.Calendar != "" || r.fromEnd:
	case r.HasTicks() && r.Repeat == 0:
		return r.tickAfter(due-1) == due
	case !r.HasTicks() && r.Period > 0:
		return (cmp.Or(s.Unshifted, s.Resume, s.Due)-due)%r.Period == 0
	}
	return true // Its due times cannot be told from those between them.
}

// firingsIn counts the firings of the ticks later than after, up to through.
func (r *Rules) firingsIn(after, through int64) int64 {
	if through = min(through, r.until); through <= after {
		return 0
	}
	if r.interval != nil {
		return r.interval.Count(through) - r.interval.Count(after)
	}
	return r.Cron.Count(time.UnixMilli(after-r.Shift), time.UnixMilli(through-r.Shift)) * (r.Repeat + 1)
}

// Bounded is never for a due time past the job's end.
func (r *Rules) Bounded(due int64) int64 {
	if due > r.until {
		return record.Never
	}
	return due
}

// Successor is what comes after a firing.
type Successor struct {
	Due    int64 // This may be never.
	Step   int64
	Passed int64 // So many firings are passed over on the way.
	Tick   int64 // This is the earliest tick still to come, if a calendar makes that differ from the due time.
}

// MoveTo puts a job at a firing.
func (next Successor) MoveTo(s *record.State) {
	s.Due, s.Wait, s.Step, s.Tick = next.Due, 0, next.Step, next.Tick
}

// MoveOn takes a job from the firing that it is at to one that follows, and makes any shift that is owed to that.
func (r *Rules) MoveOn(s *record.State, next Successor, now int64) {
	wasRun, owed := s.Resume != 0, s.ShiftOwed
	if !wasRun {
		s.Unshifted, s.ShiftedTo = 0, 0
	}
	s.Resume, s.ShiftOwed = 0, 0
	s.ForgetFailures()
	next.MoveTo(s)
	if next.Due == record.Never {
		return
	}
	if wasRun && r.Spec.Calendar != "" {
		r.Refit(s, now) // The calendar may have changed during the run.
	}
	r.Plan(s, now)
	if owed != 0 {
		r.ShiftBy(s, owed, now)
	}
}

// After finds what follows the firing that s is at, if that is first sent at one
// time and ends at another.
func (r *Rules) After(s *record.State, sent, ended int64) Successor {
	switch {
	case s.Is(record.FlagAlone) || !r.Recurs() || s.Runs+1 >= r.Limit:
		return Successor{Due: record.Never}
	case s.Resume != 0:
		return Successor{Due: s.Resume, Step: s.Step, Tick: s.Tick}
	}
	jitter := r.jitterOf(s)
	s = s.Scheduled()
	// Under the default policy, this firing stands for all that were due when it was sent.
	cutoff := s.Due
	if !r.all && !r.skipOld {
		cutoff = max(cutoff, sent-jitter)
	}
	if p := r.policy(); p.Calendar != nil {
		return r.afterInCalendar(p, s, cutoff, ended)
	}
	return r.afterAnyTime(s, cutoff, ended)
}

// afterAnyTime passes over the firings up to a cutoff, and knows no time off.
func (r *Rules) afterAnyTime(s *record.State, cutoff, ended int64) Successor {
	next := Successor{Due: record.Never, Step: s.Step + 1}
	switch repeats := r.Repeat < 0 || s.Step < r.Repeat; {
	case repeats && r.Period == 0:
		next.Due = s.Due
	case repeats && r.fromEnd:
		next.Due = max(ended, s.Due) + r.Period
	case repeats:
		next.Passed = max(min(cutoff, r.until)-s.Due, 0) / r.Period
		next.Due = s.Due + (next.Passed+1)*r.Period
	case r.HasTicks():
		next.Due, next.Step = r.UnsentTick(s, r.tickAfter(cutoff)), 0
	}
	// A late burst is put off and not cut short, so only whole ticks are lost.
	if r.HasTicks() && (r.Period > 0 || next.Step == 0) {
		next.Passed = r.firingsIn(s.Due, cutoff)
	}
	next.Due = r.Bounded(next.Due)
	return next
}

// TooLateAt is when the firing that s is at will be skipped, or never.
func (r *Rules) TooLateAt(s *record.State) int64 {
	if snoozed := s.Failures == 0 && s.RetryAt != 0; !r.skipOld || snoozed || s.Resume != 0 || s.Is(record.FlagAlone) {
		return record.Never
	}
	return s.Due + r.jitterOf(s) + r.Grace + 1
}

// Skip passes over the firing that s is at, and those after it that are past the grace too.
func (r *Rules) Skip(s *record.State, now int64) Successor {
	return r.SkipBefore(s, now-r.Grace-r.jitter)
}

// SkipBefore passes over the firing that s is at, and all that are due before a time.
func (r *Rules) SkipBefore(s *record.State, oldest int64) Successor {
	s = s.Scheduled()
	oldest = max(oldest, s.Due+1)
	left := max(r.Repeat+1-s.Step, 1) // An update may have cut the burst short.
	if p := r.policy(); p.Calendar != nil && r.Recurs() {
		next := r.openThrough(p, s, oldest-1)
		if r.HasTicks() {
			next.Passed += left
		} else {
			next.Step, next.Passed = s.Step, next.Passed+1
		}
		return next
	}
	switch {
	case r.HasTicks() && (r.Period == 0 || left-1 <= (oldest-1-s.Due)/r.Period):
		return Successor{Due: r.Bounded(r.UnsentTick(s, r.tickAfter(oldest-1))), Passed: left + r.firingsIn(s.Due, oldest-1)}
	case r.Period == 0 || !r.Recurs():
		return Successor{Due: record.Never, Passed: left}
	}
	passed := max(min(oldest-1, r.until)-s.Due, 0)/r.Period + 1
	return Successor{Due: r.Bounded(s.Due + passed*r.Period), Step: s.Step, Passed: passed}
}

// OvertakenAt is when a failing firing must make way for the job's next, or never.
func (r *Rules) OvertakenAt(s *record.State) int64 {
	if s.Failures == 0 || r.all || s.Is(record.FlagPaused) {
		return record.Never
	}
	next := r.After(s, s.FirstTry, s.FirstTry)
	// A repeat that waits for this firing to end cannot come due before it does.
	if s.Resume == 0 && next.Step > 0 && (r.fromEnd || r.Period == 0) {
		return record.Never
	}
	if s.ShiftOwed == 0 {
		return next.Due
	}
	shifted := *s
	r.MoveOn(&shifted, next, s.FirstTry)
	return shifted.Due
}

// ClockStep is the least step back that is made up for. A smaller one, like the
// difference between two machines' clocks, is waited out.
const ClockStep = 10_000

// Rewind keeps a job from falling silent after the wall clock has stepped back,
// and reports whether it changed s. A period returns to its second grid point from
// now, since the first may be the one just sent. A cron entry returns to its first
// tick that it has not sent, unless it has a fixed time of day.
func (r *Rules) Rewind(s *record.State, now int64) bool {
	if s.Failures > 0 {
		if shifted := s.Revised != 0 && s.FirstTry == s.RetryAt; shifted || s.FirstTry <= now+ClockStep {
			return false
		}
		s.FirstTry, s.RetryAt = now, min(s.RetryAt, now)
		return true
	}
	if s.RunningAt <= now+ClockStep || s.Resume != 0 || s.Unshifted != 0 || s.Is(record.FlagAlone) || r.Spec.Calendar != "" {
		return false
	}
	due := s.Due
	switch {
	case r.Period > 0 && r.Cron == nil:
		due -= max(s.Due-now-r.Period, 0) / r.Period * r.Period
	case r.Cron != nil && r.Cron.FollowsRealTime() && (s.Runs == 0 || s.Sent.Latest() != 0):
		if tick := r.UnsentTick(s, r.tickAfter(now)); tick < due {
			due, s.Step = tick, 0
		}
	}
	moved := due != s.Due
	s.Due = due
	return moved
}

// PassedOver counts the firings that the one s is at stands for, if it is sent at a time.
func (r *Rules) PassedOver(s *record.State, sent int64) int64 {
	if !r.Recurs() || sent <= s.Due {
		return 0
	}
	return r.After(s, sent, sent).Passed
}

// RefuseIfSpent refuses rules under which a job would never fire again.
func (r *Rules) RefuseIfSpent(s *record.State) error {
	const remedy = "so the job would never fire again: remove it instead"
	switch due := cmp.Or(s.Unshifted, s.Resume, s.Due); {
	case due > r.until:
		return payload.Invalid(payload.FieldUntil, "is before the next firing, at %s, %s", payload.UnixMilli(due), remedy)
	case s.Runs >= r.Limit:
		return payload.Invalid(payload.FieldLimit, "%d has been reached, %s", r.Limit, remedy)
	case r.Cron == nil && r.Repeat >= 0 && s.Step > r.Repeat:
		return payload.Invalid(payload.FieldRepeat, "%d has been used up, %s", r.Repeat, remedy)
	}
	return nil
}
