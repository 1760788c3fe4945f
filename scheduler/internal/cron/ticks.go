package cron

import (
	"math"
	"time"
)

const (
	// maxShift is more than any clock has moved at once; Samoa's moved a day.
	maxShift = 2 * secondsPerDay
	// horizon ends the search for an entry whose every match lies in a gap.
	// Dates and weekdays repeat after 400 years.
	horizon = 401 * 366 * secondsPerDay
)

// Next returns, in UTC, the first tick strictly after the given time. It
// reports false when the entry has ended or never ticks. It does not allocate.
func (e *Entry) Next(after time.Time) (time.Time, bool) {
	from := after.Unix() + 1
	limit := max(from, 0) + horizon
	for s := e.stretchAt(from); from < limit; {
		reading, found := e.calendar.next(e.firstReading(s, from))
		tick := max(reading-s.offset, from) // a reading in a gap ticks as the gap ends
		switch {
		case found && tick < s.end:
			return time.Unix(tick, 0).UTC(), true
		case s.end-from <= maxShift:
			// The clock may be about to go back to readings before this search.
		case !found:
			return time.Time{}, false
		case tick-maxShift > s.end:
			from = tick - maxShift
			s = e.stretchAt(from)
			continue
		}
		from, s = s.end, e.stretchAfter(s)
	}
	return time.Time{}, false
}

// Count returns the number of ticks later than after and no later than through.
// Its cost grows with the months in that span, not with the ticks.
func (e *Entry) Count(after, through time.Time) int64 {
	from, to := after.Unix()+1, through.Unix()+1
	if from >= to {
		return 0
	}
	var total int64
	for s := e.stretchAt(from); ; from, s = s.end, e.stretchAfter(s) {
		first := e.firstReading(s, from)
		if shown := from + s.offset; first < shown {
			// All the readings in a gap, and the one that ends it, make one tick.
			total += min(e.calendar.count(first, shown+1), 1)
			first = shown + 1
		}
		total += e.calendar.count(first, min(s.end, to)+s.offset)
		if to <= s.end {
			return total
		}
	}
}

// stretch is the Unix times [start, end), over which the zone keeps one offset.
type stretch struct {
	start, end int64
	offset     int64
	unseen     int64 // the first reading that the clock had not reached before start
}

// firstReading returns the earliest reading that can tick at or after from,
// which lies in s. This is the whole of the clock-change rule.
func (e *Entry) firstReading(s stretch, from int64) int64 {
	switch {
	case e.realTime:
		return from + s.offset
	case from == s.start:
		return s.unseen
	}
	return max(from+s.offset, s.unseen)
}

// stretchAt returns the stretch that holds t. It starts from a little earlier,
// to learn of a clock change that still bears on t.
func (e *Entry) stretchAt(t int64) stretch {
	s := e.stretchFrom(t - maxShift)
	for s.end <= t {
		s = e.stretchAfter(s)
	}
	return s
}

func (e *Entry) stretchAfter(s stretch) stretch {
	next := e.stretchFrom(s.end)
	next.unseen = max(s.unseen, s.end+s.offset)
	return next
}

func (e *Entry) stretchFrom(start int64) stretch {
	moment := time.Unix(start, 0).In(e.zone)
	_, offset := moment.Zone()
	s := stretch{start: start, offset: int64(offset), unseen: start + int64(offset)}
	switch _, end := moment.ZoneBounds(); {
	case end.IsZero():
		s.end = math.MaxInt64 / 2 // leaves room for sums
	case end.Unix() <= start:
		// Past its table of changes, ZoneBounds ends a leap year one day early.
		s.end = (start/secondsPerDay + 1) * secondsPerDay
	default:
		s.end = end.Unix()
	}
	return s
}
