package journal

import (
	"context"
	"fmt"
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
	limit  int64 // the bucket's own; zero for none

	diskFree, diskHeadroom int64 // zero where the disk cannot be seen

	padding int64 // in the reserve, when it was last seen

	// Once the reserve is spent: how much the journal held then, and how much room that made.
	spent            bool
	spentAt          time.Time
	fullAt, released int64
}

func (s *space) observe(info *jetstream.StreamInfo) {
	s.stored, s.limit = int64(info.State.Bytes), max(info.Config.MaxBytes, 0)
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

// measureDisk reports whether the disk has room to spare. It must never fill:
// a write that fails, unlike one that is refused, stops its stream until the server restarts.
func (j *Journal) measureDisk() (spare bool) {
	if j.cfg.Disk == nil {
		return true
	}
	free, size, err := j.cfg.Disk()
	headroom := min(size/3, mostDiskHeadroom)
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

// Trim drops the commits before one, and returns the first that is left. The
// writer should call it every few seconds, since it also refreshes [Journal.Room].
func (j *Journal) Trim(ctx context.Context, before uint64) (first uint64, err error) {
	info, err := j.info(ctx)
	if err == nil && before > max(info.State.FirstSeq, 1) {
		purgeCtx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err = j.stream.Purge(purgeCtx, jetstream.WithPurgeSequence(before)); err == nil {
			info, err = j.info(ctx)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("trim the journal: %w", err)
	}
	j.measureDisk()
	if fault := j.unsafeSetting(&info.Config); fault != "" {
		j.warnUnsafe.Do(func() { j.log.Error((&UnsafeError{Stream: j.name, Fault: fault}).Error()) })
	}
	return max(info.State.FirstSeq, 1), nil
}
