package calendar

import (
	"time"

	"github.com/natsched/natsched/payload"
)

// Interval ticks every so many days or months from a start, at the start's local time. A month that is too
// short ticks on its last day. When clocks change, it ticks at the end of a gap or in the first pass of a repeated hour.
type Interval struct {
	Every payload.Interval
	Start int64
	Zone  *time.Location
}

// tick counts from the start, which is tick 0, so that a short month does not move later ticks.
func (i Interval) tick(n int64) int64 {
	if n == 0 {
		return i.Start
	}
	clock := Clock{Zone: i.Zone}
	reading := clock.readingAt(i.Start)
	if months := int(n) * i.Every.Months; months != 0 {
		start := time.UnixMilli(reading).UTC()
		moved := start.AddDate(0, months, 0)
		if moved.Day() != start.Day() {
			moved = moved.AddDate(0, 0, -moved.Day())
		}
		reading = moved.UnixMilli()
	}
	first, _ := clock.instantsOf(reading + n*int64(i.Every.Days)*dayLength)
	return first
}

// Count gives the number of ticks up to and including an instant.
func (i Interval) Count(through int64) int64 {
	// No interval is longer on average, and the margin covers short months and clock changes.
	const longMonth, margin = 30.437 * dayLength, 5 * dayLength
	n := max(int64(float64(through-i.Start-margin)/(float64(i.Every.Days)*dayLength+float64(i.Every.Months)*longMonth)), 0)
	for i.tick(n) <= through {
		n++
	}
	return n
}

// After gives the first tick that is later than an instant.
func (i Interval) After(t int64) int64 { return i.tick(i.Count(t)) }
