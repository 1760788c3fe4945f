package journal

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A full store refuses removals and cleaning too, so adds must stop before it
// fills. A bucket's own limit can be read, but a server's cannot. For that, a
// stream of padding holds some room in reserve, and gives it up on the first
// write that the server refuses.
const (
	minReserve     = 4 << 20
	maxReserve     = 64 << 20
	refillInterval = 10 * time.Second

	storedOverhead = 128 // what the server stores beside a frame, at most
)

type space struct {
	stored int64
	limit  int64 // the bucket's own; zero for none

	reserve int64 // what the padding is known to hold
	// After the reserve is spent: how much the journal held then, and how much room that made.
	spent            bool
	fullAt, released int64
	triedAt          time.Time
}

func (s *space) observe(info *jetstream.StreamInfo) {
	s.stored, s.limit = int64(info.State.Bytes), max(info.Config.MaxBytes, 0)
}

func (j *Journal) withSpace(use func(*space)) {
	j.spaceMu.Lock()
	defer j.spaceMu.Unlock()
	use(&j.space)
}

// Room says how many bytes the journal holds, how many more the store will
// take as far as is known, and how many of those must be left for removals,
// finished firings and cleaning.
func (j *Journal) Room() (stored, free, headroom int64) {
	j.withSpace(func(s *space) {
		stored, free = s.stored, math.MaxInt64
		if s.limit > 0 {
			free, headroom = s.limit-s.stored, s.limit/3
		}
		if left := s.fullAt + s.released - s.stored; s.spent && left < free {
			free, headroom = left, max(s.released, 1)
		}
	})
	return stored, free, headroom
}

// Trim drops the commits before one, and returns the first that is left. The
// writer should call it every few seconds, since it also tends the reserve.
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
	j.withSpace(func(s *space) { s.observe(info) })
	if err := j.tendReserve(ctx); err != nil && ctx.Err() == nil {
		j.log.Debug("could not set room aside", "error", err)
	}
	return max(info.State.FirstSeq, 1), nil
}

func isFull(err error) bool {
	const accountFull, serverFull, storageFull = 10002, 10023, 10047
	code := errorCode(err)
	return code == accountFull || code == serverFull || code == storageFull
}

func (j *Journal) reserveName() string { return "natsched-reserve-" + j.cfg.Name }

func (j *Journal) tendReserve(ctx context.Context) error {
	var now space
	j.withSpace(func(s *space) { now = *s })
	want := min(max(now.stored/4, minReserve), maxReserve)
	switch {
	case now.spent && now.stored > now.fullAt/2 && time.Since(now.triedAt) < refillInterval:
		return nil
	case !now.spent && now.reserve >= want*3/4 && now.reserve <= want*2:
		return nil
	}
	held, err := j.resizeReserve(ctx, want)
	j.withSpace(func(s *space) {
		s.reserve, s.triedAt = held, time.Now()
		s.spent = s.spent && err != nil
	})
	if isFull(err) {
		j.spendReserve(ctx)
	}
	return err
}

func (j *Journal) resizeReserve(ctx context.Context, want int64) (held int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	subject := "$NATSCHED.reserve." + j.cfg.Name
	stream, err := j.js.Stream(ctx, j.reserveName())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = j.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: j.reserveName(), Description: "natsched: padding that makes room when the store is full",
			Subjects: []string{subject}, Replicas: j.replicas,
		})
	}
	if err != nil {
		return 0, err
	}
	padding := make([]byte, min(j.maxBody, 256<<10))
	held = int64(stream.CachedInfo().State.Bytes)
	if held > want*2 {
		return want, stream.Purge(ctx, jetstream.WithPurgeKeep(uint64(want)/uint64(len(padding))))
	}
	for ; held < want; held += int64(len(padding)) {
		if _, err := j.js.Publish(ctx, subject, padding); err != nil {
			return held, err
		}
	}
	return held, nil
}

func (j *Journal) spendReserve(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	var released int64
	if stream, err := j.js.Stream(ctx, j.reserveName()); err == nil && stream.Purge(ctx) == nil {
		released = int64(stream.CachedInfo().State.Bytes)
	}
	j.withSpace(func(s *space) {
		if !s.spent {
			j.log.Warn("the NATS store is full: adds are refused until there is room")
		}
		if !s.spent || released > 0 {
			s.fullAt, s.released = s.stored, released
		}
		s.spent, s.reserve, s.triedAt = true, 0, time.Now()
	})
}
