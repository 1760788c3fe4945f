package payload

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Limits of a tenant's calendars.
const (
	MaxCalendars       = 256
	MaxCalendarDates   = 4000
	MaxCalendarWindows = 48
	// LastCalendarYear is the last that dates and public holidays reach.
	LastCalendarYear = 2199
)

// OffDay says what becomes of a due time that falls in a calendar's time off.
type OffDay string

// It is dropped, or moved to the next or the previous open time.
const (
	OffDaySkip     OffDay = "skip"
	OffDayNext     OffDay = "next"
	OffDayPrevious OffDay = "previous"
)

// Calendar is a named list of time off. Each job reads it in its own zone.
type Calendar struct {
	Name     string   `json:"name"`
	Weekdays []string `json:"weekdays,omitempty"` // such as SAT
	Dates    []string `json:"dates,omitempty"`    // such as 2027-12-24
	Windows  []string `json:"windows,omitempty"`  // each day, such as 22:00-07:00; the end is open
	Holidays string   `json:"holidays,omitempty"` // a country or region, such as US or DE-BY
	Quiet    bool     `json:"quiet,omitempty"`    // days off bar all sending, as windows do, and do not only choose due times
	Set      string   `json:"set,omitempty"`      // the set that declares it, if one does
	Jobs     int      `json:"jobs,omitempty"`     // in a reply, how many jobs use it
	Warning  string   `json:"warning,omitempty"`  // in a reply, that it leaves some jobs no firing, or that its holidays cannot be relied on
}

// Calendars lists a tenant's calendars by name.
type Calendars struct {
	Calendars []Calendar `json:"calendars"`
}

// CalendarRef names a calendar.
type CalendarRef struct {
	Name string `json:"name"`
}

// Validate checks and tidies the name.
func (r *CalendarRef) Validate() error { return tidyCalendarName("name", &r.Name) }

func tidyCalendarName(field Field, name *string) error {
	if *name = strings.TrimSpace(*name); !tenantName.MatchString(*name) {
		return Invalid(field, "%s is not a calendar's name: use up to 64 letters, digits, hyphens and underscores", Quote(*name))
	}
	return nil
}

func tidyCalendar(s *Spec) error {
	if s.Calendar == "" {
		return nil
	}
	return tidyCalendarName(FieldCalendar, &s.Calendar)
}

// TimeOff is a calendar's lists as numbers, each sorted and without repeats.
type TimeOff struct {
	Weekdays []time.Weekday
	Dates    []time.Time // midnights in UTC
	Windows  []Window
}

// Window is a part of each day, as times since midnight. It runs past midnight if To is the earlier.
type Window struct{ From, To time.Duration }

func (w Window) String() string {
	clock := func(d time.Duration) string {
		if d == day {
			return "24:00"
		}
		return strings.TrimSuffix(time.Time{}.Add(d).Format(time.TimeOnly), ":00")
	}
	return clock(w.From) + "-" + clock(w.To)
}

// Parse checks the calendar and puts it in its plain form. Only the scheduler knows which countries have holidays.
func (c *Calendar) Parse() (off TimeOff, err error) {
	if err := cmp.Or(tidyCalendarName("name", &c.Name), checkSetName(c.Set)); err != nil {
		return off, err
	}
	if off.Weekdays, err = parseList("weekdays", c.Weekdays, 7, parseWeekdays, cmp.Compare); err != nil {
		return off, err
	}
	if off.Dates, err = parseList("dates", c.Dates, MaxCalendarDates, ParseDates, time.Time.Compare); err != nil {
		return off, err
	}
	byStart := func(a, b Window) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) }
	if off.Windows, err = parseList("windows", c.Windows, MaxCalendarWindows, parseWindow, byStart); err != nil {
		return off, err
	}
	*c = Calendar{
		Name:     c.Name,
		Set:      c.Set,
		Quiet:    c.Quiet,
		Weekdays: formatList(off.Weekdays, func(d time.Weekday) string { return strings.ToUpper(d.String()[:3]) }),
		Dates:    formatList(off.Dates, func(t time.Time) string { return t.Format(time.DateOnly) }),
		Windows:  formatList(off.Windows, Window.String),
		Holidays: strings.ReplaceAll(strings.ToUpper(strings.TrimSpace(c.Holidays)), "_", "-"),
	}
	return off, nil
}

func parseList[T any](name Field, texts []string, most int, parse func(string) ([]T, error), compare func(a, b T) int) (all []T, _ error) {
	for _, text := range texts {
		items, err := parse(strings.TrimSpace(text))
		if err != nil {
			return nil, Invalid(name, "hold %s, which %v", Quote(text), err)
		}
		if all = append(all, items...); len(all) > 16*MaxCalendarDates {
			break // Ranges could otherwise fill memory.
		}
	}
	slices.SortFunc(all, compare)
	read := len(all)
	if all = slices.CompactFunc(all, func(a, b T) bool { return compare(a, b) == 0 }); len(all) > most || read > 16*MaxCalendarDates {
		return nil, Invalid(name, "are over the limit of %d: give fewer", most)
	}
	return all, nil
}

func formatList[T any](items []T, format func(T) string) (texts []string) {
	for _, item := range items {
		texts = append(texts, format(item))
	}
	return texts
}

var (
	errNotWeekday = errors.New("is not a weekday: use names from SUN to SAT")
	errNotWindow  = errors.New("is not two different times of day: write it like 22:00-07:00")
	rangeMark     = regexp.MustCompile(`(?i)\s*(?:-|–|—|\.\.|\sto\s)\s*`)
)

// ParseWeekday reads a weekday's English name, or its first three letters or more.
func ParseWeekday(text string) (time.Weekday, bool) {
	for d := time.Sunday; d <= time.Saturday; d++ {
		if len(text) >= 3 && hasPrefixFold(d.String(), text) {
			return d, true
		}
	}
	return 0, false
}

func parseWeekdays(text string) ([]time.Weekday, error) {
	ends := rangeMark.Split(text, 2)
	first, firstOK := ParseWeekday(ends[0])
	last, lastOK := ParseWeekday(ends[len(ends)-1])
	if !firstOK || !lastOK {
		return nil, errNotWeekday
	}
	days := []time.Weekday{first}
	for d := first; d != last; days = append(days, d) {
		d = (d + 1) % 7
	}
	return days, nil
}

func parseWindow(text string) ([]Window, error) {
	if ends := rangeMark.Split(text, 2); len(ends) == 2 {
		from, fromOK := ParseClock(ends[0])
		to, toOK := ParseClock(ends[1])
		if ends[1] == "24:00" || toOK && to == 0 && from != 0 {
			to, toOK = day, true
		}
		if fromOK && toOK && from != to {
			return []Window{{from.Truncate(time.Second), to.Truncate(time.Second)}}, nil
		}
	}
	return nil, errNotWindow
}
