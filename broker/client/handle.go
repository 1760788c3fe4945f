package client

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/journal/lock"
)

// cancelGrace is how long a handler whose context has ended gets to return its own result.
const cancelGrace = 250 * time.Millisecond

var errGoexit = errors.New("the handler ended its goroutine, as runtime.Goexit and t.Fatal do")

// takeAssignments begins with a, unless that is nil. If a handler ends the goroutine, another takes its place.
func (w *Worker) takeAssignments(goroutines *sync.WaitGroup, a *assignment) {
	defer func() {
		if a != nil {
			goroutines.Go(func() { w.takeAssignments(goroutines, w.finish(a, errGoexit)) })
		}
	}()
	for open := true; open; a, open = <-w.ready {
		for a != nil {
			a = w.finish(a, w.attempt(a))
		}
	}
}

// attempt runs the user's code, LockKey included, and turns a panic into an error.
func (w *Worker) attempt(a *assignment) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			w.log.Error("a handler panicked", "job", a.firing.Job, "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	if w.cfg.LockKey != nil {
		if key := w.cfg.LockKey(a.firing); key != "" {
			return w.handleLocked(a, key)
		}
		w.locked(func() { a.started = time.Now() })
	}
	return w.handle(a)
}

func (w *Worker) handle(a *assignment) error {
	ctx := a.ctx
	if ctx.Err() != nil {
		return errNotStarted
	}
	if w.cfg.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, w.cfg.Timeout)
		defer cancel()
		overdue := time.AfterFunc(w.cfg.Timeout+cancelGrace, func() { w.timeOut(a) })
		defer overdue.Stop()
	}
	return w.handler(ctx, a.firing)
}

// timeOut fails the attempt of a handler that ignores its context. Its place stays taken until it returns.
func (w *Worker) timeOut(a *assignment) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.report(a, resultOf(fmt.Errorf("the handler did not return within its timeout of %s", w.cfg.Timeout)), time.Now())
}

func (w *Worker) handleLocked(a *assignment, key string) (err error) {
	waiting, stopWaiting := context.WithCancel(a.ctx)
	defer stopWaiting()
	defer context.AfterFunc(w.accepting, stopWaiting)()
	lease, err := w.cfg.Locker.Wait(waiting, w.c.tenant, key)
	if err != nil {
		if waiting.Err() != nil {
			return errNotStarted
		}
		return fmt.Errorf("take the lock: %w", err)
	}
	defer func() {
		// Work that outlasted its lease is retried, whatever the handler made of it.
		if released := lease.Release(w.working); errors.Is(released, lock.ErrLost) {
			err = released
		}
	}()
	defer context.AfterFunc(lease.Context(), func() { a.cancel(context.Cause(lease.Context())) })()
	w.locked(func() { a.started, a.firing.Token = time.Now(), lease.Token() })
	return w.handle(a)
}

func (c *Client) openLocker(ctx context.Context) (*lock.Locker, error) {
	js, err := jsapi.New(c.nc, c.domain)
	if err != nil {
		return nil, err
	}
	return lock.Open(ctx, js, lock.Config{})
}
