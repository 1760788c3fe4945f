package journal

import (
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// storedOverhead is the most that the server stores beside a frame.
	storedOverhead = 128
	// mostDiskHeadroom leaves compaction its full pace, which takes a quarter of it at a time.
	mostDiskHeadroom = 128 << 20
)

// space is what is known of the room in the store. A full store refuses
// removals and compaction too, so adds must stop before it fills.
type space struct {
	stored int64
	sealed int64 // the share of stored that is not in the head
	limit  int64 // on stored; zero for none

	diskFree, diskHeadroom int64 // zero where the disk cannot be seen

	padding int64 // in the reserve, when it was last seen

	// Once the reserve is spent: how much the journal held then, and how much room that made.
	spent            bool
	spentAt          time.Time
	fullAt, released int64
}

// observe takes a report of the head. A byte limit on the base holds for all buckets together.
func (j *Journal) observe(head *jetstream.StreamInfo) {
	c := j.chain.Load()
	if head.Config.Name != c.head().stream() {
		return // The journal has rolled since.
	}
	sealed, limit := c.sealedBytes(), max(j.base.info.Load().Config.MaxBytes, 0)
	if own := head.Config.MaxBytes; own > 0 {
		limit = sealed + own
	}
	j.withSpace(func(s *space) { s.stored, s.sealed, s.limit = sealed+int64(head.State.Bytes), sealed, limit })
	j.noteLargestMessage(head)
	j.wakeReserve()
}

func (j *Journal) withSpace(use func(*space)) {
	j.spaceMu.Lock()
	defer j.spaceMu.Unlock()
	use(&j.space)
}

func (j *Journal) hasLimit() (limited bool) {
	j.withSpace(func(s *space) { limited = s.limit > 0 })
	return limited
}

// DiskHeadroom is how much of a disk of some size must stay free for removals and compaction.
func DiskHeadroom(size int64) int64 { return min(size/3, mostDiskHeadroom) }

// measureDisk reports whether the disk has room to spare. It must never fill:
// a write that fails, unlike one that is refused, stops its stream until the server restarts.
func (j *Journal) measureDisk() (spare bool) {
	if j.cfg.Disk == nil {
		return true
	}
	free, size, err := j.cfg.Disk()
	headroom := DiskHeadroom(size)
	if err != nil {
		j.log.Debug("cannot measure the disk", "error", err)
		headroom = 0
	}
	j.withSpace(func(s *space) { s.diskFree, s.diskHeadroom = free, headroom })
	return headroom == 0 || free > headroom
}

// Room says how many bytes the journal holds, how many more the store will
// take as far as is known, and how many of those must be left for removals,
// finished firings and compaction.
func (j *Journal) Room() (stored, free, headroom int64) {
	j.withSpace(func(s *space) {
		stored, free = s.stored, math.MaxInt64
		if s.limit > 0 {
			free, headroom = s.limit-s.stored, s.limit/3
		}
		if capacity := s.fullAt + s.released; s.spent && capacity-s.stored < free {
			// A store too small to hold a whole reserve must still take some jobs.
			free, headroom = capacity-s.stored, max(min(s.released, capacity/2), 1)
		}
		if s.diskHeadroom > 0 && s.diskFree-s.diskHeadroom < free-headroom {
			free, headroom = s.diskFree, s.diskHeadroom
		}
	})
	return stored, free, headroom
}
