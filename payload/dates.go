package payload

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// FirstCalendarYear is the first that a calendar's dates may be in.
const FirstCalendarYear = 1970

// The texts of these errors follow the value that they are about.
var (
	// ErrNotDate is for text that does not look like a date at all.
	ErrNotDate = errors.New("is not a date: write it like 2027-12-24")
	// ErrDateOrder is for a date that means different days in different orders.
	ErrDateOrder = errors.New("could have the day or the month first")
)

// DateOrder says how to read a date that is all numbers, and does not begin with a year of four digits.
// With none, such a date is read only if it can mean just one day.
type DateOrder string

// These read 03/04/05 as 3 April 2005, 4 March 2005 and 5 April 2003.
const (
	DayFirst   DateOrder = "day-first"
	MonthFirst DateOrder = "month-first"
	YearFirst  DateOrder = "year-first"
)

var (
	// A spreadsheet or a database may add midnight to a date.
	atMidnight = regexp.MustCompile(`[ T](0?0:00(:00(\.0+)?)?|12:00(:00)? ?AM)(Z|[+-]\d\d:?\d\d)?$`)
	dateRange  = regexp.MustCompile(`\s*(?:\.\.|–|\s-\s|\s(?:TO|UNTIL|THROUGH)\s)\s*`)
	ordinal    = regexp.MustCompile(`(\d)(?:ST|ND|RD|TH)\b`)
	shortYear  = regexp.MustCompile(`^\d\d?[-/.]\d\d?[-/.]\d\d?$`)
	dateMarks  = strings.NewReplacer("SEPTEMBER", "SEP", "SEPT", "SEP", "/", " ", ".", " ", "-", " ", ",", " ", "年", " ", "月", " ", "日", " ")

	plainLayouts = []string{
		"2006 1 2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2006 Jan 2", "2006 January 2", "2 Jan 06", "2Jan2006",
	}
	orderedLayouts = []struct {
		order       DateOrder
		long, short string // by the length of the year
	}{{DayFirst, "2 1 2006", "2 1 06"}, {MonthFirst, "1 2 2006", "1 2 06"}, {YearFirst, "2006 1 2", "06 1 2"}}
)

// ParseDates reads a date, or a range such as 2027-12-24..2027-12-31, as midnights in UTC.
// It refuses a date that could have its day or its month first. An error's text follows the value.
func ParseDates(text string) ([]time.Time, error) {
	first, last, err := ParseDateRange(text, "")
	switch {
	case errors.Is(err, ErrDateOrder):
		return nil, fmt.Errorf("%w: write it like 2027-01-31", err)
	case err != nil:
		return nil, err
	case first.Year() < FirstCalendarYear || last.Year() > LastCalendarYear:
		return nil, fmt.Errorf("is not from %d to %d: check its year", FirstCalendarYear, LastCalendarYear)
	}
	return DaysFrom(first, last)
}

// ParseDateRange gives the ends of a range in any year, or one date twice.
func ParseDateRange(text string, order DateOrder) (first, last time.Time, err error) {
	ends := dateRange.Split(strings.ToUpper(strings.Join(strings.Fields(text), " ")), 2)
	if first, err = parseDate(ends[0], order); err != nil || len(ends) == 1 {
		return first, first, err
	}
	last, err = parseDate(ends[1], order)
	return first, last, err
}

// DaysFrom lists the days from one midnight through another.
func DaysFrom(first, last time.Time) (dates []time.Time, _ error) {
	if last.Before(first) || last.Sub(first) >= MaxCalendarDates*day {
		return nil, fmt.Errorf("is not a range of 1 to %d days: put the earlier date first, or shorten it", MaxCalendarDates)
	}
	for ; !first.After(last); first = first.Add(day) {
		dates = append(dates, first)
	}
	return dates, nil
}

func parseDate(text string, order DateOrder) (date time.Time, _ error) {
	text = ordinal.ReplaceAllString(atMidnight.ReplaceAllString(text, ""), "$1")
	words := weekdayName.ReplaceAllString(strings.Join(strings.Fields(dateMarks.Replace(text)), " "), "")
	isShort := shortYear.MatchString(text)
	for _, layout := range layoutsFor(text, order, isShort) {
		t, err := time.Parse(layout, words)
		switch {
		case err != nil:
		case date.IsZero() || date.Equal(t):
			date = t
		case isShort:
			return date, fmt.Errorf("has a year of two digits, and so could begin with that, or %w", ErrDateOrder)
		default:
			return date, ErrDateOrder
		}
	}
	if date.IsZero() {
		return date, ErrNotDate
	}
	return date, nil
}

func layoutsFor(text string, order DateOrder, isShort bool) []string {
	if order == "" && strings.Count(text, ".") == 2 {
		order = DayFirst // Those who write dots put the day first.
	}
	layouts := slices.Clone(plainLayouts)
	for _, o := range orderedLayouts {
		switch {
		case order != "" && order != o.order:
		case isShort:
			layouts = append(layouts, o.short)
		default:
			layouts = append(layouts, o.long)
		}
	}
	return layouts
}
