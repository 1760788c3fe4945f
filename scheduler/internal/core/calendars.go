package core

import (
	"bytes"
	"fmt"
	"maps"
	"strings"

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
// requests and firing, and moves their times. The settings say that a pass is owed, so a new leader
// starts it again. A job that comes due before its turn is caught by the agenda.
type calendars struct {
	*step
	jobs    *index.Index
	log     *committer
	pager   *pager
	flights *flights
	agenda  *agenda

	scan        *scan
	from        index.Slot
	slots       []index.Slot
	warned      bool  // This pass has met a job that is left no firing.
	holidaysDue int64 // The holidays are next checked then.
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
	shown := c.show(name)
	shown.Warning = c.strandedBy(name)
	return shown, nil
}

// strandedBy names some jobs that a calendar leaves no firing. It looks only at those that are due first, and leaves the rest to the log.
func (c *calendars) strandedBy(name string) (warning string) {
	const mostNamed = 5
	if c.jobs.CalendarUsers[name] == 0 {
		return ""
	}
	var ids []string
	c.slots = c.jobs.Orders[index.Jobs].Slice(c.slots[:0], index.FirstSlot, index.LastSlot, c.Limits.visits())
	for _, at := range c.slots {
		rules := c.jobs.RulesOf(at.Handle)
		if rules.Spec.Calendar != name || !rules.IsStranded(c.jobs.StateOf(at.Handle), c.now) {
			continue
		}
		if len(ids) == mostNamed {
			ids = append(ids, "and more")
			break
		}
		ids = append(ids, payload.Quote(c.jobs.JobID(at.Handle)))
	}
	if len(ids) == 0 {
		return ""
	}
	return fmt.Sprintf("calendar %s leaves these jobs no firing: %s; change it, or their schedule or off_day", payload.Quote(name), strings.Join(ids, ", "))
}

// checkHolidays warns once a day of each calendar whose holidays cannot be relied on for the coming year.
func (c *calendars) checkHolidays() {
	const day = 24 * 3600 * 1000
	if c.now < c.holidaysDue {
		return
	}
	c.holidaysDue = c.now + day
	for _, name := range c.jobs.CalendarNames() {
		if warning := c.jobs.Calendars[name].HolidayWarning(c.Wall.AddDate(1, 0, 0)); warning != "" {
			c.warn(warning, "")
		}
	}
}

// owePlanning adds to the first commit of a term. Jobs from a build that did not store their waits get them by a pass, and are placed
// by their due times until then. So a removal by time that was stored then still takes the same jobs.
func owePlanning(w record.Writer, jobs *index.Index) record.Writer {
	settings := jobs.Settings
	if settings.Planned {
		return w
	}
	settings.Planned, settings.Refitting = true, jobs.Count[index.Jobs] > 0
	return w.Settings(settings)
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
	c.from, c.scan, c.warned = index.FirstSlot, nil, false
	if owed != c.refitting() {
		settings := c.jobs.Settings
		settings.Refitting = owed
		c.log.write(c.log.commands().Settings(settings))
	}
}

// advance gives way to other writes. It may meet a job that it has moved forward again, which does no harm.
func (c *calendars) advance() {
	c.checkHolidays()
	if !c.refitting() || len(c.log.queue) > 2 || !c.log.mayAccept() || c.Room.Short() {
		return
	}
	rest := store.Range{Kind: index.Jobs, From: c.from, Before: index.LastSlot, Limit: c.Limits.RefitSlice, Wanted: mayMove}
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
		if s := c.jobs.StateOf(at.Handle); c.flights.current(at.Handle, &s) == nil {
			c.refit(at.Handle)
		}
	}
	if !c.from.Before(index.LastSlot) {
		c.setRefitting(false)
	}
}

func (c *calendars) refit(h index.Handle) {
	s, rules := c.jobs.StateOf(h), c.jobs.RulesOf(h)
	hasCalendar := rules.Spec.Calendar != ""
	if hasCalendar && rules.Refit(&s, c.now) || rules.Plan(&s, c.now) {
		c.log.setState(h, &s)
	} else if hasCalendar {
		c.agenda.calendarChanged(h)
	}
	if !c.warned && rules.InTimeOff(&s) {
		c.warned = true
		c.warn("calendar "+rules.Spec.Calendar+" leaves this job no firing, and perhaps others: they are listed with no next time", c.jobs.JobID(h))
	}
}

// mayMove spares memory the rows that can have neither option.
func mayMove(row *record.Row) bool {
	return bytes.Contains(row.Profile, []byte(payload.FieldCalendar)) || bytes.Contains(row.Profile, []byte(payload.FieldJitter))
}
