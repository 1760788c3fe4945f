package core

import (
	"math"
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/store"
)

// viewer answers the requests that change nothing.
type viewer struct {
	*step
	jobs     *index.Index
	pager    *pager
	budget   *budget
	flights  *flights
	lateness *recentLateness
}

func (v *viewer) stats() payload.Stats {
	x, counts := v.jobs, v.flights.lanes.Counts()
	stats := payload.Stats{
		State: payload.ModeStarted, Jobs: x.Count[index.Jobs], Held: min(counts.Held, x.Count[index.Jobs]), Retrying: x.Retrying, Paused: x.Paused, Dead: x.Count[index.Dead],
		InFlight: v.flights.begun(), Confirmed: x.Settings.Confirmed, Unconfirmed: x.Settings.Unconfirmed,
		Bytes: x.BudgetBytes(), JournalBytes: v.Room.Stored, Full: v.budget.check(1, v.budget.meanRecord(), 0) != nil, Tenant: v.Tenant,
	}
	for _, hold := range x.Settings.Holds {
		stats.HeldTargets = append(stats.HeldTargets, payload.RedactTarget(hold))
		if until := x.Settings.HoldsUntil[hold]; until != 0 {
			stats.HeldUntil = append(stats.HeldUntil, payload.HeldUntil{Target: payload.RedactTarget(hold), Until: payload.UnixMilli(until)})
		}
	}
	if x.Settings.Standby || v.Standby {
		stats.State, stats.StandbyUntil = payload.ModeStandby, record.OptionalTime(x.Settings.StandbyUntil)
	}
	if due := v.nextDue(); due != record.Never && !v.isStranded(x.NextActive().Handle) {
		stats.Next = payload.UnixMilli(due)
	}
	stats.LatenessP50, stats.LatenessP99 = v.lateness.percentiles()
	return stats
}

// nextDue may be too early until the pager knows better.
func (v *viewer) nextDue() int64 {
	if next := v.jobs.NextActive().Time; v.pager.knowsNextDue() {
		return next
	}
	return v.jobs.Frontier.Time
}

func (v *viewer) awaitNextDue() error {
	if !v.pager.knowsNextDue() {
		return errAwaitsDisk
	}
	return nil
}

func (v *viewer) position(r *Position, a *agenda) error {
	x := v.jobs
	r.Now, r.NextDue, r.NextWake, r.Intake = v.now, v.nextDue(), a.nextWake(), x.Settings.Intake
	if a.firing() {
		r.NextWake = min(r.NextWake, a.frontier().Time)
	}
	if until := v.flights.lanes.ThrottledUntil(); !until.IsZero() {
		r.NextWake = min(r.NextWake, v.now+record.CeilMillis(until.Sub(v.Steady)))
	}
	r.LastCommit, r.MeanCommit = x.Applied, x.Ledger.MeanCommit()
	r.Amended, r.LastLine, r.History, r.Checkpointed = x.Settings.Amended, x.Settings.History, x.History, x.Version > 0
	return v.awaitNextDue()
}

// describe reports what the index knows of a job.
func (v *viewer) describe(h index.Handle) payload.Job {
	p := v.jobs.ProfileOf(v.jobs.At(h))
	job := payload.Job{Spec: p.Spec(), Standing: v.jobs.Standing(h)}
	job.ID, job.Dialect, job.State = v.jobs.JobID(h), p.Rules.Dialect(), v.flights.stateOf(h)
	s := v.jobs.StateOf(h)
	job.RetryAt = record.OptionalTime(p.Rules.RetryAt(&s, v.now))
	if v.isStranded(h) {
		job.Next, job.Due = payload.Time{}, payload.Time{}
	}
	return job
}

// isStranded reports whether a job's calendar leaves it no firing. Once all jobs have followed their calendars, only such a job is due in time off.
func (v *viewer) isStranded(h index.Handle) bool {
	if h == 0 || v.jobs.Settings.Refitting || v.flights.of(h) != nil {
		return false
	}
	s := v.jobs.StateOf(h)
	return v.jobs.RulesOf(h).InTimeOff(&s)
}

// timeEvent tells when a job is due, and when it goes out.
func timeEvent(kind payload.EventKind, id, target string, due, next int64) payload.Event {
	return payload.Event{Kind: kind, ID: id, Target: target, Due: payload.UnixMilli(due), Next: nextIfLater(due, next)}
}

func nextIfLater(due, next int64) payload.Time {
	if next <= due {
		return payload.Time{}
	}
	return payload.UnixMilli(next)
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

func (v *viewer) list(r *List) error {
	x, state := v.jobs, r.Span.State
	kind, end := index.KindsFor(state)[0], index.SpanEnd(r.Span)
	if state == payload.StateHeld && v.flights.lanes.Counts().Held == 0 || state == payload.StatePaused && x.Paused == 0 || state == payload.StateRetrying && x.Retrying == 0 {
		r.Complete = true
		return nil
	}
	page, ok := v.pager.page(&r.scan, v.toScan(r, kind))
	if !ok {
		return errAwaitsDisk
	}
	if !r.Filters() {
		r.Total = x.Counter(kind, page.Edges).Between(r.Span.From, end.Time)
	}
	// Rows beyond the page are only counted.
	if !r.More {
		v.pager.load(page.Rows)
	}
	before, visits := index.Earlier(page.Before, end), 0
	x.Ascend(kind, r.Span.Tag, r.From, func(at index.Slot) bool {
		if visits++; !at.Before(before) || visits > 4*v.Limits.Slice {
			before = index.Earlier(before, at)
			return false
		}
		if !v.flights.selects(r.Span, at.Handle) || !r.IDs.TakesEntry(x, at.Handle) {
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
	if r.Counting {
		for range v.pager.onlyOnDisk(page, before) {
			r.Total++
		}
	}
	r.From, r.Complete = before, !before.Before(end) || r.More && !r.Counting
	return nil
}

func (v *viewer) toScan(l *List, kind index.Kind) scan {
	span, ids := l.Span, l.IDs
	s := scan{Range: v.rangeOf(span, kind, l.From)}
	if !l.Counting {
		s.Limit = l.Limit + 1
	}
	if !l.Filters() {
		s.edges = []int64{span.From, s.Before.Time}
	} else if ids.Narrows() {
		s.Wanted = func(row *record.Row) bool { return ids.TakesRow(row) && span.Selects(row) }
	}
	return s
}

// rangeOf asks for a slice of the rows that a span selects.
func (s *step) rangeOf(span record.Span, kind index.Kind, from index.Slot) store.Range {
	r := store.Range{Kind: kind, Tag: span.Tag, From: from, Before: index.SpanEnd(span), Limit: s.Limits.SweepSlice, Wanted: span.Selects}
	if span.State == payload.StateHeld || span.State == payload.StateRunning || kind == index.Kept {
		r.From = index.LastSlot // These never leave memory.
	}
	return r
}

func (v *viewer) export(r *Export) {
	x := v.jobs
	r.Total = x.Count[index.Jobs] + x.Count[index.Dead]
	if r.End == 0 {
		r.End, r.Floor = x.Applied, x.Ledger.Floor
	}
	found := map[index.Handle]bool{}
	for i := range r.Records {
		h := x.Find(r.Records[i].Key)
		if h == 0 || found[h] {
			continue
		}
		if e := x.At(h); !e.Is(record.FlagKept) && (e.Record == r.Records[i].At || e.Record.Commit > r.End) {
			job := ExportedJob{x.Exported(h), i, e.Record}
			job.State, found[h] = v.flights.stateOf(h), true
			r.Jobs = append(r.Jobs, job)
		}
	}
}

func (v *viewer) dueNext(r *DueNext) error {
	due := v.nextDue()
	if r.scan == nil && !v.pager.knowsNextDue() {
		return errAwaitsDisk
	} else if due == record.Never {
		return nil
	}
	from, before := index.Slot{Time: due}, index.Slot{Time: due + 1}
	if r.scan != nil && r.scan.From != from {
		r.scan = nil
		return errAwaitsDisk
	}
	page, ok := v.pager.page(&r.scan, scan{Range: store.Range{Kind: index.Jobs, From: from, Before: before, Limit: payload.MaxPage, Wanted: fires}})
	if !ok {
		return errAwaitsDisk
	}
	v.pager.load(page.Rows)
	v.jobs.Orders[index.Jobs].Ascend(from, func(at index.Slot) bool {
		if at.Time == due && !v.jobs.At(at.Handle).Is(record.FlagPaused) {
			r.Reply = append(r.Reply, v.describe(at.Handle))
		}
		return at.Time == due && len(r.Reply) < payload.MaxPage
	})
	return nil
}

func (v *viewer) timeline(r *Timeline) error {
	t, edges := &r.Reply, r.Edges
	t.Counts = make([]int, len(edges)-1)
	page, ok := v.pager.page(&r.scan, scan{Range: store.Range{Kind: index.Jobs}, edges: edges})
	if !ok {
		return errAwaitsDisk
	}
	jobs := v.jobs.Counter(index.Jobs, page.Edges)
	t.Before = jobs.Between(math.MinInt64, edges[0])
	t.After = v.jobs.Count[index.Jobs] - t.Before
	for i := range t.Counts {
		t.Counts[i] = jobs.Between(edges[i], edges[i+1])
		t.After -= t.Counts[i]
	}
	return nil
}

func (v *viewer) audit(r *Audit, a *agenda) error {
	page, ok := v.pager.page(&r.scan, scan{everything: true})
	if !ok {
		return errAwaitsDisk
	}
	r.InMemory = v.jobs.InMemory()
	v.pager.load(page.Rows)
	r.Index, r.Leftovers, r.CachedBytes = v.jobs.Snapshot(), a.leftovers(), a.bodies.size
	return nil
}
