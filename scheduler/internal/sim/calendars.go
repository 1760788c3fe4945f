package sim

import (
	"cmp"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/calendar"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/record"
)

const calendarName = "off"

// changeCalendar closes a few of the coming seconds, or tries to remove the calendar.
func (c *clients) changeCalendar(t *term) {
	if c.oneIn(8) {
		c.send(t, &core.RemoveCalendar{Name: calendarName}, ignore)
		return
	}
	from := c.wall().UTC().Add(c.upTo(2 * sec))
	window := from.Format(time.TimeOnly) + "-" + from.Add(sec+c.upTo(2*sec)).Format(time.TimeOnly)
	compiled, err := calendar.New(payload.Calendar{Name: calendarName, Windows: []string{window}})
	if err != nil {
		failf("the window %s is refused: %v", window, err)
	}
	c.send(t, &core.SetCalendar{Calendar: compiled}, ignore)
}

// followsCalendar reports whether a new state only moves the job's tick, and not to before its time.
func (j *job) followsCalendar(s *record.State) bool {
	tick := func(s *record.State) int64 { return cmp.Or(s.Tick, s.Scheduled().Due) }
	meetsSent := j.recurs && j.Sent.Latest() >= tick(&j.State) // A tick may move to a due time that has been sent.
	return j.hasCalendar && (tick(s) == tick(&j.State) || meetsSent) && (s.Due >= tick(s) || s.Unshifted != 0)
}
