package scheduler

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

type (
	// Draft is a job that has been checked and encoded.
	Draft = draft.Draft
	// Result is what became of one Draft.
	Result = core.Result
)

// Prepare checks a declaration, which it may tidy, on the caller's goroutine. A delay counts from since.
func (s *Scheduler) Prepare(spec *payload.Spec, since time.Time) (Draft, error) {
	return s.drafts.Declare(spec, since)
}

// AddEach adds jobs, each on its own, and calls done with the result for each
// once they are in the journal. It does not wait for that. Done must be quick,
// and drafts must be left alone until it is called.
func (s *Scheduler) AddEach(ctx context.Context, drafts []Draft, done func([]Result)) {
	r := &core.AddEach{Drafts: drafts}
	r.Done = func() {
		if r.Err != nil {
			r.Reply = slices.Repeat([]Result{{Err: r.Err}}, len(drafts))
		}
		done(r.Reply)
	}
	if err := s.queries.CheckOnce(ctx, drafts); err != nil {
		refuse(r, err)
		return
	}
	s.submit(ctx, r)
}

// Add adds one job.
func (s *Scheduler) Add(ctx context.Context, spec payload.Spec) (payload.Added, error) {
	d, err := s.Prepare(&spec, s.Now())
	if err != nil {
		return payload.Added{}, err
	}
	r := &core.AddEach{Drafts: []Draft{d}}
	if err := s.queries.CheckOnce(ctx, r.Drafts); err != nil {
		return payload.Added{}, err
	}
	if err := s.change(ctx, r); err != nil {
		return payload.Added{}, err
	}
	return r.Reply[0].Added, r.Reply[0].Err
}

// Batch adds all of the jobs, or none. A requestID makes it safe to send again.
func (s *Scheduler) Batch(ctx context.Context, specs []payload.Spec, requestID string) *Pending[payload.BatchAdded] {
	drafts, err := s.drafts.Batch(specs, requestID, s.Now())
	r := &core.AddTogether{Drafts: drafts}
	return ask(ctx, s, r, s.checkOnce(ctx, drafts, err), func() (reply payload.BatchAdded) {
		for _, result := range r.Reply {
			reply.Jobs = append(reply.Jobs, result.Added)
		}
		return reply
	})
}

// Import stores exported jobs with their progress: all of them, or none. They
// are new incarnations, so their firings get new ids. Jobs that are kept are not counted.
func (s *Scheduler) Import(ctx context.Context, request payload.Import) *Pending[payload.Imported] {
	drafts, err := s.drafts.Import(request.Jobs, s.Now())
	r := &core.AddTogether{Drafts: drafts, DryRun: request.DryRun}
	return ask(ctx, s, r, s.checkOnce(ctx, drafts, err), func() (reply payload.Imported) {
		for _, result := range r.Reply {
			if core.Stores(result.Status) {
				reply.Imported++
			}
		}
		return reply
	})
}

// checkOnce has nothing to do for drafts that could not be made.
func (s *Scheduler) checkOnce(ctx context.Context, drafts []Draft, invalid error) error {
	if invalid != nil {
		return invalid
	}
	return s.queries.CheckOnce(ctx, drafts)
}

// CheckSchedule refuses what adding a valid spec at now would refuse for its schedule. It needs no scheduler.
func CheckSchedule(spec *payload.Spec, now time.Time) error {
	return timing.CheckSchedule(*spec, "", now)
}

// CheckSubmission is [CheckSchedule], but lets the tenant's dialect settle an entry, if its scheduler answers a preview.
func CheckSubmission(ctx context.Context, spec *payload.Spec, now time.Time, preview func(context.Context, payload.PreviewQuery) (payload.Preview, error)) error {
	err := CheckSchedule(spec, now)
	if !errors.Is(err, payload.Invalid(payload.FieldDialect, "")) {
		return err
	}
	answer, failure := preview(ctx, payload.PreviewQuery{Spec: payload.Spec{Cron: spec.Cron}})
	if failure != nil {
		return err
	}
	return timing.CheckSchedule(*spec, answer.Dialect, now)
}

// Preview gives the due times of a schedule that is declared at q.After, or else at now. It knows no tenant.
func Preview(q payload.PreviewQuery, now time.Time) (payload.Preview, error) {
	return timing.Preview(q, "", nil, now)
}
