package scheduler

import (
	"context"
	"time"

	"github.com/natsched/natsched/scheduler/sleep"
)

const followInterval = 250 * time.Millisecond

// Follow replays the journal and then keeps up with it, so that [Scheduler.Lead]
// has little left to read. It calls caughtUp whenever it reaches the end. It
// returns nil when ctx ends, and an error only for a commit that cannot be read.
func (s *Scheduler) Follow(ctx context.Context, caughtUp func()) error {
	var applied uint64
	for pause := followInterval; ; {
		switch err := s.catchUp(ctx, false); {
		case err == nil:
			caughtUp()
			if pause = min(2*pause, max(s.cfg.IdleFollow, followInterval)); applied != s.replica.Index().Applied {
				pause, applied = followInterval, s.replica.Index().Applied
			}
			if err := s.replica.Tend(ctx); err != nil && ctx.Err() == nil {
				continue
			}
		case IsUnreadable(err):
			return err
		case ctx.Err() == nil:
			s.cfg.Logger.Debug("cannot follow the journal just now", "error", err)
		}
		if !sleep.For(ctx, pause) {
			return nil
		}
	}
}

func (s *Scheduler) catchUp(ctx context.Context, verify bool) error {
	err := s.replica.CatchUp(ctx, verify)
	if ctx.Err() == nil {
		s.reads.note(err)
	}
	return err
}
