package sets

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// member is a job that has the set's tag.
type member struct {
	calendar string
	paused   bool
}

func (p *plan) members(ctx context.Context) (map[string]member, error) {
	members := map[string]member{}
	if p.formerName != "" {
		if err := p.addMembers(ctx, members, p.formerName); err != nil {
			return nil, err
		}
	}
	return members, p.addMembers(ctx, members, p.set.Name)
}

func (p *plan) addMembers(ctx context.Context, members map[string]member, set string) error {
	q := payload.ListQuery{Tag: payload.SetTag(set), Paging: payload.Paging{Limit: payload.MaxPage}}
	for {
		page, err := p.Queries.List(ctx, q)
		for _, job := range page.Jobs {
			if job.Firing == "" {
				members[job.ID] = member{job.Calendar, job.State == payload.StatePaused}
			}
		}
		if q.Cursor = page.Cursor; err != nil || q.Cursor == "" {
			return err
		}
	}
}

// declaredJob is one of the set's jobs, and how the tenant differs from it.
type declaredJob struct {
	spec  *payload.Spec
	draft draft.Draft
	tried core.Result // This is what an add would do.

	exists, ended, endedEarly bool
	changes                   changes
}

func (p *plan) planJobs(ctx context.Context, members map[string]member) error {
	jobs, err := p.tryJobs(ctx)
	if err != nil {
		return err
	}
	if err := p.findEndedEarly(ctx, jobs); err != nil {
		return err
	}
	finite := new(core.FiniteJobs)
	if err := p.Queries.Read(ctx, finite); err != nil {
		return err
	}
	err = together(len(jobs), func(i int) error {
		err := p.compare(ctx, &jobs[i], finite.Reply)
		if err != nil && !isPassing(err) {
			return payload.InJob(i, err)
		}
		return err
	})
	if err != nil {
		return err
	}
	var adds []draft.Draft
	var pauses []core.Request
	for i := range jobs {
		job, id := &jobs[i], jobs[i].spec.ID
		if len(job.changes) > 0 || !job.exists && !job.ended {
			adds = append(adds, job.draft)
		}
		if was, isMember := members[id]; isMember && job.exists && job.spec.Paused && !was.paused {
			job.changes.compare(payload.FieldPaused, "", "true")
			pauses = append(pauses, &core.Restate{Op: payload.OpPause, Selection: payload.ByID(id)})
		} else if was.paused && !job.spec.Paused {
			p.reply.Paused++
		}
		if delete(members, id); job.ended {
			p.note(payload.ActionEnded, payload.KindJob, id, nil)
		} else {
			p.noteDeclared(payload.KindJob, id, job.exists, job.changes)
		}
	}
	// A job that has been renamed goes first, so that it cannot fire under both ids.
	if err := p.planLeftovers(members); err != nil {
		return err
	}
	p.then(pauses...)
	for drafts := range slices.Chunk(adds, atOnce) {
		p.then(&core.AddEach{Drafts: drafts})
	}
	return p.planRemembering(jobs, finite.Reply)
}

func (p *plan) planLeftovers(leftovers map[string]member) error {
	var removals []core.Request
	for _, id := range slices.Sorted(maps.Keys(leftovers)) {
		if p.set.Covers(id) {
			// If the job goes on under a new id, that one is not paused.
			var lost changes
			lost.compare(payload.FieldPaused, unlessZero(leftovers[id].paused), "")
			p.note(payload.ActionRemoved, payload.KindJob, id, lost)
			removals = append(removals, &core.Remove{Removal: payload.Removal{Selection: payload.ByID(id)}})
		}
	}
	if len(removals) > 0 && len(p.set.Jobs) == 0 && !p.set.AllowEmpty {
		return payload.Errorf(payload.CodeInvalidRequest,
			"set %s declares no jobs, and has %d: declare them, or give allow_empty (--allow-empty) to remove them all", payload.Quote(p.set.Name), len(removals))
	}
	p.then(removals...)
	return nil
}

// tryJobs has the core say what adding each job would do.
func (p *plan) tryJobs(ctx context.Context) ([]declaredJob, error) {
	jobs, drafts := make([]declaredJob, len(p.set.Jobs)), make([]draft.Draft, len(p.set.Jobs))
	for i := range jobs {
		var err error
		if drafts[i], err = p.Drafts.Declare(&p.set.Jobs[i], p.now); err != nil {
			return nil, payload.InJob(i, err)
		}
		jobs[i] = declaredJob{spec: &p.set.Jobs[i], draft: drafts[i]}
	}
	for first := 0; first < len(jobs); first += atOnce {
		try := &core.AddTogether{Drafts: drafts[first:min(first+atOnce, len(jobs))], DryRun: true}
		// Any other error is one job's, and is in its result too.
		if err := p.Queries.Read(ctx, try); isPassing(err) || err != nil && try.Reply == nil {
			return nil, err
		}
		for i, result := range try.Reply {
			jobs[first+i].tried = result
		}
	}
	return jobs, nil
}

// compare refuses a job that would have to be stored, and cannot be.
func (p *plan) compare(ctx context.Context, job *declaredJob, added record.FiniteJobs) (err error) {
	rules := job.draft.Rules.With(p.calendars)
	if err := rules.CheckCalendar(); err != nil {
		return err
	}
	if job.exists = job.tried.Status != payload.StatusCreated; job.tried.Status == payload.StatusUnchanged {
		return nil
	}
	if job.exists {
		if err := p.compareWithStored(ctx, job); err != nil || job.exists && len(job.changes) == 0 {
			return err
		}
	}
	if !job.exists {
		if job.ended, err = p.hasEnded(ctx, job, added); job.ended || err != nil {
			return err
		}
	}
	if !errors.Is(job.tried.Err, payload.Invalid(payload.FieldCalendar, "")) && job.tried.Err != nil {
		return job.tried.Err
	}
	if job.draft.Unfit != nil {
		return nil // It keeps the timing of the job that exists.
	}
	// The core has judged it by the calendars as they are, and not as they will be.
	state := job.draft.Job.State
	return rules.Begin(&state, record.CeilUnixMilli(p.now))
}

func (p *plan) compareWithStored(ctx context.Context, job *declaredJob) error {
	_, old, err := p.Queries.Declared(ctx, payload.Ref{ID: job.spec.ID})
	if errors.Is(err, payload.ErrNotFound) {
		job.exists = false // It has ended just now.
		return nil
	} else if err != nil {
		return err
	}
	// Both have then been through the journal's encoding, which rounds times.
	next, err := job.draft.Job.Declaration()
	job.changes = jobChanges(old, next)
	job.draft.Amends = !slices.ContainsFunc(job.changes, func(c payload.FieldChange) bool {
		return c.Field == payload.FieldAt || c.Field == payload.FieldDelay || c.Field == payload.FieldPeriod
	})
	return cmp.Or(err, p.checkOwner(payload.KindJob, old.ID, payload.SetOf(old.Tags)))
}
