// Package index is a tenant's jobs as the journal's commands leave them, and [Index.Apply], which makes it so.
package index

import (
	"container/list"
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/timing"
	"github.com/tidwall/btree"
)

// Index is what the journal's commands add up to. It holds where each payload is,
// and not the payload. Its table and orders hold only the entries that are in
// memory; paging.go says how the rest come and go.
type Index struct {
	Table
	Totals
	profiles    profiles
	Progress    map[Handle]*Tracked
	Orders      [kinds]Order
	sides       [2]Side
	tallies     [kinds]tally
	byTag       *btree.BTreeG[taggedSlot]
	KeptUntil   Order               // This has the kept firings by when they expire.
	Alone       map[string][]Handle // These are the firings that stand alone, by job id.
	Requests    RequestLog
	Settings    record.Settings
	Learned     LearnedTargets
	Withdrawals Withdrawals
	Ledger      Ledger
	History     History
	activeFrom  Slot // No job in memory before this one is unpaused.

	Calendars     timing.Calendars
	CalendarUsers map[string]int // This counts the jobs that name each calendar, in memory or not.

	Applied uint64          // This is the last commit,
	Latest  record.Preamble // and this its preamble.

	disk
	Watcher Watcher // This is the leader, if there is one.
}

// Totals count every entry, in memory or not.
type Totals struct {
	Count                           [kinds]int
	Paused, Retrying, Firings       int   // The last counts those that stand alone.
	LiveBytes, DeadBytes, KeptBytes int64 // The first includes the others.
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

// New returns an empty index, for a replay that starts at a floor.
func New(floor uint64, limits Limits) *Index {
	calendars := timing.Calendars{}
	return &Index{
		Calendars: calendars, CalendarUsers: map[string]int{},
		Table:    newTable(),
		profiles: profiles{ids: map[string]profileID{}, rules: map[string]*timing.Rules{}, calendars: calendars},
		Progress: map[Handle]*Tracked{}, Alone: map[string][]Handle{},
		Orders: [...]Order{NewOrder(), NewOrder(), NewOrder()}, KeptUntil: NewOrder(), byTag: newTagOrder(),
		sides:       [...]Side{{NewOrder(), LastSlot}, {NewOrder(), LastSlot}},
		activeFrom:  FirstSlot,
		Learned:     LearnedTargets{BySubject: map[string]*list.Element{}},
		Withdrawals: Withdrawals{At: map[record.Withdrawal]record.Location{}, byID: map[string][]record.Withdrawal{}},
		Ledger:      Ledger{Floor: floor}, Applied: floor - 1, History: History{From: floor},
		disk: disk{Limits: limits, Frontier: LastSlot, changed: changedEven, savedCommit: floor - 1},
	}
}

// ProfileOf gives an entry's target and rules.
func (x *Index) ProfileOf(e *Entry) *Profile { return x.profiles.all[e.profile] }

// SlotOf gives an entry's place in its order.
func (x *Index) SlotOf(h Handle) Slot {
	e := x.At(h)
	return Slot{e.Next, e.Serial, h}
}

// StateOf gives a copy of an entry's state. Only a command changes the original.
func (x *Index) StateOf(h Handle) record.State {
	e := x.At(h)
	s := record.State{Serial: e.Serial, Due: e.Due, Wait: e.Next - e.Due, Flags: e.Flags & record.StoredFlags}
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

// IdentityOf names the firing that an entry is at.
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
		s.Covers(e.Next, x.ProfileOf(e).Target, x.ProfileOf(e).Tags)
}

// link gives an entry its state, and enters it in the orders and the totals.
func (x *Index) link(h Handle, s *record.State, commit uint64) {
	x.enter(h, s, commit)
	x.count(h, 1)
}

func (x *Index) unlink(h Handle) {
	if x.Watcher != nil {
		x.Watcher.Changing(h)
	}
	x.count(h, -1)
	x.leave(h)
}

func (x *Index) enter(h Handle, s *record.State, commit uint64) {
	e := x.At(h)
	e.Serial, e.Due, e.Next, e.Flags = s.Serial, s.Due, s.Next(), s.Flags|e.Flags&^record.StoredFlags
	if s.Is(record.FlagProgress) {
		if t := x.Progress[h]; t != nil {
			t.Progress, t.ChangedIn = s.Progress, commit
		} else {
			x.Progress[h] = &Tracked{Progress: s.Progress, ChangedIn: commit}
		}
	} else if len(x.Progress) > 0 {
		delete(x.Progress, h)
	}
	at := x.SlotOf(h)
	if side, early, ok := x.SideOf(h); ok {
		x.Side(side).Insert(early)
	}
	if x.ProfileOf(e).Tags != "" {
		x.eachTagged(h, x.byTag.Set)
	}
	if x.Orders[KindOf(s.Flags)].Insert(at); s.Is(record.FlagKept) {
		x.KeptUntil.Insert(Slot{s.RetryAt, s.Serial, h})
	} else if !s.Is(record.FlagPaused | record.FlagDead) {
		x.activeFrom = Earlier(x.activeFrom, at)
	}
}

func (x *Index) leave(h Handle) {
	e := x.At(h)
	if side, early, ok := x.SideOf(h); ok {
		x.Side(side).Delete(early)
	}
	if x.ProfileOf(e).Tags != "" {
		x.eachTagged(h, x.byTag.Delete)
	}
	if x.Orders[KindOf(e.Flags)].Delete(x.SlotOf(h)); e.Is(record.FlagKept) {
		x.KeptUntil.Delete(Slot{Time: x.Progress[h].RetryAt, Serial: e.Serial})
	}
}

// BudgetBytes leaves out kept firings, which give way to jobs.
func (x *Index) BudgetBytes() int64 { return x.LiveBytes - x.KeptBytes }

// NeededBytes is what compaction cannot free.
func (x *Index) NeededBytes() int64 {
	bytes := x.LiveBytes + x.Requests.bytes + x.Withdrawals.bytes + int64(x.Learned.Bytes)
	for _, c := range x.Calendars {
		bytes += int64(len(c.Encoded))
	}
	return bytes
}

func (x *Index) count(h Handle, delta int) {
	e := x.At(h)
	kind, bytes := KindOf(e.Flags), int64(delta)*int64(e.Record.Size)
	x.Count[kind] += delta
	x.countCalendarUser(e, delta)
	x.tallies[kind].add(e.Next, delta)
	if x.LiveBytes += bytes; e.Is(record.FlagAlone) {
		x.Firings += delta
	}
	switch {
	case kind == Dead:
		x.DeadBytes += bytes
	case kind == Kept:
		x.KeptBytes += bytes
	case e.Is(record.FlagPaused):
		x.Paused += delta
	case e.Is(record.FlagProgress) && x.Progress[h].Failures > 0:
		x.Retrying += delta
	}
}

// relocate moves the record of an entry that is not counted just now. The zero location is nowhere.
func (x *Index) relocate(e *Entry, to record.Location) {
	x.Ledger.countRecord(e.Record.Commit, -1)
	x.Ledger.countRecord(to.Commit, 1)
	e.Record = to
}

// Discard removes an entry. If the disk may still have it, its key stays behind to say that it is gone.
func (x *Index) Discard(h Handle) {
	x.touch(h)
	if x.unlink(h); x.Watcher != nil {
		x.Watcher.Removing(h)
	}
	e := x.At(h)
	x.relocate(e, record.Location{})
	if x.release(h); e.paging&neverSaved == 0 {
		e.Flags, e.paging = 0, e.paging|absent
		return
	}
	x.remove(h)
	x.unsaved--
}

// release lets go of all that an entry holds outside the table and the orders.
func (x *Index) release(h Handle) {
	e := x.At(h)
	if x.disown(h); e.Is(record.FlagProgress) {
		delete(x.Progress, h)
	}
	x.profiles.release(e.profile)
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

// NextActive is the slot of the first job in memory that is not paused, or [LastSlot].
// It is the first of all unless it lies beyond the frontier.
func (x *Index) NextActive() Slot {
	next := LastSlot
	if x.Paused == x.Count[Jobs] {
		return next
	}
	x.Orders[Jobs].Ascend(x.activeFrom, func(s Slot) bool {
		if x.activeFrom = s; !x.At(s.Handle).Is(record.FlagPaused) {
			next = s
		}
		return next == LastSlot
	})
	return next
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

// RulesOf gives an entry's schedule and options.
func (x *Index) RulesOf(h Handle) *timing.Rules { return x.ProfileOf(x.At(h)).Rules }
