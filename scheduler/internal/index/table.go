package index

import (
	"bytes"
	"hash/maphash"

	"github.com/natsched/natsched/scheduler/internal/record"
)

// Handle names an entry for as long as its key is in the table. Zero is none.
type Handle uint32

// Entry is a job, or a firing that stands alone. It holds no pointer, so the
// garbage collector has nothing to trace however many there are.
type Entry struct {
	Due     int64
	Next    int64 // This is [record.State.Next].
	Serial  uint64
	Record  record.Location
	profile profileID
	next    Handle // This has the same hash, or is the next that is free.
	Flags   record.Flags
	Place   Place // This is the queue that holds the entry on the leader. It is not stored.
	paging  paging
	keyLen  uint8 // This is zero when the entry is free, and longKey when the key is kept aside.
	key     [inlineKey]byte
}

const (
	inlineKey = 43 // A UUID with a prefix fits, and an entry is 96 bytes.
	longKey   = 255
	chunkSize = 1024
)

// Is reports whether the entry has any of the flags.
func (e *Entry) Is(f record.Flags) bool { return e.Flags&f != 0 }

// Table finds entries by key and by handle. A pointer to an entry stays good.
type Table struct {
	seed     maphash.Seed
	chunks   []*[chunkSize]Entry
	Used     Handle // Handles up to this one have been given out.
	size     int
	free     Handle
	byHash   map[uint32]Handle
	longKeys map[Handle][]byte
}

func newTable() Table {
	return Table{seed: maphash.MakeSeed(), byHash: map[uint32]Handle{}, longKeys: map[Handle][]byte{}}
}

// At gives the entry that a handle names, or a blank one if that has been freed.
func (t *Table) At(h Handle) *Entry { return &t.chunks[h/chunkSize][h%chunkSize] }

// Live reports whether a handle that was kept for a while names an entry.
func (t *Table) Live(h Handle) bool {
	e := t.At(h)
	return e.keyLen != 0 && e.paging&absent == 0
}

// Key is good until the entry is removed.
func (t *Table) Key(h Handle) []byte {
	e := t.At(h)
	if e.keyLen == longKey {
		return t.longKeys[h]
	}
	return e.key[:e.keyLen]
}

func (t *Table) hash(key []byte) uint32 { return uint32(maphash.Bytes(t.seed, key)) }

// Find gives the entry with a key, if it is in memory. Zero proves that there is none only if [Index.Knows] the key.
func (t *Table) Find(key []byte) Handle {
	if h := t.findAny(key); h != 0 && t.At(h).paging&absent == 0 {
		return h
	}
	return 0
}

func (t *Table) findAny(key []byte) Handle { return t.findFrom(t.byHash[t.hash(key)], key) }

func (t *Table) findFrom(h Handle, key []byte) Handle {
	for h != 0 && !bytes.Equal(t.Key(h), key) {
		h = t.At(h).next
	}
	return h
}

// findOrInsert gives the key's entry, which is blank if it is new.
func (t *Table) findOrInsert(key []byte) (h Handle, isNew bool) {
	hash := t.hash(key)
	first := t.byHash[hash]
	if h = t.findFrom(first, key); h != 0 {
		return h, false
	}
	if h = t.free; h != 0 {
		t.free = t.At(h).next
	} else {
		t.Used++
		if h = t.Used; int(h/chunkSize) == len(t.chunks) {
			t.chunks = append(t.chunks, new([chunkSize]Entry))
		}
	}
	e := t.At(h)
	e.next, t.byHash[hash] = first, h
	t.size++
	if len(key) > inlineKey {
		e.keyLen, t.longKeys[h] = longKey, bytes.Clone(key)
	} else {
		e.keyLen = uint8(copy(e.key[:], key))
	}
	return h, true
}

func (t *Table) remove(h Handle) {
	e, hash := t.At(h), t.hash(t.Key(h))
	switch before := t.byHash[hash]; {
	case before != h:
		for t.At(before).next != h {
			before = t.At(before).next
		}
		t.At(before).next = e.next
	case e.next != 0:
		t.byHash[hash] = e.next
	default:
		delete(t.byHash, hash)
	}
	if e.keyLen == longKey {
		delete(t.longKeys, h)
	}
	*e = Entry{next: t.free}
	t.free = h
	t.size--
}

// Place is where the leader keeps an entry on its way to being sent. A cursor
// moves along the jobs by their next times, and each that it passes is placed.
type Place uint8

// An entry is in one place at a time.
const (
	PlaceNone    Place = iota // It is ahead of the cursor, paused, dead, under way, or waiting for an alarm.
	PlacePending              // It has changed, or waits for a commit.
	PlaceLane                 // It is in its target's lane.
)
