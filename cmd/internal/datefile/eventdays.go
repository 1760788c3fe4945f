package datefile

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	ics "github.com/arran4/golang-ical"
	"github.com/teambition/rrule-go"

	"github.com/natsched/natsched/payload"
)

// RepeatYears is how far ahead a repeating event is followed.
const RepeatYears = 20

const day = 24 * time.Hour

// timing is when an event first happens. Its times are what the event's own clock shows, held as UTC.
type timing struct {
	first     time.Time
	length    time.Duration
	wholeDays bool

	zoneName string        // Its start names this zone.
	offset   time.Duration // With no zone, its clock is so far ahead of UTC.
}

func (e event) timing() (t timing, err error) {
	startText, endText := e.value(ics.ComponentPropertyDtStart), e.value(ics.ComponentPropertyDtEnd)
	start, err := parseStamp(startText)
	if err != nil {
		return t, err
	}
	t.zoneName = strings.Join(e.GetProperty(ics.ComponentPropertyDtStart).ICalParameters[string(ics.ParameterTzid)], "")
	if duration := e.value(ics.ComponentPropertyDuration); endText == "" && duration != "" {
		if t.length, err = payload.ParseDuration(duration); err != nil {
			return t, fmt.Errorf("its duration %s cannot be read: export it again", payload.Quote(duration))
		}
	} else if endText != "" {
		end, err := parseStamp(endText)
		if err != nil {
			return t, err
		}
		t.length = end.Sub(start)
	}
	isMarked := e.is(microsoftAllDay, "TRUE")
	if t.first = start.Truncate(day); isMarked && strings.HasSuffix(startText, "Z") {
		// It begins at midnight somewhere, from ten hours behind UTC to thirteen ahead.
		t.first = start.Add(13*time.Hour + 30*time.Minute).Truncate(day)
		t.offset = t.first.Sub(start)
	}
	// Some programs end a day in its last minute.
	lastsWholeDays := (t.length+time.Minute)%day <= time.Minute
	t.wholeDays = isMarked || start.Equal(t.first) && lastsWholeDays
	t.length = max(t.length.Round(day), day)
	return t, nil
}

// parseStamp reads a date, with or without a time, as it is written.
func parseStamp(text string) (time.Time, error) {
	stamp := strings.TrimSuffix(text, "Z")
	if !strings.Contains(stamp, "T") {
		stamp += "T000000"
	}
	t, err := time.Parse("20060102T150405", stamp)
	if err != nil {
		return t, fmt.Errorf("%s is not a date of iCalendar, such as 20271224: export it again", payload.Quote(text))
	}
	return t, nil
}

// onOwnClock converts a time that is given in UTC, as the end of a rule must be.
func (t timing) onOwnClock(text string) (time.Time, error) {
	stamp, err := parseStamp(text)
	if err != nil || !strings.HasSuffix(text, "Z") {
		return stamp, err
	}
	if t.zoneName == "" {
		return stamp.Add(t.offset), nil
	}
	zone := ics.WindowsTimezoneToIANA(t.zoneName)
	if zone == nil {
		if zone, err = payload.LoadZone(vendorPrefix.ReplaceAllString(t.zoneName, "")); err != nil {
			return stamp, fmt.Errorf("its zone %s is not known, so the day of %s cannot be told: list its dates instead", payload.Quote(t.zoneName), text)
		}
	}
	_, seconds := stamp.In(zone).Zone()
	return stamp.Add(time.Duration(seconds) * time.Second), nil
}

var (
	vendorPrefix = regexp.MustCompile(`^/[^/]+/[^/]+/`) // as in /mozilla.org/20050126_1/Europe/Berlin
	ruleEnd      = regexp.MustCompile(`\bUNTIL=(\w+)`)
)

func (e event) days(t timing, leftOut []string, now time.Time) (dates []time.Time, _ error) {
	var starts rrule.Set
	starts.RDate(t.first)
	from, through := t.first, time.Date(payload.LastCalendarYear, time.December, 31, 0, 0, 0, 0, time.UTC)
	if text := e.value(ics.ComponentPropertyRrule); text != "" {
		rule, err := t.rule(text)
		if err != nil {
			return nil, err
		}
		starts.RRule(rule)
		from, through = now.AddDate(-1, 0, 0), now.AddDate(RepeatYears, 0, 0) // A rule may have begun long ago.
	}
	if err := t.eachDay(e.values(ics.ComponentPropertyRdate), starts.RDate); err != nil {
		return nil, err
	}
	if err := t.eachDay(leftOut, starts.ExDate); err != nil {
		return nil, err
	}
	for _, start := range starts.Between(from, through, true) {
		for offset := time.Duration(0); offset < t.length && len(dates) <= payload.MaxCalendarDates; offset += day {
			dates = append(dates, start.Truncate(day).Add(offset))
		}
	}
	if len(dates) > payload.MaxCalendarDates {
		return nil, fmt.Errorf("it covers over %d days: give it an end, or use --weekdays", payload.MaxCalendarDates)
	}
	return dates, nil
}

func (t timing) rule(text string) (*rrule.RRule, error) {
	options, err := rrule.StrToROption(strings.TrimSuffix(text, ";"))
	if err != nil || options.Freq > rrule.DAILY {
		return nil, fmt.Errorf("its rule %s does not repeat by whole days: list its dates instead", payload.Quote(text))
	}
	options.Dtstart = t.first
	if until := ruleEnd.FindStringSubmatch(text); until != nil {
		if options.Until, err = t.onOwnClock(until[1]); err != nil {
			return nil, err
		}
	}
	rule, err := rrule.NewRRule(*options)
	if err != nil {
		return nil, fmt.Errorf("its rule is wrong (%w): list its dates instead", err)
	}
	return rule, nil
}

func (t timing) eachDay(texts []string, visit func(time.Time)) error {
	for _, text := range texts {
		stamp, err := t.onOwnClock(text)
		if err != nil {
			return err
		}
		if t.offset != 0 {
			stamp = stamp.Round(day) // The offset is an hour out in the other half of the year.
		}
		visit(stamp.Truncate(day))
	}
	return nil
}
