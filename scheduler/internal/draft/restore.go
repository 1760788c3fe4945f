package draft

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

func (m *Maker) restore(job *payload.Exported, now time.Time) (d Draft, err error) {
	if err := job.Validate(); err != nil {
		return d, err
	}
	// Every later due time and retry must still be one that can be written down.
	latest := now.Add(2 * payload.MaxAhead)
	if slices.ContainsFunc([]payload.Time{job.Next, job.Due, job.ShiftedTo, job.PausedUntil, job.Tick, job.Resume, job.Unshifted, job.FirstTry, job.RetryAt}, func(t payload.Time) bool { return t.After(latest) }) {
		return d, payload.Invalid("next", "or another time in the job's progress is over 200 years ahead: give an earlier one")
	}
	switch _, maxCommit := m.Limits(); {
	case job.Rejected:
		if d = Rejected(&job.Spec, job.Firing); !d.Job.FitsCommit(maxCommit) {
			err = tooLarge(len(d.Job.Body), maxCommit-record.StateMargin)
		}
	case job.Next.IsZero():
		d, err = m.Declare(&job.Spec, now)
	default:
		d, err = m.encode(&job.Spec) // It has been stored before, so its entry keeps its meaning.
	}
	if err != nil {
		return d, err
	}
	s := &d.Job.State
	if !job.Next.IsZero() {
		s.Due, s.Tick, d.Restores = record.CeilUnixMilli(job.Next.Time), max(job.Tick.UnixMilli(), 0), true
		if !job.Due.IsZero() {
			due := record.CeilUnixMilli(job.Due.Time)
			s.Due, s.Wait = due, s.Due-due
		}
	}
	restoreProgress(s, job)
	if job.Firing != "" {
		d.Job.Key, s.JobID, s.Digest = record.FiringKey(job.Firing), d.ID, 0
	}
	return d, nil
}

func restoreProgress(s *record.State, job *payload.Exported) {
	milli := func(t payload.Time) int64 { return max(t.UnixMilli(), 0) }
	s.Runs, s.Step, s.Missed, s.DeadFirings, s.Resume = job.Runs, int64(job.BurstStep), job.Missed, job.DeadFirings, milli(job.Resume)
	s.Unshifted, s.ShiftedTo, s.ShiftOwed, s.ByHand = milli(job.Unshifted), milli(job.ShiftedTo), job.ShiftOwed, job.ByHand
	s.PausedUntil, s.Snoozed = milli(job.PausedUntil), job.Snoozed
	s.Failures, s.FirstTry, s.RetryAt, s.LastError = job.Failures, milli(job.FirstTry), milli(job.RetryAt), record.ShortError(job.LastError)
	for flag, set := range map[record.Flags]bool{
		record.FlagPaused: job.State == payload.StatePaused, record.FlagDead: job.State == payload.StateDead,
		record.FlagAlone: job.Firing != "", record.FlagReplay: job.Firing != "" && job.Replayed, record.FlagToStream: job.ToStream, record.FlagRunPaused: job.RunPaused,
	} {
		if set {
			s.Flags |= flag
		}
	}
}

// Rejected is the dead record of a submission. Nothing in it need be valid but the id.
func Rejected(spec *payload.Spec, firing string) Draft {
	target := strings.ToValidUTF8(spec.Target[:min(len(spec.Target), payload.MaxTargetBytes)], "")
	d := Draft{Rules: timing.Plain, ID: spec.ID, Target: target, Restores: true, IfExists: spec.IfExists}
	d.Job = record.Job{Key: record.FiringKey(firing), Profile: record.Writer(nil).Text(target), Body: record.Writer(nil).Body(spec)}
	d.Job.State = record.State{Flags: record.FlagAlone | record.FlagDead | record.FlagRejected, Progress: record.Progress{JobID: spec.ID}}
	return d
}

// Replay is a firing from history, standing alone under its first id.
func Replay(line *record.Finished, job *record.Job, tenant string) Draft {
	again := record.Job{Key: record.FiringKey(line.ID(tenant)), Profile: bytes.Clone(job.Profile), Body: bytes.Clone(job.Body)}
	again.State = record.State{Due: line.Due, Flags: record.FlagAlone | record.FlagReplay | job.State.Flags&record.FlagToStream}
	again.State.Progress = record.Progress{JobID: line.JobID, Runs: line.Run - 1, Missed: line.Missed, ByHand: true}
	return Draft{Job: again, Rules: timing.Plain, ID: line.JobID}
}
