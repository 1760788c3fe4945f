package index

import (
	"cmp"
	"slices"

	"github.com/tidwall/btree"
)

const (
	bucketMillis   = 10_000
	bucketsPerHour = 360
	// Times are clamped to this, so that rounding them cannot overflow.
	farthest = bucketMillis << 48
)

// tally counts the entries of an order by due time, so that a count reads none but those at its ends.
type tally struct{ hours btree.Map[int64, *HourTally] }

// HourTally is the counts of one hour.
type HourTally struct {
	Kind    Kind
	Hour    int64
	Buckets []BucketTally // These are in order, and none is empty.

	total          int
	changed, saved bool
}

// BucketTally is the count for ten seconds of an hour.
type BucketTally struct{ Place, Count int32 }

func floorDiv(a, b int64) int64 { return (a - (a%b+b)%b) / b }

// BucketEnd rounds a time up to the end of a tally's bucket.
func BucketEnd(time int64) int64 {
	return (floorDiv(min(max(time, -farthest), farthest)-1, bucketMillis) + 1) * bucketMillis
}

func (t *tally) add(due int64, delta int) {
	bucket := floorDiv(due, bucketMillis)
	hour := floorDiv(bucket, bucketsPerHour)
	h, found := t.hours.Get(hour)
	if !found {
		h = &HourTally{Hour: hour}
		t.hours.Set(hour, h)
	}
	place := int32(bucket - hour*bucketsPerHour)
	i, found := slices.BinarySearchFunc(h.Buckets, place, func(b BucketTally, place int32) int { return cmp.Compare(b.Place, place) })
	if !found {
		h.Buckets = slices.Insert(h.Buckets, i, BucketTally{Place: place})
	}
	if h.Buckets[i].Count += int32(delta); h.Buckets[i].Count == 0 {
		h.Buckets = slices.Delete(h.Buckets, i, i+1)
	}
	// An hour that is on disk stays until a checkpoint has deleted it there.
	if h.total, h.changed = h.total+delta, true; h.total == 0 && !h.saved {
		t.hours.Delete(hour)
	}
}

// between counts from the end of one bucket to that of another.
func (t *tally) between(from, before int64) (n int) {
	from, before = from/bucketMillis, before/bucketMillis
	t.hours.Ascend(floorDiv(from, bucketsPerHour), func(hour int64, h *HourTally) bool {
		first := hour * bucketsPerHour
		if from <= first && first+bucketsPerHour <= before {
			n += h.total
			return true
		}
		for _, b := range h.Buckets {
			if bucket := first + int64(b.Place); from <= bucket && bucket < before {
				n += int(b.Count)
			}
		}
		return first < before
	})
	return n
}

// takeChanges gives a copy of each hour that has changed since it was last called.
func (t *tally) takeChanges(kind Kind) (changes []HourTally) {
	t.hours.Scan(func(hour int64, h *HourTally) bool {
		if h.changed {
			changes = append(changes, HourTally{Kind: kind, Hour: hour, Buckets: slices.Clone(h.Buckets)})
		}
		h.changed, h.saved = false, true
		return true
	})
	for _, h := range changes {
		if len(h.Buckets) == 0 {
			t.hours.Delete(h.Hour)
		}
	}
	return changes
}

func (t *tally) restore(h HourTally) {
	for _, b := range h.Buckets {
		h.total += int(b.Count)
	}
	h.saved = true
	t.hours.Set(h.Hour, &h)
}

// Edge is a row on disk that lies between an end of a count and the end of that bucket.
type Edge struct {
	Key []byte
	Due int64
}

// Counter counts the entries of an order. It is good until the index changes.
type Counter struct {
	order  Order
	tally  *tally
	onDisk []int64
}

// Counter is exact for the times whose edges it is given, in order, and otherwise may be out by a bucket.
func (x *Index) Counter(kind Kind, edges []Edge) Counter {
	c := Counter{order: x.Orders[kind], tally: &x.tallies[kind]}
	for _, edge := range edges {
		if !x.Shadows(edge.Key) {
			c.onDisk = append(c.onDisk, edge.Due)
		}
	}
	return c
}

// Between counts the entries due from one time on, and before another.
func (c Counter) Between(from, before int64) int {
	return c.tally.between(BucketEnd(from), BucketEnd(before)) + c.toBucketEnd(from) - c.toBucketEnd(before)
}

func (c Counter) toBucketEnd(time int64) int {
	end := BucketEnd(time)
	if end <= time || time < -farthest {
		return 0
	}
	first, _ := slices.BinarySearch(c.onDisk, time)
	last, _ := slices.BinarySearch(c.onDisk, end)
	return c.order.CountBefore(end) - c.order.CountBefore(time) + last - first
}
