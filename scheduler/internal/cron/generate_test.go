package cron_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/natsched/natsched/scheduler/internal/cron"
)

// model is a generated entry: its text, and its meaning built beside the text
// with no help from the parser or gronx.
type model struct {
	expr                    string
	dialect                 cron.Dialect
	seconds, minutes, hours []int
	onDay                   func(reading time.Time) bool
	realTime                bool
}

func (m model) matchesMinute(reading time.Time) bool {
	return slices.Contains(m.hours, reading.Hour()) && slices.Contains(m.minutes, reading.Minute()) && m.onDay(reading)
}

type generator struct{ *rand.Rand }

func (g generator) between(low, high int) int { return low + g.IntN(high-low+1) }

// list makes a field of values, ranges and steps over low to high.
func (g generator) list(low, high int, names string) (text string, values []int) {
	spell := func(n int) string {
		if names != "" && g.IntN(2) == 0 {
			return strings.Fields(names)[n-low]
		}
		return strconv.Itoa(n)
	}
	var terms []string
	for range g.between(1, 3) {
		from, to, step := g.between(low, high), g.between(low, high), g.between(1, (high-low)/2)
		switch g.IntN(5) {
		case 0:
			to, terms = from, append(terms, spell(from))
		case 1:
			step, terms = 1, append(terms, spell(from)+"-"+spell(to))
		case 2:
			terms = append(terms, fmt.Sprintf("%s-%s/%d", spell(from), spell(to), step))
		case 3:
			from, to, terms = low, high, append(terms, fmt.Sprintf("*/%d", step))
		case 4:
			to, terms = high, append(terms, fmt.Sprintf("%s/%d", spell(from), step))
			if low == 0 && high == 6 && (7-from)%step == 0 {
				values = append(values, 0) // a Unix week runs on to 7, Sunday again
			}
		}
		for n, i := from, 0; ; n, i = low+(n+1-low)%(high-low+1), i+1 {
			if i%step == 0 {
				values = append(values, n)
			}
			if n == to {
				break
			}
		}
	}
	slices.Sort(values)
	return strings.Join(terms, ","), slices.Compact(values)
}

type dayTest func(reading time.Time) bool

func anyDay(time.Time) bool { return true }

func lastDay(t time.Time) int { return t.AddDate(0, 0, 1-t.Day()).AddDate(0, 1, -1).Day() }

// isNearestWeekday reports whether t is the weekday of its month nearest to day.
func isNearestWeekday(t time.Time, day int) bool {
	if day < 1 || day > lastDay(t) {
		return false
	}
	best := -100
	for d := 1; d <= lastDay(t); d++ {
		weekday := t.AddDate(0, 0, d-t.Day()).Weekday()
		if weekday != time.Saturday && weekday != time.Sunday && (d-day)*(d-day) < (best-day)*(best-day) {
			best = d
		}
	}
	return t.Day() == best
}

func (g generator) dayOfMonth() (string, dayTest) {
	n := g.between(0, 30)
	switch g.IntN(6) {
	case 0:
		return fmt.Sprintf("L-%d", n), func(t time.Time) bool { return t.Day() == lastDay(t)-n }
	case 1:
		return fmt.Sprintf("%dW", n+1), func(t time.Time) bool { return isNearestWeekday(t, n+1) }
	case 2:
		return fmt.Sprintf("L-%dW", n), func(t time.Time) bool { return isNearestWeekday(t, lastDay(t)-n) }
	}
	text, days := g.list(1, 31, "")
	return text, func(t time.Time) bool { return slices.Contains(days, t.Day()) }
}

func (g generator) dayOfWeek(sunday int) (string, dayTest) {
	weekday, nth := time.Weekday(g.IntN(7)), g.between(1, 5)
	switch g.IntN(4) {
	case 0:
		return fmt.Sprintf("%dL", int(weekday)+sunday), func(t time.Time) bool {
			return t.Weekday() == weekday && t.AddDate(0, 0, 7).Month() != t.Month()
		}
	case 1:
		return fmt.Sprintf("%d#%d", int(weekday)+sunday, nth), func(t time.Time) bool {
			return t.Weekday() == weekday && t.Day() > 7*(nth-1) && t.Day() <= 7*nth
		}
	}
	text, days := g.list(sunday, sunday+6, "sun Mon TUE wed thursday FRI Sat")
	return text, func(t time.Time) bool { return slices.Contains(days, int(t.Weekday())+sunday) }
}

// days makes the fields from the day of the month on.
func (g generator) days(dialect cron.Dialect) (string, dayTest) {
	monthText, months := g.list(1, 12, "jan FEB Mar april MAY jun JUL aug SEP oct NOV DEC")
	dateText, onDate := g.dayOfMonth()
	weekText, onWeekday := g.dayOfWeek(map[cron.Dialect]int{cron.Quartz: 1}[dialect])
	unused, choices := "*", 3
	if dialect == cron.Quartz {
		unused, choices = "?", 2
	}
	switch g.IntN(choices) {
	case 0:
		dateText, onDate = unused, anyDay
	case 1:
		weekText, onWeekday = unused, anyDay
	}
	either := dialect == cron.Unix && dateText[0] != '*' && weekText[0] != '*'
	text, yearStep := dateText+" "+monthText+" "+weekText, 1
	if dialect == cron.Quartz && g.IntN(3) == 0 {
		yearStep = 2
		text += " 2000/2"
	}
	return text, func(t time.Time) bool {
		if !slices.Contains(months, int(t.Month())) || t.Year()%yearStep != 0 {
			return false
		}
		if either {
			return onDate(t) || onWeekday(t)
		}
		return onDate(t) && onWeekday(t)
	}
}

// dense makes an entry with a varied time of day that matches on most days.
func (g generator) dense() model {
	m := model{dialect: []cron.Dialect{cron.Unix, cron.Quartz}[g.IntN(2)], onDay: anyDay}
	var second, minute, hour string
	second, m.seconds = g.list(0, 59, "")
	minute, m.minutes = g.list(0, 59, "")
	hour, m.hours = g.list(0, 23, "")
	if g.IntN(2) == 0 {
		h := g.between(23, 27) % 24 // when clocks change
		hour, m.hours = strconv.Itoa(h), []int{h}
	}
	if m.dialect == cron.Unix && g.IntN(2) == 0 {
		second, m.seconds = "", []int{0}
	}
	days := map[cron.Dialect]string{cron.Unix: "* * *", cron.Quartz: "* * ?"}[m.dialect]
	if g.IntN(4) == 0 {
		days, m.onDay = g.days(m.dialect)
	}
	m.expr = strings.Join([]string{second, minute, hour, days}, " ")
	m.realTime = minute[0] == '*' || hour[0] == '*'
	return m
}

// sparse makes an entry with varied days that ticks on one full hour.
func (g generator) sparse() model {
	hour := g.between(23, 27) % 24
	m := model{
		dialect: []cron.Dialect{cron.Unix, cron.Quartz}[g.IntN(2)],
		seconds: []int{0}, minutes: []int{0}, hours: []int{hour},
	}
	var days string
	days, m.onDay = g.days(m.dialect)
	m.expr = fmt.Sprintf("0 0 %d %s", hour, days)
	return m
}
