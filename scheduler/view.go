package scheduler

import (
	"context"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// Get returns a job with its headers and payload.
func (s *Scheduler) Get(ctx context.Context, ref payload.Ref) (payload.Job, error) {
	return s.queries.Get(ctx, ref)
}

// List returns one page of jobs by due time.
func (s *Scheduler) List(ctx context.Context, q payload.ListQuery) (payload.JobPage, error) {
	return s.queries.List(ctx, q)
}

// Export returns one page of every job and dead firing.
func (s *Scheduler) Export(ctx context.Context, q payload.ExportQuery) (payload.ExportPage, error) {
	return s.queries.Export(ctx, q)
}

// History returns one page of finished firings.
func (s *Scheduler) History(ctx context.Context, q payload.HistoryQuery) (payload.HistoryPage, error) {
	return s.queries.History(ctx, q)
}

// Why says what a job waits for or why it is gone, and tells its story.
func (s *Scheduler) Why(ctx context.Context, ref payload.Ref) (payload.Why, error) {
	return s.queries.Why(ctx, ref)
}

// Stats describes the tenant.
func (s *Scheduler) Stats(ctx context.Context) (payload.Stats, error) {
	r := new(core.Stats)
	stats, err := look(ctx, s, r, &r.Reply)
	return s.withFault(stats), err
}

func (s *Scheduler) withFault(stats payload.Stats) payload.Stats {
	if fault := s.Fault(); fault != nil {
		stats.Fault = fault.Error()
	}
	return stats
}

// Runners lists the runners by target.
func (s *Scheduler) Runners(ctx context.Context) (payload.Runners, error) {
	r := new(core.Runners)
	return look(ctx, s, r, &r.Reply)
}

// NextDue is the earliest due time of a job that is not paused. It may be past,
// and is zero if there is no such job.
func (s *Scheduler) NextDue(ctx context.Context) (time.Time, error) {
	r := new(core.Position)
	return asTime(look(ctx, s, r, &r.NextDue))
}

// NextWake is the next time at which the clock gives the scheduler something to
// look at, be it a due time or the end of a jitter or a backoff. It is zero if
// there is none. A test with its own clock steps by it.
func (s *Scheduler) NextWake(ctx context.Context) (time.Time, error) {
	r := new(core.Position)
	return asTime(look(ctx, s, r, &r.NextWake))
}

func asTime(milli int64, err error) (time.Time, error) {
	if err != nil || milli == record.Never {
		return time.Time{}, err
	}
	return time.UnixMilli(milli).UTC(), nil
}

// DueNext lists the jobs that are due at [Scheduler.NextDue], up to [payload.MaxPage].
func (s *Scheduler) DueNext(ctx context.Context) ([]payload.Job, error) {
	r := new(core.DueNext)
	return look(ctx, s, r, &r.Reply)
}

// Timeline counts the jobs that come due in each of a row of spans.
func (s *Scheduler) Timeline(ctx context.Context, q payload.TimelineQuery) (payload.Timeline, error) {
	return s.queries.Timeline(ctx, q, s.Now())
}

// Activity says how attempts have ended in this term.
func (s *Scheduler) Activity(ctx context.Context) (payload.Activity, error) {
	r := new(core.Activity)
	return look(ctx, s, r, &r.Reply)
}

// Deliveries lists the firings that are under way, earliest due first.
func (s *Scheduler) Deliveries(ctx context.Context) ([]Delivery, error) {
	r := new(core.Deliveries)
	return look(ctx, s, r, &r.Reply)
}

// WaitIdle returns once nothing that is due is unsent, under way or unrecorded.
// Held targets are tried once more first. Those that stay held, and firings that
// wait to be retried, do not count.
func (s *Scheduler) WaitIdle(ctx context.Context) error { return s.read(ctx, new(core.WaitIdle)) }
