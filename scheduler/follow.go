package scheduler

import (
	"context"
	"errors"
	"time"

	"github.com/natsched/natsched/scheduler/sleep"
)

const followInterval = 250 * time.Millisecond

// errDiverged means that the index holds a commit which the journal does not,
// as after a server has lost writes that it had not synced.
var errDiverged = errors.New("the journal has been rewritten")

// Follow replays the journal and then keeps up with it, so that [Scheduler.Lead]
// has little left to read. It calls caughtUp whenever it reaches the end. It
// returns nil when ctx ends, and an error only for a commit that cannot be read.
func (s *Scheduler) Follow(ctx context.Context, caughtUp func()) error {
	for {
		err := s.catchUp(ctx, false)
		if ctx.Err() == nil {
			s.reads.note(err)
		}
		switch {
		case err == nil:
			caughtUp()
		case IsUnreadable(err):
			return err
		case ctx.Err() == nil:
			s.cfg.Logger.Debug("cannot follow the journal just now", "error", err)
		}
		if !sleep.For(ctx, followInterval) {
			return nil
		}
	}
}

// catchUp applies every commit that has been written. With verify, it checks
// the last one applied even if there is none after it.
func (s *Scheduler) catchUp(ctx context.Context, verify bool) error {
	for {
		err := s.replay(ctx, verify)
		if bad, ok := errors.AsType[unreadable](err); ok {
			s.index = nil
			// The leader may have cleaned that commit away since we looked.
			floor, floorErr := findFloor(ctx, s.cfg.Journal)
			if floorErr != nil {
				return floorErr
			}
			if bad.Unreadable() < floor {
				continue
			}
		}
		if !errors.Is(err, errDiverged) {
			return err
		}
		s.index = nil
	}
}

func (s *Scheduler) replay(ctx context.Context, verify bool) error {
	if s.index == nil {
		floor, err := findFloor(ctx, s.cfg.Journal)
		if err != nil {
			return err
		}
		s.index = newIndex(floor)
	}
	x := s.index
	_, last, err := s.cfg.Journal.Bounds(ctx)
	switch {
	case err != nil:
		return err
	case last < x.applied:
		return errDiverged
	case last == x.applied && !verify:
		return nil
	}
	from := x.applied
	if x.latest.term == 0 {
		from++
	}
	return s.cfg.Journal.Scan(ctx, from, last, func(seq uint64, body []byte) error {
		if seq > x.applied {
			return x.applyCommit(seq, body)
		}
		if p, err := readPreamble(seq, body); err != nil || p != x.latest {
			return errDiverged
		}
		return nil
	})
}

// findFloor reads where replay starts from the last commit.
func findFloor(ctx context.Context, journal Journal) (floor uint64, err error) {
	for tried := uint64(0); ; {
		_, last, boundsErr := journal.Bounds(ctx)
		switch {
		case boundsErr != nil || last == 0:
			return 1, boundsErr
		case last == tried:
			return 0, err
		}
		tried, err = last, journal.Scan(ctx, last, last, func(seq uint64, body []byte) error {
			p, err := readPreamble(seq, body)
			floor = p.floor
			return err
		})
		// A busy leader may have trimmed that commit already.
		if !IsUnreadable(err) {
			return floor, err
		}
	}
}
