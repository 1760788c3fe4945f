package cron

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Describe says when the entry ticks, as in "at 09:00 on the first Monday of each month".
func (e *Entry) Describe() string {
	clock, isFixed := e.describeClock()
	days, needsMonth := e.describeDays()
	months := series(e.matches[month].values, func(m int) string { return time.Month(m).String() })
	switch everyMonth := len(e.matches[month].values) == 12; {
	case days == "" && isFixed:
		days = " every day"
		fallthrough
	case !needsMonth:
		if !everyMonth {
			days += " in " + months
		}
	case everyMonth:
		days += " of each month"
	default:
		days += " of " + months
	}
	if e.calendar.years != nil {
		days += " in " + series(e.calendar.years, strconv.Itoa)
	}
	return clock + days
}

func (e *Entry) describeClock() (text string, isFixed bool) {
	seconds, minutes, hours := e.matches[second].values, e.matches[minute].values, e.matches[hour].values
	onTheMinute := slices.Equal(seconds, []int{0})
	if len(seconds)*len(minutes)*len(hours) <= 6 {
		var times []string
		for _, h := range hours {
			for _, m := range minutes {
				for _, s := range seconds {
					times = append(times, strings.TrimSuffix(fmt.Sprintf("%02d:%02d:%02d", h, m, s), ":00"))
				}
			}
		}
		return "at " + english.WordSeries(times, "and"), true
	}
	switch text = cycle(minutes, "minute"); {
	case onTheMinute && slices.Equal(minutes, []int{0}):
		if len(hours) == 24 {
			return "every hour", false
		}
		return "every hour on the hour, at " + series(hours, func(h int) string { return fmt.Sprintf("%02d:00", h) }), false
	case onTheMinute:
	case len(minutes) == 60:
		text = cycle(seconds, "second")
	default:
		text = cycle(seconds, "second") + " of " + english.PluralWord(len(minutes), "minute", "") + " " + series(minutes, strconv.Itoa)
	}
	switch first, last := hours[0], hours[len(hours)-1]; {
	case len(hours) == 24:
	case last-first+1 == len(hours):
		text += fmt.Sprintf(" from %02d:00 to %02d:59", first, last)
	default:
		text += " in hours " + series(hours, strconv.Itoa)
	}
	return text, false
}

// cycle describes some of the sixty seconds or minutes.
func cycle(values []int, unit string) string {
	step := 60 / len(values)
	even := len(values) > 1 && 60%len(values) == 0
	for i, value := range values {
		even = even && value == i*step
	}
	switch {
	case even && step == 1:
		return "every " + unit
	case even:
		return fmt.Sprintf("every %d %ss", step, unit)
	}
	return "at " + english.PluralWord(len(values), unit, "") + " " + series(values, strconv.Itoa)
}

// describeDays is empty for every day, and otherwise begins with a space. It says whether "of" and a month must follow.
func (e *Entry) describeDays() (text string, needsMonth bool) {
	dates, weekdays := e.matches[dayOfMonth], e.matches[dayOfWeek]
	allDates, allWeekdays := len(dates.values) == 31, len(weekdays.values) == 7
	byDate := dates.describe(func(day int) string { return "the " + humanize.Ordinal(day) })
	byWeekday := weekdays.describe(func(day int) string { return time.Weekday(day).String() })
	switch week := dates.values; {
	case allDates && allWeekdays, e.either && (allDates || allWeekdays):
		return "", false
	case allDates:
		return " on " + byWeekday, slices.ContainsFunc(weekdays.rules, func(r dayRule) bool { return r.suffix != "" })
	case allWeekdays:
		return " on " + byDate, true
	case e.either:
		return " on every " + strings.TrimPrefix(byWeekday, "the ") + " and also on " + byDate, true
	case len(week) == 7 && week[0]%7 == 1 && week[6] == week[0]+6 && len(dates.rules)+len(weekdays.rules) == 0:
		return " on the " + nth[week[0]/7] + " " + byWeekday, true
	}
	return " on " + byWeekday + " if that is " + byDate, true
}

var nth = [...]string{"first", "second", "third", "fourth", "fifth"}

func (m match) describe(name func(int) string) string {
	parts := runs(m.values, name)
	for _, rule := range m.rules {
		parts = append(parts, rule.describe())
	}
	return english.WordSeries(parts, "and")
}

func (r dayRule) describe() string {
	day := "the " + humanize.Ordinal(r.number)
	switch {
	case r.position == dayOfWeek && r.suffix == "":
		return time.Weekday(r.number).String()
	case r.position == dayOfWeek && r.suffix == "L":
		return "the last " + time.Weekday(r.number).String()
	case r.position == dayOfWeek:
		return "the " + nth[r.suffix[1]-'1'] + " " + time.Weekday(r.number).String()
	case r.fromEnd && r.number == 0 && r.suffix == "W":
		return "the last weekday"
	case r.fromEnd && r.number == 0:
		day = "the last day"
	case r.fromEnd:
		day = "the " + humanize.Ordinal(r.number+1) + " last day"
	}
	if r.suffix == "W" {
		return "the weekday nearest " + day
	}
	return day
}

func series(values []int, name func(int) string) string {
	return english.WordSeries(runs(values, name), "and")
}

// runs names ascending values, and three or more in a row as a range.
func runs(values []int, name func(int) string) (parts []string) {
	for len(values) > 0 {
		n := 1
		for n < len(values) && values[n] == values[0]+n {
			n++
		}
		if n < 3 {
			parts, values = append(parts, name(values[0])), values[1:]
		} else {
			parts, values = append(parts, name(values[0])+" to "+name(values[n-1])), values[n:]
		}
	}
	return parts
}
