package core

import (
	"iter"
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// requestQueue holds the requests that have yet to be served. Changes are served in the order in which they
// came, but that the submissions which were acknowledged before one go ahead of it. A view that needs a scan of the disk, or a dry run that needs the sweeper, stands aside and holds up nothing.
type requestQueue struct {
	log        *committer
	precedence *precedence
	pager      *pager
	sweeper    *sweeper
	reviser    *reviser
	repeats    *repeats

	mostWaiting int

	waiting []Request
	aside   []Request
	stalled bool // The first waits for a look-up, a sweep, a revision, a payload or the intake.
	// insisting keeps all entries in memory for a request that has lost some to eviction while it waited.
	insisting bool
}

func (q *requestQueue) add(r Request) {
	q.waiting = append(q.waiting, r)
	if len(q.waiting) > 1 {
		r.Header().lookedUp = !q.pager.ready(r)
	}
}

// first gives the request whose turn it is, or nil if there is none that can be served.
func (q *requestQueue) first() Request {
	for {
		r := q.firstReady()
		if r == nil {
			return nil
		}
		refusal := q.precedence.refusal(r)
		if refusal == nil {
			return r
		}
		q.log.answer(r, refusal)
		q.pop(false)
	}
}

// firstReady gives the request at the head of the queue, once all that it needs is at hand.
func (q *requestQueue) firstReady() Request {
	for len(q.waiting) > 0 && isDryRun(q.waiting[0]) && q.sweeper.holdsUp(q.waiting[0]) {
		q.pop(true)
	}
	if q.stalled = false; len(q.waiting) == 0 {
		return nil
	}
	if q.stalled = q.precedence.holdsUp(q.waiting[0]) && !q.bringIntakeForward(); q.stalled {
		return nil
	}
	r, asked := q.waiting[0], len(q.pager.wanted)
	if q.stalled = q.sweeper.holdsUp(r); q.stalled {
		return nil
	}
	if q.stalled = !q.pager.ready(r) || q.sweeper.counting != nil && q.sweeper.counting.holdsUp(r) || !q.reviser.ready(q.waiting) || !q.repeats.ready(r); !q.stalled {
		return r
	}
	if len(q.pager.wanted) > asked {
		q.insisting, r.Header().lookedUp = r.Header().lookedUp, true
	}
	return nil
}

// bringIntakeForward puts the intake's next request first, and reports whether there was one.
func (q *requestQueue) bringIntakeForward() bool {
	i := slices.IndexFunc(q.waiting, IsIntakes)
	if i < 0 {
		return false
	}
	r := q.waiting[i]
	copy(q.waiting[1:], q.waiting[:i])
	q.waiting[0] = r
	return true
}

// pop follows the serving of the first request.
func (q *requestQueue) pop(setAside bool) {
	if setAside {
		q.aside = append(q.aside, q.waiting[0])
	}
	q.repeats.served()
	q.waiting[0] = nil
	q.waiting, q.insisting = q.waiting[1:], false
}

// recall gives the views whose reading is done the next turns.
func (q *requestQueue) recall() {
	q.aside = slices.DeleteFunc(q.aside, func(r Request) bool {
		if isDryRun(r) {
			if !q.sweeper.active() {
				q.waiting = append(q.waiting, r)
			}
			return !q.sweeper.active()
		}
		s := r.Header().scan
		if s == nil && !q.pager.knowsNextDue() || s != nil && !s.done {
			return false
		}
		q.waiting = slices.Insert(q.waiting, 0, r)
		return true
	})
}

func isDryRun(request Request) bool {
	switch r := request.(type) {
	case *Remove:
		return r.DryRun
	case *Shift:
		return r.DryRun
	}
	return false
}

func (q *requestQueue) hasRoom() bool {
	return len(q.waiting) == 0 && len(q.aside) < q.mostWaiting || q.stalled && len(q.waiting) < q.mostWaiting
}

func draftsOf(request Request) []draft.Draft {
	switch r := request.(type) {
	case *AddEach:
		return r.Drafts
	case *AddTogether:
		return r.Drafts
	case *Resend:
		return r.Drafts
	case *Take:
		return r.Drafts
	}
	return nil
}

// namedKeys yields the keys of the entries that a request reads or changes by name.
func namedKeys(request Request, jobs *index.Index) iter.Seq[[]byte] {
	drafts := draftsOf(request)
	var ref payload.Ref
	var records []record.Command
	switch r := request.(type) {
	case *Update:
		ref.ID = r.ID
	case *Run:
		ref.ID = r.ID
	case *Remove:
		ref = payload.Ref{ID: r.ID, Firing: r.Firing}
	case *Restate:
		ref = payload.Ref{ID: r.ID, Firing: r.Firing}
	case *Shift:
		ref = payload.Ref{ID: r.ID, Firing: r.Firing}
	case *Find:
		ref = r.Ref
	case *Explain:
		ref.ID = r.ID
	case *Export:
		records = r.Records
	}
	return func(yield func([]byte) bool) {
		if ref.Firing != "" && !yield(record.FiringKey(ref.Firing)) || ref.ID != "" && (!yield([]byte(ref.ID)) || !yield(record.FiringsKey(ref.ID))) {
			return
		}
		for i := range records {
			if !yield(records[i].Key) {
				return
			}
		}
		for i := range drafts {
			d := &drafts[i]
			if d.Job.Key != nil && !yield(d.Job.Key) {
				return
			}
			if d.Request == (record.RequestID{}) {
				continue
			}
			if first, seen := jobs.Requests.Find(d.Request); seen && !yield([]byte(first.JobID)) {
				return
			}
		}
	}
}
