package index

import (
	"maps"
	"math"
	"slices"

	"github.com/natsched/natsched/scheduler/internal/record"
)

// Checkpoint is all that has changed since the last one. Saved as one, it makes the disk equal to the index at a commit.
type Checkpoint struct {
	Head    Head
	Rows    record.Writer // Each is written as bytes.
	Removed record.Writer // These are keys, each written as bytes.
	Vacated []Vacancy
	Commits []NumberedUse
	Hours   []HourTally
	Marks   []Mark

	copied Handle // The entries up to this one have been looked at.
}

// Vacancy is a place on disk that its entry has left, or is written to again.
type Vacancy struct {
	Kind Kind
	Slot Slot
	Tags string
	// These are for a firing that stands alone.
	JobID, Key string
}

// NumberedUse is a line of the ledger.
type NumberedUse struct {
	Commit uint64
	CommitUse
}

// Head is the small part of an index, which each checkpoint has whole.
type Head struct {
	Totals
	Applied uint64
	Latest  record.Preamble
	// Partial says that it was taken within a command, to free memory, so that no replay can start from it.
	Partial bool

	Floor, HistoryFrom       uint64
	Frontier                 Slot
	RequestTime, RequestStep int64
	Commands                 record.Writer // These restore the settings, the calendars and the learned targets.
	CalendarUsers            map[string]int
	Withdrawals              map[record.Withdrawal]record.Location
}

func (x *Index) vacancyOf(h Handle) Vacancy {
	e := x.At(h)
	v := Vacancy{Kind: KindOf(e.Flags), Slot: x.SlotOf(h), Tags: x.ProfileOf(e).Tags}
	if e.Is(record.FlagAlone) {
		v.JobID, v.Key = x.JobID(h), string(x.Key(h))
	}
	return v
}

// CheckpointIsDue reports whether the limits call for one, taken so many times over.
func (x *Index) CheckpointIsDue(times int) bool {
	if x.Version == 0 {
		times = max(times, 2)
	}
	return x.checkpoint == nil && x.Limits.Changes > 0 && (x.unsaved >= times*x.Limits.Changes || x.Ledger.Written >= int64(times)*x.Limits.Bytes)
}

// CheckpointIsWorthwhile reports whether one would shorten a start noticeably. It is for an owner with time to spare.
func (x *Index) CheckpointIsWorthwhile() bool {
	return x.checkpoint == nil && x.Limits.Changes > 0 && x.Version > 0 &&
		(x.savedCommit == 0 || x.unsaved > x.Limits.Changes/64 || x.Applied-x.savedCommit > uint64(x.Limits.Changes/64))
}

// IsOverfull reports whether changes are outrunning the disk.
func (x *Index) IsOverfull() bool { return x.checkpoint != nil && x.unsaved >= x.Limits.Changes*3/2 }

// BeginCheckpoint fixes the checkpoint's content as the index stands. The last commit must take no more commands.
func (x *Index) BeginCheckpoint(partial bool) {
	c := &Checkpoint{Vacated: x.vacated, Marks: x.History.Marks, Commits: x.Ledger.takeChanges(), Head: Head{
		Totals: x.Totals, Applied: x.Applied, Latest: x.Latest, Partial: partial, Floor: x.Ledger.Floor, HistoryFrom: x.History.From,
		Frontier: Earlier(x.Frontier, x.firstToFire()), RequestTime: x.Requests.Now, RequestStep: x.Requests.steps,
		Commands: x.AppendCalendars(record.Writer(nil).Settings(x.Settings)), CalendarUsers: maps.Clone(x.CalendarUsers),
		Withdrawals: maps.Clone(x.Withdrawals.At),
	}}
	if partial {
		c.Marks = c.Marks[:x.History.before(x.Applied, x.Applied)] // That commit may have more.
	}
	for t := range x.Learned.All {
		c.Head.Commands = c.Head.Commands.Learned(t.Subject, t.Stream)
	}
	for kind := range x.tallies {
		c.Hours = append(c.Hours, x.tallies[kind].takeChanges(Kind(kind))...)
	}
	c.Rows = make(record.Writer, 0, 96*min(x.unsaved, x.Len()))
	x.checkpoint, x.changed, x.evictable = c, x.changed^(changedEven|changedOdd), x.evictable+x.unsaved
	x.vacated, x.unsaved = nil, 0
}

// firstToFire is a slot that no entry in memory which fires lies before.
func (x *Index) firstToFire() Slot {
	if first, ok := x.Orders[Jobs].Min(); ok {
		return Slot{Time: first.Time, Serial: first.Serial}
	}
	return LastSlot
}

// ContinueCheckpoint looks at so many entries. It gives the checkpoint that has
// begun, if one has, and says whether it is complete and can be saved.
func (x *Index) ContinueCheckpoint(visits int) (c *Checkpoint, complete bool) {
	if c = x.checkpoint; c == nil {
		return nil, false
	}
	for ; visits > 0 && c.copied < x.Used; visits-- {
		c.copied++
		x.copyForCheckpoint(c.copied)
	}
	if complete = c.copied >= x.Used; complete {
		c.copied = math.MaxUint32
	}
	return c, complete
}

// copyForCheckpoint is also called before a change, so that the checkpoint has each entry as it was at the beginning.
func (x *Index) copyForCheckpoint(h Handle) {
	e, earlier := x.At(h), x.changed^(changedEven|changedOdd)
	if e.paging&earlier == 0 {
		return
	}
	c := x.checkpoint
	if e.paging &^= earlier | neverSaved | justLoaded; !x.Live(h) {
		c.Removed = c.Removed.Bytes(x.Key(h))
		return
	}
	s, start := x.StateOf(h), record.Start{}
	if e.Is(record.FlagProgress) {
		start = x.Progress[h].Start
	}
	var room [256]byte
	c.Rows = c.Rows.Bytes(record.Writer(room[:0]).Row(x.Key(h), &s, e.Record, start, x.ProfileOf(e).Encoded))
}

// CheckpointSaved ends the checkpoint that has begun.
func (x *Index) CheckpointSaved() {
	head := &x.checkpoint.Head
	if x.Version++; x.Version == 1 {
		// Nothing has been evicted yet.
		x.Filter.open(8 * x.Limits.Changes)
		x.Filter.complete = true
	}
	if x.savedCommit = head.Applied; head.Partial {
		x.savedCommit = 0
	}
	if n := len(x.checkpoint.Marks); n > 0 {
		last := x.checkpoint.Marks[n-1].CommitOf(x.Applied)
		x.History.Marks = slices.Clone(x.History.Marks[x.History.before(last+1, x.Applied):])
	}
	x.checkpoint = nil
}

// StayInMemory gives up a first checkpoint that there is nowhere to save, and takes no more.
func (x *Index) StayInMemory() {
	x.checkpoint, x.vacated, x.Limits = nil, nil, Limits{}
}

// Restore returns the index that a checkpoint on disk stands for, with no entry in
// memory. Its owner must load the kept firings, and apply the recent requests again.
func Restore(c *Checkpoint, limits Limits) (*Index, error) {
	head := &c.Head
	x := New(head.Floor, limits)
	if err := record.EachCommand(head.Applied, head.Commands, 0, x.Apply); err != nil {
		return nil, err
	}
	// The ledger is still empty, so these are not counted in it twice.
	byPlace := func(a, b record.Withdrawal) int { return head.Withdrawals[a].Compare(head.Withdrawals[b]) }
	for _, w := range slices.SortedFunc(maps.Keys(head.Withdrawals), byPlace) {
		x.addWithdrawal(w, head.Withdrawals[w])
	}
	for _, use := range c.Commits {
		x.Ledger.restore(use)
	}
	for _, hour := range c.Hours {
		x.tallies[hour.Kind].restore(hour)
	}
	x.Totals, x.Applied, x.Latest, x.Frontier, x.History.From = head.Totals, head.Applied, head.Latest, head.Frontier, head.HistoryFrom
	x.Requests.Now, x.Requests.steps = head.RequestTime, head.RequestStep
	maps.Copy(x.CalendarUsers, head.CalendarUsers)
	x.Side(PauseEnds).Frontier, x.Side(KeyTurns).Frontier = FirstSlot, FirstSlot
	x.Version, x.savedCommit = 1, head.Applied
	return x, nil
}
