package scheduler

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/natsched/natsched/payload"
)

func (l *leader) notFound(ref payload.Ref) error {
	if ref.Firing != "" {
		return payload.Errorf(payload.CodeNotFound, "no firing that stands alone has the id %s: it may have been retried or removed", payload.Quote(ref.Firing))
	}
	for _, h := range slices.Backward(l.alone[ref.ID]) {
		if !l.at(h).is(flagKept) {
			return payload.Errorf(payload.CodeNotFound, "job %s has ended, and left a firing that is %s: ask for that by its firing id, %s",
				payload.Quote(ref.ID), l.stateNamed(h), l.key(h)[1:])
		}
	}
	return payload.Errorf(payload.CodeNotFound, "no job has the id %s: it may have fired or been removed", payload.Quote(ref.ID))
}

func cannotRead(err error) error {
	return payload.Errorf(payload.CodeUnavailable, "cannot read from the journal just now: %v", err)
}

func (l *leader) standing(h handle) payload.Standing {
	s := l.stateOf(h)
	standing := payload.Standing{
		State: l.stateNamed(h), Next: payload.UnixMilli(s.due), Runs: s.runs,
		Failures: s.failures, LastError: s.lastError, RetryAt: optionalTime(s.retryAt), DeadFirings: s.deadFirings, Rejected: s.is(flagRejected),
	}
	if s.is(flagAlone) {
		standing.Firing = string(l.key(h)[1:])
	}
	return standing
}

func optionalTime(milli int64) payload.Time {
	if milli == 0 {
		return payload.Time{}
	}
	return payload.UnixMilli(milli)
}

// describe reports what the index knows of a job.
func (l *leader) describe(h handle) payload.Job {
	p := l.profileOf(l.at(h))
	job := payload.Job{Spec: p.rules.spec, Standing: l.standing(h)}
	job.ID, job.Target, job.Dialect = l.jobID(h), p.shown, p.rules.dialect()
	return job
}

func (l *leader) describeWhole(h handle, declared payload.Spec) payload.Job {
	return whole(l.describe(h), declared)
}

// whole adds what only a job's record holds.
func whole(job payload.Job, declared payload.Spec) payload.Job {
	declared.Dialect = job.Dialect
	job.Spec = declared.Redacted()
	return job
}

func readDeclaration(ctx context.Context, journal Journal, at location) (spec payload.Spec, err error) {
	err = readRecords(ctx, journal, []wantedRecord{{at: at}}, 0, func(_ wantedRecord, rec *record) (err error) {
		spec, err = rec.declaration()
		return err
	})
	return spec, err
}

// Get returns a job with its headers and payload.
func (s *Scheduler) Get(ctx context.Context, ref payload.Ref) (payload.Job, error) {
	if err := ref.Validate(); err != nil {
		return payload.Job{}, err
	}
	key := []byte(ref.ID)
	if ref.Firing != "" {
		key = firingKey(ref.Firing)
	}
	var at, tried location
	for {
		job, err := read(ctx, s, func(l *leader) (payload.Job, error) {
			h := l.find(key)
			if h == 0 || l.at(h).is(flagKept) {
				return payload.Job{}, l.notFound(ref)
			}
			at = l.at(h).record
			return l.describe(h), nil
		})
		if err != nil {
			return job, err
		}
		spec, err := readDeclaration(ctx, s.cfg.Journal, at)
		if err == nil {
			return whole(job, spec), nil
		}
		// Cleaning may have moved the job since we looked.
		if at == tried {
			return job, cannotRead(err)
		}
		tried = at
	}
}

// listing is a list request on its way through the jobs.
type listing struct {
	span     span
	search   []byte
	from     slot // where the next slice starts
	limit    int
	jobs     []payload.Job
	slots    []slot
	more     bool // there are jobs beyond the page
	total    int
	counting bool // the total is found only by looking at every job
}

// List returns one page of jobs by due time. With a filter, the total is counted
// for the first page and carried in the cursor.
func (s *Scheduler) List(ctx context.Context, q payload.ListQuery) (payload.JobPage, error) {
	if err := q.Validate(); err != nil {
		return payload.JobPage{}, err
	}
	ls := &listing{span: spanOf(q.From, q.To, q.Target, q.State), search: []byte(q.Search), limit: q.Limit, jobs: []payload.Job{}}
	ls.from, ls.counting = ls.span.start(), ls.filters() && q.Cursor == ""
	if q.Cursor != "" {
		if _, err := fmt.Sscanf(q.Cursor, "%x.%x.%x", &ls.from.time, &ls.from.serial, &ls.total); err != nil {
			return payload.JobPage{}, badCursor(q.Cursor)
		}
	}
	for done := false; !done; {
		var err error
		if done, err = read(ctx, s, func(l *leader) (bool, error) { return l.listSlice(ls), nil }); err != nil {
			return payload.JobPage{}, err
		}
	}
	page := payload.JobPage{Jobs: ls.jobs[:fitting(ls.jobs, s.maxMessage())], Total: ls.total}
	if n := len(page.Jobs); ls.more || n < len(ls.jobs) {
		next := ls.slots[n-1].successor()
		page.Cursor = fmt.Sprintf("%x.%x.%x", next.time, next.serial, ls.total)
	}
	return page, nil
}

func badCursor(cursor string) error {
	return payload.Invalid(payload.FieldCursor, "%s is not from the page before: start again without one", payload.Quote(cursor))
}

func (ls *listing) filters() bool {
	return ls.span.target != "" || len(ls.search) > 0 || ls.span.state != "" && ls.span.state != payload.StateDead
}

func (l *leader) listSlice(ls *listing) (done bool) {
	jobs := l.orderFor(ls.span.state)
	if !ls.filters() {
		ls.total = jobs.countIn(ls.span)
	}
	if ls.span.state == payload.StateHeld && l.heldJobs == 0 || ls.span.state == payload.StatePaused && l.paused == 0 ||
		ls.span.state == payload.StateRetrying && l.retrying == 0 {
		return true
	}
	visits := 0
	done = true
	jobs.Ascend(ls.from, func(at slot) bool {
		if visits++; at.time > ls.span.to || visits > 4*sliceSize {
			ls.from, done = at, at.time > ls.span.to
			return false
		}
		if !l.selects(ls.span, at.handle) || len(ls.search) > 0 && !l.idHolds(at.handle, ls.search) {
			return true
		}
		if len(ls.jobs) < ls.limit {
			ls.jobs, ls.slots = append(ls.jobs, l.describe(at.handle)), append(ls.slots, at)
		} else {
			ls.more = true
		}
		if ls.counting {
			ls.total++
		}
		return ls.counting || !ls.more
	})
	return done
}

func (l *leader) idHolds(h handle, text []byte) bool {
	if l.at(h).is(flagAlone) {
		return bytes.Contains([]byte(l.jobID(h)), text)
	}
	return bytes.Contains(l.key(h), text)
}

// replyEnvelope allows for a page's cursor and other members.
const replyEnvelope = 512

// fitting counts the leading items whose JSON fits in one message. It is never
// zero for a list that has any, so that paging gets on.
func fitting[T any](items []T, maxMessage int) int {
	room := maxMessage - replyEnvelope
	for i := range items {
		encoded, _ := json.Marshal(items[i]) // our own types always encode
		if room -= len(encoded) + 1; room < 0 {
			return max(i, 1)
		}
	}
	return len(items)
}
