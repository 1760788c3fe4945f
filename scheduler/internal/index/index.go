package index

import (
	"container/list"
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

// Index is what the journal's commands add up to. It holds where each payload
// is, and not the payload.
type Index struct {
	Table
	profiles    profiles
	Progress    map[Handle]*Tracked
	ByDue       Order
	Dead        Order
	Kept        Order               // by due time
	KeptUntil   Order               // The same, by when they expire.
	Alone       map[string][]Handle // the firings that stand alone, by job id
	Requests    RequestLog
	Settings    record.Settings
	Learned     LearnedTargets
	Withdrawals Withdrawals
	Ledger      Ledger

	LiveBytes, DeadBytes, KeptBytes int64 // The first includes the others.
	Paused, Retrying                int
	activeFrom                      Slot // no job before this one is unpaused

	Applied uint64          // the last commit
	Latest  record.Preamble // its preamble

	Watcher Watcher // the leader, if there is one
}

// Tracked is progress, with the commit that last changed it.
type Tracked struct {
	record.Progress
	ChangedIn uint64
	Start     record.Start
}

// Watcher is told before an entry changes, and after.
type Watcher interface {
	Changing(h Handle)
	Changed(h Handle, newBody bool)
	Removing(h Handle)
}

func New(floor uint64) *Index {
	return &Index{
		Table:    newTable(),
		profiles: profiles{ids: map[string]profileID{}, rules: map[string]*timing.Rules{}},
		Progress: map[Handle]*Tracked{}, Alone: map[string][]Handle{},
		ByDue: NewOrder(), Dead: NewOrder(), Kept: NewOrder(), KeptUntil: NewOrder(), activeFrom: FirstSlot,
		Learned:     LearnedTargets{BySubject: map[string]*list.Element{}},
		Withdrawals: Withdrawals{At: map[record.Withdrawal]record.Location{}, byID: map[string][]record.Withdrawal{}},
		Ledger:      Ledger{Floor: floor}, Applied: floor - 1,
	}
}

func (x *Index) ProfileOf(e *Entry) *Profile { return x.profiles.all[e.profile] }

func (x *Index) SlotOf(h Handle) Slot {
	e := x.At(h)
	return Slot{e.Due, e.Serial, h}
}

func (x *Index) StateOf(h Handle) record.State {
	e := x.At(h)
	s := record.State{Serial: e.Serial, Due: e.Due, Flags: e.Flags & record.StoredFlags}
	if e.Is(record.FlagProgress) {
		s.Progress = x.Progress[h].Progress
	}
	return s
}

// JobID is the entry's own id, or that of the job whose firing it is.
func (x *Index) JobID(h Handle) string {
	if x.At(h).Is(record.FlagAlone) {
		return x.Progress[h].JobID
	}
	return string(x.Key(h))
}

func (x *Index) OrderFor(state payload.State) Order {
	if state == payload.StateDead {
		return x.Dead
	}
	return x.ByDue
}

// RemovableBy gives the orders that a removal looks through. One that names no state takes kept firings too.
func (x *Index) RemovableBy(state payload.State) []Order {
	if state == "" {
		return []Order{x.ByDue, x.Kept}
	}
	return []Order{x.OrderFor(state)}
}

func (x *Index) IdentityOf(h Handle, s *record.State) record.Identity {
	firing := record.Identity{Serial: s.Serial, Generation: s.Generation, Run: s.Runs + 1, Due: s.Due}
	if s.Is(record.FlagAlone) {
		firing.OwnID = string(x.Key(h)[1:])
	}
	return firing
}

// InSpan holds for a span that is journalled.
func (x *Index) InSpan(s record.Span, e *Entry) bool {
	return e.Is(record.FlagDead) == (s.State == payload.StateDead) && (s.State != payload.StatePaused || e.Is(record.FlagPaused)) &&
		s.Covers(e.Due, x.ProfileOf(e).Target)
}

// link gives an entry its state, and enters it in the orders and the counts.
func (x *Index) link(h Handle, s *record.State, commit uint64) {
	e := x.At(h)
	e.Serial, e.Due, e.Flags = s.Serial, s.Due, s.Flags|e.Flags&^record.StoredFlags
	if s.Is(record.FlagProgress) {
		if t := x.Progress[h]; t != nil {
			t.Progress, t.ChangedIn = s.Progress, commit
		} else {
			x.Progress[h] = &Tracked{Progress: s.Progress, ChangedIn: commit}
		}
	} else if len(x.Progress) > 0 {
		delete(x.Progress, h)
	}
	at := Slot{s.Due, s.Serial, h}
	if x.countBytes(e, int64(e.Record.Size)); s.Is(record.FlagDead) {
		x.Dead.Insert(at)
		return
	}
	if s.Is(record.FlagKept) {
		x.Kept.Insert(at)
		x.KeptUntil.Insert(Slot{s.RetryAt, s.Serial, h})
		return
	}
	x.ByDue.Insert(at)
	x.count(h, 1)
	if !s.Is(record.FlagPaused) && at.Before(x.activeFrom) {
		x.activeFrom = at
	}
}

func (x *Index) unlink(h Handle) {
	if x.Watcher != nil {
		x.Watcher.Changing(h)
	}
	e := x.At(h)
	x.countBytes(e, -int64(e.Record.Size))
	switch {
	case e.Is(record.FlagDead):
		x.Dead.Delete(x.SlotOf(h))
	case e.Is(record.FlagKept):
		x.Kept.Delete(x.SlotOf(h))
		x.KeptUntil.Delete(Slot{Time: x.Progress[h].RetryAt, Serial: e.Serial})
	default:
		x.ByDue.Delete(x.SlotOf(h))
		x.count(h, -1)
	}
}

func (x *Index) countBytes(e *Entry, delta int64) {
	if e.Is(record.FlagDead) {
		x.DeadBytes += delta
	} else if e.Is(record.FlagKept) {
		x.KeptBytes += delta
	}
}

// BudgetBytes leaves out kept firings, which give way to jobs.
func (x *Index) BudgetBytes() int64 { return x.LiveBytes - x.KeptBytes }

// NeededBytes is what cleaning cannot free.
func (x *Index) NeededBytes() int64 {
	return x.LiveBytes + x.Requests.bytes + x.Withdrawals.bytes + int64(x.Learned.Bytes)
}

func (x *Index) count(h Handle, delta int) {
	switch e := x.At(h); {
	case e.Is(record.FlagPaused):
		x.Paused += delta
	case e.Is(record.FlagProgress) && x.Progress[h].Failures > 0:
		x.Retrying += delta
	}
}

// relocate moves an entry's record. The zero location is nowhere.
func (x *Index) relocate(e *Entry, to record.Location) {
	x.LiveBytes += int64(to.Size) - int64(e.Record.Size)
	x.countBytes(e, int64(to.Size)-int64(e.Record.Size))
	x.Ledger.countRecord(e.Record.Commit, -1)
	x.Ledger.countRecord(to.Commit, 1)
	e.Record = to
}

func (x *Index) Discard(h Handle) {
	e := x.At(h)
	x.unlink(h)
	if x.Watcher != nil {
		x.Watcher.Removing(h)
	}
	x.disown(h)
	if e.Is(record.FlagProgress) {
		delete(x.Progress, h)
	}
	e.Flags = 0 // It is no longer counted as dead or kept.
	x.relocate(e, record.Location{})
	x.profiles.release(e.profile)
	x.remove(h)
}

// disown takes a firing that stands alone off its job's list.
func (x *Index) disown(h Handle) {
	if !x.At(h).Is(record.FlagAlone) {
		return
	}
	id := x.Progress[h].JobID
	firings := x.Alone[id]
	switch i := slices.Index(firings, h); {
	case len(firings) == 1:
		delete(x.Alone, id)
	case i == 0:
		x.Alone[id] = firings[1:]
	default:
		x.Alone[id] = slices.Delete(firings, i, i+1)
	}
}

// NextDue is the earliest due time of a job that is not paused, or never.
func (x *Index) NextDue() int64 {
	due := int64(record.Never)
	if x.Paused == x.ByDue.Len() {
		return due
	}
	x.ByDue.Ascend(x.activeFrom, func(s Slot) bool {
		x.activeFrom = s
		if !x.At(s.Handle).Is(record.FlagPaused) {
			due = s.Time
		}
		return due == record.Never
	})
	return due
}

// FindFiring finds a firing that stands alone. No firing has the empty id.
func (x *Index) FindFiring(id string) Handle { return x.Find(record.FiringKey(id)) }

// ForgetPlaces readies the index for following, and for another term.
func (x *Index) ForgetPlaces() {
	x.Watcher = nil
	for _, chunk := range x.chunks {
		for i := range chunk {
			chunk[i].Place = PlaceNone
			chunk[i].Flags &^= record.FlagCached
		}
	}
}

func (x *Index) RulesOf(h Handle) *timing.Rules { return x.ProfileOf(x.At(h)).Rules }
