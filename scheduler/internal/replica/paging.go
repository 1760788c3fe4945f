package replica

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/store"
)

// restBetweenSaves spaces the checkpoints that are not needed yet, and the tries at one that has failed.
const restBetweenSaves = 5 * time.Second

// applyCommit may wait on the disk, since nothing else waits for a follower.
func (r *Replica) applyCommit(ctx context.Context, seq uint64, body []byte) error {
	var diskErr error
	err := r.jobs.ApplyCommitWith(seq, body, func(op record.Op, content []byte, at record.Location) error {
		if diskErr = r.load(ctx, op, content); diskErr != nil {
			return diskErr
		}
		return r.jobs.Apply(op, content, at)
	})
	if diskErr != nil {
		return diskErr
	} else if err != nil {
		return err
	}
	if report := r.progress.advance(seq, r.Now); report != "" {
		r.Logger.Info(report)
	}
	return r.save(ctx, r.jobs.CheckpointIsDue(1), false)
}

// load brings in what a command concerns. A removal by time is carried out as its pages come.
func (r *Replica) load(ctx context.Context, op record.Op, content []byte) error {
	x := r.jobs
	if key := record.KeyOf(op, content); key != nil && !x.Knows(key) {
		rows, err := r.Store.Lookup([][]byte{key})
		return cmp.Or(err, store.Damage(x.Load(rows)))
	}
	if op != record.OpDropSpan || x.AllInMemory() {
		return nil
	}
	reader := record.NewReader(content)
	span := reader.Span()
	span.Stored = true
	from := index.SpanStart(span)
	all := store.Range{Kind: index.KindsFor(span.State)[0], From: from, Before: index.SpanEnd(span), Wanted: span.Selects}
	return r.Store.LoadRange(x, all, func(before index.Slot) error {
		x.DropSpan(span, all.Kind, from, before)
		from = before
		// A commit cannot be left half-way, so this goes on although ctx has ended.
		return r.save(context.WithoutCancel(ctx), x.CheckpointIsDue(1), true)
	})
}

// save finishes any checkpoint, and frees the memory that it can. It fails only for damage:
// while the disk is full, the index grows in memory.
func (r *Replica) save(ctx context.Context, begin, partial bool) error {
	x := r.jobs
	if begin {
		x.BeginCheckpoint(partial)
	}
	if c, _ := x.ContinueCheckpoint(math.MaxInt); c != nil && ctx.Err() == nil && r.Now().Sub(r.failedAt).Abs() >= restBetweenSaves {
		switch err := r.Store.Save(ctx, c, r.firstKept); {
		case err == nil:
			x.CheckpointSaved()
			r.savedAt = r.Now()
		case errors.As(err, new(*store.DamageError)):
			return err
		case errors.Is(err, store.ErrNoDisk) && x.Version == 0:
			r.Logger.Warn("every job stays in memory", "error", err)
			x.StayInMemory()
		case ctx.Err() == nil:
			r.Logger.Error("the index cannot be saved, so it grows in memory", "error", err)
			r.failedAt = r.Now()
		}
	}
	x.Evict(math.MaxInt, func(index.Handle) bool { return false })
	return nil
}

// Tend is for a follower that has caught up. It does what would otherwise slow a start or a takeover.
func (r *Replica) Tend(ctx context.Context) error {
	x := r.jobs
	err := r.save(ctx, x.CheckpointIsWorthwhile() && r.Now().Sub(r.savedAt).Abs() >= restBetweenSaves, false)
	if err == nil && x.NeedsFilter() {
		var keys *bloom.BloomFilter
		if keys, err = r.Store.ReadKeys(ctx, x.BeginFilter()); err == nil {
			x.EndFilter(keys)
		}
	}
	if errors.As(err, new(*store.DamageError)) {
		r.Forget(err)
	}
	return err
}

// Snapshot loads every entry, for a test to compare.
func (r *Replica) Snapshot() (index.Snapshot, error) {
	if !r.jobs.AllInMemory() {
		rows, err := r.Store.ReadAll()
		if err := cmp.Or(err, r.jobs.Load(rows)); err != nil {
			return index.Snapshot{}, err
		}
	}
	return r.jobs.Snapshot(), nil
}
