package cron

import (
	"math/bits"
	"slices"
	"time"
)

const (
	secondsPerDay = 24 * 60 * 60
	shortestMonth = 28
	monthLengths  = 4 // 28 to 31 days
)

// set holds numbers from 0 to 63.
type set uint64

func setOf(values []int) set {
	var s set
	for _, value := range values {
		s |= 1 << value
	}
	return s
}

func (s set) has(n int) bool  { return s>>n&1 != 0 }
func (s set) below(n int) set { return s & (1<<n - 1) }
func (s set) size() int64     { return int64(bits.OnesCount64(uint64(s))) }

// from returns the least member that is n or more.
func (s set) from(n int) (int, bool) {
	rest := uint64(s) >> n
	return n + bits.TrailingZeros64(rest), rest != 0
}

// calendar is the clock readings that an entry matches, with no regard to
// zones. A reading is the Unix time at which a clock in UTC would show it.
type calendar struct {
	seconds, minutes, hours, months set

	days    [monthLengths][7]uint32 // by the month's length and first weekday
	hasDays bool                    // false for 30 February and its like
	years   []int                   // ascending; nil means every year
}

func monthLength(y, m int) int {
	if m == 2 && y%4 == 0 && (y%100 != 0 || y%400 == 0) {
		return 29
	}
	return [...]int{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}[m-1]
}

// month returns the matching days of a month and the reading at its start.
func (c *calendar) month(y, m int) (days set, start int64) {
	first := time.Date(y, time.Month(m), 1, 0, 0, 0, 0, time.UTC)
	if c.months.has(m) {
		days = set(c.days[monthLength(y, m)-shortestMonth][first.Weekday()])
	}
	return days, first.Unix()
}

// yearFrom returns the first matching year that is y or later.
func (c *calendar) yearFrom(y int) (int, bool) {
	if c.years == nil {
		return y, true
	}
	i, _ := slices.BinarySearch(c.years, y)
	if i == len(c.years) {
		return 0, false
	}
	return c.years[i], true
}

// next returns the first matching reading that is from or later.
func (c *calendar) next(from int64) (int64, bool) {
	if !c.hasDays {
		return 0, false
	}
	moment := time.Unix(from, 0).UTC()
	y, m, day := moment.Date()
	if clock, ok := c.clockFrom(moment.Clock()); ok {
		today := moment.Truncate(24 * time.Hour).Unix()
		date, ok := c.dateFrom(y, int(m), day)
		if !ok || date == today {
			return date + clock, ok
		}
		return date + c.firstClock(), true
	}
	date, ok := c.dateFrom(y, int(m), day+1)
	return date + c.firstClock(), ok
}

// dateFrom returns the start of the first matching day on or after a date. It
// ends because every shape of every month comes round within 40 years.
func (c *calendar) dateFrom(y, m, day int) (int64, bool) {
	for ; ; y, m, day = y+1, 1, 1 {
		matching, ok := c.yearFrom(y)
		if !ok {
			return 0, false
		}
		if matching != y {
			y, m, day = matching, 1, 1
		}
		for ; m <= 12; m, day = m+1, 1 {
			if !c.months.has(m) {
				continue
			}
			days, start := c.month(y, m)
			if found, ok := days.from(day); ok {
				return start + int64(found-1)*secondsPerDay, true
			}
		}
	}
}

// clockFrom returns the first matching time of day at or after h:m:s, in
// seconds since midnight.
func (c *calendar) clockFrom(h, m, s int) (int64, bool) {
	if c.hours.has(h) {
		if later, ok := c.seconds.from(s); ok && c.minutes.has(m) {
			return clockSeconds(h, m, later), true
		}
		if later, ok := c.minutes.from(m + 1); ok {
			s, _ = c.seconds.from(0)
			return clockSeconds(h, later, s), true
		}
	}
	h, ok := c.hours.from(h + 1)
	m, _ = c.minutes.from(0)
	s, _ = c.seconds.from(0)
	return clockSeconds(h, m, s), ok
}

func (c *calendar) firstClock() int64 {
	clock, _ := c.clockFrom(0, 0, 0)
	return clock
}

func clockSeconds(h, m, s int) int64 { return int64(h*3600 + m*60 + s) }

// count returns how many readings in [from, to) match, a month at a time.
func (c *calendar) count(from, to int64) int64 {
	if from >= to {
		return 0
	}
	start, end := time.Unix(from, 0).UTC(), time.Unix(to, 0).UTC()
	y, m, _ := start.Date()
	lastYear, lastMonth, _ := end.Date()
	days := c.daysIn(y, m)
	total := -c.countBefore(start, days)
	for y < lastYear || m < lastMonth {
		total += days.size() * c.hours.size() * c.minutes.size() * c.seconds.size()
		if m++; m > time.December {
			y, m = y+1, time.January
		}
		days = c.daysIn(y, m)
	}
	return total + c.countBefore(end, days)
}

// daysIn returns the matching days of a month: none if its year does not match.
func (c *calendar) daysIn(y int, m time.Month) set {
	if matching, ok := c.yearFrom(y); !ok || matching != y {
		return 0
	}
	days, _ := c.month(y, int(m))
	return days
}

// countBefore returns how many readings match earlier in moment's month, whose
// matching days are given.
func (c *calendar) countBefore(moment time.Time, days set) int64 {
	h, m, s := moment.Clock()
	digits := [...]struct {
		matching set
		value    int
	}{{days, moment.Day()}, {c.hours, h}, {c.minutes, m}, {c.seconds, s}}
	var total int64
	matchesSoFar := true
	for _, digit := range digits {
		total *= digit.matching.size()
		if matchesSoFar {
			total += digit.matching.below(digit.value).size()
			matchesSoFar = digit.matching.has(digit.value)
		}
	}
	return total
}
