package cron

import (
	"slices"
	"strings"
	"time"
)

// Readings gives the different ways in which the dialects that accept an entry read it. Each way
// lists the dialects' entries. Only an entry of six fields can have more than one.
func Readings(expr string, zone *time.Location) (ways [][]*Entry) {
	for _, dialect := range [...]Dialect{Unix, Spring, Quartz} {
		entry, err := Parse(expr, dialect, zone)
		if err != nil {
			continue
		}
		if i := slices.IndexFunc(ways, func(way []*Entry) bool { return way[0].Matches(entry) }); i >= 0 {
			ways[i] = append(ways[i], entry)
		} else {
			ways = append(ways, []*Entry{entry})
		}
	}
	return ways
}

// Matches reports whether two entries pick the same clock readings.
func (e *Entry) Matches(other *Entry) bool {
	a, b := &e.calendar, &other.calendar
	return a.seconds == b.seconds && a.minutes == b.minutes && a.hours == b.hours && a.months == b.months && a.days == b.days && slices.Equal(a.years, b.years)
}

// InRealTime respells an entry that covers every hour, such as "0 0-23 * * *", so that it follows
// real time through a clock change. It reports false if the entry needs no respelling.
// The rule itself goes by the spelling, since stored entries must keep their meaning.
func (e *Entry) InRealTime() (string, bool) {
	if e.realTime || e.calendar.hours.size() < 24 {
		return "", false
	}
	words := slices.Clone(e.words)
	words[hour] = "*"
	if e.withoutSeconds {
		words = words[1:]
	}
	return strings.Join(words, " "), true
}

// AsksForOpenDay reports whether a day has Quartz's C, which means the first open day from then on.
func (e *Entry) AsksForOpenDay() bool {
	return strings.ContainsAny(e.words[dayOfMonth]+e.words[dayOfWeek], "Cc")
}
