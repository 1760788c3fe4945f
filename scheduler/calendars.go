package scheduler

import (
	"context"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/calendar"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

// SetCalendar makes a calendar, or replaces the one with its name. From its answer on, no firing starts
// that is due in the new time off. The due times of a large tenant's jobs follow in the background.
func (s *Scheduler) SetCalendar(ctx context.Context, declared payload.Calendar) *Pending[payload.Calendar] {
	compiled, err := calendar.Declare(declared)
	r := &core.SetCalendar{Calendar: compiled}
	return ask(ctx, s, r, err, func() payload.Calendar { return s.withHolidayWarning(r.Reply, compiled) })
}

// withHolidayWarning gives a year's notice of the end of a calendar's known holidays.
func (s *Scheduler) withHolidayWarning(shown payload.Calendar, compiled *calendar.Calendar) payload.Calendar {
	warning := compiled.HolidayWarning(s.Now().AddDate(1, 0, 0))
	if warning != "" && shown.Warning != "" {
		shown.Warning += "; "
	}
	shown.Warning += warning
	return shown
}

// RemoveCalendar removes a calendar that no job uses, and returns it.
func (s *Scheduler) RemoveCalendar(ctx context.Context, ref payload.CalendarRef) *Pending[payload.Calendar] {
	err := ref.Validate()
	r := &core.RemoveCalendar{Name: ref.Name}
	return ask(ctx, s, r, err, at(&r.Reply))
}

// Calendars lists the calendars by name.
func (s *Scheduler) Calendars(ctx context.Context) (payload.Calendars, error) {
	r := new(core.Calendars)
	listed, err := look(ctx, s, r, &r.Reply)
	for i, shown := range listed.Calendars {
		listed.Calendars[i] = s.withHolidayWarning(shown, r.Compiled[shown.Name])
	}
	return listed, err
}

// Preview is the function [Preview] with the tenant's dialect and calendars.
func (s *Scheduler) Preview(ctx context.Context, q payload.PreviewQuery) (_ payload.Preview, err error) {
	var calendars timing.Calendars
	if q.Calendar != "" {
		r := new(core.Calendars)
		if calendars, err = look(ctx, s, r, &r.Compiled); err != nil {
			return payload.Preview{}, err
		}
	}
	return timing.Preview(q, s.cfg.Dialect, calendars, s.Now())
}

// CalendarCheck gives a function that refuses a job which a calendar leaves no firing. It needs no scheduler, and leaves other faults to one.
func CalendarCheck(declared payload.Calendar) (func(payload.Spec, time.Time) error, error) {
	compiled, err := calendar.Declare(declared)
	return func(spec payload.Spec, now time.Time) error {
		preview, err := timing.Preview(payload.PreviewQuery{Spec: spec, Count: 1}, "", timing.Calendars{spec.Calendar: compiled}, now)
		if err == nil && len(preview.Next) == 0 {
			return payload.Invalid(payload.FieldCalendar, "%s leaves the job no firing: change the schedule, or move firings with off_day", payload.Quote(spec.Calendar))
		}
		return nil
	}, err
}
