package sets

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// hasEnded keeps a job that is gone from firing again each time its set is applied.
// The clock tells where it can. For the rest, the settings hold a digest of each that the set has added.
func (p *plan) hasEnded(ctx context.Context, job *declaredJob, added record.FiniteJobs) (bool, error) {
	spec := job.spec
	switch {
	case job.firesOnceAtATime():
		return !spec.At.After(p.now) || job.endedEarly, nil
	case !spec.Until.IsZero() && spec.Until.Before(p.now):
		return true, nil
	case !job.isRemembered() || !p.hasAdded(job, added):
		return false, nil
	}
	why, err := p.Queries.Why(ctx, payload.Ref{ID: spec.ID})
	if errors.Is(err, payload.ErrNotFound) {
		return true, nil
	}
	return why.Reason != payload.ReasonRemoved, err
}

// hasAdded reports whether the set has added a job as it is declared now, under either of its names.
func (p *plan) hasAdded(job *declaredJob, added record.FiniteJobs) bool {
	if added[p.set.Name][job.spec.ID] == job.digest() {
		return true
	}
	digest, found := added[p.formerName][job.spec.ID]
	if !found {
		return false
	}
	former, err := p.underFormerName(*job.spec)
	return err == nil && former.digest() == digest
}

// findEndedEarly asks history about the jobs for a time to come, since a shift, a manual run or a calendar may have fired them before it.
func (p *plan) findEndedEarly(ctx context.Context, jobs []declaredJob) error {
	var ids []string
	var asked []*declaredJob
	for i := range jobs {
		if job := &jobs[i]; job.tried.Status == payload.StatusCreated && job.firesOnceAtATime() && job.spec.At.After(p.now) {
			ids, asked = append(ids, job.spec.ID), append(asked, job)
		}
	}
	starts, err := p.Queries.StartsOfEnded(ctx, ids)
	for i, start := range starts {
		asked[i].endedEarly = start == record.StartOf(asked[i].draft.Job.Body)
	}
	return err
}

func (j *declaredJob) firesOnceAtATime() bool { return !j.draft.Rules.Recurs() && !j.spec.At.IsZero() }

// isRemembered reports whether a job ends by itself, at a time that its declaration does not give.
func (j *declaredJob) isRemembered() bool {
	const fieldsWithYear = 7
	r := j.draft.Rules
	ends := j.spec.Limit != 0 || !j.spec.Until.IsZero() || !r.HasTicks() && r.Repeat >= 0 || len(strings.Fields(j.spec.Cron)) == fieldsWithYear
	return ends && !j.firesOnceAtATime()
}

func (j *declaredJob) digest() uint64 {
	return xxhash.Sum64(slices.Concat(j.draft.Job.Profile, j.draft.Job.Body))
}

// planRemembering comes after the jobs are stored, since the other order could lose one in a crash.
func (p *plan) planRemembering(jobs []declaredJob, before record.FiniteJobs) error {
	own := map[string]uint64{}
	for id, digest := range before[p.set.Name] {
		if !p.set.Covers(id) {
			own[id] = digest
		}
	}
	for i := range jobs {
		if jobs[i].isRemembered() {
			own[jobs[i].spec.ID] = jobs[i].digest()
		}
	}
	former := maps.Clone(before[p.formerName])
	maps.DeleteFunc(former, func(id string, _ uint64) bool { return p.set.Covers(id) })
	if maps.Equal(own, before[p.set.Name]) && maps.Equal(former, before[p.formerName]) {
		return nil
	}
	after := record.FiniteJobs{}
	maps.Copy(after, before)
	after[p.set.Name], after[p.formerName] = own, former
	maps.DeleteFunc(after, func(_ string, digests map[string]uint64) bool { return len(digests) == 0 })
	encoded, _ := json.Marshal(after) // Text and numbers always encode.
	if _, maxCommit := p.Drafts.Limits(); len(encoded) > maxCommit/4 {
		return payload.Errorf(payload.CodeFull, "the tenant's sets have too many jobs that end after a delay, a repeat, a limit or an until "+
			"(their ids take %d bytes, over the limit of %d): give one-shot jobs a time with at, or add them with import", len(encoded), maxCommit/4)
	}
	p.then(&core.RememberFiniteJobs{Jobs: after})
	return nil
}
