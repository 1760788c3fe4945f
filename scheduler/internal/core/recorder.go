package core

import (
	"cmp"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/delivery"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

// recorder writes the commands that move a job on from a firing.
type recorder struct {
	*step
	jobs   *index.Index
	log    *committer
	pager  *pager
	budget *budget
}

// advance adds the command that moves a job past its current firing.
func (r *recorder) advance(w record.Writer, h index.Handle, s *record.State, sent int64) record.Writer {
	rules := r.jobs.RulesOf(h)
	next := rules.After(s, sent, record.CeilUnixMilli(r.Wall))
	if next.Due == record.Never {
		return r.log.dropping(w, h)
	}
	moved := *s
	if moved.Resume == 0 {
		moved.Missed, moved.RunningAt = 0, max(sent, s.Due)
		moved.Sent.Add(s.Scheduled().Due)
	}
	moved.Runs++
	rules.MoveOn(&moved, next, r.now)
	if moved.Due <= r.now {
		moved.Flags |= s.Flags & record.FlagWasHeld // The firings that it has yet to catch up on were held too.
	}
	if rules.Rewind(&moved, r.now) {
		rules.Plan(&moved, r.now)
	}
	return w.StateChange(r.jobs.Key(h), &moved)
}

// failed records an attempt that has failed. The firing is retried, or dies.
func (r *recorder) failed(h index.Handle, s *record.State, o *Outcome) {
	f, rules := o.Firing, r.jobs.RulesOf(h)
	r.countFailure(rules, s, f.Sent, o)
	event := f.Event(payload.EventFailed)
	event.Error = s.LastError
	r.log.emit(event)
	switch {
	case r.dies(h, s) && r.canBury(r.jobs.IdentityOf(h, s)):
		r.bury(h, s, f.LatestBody, f.Sent)
		return
	case r.dies(h, s):
		// Its id has changed since it was sent. It goes back to its lane, and dies there once the disk has answered.
	case r.isGivenUp(h, s):
		// With no room for it to die, it is tried again after its backoff, or in place of the job's next firing.
		s.FirstTry, s.RetryAt = r.now, r.retryTime(rules, s, o)
	}
	r.log.setState(h, s)
}

func (r *recorder) countFailure(rules *timing.Rules, s *record.State, sent int64, o *Outcome) {
	s.Failures++
	s.ByHand, s.Snoozed = false, false
	s.FirstTry, s.LastError, s.RetryAt = cmp.Or(s.FirstTry, sent), record.ShortError(o.Error), r.retryTime(rules, s, o)
	if s.Flags &^= record.FlagGivenUp; o.Verdict == delivery.Dead || int64(s.Failures) >= rules.Attempts {
		s.Flags, s.RetryAt = s.Flags|record.FlagGivenUp, r.now
	}
	rules.Rewind(s, r.now)
}

// retryTime adds up to a tenth to a backoff, so that firings which fail together are not all tried again together.
func (r *recorder) retryTime(rules *timing.Rules, s *record.State, o *Outcome) int64 {
	if o.RetryAfter > 0 {
		return r.after(o.RetryAfter)
	}
	wait := rules.Spec.RetryWait(s.Failures)
	if r.ExactBackoff {
		return r.after(wait)
	}
	return r.after(wait) + timing.Scatter(s.Serial, s.Due+int64(s.Failures), wait.Milliseconds()/10)
}

// after takes a wait of under a millisecond for none, so that it ends on a clock which stands still.
func (r *recorder) after(wait time.Duration) int64 {
	if wait < time.Millisecond {
		return r.now
	}
	return record.CeilUnixMilli(r.Wall.Add(wait))
}

// snooze puts a firing off, and counts no attempt.
func (r *recorder) snooze(s *record.State, o *Outcome) {
	s.RetryAt, s.Flags = r.after(o.RetryAfter), s.Flags&^record.FlagGivenUp
	s.ByHand, s.Snoozed = false, true
}

// isGivenUp reports whether a firing has had its last attempt, or must make way for the job's next.
func (r *recorder) isGivenUp(h index.Handle, s *record.State) bool {
	return s.Failures > 0 && (s.Is(record.FlagGivenUp) || r.jobs.RulesOf(h).OvertakenAt(s) <= r.now)
}

func (r *recorder) dies(h index.Handle, s *record.State) bool {
	return r.isGivenUp(h, s) && r.budget.allowsDead(h)
}

// canBury reports whether the index knows the key that the dead firing will take.
func (r *recorder) canBury(firing record.Identity) bool {
	return r.pager.has(record.FiringKey(firing.ID(r.Tenant)))
}

// bury makes a dead firing of the one that a job is at, and moves the job on.
func (r *recorder) bury(h index.Handle, s *record.State, body []byte, sent int64) {
	p := r.jobs.ProfileOf(r.jobs.At(h))
	line := r.jobs.LineFor(h, s, payload.OutcomeDead)
	line.Sent = sent
	event := payload.Event{
		Kind: payload.EventDead, ID: line.JobID, Target: p.Shown, Due: payload.UnixMilli(s.Due), Run: line.Run, Attempt: s.Failures, Error: s.LastError,
	}
	if !s.Is(record.FlagGivenUp) {
		event.Error = "the next firing came due; last error: " + s.LastError
	}
	if s.Is(record.FlagAlone) {
		s.Unpause()
		s.Flags, s.RetryAt = s.Flags&^record.FlagGivenUp|record.FlagDead, 0
		r.log.setState(h, s)
	} else {
		dead := record.Job{Key: record.FiringKey(line.ID(r.Tenant)), Profile: []byte(p.Encoded), Body: body}
		dead.State = record.State{Serial: r.log.newSerial(), Due: s.Due, Flags: record.FlagAlone | record.FlagDead | s.Flags&record.FlagToStream}
		dead.State.Progress = record.Progress{
			JobID: line.JobID, Runs: s.Runs, Missed: s.Missed + p.Rules.PassedOver(s, s.FirstTry), Failures: s.Failures, LastError: s.LastError,
		}
		s.DeadFirings++
		r.log.write(r.advance(r.log.commands().Job(record.OpPut, &dead), h, s, s.FirstTry))
	}
	r.log.write(r.log.commands().Finished(&line))
	r.log.emit(event)
}

// skip drops a firing that is past its grace, with any after it that are too.
func (r *recorder) skip(h index.Handle) {
	s, p := r.jobs.StateOf(h), r.jobs.ProfileOf(r.jobs.At(h))
	next := p.Rules.Skip(&s, r.now)
	line := r.jobs.LineFor(h, &s, payload.OutcomeSkipped)
	r.log.write(r.skipping(h, s, next).Finished(&line))
	r.log.emit(payload.Event{Kind: payload.EventSkipped, ID: line.JobID, Target: p.Shown, Due: payload.UnixMilli(line.Due), Count: next.Passed})
}

// leaveTimeOff moves a firing that has come due in time off. If the job has no other, it ends.
func (r *recorder) leaveTimeOff(h index.Handle) {
	s, p := r.jobs.StateOf(h), r.jobs.ProfileOf(r.jobs.At(h))
	if p.Rules.Refit(&s, r.now) {
		r.log.setState(h, &s)
		return
	}
	line := r.jobs.LineFor(h, &s, payload.OutcomeSkipped)
	line.LastError = "it fell in the time off of calendar " + p.Rules.Spec.Calendar
	r.log.write(r.log.dropping(r.log.commands(), h).Finished(&line))
	r.log.emit(payload.Event{Kind: payload.EventSkipped, ID: line.JobID, Target: p.Shown, Due: payload.UnixMilli(line.Due), Count: 1, Error: line.LastError})
}

func (r *recorder) skipping(h index.Handle, s record.State, next timing.Successor) record.Writer {
	if next.Due == record.Never {
		return r.log.dropping(r.log.commands(), h)
	}
	r.jobs.RulesOf(h).MoveOn(&s, next, r.now)
	s.Missed, s.RunningAt = s.Missed+next.Passed, r.now
	return r.log.commands().StateChange(r.jobs.Key(h), &s)
}

// dropped writes some commands, and reports a firing that was sent, did not arrive, and will not be sent again.
func (r *recorder) dropped(w record.Writer, f *Firing, reason string) {
	line := f.Line(payload.OutcomeSkipped)
	line.LastError = reason
	r.log.write(w.Finished(&line))
	r.log.emit(payload.Event{Kind: payload.EventSkipped, ID: f.JobID, Target: f.Profile.Shown, Due: payload.UnixMilli(f.Due), Count: 1, Error: reason})
}
