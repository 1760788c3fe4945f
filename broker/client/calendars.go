package client

import (
	"context"

	"github.com/natsched/natsched/payload"
)

// SetCalendar makes a calendar, or replaces the one with its name, and returns it in its plain form.
// The jobs that use it follow the change.
func (c *Client) SetCalendar(ctx context.Context, calendar payload.Calendar) (payload.Calendar, error) {
	return ask[payload.Calendar](ctx, c, payload.OpSetCalendar, calendar)
}

// RemoveCalendar removes a calendar and returns it. It fails with [payload.ErrConflict] while a job uses it.
func (c *Client) RemoveCalendar(ctx context.Context, name string) (payload.Calendar, error) {
	return ask[payload.Calendar](ctx, c, payload.OpRemoveCalendar, payload.CalendarRef{Name: name})
}

// Calendars lists the calendars by name, each with the number of jobs that use it.
func (c *Client) Calendars(ctx context.Context) ([]payload.Calendar, error) {
	reply, err := call[payload.Calendars](ctx, c, c.newRequest(payload.OpCalendars, nil, nil))
	return reply.Calendars, err
}
