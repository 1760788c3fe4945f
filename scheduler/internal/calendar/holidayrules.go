package calendar

import (
	"slices"
	"time"

	"github.com/rickar/cal/v2"
)

// These are the kinds of rule in which corrections are written.

func fixed(month time.Month, day int) *cal.Holiday {
	return &cal.Holiday{Month: month, Day: day, Func: cal.CalcDayOfMonth}
}

// nth is the nth such weekday of a month, and then so many days later.
func nth(n int, weekday time.Weekday, month time.Month, daysLater int) *cal.Holiday {
	return &cal.Holiday{Month: month, Weekday: weekday, Offset: n, CalcOffset: daysLater, Func: cal.CalcWeekdayOffset}
}

func afterEaster(days int) *cal.Holiday {
	return &cal.Holiday{Offset: days, Func: cal.CalcEasterOffset}
}

func afterOrthodoxEaster(days int) *cal.Holiday {
	return &cal.Holiday{Offset: days, Julian: true, Func: cal.CalcEasterOffset}
}

// computed has a function give each year's date, or the zero time for none.
func computed(date func(year int) time.Time) *cal.Holiday {
	return &cal.Holiday{Func: func(_ *cal.Holiday, year int) time.Time { return date(year) }}
}

// dateIn is a holiday's own date, and not the day on which it is observed.
func dateIn(year int, h *cal.Holiday) time.Time {
	actual, _ := h.Calc(year)
	return actual
}

// onDates is for a holiday whose dates are listed one by one, at most one in a year.
func onDates(dates ...string) *cal.Holiday {
	byYear := map[int]time.Time{}
	for _, text := range dates {
		date, _ := time.Parse(time.DateOnly, text) // The test of each region would show a slip.
		byYear[date.Year()] = date
	}
	return computed(func(year int) time.Time { return byYear[year] })
}

// only keeps a holiday in the years in which its date meets a condition.
func only(h *cal.Holiday, condition func(date time.Time) bool) *cal.Holiday {
	return computed(func(year int) time.Time {
		if date := dateIn(year, h); condition(date) {
			return date
		}
		return time.Time{}
	})
}

func onlyOn(h *cal.Holiday, weekdays ...time.Weekday) *cal.Holiday {
	return only(h, func(date time.Time) bool { return slices.Contains(weekdays, date.Weekday()) })
}

func everyYears(interval, first int, h *cal.Holiday) *cal.Holiday {
	return only(h, func(date time.Time) bool { return date.Year() >= first && (date.Year()-first)%interval == 0 })
}

func since(year int, h *cal.Holiday) *cal.Holiday { return h.Clone(&cal.Holiday{StartYear: year}) }

// moves says by how many days a holiday moves when it falls on a weekday.
type moves map[time.Weekday]int

// moved leaves a holiday's own date open when it is observed on another.
func moved(h *cal.Holiday, by moves) *cal.Holiday {
	return computed(func(year int) time.Time {
		date := dateIn(year, h)
		return date.AddDate(0, 0, by[date.Weekday()])
	})
}
