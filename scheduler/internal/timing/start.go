package timing

import (
	"github.com/natsched/natsched/scheduler/internal/calendar"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// StartsAt is when the firing that s is at next goes out, or must die: by its due time, which
// includes any shift, and its jitter, backoff, snooze and calendar. A time that has gone by means now.
//
// Whatever sends a firing, or says when that will be, asks this.
func (r *Rules) StartsAt(s *record.State, now int64) int64 {
	start, p := r.readyAt(s, now), r.policy()
	if p.Calendar == nil || s.ByHand {
		return start
	}
	if start < now {
		if opens := p.SendableFrom(now); opens > now {
			return opens
		}
	}
	return p.SendableFrom(start)
}

// readyAt is [Rules.StartsAt] if the calendar bars nothing from now on.
func (r *Rules) readyAt(s *record.State, now int64) int64 {
	switch {
	case s.Failures > 0:
		return min(s.RetryAt, r.OvertakenAt(s))
	case s.RetryAt != 0:
		return max(s.Due, s.RetryAt) // It has been snoozed.
	}
	// The time off that it has waited out so far does not make it late.
	return max(s.Due+r.jitterOf(s), min(s.Next(), now))
}

// WaitsOutTimeOff reports whether the calendar keeps a firing from going out when it otherwise would.
func (r *Rules) WaitsOutTimeOff(s *record.State, now int64) bool {
	return r.Spec.Calendar != "" && r.StartsAt(s, now) > max(r.readyAt(s, now), now)
}

// Plan brings the firing's [record.State.Next] into line with [Rules.StartsAt], and reports whether that changed it.
// It is stored, since a replay must put jobs in the same order with no clock, and whatever the calendars were then.
func (r *Rules) Plan(s *record.State, now int64) bool {
	plain := r.jitter == 0 && r.Spec.Calendar == ""
	if plain && s.Wait == 0 || s.Due == record.Never {
		return false
	}
	before := s.Wait
	s.Wait = r.next(s, now) - s.Due
	return s.Wait != before
}

func (r *Rules) next(s *record.State, now int64) int64 {
	switch {
	case s.Is(record.FlagDead | record.FlagKept):
		return s.Due
	case s.Failures > 0 || s.RetryAt != 0:
		return max(s.Due, min(s.Next(), now)) // It has gone out once, and a retry's time is no part of the order.
	}
	start := r.StartsAt(s, now)
	if !s.Fires() || r.InTimeOff(s) || r.TooLateAt(s) <= start {
		return r.readyAt(s, now) // It does not go out when the time off ends.
	}
	return start
}

// RetryAt is when a firing that has failed or been snoozed goes out again, or zero if it will not.
func (r *Rules) RetryAt(s *record.State, now int64) int64 {
	if s.RetryAt == 0 || s.Is(record.FlagGivenUp) {
		return 0
	}
	start := r.StartsAt(s, now)
	if start >= min(r.OvertakenAt(s), r.TooLateAt(s)) {
		return 0
	}
	return start
}

// jitterOf keeps the jitter that a firing has, through a shift or an import. A new one follows from the firing alone.
func (r *Rules) jitterOf(s *record.State) int64 {
	if r.jitter == 0 || s.Resume != 0 || s.Is(record.FlagAlone) {
		return 0
	}
	most := r.jitter
	if p := r.policy(); p.Calendar != nil {
		// It stops short of time off by the margin, or by half of what room there is.
		room := p.OpenFor(s.Due, most+calendar.Margin)
		most = min(most, max(room-calendar.Margin, room/2))
	}
	if 0 < s.Wait && s.Wait <= most {
		return s.Wait
	}
	return Scatter(s.Serial, s.Due, most)
}

// Scatter gives a number from zero up to a limit, which looks random and follows from its arguments alone.
func Scatter(serial uint64, salt, limit int64) int64 {
	// This is the finalizer of SplitMix64.
	x := serial ^ uint64(salt)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return int64((x ^ x>>31) % uint64(limit+1))
}
