package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/natsched/natsched/scheduler/internal/core"
)

// patience is longer than any rest of a target, and than the gap that any of the clients' rates asks for.
const patience = 400 * ms

// noteRest follows each step. It remembers when the leader was free to send, and had nothing left to do.
func (o *observer) noteRest(env *core.Env, e *core.Effects) {
	isAtRest := e.Settled && e.Sleep > 0 && o.reads == 0
	if isAtRest && env.Leased && o.term.current() {
		o.checkLateSuccesses()
		o.oweInterrupts()
		o.countWorkers()
	}
	if !env.Leased || env.Stopping || o.model.standby || env.Room.Short() {
		o.earlierRest = moment{}
		return
	}
	if !isAtRest {
		return
	}
	o.rest = o.present()
	if o.earlierRest == (moment{}) {
		o.earlierRest = o.rest
	} else if o.now-o.earlierRest.at > patience {
		o.checkNoneForgotten(o.earlierRest)
		o.checkWakesInTime(e.Sleep)
		o.earlierRest = o.rest
	}
}

// checkNoneForgotten requires that a due firing waits only for what it shares with others.
// It leaves out the targets of workers, which may also wait for a place.
func (o *observer) checkNoneForgotten(since moment) {
	m := o.model
	mayWait := func(j *job) bool {
		hasRunner := len(m.runnersOf(j.target)) > 0
		inTheWay := func(s *sending) bool {
			shares := hasRunner || s.key != "" && s.key == j.spec.Key || s.refunded || s.firing.Probe
			return s.target == j.target && shares && (s.fate <= unsure || max(s.at, s.endedAt) >= since.at-patience)
		}
		rests := func(t throttle) bool { return t.target == j.target && t.until >= since.at }
		return matches("work.*", j.target) || m.isHeld(j.target) || m.awaitsItsTurn(j) || slices.ContainsFunc(o.throttles, rests) || slices.ContainsFunc(o.recent, inTheWay)
	}
	for _, j := range m.where(func(j *job) bool { return o.hasWaitedSince(since, j) && !mayWait(j) }) {
		o.suspect(suspicion{
			complaint: fmt.Sprintf("late: %v has been due since %v, and nothing is in its way", j, since.at),
			unless:    []*changes{&j.changes, &m.runnersChanged, &m.holdsChanged, &m.timeOff.changed}, since: since.acknowledged,
		})
	}
}

// checkWakesInTime requires that a leader does not ask to sleep past a due time. Requests would mostly wake it, and hide that.
func (o *observer) checkWakesInTime(sleep time.Duration) {
	wakes := o.wall + sleep.Milliseconds()
	oversleeps := func(j *job) bool {
		// One that was due before the clock stepped back may be waiting for something else.
		isToCome := j.Due > o.model.latestWall
		return j.goesInOrder() && isToCome && j.Due < wakes && o.latest[j.key].isOver() && !o.isBusy(j)
	}
	for _, j := range o.model.where(oversleeps) {
		o.suspect(suspicion{
			complaint: fmt.Sprintf("late: %v is due at %d, and its leader sleeps until %d", j, j.Due, wakes),
			unless:    []*changes{&j.changes, &o.model.holdsChanged}, since: o.acknowledged,
		})
	}
}
