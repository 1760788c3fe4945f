package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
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
func (o *observer) checkNoneForgotten(since moment) {
	m := o.model
	mayWait := func(j *job) bool {
		isPulled, runners := matches("work.*", j.target), m.runnersOf(j.target)
		sharesLimits := len(runners) > 0
		if isPulled {
			sharesLimits = slices.ContainsFunc(runners, func(r payload.Runner) bool { return r.MaxInFlight > 0 || r.Rate > 0 })
		}
		isNear := func(target string) bool { return target == j.target || isPulled && matches("work.*", target) }
		inTheWay := func(s *sending) bool {
			shares := sharesLimits || s.key != "" && s.key == j.spec.Key || s.refunded || s.firing.Probe || s.sawBounce
			return isNear(s.target) && shares && (s.fate <= unsure || max(s.at, s.endedAt) >= since.at-patience)
		}
		rests := func(t throttle) bool { return isNear(t.target) && t.until >= since.at }
		if isPulled && !o.hasPlaceFor(j.target) {
			return true
		}
		return m.isHeld(j.target) || m.awaitsItsTurn(j) || slices.ContainsFunc(o.throttles, rests) || slices.ContainsFunc(o.recent, inTheWay)
	}
	for _, j := range m.where(func(j *job) bool { return o.hasWaitedSince(since, j) && !mayWait(j) }) {
		o.suspect(suspicion{
			complaint: fmt.Sprintf("late: %v has been due since %v, and nothing is in its way", j, since.at),
			unless:    []*changes{&j.changes, &m.runnersChanged, &m.holdsChanged, &m.timeOff.changed}, since: since.acknowledged,
		})
	}
}

// hasPlaceFor reports whether the leader surely has a request with a free place from every group that has pulled a target.
func (o *observer) hasPlaceFor(target string) bool {
	const takeoverWait = 2*sec + patience
	offersPlace := func(c *contact) bool {
		isOnItsWay := func(p *part) bool { return p.sentIn > c.request.Received }
		return c.waiting && c.request.Free > 0 && !slices.ContainsFunc(c.parts, isOnItsWay)
	}
	hasPlace := map[string]bool{}
	for _, c := range o.contacts {
		if matches(c.worker.subject, target) {
			hasPlace[c.worker.group] = hasPlace[c.worker.group] || offersPlace(c)
		}
	}
	isFull := slices.Contains(slices.Collect(maps.Values(hasPlace)), false)
	return len(hasPlace) > 0 && !isFull && o.knowsAll && o.now-o.leasedSince > takeoverWait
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
