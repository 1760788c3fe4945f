package index

import "github.com/natsched/natsched/scheduler/internal/record"

// The index is a cache in front of a copy of itself on disk, and never reads or
// writes that. Its owner loads the rows that it is about to need, saves checkpoints,
// and has entries evicted once they are saved. An entry in the table, even one that
// only says that its key is absent, hides any row with that key.

// paging is how an entry stands with the disk.
type paging uint8

const (
	absent     paging = 1 << iota // No job has this key, whatever the disk says.
	neverSaved                    // The disk has no row with this key, so removal need leave no trace.
	justLoaded                    // It is spared by one pass of eviction.
	// One of these marks a change since the latest checkpoint began. The other marks an
	// earlier change, which that checkpoint has yet to copy. They swap with each checkpoint.
	changedEven
	changedOdd
)

// Limits say when a checkpoint is due, and so bound the memory and the replay.
// The first waits for twice as much, so that a small tenant never uses the disk. Zero means that none is ever due.
type Limits struct {
	Changes int
	Bytes   int64 // This is of the journal.
}

// DefaultLimits keep a replay to a fraction of a second.
var DefaultLimits = Limits{Changes: 1 << 18, Bytes: 128 << 20}

// disk is what the index knows of its copy on disk.
type disk struct {
	Limits Limits
	// Frontier is a slot before which every entry that [record.State.Fires] is in memory.
	Frontier Slot
	// Version counts the checkpoints saved. What is read from disk is good until entries of a later one are evicted.
	Version, evictedAt uint64
	Filter             KeyFilter

	changed     paging
	unsaved     int
	vacated     []Vacancy
	checkpoint  *Checkpoint // This has begun, and has yet to be saved.
	savedCommit uint64

	hand      Handle // A pass of eviction has got this far, or is not under way.
	evictable int    // This many may have become so since the last pass began.
}

// AllInMemory reports whether the disk has nothing to add.
func (x *Index) AllInMemory() bool {
	return x.Version == 0 || x.Orders[Jobs].Len() == x.Count[Jobs] && x.Orders[Dead].Len() == x.Count[Dead] && x.Orders[Kept].Len() == x.Count[Kept]
}

// Knows reports whether [Table.Find] is to be believed for a key, or [Index.Alone] for a [record.FiringsKey].
func (x *Index) Knows(key []byte) bool {
	return x.AllInMemory() || x.Firings == 0 && (len(key) == 0 || key[0] < ' ') || x.Shadows(key) || !x.Filter.mayHave(key)
}

// Shadows reports whether a row on disk is to be ignored, since memory has the later word on its key.
func (x *Index) Shadows(key []byte) bool { return x.findAny(key) != 0 }

// IsStale reports whether what was read from disk at a version has to be read again.
func (x *Index) IsStale(version uint64) bool { return version < x.evictedAt }

// Load takes in rows that are not stale.
func (x *Index) Load(rows []record.Row) error {
	for i := range rows {
		row := &rows[i]
		if x.Shadows(row.Key) {
			continue
		}
		profile, err := x.profiles.acquire(row.Profile)
		if err != nil {
			return err
		}
		h, _ := x.findOrInsert(row.Key)
		e := x.At(h)
		e.Record, e.profile, e.paging = row.Record, profile, justLoaded
		if x.enter(h, &row.State, 0); e.Is(record.FlagProgress) {
			x.Progress[h].Start = row.Start
		}
		if e.Is(record.FlagAlone) {
			x.Alone[row.State.JobID] = append(x.Alone[row.State.JobID], h)
		}
		x.evictable++
	}
	return nil
}

// LookedUp follows [Index.Load] of all that the disk has for some keys, after which the index knows them.
func (x *Index) LookedUp(keys [][]byte) {
	for _, key := range keys {
		if h, isNew := x.findOrInsert(key); isNew {
			x.At(h).paging = absent | justLoaded
			x.evictable++
		}
	}
}

// touch comes before every change to an entry.
func (x *Index) touch(h Handle) {
	e := x.At(h)
	if e.paging&x.changed != 0 {
		return
	}
	if x.copyForCheckpoint(h); x.Live(h) {
		x.vacated = append(x.vacated, x.vacancyOf(h))
		if side, at, ok := x.SideOf(h); ok {
			x.vacated = append(x.vacated, Vacancy{Kind: side, Slot: at})
		}
	}
	e.paging |= x.changed
	x.unsaved++
}

// Evict looks at so many entries, and drops from memory those that are saved and not to be kept. It reports whether a pass is under way.
func (x *Index) Evict(visits int, keep func(Handle) bool) bool {
	if x.checkpoint != nil || x.Version == 0 || x.hand == 0 && x.evictable <= x.Limits.Changes/4 {
		return false
	}
	if x.hand == 0 {
		x.hand, x.evictable = 1, 0
	}
	for ; visits > 0 && x.hand <= x.Used; visits, x.hand = visits-1, x.hand+1 {
		switch e := x.At(x.hand); {
		case e.keyLen == 0 || e.paging&x.changed != 0 || e.Is(record.FlagKept):
		case e.paging&justLoaded != 0:
			e.paging &^= justLoaded
		case e.paging&absent != 0:
			x.evictedAt = x.Version
			x.remove(x.hand)
		case !keep(x.hand):
			x.evict(x.hand)
		}
	}
	if x.hand > x.Used {
		x.hand = 0
	}
	return x.hand != 0
}

func (x *Index) evict(h Handle) {
	x.evictedAt = x.Version
	x.Filter.add(x.Key(h))
	s := x.StateOf(h)
	if s.Fires() {
		x.Frontier = Earlier(x.Frontier, Slot{Time: s.Next(), Serial: s.Serial})
	}
	if kind, at, ok := SideSlot(&s, x.ProfileOf(x.At(h)).Key); ok {
		x.Side(kind).Frontier = Earlier(x.Side(kind).Frontier, at)
	}
	if s.Is(record.FlagAlone) {
		firings := record.FiringsKey(s.JobID)
		x.Filter.add(firings)
		if known := x.findAny(firings); known != 0 {
			x.remove(known)
		}
	}
	x.leave(h)
	x.release(h)
	x.remove(h)
}

// InMemory counts the entries in the table.
func (x *Index) InMemory() int { return x.size }
