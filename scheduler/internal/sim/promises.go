package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/delivery"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// checkHandout requires that a firing goes to one worker of a group, which has asked for its subject.
func (o *observer) checkHandout(h *handout) {
	w := h.worker
	sameGroup := func(other *handout) bool { return other.worker.group == w.group && !o.byTicket[other.ticket].returned }
	if !matches(w.subject, h.firing.Target) || slices.ContainsFunc(h.handouts, sameGroup) {
		failf("group: %s to %s was given to %s of %+v, after %d others", h.id, h.firing.Target, w.name, w.pool, len(h.handouts))
	}
}

// checkGivenUp is for each message to a worker. One whose connection has stayed closed must have lost its firings, and be forgotten.
func (o *observer) checkGivenUp(c *contact) {
	closedFor := c.closedAt - max(c.closedFrom, c.steadilyFrom, o.leasedSince)
	if c.closedFrom != 0 && closedFor > closedLimit+sec/2 {
		failf("lost worker: the leader still asks after %s, which has been cut off for %v", c.worker.name, closedFor)
	}
}

// checkOverlap requires that a job's id has one attempt at a time, even if the job has been removed and added again.
// A worker that is only silent keeps its firing for the time to confirm, and one that is cut off for three seconds.
func (o *observer) checkOverlap(s *sending) {
	for _, other := range o.recent {
		holds := func(p *part) bool { return p.open && (p.handout == nil || !p.handout.lapsed && !p.fenced) }
		if other.jobKey == s.jobKey && slices.ContainsFunc(other.parts, holds) {
			failf("overlap: %v was sent while %v was under way", s, other)
		}
	}
}

// checkTakeover requires that a new leader hears what the last one's workers are running, before it sends them more.
func (o *observer) checkTakeover(s *sending) {
	for _, w := range o.fleet.live {
		isUnheard := !slices.ContainsFunc(o.contacts, func(c *contact) bool { return c.worker == w })
		if isUnheard && w.counted && !w.leaving && matches(w.subject, s.target) {
			failf("takeover: %v was sent before %s was heard, which has %d firings", s, w.name, len(w.running))
		}
	}
}

// countWorkers is for a leader at rest, which has journalled how many workers each pool has.
func (o *observer) countWorkers() {
	for _, w := range o.fleet.live {
		isUnknown := func(other *worker) bool {
			return other.pool == w.pool && !slices.ContainsFunc(o.contacts, func(c *contact) bool { return c.worker == other && c.isLive() })
		}
		w.counted = w.counted || o.fleet.isSteady(w.pool) && !slices.ContainsFunc(o.fleet.live, isUnknown)
	}
}

// checkPublished requires that subscribers get only copies of a subject that workers pull, even while those are all gone.
func (o *observer) checkPublished(s *sending) {
	m := o.model
	if len(o.liveGroups(s.target)) > 0 {
		failf("pulled: %v was published, though a worker pulls it", s)
	}
	if slices.ContainsFunc(m.pulled, func(subject string) bool { return matches(subject, s.target) }) {
		o.suspect(suspicion{complaint: fmt.Sprintf("pulled: %v was published, and not held for its workers", s), unless: []*changes{&m.pulledChanged}, since: o.acknowledged})
	}
}

// checkCopies requires one copy of each firing that a step begins to give to workers, if a subscriber has been there for a while.
func (o *observer) checkCopies(messages []delivery.Publication) {
	for _, s := range o.begun {
		copies := 0
		for _, message := range messages {
			if message.Copy && message.Firing == s.firing {
				header := payload.Header{}
				if message.Message(header); header.Get(payload.HeaderFiredJob) != "" || header.Get(payload.HeaderFiredCopy) != s.firing.JobID {
					failf("copy: that of %v has the headers %v", s, header)
				}
				copies++
			}
		}
		// A 503 may be slow to come.
		hasListener := o.now > o.receivers.absentUntil[s.target]+sec
		if copies > 1 || copies == 0 && len(s.handouts) > 0 && hasListener {
			failf("copy: %v has %d", s, copies)
		}
	}
}

// throttle is a receiver's request for a rest.
type throttle struct {
	target       string
	until        time.Duration
	acknowledged uint64
	binding      bool // The leader surely had the firing under way.
}

// checkThrottles requires that nothing goes to a runner that rests.
func (o *observer) checkThrottles(s *sending) {
	for _, rest := range o.throttles {
		runner, found := o.model.narrowestRunner(rest.target)
		if found && rest.binding && o.now < rest.until && matches(runner, s.target) {
			o.suspect(suspicion{
				complaint: fmt.Sprintf("throttle: %v was sent, though %s rests until %v", s, runner, rest.until),
				unless:    []*changes{&o.model.runnersChanged}, since: rest.acknowledged,
			})
		}
	}
}

// checkLateSuccesses is for a leader at rest. The firings that it has heard of must be over, even those that had died.
func (o *observer) checkLateSuccesses() {
	for _, a := range o.lateSuccesses {
		for _, key := range []string{a.jobKey, string(record.FiringKey(a.id))} {
			j := o.model.jobs[key]
			// A replay has the id of the firing that it repeats.
			if j != nil && j.firingID() == a.id && !j.Is(record.FlagKept|record.FlagReplay) && j.createdIn <= o.decided {
				failf("late success: a worker has done %v, and the journal still has it", j)
			}
		}
	}
	o.lateSuccesses = nil
}
