package sim

import (
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// settle stops the faults and the load. Then all that is due must fire, and nothing may be left behind.
func (w *world) settle() {
	c := w.clients
	w.faults.stopped, c.stopped = true, true
	w.runFor(5 * sec) // No fault lasts longer.
	// A leader learns that it has been fenced only when it writes.
	if t := c.anyLeader(); t != nil {
		c.send(t, &core.SetStandby{Standby: true}, ignore)
		c.send(t, &core.SetStandby{}, ignore)
	}
	w.runFor(2 * sec)
	if w.lease.holder == nil || w.lease.holder.term == nil || !w.lease.holder.term.current() {
		failf("stuck: nobody leads")
	}
	t := w.lease.holder.term
	c.send(t, &core.SetStandby{}, ignore)
	c.send(t, &core.SetStandby{Target: ">"}, ignore)
	w.awaitPauseEnds()
	c.restate(t, payload.OpResume, payload.All())
	c.restate(t, payload.OpRetry, payload.Selection{All: true, State: payload.StateDead})
	w.runFor(sec)
	now := w.wall().UnixMilli()
	w.awaitNone("is due and has not fired", func(j *job) bool { return j.waits() && j.Due <= now })

	// Recurring jobs and rejected submissions never go by themselves, and may keep submissions waiting for room.
	for tries := 0; ; tries++ {
		drained := c.intake.taken == len(c.intake.submissions)
		for _, j := range w.model.where(func(j *job) bool { return j.recurs && !j.Is(record.FlagAlone) }) {
			c.remove(t, payload.ByID(j.key))
		}
		c.remove(t, payload.Selection{All: true, State: payload.StateDead})
		if w.runFor(sec); drained {
			break
		} else if tries == 100 {
			failf("stuck: the intake has stopped at submission %d", c.intake.taken)
		}
		w.skew += 10 * sec
	}
	w.skew += time.Hour
	w.awaitNone("has not fired in the end", (*job).waits)

	c.remove(t, payload.Selection{All: true, State: payload.StateDead})
	c.remove(t, payload.All())
	w.runFor(2 * sec)
	w.checkEmpty(t)
}

func (j *job) waits() bool { return !j.Is(record.FlagDead | record.FlagKept) }

func (w *world) awaitNone(complaint string, match func(*job) bool) {
	for deadline := w.now + 10*time.Minute; ; w.runFor(sec / 2) {
		left := w.model.where(match)
		if len(left) == 0 {
			return
		}
		if w.now > deadline {
			failf("stuck: %v %s: %+v", left[0], complaint, left[0].State)
		}
	}
}

func (w *world) checkEmpty(t *term) {
	// A worker whose crash no 503 tells of may still have the firing of a removed job.
	w.runUntil(payload.DefaultAck+sec, func() bool { return t.inFlight == 0 })
	// Compaction may have a little left to do, and must then come to rest.
	for deadline, last := w.now+20*sec, uint64(0); last != w.journal.Last(); w.runFor(3 * sec) {
		if last = w.journal.Last(); w.now > deadline {
			failf("stuck: a leader with no jobs goes on writing")
		}
	}
	steps := w.report.Steps
	if w.runFor(3 * sec); w.report.Steps-steps > 100 {
		failf("stuck: a leader with no jobs took %d steps in three seconds", w.report.Steps-steps)
	}
	for range 3 {
		if audit := w.clients.auditAtRest(t); audit != nil {
			if audit.Leftovers != 0 || audit.CachedBytes != 0 || audit.Index.Totals != (index.Snapshot{}).Totals {
				failf("leak: with no jobs, the leader has %+v", *audit)
			}
			return
		}
	}
	failf("stuck: a leader with no jobs does not come to rest")
}
