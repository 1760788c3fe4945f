package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/natsched/natsched/scheduler/internal/record"
)

// goesInOrder reports whether a job's next firing is a first attempt that nothing may put off or bring forward.
func (j *job) goesInOrder() bool {
	isPlain := !j.Is(record.FlagPaused|record.FlagAlone) && j.Resume == 0 && j.spec.Jitter == 0
	return isPlain && j.Failures == 0 && j.RetryAt == 0 && j.Wait == 0
}

// isBefore orders jobs by due time, and then by acceptance.
func (j *job) isBefore(other *job) bool {
	return j.Due < other.Due || j.Due == other.Due && j.accepted < other.accepted
}

// jobOf gives the job whose firing a sending is, or nil if the journal has yet to catch up with it.
func (o *observer) jobOf(s *sending) *job {
	if j := o.model.jobs[s.jobKey]; j != nil && j.changedIn <= o.acknowledged && j.firingID() == s.id {
		return j
	}
	return nil
}

// hasWaitedSince reports whether a job was due and acknowledged at a moment, and could have been sent since.
func (o *observer) hasWaitedSince(then moment, j *job) bool {
	if !j.goesInOrder() || j.Due > min(then.wall, o.wall) || j.changedIn > then.acknowledged {
		return false
	}
	// These are about to be dropped or moved.
	if j.skips || j.hasCalendar && o.model.timeOff.holds(j.Due) {
		return false
	}
	if j.hasCalendar && o.model.timeOff.holds(o.wall) {
		return false
	}
	// A job never overlaps itself.
	last := o.latest[j.key]
	isFree := last == nil || last.fate == done && last.id != j.firingID()
	return isFree && !o.isBusy(j)
}

// goesBeside reports whether the present step sends a job by another way than a sending, so that neither comes first.
func (o *observer) goesBeside(s *sending, j *job) bool {
	return slices.ContainsFunc(o.begun, func(other *sending) bool { return other.jobKey == j.key && other.channel != s.channel })
}

// clockSteps is what a leader's wall clock has done.
type clockSteps struct {
	skew        time.Duration // It was this far ahead of the world's at the last step.
	hasGoneBack bool
	// Firings that were due before it stepped back wait under alarms. When it leaps forward again they
	// return to their lanes a slice at a time, so until then one that has stayed there may pass them.
	unorderedUntil time.Duration
}

func (o *observer) followClock(wall time.Time) {
	c, skew := &o.clock, wall.Sub(epoch)-o.now
	if c.hasGoneBack && skew > c.skew {
		c.unorderedUntil = o.now + 20*ms
	}
	c.skew, c.hasGoneBack = skew, c.hasGoneBack || skew < c.skew
}

// checkOrder requires that no first attempt passes an earlier one with the same key or, with none, the same target and priority.
func (o *observer) checkOrder(s *sending) {
	m, sent := o.model, o.jobOf(s)
	if sent == nil || !sent.goesInOrder() || o.now < o.clock.unorderedUntil {
		return
	}
	sharesQueue := func(j *job) bool {
		if j.spec.Key != "" {
			return j.spec.Key == s.key && m.scopeOf(j.target) == m.scopeOf(s.target)
		}
		return s.key == "" && j.target == s.target && j.spec.Priority == sent.spec.Priority
	}
	passed := func(j *job) bool {
		return j.isBefore(sent) && sharesQueue(j) && o.hasWaitedSince(o.present(), j) && !o.goesBeside(s, j)
	}
	for _, j := range m.where(passed) {
		unless := []*changes{&j.changes, &sent.changes, &m.timeOff.changed}
		if j.target != s.target {
			unless = append(unless, &m.runnersChanged)
		}
		o.suspect(suspicion{
			complaint: fmt.Sprintf("order: %v, due at %d, was sent before %v, due at %d", sent, sent.Due, j, j.Due),
			unless:    unless, since: o.acknowledged,
		})
	}
}

func (m *model) isAheadInKey(j, other *job) bool {
	return j.spec.Key != "" && j.spec.Key == other.spec.Key && m.scopeOf(j.target) == m.scopeOf(other.target) && j.isBefore(other)
}

// letsOthersPass is for a firing that is paused or snoozed, or that is dead or has been brought back.
func (j *job) letsOthersPass() bool { return !j.Fires() || j.Is(record.FlagAlone) || j.Snoozed }

// awaitsItsTurn reports whether a job is behind an earlier one of its key: under strict order, or one that may wait for another target.
func (m *model) awaitsItsTurn(j *job) bool {
	holdsUp := func(other *job) bool {
		hasWoken := other.Snoozed && other.RetryAt <= m.latestWall
		keepsItsTurn := m.isStrict(j.target) && (hasWoken || !other.letsOthersPass())
		return m.isAheadInKey(other, j) && (keepsItsTurn || other.target != j.target)
	}
	return len(m.where(holdsUp)) > 0
}

// checkKeyOrder requires that the journal has the end of a key's firing before the next goes, so that no crash makes it A, B, A.
// Under strict order nothing passes an earlier firing at all, until that is done or dead.
func (o *observer) checkKeyOrder(s *sending) {
	m, sent, runners := o.model, o.jobOf(s), o.model.runnersOf(s.target)
	if sent == nil || s.key == "" || mostPerKey(runners) > 1 {
		return
	}
	strict := m.isStrict(s.target)
	holdsUp := func(j *job) bool {
		if !m.isAheadInKey(j, sent) || j.changedIn > o.acknowledged || j.Due > o.wall {
			return false
		}
		mayWaitOutTimeOff := j.hasCalendar && m.timeOff.length > 0
		if j.letsOthersPass() || mayWaitOutTimeOff {
			return false
		}
		wasSent := j.sent != nil && j.sent.id == j.firingID() && j.sent.firing.Target == j.target
		return strict || j.goesInOrder() && wasSent && !o.isBusy(j)
	}
	for _, j := range m.where(holdsUp) {
		o.suspect(suspicion{
			complaint: fmt.Sprintf("key order: %v, due at %d, was sent while the journal had %v, due at %d", sent, sent.Due, j, j.Due),
			unless:    []*changes{&m.runnersChanged, &m.timeOff.changed}, since: o.acknowledged,
		})
	}
}

// checkPriority requires that no firing passes one of a higher priority that waits for the same target and for nothing else.
// The leader need not hold the lower back while it looks for the higher or reads its payload.
func (o *observer) checkPriority(s *sending) {
	m, sent := o.model, o.jobOf(s)
	if sent == nil || s.key != "" || o.reads > 0 || o.now-o.readDone < 2*ms {
		return
	}
	passed := func(j *job) bool {
		return j.spec.Priority > sent.spec.Priority && j.target == s.target && j.spec.Key == "" && o.hasWaitedSince(o.rest, j) && !o.goesBeside(s, j)
	}
	for _, j := range m.where(passed) {
		o.suspect(suspicion{
			complaint: fmt.Sprintf("priority: %v, of %d, was sent before %v, of %d", sent, sent.spec.Priority, j, j.spec.Priority),
			unless:    []*changes{&j.changes, &sent.changes, &m.timeOff.changed}, since: o.acknowledged,
		})
	}
}
