package scheduler

import (
	"context"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// Survey is what a reading of a journal found, with no scheduler running on it.
type Survey struct {
	First, Floor, Last uint64 // history starts at First, and replay at Floor
	Jobs, Dead         int
	Standby            bool
	Runners            []payload.Runner
	Intake             IntakePosition // of the last submission taken
	Faults             []Fault        // of the commits from Floor on

	journal Journal
	index   *index.Index
}

// Fault is a commit, or a run of missing ones, that could not be read.
type Fault struct {
	From, Through uint64
	Err           error
}

// Inspect replays a journal as a start would, but goes on past damage. What a
// damaged commit added is then missing, and what it removed is back.
func Inspect(ctx context.Context, journal Journal) (*Survey, error) {
	first, last, err := journal.Bounds(ctx)
	if err != nil {
		return nil, err
	}
	sv := &Survey{First: first, Floor: min(first, max(last, 1)), Last: last, journal: journal}
	// The floor is in the last commit that can be read.
	for seq := last; seq >= first; seq-- {
		if p, err := record.PreambleAt(ctx, journal, seq); err == nil {
			sv.Floor = p.Floor
			break
		} else if !IsUnreadable(err) {
			return nil, err
		}
	}
	x := index.New(sv.Floor, index.Limits{})
	for next := sv.Floor; next <= last; {
		err := journal.Scan(ctx, next, last, x.ApplyCommit)
		bad, ok := record.UnreadableCommit(err)
		if err == nil {
			break
		} else if !ok {
			return nil, err
		}
		fault := Fault{bad, max(bad, first-1), err}
		sv.Faults, next = append(sv.Faults, fault), fault.Through+1
	}
	sv.index, sv.Jobs, sv.Dead = x, x.Count[index.Jobs], x.Count[index.Dead]
	sv.Standby, sv.Runners, sv.Intake = x.Settings.Standby, x.Settings.Runners, x.Settings.Intake
	return sv, nil
}

// Export visits each job and dead firing that the survey found.
func (sv *Survey) Export(ctx context.Context, visit func(payload.Exported) error) error {
	x := sv.index
	var wanted []record.Wanted
	for h := index.Handle(1); h <= x.Used; h++ {
		if x.Live(h) && !x.At(h).Is(record.FlagKept) {
			wanted = append(wanted, record.Wanted{Tag: int(h), At: x.At(h).Record})
		}
	}
	// Only neighbours are read together, since a commit between two may be damaged.
	const noStride = 1 << 30
	return record.ReadJobs(ctx, sv.journal, wanted, noStride, func(w record.Wanted, rec *record.Job) (err error) {
		job := x.Exported(index.Handle(w.Tag))
		if job.Spec, err = rec.Declaration(); err != nil {
			return err
		}
		return visit(job)
	})
}
