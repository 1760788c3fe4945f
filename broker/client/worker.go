package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"

	"github.com/natsched/natsched/payload"
)

// Worker runs a handler for the firings on a subject, and confirms each when its
// handler returns. It takes only what it can start promptly, so a backlog stays in
// the scheduler. It is safe for concurrent use.
type Worker struct {
	c       *Client
	cfg     WorkerConfig
	name    string
	subject string
	handler Handler
	log     *slog.Logger

	ready     chan *assignment // This has room for every busy handler, so a send never waits.
	wake      wakeup
	done      chan struct{}
	unsettled error // This says why the last results were not delivered. It is set before done is closed.

	accepting     context.Context // This ends when no more handlers are to start.
	stopAccepting context.CancelFunc
	working       context.Context // Handlers run under this context.
	stopWorking   context.CancelCauseFunc

	mu        sync.Mutex
	queue     []*assignment // These wait for a handler, in order of arrival.
	busy      int           // So many handlers have a firing.
	pace      pace
	withdrawn bool      // It has stopped accepting, and has given its queue back.
	emptiedAt time.Time // Its last handler had returned by then.
	puller
	subscriber
}

// Work registers a runner for a subject, which may have wildcards, and starts a
// worker on it. A firing that the worker does not confirm is sent again, so none
// is lost, and a handler may see the same [Firing.ID] twice.
//
// On a subject that a stream captures, the stream confirms and the handler gets a
// copy. Its failure is retried but its crash is not, and the worker warns of this
// once. Read such a subject with a JetStream consumer.
//
// ctx bounds only the start. The worker runs until [Worker.Drain], or until the
// connection is closed.
func (c *Client) Work(ctx context.Context, subject string, handler Handler, cfg WorkerConfig) (*Worker, error) {
	subject = strings.TrimSpace(subject)
	if handler == nil {
		return nil, payload.Invalid("handler", "is nil: give a function")
	}
	if err := cmp.Or(payload.CheckPattern(subject), cfg.check(subject)); err != nil {
		return nil, err
	}
	for _, wrap := range slices.Backward(cfg.Middleware) {
		handler = wrap(handler)
	}
	if cfg.LockKey != nil && cfg.Locker == nil {
		var err error
		if cfg.Locker, err = c.openLocker(ctx); err != nil {
			return nil, err
		}
	}
	w := &Worker{
		c: c, cfg: cfg, name: nuid.Next(), subject: subject, handler: handler, log: c.log.With("tenant", c.tenant, "worker", subject),
		ready: make(chan *assignment, cfg.Concurrency), wake: make(wakeup, 1), done: make(chan struct{}), pace: newPace(cfg.Concurrency),
		puller:     puller{pulled: map[string]*assignment{}},
		subscriber: subscriber{subs: map[*nats.Subscription]bool{}, published: map[string]*assignment{}},
	}
	w.working, w.stopWorking = context.WithCancelCause(context.WithoutCancel(ctx))
	w.accepting, w.stopAccepting = context.WithCancel(w.working)
	err := w.start(ctx)
	if err != nil {
		w.stopWorking(err)
	}
	go w.run()
	if err != nil {
		return nil, err
	}
	return w, nil
}

// Running is a firing whose handler has started.
type Running struct {
	Firing
	Started time.Time
}

// Running lists the firings that this worker's handlers are busy with, oldest first.
func (w *Worker) Running() []Running {
	var running []Running
	w.mu.Lock()
	for _, inHand := range [...]map[string]*assignment{w.pulled, w.published} {
		for _, a := range inHand {
			if !a.started.IsZero() {
				running = append(running, Running{a.firing, a.started})
			}
		}
	}
	w.mu.Unlock()
	slices.SortFunc(running, func(a, b Running) int { return a.Started.Compare(b.Started) })
	return running
}

// WaitIdle returns once the worker has finished, and reported, every firing that has reached it.
func (w *Worker) WaitIdle(ctx context.Context) error {
	if err := w.c.flush(ctx); err != nil {
		return err
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if w.isIdle() {
			return w.c.flush(ctx)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.done:
			return w.unsettled
		case <-time.After(pause):
		}
	}
}

func (w *Worker) isIdle() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.results) > 0 {
		w.noteNews(time.Now()) // A newer pull has the one that carried them answered at once.
	}
	arriving := w.inbox != nil && hasPending(w.inbox)
	for sub := range w.subs {
		arriving = arriving || hasPending(sub)
	}
	return !arriving && len(w.pulled)+len(w.published)+len(w.results) == 0
}

func hasPending(sub *nats.Subscription) bool {
	pending, _, _ := sub.Pending()
	return pending > 0
}

// Drain stops the worker. Firings that have not started go back to the scheduler
// with no attempt counted, and Drain waits for the handlers that are running.
//
// If ctx ends first, their contexts are cancelled and Drain returns ctx's error.
// Their firings go to another worker with no attempt counted.
// [Worker.Done] tells when they have returned. The runner stays registered, so
// firings are held for the next worker.
func (w *Worker) Drain(ctx context.Context) error {
	w.stopAccepting()
	select {
	case <-w.done:
	case <-ctx.Done():
		w.stopWorking(errDrainDeadline)
		// The process may be about to exit, and a handler that heeds its context should have its firing handed on first.
		select {
		case <-w.done:
		case <-time.After(cancelGrace):
		}
		return ctx.Err()
	}
	if err := w.c.flush(ctx); err != nil && !errors.Is(err, nats.ErrConnectionClosed) {
		return fmt.Errorf("send the last confirmations: %w", err)
	}
	return w.unsettled
}

// Done is closed when the worker has stopped and its handlers have returned.
func (w *Worker) Done() <-chan struct{} { return w.done }
