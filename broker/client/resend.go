package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/natsched/natsched/payload"
)

const (
	// firstReplyWait doubles with each silence, so that a slow answer gets through.
	firstReplyWait = 3 * time.Second
	longestPause   = 250 * time.Millisecond
	// unservedWait covers a scheduler that was started together with its client.
	unservedWait = 1500 * time.Millisecond
	// resendWindow leaves the last resend time to arrive while its id is remembered.
	resendWindow = payload.DuplicateWindow * 3 / 4
)

// effect says what sending a request twice would do.
type effect int

const (
	reads        effect = iota // The request changes nothing.
	sets                       // A resend has the same effect and the same reply.
	deduplicated               // A resend is ignored within payload.DuplicateWindow.
	changes                    // A resend would act again, or its reply would hide the first one's work.
)

func effectOf(op payload.Op) effect {
	switch op {
	case payload.OpGet, payload.OpPayload, payload.OpList, payload.OpTimeline, payload.OpPreview,
		payload.OpRunners, payload.OpActivity, payload.OpHistory, payload.OpExport, payload.OpStats, payload.OpWhy, payload.OpCalendars:
		return reads
	case payload.OpApply, payload.OpRegister, payload.OpSetCalendar, payload.OpStandby, payload.OpStart:
		return sets
	case payload.OpAdd, payload.OpBatch, payload.OpSubmit:
		return deduplicated
	}
	return changes
}

// tries decides, for one request, whether to send it again and what to report
// in the end. It reads no clock.
type tries struct {
	effect   effect
	lengthy  bool
	began    time.Time
	deadline time.Time

	sent     time.Time // This is when the latest try was sent.
	doubted  time.Time // This is when the first try with an unknown outcome was sent.
	failures int
	silences int
	last     error
}

func (c *Client) newTries(ctx context.Context, effect effect) tries {
	now := time.Now()
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = now.Add(c.timeout)
	}
	return tries{effect: effect, began: now, deadline: deadline}
}

// replyBy is when the latest try counts as unanswered.
func (t *tries) replyBy() time.Time {
	wait := firstReplyWait << min(t.silences, 5)
	if t.lengthy {
		wait = max(wait, t.deadline.Sub(t.began)/2)
	}
	by := t.sent.Add(wait)
	if t.effect == changes || t.deadline.Before(by) {
		return t.deadline
	}
	return by
}

// failed records how the latest try failed, and says when to make the next. A
// zero time means never. served is whether the tenant is known to exist.
func (t *tries) failed(err error, now time.Time, served bool) time.Time {
	t.last = err
	t.failures++
	switch {
	case errors.Is(err, ErrOutcomeUnknown):
		t.silences++
		t.doubt()
		if t.effect == changes || errors.Is(err, errRepliesForbidden) {
			return time.Time{}
		}
	case errors.Is(err, ErrNotServed):
		if !served && now.Sub(t.began) >= unservedWait {
			return time.Time{}
		}
	case errors.Is(err, errConnectionGone), !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrOverloaded):
		return time.Time{}
	}
	pause := min(5*time.Millisecond<<min(t.failures, 8), longestPause)
	if next := now.Add(pause/2 + rand.N(pause/2)); next.Before(t.deadline) {
		return next
	}
	return t.deadline
}

// mayResend is asked just before a resend, however long the process was paused.
func (t *tries) mayResend(now time.Time) bool {
	forgotten := t.effect == deduplicated && t.inDoubt() && now.Sub(t.doubted) >= resendWindow
	return !forgotten && now.Before(t.deadline)
}

func (t *tries) doubt() {
	if !t.inDoubt() {
		t.doubted = t.sent
	}
}

func (t *tries) inDoubt() bool { return !t.doubted.IsZero() }

// verdict is the error for a request that will not be sent again. Once a try
// may have landed, no later refusal proves that nothing changed.
func (t *tries) verdict(cause error) error {
	switch {
	case t.effect != reads && t.inDoubt():
		return because(payload.Errorf(payload.CodeOutcomeUnknown,
			"the request may or may not have taken effect, so check before you repeat it: %v", t.last), cause)
	case errors.Is(t.last, errRepliesForbidden):
		return payload.Errorf(payload.CodeForbidden, "%v", t.last)
	case errors.Is(t.last, ErrOutcomeUnknown):
		return because(payload.Errorf(payload.CodeUnavailable, "%v", t.last), cause)
	case cause == nil:
		return t.last
	}
	return because(payload.AsError(t.last, payload.CodeUnavailable), errors.Join(t.last, cause))
}

// isPassing reports whether a failure could have gone away with more time.
func isPassing(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrOverloaded) || errors.Is(err, ErrOutcomeUnknown)
}
