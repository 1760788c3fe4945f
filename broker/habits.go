package broker

import (
	"math"
	"time"

	"github.com/natsched/natsched/payload"
)

const (
	// firstReplyWait is how long the first firings to a subject wait for a reply that
	// nobody has asked for. One that comes later still counts, but by then a burst is on its way.
	firstReplyWait = 20 * time.Millisecond
	// silentFor is how long a subject that gave none is spared that wait.
	silentFor  = time.Minute
	mostHabits = 1 << 16
)

// habits is what the subjects that no runner governs have done lately.
type habits struct {
	bySubject map[string]habit
	// This holds the earliest firing answered in this spell of DefaultAck, and in the one before.
	earliest   [2]uint64
	spellBegan time.Time
}

// habit has one of its fields set.
type habit struct {
	silentAt time.Time
	// The subject last confirmed when the firings before this one had been sent.
	confirmedBefore uint64
}

func (h *habits) set(subject string, to habit) {
	if h.bySubject == nil || len(h.bySubject) >= mostHabits {
		h.bySubject = map[string]habit{}
	}
	h.bySubject[subject] = to
}

func (h *habits) confirmed(subject string, next uint64)    { h.set(subject, habit{confirmedBefore: next}) }
func (h *habits) keptSilent(subject string, now time.Time) { h.set(subject, habit{silentAt: now}) }

func (h *habits) isSilent(subject string, now time.Time) bool {
	return now.Sub(h.bySubject[subject].silentAt) < silentFor
}

// confirmedSince reports whether a subject has confirmed anything since a firing was sent.
func (h *habits) confirmedSince(subject string, token uint64) bool {
	return token < h.bySubject[subject].confirmedBefore
}

func (h *habits) answered(token uint64, now time.Time) {
	h.turn(now)
	h.earliest[0] = min(h.earliest[0], token)
}

// workingTowards reports whether firings sent before this one are still being answered.
// A subscriber that takes one at a time may have it in its queue, and may serve many subjects.
func (h *habits) workingTowards(token uint64, now time.Time) bool {
	h.turn(now)
	return min(h.earliest[0], h.earliest[1]) < token
}

func (h *habits) turn(now time.Time) {
	switch age := now.Sub(h.spellBegan); {
	case age >= 2*payload.DefaultAck:
		h.earliest, h.spellBegan = [2]uint64{math.MaxUint64, math.MaxUint64}, now
	case age >= payload.DefaultAck:
		h.earliest, h.spellBegan = [2]uint64{math.MaxUint64, h.earliest[0]}, now
	}
}
