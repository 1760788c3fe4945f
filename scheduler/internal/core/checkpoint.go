package core

import (
	"context"
	"errors"
	"time"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/store"
)

// restBetweenSaves spaces the checkpoints that are not needed yet, and the tries at one that has failed.
const restBetweenSaves = 2 * time.Second

// checkpointer saves the index to disk as it changes, and then frees the memory of what is not needed soon.
type checkpointer struct {
	*step
	jobs    *index.Index
	log     *committer
	sweeper *sweeper

	saving, filtering bool
	savedAt           time.Time
	appliedAtRest     uint64
	failure           error // The last try at saving failed so.
}

// holdsBack reports whether changes must wait for the disk to catch up.
func (c *checkpointer) holdsBack() bool { return c.jobs.IsOverfull() && c.failure == nil }

// refusal is for adds, once the index can neither be saved nor be left to grow.
func (c *checkpointer) refusal() error {
	if c.failure == nil || !c.jobs.IsOverfull() {
		return nil
	}
	return payload.Errorf(payload.CodeFull, "the index of jobs cannot be written, since %v: free some space there, or give --index another directory", c.failure)
}

func (c *checkpointer) tend(busy activity, firstKept uint64) {
	x, rested := c.jobs, c.Steady.Sub(c.savedAt) >= restBetweenSaves
	// While changes pour in, the next checkpoint that is due will come soon enough.
	calm := rested && !busy.burst && x.Applied-c.appliedAtRest < 64
	if rested && c.failure == nil {
		c.savedAt, c.appliedAtRest = c.Steady, x.Applied
	}
	// While a backlog is being sent, most changes are of jobs that are about to go.
	patience := 1
	if busy.burst {
		patience = 8
	}
	if x.CheckpointIsDue(patience) || calm && !c.sweeper.active() && x.CheckpointIsWorthwhile() {
		c.log.seal()
		x.BeginCheckpoint(c.sweeper.journalled)
	}
	switch checkpoint, complete := x.ContinueCheckpoint(c.Limits.visits()); {
	case checkpoint == nil || c.saving:
	case !complete:
		c.busy = true
	case checkpoint.Head.Applied <= c.log.durable && (c.failure == nil || rested):
		c.saving, c.out.Reads = true, append(c.out.Reads, &save{checkpoint: checkpoint, firstKept: firstKept})
	}
	if x.NeedsFilter() && !c.filtering {
		c.filtering, c.out.Reads = true, append(c.out.Reads, &keyScan{keys: x.BeginFilter()})
	}
}

func (c *checkpointer) saved(err error) {
	c.saving, c.savedAt, c.appliedAtRest = false, c.Steady, c.jobs.Applied
	switch {
	case err == nil:
		c.jobs.CheckpointSaved()
	case errors.As(err, new(*store.DamageError)):
		c.fail(err)
	case errors.Is(err, store.ErrNoDisk) && c.jobs.Version == 0:
		c.warn("every job stays in memory, since "+err.Error(), "")
		c.jobs.StayInMemory()
		err = nil
	case c.failure == nil:
		c.warn("the index cannot be saved, since "+err.Error(), "")
	}
	c.failure = err
}

func (c *checkpointer) keysScanned(in *keyScan) {
	if c.filtering = false; in.err != nil {
		c.fail(in.err)
	} else {
		c.jobs.EndFilter(in.found)
	}
}

type save struct {
	checkpoint *index.Checkpoint
	firstKept  uint64
	err        error
}

func (s *save) Perform(ctx context.Context, to Sources) (Input, error) {
	s.err = to.Store.Save(ctx, s.checkpoint, s.firstKept)
	return s, nil
}

type keyScan struct {
	keys  int
	found *bloom.BloomFilter
	err   error
}

func (k *keyScan) Perform(ctx context.Context, from Sources) (Input, error) {
	k.found, k.err = from.Store.ReadKeys(ctx, k.keys)
	return k, nil
}

func (*save) input()    {}
func (*keyScan) input() {}
