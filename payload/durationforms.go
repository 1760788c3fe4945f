package payload

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	errShortClock   = errors.New("could be hours and minutes, or minutes and seconds: write all three parts, as in 00:30:00")
	errVariesInSize = errors.New("counts months or years, which vary in length: give days, or use Sched-Every to repeat by the calendar")

	// The days are .NET's "1.", or Python's and PostgreSQL's "1 day".
	clockDuration = regexp.MustCompile(`(?i)^(?:(\d+)(?:\.|\s+days?,?\s+))?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$`)
	// ISO 8601 has each unit at most once, and in this order.
	isoDuration = regexp.MustCompile(strings.ReplaceAll(`^P(?:#Y)?(?:#M)?(?:#W)?(?:#D)?(?:T(?:#H)?(?:#M)?(?:#S)?)?$`, "#", `(\d+\.?\d*|\.\d+)`))
	shortClock  = regexp.MustCompile(`^\d+:\d\d$`)
	conjunction = regexp.MustCompile(`(?i)([a-z])(?:,?\s+and\s+|,\s*)(\d)`)
)

// asUnits rewrites an ISO 8601 duration, a clock's reading or a phrase as numbers with units.
func asUnits(text string) (string, error) {
	switch {
	case hasPrefixFold(text, "P"):
		return isoAsUnits(text)
	case !strings.ContainsAny(text, ":, "):
		return text, nil
	case shortClock.MatchString(text):
		return "", errShortClock
	case clockDuration.MatchString(text):
		return clockDuration.ReplaceAllString(text, "0${1}d${2}h${3}m${4}s"), nil
	}
	return conjunction.ReplaceAllString(text, "$1 $2"), nil
}

func isoAsUnits(text string) (string, error) {
	d, err := parseISODuration(text)
	if err != nil {
		return "", err
	}
	if d.Years != 0 || d.Months != 0 {
		return "", errVariesInSize
	}
	number := func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
	return fmt.Sprintf("%sw%sd%sh%sm%ss", number(d.Weeks), number(d.Days), number(d.Hours), number(d.Minutes), number(d.Seconds)), nil
}

// isoParts are the numbers of an ISO 8601 duration.
type isoParts struct{ Years, Months, Weeks, Days, Hours, Minutes, Seconds float64 }

func parseISODuration(text string) (d isoParts, _ error) {
	numbers := isoDuration.FindStringSubmatch(strings.ReplaceAll(strings.ToUpper(text), ",", "."))
	if numbers == nil || !strings.ContainsAny(text, "0123456789") {
		return d, errNotDuration
	}
	for i, part := range [...]*float64{&d.Years, &d.Months, &d.Weeks, &d.Days, &d.Hours, &d.Minutes, &d.Seconds} {
		var err error
		if *part, err = strconv.ParseFloat(cmp.Or(numbers[i+1], "0"), 64); err != nil {
			return d, errTooLong
		}
	}
	return d, nil
}
