package scheduler

import (
	"math"
	"time"

	"github.com/natsched/natsched/payload"
)

// never is the due time of a firing that does not come.
const never = math.MaxInt64

// first is the first due time of a job declared at now, or never.
func (r *rules) first(spec *payload.Spec, now time.Time) int64 {
	switch {
	case r.cron != nil:
		after := now.UnixMilli()
		if spec.At.After(now) {
			after = ceilUnixMilli(spec.At) - 1
		}
		return r.tickAfter(after + r.shift)
	case !spec.At.IsZero():
		return ceilUnixMilli(spec.At)
	case spec.HasDelay():
		return ceilUnixMilli(now.Add(spec.Delay))
	}
	return ceilUnixMilli(now.Add(spec.Period))
}

// firstOrRefusal is first, for a job that must fire.
func (r *rules) firstOrRefusal(spec *payload.Spec, now time.Time) (int64, error) {
	due := r.first(spec, now)
	switch {
	case due == never:
		return 0, payload.Invalid(payload.FieldCron, "%s never fires from now on: check its day, month and year", payload.Quote(spec.Cron))
	case due > r.until:
		return 0, payload.Invalid(payload.FieldUntil, "%s is before the first firing, at %s, so the job never fires: give a later time",
			payload.FormatTime(spec.Until), payload.UnixMilli(due))
	case r.cron == nil && r.recurs() && r.hasEnded(due, now):
		return 0, payload.Invalid(payload.FieldUntil, "%s leaves no firing from now on, so the job never fires: give a later time", payload.FormatTime(spec.Until))
	case due > ceilUnixMilli(now.Add(payload.MaxAhead)):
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
func (r *rules) hasEnded(first int64, now time.Time) bool {
	if r.until == math.MaxInt64 {
		return false
	}
	last := first
	if r.period > 0 {
		last += (r.until - first) / r.period * r.period
	}
	return r.until < now.UnixMilli() || last < now.Add(-payload.DefaultGrace).UnixMilli()
}

// runningFrom is the time from which a job that is declared at now follows a
// step back of the clock, or zero if it has a start to wait for first.
func (r *rules) runningFrom(spec *payload.Spec, now time.Time) int64 {
	if !r.recurs() || !spec.At.IsZero() || spec.Delay > 0 {
		return 0
	}
	return now.UnixMilli()
}

// tickAfter is the first cron tick, shifted, that is later than t.
func (r *rules) tickAfter(t int64) int64 {
	tick, ok := r.cron.Next(time.UnixMilli(t - r.shift))
	if !ok {
		return never
	}
	return tick.UnixMilli() + r.shift
}

// unsentTick is a tick or, if the job sent that before the clock stepped back, the next that it has not.
func (r *rules) unsentTick(s *state, tick int64) int64 {
	for _, sent := range s.sent {
		if sent.From <= tick && tick <= sent.Through {
			tick = r.tickAfter(sent.Through)
		}
	}
	return tick
}

// firingsIn counts the firings of the cron ticks later than after, up to through.
func (r *rules) firingsIn(after, through int64) int64 {
	if through = min(through, r.until); through <= after {
		return 0
	}
	return r.cron.Count(time.UnixMilli(after-r.shift), time.UnixMilli(through-r.shift)) * (r.repeat + 1)
}

func (r *rules) bounded(due int64) int64 {
	if due > r.until {
		return never
	}
	return due
}

// offset is the jitter of a job's next firing. It follows from the firing
// alone, so a restart keeps it.
func (r *rules) offset(s *state) int64 {
	if r.jitter == 0 || s.resume != 0 || s.is(flagAlone) {
		return 0
	}
	// The finalizer of SplitMix64.
	x := s.serial ^ uint64(s.due)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return int64((x ^ x>>31) % uint64(r.jitter+1))
}

// successor is what comes after a firing.
type successor struct {
	due    int64 // or never
	step   int64
	passed int64 // firings passed over on the way
}

// after finds what follows the firing that s is at, if that is first sent at one
// time and ends at another.
func (r *rules) after(s *state, sent, ended int64) successor {
	switch {
	case s.is(flagAlone) || !r.recurs() || s.runs+1 >= r.limit:
		return successor{due: never}
	case s.resume != 0:
		return successor{due: s.resume, step: s.step}
	}
	// Under the default policy, this firing stands for all that were due when it was sent.
	cutoff := s.due
	if !r.all && !r.skipOld {
		cutoff = max(cutoff, sent-r.offset(s))
	}
	next := successor{due: never, step: s.step + 1}
	switch repeats := r.repeat < 0 || s.step < r.repeat; {
	case repeats && r.period == 0:
		next.due = s.due
	case repeats && r.fromEnd:
		next.due = max(ended, s.due) + r.period
	case repeats:
		next.passed = max(min(cutoff, r.until)-s.due, 0) / r.period
		next.due = s.due + (next.passed+1)*r.period
	case r.cron != nil:
		next.due, next.step = r.unsentTick(s, r.tickAfter(cutoff)), 0
	}
	// A late burst is put off and not cut short, so only whole ticks are lost.
	if r.cron != nil && (r.period > 0 || next.step == 0) {
		next.passed = r.firingsIn(s.due, cutoff)
	}
	next.due = r.bounded(next.due)
	return next
}

// tooLateAt is when the firing that s is at will be skipped, or never.
func (r *rules) tooLateAt(s *state) int64 {
	if !r.skipOld || s.resume != 0 || s.is(flagAlone) {
		return never
	}
	return s.due + r.offset(s) + r.grace + 1
}

// skip passes over the firing that s is at, and those after it that are past the grace too.
func (r *rules) skip(s *state, now int64) successor { return r.skipBefore(s, now-r.grace-r.jitter) }

// skipBefore passes over the firing that s is at, and all that are due before a time.
func (r *rules) skipBefore(s *state, oldest int64) successor {
	oldest = max(oldest, s.due+1)
	left := max(r.repeat+1-s.step, 1) // an update may have cut the burst short
	switch {
	case r.cron != nil && (r.period == 0 || left-1 <= (oldest-1-s.due)/r.period):
		return successor{due: r.bounded(r.unsentTick(s, r.tickAfter(oldest-1))), passed: left + r.firingsIn(s.due, oldest-1)}
	case r.period == 0 || !r.recurs():
		return successor{due: never, passed: left}
	}
	passed := max(min(oldest-1, r.until)-s.due, 0)/r.period + 1
	return successor{due: r.bounded(s.due + passed*r.period), step: s.step, passed: passed}
}

// overtakenAt is when a failing firing must make way for the job's next, or never.
func (r *rules) overtakenAt(s *state) int64 {
	if s.failures == 0 || r.all || s.is(flagPaused) {
		return never
	}
	next := r.after(s, s.firstTry, s.firstTry)
	// A repeat that waits for this firing to end cannot come due before it does.
	if s.resume == 0 && next.step > 0 && (r.fromEnd || r.period == 0) {
		return never
	}
	return next.due
}

// clockStep is the least step back that is made up for. A smaller one, like the
// difference between two machines' clocks, is waited out.
const clockStep = 10_000

// rewind keeps a job from falling silent after the wall clock has stepped back,
// and reports whether it changed s. A period returns to its second grid point from
// now, since the first may be the one just sent. A cron entry returns to its first
// tick that it has not sent, unless it has a fixed time of day.
func (r *rules) rewind(s *state, now int64) bool {
	if s.failures > 0 {
		if s.firstTry <= now+clockStep {
			return false
		}
		s.firstTry, s.retryAt = now, min(s.retryAt, now)
		return true
	}
	if s.runningAt <= now+clockStep || s.resume != 0 || s.is(flagAlone) {
		return false
	}
	due := s.due
	switch {
	case r.period > 0 && r.cron == nil:
		due -= max(s.due-now-r.period, 0) / r.period * r.period
	case r.cron != nil && r.cron.FollowsRealTime() && (s.runs == 0 || s.sent.latest() != 0):
		if tick := r.unsentTick(s, r.tickAfter(now)); tick < due {
			due, s.step = tick, 0
		}
	}
	moved := due != s.due
	s.due = due
	return moved
}

// passedOver counts the firings that the one s is at stands for, if it is sent at a time.
func (r *rules) passedOver(s *state, sent int64) int64 {
	if !r.recurs() || sent <= s.due {
		return 0
	}
	return r.after(s, sent, sent).passed
}
