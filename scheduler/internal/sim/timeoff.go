package sim

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

const dayMillis = 24 * 3600 * 1000

// timeOff is the clients' calendar as the journal has it: one window of each day, in UTC.
type timeOff struct {
	from, length int64 // The length is zero while there is no calendar.
	changed      changes
	refitting    bool // Some jobs may have yet to follow the last change.
}

// next gives a time if that is open, and otherwise the end of its window.
func (off *timeOff) next(t int64) int64 {
	if into := (t - off.from) % dayMillis; into < off.length {
		return t - into + off.length
	}
	return t
}

func (off *timeOff) holds(t int64) bool { return off.next(t) != t }

func (m *model) applyCalendar(content []byte, commit uint64) error {
	r := record.NewReader(content)
	_, encoded := r.Text(), r.Bytes()
	var from, length int64
	if len(encoded) > 0 {
		var declared payload.Calendar
		if err := payload.Decode(encoded, &declared); err != nil {
			return err
		}
		start, end, _ := strings.Cut(declared.Windows[0], "-")
		from = millisOfDay(start)
		length = (millisOfDay(end) - from + dayMillis) % dayMillis
	}
	if off := &m.timeOff; from != off.from || length != off.length {
		off.from, off.length = from, length
		off.changed.note(commit)
		m.logf("commit %d has time off for %d ms from %d ms past midnight", commit, length, from)
	}
	return nil
}

// millisOfDay reads hours, minutes and perhaps seconds.
func millisOfDay(clock string) (millis int64) {
	unit := int64(3600 * 1000)
	for part := range strings.SplitSeq(clock, ":") {
		n, err := strconv.ParseInt(part, 10, 64)
		if err != nil {
			failf("no client sent the time of day %q", clock)
		}
		millis, unit = millis+n*unit, unit/60
	}
	return millis
}

// isDueByCalendar is false for a retry, a snooze, a manual run and a replay, whose due times a calendar does not move.
func (j *job) isDueByCalendar() bool {
	return j.hasCalendar && !j.Is(record.FlagAlone) && j.Resume == 0 && j.Failures == 0 && j.RetryAt == 0
}

// checkTimeOff requires that no firing starts that is due in time off, and none during a window unless a client has asked for that.
func (o *observer) checkTimeOff(s *sending) {
	off, j := &o.model.timeOff, o.jobOf(s)
	if j == nil || !j.hasCalendar {
		return
	}
	if j.isDueByCalendar() && off.holds(j.Due) || !j.ByHand && off.holds(o.wall) {
		o.suspect(suspicion{
			complaint: fmt.Sprintf("time off: %v, due at %d, was sent at %d", j, j.Due, o.wall),
			unless:    []*changes{&off.changed, &j.changes}, since: o.acknowledged,
		})
	}
}

// checkFirstDue requires that a new one-shot job is due when its client said, or else at the end of that time off.
func (m *model) checkFirstDue(j *job) {
	want := j.declared.notBefore
	if want == 0 || j.Is(record.FlagAlone) {
		return
	}
	if j.hasCalendar {
		if want <= m.latestWall {
			return // A time in the past means now.
		}
		want = m.timeOff.next(want)
	}
	if j.Due != want {
		failf("due: %v is stored as due at %d, and not %d", j, j.Due, want)
	}
}

// followRefit requires that no job is due in time off once a leader says that all have followed the calendar.
// One that has come due may be under way, and is left until that ends.
func (m *model) followRefit(refitting bool, commit uint64) {
	if m.timeOff.refitting && !refitting {
		for _, j := range m.where(func(j *job) bool { return j.isDueByCalendar() && j.Due > m.latestWall && m.timeOff.holds(j.Due) }) {
			if !m.mayBeUnderWay(j) {
				failf("time off: commit %d ends the calendar's change, and leaves %v due in it at %d", commit, j, j.Due)
			}
		}
	}
	m.timeOff.refitting = refitting
}
