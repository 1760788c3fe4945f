package delivery

import (
	"fmt"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
)

const (
	// checkInterval is how often at most the workers are gone through, so that the answers to idle ones share a step.
	checkInterval = 50 * time.Millisecond
	// busyPullWait is the longest that a worker with firings waits. Its crash can be seen only once it has been answered.
	busyPullWait = 500 * time.Millisecond
	// pingInterval is how often an empty answer goes to a worker that has not asked again.
	pingInterval = 250 * time.Millisecond
	// closedLimit is how long a worker's connection may stay closed. A client reconnects within about two seconds.
	closedLimit = 3 * time.Second
	// longestStep is more than the core ever sleeps. After a longer gap this process has stood still itself.
	longestStep = 2 * time.Second

	// lossesUntilApart lets one crash pass as chance.
	lossesUntilApart = 2
	mostLosses       = 1 << 16
)

// silence is what is known of a worker since its latest request.
type silence struct {
	unconfirmed bool // That request had not seen some firings which were sent before it came.
	silent      bool // It no longer counts as live.
	hadSeveral  bool // It fell silent with more than one firing. They may be lost one by one, each after its own time to confirm.

	answerToken, pingToken uint64
	pingedAt               time.Time
	// The server has said at these times, and regularly between them, that nobody listens on its inbox.
	closedFrom, closedThrough time.Time
}

func (r *roster) forgetTokens(w *worker) {
	delete(r.byToken, w.answerToken)
	delete(r.byToken, w.pingToken)
}

// forgiveSilence is for a time in which this instance could not have heard the workers.
func (r *roster) forgiveSilence() {
	for _, w := range r.workers {
		if !w.waiting {
			w.since, w.closedThrough = r.Real, time.Time{}
		}
	}
	if slices.ContainsFunc(r.pools, func(p *pool) bool { return p.awaited }) {
		r.takeoverEnds = r.Real.Add(takeoverWait)
		r.checkBy(r.takeoverEnds)
	}
}

func (r *roster) checkBy(deadline time.Time) {
	if r.nextCheck.IsZero() || deadline.Before(r.nextCheck) {
		r.nextCheck = deadline
	}
}

func (r *roster) untilNextDeadline() time.Duration {
	switch {
	case len(r.claims) > 0:
		return 0
	case r.nextCheck.IsZero():
		return dispatch.NoWait
	}
	return max(r.nextCheck.Sub(r.Real), time.Millisecond)
}

// answerBy is when a waiting request is answered, even if there is nothing to say.
func (r *roster) answerBy(w *worker) time.Time {
	switch {
	case w.unconfirmed || r.Stopping:
		// Its next request shows whether those firings were lost, or goes to the next leader.
		return w.since.Add(checkInterval)
	case w.isBusy():
		return w.since.Add(busyPullWait - checkInterval)
	}
	return w.since.Add(payload.PullWait - checkInterval)
}

func (r *roster) expire() {
	if r.nextCheck.IsZero() || r.Real.Before(r.nextCheck) {
		return
	}
	r.nextCheck = time.Time{}
	if r.Real.Before(r.takeoverEnds) {
		r.checkBy(r.takeoverEnds)
	} else {
		r.endTakeover()
	}
	r.checkUnassigned()
	for _, w := range slices.Clone(r.workers) {
		if !w.waiting {
			r.checkSilent(w)
		} else if by := r.answerBy(w); r.Real.Before(by) {
			r.checkBy(by)
		} else {
			r.answerSoon(w)
		}
	}
	if soonest := r.Real.Add(checkInterval); !r.nextCheck.IsZero() && r.nextCheck.Before(soonest) {
		r.nextCheck = soonest
	}
}

// checkSilent is for a worker that has been answered and has not asked again. It keeps each firing for that one's time to confirm.
func (r *roster) checkSilent(w *worker) {
	silentFor := r.Real.Sub(w.since)
	r.lose(w, "was silent for too long", func(f *Firing) bool { return silentFor >= f.Confirm })
	if !w.isBusy() && (w.leaving || silentFor >= payload.DefaultAck) {
		r.dismiss(w)
		return
	}
	if !w.silent && silentFor >= closedLimit {
		w.silent = true
		r.recount(w.pool)
	}
	if w.pingedAt.Before(w.since) {
		w.pingedAt = w.since
	}
	if r.Real.Sub(w.pingedAt) >= pingInterval {
		r.ping(w)
	}
	r.checkBy(w.pingedAt.Add(pingInterval))
}

// ping repeats the last answer, empty. Only a 503 tells a worker that has crashed from one that has stalled.
func (r *roster) ping(w *worker) {
	if w.pingToken == 0 {
		w.pingToken = r.newToken()
		r.byToken[w.pingToken] = w
	}
	w.pingedAt = r.Real
	r.out.Answer = append(r.out.Answer, Answer{ReplyTo: w.replyTo, Token: w.pingToken})
}

// bounced reports whether a reply is to a message for a worker, and acts on it if it is a 503.
func (r *roster) bounced(reply *Reply) bool {
	w := r.byToken[reply.Token]
	if w == nil || reply.verdict != NoSubscriber {
		return w != nil
	}
	if reply.Token == w.answerToken {
		// Nobody got the answer, so nobody has begun its firings.
		r.dropAssignments(w, func(a *assignment) bool {
			undelivered := a.sentIn == w.number
			if undelivered {
				r.takeBack(a, Withdrawn)
			}
			return undelivered
		})
	}
	if r.Real.Sub(w.closedThrough) > 4*pingInterval {
		w.closedFrom = r.Real
	}
	w.closedThrough = r.Real
	if w.closedThrough.Sub(w.closedFrom) >= closedLimit {
		r.lose(w, "lost its connection", func(*Firing) bool { return true })
		r.dropAssignments(w, func(a *assignment) bool {
			if !a.ended {
				r.finish(a, Outcome{Verdict: Withdrawn}) // It is a claim that the core has yet to look at.
			}
			return true
		})
		r.dismiss(w)
	}
	return true
}

// lose takes some firings away from a worker. If it speaks of one again, that is a claim.
func (r *roster) lose(w *worker, how string, lost func(*Firing) bool) {
	company := 0
	for _, a := range w.assignments {
		if !a.ended {
			company++
		}
	}
	w.hadSeveral = w.hadSeveral || company > 1
	r.dropAssignments(w, func(a *assignment) bool {
		if a.ended || a.firing == nil || !lost(a.firing) {
			return false
		}
		r.finish(a, r.judgeLoss(a, w, how))
		return true
	})
}

// judgeLoss counts an attempt, since the job may be what killed the worker. But any of the
// worker's firings may be, and one that it never listed may not have begun. None of those dies
// of the loss: it is first tried apart.
func (r *roster) judgeLoss(a *assignment, w *worker, how string) Outcome {
	f := a.firing
	if w.leaving || f.Overtaken {
		return Outcome{Verdict: Withdrawn}
	}
	failure := Outcome{Verdict: Failed, Error: fmt.Sprintf("worker %s %s while it had the firing", payload.Quote(w.name.name), how)}
	if a.isApart() {
		return failure // Its backoff lets the others by.
	}
	if len(r.losses) >= mostLosses {
		clear(r.losses)
	}
	mayBeInnocent := w.hadSeveral || a.listedIn == 0
	if mayBeInnocent && f.Profile.Rules.Spec.IsLastAttempt(f.Attempt) {
		r.losses[f.Identity] = lossesUntilApart
		return Outcome{Verdict: Withdrawn}
	}
	r.losses[f.Identity]++
	failure.RetryAfter = time.Nanosecond // The firing is late already, and skips its backoff.
	return failure
}
