package scheduler

import "github.com/natsched/natsched/payload"

// place is where the leader keeps an entry on its way to being sent. A cursor
// moves along the jobs by due time, and each that it passes is placed.
type place uint8

const (
	placeNone    place = iota // ahead of the cursor, paused, dead, under way, or waiting for an alarm
	placePending              // in unplaced or gated
	placeLane
)

// changing takes an entry out of wherever it waits.
func (l *leader) changing(h handle) {
	e := l.at(h)
	if e.place == placeLane {
		ln := l.lanes[l.profileOf(e).target]
		ln.waiting.Delete(l.slotOf(h))
		l.tally(ln, -1)
		l.wake(ln)
	}
	e.place = placeNone
	if len(l.alarmAt) > 0 {
		if at, ok := l.alarmAt[h]; ok {
			l.alarms.Delete(slot{time: at, serial: e.serial})
			delete(l.alarmAt, h)
		}
	}
}

// changed does not place the entry at once, since that may write commands, and
// one is being applied.
func (l *leader) changed(h handle, newBody bool) {
	if newBody || l.at(h).is(flagPaused|flagDead) {
		l.cache.drop(h)
	}
	if f := l.flights[h]; f != nil && (newBody || l.at(h).is(flagPaused)) {
		f.recall()
	}
	if l.sweep != nil && l.sweep.spared != nil {
		l.sweep.spared[h] = true
	}
	l.placeAgain(h)
}

func (l *leader) removing(h handle) {
	l.cache.drop(h)
	if f := l.flights[h]; f != nil {
		delete(l.flights, h)
		f.handle, l.orphans[f] = 0, true
		f.recall()
	}
}

func (l *leader) placeAgain(h handle) {
	if e := l.at(h); !e.is(flagDead|flagKept) && l.slotOf(h).before(l.cursor) {
		e.place, l.unplaced = placePending, append(l.unplaced, h)
	}
}

// promote places the jobs whose time has come.
func (l *leader) promote() {
	if !l.mayRecord() {
		return
	}
	l.placeChanged()
	for n := 0; ; n++ {
		alarm, ok := l.alarms.Min()
		if !ok || alarm.time > l.now {
			break
		}
		if n == sliceSize {
			l.busy = true
			break
		}
		l.changing(alarm.handle)
		l.admit(alarm.handle)
	}
	due := l.byDue.slice(l.slots[:0], l.cursor, l.now, 2*sliceSize)
	for _, at := range due {
		l.cursor = at.successor()
		if l.live(at.handle) && l.slotOf(at.handle) == at && l.at(at.handle).place == placeNone {
			l.admit(at.handle)
		}
	}
	l.slots = due
	l.busy = l.busy || len(due) == 2*sliceSize || len(l.unplaced) > 0
}

func (l *leader) placeChanged() {
	n := min(len(l.unplaced), 2*sliceSize)
	batch := l.unplaced[:n]
	l.unplaced = l.unplaced[n:]
	for _, h := range batch {
		if e := l.at(h); e.place == placePending {
			e.place = placeNone
			l.admit(h)
		}
	}
}

// admit decides where an entry that is behind the cursor waits.
func (l *leader) admit(h handle) {
	if l.doomed(h) || l.flights[h] != nil {
		return
	}
	e, s := l.at(h), l.stateOf(h)
	if s.is(flagPaused) && s.resume == 0 {
		return
	}
	p := l.profileOf(e)
	tooLate := p.rules.tooLateAt(&s)
	if start := startsAt(p.rules, &s); start > l.now {
		l.setAlarm(h, min(start, tooLate))
		if tooLate > l.now {
			return
		}
	}
	// A firing waits until the job, and the end of its last firing, are in the
	// journal. So after a crash there is only one to send again, under the same id.
	if e.record.commit > l.durable && !e.is(flagCopied) || s.is(flagProgress) && l.progress[h].changedIn > l.durable {
		l.changing(h)
		e.place, l.gated = placePending, append(l.gated, h)
		l.hurry()
		return
	}
	if tooLate <= l.now && l.dispatching() {
		l.skip(h)
		return
	}
	if tooLate != never {
		l.setAlarm(h, tooLate)
	}
	l.joinLane(h, l.laneFor(p.target))
}

// startsAt is when the next attempt at a firing may be made, or it must die.
func startsAt(r *rules, s *state) int64 {
	if s.failures > 0 {
		return min(s.retryAt, r.overtakenAt(s))
	}
	return s.due + r.offset(s)
}

func (l *leader) joinLane(h handle, ln *lane) {
	l.at(h).place = placeLane
	ln.waiting.insert(l.slotOf(h))
	l.tally(ln, 1)
	if ln.held && ln.waiting.Len() > 1 {
		l.cache.drop(h)
	}
	l.wake(ln)
}

func (l *leader) setAlarm(h handle, at int64) {
	serial := l.at(h).serial
	if old, ok := l.alarmAt[h]; ok {
		l.alarms.Delete(slot{time: old, serial: serial})
	}
	l.alarmAt[h] = at
	l.alarms.insert(slot{at, serial, h})
}

// nextWake is when the clock next gives the loop something to do, or never.
func (l *leader) nextWake() int64 {
	wake := int64(never)
	if next, ok := l.byDue.firstFrom(l.cursor); ok {
		wake = next.time
	}
	if alarm, ok := l.alarms.Min(); ok {
		wake = min(wake, alarm.time)
	}
	return wake
}

func (l *leader) stateNamed(h handle) payload.State {
	e := l.at(h)
	switch {
	case e.is(flagDead):
		return payload.StateDead
	case e.is(flagPaused):
		return payload.StatePaused
	case l.heldJobs > 0 && l.isHeld(h):
		return payload.StateHeld
	case e.is(flagProgress) && l.progress[h].failures > 0:
		return payload.StateRetrying
	}
	return payload.StatePending
}

func (l *leader) isHeld(h handle) bool {
	if e := l.at(h); e.place == placeLane {
		return l.lanes[l.profileOf(e).target].held
	}
	f := l.flights[h]
	return f != nil && f.lane.held
}

// recallAll stops the firings that have yet to begin when a term ends.
func (l *leader) recallAll() {
	for _, f := range l.flights {
		f.recall()
	}
}

// forgetPlaces readies the index for following, and for another term.
func (l *leader) forgetPlaces() {
	l.watcher = nil
	for _, chunk := range l.chunks {
		for i := range chunk {
			chunk[i].place = placeNone
			chunk[i].flags &^= flagWasHeld | flagCached
		}
	}
}
