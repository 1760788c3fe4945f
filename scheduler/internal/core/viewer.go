package core

import (
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// viewer answers the requests that change nothing.
type viewer struct {
	*step
	jobs     *index.Index
	budget   *budget
	flights  *flights
	lateness *recentLateness
}

func (v *viewer) stats() payload.Stats {
	x, counts := v.jobs, v.flights.lanes.Counts()
	stats := payload.Stats{
		State: payload.ModeStarted, Jobs: x.ByDue.Len(), Held: min(counts.Held, x.ByDue.Len()), Retrying: x.Retrying, Paused: x.Paused, Dead: x.Dead.Len(),
		InFlight: counts.InFlight, Confirmed: x.Settings.Confirmed, Unconfirmed: x.Settings.Unconfirmed,
		Bytes: x.BudgetBytes(), JournalBytes: v.Room.Stored, Full: v.budget.check(1, v.budget.meanRecord(), 0) != nil, Tenant: v.Tenant,
	}
	if x.Settings.Standby || v.Standby {
		stats.State = payload.ModeStandby
	}
	if due := x.NextDue(); due != record.Never {
		stats.Next = payload.UnixMilli(due)
	}
	stats.LatenessP50, stats.LatenessP99 = v.lateness.percentiles()
	return stats
}

func (v *viewer) position(r *Position) {
	x := v.jobs
	r.Now, r.NextDue, r.Intake, r.LastCommit, r.MeanCommit, r.Amended = v.now, x.NextDue(), x.Settings.Intake, x.Applied, x.Ledger.MeanCommit(), x.Settings.Amended
}

// describe reports what the index knows of a job.
func (v *viewer) describe(h index.Handle) payload.Job {
	p := v.jobs.ProfileOf(v.jobs.At(h))
	job := payload.Job{Spec: p.Rules.Spec, Standing: v.jobs.Standing(h)}
	job.ID, job.Target, job.Dialect, job.State = v.jobs.JobID(h), p.Shown, p.Rules.Dialect(), v.flights.stateOf(h)
	return job
}

// Whole adds to a job's description what only its record holds.
func Whole(job payload.Job, declared payload.Spec) payload.Job {
	declared.Dialect = job.Dialect
	job.Spec = declared.Redacted()
	return job
}

func (v *viewer) find(r *Find) error {
	h := v.jobs.Find([]byte(r.ID))
	if r.Firing != "" {
		h = v.jobs.FindFiring(r.Firing)
	}
	if h == 0 || v.jobs.At(h).Is(record.FlagKept) {
		return v.notFound(r.Ref)
	}
	r.Reply, r.At = v.describe(h), v.jobs.At(h).Record
	return nil
}

func (v *viewer) notFound(ref payload.Ref) error {
	if ref.Firing != "" {
		return payload.Errorf(payload.CodeNotFound, "no firing that stands alone has the id %s: it may have been retried or removed", payload.Quote(ref.Firing))
	}
	for _, h := range slices.Backward(v.jobs.Alone[ref.ID]) {
		if !v.jobs.At(h).Is(record.FlagKept) {
			return payload.Errorf(payload.CodeNotFound, "job %s has ended, and left a firing that is %s: ask for that by its firing id, %s",
				payload.Quote(ref.ID), v.flights.stateOf(h), v.jobs.Key(h)[1:])
		}
	}
	return payload.Errorf(payload.CodeNotFound, "no job has the id %s: it may have fired or been removed", payload.Quote(ref.ID))
}

func (v *viewer) list(r *List) {
	jobs, state := v.jobs.OrderFor(r.Span.State), r.Span.State
	if r.Complete = true; !r.Filters() {
		r.Total = jobs.CountIn(r.Span)
	}
	if state == payload.StateHeld && v.flights.lanes.Counts().Held == 0 || state == payload.StatePaused && v.jobs.Paused == 0 ||
		state == payload.StateRetrying && v.jobs.Retrying == 0 {
		return
	}
	visits := 0
	jobs.Ascend(r.From, func(at index.Slot) bool {
		if visits++; at.Time > r.Span.To || visits > 4*sliceSize {
			r.From, r.Complete = at, at.Time > r.Span.To
			return false
		}
		if !v.flights.selects(r.Span, at.Handle) || r.Search != "" && !v.jobs.IDHolds(at.Handle, r.Search) {
			return true
		}
		if r.More = len(r.Jobs) == r.Limit; !r.More {
			r.Jobs, r.Slots = append(r.Jobs, v.describe(at.Handle)), append(r.Slots, at)
		}
		if r.Counting {
			r.Total++
		}
		return r.Counting || !r.More
	})
}

func (v *viewer) export(r *Export) error {
	x := v.jobs
	if r.Term != 0 && r.Term != x.Latest.Term {
		return payload.Invalid(payload.FieldCursor, "is from before the leader changed: start the export again")
	}
	r.Term, r.MeanCommit = x.Latest.Term, x.Ledger.MeanCommit()
	r.Reply = payload.ExportPage{Jobs: []payload.Exported{}, Total: x.ByDue.Len() + x.Dead.Len()}
	for h, visits, bytes := max(r.From, 1), 0, 0; h <= x.Used; h, visits = h+1, visits+1 {
		if len(r.Reply.Jobs) == r.Limit || bytes > v.MaxMessage*3/4 || visits == 64*sliceSize {
			r.Next = h
			break
		}
		if e := x.At(h); x.Live(h) && !e.Is(record.FlagKept) {
			job := x.Exported(h)
			job.State = v.flights.stateOf(h)
			r.Wanted, r.Handles = append(r.Wanted, record.Wanted{Tag: len(r.Reply.Jobs), At: e.Record}), append(r.Handles, h)
			r.Reply.Jobs, bytes = append(r.Reply.Jobs, job), bytes+int(e.Record.Size)
		}
	}
	return nil
}

func (v *viewer) dueNext() (jobs []payload.Job) {
	due := v.jobs.NextDue()
	v.jobs.ByDue.Ascend(index.Slot{Time: due}, func(at index.Slot) bool {
		if at.Time == due && !v.jobs.At(at.Handle).Is(record.FlagPaused) {
			jobs = append(jobs, v.describe(at.Handle))
		}
		return at.Time == due && len(jobs) < payload.MaxPage
	})
	return jobs
}

func (v *viewer) timeline(r *Timeline) {
	t, jobs := &r.Reply, v.jobs.ByDue
	from, step := t.From.UnixMilli(), time.Duration(t.Step).Milliseconds()
	t.Before = jobs.CountBefore(from)
	counted := t.Before
	for i := range t.Counts {
		t.Counts[i] = jobs.CountBefore(from+int64(i+1)*step) - counted
		counted += t.Counts[i]
	}
	t.After = jobs.Len() - counted
}
