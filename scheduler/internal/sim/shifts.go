package sim

import (
	"cmp"
	"errors"
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// shift is a request to move some jobs, from when it is sent until it is known to be over.
type shift struct {
	sweep
	by int64
}

// shift goes either way, and is now and then a dry run, which the model then allows to move nothing.
func (c *clients) shift(t *term) {
	by := c.millis(sec)
	if c.oneIn(3) {
		by = -by
	}
	r := &core.Shift{Shift: payload.Shift{Selection: c.anySelection(""), By: payload.Offset(by), DryRun: c.oneIn(8)}}
	if c.oneIn(4) {
		r.AtMost = new(pick(c.world, 3, 100))
	}
	c.logf("shift %+v", r.Shift)
	if r.DryRun {
		c.send(t, r, ignore)
		return
	}
	m, asked := c.model, &shift{sweep: c.model.newSweep(t, r.Selection), by: by.Milliseconds()}
	m.shifts = append(m.shifts, asked)
	c.send(t, r, func(err error) {
		if err == nil && t.current() {
			asked.checkCameFirst()
			m.checkAllMoved(asked)
		}
		if !errors.Is(err, payload.ErrOutcomeUnknown) {
			m.shifts = slices.DeleteFunc(m.shifts, func(other *shift) bool { return other == asked })
		}
	})
}

// followShift requires that a shift which the journal calls finished has missed no job, even if a later leader finished it.
func (m *model) followShift(noted *record.Shift) {
	begun := m.begunShift
	m.begunShift = noted
	if begun == nil && noted != nil {
		m.faults.crashLeaderSoon()
	}
	if begun == nil || noted != nil && noted.Serial == begun.Serial {
		return
	}
	i := slices.IndexFunc(m.shifts, func(r *shift) bool { return r.by == begun.By && record.SpanOfSelection(r.Selection) == begun.Span })
	if i < 0 {
		failf("shift: the journal has %+v, which nobody asked for", *begun)
	}
	m.checkAllMoved(m.shifts[i])
}

// checkAllMoved lets be what has changed since the request was sent, and a firing that has left.
func (m *model) checkAllMoved(r *shift) {
	for _, j := range m.where(func(j *job) bool { return j.changedIn <= r.commit && j.waits() && selects(r.Selection, j) }) {
		if !m.mayBeUnderWay(j) {
			failf("shift: that of %+v is over, and has left %v as it was", r.Selection, j)
		}
	}
}

// checkShifted requires that a client asked to move the job, and by just so much.
func (m *model) checkShifted(j *job, to *record.State, commit uint64) {
	explains := func(r *shift) bool { return selects(r.Selection, j) && m.movesBy(j, to, r.by) }
	if !slices.ContainsFunc(m.shifts, explains) {
		failf("shift: commit %d moves %v from %+v to %+v, which nobody asked for", commit, j, j.State, *to)
	}
}

func (m *model) movesBy(j *job, to *record.State, by int64) bool {
	switch {
	case to.ShiftOwed != j.ShiftOwed:
		// Its firing has left, so the one that follows is to move.
		return j.recurs && to.Due == j.Due && to.ShiftOwed == j.ShiftOwed+by
	case j.RetryAt != 0 && j.recurs:
		// Its retry may have been about to make way for the next firing, and then moves from that time.
		return to.Due == j.Due && to.RetryAt <= j.RetryAt+by
	case j.RetryAt != 0:
		return to.Due == j.Due && to.RetryAt == j.RetryAt+by
	case !j.isDueByCalendar():
		return to.Due == j.Due+by
	}
	// It moves from the time that it had before the calendar adjusted it.
	from := cmp.Or(j.Tick, j.Due)
	if j.recurs {
		from = cmp.Or(j.ShiftedTo, j.Due)
		if tick := to.ShiftedTo - by; j.Unshifted == 0 && m.timeOff.next(tick) == j.Due {
			from = tick // Several ticks may meet at the end of a window.
		}
	}
	want := m.timeOff.next(from + by)
	// If time off has moved it to a time that has gone by, it is due now.
	isMadeUp := want != from+by && want < to.Due && to.Due <= m.timeOff.next(m.latestWall)
	return to.Due == want || isMadeUp
}

// checkSchedule requires that a period keeps its grid, whatever has been done to the firing that ends.
func (m *model) checkSchedule(j *job, to *record.State, commit uint64) {
	period := j.spec.Period.Milliseconds()
	hasGrid := period > 0 && j.spec.Cron == "" && j.spec.Spacing != payload.SpacingDelay && !j.hasCalendar && !j.Is(record.FlagAlone)
	if !hasGrid || to.Runs == j.Runs {
		return
	}
	if j.ShiftOwed != 0 && j.Resume == 0 && to.Due != to.Unshifted+j.ShiftOwed {
		failf("shift: commit %d moves %v on to %+v, without the %d ms that it was shifted meanwhile", commit, j, *to, j.ShiftOwed)
	}
	if (cmp.Or(to.Unshifted, to.Due)-j.gridPoint)%period != 0 {
		failf("schedule: commit %d moves %v to %d, off its period of %d from %d", commit, j, to.Due, period, j.gridPoint)
	}
}
