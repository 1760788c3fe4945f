package scheduler

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
)

// Stats describes the tenant.
func (s *Scheduler) Stats(ctx context.Context) (payload.Stats, error) {
	return read(ctx, s, func(l *leader) (payload.Stats, error) { return l.stats(), nil })
}

func (l *leader) stats() payload.Stats {
	stored, _, _ := l.cfg.Journal.Room()
	stats := payload.Stats{
		State: payload.ModeStarted, Jobs: l.byDue.Len(), Held: min(l.heldJobs, l.byDue.Len()), Retrying: l.retrying, Paused: l.paused, Dead: l.dead.Len(),
		InFlight: l.inFlight, Confirmed: l.settings.Confirmed, Unconfirmed: l.settings.Unconfirmed,
		Bytes: l.budgetBytes(), JournalBytes: stored, Full: l.checkRoom(1, l.meanRecord(), 0) != nil, Tenant: l.cfg.Name,
	}
	if l.settings.Standby || l.scheduler.stopped.Load() {
		stats.State = payload.ModeStandby
	}
	if fault := l.scheduler.Fault(); fault != nil {
		stats.Fault = fault.Error()
	}
	if due := l.nextDue(); due != never {
		stats.Next = payload.UnixMilli(due)
	}
	stats.LatenessP50, stats.LatenessP99 = l.lateness.percentiles()
	return stats
}

// recentLateness holds how long after their due times the latest firings were done.
type recentLateness struct {
	samples [1024]int64
	count   int
}

func (r *recentLateness) add(millis int64) {
	r.samples[r.count%len(r.samples)] = max(millis, 0)
	r.count++
}

func (r *recentLateness) percentiles() (p50, p99 payload.Millis) {
	sorted := slices.Sorted(slices.Values(r.samples[:min(r.count, len(r.samples))]))
	if len(sorted) == 0 {
		return 0, 0
	}
	return payload.Millis(sorted[len(sorted)/2]), payload.Millis(sorted[len(sorted)*99/100])
}

// NextDue is the earliest due time of a job that is not paused. It may be past,
// and is zero if there is no such job.
func (s *Scheduler) NextDue(ctx context.Context) (time.Time, error) {
	return s.readTime(ctx, (*leader).nextDue)
}

// NextWake is the next time at which the clock gives the scheduler something to
// look at, be it a due time or the end of a jitter or a backoff. It is zero if
// there is none. A test with its own clock steps by it.
func (s *Scheduler) NextWake(ctx context.Context) (time.Time, error) {
	return s.readTime(ctx, func(l *leader) int64 {
		if !l.dispatching() {
			return never
		}
		return l.nextWake()
	})
}

func (s *Scheduler) readTime(ctx context.Context, find func(*leader) int64) (time.Time, error) {
	return read(ctx, s, func(l *leader) (time.Time, error) {
		if t := find(l); t != never {
			return time.UnixMilli(t).UTC(), nil
		}
		return time.Time{}, nil
	})
}

// DueNext lists the jobs that are due at [Scheduler.NextDue], up to [payload.MaxPage].
func (s *Scheduler) DueNext(ctx context.Context) ([]payload.Job, error) {
	return read(ctx, s, func(l *leader) (jobs []payload.Job, err error) {
		due := l.nextDue()
		l.byDue.Ascend(slot{time: due}, func(at slot) bool {
			if at.time == due && !l.at(at.handle).is(flagPaused) {
				jobs = append(jobs, l.describe(at.handle))
			}
			return at.time == due && len(jobs) < payload.MaxPage
		})
		return jobs, nil
	})
}

// Timeline counts the jobs that come due in each of a row of spans.
func (s *Scheduler) Timeline(ctx context.Context, q payload.TimelineQuery) (payload.Timeline, error) {
	if q.Count < 0 || q.Count > payload.MaxPage {
		return payload.Timeline{}, payload.Invalid(payload.FieldCount, "%d is out of range: give 1 to %d", q.Count, payload.MaxPage)
	}
	from := ceilUnixMilli(cmp.Or(q.From.Time, s.Now()))
	step := max(ceilMillis(cmp.Or(time.Duration(q.Step), time.Minute)), 1)
	return read(ctx, s, func(l *leader) (payload.Timeline, error) {
		t := payload.Timeline{
			From: payload.UnixMilli(from), Step: payload.Duration(time.Duration(step) * time.Millisecond),
			Counts: make([]int, cmp.Or(q.Count, 60)), Before: l.byDue.countBefore(from),
		}
		counted := t.Before
		for i := range t.Counts {
			t.Counts[i] = l.byDue.countBefore(from+int64(i+1)*step) - counted
			counted += t.Counts[i]
		}
		t.After = l.byDue.Len() - counted
		return t, nil
	})
}

// Deliveries lists the firings that are under way, earliest due first.
func (s *Scheduler) Deliveries(ctx context.Context) ([]Delivery, error) {
	deliveries, err := read(ctx, s, func(l *leader) (deliveries []Delivery, err error) {
		add := func(f *Firing) {
			deliveries = append(deliveries, Delivery{
				JobID: f.JobID, FiringID: f.ID(), Target: f.profile.shown, Due: time.UnixMilli(f.due).UTC(), Sent: time.UnixMilli(f.sent).UTC(), Run: f.run, Attempt: f.attempt,
			})
		}
		for _, f := range l.flights {
			add(f)
		}
		for f := range l.orphans {
			add(f)
		}
		return deliveries, nil
	})
	slices.SortFunc(deliveries, func(a, b Delivery) int { return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.FiringID, b.FiringID)) })
	return deliveries, err
}

// WaitIdle returns once nothing that is due is unsent, under way or unrecorded.
// Held targets are tried once more first. Those that stay held, and firings that
// wait to be retried, do not count.
func (s *Scheduler) WaitIdle(ctx context.Context) error {
	_, err := awaitRead(ctx, changeLater(ctx, s, func(l *leader, answer func(struct{}, error)) {
		for _, ln := range l.lanes {
			ln.restUntil = time.Time{}
		}
		l.wakeRested(time.Now().Add(payload.MaxAhead))
		l.idleWaiters = append(l.idleWaiters, func() { answer(struct{}{}, nil) })
	}))
	return err
}

func (l *leader) releaseIdleWaiters() {
	if len(l.idleWaiters) == 0 || l.inFlight > 0 || l.sweep != nil || l.steppedBack || l.reopening || len(l.lateFailures) > 0 || l.busy {
		return
	}
	waiting := len(l.unplaced) + len(l.gated) + len(l.runnable) + len(l.cache.stalled) + l.cache.loaders + len(l.crowded)
	if l.dispatching() && (waiting > 0 || l.inLanes > l.heldJobs || l.nextWake() <= l.now) {
		return
	}
	for _, release := range l.idleWaiters {
		release()
	}
	l.idleWaiters = nil
}
