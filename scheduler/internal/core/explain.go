package core

import (
	"fmt"
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// explain says in words what a job waits for. The first reason that applies is the one that would have to go first.
func (v *viewer) explain(r *Explain, a *agenda) {
	h := v.jobs.Find([]byte(r.ID))
	for _, alone := range v.jobs.Alone[r.ID] {
		// A firing that stands alone speaks for a job that is gone, and one that is to be sent before one that is dead.
		if e := v.jobs.At(alone); !e.Is(record.FlagKept) && (h == 0 || v.jobs.At(h).Is(record.FlagDead)) {
			h = alone
		}
	}
	if h == 0 {
		return
	}
	s, p, f := v.jobs.StateOf(h), v.jobs.ProfileOf(v.jobs.At(h)), v.flights.of(h)
	say := func(reason payload.Reason, until int64, format string, args ...any) {
		r.Reply = payload.Why{Reason: reason, Until: record.OptionalTime(until), Summary: fmt.Sprintf(format, args...)}
	}
	start, hold := p.Rules.StartsAt(&s), slices.IndexFunc(v.jobs.Settings.Holds, func(hold string) bool { return payload.Holds(hold, p.Target) })
	ln := v.flights.lanes.Lane(p.Target)
	held := ln != nil && ln.Held() && (f != nil || v.jobs.At(h).Place == index.PlaceLane)
	switch {
	case s.Is(record.FlagRejected):
		say(payload.ReasonRejected, 0, "Its submission was rejected, and never became a job: %s", s.LastError)
	case s.Is(record.FlagDead):
		say(payload.ReasonDead, 0, "Its firing is dead after attempt %d, and waits to be retried or removed. The last error was: %s", s.Failures, s.LastError)
	case v.flights.stateOf(h) == payload.StateRunning || f != nil && !f.Probe:
		say(payload.ReasonRunning, 0, "Attempt %d was sent to %s at %s, and has not ended.", f.Attempt, p.Shown, payload.UnixMilli(f.Sent))
	case !s.Fires():
		say(payload.ReasonPaused, 0, "It is paused, and fires only once it is resumed. It is due at %s.", payload.UnixMilli(s.Due))
	case !a.firing():
		say(payload.ReasonStandby, 0, "The scheduler is in standby, and fires nothing until it is started. The job is due at %s.", payload.UnixMilli(s.Due))
	case hold >= 0:
		say(payload.ReasonStandby, 0, "%s is in standby, and gets nothing until it is started. The job is due at %s.", payload.RedactTarget(v.jobs.Settings.Holds[hold]), payload.UnixMilli(s.Due))
	case start > v.now && s.Failures > 0:
		say(payload.ReasonRetry, start, "Attempt %d failed, and it is tried again at %s. The error was: %s", s.Failures, payload.UnixMilli(start), s.LastError)
	case start > v.now && s.RetryAt != 0:
		say(payload.ReasonSnoozed, start, "Its receiver has snoozed it until %s.", payload.UnixMilli(start))
	case start > v.now:
		say(payload.ReasonTime, start, "It waits for its time, which is %s.", payload.UnixMilli(start))
	case held && ln.Attended:
		say(payload.ReasonWindow, 0, "It has been due since %s, and waits for a free place with its workers.", payload.UnixMilli(s.Due))
	case held:
		say(payload.ReasonSubscriber, 0, "It has been due since %s, and no subscriber or worker is there for %s.", payload.UnixMilli(s.Due), p.Shown)
	case v.jobs.At(h).Place == index.PlaceLane:
		wait := v.flights.lanes.WaitOf(p.Target, p.Key, int8(p.Rules.Spec.Priority))
		say(wait.Reason, 0, "It has been due since %s, and %s.", payload.UnixMilli(s.Due), strings.Replace(waitWords[wait.Reason], "WHAT", wait.What, 1))
	default:
		say(payload.ReasonTurn, 0, "It has been due since %s, and %s.", payload.UnixMilli(s.Due), waitWords[payload.ReasonTurn])
	}
	if !s.Is(record.FlagAlone) {
		r.Reply.Schedule = v.outlook(p.Rules, s)
	}
}

var waitWords = map[payload.Reason]string{
	payload.ReasonKey:    "waits for an earlier firing with its key WHAT",
	payload.ReasonRate:   "waits for the rate of WHAT",
	payload.ReasonWindow: "waits for a free place with WHAT",
	payload.ReasonTurn:   "is about to be sent",
}
