package payload

import (
	"errors"
	"fmt"
	"time"
)

var (
	errNotTime  = errors.New("is not a time: write it like 2027-01-31T09:30:00Z or 2027-01-31 09:30:00+01:00")
	errNoOffset = errors.New("has no offset: end it with Z or one like +01:00, or give a zone")
	errTooLate  = errors.New("is after the year 9999: give an earlier time")
	errTooOld   = errors.New("is before 1970: give a later time")
)

// ParseTime reads RFC 3339, RFC 1123, Unix time in seconds or milliseconds, and what common languages print.
// One without an offset is read in zone, and refused if zone is nil or its
// clocks skip or repeat that time. An error's text follows the value.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	t, err := parseWithOffset(text, zone)
	return t.UTC(), err
}

func parseWithOffset(text string, zone *time.Location) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t, err = parseAsWritten(text, zone)
	}
	if err == nil && t.Unix() < 0 {
		err = errTooOld
	} else if err == nil && t.UTC().Year() > 9999 {
		err = errTooLate
	}
	return t, err
}

// inZone finds the one instant at which zone's clocks show wall.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	if zone == nil {
		return time.Time{}, errNoOffset
	}
	var found time.Time
	for _, near := range [...]time.Duration{-day, day} {
		_, offset := wall.Add(near).In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := t.In(zone).Zone(); actual != offset {
			continue
		}
		if !found.IsZero() && !found.Equal(t) {
			return time.Time{}, fmt.Errorf("happens twice in %s, where clocks go back: give it with an offset", zone)
		}
		found = t
	}
	if found.IsZero() {
		return found, fmt.Errorf("does not happen in %s, where clocks go forward: give another time, or an offset", zone)
	}
	return found, nil
}

// AppendTime appends t in RFC 3339 and UTC, with at least milliseconds.
func AppendTime(text []byte, t time.Time) []byte {
	t = t.UTC()
	if t.Nanosecond()%1e6 != 0 {
		return t.AppendFormat(text, time.RFC3339Nano)
	}
	// The standard library has a fast path for this layout alone.
	text = t.AppendFormat(text, time.RFC3339)
	milli := t.Nanosecond() / 1e6
	return append(text[:len(text)-1], '.', byte('0'+milli/100), byte('0'+milli/10%10), byte('0'+milli%10), 'Z')
}

// FormatTime writes t as [AppendTime] does.
func FormatTime(t time.Time) string { return string(AppendTime(make([]byte, 0, 32), t)) }

// Time is a time.Time in a request or a reply.
type Time struct{ time.Time }

// TimeOf wraps t.
func TimeOf(t time.Time) Time { return Time{t} }

// UnixMilli is the Time that lies so many milliseconds after 1970.
func UnixMilli(milli int64) Time { return Time{time.UnixMilli(milli).UTC()} }

func (t Time) String() string { return FormatTime(t.Time) }

// MarshalJSON writes the time as [AppendTime] does.
func (t Time) MarshalJSON() ([]byte, error) {
	return append(AppendTime(append(make([]byte, 0, 34), '"'), t.Time), '"'), nil
}

// UnmarshalJSON reads the time as [ParseTime] does with no zone.
func (t *Time) UnmarshalJSON(data []byte) error {
	if isNull(data) {
		return nil
	}
	text := scalarText(data)
	parsed, err := ParseTime(text, nil)
	if errors.Is(err, errNoOffset) {
		err = errors.New("has no offset: end it with Z or one like +01:00")
	}
	if err != nil {
		return fmt.Errorf("%s %w", Quote(text), err)
	}
	t.Time = parsed
	return nil
}
