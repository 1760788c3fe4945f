package core

import (
	"fmt"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// explainTime says why a firing does not go out before its start.
func (v *viewer) explainTime(h index.Handle, s *record.State, start int64) payload.Why {
	say := func(reason payload.Reason, until int64, format string, args ...any) payload.Why {
		return payload.Why{Reason: reason, Until: record.OptionalTime(until), Summary: fmt.Sprintf(format, args...)}
	}
	rules, at := v.jobs.RulesOf(h), payload.UnixMilli(start)
	calendar, overtaken, tooLate := rules.Spec.Calendar, rules.OvertakenAt(s), rules.TooLateAt(s)
	reason, timeOff := payload.ReasonSnoozed, ""
	if s.Failures > 0 && !s.Snoozed {
		reason = payload.ReasonRetry
	}
	if rules.WaitsOutTimeOff(s, v.now) {
		reason, timeOff = payload.ReasonQuiet, ", when the time off of calendar "+calendar+" ends"
	}
	switch {
	case v.isStranded(h):
		return say(payload.ReasonQuiet, 0, "Calendar %s leaves it no firing. Change the calendar, or the job's schedule or off_day.", calendar)
	case overtaken <= min(start, tooLate):
		return say(reason, overtaken, "Attempt %d failed, and it will be given up when the next firing is due, at %s. The error was: %s", s.Failures, payload.UnixMilli(overtaken), s.LastError)
	case tooLate <= start && s.Failures > 0:
		return say(reason, tooLate, "Attempt %d failed, and it will be skipped when its grace ends, at %s. The error was: %s", s.Failures, payload.UnixMilli(tooLate), s.LastError)
	case tooLate <= start:
		return say(reason, tooLate, "The time off of calendar %s outlasts its grace, so it will be skipped at %s.", calendar, payload.UnixMilli(tooLate))
	case s.Failures > 0 && !s.Snoozed:
		return say(reason, start, "Attempt %d failed, and it is tried again at %s%s. The error was: %s", s.Failures, at, timeOff, s.LastError)
	case s.RetryAt != 0:
		return say(reason, start, "Its receiver has snoozed it until %s%s.", at, timeOff)
	case timeOff != "":
		return say(reason, start, "It was due at %s, and waits until %s%s.", payload.UnixMilli(s.Due), at, timeOff)
	}
	return say(payload.ReasonTime, start, "It waits for its time, which is %s.", at)
}

// untilWords says when a pause or a standby ends: at a time, or with zero by an operation.
func untilWords(until int64, ended string) string {
	if until == 0 {
		return "until it is " + ended
	}
	return "until " + payload.UnixMilli(until).String()
}
