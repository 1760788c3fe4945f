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
	start, hold := p.Rules.StartsAt(&s, v.now), slices.IndexFunc(v.jobs.Settings.Holds, func(hold string) bool { return payload.Holds(hold, p.Target) })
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
		say(payload.ReasonPaused, s.PausedUntil, "It is paused %s. It is due at %s.", untilWords(s.PausedUntil, "resumed"), payload.UnixMilli(s.Next()))
	case !a.firing():
		until := v.jobs.Settings.StandbyUntil
		say(payload.ReasonStandby, until, "The scheduler is in standby, and fires nothing %s. The job is due at %s.", untilWords(until, "started"), payload.UnixMilli(s.Next()))
	case hold >= 0:
		target := v.jobs.Settings.Holds[hold]
		until := v.jobs.Settings.HoldsUntil[target]
		say(payload.ReasonStandby, until, "%s is in standby, and gets nothing %s. The job is due at %s.", payload.RedactTarget(target), untilWords(until, "started"), payload.UnixMilli(s.Next()))
	case start > v.now || v.isStranded(h):
		r.Reply = v.explainTime(h, &s, start)
	case held && ln.Unattended:
		say(payload.ReasonSubscriber, 0, "It has been due since %s, and the workers of %s are all gone. Start one, or unregister their runner to send to its subscribers.", payload.UnixMilli(s.Next()), p.Shown)
	case held:
		say(payload.ReasonSubscriber, 0, "It has been due since %s, and no subscriber or worker is there for %s.", payload.UnixMilli(s.Next()), p.Shown)
	case v.jobs.At(h).Place == index.PlaceLane:
		wait := v.flights.lanes.WaitOf(p.Target, p.Key, int8(p.Rules.Spec.Priority))
		words := strings.Replace(waitWords[wait.Reason], "WHAT", wait.What, 1)
		if wait.Reason == payload.ReasonTurn && wait.What != "" {
			words = "waits behind " + wait.What
		}
		say(wait.Reason, 0, "It has been due since %s, and %s.", payload.UnixMilli(s.Next()), words)
	default:
		say(payload.ReasonTurn, 0, "It has been due since %s, and %s.", payload.UnixMilli(s.Next()), waitWords[payload.ReasonTurn])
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
