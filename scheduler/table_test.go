package scheduler

import (
	"strconv"
	"testing"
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
		equal(t, "the second key is new", isNew, true)
		handles := []handle{first, second}
		tb.remove(handles[gone])
		handles[gone] = 0
		equal(t, "found", []handle{tb.find(keys[0]), tb.find(keys[1])}, handles)
		tb.remove(handles[1-gone])
		equal(t, "hashes left", len(tb.byHash), 0)
	}
}
