package cron

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/adhocore/gronx"
)

// Positions of the fields, which are also gronx's.
const (
	second = iota
	minute
	hour
	dayOfMonth
	month
	dayOfWeek
	year
)

// field is the grammar of one position in one dialect.
type field struct {
	name      string
	low, high int      // the numbers a user may write
	names     []string // of low, low+1 and so on
	position  int
	dialect   Dialect
}

var fields = [...]field{
	second:     {name: "second", high: 59},
	minute:     {name: "minute", high: 59},
	hour:       {name: "hour", high: 23},
	dayOfMonth: {name: "day-of-month", low: 1, high: 31},
	month: {name: "month", low: 1, high: 12, names: []string{
		"JANUARY", "FEBRUARY", "MARCH", "APRIL", "MAY", "JUNE",
		"JULY", "AUGUST", "SEPTEMBER", "OCTOBER", "NOVEMBER", "DECEMBER",
	}},
	dayOfWeek: {name: "day-of-week", high: 7, names: []string{
		"SUNDAY", "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY",
	}},
	year: {name: "year", low: 1970, high: 2199},
}

func fieldAt(position int, dialect Dialect) field {
	f := fields[position]
	f.position, f.dialect = position, dialect
	if position == dayOfWeek && dialect == Quartz {
		f.low = 1
	}
	return f
}

// match is what one field selects.
type match struct {
	values []int     // ascending; weekdays count from Sunday as 0
	rules  []dayRule // days that move with the month
}

// parse checks every term of the field and translates it for gronx, which reads
// no wrapping range or Quartz weekday and stops checking at the first match.
func (f field) parse(text string) (match, error) {
	var m match
	var segments []string
	terms := strings.Split(strings.ToUpper(text), ",")
	for _, term := range terms {
		rule, isRule, err := f.dayRule(term)
		switch {
		case err != nil:
		case !isRule:
			var segment string
			segment, err = f.translate(term, len(terms) == 1)
			segments = append(segments, segment)
		case f.dialect == Quartz && len(terms) > 1:
			err = errors.New("in Quartz, L, W and # cannot be part of a list: use one job for each")
		case !slices.Contains(m.rules, rule):
			m.rules = append(m.rules, rule)
		}
		if err != nil {
			return match{}, fmt.Errorf("%s field %q: %w", f.name, text, err)
		}
	}
	if len(segments) == 0 {
		return m, nil
	}
	var err error
	m.values, err = f.matching(strings.Join(segments, ","))
	return m, err
}

// translate rewrites a value, range or step as ascending gronx ranges.
func (f field) translate(term string, alone bool) (string, error) {
	isDay := f.position == dayOfMonth || f.position == dayOfWeek
	switch {
	case term == "":
		return "", errors.New("a list item is empty: remove the extra comma")
	case term == "?" && isDay && alone:
		term = "*"
	case strings.Contains(term, "?"):
		return "", errors.New(`"?" can only be a whole day-of-month or day-of-week field: use "*" for every value`)
	case isDay && len(term) > 1 && !strings.ContainsAny(term, "*-/"):
		term = strings.TrimSuffix(term, "C") // The job's calendar moves the day.
	}

	span, stepText, stepped := strings.Cut(term, "/")
	from, to, err := f.span(span, stepped)
	if err != nil {
		return "", err
	}
	step := 1
	if stepped {
		if step, err = f.step(stepText); err != nil {
			return "", err
		}
	}
	if f.position == dayOfWeek && f.dialect == Spring {
		from, to = springWeek(span, from, to)
	} else if f.position == dayOfWeek {
		from, to = from-f.low, to-f.low
		if openEnded := stepped && !strings.Contains(span, "-"); from == 7 && (to != 7 || openEnded) {
			from = 0 // a run that starts on Sunday starts the week
		}
	}
	if from <= to {
		return fmt.Sprintf("%d-%d/%d", from, to, step), nil
	}
	if f.position == year {
		return "", fmt.Errorf("the range runs backwards: write %d-%d", to, from)
	}
	first, last := f.cycle()
	segment := fmt.Sprintf("%d-%d/%d", from, last, step)
	// The step keeps its stride across the wrap.
	if resume := first + step - 1 - (last-from)%step; resume <= to {
		segment += fmt.Sprintf(",%d-%d/%d", resume, to, step)
	}
	return segment, nil
}

// springWeek corrects a span of weekdays, since Spring's week starts on Monday and its SUN is 7 unless it starts a range.
func springWeek(span string, from, to int) (int, int) {
	first, last, isRange := strings.Cut(span, "-")
	switch {
	case span == "*":
		return 1, 7
	case !isRange && (from == 7 || strings.HasPrefix(first, "SUN")):
		return 0, 0
	case !isRange:
		return from, to
	case strings.HasPrefix(last, "SUN"):
		to = 7
	}
	return from % 7, to
}

// span reads the part of a term before any slash.
func (f field) span(text string, stepped bool) (from, to int, err error) {
	if text == "*" || text == "" && f.dialect == Quartz {
		return f.low, f.high, nil
	}
	fromText, toText, isRange := strings.Cut(text, "-")
	if fromText == "" || isRange && toText == "" {
		return 0, 0, errors.New("a value is missing: write a range as 1-5 and a step as */5")
	}
	if from, err = f.value(fromText); err != nil {
		return 0, 0, err
	}
	switch {
	case isRange:
		to, err = f.value(toText)
		return from, to, err
	case stepped:
		return from, f.high, nil
	}
	return from, from, nil
}

// step refuses a stride longer than the field, since */90 in the minutes would
// tick hourly and not every 90 minutes.
func (f field) step(text string) (int, error) {
	first, last := f.cycle()
	longest := last - first + 1
	if f.dialect == Quartz {
		longest = min(longest, f.high)
	}
	step, ok := number(text, 1, longest)
	if !ok {
		return 0, fmt.Errorf("step %q is not allowed: use 1 to %d, or Sched-Period for a longer interval", text, longest)
	}
	return step, nil
}

// value reads a number, or a name of three letters or more.
func (f field) value(text string) (int, error) {
	if n, ok := number(text, f.low, f.high); ok {
		return n, nil
	}
	for i, name := range f.names {
		if len(text) >= 3 && strings.HasPrefix(name, text) {
			return f.low + i, nil
		}
	}
	allowed := fmt.Sprintf("%d to %d", f.low, f.high)
	switch {
	case f.position == month:
		allowed += ", or JAN to DEC"
	case f.position == dayOfWeek && f.dialect == Quartz:
		allowed += " (Sunday is 1 in Quartz), or SUN to SAT"
	case f.position == dayOfWeek:
		allowed += " (Sunday is 0 or 7), or SUN to SAT"
	}
	return 0, fmt.Errorf("%q is not allowed: use %s", text, allowed)
}

func number(text string, low, high int) (int, bool) {
	n, err := strconv.ParseUint(text, 10, 16)
	return int(n), err == nil && low <= int(n) && int(n) <= high
}

// cycle returns the first and last value that a clock shows for the field.
func (f field) cycle() (first, last int) {
	if f.position == dayOfWeek {
		return 0, 6
	}
	return f.low, f.high
}

// matching asks gronx about each value of the field in turn.
func (f field) matching(segment string) ([]int, error) {
	var values []int
	first, last := f.cycle()
	for value := first; value <= last; value++ {
		// January 2023 has 31 days and starts on a Sunday.
		at := [year + 1]int{dayOfMonth: 1, month: 1, year: 2023}
		at[f.position] = value
		moment := time.Date(at[year], time.Month(at[month]), at[dayOfMonth]+at[dayOfWeek],
			at[hour], at[minute], at[second], 0, time.UTC)
		due, err := isDue(segment, f.position, moment)
		if err != nil {
			return nil, err
		}
		if due {
			values = append(values, value)
		}
	}
	return values, nil
}

func isDue(segment string, position int, moment time.Time) (bool, error) {
	var checker gronx.SegmentChecker
	checker.SetRef(moment)
	due, err := checker.CheckDue(segment, position)
	if err != nil {
		return false, fmt.Errorf("match %s field as %q: %w", fields[position].name, segment, err)
	}
	return due, nil
}
