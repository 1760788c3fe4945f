package payload

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	errBareNumber = errors.New("could be a date or a Unix time: write it like 2027-01-31T09:30:00Z, or give 10 digits of seconds or 13 of milliseconds")
	errDayOrMonth = errors.New("could have the day or the month first: write it like 2027-01-31")
	errZoneLetter = errors.New("has a zone abbreviation, and those mean different things in different places: give an offset such as -05:00")

	unixTime   = regexp.MustCompile(`^(\d{10}|\d{13})(\.\d+)?$`)
	bareNumber = regexp.MustCompile(`^[\d.]+$`)
	yearLast   = regexp.MustCompile(`^\d\d?[/.-]\d\d?[/.-]\d{2,4}\b`)
	zoneSuffix = regexp.MustCompile(`\s*\[([^\]]+)\]$`)
	// Go and JavaScript put a zone's name, and more, after an offset that says it all.
	afterOffset = regexp.MustCompile(`([+-]\d{4}) (\(.*\)|([A-Z]{3,5}|[+-]\d+)( M=\S+)?)$`)
	utcName     = regexp.MustCompile(`(\d) ?(?:(?:UTC?|GMT)([+-])|(?:UTC?|GMT|Z)\b| ([+-]))`)
	dateAndT    = regexp.MustCompile(`(\d)T ?(\d)`)
	weekdayName = regexp.MustCompile(`^(SUN|MON|TUE|WED|THU|FRI|SAT)[A-Z]* `)
	zoneLetters = regexp.MustCompile(`:\d\d [A-Z]{2,4}T\b`)
)

// timeLayouts are tried on text in upper case, with no weekday, T or comma after a word. An offset may stand at the %s.
var timeLayouts = [...]string{
	"2006-01-02 15:04:05%s", "2006-01-02 15:04%s", // RFC 3339 and SQL
	"20060102 150405%s", "20060102 1504%s", // ISO 8601's basic form, and iCalendar
	"2 Jan 2006 15:04:05%s", "2 Jan 2006 15:04%s", // RFC 1123 and RFC 2822
	"Jan 2 2006 15:04:05%s", // JavaScript
	"Jan 2 15:04:05%s 2006", // Java's Date, and the date command
	"2006/01/02 15:04:05%s", "2006/01/02 15:04%s",
}

// parseAsWritten reads the forms other than RFC 3339.
func parseAsWritten(text string, zone *time.Location) (time.Time, error) {
	text = strings.Join(strings.Fields(text), " ")
	if parts := unixTime.FindStringSubmatch(text); parts != nil {
		return parseUnix(text, len(parts[1]) > 10)
	}
	name := zoneNamedIn(text)
	if name == "" {
		return parseLayouts(text, zone)
	}
	zone, err := LoadZone(name)
	if err != nil {
		return time.Time{}, fmt.Errorf("ends in a zone that cannot be used: %w", err)
	}
	t, err := parseLayouts(zoneSuffix.ReplaceAllString(text, ""), zone)
	_, given := t.Zone()
	if _, actual := t.In(zone).Zone(); err == nil && t.Location() != time.UTC && given != actual {
		err = fmt.Errorf("has an offset that %s does not have then: keep the offset or the zone", zone)
	}
	return t, err
}

// zoneNamedIn is the zone that Java writes in brackets after a time, if there is one.
func zoneNamedIn(text string) string {
	if parts := zoneSuffix.FindStringSubmatch(text); parts != nil {
		return parts[1]
	}
	return ""
}

func parseUnix(number string, isMillis bool) (time.Time, error) {
	unit := "s"
	if isMillis {
		unit = "ms"
	}
	since, err := time.ParseDuration(number + unit)
	if err != nil {
		return time.Time{}, errBareNumber
	}
	return time.Unix(0, 0).Add(since).UTC(), nil
}

func parseLayouts(text string, zone *time.Location) (time.Time, error) {
	text = afterOffset.ReplaceAllString(strings.ReplaceAll(strings.ToUpper(text), ", ", " "), "$1")
	text = utcName.ReplaceAllStringFunc(dateAndT.ReplaceAllString(text, "$1 $2"), func(match string) string {
		if last := match[len(match)-1:]; last == "+" || last == "-" {
			return match[:1] + last
		}
		return match[:1] + "Z"
	})
	weekday := weekdayName.FindString(text)
	t, hasOffset, found := matchLayout(text[len(weekday):])
	switch {
	case !found && yearLast.MatchString(text):
		return t, errDayOrMonth
	case !found && bareNumber.MatchString(text):
		return t, errBareNumber
	case !found && zoneLetters.MatchString(text):
		return t, errZoneLetter
	case !found:
		return t, errNotTime
	case weekday != "" && !strings.EqualFold(weekday[:3], t.Weekday().String()[:3]):
		return t, fmt.Errorf("is a %s: correct the date or the weekday", t.Weekday())
	case hasOffset:
		return t, nil
	}
	return inZone(t, zone)
}

func matchLayout(text string) (t time.Time, hasOffset, found bool) {
	for _, layout := range timeLayouts {
		for _, offset := range [...]string{"Z07:00", "Z0700", "Z07", ""} {
			if t, err := time.ParseInLocation(fmt.Sprintf(layout, offset), text, time.UTC); err == nil {
				return t, offset != "", true
			}
		}
	}
	t, err := time.Parse(time.DateOnly, text)
	return t, false, err == nil
}

// ParseClock reads a time of day, such as 09:00, 17:30:15 or 9am, as the time since midnight.
func ParseClock(text string) (time.Duration, bool) {
	text = strings.ToUpper(strings.Join(strings.Fields(text), ""))
	for _, layout := range [...]string{"15:04", "15:04:05", "3PM", "3:04PM", "3:04:05PM"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.Sub(t.Truncate(day)), true
		}
	}
	return 0, false
}
