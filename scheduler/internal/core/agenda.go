package core

import (
	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// agenda brings jobs to their lanes when their time comes. A cursor moves along the
// jobs by due time, and each that it passes is placed: in its lane, under an alarm
// or behind a commit. It watches the index, to place again a job that changes.
type agenda struct {
	*step
	jobs     *index.Index
	log      *committer
	recorder *recorder
	flights  *flights
	lanes    *dispatch.Dispatcher
	bodies   *bodyCache
	sweeper  *sweeper

	cursor      index.Slot     // Jobs before it have been placed.
	changed     []index.Handle // These have changed since then.
	uncommitted []index.Handle // These wait for a commit.
	alarms      index.Order    // These are for jitter, backoff and the end of a grace.
	alarmAt     map[index.Handle]int64
	slots       []index.Slot
}

func newAgenda(s *step, jobs *index.Index, log *committer, r *recorder, fs *flights, bodies *bodyCache, sw *sweeper) *agenda {
	return &agenda{
		step: s, jobs: jobs, log: log, recorder: r, flights: fs, lanes: fs.lanes, bodies: bodies, sweeper: sw,
		cursor: index.FirstSlot, alarms: index.NewOrder(), alarmAt: map[index.Handle]int64{},
	}
}

// firing reports whether due jobs are to be sent.
func (a *agenda) firing() bool { return !a.Stopping && !a.Standby && !a.jobs.Settings.Standby }

func (a *agenda) placing() bool { return len(a.changed)+len(a.uncommitted) > 0 }

func (a *agenda) item(h index.Handle) dispatch.Item {
	e := a.jobs.At(h)
	return dispatch.Item{Due: e.Due, Serial: e.Serial, Handle: uint32(h), Priority: int8(a.jobs.RulesOf(h).Spec.Priority)}
}

// Changing comes just before an entry's state is replaced.
func (a *agenda) Changing(h index.Handle) {
	if count := a.sweeper.counting; count != nil {
		count.noteChanging(h)
	}
	a.unplace(h)
}

// unplace takes an entry out of wherever it waits.
func (a *agenda) unplace(h index.Handle) {
	e := a.jobs.At(h)
	if e.Place == index.PlaceLane {
		p := a.jobs.ProfileOf(e)
		a.lanes.Remove(p.Target, p.Key, a.item(h))
	}
	e.Place = index.PlaceNone
	a.clearAlarm(h)
}

// Changed does not place the entry at once, since that may write commands, and one is being applied.
func (a *agenda) Changed(h index.Handle, newBody bool) {
	e := a.jobs.At(h)
	if newBody || e.Is(record.FlagPaused|record.FlagDead) {
		a.bodies.drop(h)
	}
	if f := a.flights.of(h); f != nil && (newBody || e.Is(record.FlagPaused)) {
		f.recall()
	}
	if count := a.sweeper.counting; count != nil {
		count.noteChanged(h)
	}
	a.sweeper.spare(h)
	a.placeLater(h)
}

// Removing comes just before an entry's handle is freed.
func (a *agenda) Removing(h index.Handle) {
	a.bodies.drop(h)
	a.flights.orphan(h)
	if delete(a.sweeper.spared, h); a.sweeper.counting != nil {
		a.sweeper.counting.noteRemoving(h)
	}
}

func (a *agenda) placeLater(h index.Handle) {
	if e := a.jobs.At(h); !e.Is(record.FlagDead|record.FlagKept) && a.jobs.SlotOf(h).Before(a.cursor) {
		e.Place, a.changed = index.PlacePending, append(a.changed, h)
	}
}

func (a *agenda) commitWritten() {
	a.changed, a.uncommitted = append(a.changed, a.uncommitted...), a.uncommitted[:0]
}

// promote places the jobs whose time has come.
func (a *agenda) promote() {
	if !a.log.mayRecord() {
		return
	}
	a.placeChanged()
	for n := 0; ; n++ {
		alarm, ok := a.alarms.Min()
		if !ok || alarm.Time > a.now {
			break
		}
		if n == a.Limits.Slice {
			a.busy = true
			break
		}
		a.placeAgain(alarm.Handle)
	}
	a.slots = a.jobs.Orders[index.Jobs].Slice(a.slots[:0], a.cursor, index.Earlier(index.Slot{Time: a.now + 1}, a.jobs.Frontier), 2*a.Limits.Slice)
	// The cursor moves first, since a skip may move a job to a time that this slice spans.
	if len(a.slots) > 0 {
		a.cursor = a.slots[len(a.slots)-1].Successor()
	}
	for _, at := range a.slots {
		if a.jobs.Live(at.Handle) && a.jobs.SlotOf(at.Handle) == at && a.jobs.At(at.Handle).Place == index.PlaceNone {
			a.place(at.Handle)
		}
	}
	a.busy = a.busy || len(a.slots) == 2*a.Limits.Slice || len(a.changed) > 0
}

func (a *agenda) placeChanged() {
	n := min(len(a.changed), 2*a.Limits.Slice)
	batch := a.changed[:n]
	a.changed = a.changed[n:]
	for _, h := range batch {
		if e := a.jobs.At(h); e.Place == index.PlacePending {
			e.Place = index.PlaceNone
			a.place(h)
		}
	}
}

func (a *agenda) placeAgain(h index.Handle) {
	// A shift may have moved it ahead of the cursor while it was being sent.
	if a.unplace(h); a.jobs.SlotOf(h).Before(a.cursor) {
		a.place(h)
	}
}

// place decides where an entry that is behind the cursor waits.
func (a *agenda) place(h index.Handle) {
	if a.sweeper.overtake(h) || a.flights.of(h) != nil {
		return
	}
	e, s := a.jobs.At(h), a.jobs.StateOf(h)
	if !s.Fires() {
		return
	}
	p := a.jobs.ProfileOf(e)
	tooLate := p.Rules.TooLateAt(&s)
	if start := p.Rules.StartsAt(&s); start > a.now {
		if a.setAlarm(h, min(start, tooLate)); tooLate > a.now {
			return
		}
	}
	// A firing waits until the job, and the end of its last firing, are in the
	// journal. So after a crash there is only one to send again, under the same id.
	if e.Record.Commit > a.log.durable && !e.Is(record.FlagCopied) || s.Is(record.FlagProgress) && a.jobs.Progress[h].ChangedIn > a.log.durable {
		a.unplace(h)
		e.Place, a.uncommitted = index.PlacePending, append(a.uncommitted, h)
		a.log.hurry()
		return
	}
	if s.Due <= a.now && a.firing() && p.Rules.InTimeOff(&s) {
		a.recorder.leaveTimeOff(h)
		return
	}
	if tooLate <= a.now && a.firing() {
		a.recorder.skip(h)
		return
	}
	if tooLate != record.Never {
		a.setAlarm(h, tooLate)
	}
	e.Place = index.PlaceLane
	if a.lanes.Add(p.Target, p.Key, a.item(h)); !a.bodies.isNextToGo(h) {
		a.bodies.drop(h)
	}
}

// started is told of a job that has left its lane to be sent.
func (a *agenda) started(h index.Handle) {
	a.jobs.At(h).Place = index.PlaceNone
	a.clearAlarm(h)
}

func (a *agenda) setAlarm(h index.Handle, at int64) {
	a.clearAlarm(h)
	a.alarmAt[h] = at
	a.alarms.Insert(index.Slot{Time: at, Serial: a.jobs.At(h).Serial, Handle: h})
}

func (a *agenda) clearAlarm(h index.Handle) {
	if at, ok := a.alarmAt[h]; ok {
		a.alarms.Delete(index.Slot{Time: at, Serial: a.jobs.At(h).Serial})
		delete(a.alarmAt, h)
	}
}

// nextWake is when the clock next gives the core something to do, or never.
func (a *agenda) nextWake() int64 {
	wake := int64(record.Never)
	if !a.firing() {
		return wake
	}
	if next, ok := a.jobs.Orders[index.Jobs].FirstFrom(a.cursor); ok && next.Before(a.jobs.Frontier) {
		wake = next.Time
	}
	if alarm, ok := a.alarms.Min(); ok {
		wake = min(wake, alarm.Time)
	}
	return wake
}

func (a *agenda) leftovers() int {
	c := a.lanes.Counts()
	return c.Lanes + c.Keys + c.Firings + c.Held + c.InFlight + c.Bytes + a.flights.count() + a.alarms.Len() + len(a.alarmAt) + a.bodies.byJob.len + max(a.bodies.size, -a.bodies.size)
}
