// Package replica keeps an index up to date with a journal that another instance may be writing.
package replica

import (
	"context"
	"errors"

	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// errDiverged means that the index holds a commit which the journal does not,
// as after a server has lost writes that it had not synced.
var errDiverged = errors.New("the journal has been rewritten")

// Replica is one instance's copy of a tenant's state. It is for one goroutine at a time.
type Replica struct {
	journal record.Log
	jobs    *index.Index
}

// New returns a Replica that has read nothing.
func New(journal record.Log) *Replica { return &Replica{journal: journal} }

// Index is good after [Replica.CatchUp] has succeeded. A leader takes it over for its term.
func (r *Replica) Index() *index.Index { return r.jobs }

// Forget drops an index that may hold commands which the journal does not.
func (r *Replica) Forget() { r.jobs = nil }

// CatchUp applies every commit that has been written. With verify, it checks
// the last one applied even if there is none after it.
func (r *Replica) CatchUp(ctx context.Context, verify bool) error {
	for {
		err := r.replay(ctx, verify)
		if bad, ok := record.UnreadableCommit(err); ok {
			r.Forget()
			// The leader may have compacted that commit away since we looked.
			floor, floorErr := findFloor(ctx, r.journal)
			if floorErr != nil {
				return floorErr
			}
			if bad < floor {
				continue
			}
		}
		if !errors.Is(err, errDiverged) {
			return err
		}
		r.Forget()
	}
}

func (r *Replica) replay(ctx context.Context, verify bool) error {
	if r.jobs == nil {
		floor, err := findFloor(ctx, r.journal)
		if err != nil {
			return err
		}
		r.jobs = index.New(floor)
	}
	x := r.jobs
	_, last, err := r.journal.Bounds(ctx)
	switch {
	case err != nil:
		return err
	case last < x.Applied:
		return errDiverged
	case last == x.Applied && !verify:
		return nil
	}
	from := x.Applied
	if x.Latest.Term == 0 {
		from++
	}
	return r.journal.Scan(ctx, from, last, func(seq uint64, body []byte) error {
		if seq > x.Applied {
			return x.ApplyCommit(seq, body)
		}
		if p, err := record.ReadPreamble(seq, body); err != nil || p != x.Latest {
			return errDiverged
		}
		return nil
	})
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
