package index

import "github.com/bits-and-blooms/bloom/v3"

// NewKeySet returns a Bloom filter for so many keys. It takes ten bits for each, and is wrong about one key in a hundred.
func NewKeySet(keys int) *bloom.BloomFilter { return bloom.New(uint(10*keys), 5) }

// KeyFilter spares most adds a look at the disk. It is built from a scan of the keys
// there, and then takes each that is evicted. It forgets none until it is built again.
type KeyFilter struct {
	sets     []*bloom.BloomFilter // Only the last takes more.
	room     int
	complete bool
}

func (f *KeyFilter) mayHave(key []byte) bool {
	for _, set := range f.sets {
		if set.Test(key) {
			return true
		}
	}
	return !f.complete
}

func (f *KeyFilter) add(key []byte) {
	if last := len(f.sets) - 1; last >= 0 && !f.sets[last].TestAndAdd(key) {
		f.room--
	}
}

func (f *KeyFilter) open(room int) { f.sets, f.room = append(f.sets, NewKeySet(room)), room }

// NeedsFilter reports whether the filter is missing or full.
func (x *Index) NeedsFilter() bool { return x.Version > 0 && (!x.Filter.complete || x.Filter.room < 0) }

// BeginFilter comes before a scan of the keys on disk, and says how many there may be.
func (x *Index) BeginFilter() (keys int) {
	if !x.Filter.complete {
		x.Filter.sets = nil // An earlier scan was cut short.
	}
	keys = x.Len() + x.Firings + 1
	x.Filter.open(max(keys, 8*x.Limits.Changes))
	return keys
}

// EndFilter takes what the scan has found.
func (x *Index) EndFilter(scanned *bloom.BloomFilter) {
	f := &x.Filter
	f.sets, f.complete = []*bloom.BloomFilter{scanned, f.sets[len(f.sets)-1]}, true
}
