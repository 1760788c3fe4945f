package scheduler

import (
	"bytes"
	"hash/maphash"
)

// handle names an entry for as long as its key is in the table. Zero is none.
type handle uint32

// entry is a job, or a firing that stands alone. It holds no pointer, so the
// garbage collector has nothing to trace however many there are.
type entry struct {
	due     int64
	serial  uint64
	record  location
	profile profileID
	next    handle // with the same hash, or on the free list
	flags   flags
	place   place // the leader's business
	keyLen  uint8 // zero when free; longKey when the key is kept aside
	key     [inlineKey]byte
}

const (
	inlineKey = 36 // a UUID fits, and an entry is 80 bytes
	longKey   = 255
	chunkSize = 1024
)

func (e *entry) is(f flags) bool { return e.flags&f != 0 }

// table finds entries by key and by handle. A pointer to an entry stays good.
type table struct {
	seed     maphash.Seed
	chunks   []*[chunkSize]entry
	used     handle // handles up to this one have been given out
	free     handle
	byHash   map[uint32]handle
	longKeys map[handle][]byte
}

func newTable() table {
	return table{seed: maphash.MakeSeed(), byHash: map[uint32]handle{}, longKeys: map[handle][]byte{}}
}

func (t *table) at(h handle) *entry { return &t.chunks[h/chunkSize][h%chunkSize] }

// live reports whether a handle that was kept for a while names an entry.
func (t *table) live(h handle) bool { return t.at(h).keyLen != 0 }

// key is good until the entry is removed.
func (t *table) key(h handle) []byte {
	e := t.at(h)
	if e.keyLen == longKey {
		return t.longKeys[h]
	}
	return e.key[:e.keyLen]
}

func (t *table) hash(key []byte) uint32 { return uint32(maphash.Bytes(t.seed, key)) }

func (t *table) find(key []byte) handle { return t.findFrom(t.byHash[t.hash(key)], key) }

func (t *table) findFrom(h handle, key []byte) handle {
	for h != 0 && !bytes.Equal(t.key(h), key) {
		h = t.at(h).next
	}
	return h
}

// findOrInsert gives the key's entry, which is blank if it is new.
func (t *table) findOrInsert(key []byte) (h handle, isNew bool) {
	hash := t.hash(key)
	first := t.byHash[hash]
	if h = t.findFrom(first, key); h != 0 {
		return h, false
	}
	if h = t.free; h != 0 {
		t.free = t.at(h).next
	} else {
		t.used++
		if h = t.used; int(h/chunkSize) == len(t.chunks) {
			t.chunks = append(t.chunks, new([chunkSize]entry))
		}
	}
	e := t.at(h)
	e.next, t.byHash[hash] = first, h
	if len(key) > inlineKey {
		e.keyLen, t.longKeys[h] = longKey, bytes.Clone(key)
	} else {
		e.keyLen = uint8(copy(e.key[:], key))
	}
	return h, true
}

func (t *table) remove(h handle) {
	e, hash := t.at(h), t.hash(t.key(h))
	switch before := t.byHash[hash]; {
	case before != h:
		for t.at(before).next != h {
			before = t.at(before).next
		}
		t.at(before).next = e.next
	case e.next != 0:
		t.byHash[hash] = e.next
	default:
		delete(t.byHash, hash)
	}
	if e.keyLen == longKey {
		delete(t.longKeys, h)
	}
	*e = entry{next: t.free}
	t.free = h
}
