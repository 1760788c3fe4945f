package broker

import (
	"cmp"
	"slices"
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
	// answerResolution bounds the list of answers to a few hundred.
	answerResolution = 100 * time.Millisecond
)

// habits is what the subjects that no runner governs have done lately.
type habits struct {
	bySubject map[string]habit
	// answers ascends in both token and time. It holds, for each firing, the latest answer to an earlier one.
	answers []answer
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

// answer says when a firing was answered.
type answer struct {
	token uint64
	at    time.Time
}

func (h *habits) answered(token uint64, now time.Time) {
	for len(h.answers) > 0 && now.Sub(h.answers[0].at) > payload.DefaultAck {
		h.answers = h.answers[1:]
	}
	// A newer answer to an earlier firing says all that those to later firings did.
	h.answers = h.answers[:h.answersBefore(token)]
	if n := len(h.answers); n == 0 || now.Sub(h.answers[n-1].at) >= answerResolution {
		h.answers = append(h.answers, answer{token, now})
	}
}

func (h *habits) answersBefore(token uint64) int {
	n, _ := slices.BinarySearchFunc(h.answers, token, func(a answer, token uint64) int { return cmp.Compare(a.token, token) })
	return n
}

// lastAnswerBefore is when a firing sent before this one was last answered, or zero. A subscriber
// that takes one at a time may have this one in its queue, and may serve many subjects.
func (h *habits) lastAnswerBefore(token uint64) time.Time {
	if n := h.answersBefore(token); n > 0 {
		return h.answers[n-1].at
	}
	return time.Time{}
}
