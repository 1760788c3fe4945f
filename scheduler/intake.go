package scheduler

import (
	"context"

	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/record"
)

type (
	// IntakePosition is a place in a durable intake.
	IntakePosition = record.IntakePosition
	// Submission is a message from the intake.
	Submission = core.Submission
)

// LargestSubmission is the size, with its headers, of the largest that a journal can keep if it is refused.
func LargestSubmission(journal Journal) int { return journal.MaxBody() - record.StateMargin - 256 }

// Intake is the position of the last submission taken.
func (s *Scheduler) Intake(ctx context.Context) (IntakePosition, error) {
	r := &core.Position{ForIntake: true}
	return look(ctx, s, r, &r.Intake)
}

// RestartIntake goes back to the start of a stream.
func (s *Scheduler) RestartIntake(ctx context.Context, stream string) error {
	return s.change(ctx, &core.RestartIntake{Stream: stream})
}

// Take makes a job or a dead record of each submission, in order and once, since
// that is committed together with its position. It stops at the first that there
// is no room for, and returns a result for each before that.
func (s *Scheduler) Take(ctx context.Context, submissions []Submission) ([]Result, error) {
	r, err := core.NewTake(&s.drafts, submissions)
	return ask(ctx, s, r, s.checkOnce(ctx, r.Drafts, err), at(&r.Reply)).Wait(ctx)
}

// NoteSubmitted gives the position of the latest submission, or zero if none can be waiting.
// For the rest of the term, a change that is asked for takes effect after the submissions up to there.
func (s *Scheduler) NoteSubmitted(last IntakePosition) {
	if l := s.leader.Load(); l != nil {
		l.submitted.Store(&last)
	}
}

// AwaitSubmissions returns once those that have been noted are taken. It fails if that takes long.
func (s *Scheduler) AwaitSubmissions(ctx context.Context) error {
	if l := s.leader.Load(); l != nil && l.lastSubmitted() == (IntakePosition{}) {
		return nil
	}
	return s.read(ctx, new(core.AwaitSubmissions))
}

func (l *leader) lastSubmitted() IntakePosition {
	if last := l.submitted.Load(); last != nil {
		return *last
	}
	return IntakePosition{}
}
