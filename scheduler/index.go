package scheduler

import (
	"container/list"
	"slices"

	"github.com/natsched/natsched/payload"
)

// index is what the journal's commands add up to. It holds where each payload
// is, and not the payload.
type index struct {
	table
	profiles    profiles
	progress    map[handle]*tracked
	byDue       order
	dead        order
	kept        order               // by due time
	keptUntil   order               // The same, by when they expire.
	alone       map[string][]handle // the firings that stand alone, by job id
	requests    requestLog
	settings    settings
	learned     learnedTargets
	withdrawals withdrawals
	ledger      ledger

	liveBytes, deadBytes, keptBytes int64 // The first includes the others.
	paused, retrying                int
	activeFrom                      slot // no job before this one is unpaused

	applied uint64   // the last commit
	latest  preamble // its preamble

	watcher watcher // the leader, if there is one
}

// tracked is progress, with the commit that last changed it.
type tracked struct {
	progress
	changedIn uint64
	start     start
}

// watcher is told before an entry changes, and after.
type watcher interface {
	changing(h handle)
	changed(h handle, newBody bool)
	removing(h handle)
}

func newIndex(floor uint64) *index {
	return &index{
		table:    newTable(),
		profiles: profiles{ids: map[string]profileID{}, rules: map[string]*rules{}},
		progress: map[handle]*tracked{}, alone: map[string][]handle{},
		byDue: newOrder(), dead: newOrder(), kept: newOrder(), keptUntil: newOrder(), activeFrom: firstSlot,
		learned:     learnedTargets{bySubject: map[string]*list.Element{}},
		withdrawals: withdrawals{at: map[withdrawal]location{}, byID: map[string][]withdrawal{}},
		ledger:      ledger{floor: floor}, applied: floor - 1,
	}
}

func (x *index) profileOf(e *entry) *profile { return x.profiles.all[e.profile] }

func (x *index) slotOf(h handle) slot {
	e := x.at(h)
	return slot{e.due, e.serial, h}
}

func (x *index) stateOf(h handle) state {
	e := x.at(h)
	s := state{serial: e.serial, due: e.due, flags: e.flags & storedFlags}
	if e.is(flagProgress) {
		s.progress = x.progress[h].progress
	}
	return s
}

// jobID is the entry's own id, or that of the job whose firing it is.
func (x *index) jobID(h handle) string {
	if x.at(h).is(flagAlone) {
		return x.progress[h].jobID
	}
	return string(x.key(h))
}

func (x *index) orderFor(state payload.State) order {
	if state == payload.StateDead {
		return x.dead
	}
	return x.byDue
}

// removableBy gives the orders that a removal looks through. One that names no state takes kept firings too.
func (x *index) removableBy(state payload.State) []order {
	if state == "" {
		return []order{x.byDue, x.kept}
	}
	return []order{x.orderFor(state)}
}

func (x *index) identityOf(h handle, s *state) identity {
	firing := identity{serial: s.serial, generation: s.generation, run: s.runs + 1, due: s.due}
	if s.is(flagAlone) {
		firing.ownID = string(x.key(h)[1:])
	}
	return firing
}

// inSpan holds for a span that is journalled.
func (x *index) inSpan(s span, e *entry) bool {
	return e.is(flagDead) == (s.state == payload.StateDead) && (s.state != payload.StatePaused || e.is(flagPaused)) &&
		s.covers(e.due, x.profileOf(e).target)
}

// link gives an entry its state, and enters it in the orders and the counts.
func (x *index) link(h handle, s *state, commit uint64) {
	e := x.at(h)
	e.serial, e.due, e.flags = s.serial, s.due, s.flags|e.flags&^storedFlags
	if s.is(flagProgress) {
		if t := x.progress[h]; t != nil {
			t.progress, t.changedIn = s.progress, commit
		} else {
			x.progress[h] = &tracked{progress: s.progress, changedIn: commit}
		}
	} else if len(x.progress) > 0 {
		delete(x.progress, h)
	}
	at := slot{s.due, s.serial, h}
	if x.countBytes(e, int64(e.record.size)); s.is(flagDead) {
		x.dead.insert(at)
		return
	}
	if s.is(flagKept) {
		x.kept.insert(at)
		x.keptUntil.insert(slot{s.retryAt, s.serial, h})
		return
	}
	x.byDue.insert(at)
	x.count(h, 1)
	if !s.is(flagPaused) && at.before(x.activeFrom) {
		x.activeFrom = at
	}
}

func (x *index) unlink(h handle) {
	if x.watcher != nil {
		x.watcher.changing(h)
	}
	e := x.at(h)
	x.countBytes(e, -int64(e.record.size))
	switch {
	case e.is(flagDead):
		x.dead.Delete(x.slotOf(h))
	case e.is(flagKept):
		x.kept.Delete(x.slotOf(h))
		x.keptUntil.Delete(slot{time: x.progress[h].retryAt, serial: e.serial})
	default:
		x.byDue.Delete(x.slotOf(h))
		x.count(h, -1)
	}
}

func (x *index) countBytes(e *entry, delta int64) {
	if e.is(flagDead) {
		x.deadBytes += delta
	} else if e.is(flagKept) {
		x.keptBytes += delta
	}
}

// budgetBytes leaves out kept firings, which give way to jobs.
func (x *index) budgetBytes() int64 { return x.liveBytes - x.keptBytes }

// neededBytes is what cleaning cannot free.
func (x *index) neededBytes() int64 {
	return x.liveBytes + x.requests.bytes + x.withdrawals.bytes + int64(x.learned.bytes)
}

func (x *index) count(h handle, delta int) {
	switch e := x.at(h); {
	case e.is(flagPaused):
		x.paused += delta
	case e.is(flagProgress) && x.progress[h].failures > 0:
		x.retrying += delta
	}
}

// relocate moves an entry's record. The zero location is nowhere.
func (x *index) relocate(e *entry, to location) {
	x.liveBytes += int64(to.size) - int64(e.record.size)
	x.countBytes(e, int64(to.size)-int64(e.record.size))
	x.ledger.countRecord(e.record.commit, -1)
	x.ledger.countRecord(to.commit, 1)
	e.record = to
}

func (x *index) discard(h handle) {
	e := x.at(h)
	x.unlink(h)
	if x.watcher != nil {
		x.watcher.removing(h)
	}
	x.disown(h)
	if e.is(flagProgress) {
		delete(x.progress, h)
	}
	e.flags = 0 // It is no longer counted as dead or kept.
	x.relocate(e, location{})
	x.profiles.release(e.profile)
	x.remove(h)
}

// disown takes a firing that stands alone off its job's list.
func (x *index) disown(h handle) {
	if !x.at(h).is(flagAlone) {
		return
	}
	id := x.progress[h].jobID
	firings := x.alone[id]
	switch i := slices.Index(firings, h); {
	case len(firings) == 1:
		delete(x.alone, id)
	case i == 0:
		x.alone[id] = firings[1:]
	default:
		x.alone[id] = slices.Delete(firings, i, i+1)
	}
}

// nextDue is the earliest due time of a job that is not paused, or never.
func (x *index) nextDue() int64 {
	due := int64(never)
	if x.paused == x.byDue.Len() {
		return due
	}
	x.byDue.Ascend(x.activeFrom, func(s slot) bool {
		x.activeFrom = s
		if !x.at(s.handle).is(flagPaused) {
			due = s.time
		}
		return due == never
	})
	return due
}
