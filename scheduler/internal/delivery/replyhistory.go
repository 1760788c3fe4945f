package delivery

import (
	"cmp"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
)

const (
	// firstReplyWait is how long the first firings to a subject wait for a reply that
	// nobody has asked for. One that comes later still counts, but by then more firings have been sent.
	firstReplyWait = 20 * time.Millisecond
	// silentFor is how long a subject that gave none is spared that wait.
	silentFor   = time.Minute
	maxSubjects = 1 << 16
	// answerResolution bounds the list of answers to a few hundred.
	answerResolution = 100 * time.Millisecond
)

// replyHistory records how subjects without a runner have replied lately.
type replyHistory struct {
	bySubject map[string]subjectHistory
	// answers ascends in both token and time. It holds, for each firing, the latest answer to an earlier one.
	answers []answer
}

// subjectHistory has one of its fields set.
type subjectHistory struct {
	silentAt time.Time
	// The subject last confirmed when the firings before this one had been sent.
	confirmedBefore uint64
}

func (h *replyHistory) set(subject string, to subjectHistory) {
	if h.bySubject == nil || len(h.bySubject) >= maxSubjects {
		h.bySubject = map[string]subjectHistory{}
	}
	h.bySubject[subject] = to
}

func (h *replyHistory) confirmed(subject string, next uint64) {
	h.set(subject, subjectHistory{confirmedBefore: next})
}
func (h *replyHistory) timedOut(subject string, now time.Time) {
	h.set(subject, subjectHistory{silentAt: now})
}

func (h *replyHistory) isSilent(subject string, now time.Time) bool {
	return now.Sub(h.bySubject[subject].silentAt) < silentFor
}

// confirmedSince reports whether a subject has confirmed anything since a firing was sent.
func (h *replyHistory) confirmedSince(subject string, token uint64) bool {
	return token < h.bySubject[subject].confirmedBefore
}

// answer says when a firing was answered.
type answer struct {
	token uint64
	at    time.Time
}

func (h *replyHistory) answered(token uint64, now time.Time) {
	for len(h.answers) > 0 && now.Sub(h.answers[0].at) > payload.DefaultAck {
		h.answers = h.answers[1:]
	}
	// A newer answer to an earlier firing says all that those to later firings did.
	h.answers = h.answers[:h.answersBefore(token)]
	if n := len(h.answers); n == 0 || now.Sub(h.answers[n-1].at) >= answerResolution {
		h.answers = append(h.answers, answer{token, now})
	}
}

func (h *replyHistory) answersBefore(token uint64) int {
	n, _ := slices.BinarySearchFunc(h.answers, token, func(a answer, token uint64) int { return cmp.Compare(a.token, token) })
	return n
}

// lastAnswerBefore is when a firing sent before this one was last answered, or zero. A subscriber
// that takes one at a time may have this one in its queue, and may serve many subjects.
func (h *replyHistory) lastAnswerBefore(token uint64) time.Time {
	if n := h.answersBefore(token); n > 0 {
		return h.answers[n-1].at
	}
	return time.Time{}
}
