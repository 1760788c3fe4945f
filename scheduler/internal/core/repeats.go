package core

import (
	"cmp"

	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// repeats tells when a draft only repeats a one-shot job that has come due. Such a job may have been
// sent, by this leader or the last, so replacing it would send it again under another id.
type repeats struct {
	*step
	jobs    *index.Index
	flights *flights
	bodies  *bodyCache

	fetched []index.Handle // These bodies are here only to be compared.
}

// mayBe leaves out the body, which is not at hand for every job.
func (r *repeats) mayBe(h index.Handle, d *draft.Draft) bool {
	s := r.jobs.StateOf(h)
	return !d.Rules.Recurs() && !d.Restores && s.Due <= r.now && s.Resume == 0 && record.StartOf(d.Job.Body).At() == cmp.Or(s.Tick, s.Due) &&
		r.jobs.ProfileOf(r.jobs.At(h)).Encoded == string(d.Job.Profile) && (s.Is(record.FlagPaused) || !d.Job.State.Is(record.FlagPaused))
}

// is needs [repeats.ready] to have been true for the draft's request.
func (r *repeats) is(h index.Handle, d *draft.Draft) bool {
	if !r.mayBe(h, d) {
		return false
	}
	s := r.jobs.StateOf(h)
	if f := r.flights.current(h, &s); f != nil {
		return f.Profile.Encoded == string(d.Job.Profile) && d.HasBody(f.Body) && d.HasBody(f.LatestBody)
	}
	return r.jobs.At(h).Is(record.FlagCached) && d.HasBody(r.bodies.get(h))
}

// failure refuses a draft whose job's body could not be read, so that it holds up no other request.
func (r *repeats) failure(h index.Handle, d *draft.Draft) error {
	if r.hasFailed() && r.needsBody(h, d) {
		return CannotRead(r.bodies.fetchErr)
	}
	return nil
}

func (r *repeats) hasFailed() bool { return len(r.fetched) > 0 && r.bodies.fetchErr != nil }

// needsBody is false for a job that is not in the journal yet, and so has not been sent.
func (r *repeats) needsBody(h index.Handle, d *draft.Draft) bool {
	return r.bodies.canRead(h) && r.flights.of(h) == nil && r.mayBe(h, d)
}

// ready reports whether the bodies that a request's drafts may repeat are at hand, and otherwise has them read.
func (r *repeats) ready(request Request) bool {
	if r.hasFailed() {
		return true
	}
	var unread []index.Handle
	drafts := draftsOf(request)
	for i := range drafts {
		d := &drafts[i]
		if d.Job.Key == nil || d.Job.State.Due > r.now {
			continue
		}
		if h := r.jobs.Find(d.Job.Key); h != 0 && r.needsBody(h, d) {
			unread = append(unread, h)
		}
	}
	if r.bodies.fetch(unread) {
		r.fetched = append(r.fetched, unread...)
	}
	return len(unread) == 0
}

// served frees the cache of what was read for a request.
func (r *repeats) served() {
	for _, h := range r.fetched {
		r.bodies.drop(h)
	}
	r.fetched = nil
}
