package cron

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// dayRule is a term whose day depends on the month: L, L-n, W, nL or n#k.
type dayRule struct {
	position int
	number   int    // a day of the month, or a weekday from Sunday as 0
	fromEnd  bool   // number counts back from the month's last day
	suffix   string // what follows the number for gronx: "", "W", "L" or "#k"
}

// dayRule reads term as a rule, and reports whether it is one.
func (f field) dayRule(term string) (rule dayRule, ok bool, err error) {
	switch {
	case f.position == dayOfMonth && (strings.HasPrefix(term, "L") || strings.HasSuffix(term, "W")):
		rule, err = f.monthDayRule(term)
	case f.position == dayOfWeek && (strings.HasSuffix(term, "L") || strings.Contains(term, "#")):
		rule, err = f.weekdayRule(term)
	default:
		return dayRule{}, false, nil
	}
	rule.position = f.position
	return rule, true, err
}

func (f field) monthDayRule(term string) (dayRule, error) {
	day, nearest := strings.CutSuffix(term, "W")
	var rule dayRule
	if nearest {
		rule.suffix = "W"
	}
	var ok bool
	if day, rule.fromEnd = strings.CutPrefix(day, "L"); !rule.fromEnd {
		if rule.number, ok = number(day, f.low, f.high); !ok {
			return rule, errors.New("put one day from 1 to 31 before W, as in 15W")
		}
	} else if day != "" {
		back, dashed := strings.CutPrefix(day, "-")
		if rule.number, ok = number(back, 0, 30); !ok || !dashed {
			return rule, errors.New("write the last day as L, or count back from it with L-1 to L-30")
		}
	}
	return rule, nil
}

func (f field) weekdayRule(term string) (dayRule, error) {
	if term == "L" && f.dialect == Quartz {
		return dayRule{number: int(time.Saturday)}, nil // the last day of every week
	}
	rule := dayRule{suffix: "L"}
	day, nthText, counted := strings.Cut(term, "#")
	if counted {
		nth, ok := number(nthText, 1, 5)
		if !ok {
			return rule, errors.New("# needs a count from 1 to 5 after it, as in FRI#3")
		}
		rule.suffix = fmt.Sprintf("#%d", nth)
	} else {
		day = strings.TrimSuffix(term, "L")
	}
	if day == "" {
		return rule, errors.New("put a weekday before L or #, as in FRIL or FRI#3")
	}
	weekday, err := f.value(day)
	rule.number = (weekday - f.low) % 7
	return rule, err
}

// days returns the days that the rule picks in one month.
func (r dayRule) days(first time.Time, length int) (set, error) {
	number := r.number
	if r.fromEnd {
		if number = length - number; number < 1 {
			return 0, nil
		}
	}
	segment := strconv.Itoa(number) + r.suffix
	// Only a few days can match, and each question to gronx is slow.
	from, to, stride := max(number-2, 1), min(number+2, length), 1
	if r.position == dayOfWeek {
		from, to, stride = 1+(number+7-int(first.Weekday()))%7, length, 7
	}
	var days set
	for day := from; day <= to; day += stride {
		due, err := isDue(segment, r.position, first.AddDate(0, 0, day-1))
		if err != nil {
			return 0, err
		}
		if due {
			days |= 1 << day
		}
	}
	return days, nil
}

// sampleMonths holds the first day of one month of each shape. Which days an
// entry picks depends only on a month's length and the weekday it starts on.
var sampleMonths = func() (samples [monthLengths][7]time.Time) {
	const cycleYears = 28 // after which the calendar repeats, within a century
	for i := range cycleYears * 12 {
		first := time.Date(2000, time.January+time.Month(i), 1, 0, 0, 0, 0, time.UTC)
		samples[first.AddDate(0, 1, -1).Day()-shortestMonth][first.Weekday()] = first
	}
	return samples
}()

// fillDays works out the days for each shape of month that the entry's months
// can take. A day must match both fields or, with either, one of them.
func (c *calendar) fillDays(byDate, byWeekday match, either bool) error {
	dates, weekdays := setOf(byDate.values), setOf(byWeekday.values)
	for extra, samples := range sampleMonths {
		length := shortestMonth + extra
		if !c.hasMonthOf(length) {
			continue
		}
		for start, first := range samples {
			onDate, err := ruleDays(byDate.rules, first, length)
			if err != nil {
				return err
			}
			onWeekday, err := ruleDays(byWeekday.rules, first, length)
			if err != nil {
				return err
			}
			onDate |= dates.below(length + 1)
			for day := 1; day <= length; day++ {
				if weekdays.has((start + day - 1) % 7) {
					onWeekday |= 1 << day
				}
			}
			days := onDate & onWeekday
			if either {
				days = onDate | onWeekday
			}
			c.days[extra][start] = uint32(days)
			c.hasDays = c.hasDays || days != 0
		}
	}
	return nil
}

func (c *calendar) hasMonthOf(length int) bool {
	const leapYear, commonYear = 2000, 2001
	for m := 1; m <= 12; m++ {
		if c.months.has(m) && (monthLength(leapYear, m) == length || monthLength(commonYear, m) == length) {
			return true
		}
	}
	return false
}

func ruleDays(rules []dayRule, first time.Time, length int) (set, error) {
	var all set
	for _, rule := range rules {
		days, err := rule.days(first, length)
		if err != nil {
			return 0, err
		}
		all |= days
	}
	return all, nil
}
