package faultrun

import (
	"slices"

	"github.com/natsched/natsched/broker/client"
)

// handled checks when the workers' handlers began, and returns the firings that they finished.
// A worker may get a firing again, so each is given once, to be judged as a stream's message is.
func (c *checker) handled() []message {
	afterRemoval := map[string]int{}
	for _, h := range c.handlings {
		if h.Began.Before(h.Due) {
			c.report(Early, h.Job, "due at %s, started at %s", at(h.Due), at(h.Began))
		}
		if removal, late := c.removalBefore(h); late && !c.heldUp(h) {
			if afterRemoval[h.Job]++; afterRemoval[h.Job] > removal.reply.InFlight {
				c.report(Resurrected, h.Job, "it started at %s, after its removal at %s with %d in flight", at(h.Began), at(removal.answered), removal.reply.InFlight)
			}
		}
	}
	return firstFinished(slices.DeleteFunc(slices.Clone(c.handlings), c.heldUp))
}

// removalBefore finds the request that had removed this version of a job when a handler began it.
func (h *history) removalBefore(started handling) (request, bool) {
	for _, r := range h.requests[started.Job] {
		if r.removal && r.reply.Removed > 0 && started.Payload == versionText(r.version-1) && started.Began.After(r.answered) {
			return r, true
		}
	}
	return request{}, false
}

// heldUp reports whether a start after a removal can be that of a copy that lay in a frozen
// process or a cut link. The scheduler had given that copy up, and nothing can call it back.
func (h *history) heldUp(started handling) bool {
	removal, late := h.removalBefore(started)
	return late && started.Due.Before(removal.answered) && slices.ContainsFunc(h.faults, func(f fault) bool {
		return f.kind.holdsUp() && f.began.Before(removal.answered) && started.Due.Before(f.recovered) && started.Began.After(f.recovered)
	})
}

func firstFinished(handlings []handling) (first []message) {
	seen := map[string]bool{}
	for _, h := range handlings {
		if h.Finished && !seen[h.Firing] {
			seen[h.Firing] = true
			m := message{client.Firing{ID: h.Firing, Job: h.Job, Due: h.Due, Payload: []byte(h.Payload)}, h.Began}
			if !h.Called {
				m.Subject = workSubject
			}
			first = append(first, m)
		}
	}
	return first
}
