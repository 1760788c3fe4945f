package client

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

// membership is a worker's place in its queue group. NATS picks a member at
// random, so a worker that is full steps out. Worker.mu guards it.
type membership struct {
	current []*nats.Subscription // This is empty while the worker is out of the group.
	weight  int                  // See payload.HeartbeatReply.
	// subs also has those that are draining, since messages still arrive on them.
	subs       map[*nats.Subscription]freshness
	subscribed bool // The server has accepted the first subscription.
	withdrawn  bool // The worker has left for good.
}

type freshness bool

// What arrives on a stale subscription was sent while the process stood still.
const fresh, stale freshness = false, true

// subscribe joins the group for the first time, and waits until the server agrees.
func (w *Worker) subscribe(ctx context.Context) error {
	before := w.c.nc.LastError()
	w.mu.Lock()
	err := w.join()
	subs := slices.Clone(w.current)
	w.mu.Unlock()
	if err == nil {
		err = w.c.awaitSubscribed(ctx, subs[0], before)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.subscribed = err == nil
	return err
}

// join leaves the worker with as many subscriptions as its weight asks for.
func (w *Worker) join() error {
	for w.keepSubscriptions(max(w.weight, 1)); len(w.current) < max(w.weight, 1); {
		sub, err := w.c.nc.QueueSubscribe(w.subject, w.cfg.Group, w.receive)
		if err == nil {
			sub.SetClosedHandler(func(string) { w.subscriptionEnded(sub) })
			// The scheduler's window bounds what waits here. This also fails if the handler above was set too late.
			err = sub.SetPendingLimits(-1, -1)
		}
		if err != nil {
			return fmt.Errorf("subscribe to %s: %w", w.subject, err)
		}
		w.current, w.subs[sub] = append(w.current, sub), fresh
	}
	return nil
}

func (w *Worker) leave() { w.keepSubscriptions(0) }

func (w *Worker) keepSubscriptions(n int) {
	for ; len(w.current) > n; w.current = w.current[:len(w.current)-1] {
		_ = w.current[len(w.current)-1].Drain() // It fails only if the subscription has ended already.
	}
}

// noteThaw is for a process that has stood still for so long that the scheduler has given its firings to others.
// Those that piled up meanwhile must not start, since they may be done or removed.
func (w *Worker) noteThaw(now time.Time) {
	if len(w.current) > 0 && w.mayDecline() && now.Sub(w.nextBeat) > payload.WorkerTimeout-payload.HeartbeatInterval {
		for _, sub := range w.current {
			w.subs[sub] = stale
		}
		w.nextBeat = now
		w.leave()
		w.returnQueue()
	}
}

// subscriptionEnded runs after the subscription's last call of receive.
func (w *Worker) subscriptionEnded(sub *nats.Subscription) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.subs, sub)
	if i := slices.Index(w.current, sub); i >= 0 { // The connection is draining or closed.
		w.current = slices.Delete(w.current, i, i+1)
		w.stopAccepting()
	}
	w.noteEmptied()
}

// adjustMembership keeps the worker in its group unless it is full. It stays until the scheduler
// knows that it takes no more, since what is sent meanwhile might reach only a subscriber that never replies.
func (w *Worker) adjustMembership() {
	if !w.subscribed || w.accepting.Err() != nil {
		return
	}
	full := w.busy == w.cfg.Concurrency && w.mayDecline() && max(w.places(), w.placesSent, w.placesKnown) == w.cfg.Concurrency
	if full {
		w.leave()
	} else if w.join() != nil {
		w.stopAccepting() // The connection is draining or closed.
	}
}

// withdraw leaves the group first, so that what is given back does not come here again.
func (w *Worker) withdraw() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.withdrawn = true
	w.leave()
	w.returnQueue()
	w.noteEmptied()
}

func (w *Worker) noteEmptied() {
	if w.withdrawn && len(w.subs)+len(w.inHand) == 0 && !w.isEmptied() {
		close(w.emptied)
	}
}

func (w *Worker) isEmptied() bool {
	select {
	case <-w.emptied:
		return true
	default:
		return false
	}
}

// arriving reports whether the connection has messages that receive has yet to see.
func (m *membership) arriving() bool {
	for sub := range m.subs {
		if pending, _, _ := sub.Pending(); pending > 0 {
			return true
		}
	}
	return false
}
