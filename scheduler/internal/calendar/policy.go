package calendar

import (
	"time"

	"github.com/natsched/natsched/payload"
)

// mostDropped bounds the search for an open tick. Each step passes a whole stretch of time off.
const mostDropped = 500

// Margin is how long before a window a firing is to have gone out, so that a little lateness does not keep it until the window's end.
const Margin = 5 * 60 * second

// Policy is a calendar as one job uses it.
//
// A tick is moved out of a window first: to its end, or to some time before it. If that
// is on a day off, it goes to the same time of day on the next or the previous open day.
type Policy struct {
	*Calendar
	*Clock
	OffDay payload.OffDay
	// Lead is how long before a window a tick goes that moves back. It stops at the end of the window before.
	Lead int64
}

// IsOpen reports whether an instant is outside the time off.
func (p Policy) IsOpen(t int64) bool { return p.isOpen(p.readingAt(t)) }

// AreOpenOnOneDay reports whether two instants, of which the first is the earlier, are open and have the same date.
func (p Policy) AreOpenOnOneDay(a, b int64) bool {
	return b-a < dayLength && dayOf(p.readingAt(a)) == dayOf(p.readingAt(b)) && p.IsOpen(a) && p.IsOpen(b)
}

func (p Policy) backwards() bool { return p.OffDay == payload.OffDayPrevious }

// Move gives the open instant to which a tick goes. Unless the policy is to move back, that is a later one.
func (p Policy) Move(t int64) int64 { return p.move(t, p.readingAt(t)) }

func (p Policy) move(t, reading int64) int64 {
	// A clock change may put the result in time off again.
	for tries := 0; tries < 8 && !p.isOpen(reading); tries++ {
		shifted := p.outOfWindow(reading)
		target := shifted + (p.landingDay(shifted)-dayOf(shifted))*dayLength
		first, last := p.instantsOf(target)
		skipped := p.readingAt(first) != target
		switch {
		case !p.backwards() && first <= t, p.backwards() && target == shifted && first < last && last < t:
			t = last
		case p.backwards() && skipped && (target == shifted || !p.IsOpen(first)):
			t = first - min(p.Lead, Margin) // It stays on this side of the gap.
		default:
			t = first
		}
		reading = p.readingAt(t)
	}
	return t
}

func (p Policy) outOfWindow(reading int64) int64 {
	switch from, to, found := p.windowAt(reading); {
	case !found:
		return reading
	case p.backwards():
		return from - min(p.Lead, p.gapBefore(from))
	default:
		return to
	}
}

func (p Policy) landingDay(shifted int64) int64 {
	if p.backwards() {
		return p.openDay(dayOf(shifted), -1)
	}
	return p.openDay(dayOf(shifted), 1)
}

// Ticks gives the first tick of a schedule that is later than an instant, or [Never].
type Ticks func(after int64) int64

// Next looks at the ticks from one on, for the first due time that is later than after. It also gives
// the earliest tick that has not had its turn by after, from which the next search starts.
// If a long search finds only ticks to drop, the due time is the last of those, and so not open.
func (p Policy) Next(ticks Ticks, from, after int64) (tick, due int64) {
	switch {
	case from > after:
	case p.OffDay != payload.OffDayNext:
		from = ticks(after)
	case after-from > 7*dayLength:
		// Nothing from before the last open day can still be to come.
		lastOpen := p.openDay(dayOf(p.readingAt(after))-1, -1)
		from = ticks(max((lastOpen-1)*dayLength, from-1))
	}
	if p.OffDay == payload.OffDaySkip || from == Never {
		return from, p.firstOpen(ticks, from)
	}
	if p.backwards() {
		return p.firstMovedBack(ticks, from, after)
	}
	if from > after && p.IsOpen(from) {
		return from, from
	}
	return p.firstMovedOn(ticks, from, after)
}

func (p Policy) firstOpen(ticks Ticks, t int64) int64 {
	for dropped := 0; t != Never && dropped < mostDropped; dropped++ {
		reading := p.readingAt(t)
		if p.isOpen(reading) {
			break
		}
		opens := p.outOfWindow(reading)
		if day := dayOf(opens); p.isDayOff(day) {
			opens = p.outOfWindow(p.openDay(day, 1) * dayLength)
		}
		t = ticks(p.skipTo(t, reading, opens) - 1)
	}
	return t
}

// skipTo is the instant after t at which clocks reach a later reading, or at which they go back if that comes first.
func (p Policy) skipTo(t, reading, later int64) int64 {
	to := p.firstAfter(t, later)
	if to-t > later-reading {
		if _, change := time.UnixMilli(t).In(p.Zone).ZoneBounds(); change.UnixMilli() > t {
			to = min(to, change.UnixMilli())
		}
	}
	return max(to, t+1)
}

// firstMovedOn takes one tick from each day that lands on the same open day, since moving does not keep ticks in order.
func (p Policy) firstMovedOn(ticks Ticks, t, after int64) (tick, due int64) {
	tick, due = Never, Never
	for dueDay := int64(Never); t != Never; {
		reading := p.readingAt(t)
		shifted := p.outOfWindow(reading)
		day, lands := dayOf(shifted), p.landingDay(shifted)
		if lands > dueDay {
			break
		}
		resume := (day + 1) * dayLength
		if moved := p.move(t, reading); moved > after {
			tick, due, dueDay = min(tick, t), min(due, moved), lands
			if day == lands && moved-t > shifted-reading {
				resume = shifted // Clocks go back before the window ends, and may show open time again.
			} else if day == lands {
				break
			}
		} else if day == lands && t > after {
			resume = reading // Only the rest of this window has had its turn.
		} else if passed := p.readingAt(after); dayOf(passed) <= lands {
			resume = passed + 1 - (lands-day)*dayLength
		}
		t = ticks(p.skipTo(t, reading, p.firstShiftedTo(max(resume, reading+1), shifted)) - 1)
	}
	return tick, due
}

// firstShiftedTo is the first reading that is at or past a given one once it is out of its window, and not at done.
func (p Policy) firstShiftedTo(reading, done int64) int64 {
	switch from, to, found := p.windowAt(reading); {
	case !found:
		if from, _, endsHere := p.windowAt(reading - 1); endsHere && reading != done {
			return from
		}
		return reading
	case to == done:
		return to
	default:
		return from
	}
}

// firstMovedBack takes one tick from each stretch of the day, since only within a stretch does moving keep ticks in order.
func (p Policy) firstMovedBack(ticks Ticks, t, after int64) (tick, due int64) {
	tick, due = Never, Never
	for dueDay := int64(Never); t != Never; {
		reading := p.readingAt(t)
		// No tick from here on moves to before this.
		earliest := min(p.outOfWindow(reading), reading-min(p.Lead, dayLength))
		if p.landingDay(earliest) > dueDay {
			break
		}
		resume, inWindow := p.stretchEnd(reading)
		if moved := p.move(t, reading); moved > after {
			tick, due = min(tick, t), min(due, moved)
			dueDay = dayOf(p.readingAt(due))
		} else if !inWindow {
			hadTheirTurn := max(p.readingAt(after)-p.readingAt(moved), 0)
			resume = min(resume, reading+hadTheirTurn+1)
		}
		t = ticks(p.skipTo(t, reading, resume) - 1)
	}
	return tick, due
}
