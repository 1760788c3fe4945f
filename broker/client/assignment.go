package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
)

// assignment is a firing in a worker's hands. Worker.mu guards what changes.
type assignment struct {
	firing  Firing
	ticket  string // This is empty if the firing was published.
	awaited        // This is zero if it was pulled.

	arrived  time.Time
	taken    time.Time       // This is when it got one of the handlers.
	started  time.Time       // This is later by any wait for a lock.
	ctx      context.Context // This and cancel are nil while it is queued.
	cancel   context.CancelCauseFunc
	reported bool // A handler that has timed out may still be running.
}

// accept starts a firing, or queues it.
func (w *Worker) accept(a *assignment, now time.Time) {
	a.arrived = now
	if w.busy < w.cfg.Concurrency {
		w.take(a, now)
		w.ready <- a
	} else {
		w.queue = append(w.queue, a)
	}
}

func (w *Worker) take(a *assignment, now time.Time) {
	w.busy++
	a.taken = now
	if w.cfg.LockKey == nil {
		a.started = now
	}
	a.ctx, a.cancel = context.WithCancelCause(w.working)
}

// finish reports a handler's result, and returns its next firing if one is queued.
func (w *Worker) finish(a *assignment, err error) (next *assignment) {
	if err != nil && errors.Is(context.Cause(a.ctx), errDrainDeadline) {
		err = errNotStarted // The job is not at fault, so it uses no attempt.
	}
	a.cancel(nil)
	result, now := resultOf(err), time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy--
	w.pace.observe(now.Sub(a.taken))
	if a.reported {
		w.noteNews(now) // Its place is free at last.
	}
	w.report(a, result, now)
	if result.Reply == payload.ReplyThrottle {
		w.throttledAfter = w.number
		w.returnQueue(now, (*assignment).isPulled)
	}
	w.returnStalledQueue(now)
	if len(w.queue) > 0 && w.accepting.Err() == nil {
		next = w.queue[0]
		w.queue[0], w.queue = nil, w.queue[1:]
		w.take(next, now)
	}
	if w.busy == 0 {
		w.wake.signal() // A worker that is stopping waits for this.
	}
	return next
}

func (a *assignment) isPulled() bool { return a.ticket != "" }

// giveBack returns a firing that has not started.
func (w *Worker) giveBack(a *assignment, now time.Time) { w.report(a, resultOf(errNotStarted), now) }

// report answers and forgets in one step, so that a retry is never taken for the try that failed.
func (w *Worker) report(a *assignment, result payload.Result, now time.Time) {
	if a.reported {
		return
	}
	a.reported = true
	if a.isPulled() {
		delete(w.pulled, a.ticket)
		result.Ticket = a.ticket
		w.results = append(w.results, result)
		w.noteNews(now)
		return
	}
	delete(w.published, a.firing.ID)
	if a.reply != "" {
		w.reply(a, result)
	} else if result != (payload.Result{}) {
		w.log.Error("a firing that takes no reply was not done, and will not be retried", "job", a.firing.Job, "error", result.Error)
	}
}

// queueStallsAt is when the queue is to go back to the scheduler, or zero. Published firings would only come here again.
func (w *Worker) queueStallsAt() time.Time {
	if len(w.queue) == 0 || len(w.pulled) == 0 {
		return time.Time{}
	}
	if first := slices.IndexFunc(w.queue, (*assignment).isPulled); first >= 0 {
		return w.queue[first].arrived.Add(longestQueueWait)
	}
	return time.Time{}
}

// returnStalledQueue gives back all or nothing, so that no firing overtakes one that came before it.
func (w *Worker) returnStalledQueue(now time.Time) {
	if at := w.queueStallsAt(); !at.IsZero() && !now.Before(at) {
		w.pace.stall()
		w.returnQueue(now, (*assignment).isPulled)
	}
}

func (w *Worker) returnQueue(now time.Time, which func(*assignment) bool) {
	w.queue = slices.DeleteFunc(w.queue, func(a *assignment) bool {
		returned := which(a)
		if returned {
			w.giveBack(a, now)
		}
		return returned
	})
}

func (w *Worker) interrupt(ticket string, now time.Time) {
	switch a := w.pulled[ticket]; {
	case a == nil:
	case a.cancel != nil:
		a.cancel(ErrInterrupted)
	default:
		w.returnQueue(now, func(queued *assignment) bool { return queued == a })
	}
}
