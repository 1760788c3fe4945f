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

// SharePause gives a firing that stands alone the pause of its job, if that exists and is paused.
func (x *Index) SharePause(firing *record.State) {
	if h := x.Find([]byte(firing.JobID)); h != 0 && x.At(h).Is(record.FlagPaused) {
		firing.Pause(x.StateOf(h).PausedUntil)
	}
}

// Standing is what users see of an entry's state.
func (x *Index) Standing(h Handle) payload.Standing {
	s := x.StateOf(h)
	return payload.Standing{
		State: x.StoredState(h), Next: payload.UnixMilli(s.Next()), Due: payload.UnixMilli(s.Due), PausedUntil: record.OptionalTime(s.PausedUntil),
		Runs: s.Runs, Revision: s.Revision(), Firing: x.IdentityOf(h, &s).OwnID,
		Failures: s.Failures, LastError: s.LastError, RetryAt: record.OptionalTime(s.RetryAt), DeadFirings: s.DeadFirings, Rejected: s.Is(record.FlagRejected),
	}
}

// Exported is an entry's progress. Its declaration is in the journal.
func (x *Index) Exported(h Handle) payload.Exported {
	s := x.StateOf(h)
	standing := x.Standing(h)
	standing.Revision = 0 // An import gives a new one.
	if s.Wait == 0 {
		standing.Due = payload.Time{} // So "next" alone says when the job is due, to whoever edits the file.
	}
	return payload.Exported{Standing: standing, Position: payload.Position{
		Unshifted: record.OptionalTime(s.Unshifted), ShiftedTo: record.OptionalTime(s.ShiftedTo), ShiftOwed: s.ShiftOwed, ByHand: s.ByHand, Snoozed: s.Snoozed,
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
