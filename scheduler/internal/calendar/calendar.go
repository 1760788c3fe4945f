// Package calendar does the arithmetic of time off and of intervals, in a time zone.
//
// Instants are milliseconds since 1970. A reading is what a clock in the zone shows,
// as the instant at which a clock in UTC would show it. A day is a reading's number of whole days.
package calendar

import (
	"cmp"
	"encoding/json"
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
)

const (
	second    = 1000
	dayLength = 24 * 3600 * second
	// Never is later than every instant.
	Never = math.MaxInt64
)

// Calendar is time off, ready to compute with. It never changes, so it is safe for concurrent use.
type Calendar struct {
	// Declared is the calendar in its plain form.
	Declared payload.Calendar
	// Encoded is that as JSON.
	Encoded []byte

	weekdays [7]bool
	dates    big.Int  // This has a bit for each date or holiday, by its day.
	windows  []window // These are in order and apart. One that crosses midnight is here at both ends of the day.
}

// window is the times of day [from, to). It may begin on the day before, or end on the day after.
type window struct{ from, to int64 }

// New checks a calendar, and refuses one that leaves no open time.
func New(declared payload.Calendar) (*Calendar, error) {
	off, err := declared.Parse()
	if err != nil {
		return nil, err
	}
	c := &Calendar{Declared: declared, windows: merged(off.Windows)}
	switch {
	case len(off.Weekdays) == len(c.weekdays):
		return nil, payload.Invalid("weekdays", "leave no open time: list the days off, and not all seven")
	case len(c.windows) > 0 && c.windows[0].to-c.windows[0].from >= dayLength:
		return nil, payload.Invalid("windows", "leave no open time: list the hours off, and leave some of the day out")
	}
	holidays, err := holidaysOf(declared.Holidays)
	if err != nil {
		return nil, err
	}
	c.Encoded, _ = json.Marshal(declared) // Text always encodes.
	for _, weekday := range off.Weekdays {
		c.weekdays[weekday] = true
	}
	for _, date := range append(holidays, off.Dates...) {
		c.dates.SetBit(&c.dates, int(dayOf(date.UnixMilli())), 1)
	}
	return c, nil
}

// InSet is the same calendar as a member of a set.
func (c *Calendar) InSet(name string) *Calendar {
	member := *c
	member.Declared.Set = name
	member.Encoded, _ = json.Marshal(member.Declared) // Text always encodes.
	return &member
}

// merged lays the windows out over three days, joins those that touch, and keeps those that reach the middle day.
func merged(given []payload.Window) (joined []window) {
	var all []window
	for _, w := range given {
		from, to := w.From.Milliseconds(), w.To.Milliseconds()
		if to < from {
			to += dayLength
		}
		all = append(all, window{from - dayLength, to - dayLength}, window{from, to}, window{from + dayLength, to + dayLength})
	}
	slices.SortFunc(all, func(a, b window) int { return cmp.Compare(a.from, b.from) })
	for _, w := range all {
		if last := len(joined) - 1; last >= 0 && w.from <= joined[last].to {
			joined[last].to = max(joined[last].to, w.to)
		} else {
			joined = append(joined, w)
		}
	}
	return slices.DeleteFunc(joined, func(w window) bool { return w.to <= 0 || w.from >= dayLength })
}

func (c *Calendar) isDayOff(day int64) bool {
	const weekdayOfDayZero = int64(time.Thursday)
	return day >= 0 && (c.weekdays[(day+weekdayOfDayZero)%7] || c.dates.Bit(int(day)) != 0)
}

// openDay is the first open day from one on, going by a step of 1 or -1.
func (c *Calendar) openDay(day, step int64) int64 {
	for c.isDayOff(day) {
		day += step
	}
	return day
}

// windowAt gives the readings at which the window that holds a reading begins and ends.
func (c *Calendar) windowAt(reading int64) (from, to int64, found bool) {
	midnight := dayOf(reading) * dayLength
	for _, w := range c.windows {
		if clock := reading - midnight; w.from <= clock && clock < w.to {
			return midnight + w.from, midnight + w.to, true
		}
	}
	return 0, 0, false
}

func (c *Calendar) isOpen(reading int64) bool {
	_, _, inWindow := c.windowAt(reading)
	return !inWindow && !c.isDayOff(dayOf(reading))
}

// stretchEnd is the end of the window that holds a reading, or else the next start of a window or of a day.
func (c *Calendar) stretchEnd(reading int64) (end int64, inWindow bool) {
	midnight := dayOf(reading) * dayLength
	for _, w := range c.windows {
		if reading < midnight+w.from {
			return midnight + w.from, false
		}
		if reading < midnight+w.to {
			return midnight + w.to, true
		}
	}
	return midnight + dayLength, false
}

// gapBefore is how long before a window's start the last window ended.
func (c *Calendar) gapBefore(start int64) int64 {
	gap := int64(dayLength)
	for _, w := range c.windows {
		since := start - w.to
		gap = min(gap, since-dayOf(since)*dayLength)
	}
	return gap
}
