package index

import (
	"strconv"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
)

func TestTableTellsApartKeysWithOneHash(t *testing.T) {
	tb := newTable()
	var keys [][]byte
	for i, seen := 0, map[uint32][]byte{}; keys == nil; i++ {
		key := strconv.AppendInt(nil, int64(i), 10)
		if earlier := seen[tb.hash(key)]; earlier != nil {
			keys = [][]byte{earlier, key}
		}
		seen[tb.hash(key)] = key
	}
	for gone := range keys {
		first, _ := tb.findOrInsert(keys[0])
		second, isNew := tb.findOrInsert(keys[1])
		Equal(t, "the second key is new", isNew, true)
		handles := []Handle{first, second}
		tb.remove(handles[gone])
		handles[gone] = 0
		Equal(t, "found", []Handle{tb.Find(keys[0]), tb.Find(keys[1])}, handles)
		tb.remove(handles[1-gone])
		Equal(t, "hashes left", len(tb.byHash), 0)
	}
}
