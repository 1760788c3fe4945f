// Package spoken reads the times that people type and programs do not. An error's text follows the value.
package spoken

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/natsched/natsched/payload"
)

var (
	dayAndClock = regexp.MustCompile(`^([a-z]+),? (?:at )?(.+)$`)
	clockAndDay = regexp.MustCompile(`^(.+) ([a-z]{3,})$`)
	clockWords  = strings.NewReplacer("noon", "12:00", "midnight", "00:00")
	daysAhead   = map[string]int{"yesterday": -1, "today": 0, "tomorrow": 1}
)

// Clock reads "09:00", "tomorrow 9am" and "friday 17:00", in zone or else in the machine's. With no day it
// means today, or with upcoming the next such time. It returns the zero time for text of any other kind.
func Clock(text string, zone *time.Location, now time.Time, upcoming bool) (time.Time, error) {
	text = clockWords.Replace(strings.Join(strings.Fields(strings.ToLower(text)), " "))
	dayName, clockText := "", text
	if parts := dayAndClock.FindStringSubmatch(text); parts != nil {
		dayName, clockText = parts[1], parts[2]
	} else if parts := clockAndDay.FindStringSubmatch(text); parts != nil {
		dayName, clockText = parts[2], parts[1]
	}
	clock, isClock := payload.ParseClock(clockText)
	days, isNear := daysAhead[dayName]
	weekday, isWeekday := payload.ParseWeekday(dayName)
	if !isClock || dayName != "" && !isNear && !isWeekday {
		return time.Time{}, nil
	}
	zone = cmp.Or(zone, time.Local)
	now = now.In(zone)
	today := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, time.UTC).Add(clock)
	hasPassed := today.Format(time.TimeOnly) <= now.Format(time.TimeOnly)
	if isWeekday {
		if days = int(weekday+7-now.Weekday()) % 7; days == 0 && hasPassed {
			days = 7
		}
	} else if dayName == "" && upcoming && hasPassed {
		days = 1
	}
	return payload.ParseTime(today.AddDate(0, 0, days).Format(time.DateTime), zone)
}

// Relative reads "now", "+1h", "-2h", "now+1h" and "in 2 hours". It returns the zero time
// for text of any other kind.
func Relative(text string, now time.Time) (time.Time, error) {
	now = now.Truncate(time.Millisecond)
	if rest, ok := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), "in "); ok {
		text = "+" + rest
	}
	rest, named := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), "now")
	if named && rest == "" {
		return now, nil
	}
	sign := strings.IndexAny(text, "+-")
	if rest = strings.TrimSpace(rest); rest == "" || rest[0] != '+' && rest[0] != '-' {
		if _, err := payload.ParseDuration(text); err == nil {
			return time.Time{}, errors.New("is a duration: put + before it for the future, or - for the past")
		}
		return time.Time{}, nil
	}
	offset, err := payload.ParseDuration(text[sign+1:])
	if err != nil {
		return time.Time{}, err
	}
	if rest[0] == '-' {
		offset = -offset
	}
	return now.Add(offset), nil
}
