package index

import (
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// Len counts the entries: jobs, and firings that stand alone.
func (x *Index) Len() int { return x.Count[Jobs] + x.Count[Dead] + x.Count[Kept] }

// StoredState is an entry's state as the journal has it, which does not say whether it is held.
func (x *Index) StoredState(h Handle) payload.State {
	s := x.StateOf(h)
	return s.Name()
}

// PauseOf is [record.FlagPaused] if a job exists and is paused, and otherwise zero.
func (x *Index) PauseOf(jobID string) record.Flags {
	if h := x.Find([]byte(jobID)); h != 0 {
		return x.At(h).Flags & record.FlagPaused
	}
	return 0
}

// Standing is what users see of an entry's state.
func (x *Index) Standing(h Handle) payload.Standing {
	s := x.StateOf(h)
	return payload.Standing{
		State: x.StoredState(h), Next: payload.UnixMilli(s.Due), Runs: s.Runs, Revision: s.Revision(), Firing: x.IdentityOf(h, &s).OwnID,
		Failures: s.Failures, LastError: s.LastError, RetryAt: record.OptionalTime(s.RetryAt), DeadFirings: s.DeadFirings, Rejected: s.Is(record.FlagRejected),
	}
}

// Exported is an entry's progress. Its declaration is in the journal.
func (x *Index) Exported(h Handle) payload.Exported {
	s := x.StateOf(h)
	standing := x.Standing(h)
	standing.Revision = 0 // An import gives a new one.
	return payload.Exported{Standing: standing, Position: payload.Position{
		Unshifted: record.OptionalTime(s.Unshifted),
		BurstStep: int(s.Step), Missed: s.Missed, FirstTry: record.OptionalTime(s.FirstTry), Resume: record.OptionalTime(s.Resume),
		Tick: record.OptionalTime(s.Tick), Replayed: s.Is(record.FlagReplay), ToStream: s.Is(record.FlagToStream), RunPaused: s.Resume != 0 && !s.Fires(),
	}}
}

// LineFor is a line of history for the firing that an entry is at.
func (x *Index) LineFor(h Handle, s *record.State, outcome payload.Outcome) record.Finished {
	e := x.At(h)
	return record.Finished{
		Identity: x.IdentityOf(h, s), JobID: x.JobID(h), Target: x.ProfileOf(e).Target, Tags: x.ProfileOf(e).Tags,
		Attempts: s.Failures, Outcome: outcome, LastError: s.LastError, Record: e.Record,
	}
}
