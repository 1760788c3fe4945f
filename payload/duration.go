package payload

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"
)

const day = 24 * time.Hour

// MaxAhead is the longest duration, and how far ahead a due time may lie: 100 years.
const MaxAhead = 36525 * day

var (
	errNotDuration = errors.New("is not a duration: write it like 250ms, 90s, 1h30m or 7d")
	errNoUnit      = errors.New("has no unit: add one, as in 250ms, 90s, 1h30m or 7d")
	errTooLong     = errors.New("is over the limit of 100 years")
	errMonths      = errors.New("could mean minutes or months: write m for minutes, or a number of days such as 30d")
	errNegative    = errors.New("is negative: give zero or more")
)

func unitNamed(name string) time.Duration {
	switch strings.ToLower(name) {
	case "ns":
		return time.Nanosecond
	case "us", "µs":
		return time.Microsecond
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	}
	return 0
}

// ParseDuration reads durations such as 250ms, 90s, 1h30m, 7d, "5 minutes", PT5M or 00:05:00,
// from zero to [MaxAhead]. An error's text follows the value: `"5" has no unit…`.
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.TrimSpace(text)
	switch {
	case rest == "0":
		return 0, nil
	case rest == "":
		return 0, errNotDuration
	case rest[0] == '-':
		return 0, errNegative
	}
	rest, err := asUnits(rest)
	if err != nil {
		return 0, err
	}
	isNumeric := func(r rune) bool { return r == '.' || '0' <= r && r <= '9' }
	var total time.Duration
	// A capital M is minutes only after another unit, or before seconds.
	var previous time.Duration
	var mayBeMonths bool
	for rest != "" {
		afterNumber := strings.TrimLeftFunc(rest, isNumeric)
		number := rest[:len(rest)-len(afterNumber)]
		rest = strings.TrimLeftFunc(afterNumber, func(r rune) bool { return !isNumeric(r) })
		name := strings.TrimSpace(afterNumber[:len(afterNumber)-len(rest)])
		unit := unitNamed(name)
		switch {
		case name == "":
			return 0, errNoUnit
		case mayBeMonths && unit >= time.Minute:
			return 0, errMonths
		case unit == 0:
			return 0, errNotDuration
		}
		mayBeMonths, previous = name == "M" && previous == 0, unit
		part, err := multiply(number, unit)
		if err != nil {
			return 0, err
		}
		if total += part; total > MaxAhead {
			return 0, errTooLong
		}
	}
	if mayBeMonths {
		return 0, errMonths
	}
	return total, nil
}

// multiply keeps whole numbers out of floating point, so that long delays stay exact.
func multiply(number string, unit time.Duration) (time.Duration, error) {
	value, err := strconv.ParseFloat(number, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return 0, errNotDuration
	}
	if value*float64(unit) > float64(MaxAhead) {
		return 0, errTooLong
	}
	whole, fraction, hasFraction := strings.Cut(number, ".")
	count, _ := strconv.ParseInt(whole, 10, 64) // ".5" has no whole part
	total := time.Duration(count) * unit
	if hasFraction {
		share, _ := strconv.ParseFloat("0."+fraction, 64)
		total += time.Duration(share*float64(unit) + 0.5)
	}
	return total, nil
}

// FormatDuration writes d so that [ParseDuration] reads it back exactly.
func FormatDuration(d time.Duration) string {
	if d <= 0 {
		return d.String()
	}
	var text []byte
	for _, unit := range [...]struct {
		size time.Duration
		name string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}, {time.Millisecond, "ms"}, {1, "ns"}} {
		if d >= unit.size {
			text = append(strconv.AppendInt(text, int64(d/unit.size), 10), unit.name...)
			d %= unit.size
		}
	}
	return string(text)
}

// Duration is a time.Duration that JSON holds as text, such as "1h30m".
type Duration time.Duration

func (d Duration) String() string { return FormatDuration(time.Duration(d)) }

// MarshalText writes the duration as [FormatDuration] does.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalJSON reads the duration as [ParseDuration] does.
func (d *Duration) UnmarshalJSON(data []byte) error {
	if isNull(data) {
		return nil
	}
	text := scalarText(json.RawMessage(data))
	parsed, err := ParseDuration(text)
	if err != nil {
		return fmt.Errorf("%s %w", Quote(text), err)
	}
	*d = Duration(parsed)
	return nil
}
