package payload

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// ErrNotDate is for text that does not look like a date at all.
var ErrNotDate = errors.New("is not a date: write it like 2027-12-24")

var (
	// A spreadsheet or a database may add midnight to a date.
	atMidnight  = regexp.MustCompile(`[ T](0?0:00(:00(\.0+)?)?|12:00(:00)? ?AM)Z?$`)
	dateRange   = regexp.MustCompile(`\s*(?:\.\.|–|\s-\s|\s(?:TO|UNTIL|THROUGH)\s)\s*`)
	ordinal     = regexp.MustCompile(`(\d)(?:ST|ND|RD|TH)\b`)
	dateMarks   = strings.NewReplacer("SEPTEMBER", "SEP", "SEPT", "SEP", "/", " ", ".", " ", "-", " ", ",", " ")
	dateLayouts = [...]string{"2006 1 2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2 Jan 06", "2 1 2006", "1 2 2006"}
)

// ParseDates reads a date, or a range such as 2027-12-24..2027-12-31, as midnights in UTC.
// It refuses a date that could have its day or its month first. An error's text follows the value.
func ParseDates(text string) (dates []time.Time, _ error) {
	ends := dateRange.Split(strings.ToUpper(strings.Join(strings.Fields(text), " ")), 2)
	first, err := parseDate(ends[0])
	if err != nil {
		return nil, err
	}
	last, err := parseDate(ends[len(ends)-1])
	if err != nil {
		return nil, err
	}
	if last.Before(first) || last.Sub(first) >= MaxCalendarDates*day {
		return nil, fmt.Errorf("is not a range of 1 to %d days: put the earlier date first, or shorten it", MaxCalendarDates)
	}
	for ; !first.After(last); first = first.Add(day) {
		dates = append(dates, first)
	}
	return dates, nil
}

func parseDate(text string) (date time.Time, _ error) {
	text = ordinal.ReplaceAllString(atMidnight.ReplaceAllString(text, ""), "$1")
	words := weekdayName.ReplaceAllString(strings.Join(strings.Fields(dateMarks.Replace(text)), " "), "")
	// Nobody puts the month first between dots.
	dotted := strings.Count(text, ".") == 2
	for _, layout := range dateLayouts {
		t, err := time.Parse(layout, words)
		if err != nil || dotted && layout == "1 2 2006" {
			continue
		}
		if !date.IsZero() && !date.Equal(t) {
			return date, errDayOrMonth
		}
		date = t
	}
	switch {
	case date.IsZero():
		return date, ErrNotDate
	case date.Year() < 1970 || date.Year() > LastCalendarYear:
		return date, fmt.Errorf("is not from 1970 to %d: check its year", LastCalendarYear)
	}
	return date, nil
}
