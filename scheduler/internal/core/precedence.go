package core

import (
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// IntakePatience is how long a change waits for the submissions before it.
const IntakePatience = time.Second

// precedence makes changes take effect in the order in which they were acknowledged, although a submission
// is acknowledged long before it is taken. A change waits until the intake has passed its [Call.After].
//
// The intake may be far behind, or waiting for room that only a removal can make. A change then goes ahead if it
// can leave the jobs as its turn would have: an add or a removal withdraws what it overrides. Any other is refused.
type precedence struct {
	*step
	jobs *index.Index

	waiter      Request // This has been first in the queue since waiterSince.
	waiterSince time.Time
	// A change has waited in vain for this position, so none waits until the intake has passed it.
	overdue record.IntakePosition
	// full says that the last submission offered found no room.
	full bool
}

// AwaitSubmissions changes nothing. It takes a change's turn for a caller that plans one from what it reads next.
type AwaitSubmissions struct{ Call }

// isAhead reports whether a submission up to a position has yet to be taken.
func (p *precedence) isAhead(position record.IntakePosition) bool {
	return position.Sequence != 0 && !p.jobs.Settings.Intake.Covers(position)
}

// holdsUp is for the request that is first in the queue.
func (p *precedence) holdsUp(r Request) bool {
	after := r.Header().After
	if !p.isAhead(after) || !dependsOnSubmissions(r) {
		return false
	}
	stillOverdue := p.overdue.Stream == after.Stream && p.isAhead(p.overdue)
	if p.full || stillOverdue || p.Stopping {
		return false
	}
	if p.waiter != r {
		p.waiter, p.waiterSince = r, p.Steady
	}
	if p.Steady.Sub(p.waiterSince) < IntakePatience {
		return true
	}
	p.waiter, p.overdue = nil, after
	return false
}

// dependsOnSubmissions reports whether a request and a submission could end differently in another order.
func dependsOnSubmissions(request Request) bool {
	switch r := request.(type) {
	case *AddEach:
		return namesAJob(r.Drafts)
	case *AddTogether:
		return namesAJob(r.Drafts)
	case *Restate:
		return r.Op != payload.OpRetry
	case *Update, *Run, *Remove, *Shift, *RemoveCalendar, *AwaitSubmissions:
		return true
	}
	return false
}

func namesAJob(drafts []draft.Draft) bool {
	for i := range drafts {
		if drafts[i].Named {
			return true
		}
	}
	return false
}

// IsIntakes reports whether a request is one of those by which submissions are taken. It must not wait behind a change that waits for them.
func IsIntakes(request Request) bool {
	switch r := request.(type) {
	case *Take, *RestartIntake:
		return true
	case *Position:
		return r.ForIntake
	}
	return false
}

// refusal is nil unless a request, whose entries are in memory, would overtake submissions and cannot make up for that.
func (p *precedence) refusal(request Request) error {
	if !p.isAhead(request.Header().After) || !dependsOnSubmissions(request) {
		return nil
	}
	mayOvertake := false
	switch r := request.(type) {
	case *AddEach, *AddTogether:
		mayOvertake = true // Each draft is judged by [precedence.overtake].
	case *Remove:
		mayOvertake = r.Revision == 0
	case *Restate:
		// A job keeps its pause when it is declared again. Resuming may be the very way to make room.
		exists := r.Firing != "" || p.jobs.Find([]byte(r.ID)) != 0
		mayOvertake = exists || r.Op == payload.OpResume
	case *Run:
		mayOvertake = p.jobs.Find([]byte(r.ID)) != 0
	}
	if mayOvertake {
		return nil
	}
	return p.mustWait()
}

func (p *precedence) mustWait() error {
	if p.full {
		return payload.Errorf(payload.CodeFull, "earlier submissions come before this change, and wait for room: remove some jobs, or raise the tenant's budget")
	}
	return payload.Errorf(payload.CodeUnavailable, "earlier submissions come before this change, and are still being taken: try again")
}

// overtake appends what a draft needs to go ahead of the submissions up to a position, given the status that it would get.
func (p *precedence) overtake(w record.Writer, after record.IntakePosition, d *draft.Draft, status payload.Status) (record.Writer, error) {
	// A request that is repeated has had its turn, and later submissions stand.
	if !d.Named || !p.isAhead(after) || status == payload.StatusDuplicate {
		return w, nil
	}
	switch d.IfExists {
	case payload.IfExistsKeep, payload.IfExistsFail, payload.IfExistsOnce:
		if status == payload.StatusCreated {
			return w, p.mustWait() // One of the submissions may have this id.
		}
		return w, nil
	}
	return withdrawing(w, p.jobs, record.Withdrawal{Through: after, ID: d.ID, Span: record.Everything}), nil
}
