package scheduler

import (
	"context"
	"fmt"
	"slices"

	"github.com/natsched/natsched/payload"
)

func exported(s *state, standing payload.Standing) payload.Exported {
	return payload.Exported{Standing: standing, Position: payload.Position{
		BurstStep: int(s.step), Missed: s.missed, FirstTry: optionalTime(s.firstTry), Resume: optionalTime(s.resume),
		Replayed: s.is(flagReplay), ToStream: s.is(flagToStream),
	}}
}

// exportSlice is a page of an export, before its records are read.
type exportSlice struct {
	payload.ExportPage
	term       uint64
	handles    []handle
	wanted     []wantedRecord
	next       handle // zero at the end
	meanCommit int64
}

// Export returns one page of every job and dead firing. It goes by handle and not
// by due time, since a job keeps its handle as it fires.
func (s *Scheduler) Export(ctx context.Context, q payload.ExportQuery) (payload.ExportPage, error) {
	if err := q.Validate(); err != nil {
		return payload.ExportPage{}, err
	}
	var term uint64
	from := handle(1)
	if q.Cursor != "" {
		if _, err := fmt.Sscanf(q.Cursor, "%x.%x", &term, &from); err != nil {
			return payload.ExportPage{}, badCursor(q.Cursor)
		}
	}
	for tries := 1; ; tries++ {
		slice, err := read(ctx, s, func(l *leader) (exportSlice, error) {
			if term != 0 && term != l.id {
				return exportSlice{}, payload.Invalid(payload.FieldCursor, "is from before the leader changed: start the export again")
			}
			return l.exportFrom(from, q.Limit), nil
		})
		if err != nil {
			return payload.ExportPage{}, err
		}
		err = readRecords(ctx, s.cfg.Journal, slice.wanted, slice.meanCommit, func(w wantedRecord, rec *record) (err error) {
			slice.Jobs[w.tag].Spec, err = rec.declaration()
			return err
		})
		if err == nil {
			return slice.page(s.maxMessage()), nil
		}
		// Cleaning may have moved a job since we looked.
		if tries == 3 {
			return payload.ExportPage{}, cannotRead(err)
		}
	}
}

func (l *leader) exportFrom(h handle, limit int) exportSlice {
	slice := exportSlice{term: l.id, meanCommit: l.ledger.meanCommit()}
	slice.Jobs, slice.Total = []payload.Exported{}, l.byDue.Len()+l.dead.Len()
	for visits, bytes := 0, 0; h <= l.used; h, visits = h+1, visits+1 {
		if len(slice.Jobs) == limit || bytes > l.scheduler.maxMessage()*3/4 || visits == 64*sliceSize {
			slice.next = h
			break
		}
		if h != 0 && l.live(h) && !l.at(h).is(flagKept) {
			s, at := l.stateOf(h), l.at(h).record
			slice.wanted, slice.handles = append(slice.wanted, wantedRecord{len(slice.Jobs), at}), append(slice.handles, h)
			slice.Jobs = append(slice.Jobs, exported(&s, l.standing(h)))
			bytes += int(at.size)
		}
	}
	return slice
}

func (slice *exportSlice) page(maxMessage int) payload.ExportPage {
	n := fitting(slice.Jobs, maxMessage)
	if n < len(slice.Jobs) {
		slice.next = slice.handles[n]
	}
	if slice.Jobs = slice.Jobs[:n]; n == 1 && len(slice.Jobs[0].Payload) > maxMessage/8 {
		slice.Jobs[0].Payload, slice.Jobs[0].PayloadOmitted = nil, true
	}
	if slice.next != 0 {
		slice.Cursor = fmt.Sprintf("%x.%x", slice.term, slice.next)
	}
	return slice.ExportPage
}

// Import stores exported jobs with their progress: all of them, or none. They
// are new incarnations, so their firings get new ids. Jobs that are kept are not counted.
func (s *Scheduler) Import(ctx context.Context, request payload.Import) *Pending[payload.Imported] {
	drafts, err := draftAll(len(request.Jobs), func(i int) (Draft, error) { return s.restore(&request.Jobs[i]) })
	if err != nil {
		return Refused[payload.Imported](err)
	}
	return change(ctx, s, func(l *leader) (reply payload.Imported, _ error) {
		add := l.addTogether
		if request.DryRun {
			add = l.judgeTogether
		}
		results, err := add(drafts)
		for _, result := range results {
			if changes(result.Status) {
				reply.Imported++
			}
		}
		return reply, err
	})
}

// judgeTogether says what addTogether would do, if there were room.
func (l *leader) judgeTogether(drafts []Draft) (results []Result, err error) {
	results = make([]Result, len(drafts))
	for i := range drafts {
		v, err := l.judge(&drafts[i])
		if err != nil {
			return nil, payload.InJob(i, err)
		}
		results[i].Added = v.Added
	}
	return results, nil
}

func (s *Scheduler) restore(job *payload.Exported) (d Draft, err error) {
	if err := job.Validate(); err != nil {
		return d, err
	}
	// Every later due time and retry must still be one that can be written down.
	latest := s.Now().Add(2 * payload.MaxAhead)
	if slices.ContainsFunc([]payload.Time{job.Next, job.Resume, job.FirstTry, job.RetryAt}, func(t payload.Time) bool { return t.After(latest) }) {
		return d, payload.Invalid("next", "or another time in the job's progress is over 200 years ahead: give an earlier one")
	}
	if job.Rejected {
		d = rejectedDraft(&job.Spec, job.Firing)
		if d.record.state.due = ceilUnixMilli(job.Next.Time); !s.fitsCommit(len(d.record.body) + len(d.record.profile)) {
			err = tooLarge(len(d.record.body), s.cfg.Journal.MaxBody()-stateMargin)
		}
	} else if job.Next.IsZero() {
		d, err = s.Prepare(&job.Spec, s.Now())
	} else if d, err = s.draft(&job.Spec); err == nil {
		d.record.state.due, d.restores = ceilUnixMilli(job.Next.Time), true
	}
	if err != nil {
		return d, err
	}
	milli := func(t payload.Time) int64 { return max(t.UnixMilli(), 0) }
	st := &d.record.state
	st.runs, st.step, st.missed, st.deadFirings, st.resume = job.Runs, int64(job.BurstStep), job.Missed, job.DeadFirings, milli(job.Resume)
	st.failures, st.firstTry, st.retryAt, st.lastError = job.Failures, milli(job.FirstTry), milli(job.RetryAt), shortError(job.LastError)
	for flag, set := range map[flags]bool{
		flagPaused: job.State == payload.StatePaused, flagDead: job.State == payload.StateDead,
		flagAlone: job.Firing != "", flagReplay: job.Firing != "" && job.Replayed, flagToStream: job.ToStream,
	} {
		if set {
			st.flags |= flag
		}
	}
	if job.Firing != "" {
		d.record.key, st.jobID, st.digest = firingKey(job.Firing), d.id, 0
	}
	return d, nil
}
