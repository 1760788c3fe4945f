package core

import "slices"

// mostWaiting bounds the requests that are let in behind one which waits for the disk, so that their look-ups overlap.
const mostWaiting = 1024

// requestQueue holds the requests that have yet to be served. Changes are served in the order in
// which they came. A view that needs a scan of the disk stands aside, and holds up nothing.
type requestQueue struct {
	pager *pager

	waiting []Request
	aside   []Request
	stalled bool // The first waits for a look-up.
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
	if q.stalled = false; len(q.waiting) == 0 {
		return nil
	}
	r, asked := q.waiting[0], len(q.pager.wanted)
	if q.stalled = !q.pager.ready(r); !q.stalled {
		return r
	}
	if len(q.pager.wanted) > asked {
		q.insisting, r.Header().lookedUp = r.Header().lookedUp, true
	}
	return nil
}

// pop follows the serving of the first request.
func (q *requestQueue) pop(setAside bool) {
	if setAside {
		q.aside = append(q.aside, q.waiting[0])
	}
	q.waiting[0] = nil
	q.waiting, q.insisting = q.waiting[1:], false
}

// recall gives the views whose reading is done the next turns.
func (q *requestQueue) recall() {
	q.aside = slices.DeleteFunc(q.aside, func(r Request) bool {
		s := r.Header().scan
		if s == nil && !q.pager.knowsNextDue() || s != nil && !s.done {
			return false
		}
		q.waiting = slices.Insert(q.waiting, 0, r)
		return true
	})
}

func (q *requestQueue) hasRoom() bool {
	return len(q.waiting) == 0 && len(q.aside) < mostWaiting || q.stalled && len(q.waiting) < mostWaiting
}
