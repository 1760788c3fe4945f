package datefile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	ics "github.com/arran4/golang-ical"

	"github.com/natsched/natsched/payload"
)

// Calendar programs add these properties of their own.
const (
	appleSpecialDay ics.ComponentProperty = "X-APPLE-SPECIAL-DAY"
	microsoftAllDay ics.ComponentProperty = "X-MICROSOFT-CDO-ALLDAYEVENT"
)

var (
	calendarStart = regexp.MustCompile(`(?im)^[ \t]*BEGIN:VCALENDAR`)
	trailingSpace = regexp.MustCompile(`[ \t]+\n`)
	lineBreak     = regexp.MustCompile(`\n|\\+n`)
	// In Google's holiday calendars only an observance mentions Google, in any language: it says how to hide them.
	googleHolidayID = regexp.MustCompile(`^\d{8}_\w+@google\.com$`)
)

type event struct{ *ics.VEvent }

func readEvents(text string, options Options) (*File, error) {
	events, err := parseEvents(text)
	if err != nil {
		return nil, fmt.Errorf("it is not valid iCalendar (%w): export it again", err)
	}
	// An event may move or cancel one occurrence of another with the same UID.
	replaced := map[string][]string{}
	for _, e := range events {
		replaced[e.Id()] = append(replaced[e.Id()], e.values(ics.ComponentPropertyRecurrenceId)...)
	}
	marksDaysOff := slices.ContainsFunc(events, func(e event) bool { return e.is(appleSpecialDay, "WORK-HOLIDAY") })
	f, regional := new(File), 0
	for _, e := range events {
		entry := Entry{Name: e.value(ics.ComponentPropertySummary), PassedOver: e.reasonToPass(options.Where, marksDaysOff)}
		leftOut := e.values(ics.ComponentPropertyExdate)
		if e.value(ics.ComponentPropertyRecurrenceId) == "" {
			leftOut = append(leftOut, replaced[e.Id()]...)
		}
		if err := e.addTo(f, entry, leftOut, options); err != nil {
			return nil, fmt.Errorf("event %s: %w", payload.Quote(entry.Name), err)
		}
		if entry.PassedOver == "" && strings.HasPrefix(e.firstLine(ics.ComponentPropertyDescription), "Public holiday in ") {
			regional++
		}
	}
	if regional > 0 {
		f.Notes = append(f.Notes, fmt.Sprintf("Took %d for only part of the country: --where 'description=Public holiday' leaves such events out.", regional))
	}
	return f, nil
}

// parseEvents reads each calendar of a file, since people join them.
func parseEvents(text string) (events []event, _ error) {
	for _, body := range calendarStart.Split(trailingSpace.ReplaceAllString(text+"\n", "\n"), -1)[1:] {
		parsed, err := ics.ParseCalendarWithOptions(strings.NewReader("BEGIN:VCALENDAR"+body), ics.WithUnknownPropertyHandler(ics.AcceptUnknownPropertyHandler))
		if err != nil {
			return nil, err
		}
		for _, e := range parsed.Events() {
			events = append(events, event{e})
		}
	}
	return events, nil
}

func (e event) addTo(f *File, entry Entry, leftOut []string, options Options) error {
	timing, err := e.timing()
	if entry.PassedOver != "" || err == nil && !timing.wholeDays {
		if entry.PassedOver == "" {
			entry.PassedOver = Timed
		}
		if err == nil {
			entry.Dates = append(entry.Dates, timing.first)
		}
		return f.add(entry)
	}
	if err != nil {
		return err
	}
	if entry.Dates, err = e.days(timing, leftOut, options.Now); err != nil {
		return err
	}
	if len(entry.Dates) == 0 {
		entry.PassedOver = NoDay
	}
	return f.add(entry)
}

// reasonToPass is empty for a day off. Where a file marks its days off, the rest are festivals on which people work.
func (e event) reasonToPass(conditions []Condition, marksDaysOff bool) Reason {
	for _, c := range conditions {
		name := ics.ComponentProperty(strings.ToUpper(strings.TrimSpace(c.Name)))
		if !c.holdsFor(e.firstLine(name)) && !slices.ContainsFunc(e.values(name), c.holdsFor) {
			return c.unmet()
		}
	}
	switch {
	case e.is(ics.ComponentPropertyStatus, "CANCELLED"):
		return Cancelled
	case e.is(appleSpecialDay, "ALTERNATE-WORKDAY"):
		return Workday
	case e.is(ics.ComponentPropertyDescription, "Observance"), e.is(ics.ComponentPropertyCategories, "Observance"):
		return Observance
	case googleHolidayID.MatchString(e.Id()) && strings.Contains(e.value(ics.ComponentPropertyDescription), "Google"):
		return Observance
	case marksDaysOff && e.value(appleSpecialDay) == "":
		return Observance
	}
	return ""
}

func (e event) value(name ics.ComponentProperty) string {
	if property := e.GetProperty(name); property != nil {
		return strings.TrimSpace(property.Value)
	}
	return ""
}

func (e event) firstLine(name ics.ComponentProperty) string {
	return strings.TrimSpace(lineBreak.Split(e.value(name), 2)[0])
}

func (e event) is(name ics.ComponentProperty, value string) bool {
	return strings.EqualFold(e.firstLine(name), value)
}

func (e event) values(name ics.ComponentProperty) (all []string) {
	for _, property := range e.GetProperties(name) {
		all = append(all, strings.Split(strings.TrimSpace(property.Value), ",")...)
	}
	return all
}
