package core

import (
	"slices"

	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// agenda brings jobs to their lanes when their time comes. A cursor moves along the
// jobs by next time, and each that it passes is placed: in its lane, under an alarm
// or behind a commit. One with a key is passed at its due time already, which gives
// it its turn in the key. The agenda watches the index, to place again a job that changes.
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
	alarms      index.Order    // These are for jitter, backoff, time off and the end of a grace.
	alarmAt     map[index.Handle]int64
	slots       []index.Slot
	order       keyOrder
}

func newAgenda(s *step, jobs *index.Index, log *committer, r *recorder, fs *flights, bodies *bodyCache, sw *sweeper) *agenda {
	return &agenda{
		step: s, jobs: jobs, log: log, recorder: r, flights: fs, lanes: fs.lanes, bodies: bodies, sweeper: sw,
		cursor: index.FirstSlot, alarms: index.NewOrder(), alarmAt: map[index.Handle]int64{},
		order: keyOrder{delayed: map[index.Handle]dispatch.Blocker{}},
	}
}

// firing reports whether due jobs are to be sent.
func (a *agenda) firing() bool { return !a.Stopping && !a.Standby && !a.jobs.Settings.Standby }

func (a *agenda) placing() bool { return len(a.changed)+len(a.uncommitted)+len(a.order.unwritten) > 0 }

func (a *agenda) item(h index.Handle) dispatch.Item {
	e := a.jobs.At(h)
	return dispatch.Item{Due: e.Due, Next: a.jobs.SlotOf(h).Time, Serial: e.Serial, Handle: uint32(h), Priority: int8(a.jobs.RulesOf(h).Spec.Priority)}
}

// Changing comes just before an entry's state is replaced.
func (a *agenda) Changing(h index.Handle) {
	if count := a.sweeper.counting; count != nil {
		count.noteChanging(h)
	}
	a.holdKeyUntilWritten(h)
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
	a.freeKey(h)
}

// Changed does not place the entry at once, since that may write commands, and one is being applied.
func (a *agenda) Changed(h index.Handle, newBody bool) {
	e := a.jobs.At(h)
	if newBody || e.Is(record.FlagPaused|record.FlagDead) {
		a.bodies.drop(h)
	}
	if f := a.flights.of(h); f != nil && (newBody || e.Is(record.FlagPaused)) {
		f.Recall()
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

// firstSlot is where the cursor first meets an entry.
func (a *agenda) firstSlot(h index.Handle) index.Slot {
	if side, at, ok := a.jobs.SideOf(h); ok && side == index.KeyTurns {
		return at
	}
	return a.jobs.SlotOf(h)
}

func (a *agenda) isReached(h index.Handle) bool { return a.firstSlot(h).Before(a.cursor) }

// frontier is as far as the cursor may go before more is read from disk.
func (a *agenda) frontier() index.Slot {
	return index.Earlier(a.jobs.Frontier, a.jobs.Side(index.KeyTurns).Frontier)
}

func (a *agenda) placeLater(h index.Handle) {
	if e := a.jobs.At(h); !e.Is(record.FlagDead|record.FlagKept) && a.isReached(h) {
		e.Place, a.changed = index.PlacePending, append(a.changed, h)
		a.holdKey(h)
	}
}

func (a *agenda) commitWritten() {
	a.changed, a.uncommitted = append(a.changed, a.uncommitted...), a.uncommitted[:0]
	a.freeWrittenKeys()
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
	a.slots = a.comeDue(a.slots[:0], 2*a.Limits.Slice)
	// The cursor moves first, since a skip may move a job to a time that this slice spans.
	if len(a.slots) > 0 {
		a.cursor = a.slots[len(a.slots)-1].Successor()
	}
	for _, at := range a.slots {
		if a.jobs.Live(at.Handle) && a.firstSlot(at.Handle) == at && a.jobs.At(at.Handle).Place == index.PlaceNone {
			a.place(at.Handle)
		}
	}
	a.busy = a.busy || len(a.slots) == 2*a.Limits.Slice || len(a.changed) > 0
}

// comeDue appends the slots that the cursor passes next, in both of the orders that it moves along.
func (a *agenda) comeDue(slots []index.Slot, limit int) []index.Slot {
	before := index.Earlier(index.Slot{Time: a.now + 1}, a.frontier())
	slots = a.jobs.Orders[index.Jobs].Slice(slots, a.cursor, before, limit)
	if turns := a.jobs.Side(index.KeyTurns); turns.Len() > 0 {
		slots = turns.Slice(slots, a.cursor, before, len(slots)+limit)
		slices.SortFunc(slots, index.Slot.Compare)
	}
	return slots[:min(len(slots), limit)]
}

// placeChanged takes them all at once, since they are in no order, and a job that was left
// for the next step would be passed by later ones. The backlog of commits bounds their number.
func (a *agenda) placeChanged() {
	batch := a.changed
	a.changed = a.changed[len(batch):]
	for _, h := range batch {
		if e := a.jobs.At(h); e.Place == index.PlacePending {
			e.Place = index.PlaceNone
			a.place(h)
		}
	}
}

func (a *agenda) placeAgain(h index.Handle) {
	// A shift may have moved it ahead of the cursor while it was being sent.
	if a.unplace(h); a.isReached(h) {
		a.place(h)
	}
}

// place decides where an entry that is behind the cursor waits. Anywhere but in its lane, it holds up its key.
func (a *agenda) place(h index.Handle) {
	a.freeKey(h)
	a.choosePlace(h)
	if a.jobs.Live(h) && a.jobs.At(h).Place != index.PlaceLane {
		a.holdKey(h)
	}
}

func (a *agenda) choosePlace(h index.Handle) {
	if a.sweeper.overtake(h) || a.flights.isBusy(h) {
		return
	}
	e, s := a.jobs.At(h), a.jobs.StateOf(h)
	if !s.Fires() {
		return
	}
	p := a.jobs.ProfileOf(e)
	if a.firing() && a.replan(h, &s) {
		return
	}
	tooLate := p.Rules.TooLateAt(&s)
	if start := a.startsAt(h, &s); start > a.now {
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

// replan moves a job that time off has caught up with, and reports whether it has. That places the job again.
func (a *agenda) replan(h index.Handle, s *record.State) bool {
	switch rules := a.jobs.RulesOf(h); {
	case s.Due <= a.now && rules.InTimeOff(s):
		a.recorder.leaveTimeOff(h)
	case rules.Plan(s, a.now):
		a.log.setState(h, s)
	default:
		return false
	}
	return true
}

// startsAt is when an entry is to be in its lane. A firing goes there to die too, which time off does not bar.
func (a *agenda) startsAt(h index.Handle, s *record.State) int64 {
	start := a.jobs.RulesOf(h).StartsAt(s, a.now)
	if start <= a.now || s.Failures == 0 {
		return start
	}
	if a.recorder.dies(h, s) {
		return a.now
	}
	if overtaken := a.jobs.RulesOf(h).OvertakenAt(s); overtaken > a.now {
		return min(start, overtaken)
	}
	return start
}

// mustWait reports whether an entry in its lane is to be placed again and not sent: time off
// has begun, its calendar has changed, or the clock has stepped back.
func (a *agenda) mustWait(h index.Handle, s *record.State) bool {
	return a.startsAt(h, s) > a.now || a.jobs.RulesOf(h).InTimeOff(s)
}

// calendarChanged is told of an entry whose state has stayed the same, although its retry may have another time.
func (a *agenda) calendarChanged(h index.Handle) {
	if _, waits := a.alarmAt[h]; waits && a.jobs.At(h).Place == index.PlaceNone {
		a.clearAlarm(h)
		a.placeLater(h)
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
	for _, order := range [...]index.Order{a.jobs.Orders[index.Jobs], a.jobs.Side(index.KeyTurns).Order} {
		if next, ok := order.FirstFrom(a.cursor); ok && next.Before(a.frontier()) {
			wake = min(wake, next.Time)
		}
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
