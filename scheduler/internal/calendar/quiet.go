package calendar

// SendableFrom is the first instant, from one on, at which the calendar lets a firing go out.
// Windows bar that, and days off do if the calendar is quiet.
func (p Policy) SendableFrom(t int64) int64 {
	for {
		reading := p.readingAt(t)
		end, inWindow := p.stretchEnd(reading)
		quietDay := p.Declared.Quiet && p.isDayOff(dayOf(reading))
		if !inWindow && !quietDay {
			return t
		}
		t = p.leaveStretch(t, end-reading)
	}
}

// OpenFor is how long it is from an instant until time off of any kind, up to a limit.
func (p Policy) OpenFor(from, limit int64) int64 {
	t := from
	for t-from < limit {
		reading := p.readingAt(t)
		end, inWindow := p.stretchEnd(reading)
		if inWindow || p.isDayOff(dayOf(reading)) {
			break
		}
		t = p.leaveStretch(t, end-reading)
	}
	return min(t-from, limit)
}

// leaveStretch goes on by what is left of a stretch, but stops at a clock change, which may show any time of day.
// The clock must just have been read at t.
func (p Policy) leaveStretch(t, left int64) int64 {
	if change := p.end; change > t {
		return min(t+left, change)
	}
	return t + left // Past its table, Go can give an end that has gone by.
}
