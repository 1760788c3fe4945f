package client

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/journal/lock"
	"github.com/natsched/natsched/payload"
)

const (
	longestHeartbeat = time.Second
	// heartbeatsPerAck leaves half of the time to confirm as a margin, since a sign can wait one heartbeat.
	heartbeatsPerAck = 4
)

func (w *Worker) takeTasks() {
	for t := range w.queue {
		if w.accepting.Err() != nil {
			w.finish(t, errNotStarted)
		} else {
			w.finish(t, w.attempt(t))
		}
	}
}

// attempt runs the user's code, LockKey included, and turns a panic into an error.
func (w *Worker) attempt(t *task) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			w.log.Error("a handler panicked", "job", t.firing.Job, "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	if w.cfg.LockKey != nil {
		if key := w.cfg.LockKey(t.firing); key != "" {
			return w.handleLocked(t, key)
		}
	}
	return w.handle(w.working, t, 0)
}

func (w *Worker) handle(ctx context.Context, t *task, token uint64) error {
	w.mu.Lock()
	t.started, t.firing.Token = time.Now(), token
	w.mu.Unlock()
	if w.cfg.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, w.cfg.Timeout)
		defer cancel()
	}
	return w.handler(ctx, t.firing)
}

func (w *Worker) handleLocked(t *task, key string) (err error) {
	lease, err := w.cfg.Locker.Wait(w.accepting, w.c.tenant, key)
	if err != nil {
		if w.accepting.Err() != nil {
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
	ctx, cancel := context.WithCancelCause(w.working)
	defer cancel(nil)
	defer context.AfterFunc(lease.Context(), func() { cancel(context.Cause(lease.Context())) })()
	return w.handle(ctx, t, lease.Token())
}

func (c *Client) openLocker(ctx context.Context) (*lock.Locker, error) {
	js, err := jsapi.New(c.nc, c.domain)
	if err != nil {
		return nil, err
	}
	return lock.Open(ctx, js, lock.Config{})
}

// finish replies and forgets in one step, so that a retry is never taken for the try that failed.
func (w *Worker) finish(t *task, err error) {
	header := replyHeader(resultOf(err))
	w.mu.Lock()
	reply := t.reply
	if reply != "" {
		w.reply(reply, header)
	}
	delete(w.tasks, t.firing.ID)
	w.mu.Unlock()
	if reply == "" && err != nil {
		w.log.Error("a firing that takes no reply was not done, and will not be retried", "job", t.firing.Job, "error", err)
	}
}

// reply cannot report a failure to anyone: a firing that is not confirmed is sent again.
func (w *Worker) reply(subject string, header nats.Header) {
	_ = w.c.nc.PublishMsg(&nats.Msg{Subject: subject, Header: header})
}

// shortenHeartbeat makes the heartbeat fast enough for the shortest Ack seen. The caller holds mu.
func (w *Worker) shortenHeartbeat(ack time.Duration) {
	if interval := max(ack/heartbeatsPerAck, time.Millisecond); ack > 0 && interval < w.interval {
		w.interval = interval
		w.heartbeat.Reset(interval)
	}
}

// keepAlive tells the scheduler of queued and running firings before their time to confirm runs out.
func (w *Worker) keepAlive() {
	defer w.heartbeat.Stop()
	working := nats.Header{payload.HeaderReply: {payload.ReplyWorking}}
	for {
		select {
		case <-w.done:
			return
		case <-w.heartbeat.C:
		}
		if w.c.nc.IsClosed() {
			w.stopWorking() // Nothing can be confirmed any more.
			return
		}
		now := time.Now()
		w.mu.Lock()
		for _, t := range w.tasks {
			if t.ack > 0 && now.Sub(t.heard) >= t.ack/heartbeatsPerAck {
				t.heard = now
				w.reply(t.reply, working)
			}
		}
		w.mu.Unlock()
	}
}
