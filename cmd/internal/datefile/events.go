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

var trailingSpace = regexp.MustCompile(`[ \t]+\n`)

// readEvents gives the days that events cover. They are read as written, whatever zone the file names.
func readEvents(text string, now time.Time) (all []time.Time, _ error) {
	parsed, err := ics.ParseCalendar(strings.NewReader(trailingSpace.ReplaceAllString(strings.TrimSpace(text)+"\n", "\n")))
	if err != nil {
		return nil, fmt.Errorf("it is not valid iCalendar (%w): export it again", err)
	}
	// An event may move or cancel one occurrence of another with the same UID.
	replaced := map[string][]string{}
	for _, event := range parsed.Events() {
		replaced[event.Id()] = append(replaced[event.Id()], values(event, ics.ComponentPropertyRecurrenceId)...)
	}
	for _, event := range parsed.Events() {
		if strings.EqualFold(value(event, ics.ComponentPropertyStatus), "CANCELLED") {
			continue
		}
		left := values(event, ics.ComponentPropertyExdate)
		if value(event, ics.ComponentPropertyRecurrenceId) == "" {
			left = append(left, replaced[event.Id()]...)
		}
		dates, err := daysOf(event, left, now)
		if err != nil {
			return nil, fmt.Errorf("event %s: %w", payload.Quote(value(event, ics.ComponentPropertySummary)), err)
		}
		all = append(all, dates...)
	}
	return all, nil
}

func daysOf(event *ics.VEvent, leftOut []string, now time.Time) (dates []time.Time, _ error) {
	first, length, err := spanOf(event)
	if err != nil {
		return nil, err
	}
	var starts rrule.Set
	if starts.RDate(first); value(event, ics.ComponentPropertyRrule) != "" {
		options, err := rrule.StrToROption(value(event, ics.ComponentPropertyRrule))
		if err != nil || options.Freq > rrule.DAILY {
			return nil, fmt.Errorf("its rule %s does not repeat by whole days: list its dates instead", payload.Quote(value(event, ics.ComponentPropertyRrule)))
		}
		options.Dtstart = first
		rule, err := rrule.NewRRule(*options)
		if err != nil {
			return nil, fmt.Errorf("its rule is wrong (%w): list its dates instead", err)
		}
		starts.RRule(rule)
	}
	if err := eachDate(values(event, ics.ComponentPropertyRdate), starts.RDate); err != nil {
		return nil, err
	}
	if err := eachDate(leftOut, starts.ExDate); err != nil {
		return nil, err
	}
	from, through := first, now.AddDate(RepeatYears, 0, 0)
	if starts.GetRRule() != nil {
		from = now.AddDate(-1, 0, 0) // A rule may have begun long ago.
	} else {
		through = time.Date(payload.LastCalendarYear, time.December, 31, 0, 0, 0, 0, time.UTC)
	}
	for _, start := range starts.Between(from, through, true) {
		for offset := time.Duration(0); offset < length; offset += day {
			dates = append(dates, start.Add(offset))
		}
		if len(dates) > payload.MaxCalendarDates {
			return nil, fmt.Errorf("it covers over %d days: give it an end, or use --weekdays", payload.MaxCalendarDates)
		}
	}
	return dates, nil
}

// spanOf gives an event's first day and its length. Its end is not a part of it.
func spanOf(event *ics.VEvent) (first time.Time, length time.Duration, err error) {
	if first, err = wholeDay(value(event, ics.ComponentPropertyDtStart)); err != nil {
		return first, 0, err
	}
	if text := value(event, ics.ComponentPropertyDtEnd); text != "" {
		var end time.Time
		end, err = wholeDay(text)
		length = end.Sub(first)
	} else if text := value(event, ics.ComponentPropertyDuration); text != "" {
		if length, err = payload.ParseDuration(text); err != nil || length%day != 0 {
			err = fmt.Errorf("its duration %s is not whole days: make it an all-day event, or remove it", payload.Quote(text))
		}
	}
	return first, max(length, day), err
}

// wholeDay also takes midnight, which is how Outlook writes an all-day event.
func wholeDay(text string) (time.Time, error) {
	t, err := time.Parse("20060102", strings.TrimSuffix(strings.TrimSuffix(text, "Z"), "T000000"))
	if err != nil {
		return t, fmt.Errorf("%s is not a whole day: make it an all-day event, or remove it", payload.Quote(text))
	}
	return t, nil
}

func eachDate(texts []string, visit func(time.Time)) error {
	for _, text := range texts {
		date, err := wholeDay(text)
		if err != nil {
			return err
		}
		visit(date)
	}
	return nil
}

func value(event *ics.VEvent, name ics.ComponentProperty) string {
	if property := event.GetProperty(name); property != nil {
		return strings.TrimSpace(property.Value)
	}
	return ""
}

func values(event *ics.VEvent, name ics.ComponentProperty) (all []string) {
	for _, property := range event.GetProperties(name) {
		all = append(all, strings.Split(strings.TrimSpace(property.Value), ",")...)
	}
	return all
}
