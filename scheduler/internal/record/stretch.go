package record

import (
	"cmp"
	"slices"
)

// Stretch is a run of times or of commits, both ends included.
type Stretch struct {
	From    int64 `json:"from"`
	Through int64 `json:"through"`
}

// Cover adds a point to sorted stretches. If that makes too many it joins the two
// that are closest, so they may cover more than was added, and never less.
func Cover(stretches []Stretch, point int64, most int) []Stretch {
	i, _ := slices.BinarySearchFunc(stretches, point, func(s Stretch, point int64) int { return cmp.Compare(s.Through, point) })
	if i < len(stretches) && stretches[i].From <= point {
		return stretches
	}
	if stretches = slices.Insert(stretches, i, Stretch{point, point}); len(stretches) <= most {
		return stretches
	}
	gap := func(i int) int64 { return stretches[i+1].From - stretches[i].Through }
	closest := 0
	for i := range len(stretches) - 1 {
		if gap(i) < gap(closest) {
			closest = i
		}
	}
	stretches[closest].Through = stretches[closest+1].Through
	return slices.Delete(stretches, closest+1, closest+2)
}

// SentTimes covers the due times that a recurring job has sent. The gap between
// the two stretches is its longest silence, such as a jump of the clock leaves.
// A stretch that is not in use is zero.
type SentTimes [2]Stretch

// Add covers one more due time.
func (t *SentTimes) Add(due int64) {
	var room [len(t) + 1]Stretch
	used := room[:0]
	for _, s := range t {
		if s != (Stretch{}) {
			used = append(used, s)
		}
	}
	copy(t[:], Cover(used, due, len(t)))
}

// Latest is zero if nothing has been sent.
func (t *SentTimes) Latest() int64 { return max(t[0].Through, t[1].Through) }

// Covers is true of every due time that has been sent, and of some between them.
func (t *SentTimes) Covers(due int64) bool {
	return slices.ContainsFunc(t[:], func(s Stretch) bool { return s != Stretch{} && s.From <= due && due <= s.Through })
}
