package client

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

// assignment is a firing in a worker's hands. Worker.mu guards what changes.
type assignment struct {
	task
	arrived time.Time
	taken   time.Time       // This is when it got one of the handlers.
	started time.Time       // This is later by any wait for a lock.
	ctx     context.Context // This and cancel are nil while it is queued.
	cancel  context.CancelCauseFunc
	listed  bool          // Heartbeats name it, so its result goes in one too.
	claimed bool          // One that named it has been answered.
	unknown bool          // A new leader has asked what it is.
	result  payload.Ended // This is set when a listed one ends.
}

func (a *assignment) described() payload.Described {
	f := &a.firing
	return payload.Described{Firing: f.ID, Job: f.Job, Subject: f.Subject, Due: payload.TimeOf(f.Due), Attempt: f.Attempt, Key: f.Key, Tags: f.Tags}
}

func (a *assignment) succeeded() bool { return a.result.Reply == "" && a.result.Error == "" }

func (w *Worker) receive(msg *nats.Msg) {
	firing, ok := ParseFiring(msg.Subject, msg.Header, msg.Data)
	if !ok {
		w.warnForeign.Do(func() { w.log.Warn("ignoring messages that no job sent", "subject", msg.Subject) })
		return
	}
	now := time.Now()
	a := &assignment{task: task{firing: firing, reply: msg.Reply, ack: firing.Ack, heard: now}, arrived: now}
	w.mu.Lock()
	defer w.mu.Unlock()
	if a.ack == 0 && !w.unconfirmed {
		w.unconfirmed = true
		w.log.Warn("firings arrive that await no confirmation, so those that a crash cuts short will not be retried: "+
			"a stream captures the subject, or jobs know it by another name, which needs a runner of its own", "subject", msg.Subject)
	}
	if w.noteThaw(now); w.subs[msg.Sub] == stale && w.inHand[firing.ID] == nil {
		w.giveBack(a)
		return
	}
	w.sweepFor(a)
	if w.absorbResend(a) {
		return
	}
	w.inHand[firing.ID] = a
	switch accepting := w.accepting.Err() == nil; {
	case accepting && w.busy < w.cfg.Concurrency:
		w.take(a, now)
		w.ready <- a
	case w.withdrawn, accepting && w.mayDecline() && w.pace.prefetch() == 0:
		w.returnQueue() // They came first, and must go back first.
		w.giveBack(a)
	default:
		w.queue = append(w.queue, a)
	}
	w.adjustMembership()
}

// absorbResend reports whether work in hand, or just done, answers for a, as when a new leader resends what is under way.
func (w *Worker) absorbResend(a *assignment) bool {
	id := a.firing.ID
	if first := w.inHand[id]; first != nil {
		first.reply, first.ack, first.heard = a.reply, a.ack, a.heard
		return true
	}
	first := w.ended[id]
	if first == nil {
		return false
	}
	// The scheduler has moved on, and must not take the old result for a later attempt's.
	delete(w.ended, id)
	stands := first.succeeded() || first.result.Error != "" && first.firing.Attempt == a.firing.Attempt
	if stands {
		w.report(a, first.result)
	}
	return stands
}

// mayDecline reports whether a firing that this worker leaves alone is sure to be offered again.
func (w *Worker) mayDecline() bool {
	return w.announced && !w.shared && !w.cfg.EveryNode && !w.unconfirmed
}

func (w *Worker) take(a *assignment, now time.Time) {
	w.busy++
	a.taken = now
	a.ctx, a.cancel = context.WithCancelCause(w.working)
}

// finish reports a handler's result, and returns its next firing if one is queued.
func (w *Worker) finish(a *assignment, err error) (next *assignment) {
	a.cancel(nil)
	result, now := resultOf(err), time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy--
	w.pace.observe(now.Sub(a.taken))
	w.returnStalledQueue(now)
	if len(w.queue) > 0 && w.accepting.Err() == nil {
		next = w.queue[0]
		w.queue[0], w.queue = nil, w.queue[1:]
		w.take(next, now)
	}
	// The result makes the scheduler send another firing, so the subscription must be there first.
	w.adjustMembership()
	w.report(a, result)
	w.announcePlaces()
	return next
}

// giveBack returns a firing that has not started.
func (w *Worker) giveBack(a *assignment) { w.report(a, resultOf(errNotStarted)) }

// report answers and forgets in one step, so that a retry is never taken for the try that failed.
func (w *Worker) report(a *assignment, result payload.Ended) {
	delete(w.inHand, a.firing.ID)
	switch {
	case a.listed && w.announced:
		result.Firing = a.firing.ID
		a.result, w.ended[a.firing.ID] = result, a
		w.beatNow.signal()
	case a.reply != "":
		w.reply(a, result)
	case result != payload.Ended{}:
		w.log.Error("a firing that takes no reply was not done, and will not be retried", "job", a.firing.Job, "error", result.Error)
	}
	w.noteEmptied()
}

// reply cannot report a failure to anyone: a firing that is not confirmed is sent again.
func (w *Worker) reply(a *assignment, result payload.Ended) {
	_ = w.c.nc.PublishMsg(&nats.Msg{Subject: a.reply, Header: replyHeader(result)})
}

// returnStalledQueue gives back all or nothing, so that no firing overtakes one that came before it.
func (w *Worker) returnStalledQueue(now time.Time) {
	if len(w.queue) > 0 && now.Sub(w.queue[0].arrived) >= longestQueueWait && w.mayDecline() {
		w.pace.stall()
		w.announcePlaces()
		w.returnQueue()
	}
}

func (w *Worker) returnQueue() {
	for _, a := range w.queue {
		w.giveBack(a)
	}
	w.queue = nil
}

func (w *Worker) interrupt(id string) {
	switch a := w.inHand[id]; {
	case a == nil:
	case a.cancel != nil:
		a.cancel(ErrInterrupted)
	default:
		w.queue = slices.DeleteFunc(w.queue, func(queued *assignment) bool { return queued == a })
		w.giveBack(a)
	}
}
