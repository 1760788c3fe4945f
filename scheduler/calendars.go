package scheduler

import (
	"context"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/calendar"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

// SetCalendar makes a calendar, or replaces the one with its name. From its answer on, no firing starts
// that is due in the new time off. The due times of a large tenant's jobs follow in the background.
func (s *Scheduler) SetCalendar(ctx context.Context, declared payload.Calendar) *Pending[payload.Calendar] {
	compiled, err := calendar.New(declared)
	r := &core.SetCalendar{Calendar: compiled}
	return ask(ctx, s, r, err, at(&r.Reply))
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
	return look(ctx, s, r, &r.Reply)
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

// CheckCalendar refuses what setting a calendar would refuse for its content. It needs no scheduler.
func CheckCalendar(declared payload.Calendar) error {
	_, err := calendar.New(declared)
	return err
}
