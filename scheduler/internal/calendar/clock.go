package calendar

import "time"

func dayOf(reading int64) int64 {
	if reading < 0 {
		reading -= dayLength - 1
	}
	return reading / dayLength
}

// Clock is a zone's. It remembers the stretch without a clock change that it was last asked about, so it is for one goroutine.
type Clock struct {
	Zone *time.Location

	start, end, offset int64
}

func (c *Clock) readingAt(t int64) int64 {
	if t < c.start || t >= c.end {
		c.look(t)
	}
	return t + c.offset
}

func (c *Clock) look(t int64) {
	local := time.UnixMilli(t).In(c.Zone)
	_, offset := local.Zone()
	start, end := local.ZoneBounds()
	if c.start, c.end, c.offset = start.UnixMilli(), end.UnixMilli(), int64(offset)*second; end.IsZero() {
		c.end = Never
	}
}

// instantsOf gives the first and the last instant at which clocks show a reading.
// If they skip it, both are the end of the gap.
func (c *Clock) instantsOf(reading int64) (first, last int64) {
	before, after := reading-dayLength, reading+dayLength
	first, last = reading-(c.readingAt(before)-before), reading-(c.readingAt(after)-after)
	if first == last {
		return first, last
	}
	switch firstFits, lastFits := c.readingAt(first) == reading, c.readingAt(last) == reading; {
	case firstFits && lastFits:
		return first, last
	case firstFits:
		return first, first
	case lastFits:
		return last, last
	}
	change, _ := time.UnixMilli(first).In(c.Zone).ZoneBounds()
	return change.UnixMilli(), change.UnixMilli()
}

// firstAfter is the first instant later than t at which clocks reach a reading, which is later than t's.
func (c *Clock) firstAfter(t, reading int64) int64 {
	first, last := c.instantsOf(reading)
	if first > t {
		return first
	}
	return last
}
