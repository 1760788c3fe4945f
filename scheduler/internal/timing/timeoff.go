package timing

import (
	"cmp"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/calendar"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// mostCounted bounds the count of missed firings under a calendar, since each has to be found.
const mostCounted = 1000

// Calendars are a tenant's, by name.
type Calendars map[string]*calendar.Calendar

// With gives rules that look their calendar up each time, and so follow its changes. Until then, rules know no time off.
// They are for one goroutine.
func (r *Rules) With(calendars Calendars) *Rules {
	if r.Spec.Calendar == "" {
		return r
	}
	bound := *r
	bound.calendars, bound.clock = calendars, &calendar.Clock{Zone: r.zone}
	return &bound
}

// policy has no calendar if the job has none.
func (r *Rules) policy() calendar.Policy {
	if r.calendars == nil {
		return calendar.Policy{}
	}
	return calendar.Policy{Calendar: r.calendars[r.Spec.Calendar], Clock: r.clock, OffDay: r.offDay, Lead: calendar.Margin + r.jitter}
}

func (r *Rules) defaultOffDay() payload.OffDay {
	if !r.Recurs() || r.Cron != nil && r.Cron.AsksForOpenDay() {
		return payload.OffDayNext
	}
	return payload.OffDaySkip
}

// follows reports whether a calendar has a say in the due time of the firing that s is at. It has none in that of
// a retry, a snooze or a manual run, though it may keep them waiting: see [Rules.StartsAt].
func follows(s *record.State) bool {
	return s.Resume == 0 && s.Failures == 0 && s.RetryAt == 0 && !s.Is(record.FlagAlone)
}

// InTimeOff reports whether the firing that s is at is due in time off, as it may be after its calendar has changed.
func (r *Rules) InTimeOff(s *record.State) bool {
	p := r.policy()
	return p.Calendar != nil && follows(s) && !p.IsOpen(s.Due)
}

// ticksFrom gives the job's ticks, of which one is known. Those of a period lie on a grid through it.
func (r *Rules) ticksFrom(known int64) calendar.Ticks {
	return func(after int64) int64 {
		switch {
		case r.HasTicks():
			return r.tickAfter(after)
		case after < known:
			return known
		case r.Period == 0 || !r.Recurs():
			return record.Never
		}
		return known + ((after-known)/r.Period+1)*r.Period
	}
}

// openAfter is the first firing later than after, from a tick on, that the job has not sent.
func (r *Rules) openAfter(p calendar.Policy, s *record.State, from, after int64) (next Successor) {
	ticks := r.ticksFrom(from)
	if from == after && s.Tick == 0 && from == s.Due {
		from = ticks(after) // That tick was not moved, so this spares a look at it.
	}
	next.Tick, next.Due = p.Next(ticks, from, after)
	for _, sent := range s.Sent {
		if r.HasTicks() && sent.From <= next.Due && next.Due <= sent.Through {
			next.Tick, next.Due = p.Next(ticks, next.Tick, sent.Through)
		}
	}
	if next.Tick == next.Due {
		next.Tick = 0
	}
	return next
}

// openAfterFiring is the firing that follows the one that s is at.
func (r *Rules) openAfterFiring(p calendar.Policy, s *record.State) Successor {
	from := cmp.Or(s.Tick, s.Due)
	if r.Cron == nil || r.Shift != 0 || p.OffDay != payload.OffDayNext {
		return r.openAfter(p, s, from, s.Due)
	}
	// An entry has the same times on each of its days, so ticks that are moved to today meet today's own.
	tick := max(r.tickAfter(s.Due), from)
	if p.AreOpenOnOneDay(s.Due, tick) && tick > s.Sent.Latest() {
		return Successor{Due: tick}
	}
	if from >= s.Due {
		from = tick
	}
	return r.openAfter(p, s, from, s.Due)
}

// openThrough passes over the firings after the one that s is at, up to a time, and counts them.
func (r *Rules) openThrough(p calendar.Policy, s *record.State, through int64) Successor {
	next := r.openAfterFiring(p, s)
	passed := int64(0)
	for ; next.Due <= min(through, r.until); passed++ {
		after := next.Due
		if passed >= mostCounted-1 {
			after = through
		}
		next = r.openAfter(p, s, cmp.Or(next.Tick, next.Due), after)
	}
	if next.Due, next.Passed = r.Bounded(next.Due), passed; r.HasTicks() {
		next.Passed *= r.Repeat + 1
	}
	return next
}

// afterInCalendar is [Rules.After] for a job with a calendar. Time off cuts a burst short.
func (r *Rules) afterInCalendar(p calendar.Policy, s *record.State, cutoff, ended int64) (next Successor) {
	repeats, from := r.Repeat < 0 || s.Step < r.Repeat, max(ended, s.Due)
	switch {
	case !repeats && !r.HasTicks():
		return Successor{Due: record.Never}
	case repeats && (r.HasTicks() || r.Period == 0):
		if next = r.afterAnyTime(s, cutoff, ended); next.Due != record.Never && p.IsOpen(next.Due) {
			next.Tick, next.Passed = cmp.Or(s.Tick, s.Due), r.openThrough(p, s, cutoff).Passed
			return next
		}
		return r.openThrough(p, s, cutoff)
	case repeats && r.fromEnd:
		next = r.openAfter(p, s, from+r.Period, from)
		next.Due = r.Bounded(next.Due)
	default:
		next = r.openThrough(p, s, cutoff)
	}
	if repeats {
		next.Step = s.Step + 1
	}
	return next
}

// CheckCalendar refuses rules that name a calendar which the tenant does not have.
func (r *Rules) CheckCalendar() error {
	if name := r.Spec.Calendar; name != "" && r.calendars[name] == nil {
		return payload.Invalid(payload.FieldCalendar, "%s does not exist: set the calendar first, or check its spelling", payload.Quote(name))
	}
	return nil
}

// Begin takes a job's first due time out of its calendar's time off, or refuses a job that would never fire.
func (r *Rules) Begin(s *record.State, now int64) error {
	p := r.policy()
	if s.Tick = 0; p.Calendar == nil {
		return nil
	}
	if !r.Recurs() && s.Due < now && (!p.IsOpen(s.Due) || !p.IsOpen(now)) {
		s.Due = now // A time in the past means now.
	}
	first, after := s.Due, min(now, s.Due-1)
	if first < now && !p.IsOpen(now) {
		after = now // A start in the past must not fire at once, in time off.
	}
	next := r.openAfter(p, s, first, after)
	if !r.Recurs() && next.Due == record.Never && p.OffDay != payload.OffDaySkip {
		next = Successor{Tick: first, Due: makeUp(p, first, now)}
	}
	if r.Bounded(next.Due) == record.Never || !p.IsOpen(next.Due) {
		return payload.Invalid(payload.FieldCalendar, "%s leaves the job no firing, from its first at %s on: change the schedule or its end, or move firings with Sched-Off-Day",
			payload.Quote(r.Spec.Calendar), payload.UnixMilli(first))
	}
	s.Tick, s.Due = next.Tick, next.Due
	return nil
}

// makeUp gives an open time for a tick whose proper one has gone by.
func makeUp(p calendar.Policy, tick, now int64) int64 {
	if p.OffDay == payload.OffDayPrevious {
		// It is too late for the whole lead, but perhaps not for going out before the window.
		proper := p.Move(tick)
		if p.Lead = 1; proper <= now && now <= p.Move(tick) && p.IsOpen(now) {
			return now
		}
	}
	p.OffDay = payload.OffDayNext
	if moved := p.Move(tick); moved >= now {
		return moved
	}
	return p.Move(now)
}

// Refit moves a job to [Rules.Refitted], and reports whether that changed it.
// A job with no firing left waits for its due time, in case its calendar changes again.
func (r *Rules) Refit(s *record.State, now int64) bool {
	next := r.Refitted(s, now)
	if !r.Recurs() && s.Tick != 0 {
		// Only a job with progress waits for its change to be written, and otherwise a crash could send it under two ids.
		next.Tick = cmp.Or(next.Tick, next.Due)
	}
	if next.Due == record.Never || next.Due == s.Due && next.Tick == s.Tick {
		return false
	}
	wait := s.Wait
	next.MoveTo(s)
	if wait <= r.jitter {
		s.Wait = wait
	}
	return true
}

// IsStranded reports whether the calendar leaves a job no firing.
func (r *Rules) IsStranded(s record.State, now int64) bool {
	if r.InTimeOff(&s) {
		r.Refit(&s, now)
	}
	return r.InTimeOff(&s)
}

// Refitted gives the firing that s is at as it stands under the job's present calendar, or with none.
// A tick that has fired does not come back, and one that was waiting for open time is not lost.
func (r *Rules) Refitted(s *record.State, now int64) Successor {
	p, same := r.policy(), Successor{Due: s.Due, Step: s.Step, Tick: s.Tick}
	if p.Calendar == nil {
		if s.Tick == 0 && cmp.Or(s.ShiftedTo, s.Due) == s.Due {
			return same
		}
		p = calendar.Policy{Calendar: new(calendar.Calendar), Clock: &calendar.Clock{Zone: time.UTC}, OffDay: r.defaultOffDay()}
	}
	inBurst, isOpen := r.HasTicks() && s.Step > 0, p.IsOpen(s.Due)
	if !follows(s) || isOpen && (s.Due <= now || inBurst && s.Unshifted == 0) {
		return same
	}
	if s.Unshifted != 0 {
		same.Due = refitShifted(p, s, now)
		return same
	}
	tick, after := cmp.Or(s.Tick, s.Due), min(now, s.Due-1)
	if inBurst {
		return r.openThrough(p, s, s.Due)
	}
	next := r.openAfter(p, s, tick, after)
	if p.OffDay != payload.OffDaySkip && p.Move(tick) <= after {
		if next.Tick, next.Due = tick, min(next.Due, makeUp(p, tick, now)); isOpen {
			next.Due = min(next.Due, s.Due)
		}
	}
	next.Due, next.Step = r.Bounded(next.Due), s.Step
	return next
}
