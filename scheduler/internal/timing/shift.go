package timing

import (
	"cmp"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/calendar"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// ShiftBy moves the firing that s is at. It moves the time as it was before the calendar adjusted it, and then applies the calendar.
func (r *Rules) ShiftBy(s *record.State, by, now int64) {
	moved := func(t int64) int64 { return min(max(t+by, 1), now+2*payload.MaxAhead.Milliseconds()) }
	s.ByHand = false
	if s.RetryAt != 0 {
		// The firing has been tried, so it keeps its due time and its id. It stands for the
		// later ones that it passes, which would otherwise take its place at their own times.
		overtaken := r.OvertakenAt(s)
		s.RetryAt = moved(min(s.RetryAt, overtaken))
		if s.RetryAt >= overtaken || s.Failures > 0 && s.FirstTry > now {
			s.FirstTry = max(s.RetryAt, now)
		}
		return
	}
	jitter := r.jitterOf(s)
	switch {
	case s.Resume != 0 || s.Is(record.FlagAlone):
		s.Due = moved(s.Due)
	case r.Recurs():
		to := moved(r.unadjusted(s))
		s.Unshifted, s.ShiftedTo, s.Due = cmp.Or(s.Unshifted, s.Due), to, to
	default:
		s.Due, s.Tick = moved(cmp.Or(s.Tick, s.Due)), 0
	}
	s.Flags &^= record.FlagWasHeld
	if r.Spec.Calendar != "" {
		r.Refit(s, now)
	}
	s.Wait = jitter
	r.Plan(s, now)
}

// unadjusted is the time that a recurring job's firing would have with no calendar. Of ticks that meet, it is the
// one that was not moved, or else the first.
func (r *Rules) unadjusted(s *record.State) int64 {
	p := r.policy()
	if s.Unshifted != 0 {
		return cmp.Or(s.ShiftedTo, s.Due)
	}
	inBurst := r.HasTicks() && s.Step > 0
	if p.Calendar == nil || s.Tick == 0 || inBurst || p.OffDay == payload.OffDaySkip {
		return s.Due
	}
	ticks := r.ticksFrom(s.Tick)
	if ticks(s.Due-1) == s.Due {
		return s.Due
	}
	for tick, looked := s.Tick, 0; tick != record.Never && looked < mostCounted; tick, looked = ticks(tick), looked+1 {
		if p.Move(tick) == s.Due {
			return tick
		}
	}
	return s.Due
}

// refitShifted gives the due time of a recurring job's firing that was shifted. That is off the schedule, so it is never dropped.
func refitShifted(p calendar.Policy, s *record.State, now int64) int64 {
	to := cmp.Or(s.ShiftedTo, s.Due)
	if p.IsOpen(to) && to == s.Due {
		return to
	}
	if moved := p.Move(to); moved >= now {
		return moved
	}
	return makeUp(p, to, now)
}
