// Package replica keeps an index up to date with a journal that another instance may be writing.
package replica

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/store"
)

var (
	// errDiverged is also the case after a server has lost writes that it had not synced.
	errDiverged = errors.New("it holds a commit which the journal does not")
	errStale    = errors.New("the journal has been compacted past it")
)

// Config sets up a Replica. Every field is required, but Store only if the limits are not zero.
type Config struct {
	Journal record.Log
	Store   store.Store
	Limits  index.Limits
	Now     func() time.Time
	Logger  *slog.Logger
}

// Replica is one instance's copy of a tenant's state. It is for one goroutine at a time, but for [Replica.Progress].
type Replica struct {
	Config
	jobs *index.Index
	// unproven says that the index is from disk, and has yet to be compared with the journal.
	unproven  bool
	firstKept uint64
	savedAt   time.Time
	failedAt  time.Time
	progress  progress
}

// New returns a Replica that has read nothing.
func New(cfg Config) *Replica { return &Replica{Config: cfg} }

// Index is good after [Replica.CatchUp] has succeeded. A leader takes it over for its term.
func (r *Replica) Index() *index.Index { return r.jobs }

// Forget drops an index that may hold commands which the journal does not. The next replay
// starts from the last checkpoint, unless the cause is that the store is damaged.
func (r *Replica) Forget(cause error) {
	if r.jobs = nil; errors.As(cause, new(*store.DamageError)) {
		r.clearStore(cause)
	}
}

func (r *Replica) clearStore(cause error) {
	r.Logger.Warn("the index on disk is being built again from the journal", "reason", cause)
	if err := r.Store.Clear(); err != nil {
		r.Logger.Error("the index on disk cannot be cleared, so every job stays in memory", "error", err)
		r.Limits = index.Limits{}
	}
}

// CatchUp applies every commit that has been written. With verify, it checks
// the last one applied even if there is none after it.
func (r *Replica) CatchUp(ctx context.Context, verify bool) error {
	for {
		err := r.replay(ctx, verify)
		bad, unreadable := record.UnreadableCommit(err)
		if errors.As(err, new(*store.DamageError)) {
			r.Forget(err)
			return err
		} else if unreadable {
			r.Forget(nil)
			// The leader may have compacted that commit away since we looked.
			if floor, floorErr := findFloor(ctx, r.Journal); floorErr != nil || bad >= floor {
				return cmp.Or(floorErr, err)
			}
			err = errStale
		} else if !errors.Is(err, errDiverged) {
			return err
		}
		if r.Forget(nil); r.unproven {
			r.clearStore(err)
		}
	}
}

func (r *Replica) replay(ctx context.Context, verify bool) (err error) {
	if r.jobs == nil {
		if err := r.open(ctx); err != nil {
			return err
		}
	}
	x := r.jobs
	first, last, err := r.Journal.Bounds(ctx)
	switch {
	case err != nil:
		return err
	case last < x.Applied:
		return errDiverged
	case last == x.Applied && !verify && !r.unproven:
		return nil
	}
	from := x.Applied
	if r.firstKept = first; x.Latest.Term == 0 {
		from++
	}
	r.progress.begin(from, last, r.Now())
	defer r.progress.end()
	return r.Journal.Scan(ctx, from, last, func(seq uint64, body []byte) error {
		if seq > x.Applied {
			return r.applyCommit(ctx, seq, body)
		}
		if p, err := record.ReadPreamble(seq, body); err != nil || p != x.Latest {
			return errDiverged
		}
		return r.prove(ctx)
	})
}

// open starts from the last checkpoint, or else from the journal's floor.
func (r *Replica) open(ctx context.Context) (err error) {
	if r.unproven = false; r.Limits != (index.Limits{}) {
		x, err := r.Store.Restore(r.Limits)
		if err != nil {
			r.clearStore(err)
		} else if x != nil {
			r.jobs, r.unproven = x, true
			return nil
		}
	}
	floor, err := findFloor(ctx, r.Journal)
	if err == nil {
		r.jobs = index.New(floor, r.Limits)
	}
	return err
}

// prove completes an index from disk that has been found to match the journal. Request ids
// last only minutes, so a checkpoint leaves them out.
func (r *Replica) prove(ctx context.Context) error {
	if !r.unproven {
		return nil
	}
	floor, err := findFloor(ctx, r.Journal)
	if err == nil {
		err = r.jobs.RequestCommits(floor, r.Now().UnixMilli()).EachCommand(ctx, r.Journal, func(op record.Op, content []byte, at record.Location) error {
			if op != record.OpRequest {
				return nil
			}
			return r.jobs.Apply(op, content, at)
		})
	}
	r.unproven = err != nil
	return err
}

// IsCompacted reports whether a commit is known to lie below the journal's floor.
func (r *Replica) IsCompacted(ctx context.Context, commit uint64) bool {
	floor, err := findFloor(ctx, r.Journal)
	return err == nil && commit < floor
}

// findFloor reads where replay starts from the last commit.
func findFloor(ctx context.Context, journal record.Log) (uint64, error) {
	var p record.Preamble
	var err error
	for tried := uint64(0); ; {
		_, last, boundsErr := journal.Bounds(ctx)
		switch {
		case boundsErr != nil || last == 0:
			return 1, boundsErr
		case last == tried:
			return 0, err
		}
		// A busy leader may have trimmed that commit already.
		if p, err = record.PreambleAt(ctx, journal, last); !record.IsUnreadable(err) {
			return p.Floor, err
		}
		tried = last
	}
}
