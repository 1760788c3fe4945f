package scheduler

import (
	"context"
	"errors"

	"github.com/natsched/natsched/payload"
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
	index   *index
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
	for seq, found := last, false; seq >= first && !found; seq-- {
		err := journal.Scan(ctx, seq, seq, func(seq uint64, body []byte) error {
			p, err := readPreamble(seq, body)
			if found = err == nil; found {
				sv.Floor = p.floor
			}
			return err
		})
		if err != nil && !IsUnreadable(err) {
			return nil, err
		}
	}
	x := newIndex(sv.Floor)
	for next := sv.Floor; next <= last; {
		err := journal.Scan(ctx, next, last, x.applyCommit)
		bad, ok := errors.AsType[unreadable](err)
		if err == nil {
			break
		} else if !ok {
			return nil, err
		}
		fault := Fault{bad.Unreadable(), max(bad.Unreadable(), first-1), err}
		sv.Faults, next = append(sv.Faults, fault), fault.Through+1
	}
	sv.index, sv.Jobs, sv.Dead = x, x.byDue.Len(), x.dead.Len()
	sv.Standby, sv.Runners, sv.Intake = x.settings.Standby, x.settings.Runners, x.settings.Intake
	return sv, nil
}

// Export visits each job and dead firing that the survey found.
func (sv *Survey) Export(ctx context.Context, visit func(payload.Exported) error) error {
	x := sv.index
	var wanted []wantedRecord
	for h := handle(1); h <= x.used; h++ {
		if x.live(h) && !x.at(h).is(flagKept) {
			wanted = append(wanted, wantedRecord{int(h), x.at(h).record})
		}
	}
	// Only neighbours are read together, since a commit between two may be damaged.
	const noStride = 1 << 30
	idle := leader{index: x}
	return readRecords(ctx, sv.journal, wanted, noStride, func(w wantedRecord, rec *record) (err error) {
		s := x.stateOf(handle(w.tag))
		job := exported(&s, idle.standing(handle(w.tag)))
		if job.Spec, err = rec.declaration(); err != nil {
			return err
		}
		return visit(job)
	})
}
