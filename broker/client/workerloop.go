package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

// wakeup wakes one goroutine, which then does the work of all calls so far.
type wakeup chan struct{}

func (w wakeup) signal() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// start introduces the worker, with no places. The scheduler then keeps the subject's
// firings for it, where one that only had a runner would publish them to any onlooker.
func (w *Worker) start(ctx context.Context) error {
	runners, err := w.c.Runners(ctx)
	if err != nil {
		return err
	}
	var refusal error
	if !w.cfg.EveryNode {
		if refusal, err = w.introduce(ctx); err != nil {
			return err
		}
	}
	pulls := !w.cfg.EveryNode && refusal == nil
	// Registering comes before subscribing, or held firings would be handed over unconfirmed.
	if err := w.c.ensureRunner(ctx, runners, w.subject, w.cfg, pulls); err != nil {
		return err
	}
	if refusal != nil {
		w.locked(func() { w.fallBackToReplies(refusal, time.Now()) })
	}
	if err := w.subscribeFirst(ctx); err != nil {
		return err
	}
	w.locked(func() { w.started = true })
	return nil
}

func (w *Worker) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// introduce sends the first pull, and returns a refusal if the worker cannot pull.
func (w *Worker) introduce(ctx context.Context) (refusal, err error) {
	before := w.c.nc.LastError()
	inbox, err := w.c.nc.Subscribe(w.c.nc.NewInbox()+".*", w.receiveAnswer)
	if err != nil {
		return nil, fmt.Errorf("subscribe to the worker's inbox: %w", err)
	}
	w.locked(func() { w.inbox = inbox })
	if err := errors.Join(w.watch(inbox), w.c.awaitSubscribed(ctx, inbox, before)); err != nil {
		return nil, err
	}
	refusal = w.pullAndWait(ctx)
	if refusal != nil && !errors.Is(refusal, ErrForbidden) && !errors.Is(refusal, ErrInvalid) {
		// The leader may have changed just now. If it answers all but pulls, an import lacks their subject.
		if _, err := w.c.Runners(ctx); err != nil {
			return nil, err
		}
		refusal = w.pullAndWait(ctx)
	}
	return refusal, ctx.Err()
}

// pullAndWait is for before the worker's loop runs.
func (w *Worker) pullAndWait(ctx context.Context) (err error) {
	var request payload.Pull
	w.locked(func() { request, w.unanswered = w.composePull(time.Now()), nil })
	w.sendPull(&request)
	// A denial is the connection's last error by the end of a flush.
	if w.c.flush(ctx) == nil {
		if w.locked(func() { err = w.whyUnanswered() }); errors.Is(err, ErrForbidden) {
			return err
		}
	}
	for timeout := time.After(payload.PullTimeout); ; {
		answered := false
		w.locked(func() { answered, err = w.received == request.Number, w.unanswered })
		if answered || err != nil {
			return err
		}
		select {
		case <-w.wake:
		case <-timeout:
			return w.c.noReply(payload.Subject(w.c.tenant, payload.OpPull))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// run owns the worker's goroutines.
func (w *Worker) run() {
	var goroutines sync.WaitGroup
	for range w.cfg.Concurrency {
		goroutines.Go(func() { w.takeAssignments(&goroutines, nil) })
	}
	defer context.AfterFunc(w.accepting, w.withdraw)()
	defer context.AfterFunc(w.working, w.wake.signal)()
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for {
		request, wakeAt, stopped := w.turn(time.Now())
		if stopped {
			break
		}
		if request != nil {
			w.sendPull(request)
			continue
		}
		alarm.Reset(time.Until(wakeAt))
		select {
		case <-w.wake:
		case <-alarm.C:
		}
	}
	if w.inbox != nil {
		_ = w.inbox.Unsubscribe() // It fails only if the subscription has ended already.
	}
	close(w.ready)
	goroutines.Wait()
	w.stopWorking(nil)
	close(w.done)
}

// withdraw leaves the queue group first, so that what is given back does not come here again.
func (w *Worker) withdraw() {
	now := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.adjustSubscription()
	w.returnQueue(now, func(*assignment) bool { return true })
	w.withdrawn = true
	w.noteNews(now)
	w.wake.signal()
}

// turn does what is due. It gives a pull to send, or else the time of the next turn.
func (w *Worker) turn(now time.Time) (request *payload.Pull, wakeAt time.Time, stopped bool) {
	if w.c.nc.IsClosed() {
		w.stopWorking(nats.ErrConnectionClosed) // Nothing can be confirmed any more.
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.returnStalledQueue(now)
	w.sendSignsOfLife(now)
	if w.withdrawn && w.busy+len(w.subs) == 0 && w.hasSignedOff(now) {
		return nil, now, true
	}
	wakeAt = now.Add(payload.PullTimeout)
	hasSaidAll := w.signedOff && len(w.results)+len(w.pulled) == 0
	if w.inbox != nil && !hasSaidAll {
		if wakeAt = w.nextPullAt(now); !wakeAt.After(now) {
			return new(w.composePull(now)), now, false
		}
	}
	for _, at := range [...]time.Time{w.queueStallsAt(), w.nextSign} {
		if !at.IsZero() && at.Before(wakeAt) {
			wakeAt = at
		}
	}
	return nil, wakeAt, false
}

// hasSignedOff is for a worker with nothing in hand. While results are undelivered it keeps trying, for the client's timeout.
func (w *Worker) hasSignedOff(now time.Time) bool {
	if len(w.results) == 0 && (w.inbox == nil || w.signedOff || w.refused || !w.inbox.IsValid()) {
		return true
	}
	if w.emptiedAt.IsZero() {
		w.emptiedAt = now
	}
	outOfTime := now.Sub(w.emptiedAt) > w.c.timeout || w.working.Err() != nil && w.unanswered != nil
	if !outOfTime && !w.refused && !w.c.nc.IsClosed() {
		return false
	}
	if len(w.results) > 0 {
		w.unsettled = fmt.Errorf("no scheduler took the results of %d firings, so they will be sent again: %w", len(w.results), cmp.Or(w.unanswered, errConnectionGone))
	}
	return true
}
