package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

// resolveLocal turns the zone Local into this machine's IANA name, which means the same on any server.
func resolveLocal(name string) (string, error) {
	if !strings.EqualFold(strings.TrimSpace(name), "local") {
		return name, nil
	}
	path, isSet := os.LookupEnv("TZ")
	if !isSet {
		path, _ = os.Readlink("/etc/localtime") // With no link, the name stays unknown.
	}
	if _, rest, found := strings.Cut(path, "zoneinfo/"); found {
		path = rest
	}
	zone, err := payload.LoadZone(strings.TrimPrefix(path, ":"))
	if _, offset := time.Now().Zone(); err != nil || !isSet && path == "" && offset != 0 {
		return "", errors.New("this machine's time zone has no IANA name: give --zone one, such as Europe/Berlin")
	}
	return zone.String(), nil
}

var (
	dayAndClock = regexp.MustCompile(`^([a-z]+),? (?:at )?(.+)$`)
	clockAndDay = regexp.MustCompile(`^(.+) ([a-z]{3,})$`)
	clockWords  = strings.NewReplacer("noon", "12:00", "midnight", "00:00")
	daysAhead   = map[string]int{"yesterday": -1, "today": 0, "tomorrow": 1}
)

// spokenTime reads "09:00", "tomorrow 9am" and "friday 17:00", in zone or else in the machine's. With no day it
// means today, or with upcoming the next such time. It returns the zero time for text of any other kind.
func spokenTime(text string, zone *time.Location, now time.Time, upcoming bool) (time.Time, error) {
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

// typedTime reads the times that only the command line takes. It says which instant it took a spoken one for.
// It returns the zero time for text of any other kind.
func typedTime(cmd *cobra.Command, flag, text string, zone *time.Location, now time.Time) (time.Time, error) {
	t, err := spokenTime(text, zone, now, flag != "from" && flag != "to")
	switch {
	case err != nil:
		return t, fmt.Errorf("--%s %s %w", flag, payload.Quote(text), err)
	case t.IsZero():
		return relativeTime(flag, text, now)
	}
	cmd.PrintErrf("--%s %s is %s\n", flag, payload.Quote(text), show.Day(t, cmp.Or(zone, time.Local)))
	return t, nil
}
