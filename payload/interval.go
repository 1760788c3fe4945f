package payload

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Interval is a whole number of days or of months on the calendar. It has one of the two.
type Interval struct{ Days, Months int }

var (
	errNotInterval = errors.New("is not a number of days, weeks, months or years: write it like 2 weeks, or use Sched-Period for a fixed duration")
	intervalShape  = regexp.MustCompile(`^(?:every ?)?(\d{1,6})? ?([a-z]+)$`)
	intervalUnits  = map[string]Interval{
		"d": {Days: 1}, "day": {Days: 1}, "daily": {Days: 1}, "w": {Days: 7}, "week": {Days: 7}, "weekly": {Days: 7},
		"mo": {Months: 1}, "month": {Months: 1}, "monthly": {Months: 1}, "y": {Months: 12}, "year": {Months: 12}, "yearly": {Months: 12},
	}
)

// ParseInterval reads intervals such as "2 weeks", "month" or P3M. An error's text follows the value.
func ParseInterval(text string) (Interval, error) {
	text = strings.Join(strings.Fields(strings.ToLower(text)), " ")
	var i Interval
	if parts := intervalShape.FindStringSubmatch(text); parts != nil {
		count, _ := strconv.Atoi(cmp.Or(parts[1], "1")) // The pattern allows only a few digits.
		unit := intervalUnits[strings.TrimSuffix(parts[2], "s")]
		i = Interval{count * unit.Days, count * unit.Months}
	} else if d, err := parseISODuration(text); err == nil && d.Hours+d.Minutes+d.Seconds == 0 && !strings.ContainsAny(text, ".,") {
		i = Interval{int(min(7*d.Weeks+d.Days, 1e6)), int(min(12*d.Years+d.Months, 1e6))}
	}
	return i, i.check()
}

func (i Interval) check() error {
	switch {
	case min(i.Days, i.Months) != 0 || i.IsZero():
		return errNotInterval
	case i.Days > int(MaxAhead/day) || i.Months > 1200:
		return errTooLong
	}
	return nil
}

// IsZero reports whether there is no interval.
func (i Interval) IsZero() bool { return i == Interval{} }

// String writes the interval in its largest whole unit. It is empty for none.
func (i Interval) String() string {
	count, unit := i.Days, "day"
	switch {
	case i.IsZero():
		return ""
	case i.Days != 0 && i.Months != 0:
		return fmt.Sprintf("%d months and %d days", i.Months, i.Days)
	case i.Months%12 != 0:
		count, unit = i.Months, "month"
	case i.Months != 0:
		count, unit = i.Months/12, "year"
	case i.Days%7 == 0:
		count, unit = i.Days/7, "week"
	}
	if count != 1 {
		unit += "s"
	}
	return fmt.Sprint(count, " ", unit)
}

func everyField() field {
	return field{
		name: FieldEvery, header: "Sched-Every",
		set: func(s *Spec, text string) (err error) {
			s.Every, err = ParseInterval(text)
			return err
		},
		get:   func(s *Spec) string { return s.Every.String() },
		clear: func(s *Spec) { s.Every = Interval{} },
		check: func(s *Spec) error {
			if s.Every.IsZero() {
				return nil
			}
			return s.Every.check()
		},
	}
}

// checkInterval refuses the fields that cannot go with an interval.
func (s *Spec) checkInterval() error {
	s.adoptOffset(s.At)
	switch {
	case s.Every.IsZero():
	case s.Cron != "" || s.Period != 0:
		return Invalid(FieldEvery, "cannot go with a cron entry or a period: keep one of them")
	case s.At.IsZero():
		return Invalid(FieldAt, "(Sched-At) is missing, and an interval counts from it: give the time of the first firing")
	case s.Repeat != nil:
		return Invalid(FieldRepeat, "applies to a period: give a limit to end an interval")
	}
	return nil
}

// adoptOffset keeps an interval on the date that its start was written with, which in UTC may be another.
func (s *Spec) adoptOffset(start time.Time) {
	if _, offset := start.Zone(); offset != 0 && s.Zone == "" && !s.Every.IsZero() {
		s.Zone = start.Format("-07:00")
	}
}
