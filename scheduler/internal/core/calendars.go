package core

import (
	"bytes"
	"maps"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/calendar"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/store"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

// SetCalendar makes a calendar, or replaces the one with its name.
type SetCalendar struct {
	Call
	Calendar *calendar.Calendar
	Reply    payload.Calendar
}

// RemoveCalendar removes a calendar that no job uses.
type RemoveCalendar struct {
	Call
	Name  string
	Reply payload.Calendar
}

// Calendars lists the calendars, and gives them as they are now to compute with.
type Calendars struct {
	Call
	Reply    payload.Calendars
	Compiled timing.Calendars
}

// calendars keeps a tenant's calendars. After a change it goes through the jobs a slice at a time, beside
// requests and firing, and moves their due times. The settings say that a pass is owed, so a new leader
// starts it again. A job that comes due before its turn is caught by the agenda.
type calendars struct {
	*step
	jobs    *index.Index
	log     *committer
	pager   *pager
	flights *flights

	scan  *scan
	from  index.Slot
	slots []index.Slot
}

func (c *calendars) show(name string) payload.Calendar {
	shown := c.jobs.Calendars[name].Declared
	shown.Jobs = c.jobs.CalendarUsers[name]
	return shown
}

func (c *calendars) list(r *Calendars) {
	r.Reply.Calendars, r.Compiled = []payload.Calendar{}, maps.Clone(c.jobs.Calendars)
	for _, name := range c.jobs.CalendarNames() {
		r.Reply.Calendars = append(r.Reply.Calendars, c.show(name))
	}
}

func (c *calendars) set(wanted *calendar.Calendar) (payload.Calendar, error) {
	name, count := wanted.Declared.Name, 1
	old := c.jobs.Calendars[name]
	if old != nil && wanted.Declared.Set == "" {
		wanted = wanted.InSet(old.Declared.Set)
	}
	size := len(wanted.Encoded)
	if old != nil && bytes.Equal(old.Encoded, wanted.Encoded) {
		return c.show(name), nil
	}
	for other, kept := range c.jobs.Calendars {
		if other != name {
			count, size = count+1, size+len(kept.Encoded)
		}
	}
	// All must fit in one reply, and in one commit when compaction writes them again.
	if limit := min(c.MaxCommit, c.MaxMessage) / 2; count > payload.MaxCalendars || size > limit {
		return payload.Calendar{}, payload.Errorf(payload.CodeFull,
			"there is no room for this calendar (at most %d, of %d bytes together): remove some, or their past dates", payload.MaxCalendars, limit)
	}
	if c.jobs.CalendarUsers[name] > 0 {
		c.setRefitting(true)
	}
	c.log.write(c.log.commands().Calendar(name, wanted.Encoded))
	return c.show(name), nil
}

func (c *calendars) remove(name string) (payload.Calendar, error) {
	if c.jobs.Calendars[name] == nil {
		return payload.Calendar{}, payload.Errorf(payload.CodeNotFound, "no calendar has the name %s: list the calendars to see theirs", payload.Quote(name))
	}
	gone := c.show(name)
	if gone.Jobs > 0 {
		return gone, payload.Errorf(payload.CodeConflict, "calendar %s is in use (jobs: %d): remove them or clear their calendar first", payload.Quote(name), gone.Jobs)
	}
	c.log.write(c.log.commands().Calendar(name, nil))
	return gone, nil
}

func (c *calendars) refitting() bool { return c.jobs.Settings.Refitting }

func (c *calendars) setRefitting(owed bool) {
	if c.from, c.scan = index.FirstSlot, nil; owed != c.refitting() {
		settings := c.jobs.Settings
		settings.Refitting = owed
		c.log.write(c.log.commands().Settings(settings))
	}
}

// advance gives way to other writes. It may meet a job that it has moved forward again, which does no harm.
func (c *calendars) advance() {
	if !c.refitting() || len(c.log.queue) > 2 || !c.log.mayAccept() || c.Room.Short() {
		return
	}
	rest := store.Range{Kind: index.Jobs, From: c.from, Before: index.LastSlot, Limit: c.Limits.RefitSlice, Wanted: mayUseCalendar}
	page, ok := c.pager.page(&c.scan, scan{Range: rest})
	if !ok {
		return
	}
	c.busy = true
	c.pager.load(page.Rows)
	c.slots, c.from = c.jobs.Orders[index.Jobs].Slice(c.slots[:0], c.from, page.Before, c.Limits.RefitSlice), page.Before
	if len(c.slots) == c.Limits.RefitSlice {
		c.from = c.slots[c.Limits.RefitSlice-1].Successor()
	}
	for _, at := range c.slots {
		// A firing under way is seen to when it ends.
		if rules := c.jobs.RulesOf(at.Handle); rules.Spec.Calendar != "" && c.flights.of(at.Handle) == nil {
			if s := c.jobs.StateOf(at.Handle); rules.Refit(&s, c.now) {
				c.log.setState(at.Handle, &s)
			}
		}
	}
	if !c.from.Before(index.LastSlot) {
		c.setRefitting(false)
	}
}

// mayUseCalendar spares memory the rows that cannot have the option.
func mayUseCalendar(row *record.Row) bool {
	return bytes.Contains(row.Profile, []byte(payload.FieldCalendar))
}
