package scheduler

import (
	"context"
	"sync"

	"github.com/natsched/natsched/payload"
)

var (
	errNotLeading = payload.Errorf(payload.CodeUnavailable, "this instance does not lead the tenant just now: try again")
	errAbandoned  = payload.Errorf(payload.CodeOutcomeUnknown,
		"the leader changed before the journal confirmed this request: check whether it took effect, or send it again with the same Nats-Msg-Id")
)

// request is work for the loop. Exactly one of its functions is called.
type request struct {
	serve  func(*leader)
	refuse func(error)
}

type inbox struct {
	requests chan request
	closed   chan struct{}
	senders  *sync.RWMutex
}

func newInbox() inbox { return inbox{make(chan request, 16), make(chan struct{}), new(sync.RWMutex)} }

// submit waits while the inbox is full, which is the callers' back-pressure.
func (s *Scheduler) submit(ctx context.Context, r request) {
	l := s.leader.Load()
	if l == nil {
		r.refuse(errNotLeading)
		return
	}
	if err := l.inbox.put(ctx, r); err != nil {
		r.refuse(err)
	}
}

func (in inbox) put(ctx context.Context, r request) error {
	in.senders.RLock()
	defer in.senders.RUnlock()
	select {
	case <-in.closed:
		return errNotLeading
	default:
	}
	select {
	case in.requests <- r:
		return nil
	case <-in.closed:
		return errNotLeading
	case <-ctx.Done():
		return payload.Errorf(payload.CodeUnavailable, "the scheduler did not take the request in time: %v", context.Cause(ctx))
	}
}

func (in inbox) close() {
	close(in.closed)
	in.senders.Lock()
	defer in.senders.Unlock()
	for len(in.requests) > 0 {
		(<-in.requests).refuse(errNotLeading)
	}
}

// takesRequests lets one request in at a time even while firing keeps the
// journal behind, or a burst could not be paused or removed until it was over.
func (l *leader) takesRequests() bool {
	return l.sweep == nil && !l.updating && l.failure == nil && (l.mayAccept() || l.owed.Load() == 0) && l.term.Held()
}

func (l *leader) serve(r request) {
	// The lease may have run out while the loop slept.
	if !l.term.Held() {
		r.refuse(errNotLeading)
		return
	}
	l.readClock()
	r.serve(l)
}

// serveWaiting lets the requests that are already there share a commit.
func (l *leader) serveWaiting() {
	for n := len(l.inbox.requests); n > 0 && l.takesRequests(); n-- {
		l.serve(<-l.inbox.requests)
	}
}

// Pending is the answer to a change that has been asked for. Changes take
// effect in the order in which they were asked for, however they are awaited.
type Pending[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// Wait returns once the change is in the journal, or has been refused.
func (p *Pending[T]) Wait(ctx context.Context) (T, error) {
	select {
	case <-p.done:
		return p.value, p.err
	case <-ctx.Done():
		var none T
		return none, payload.Errorf(payload.CodeOutcomeUnknown, "gave up waiting for the journal: %v", context.Cause(ctx))
	}
}

func (p *Pending[T]) settle(value T, err error) {
	p.value, p.err = value, err
	close(p.done)
}

// Refused is the answer to a change that was not even asked for.
func Refused[T any](err error) *Pending[T] {
	p := &Pending[T]{done: make(chan struct{}), err: err}
	close(p.done)
	return p
}

// changeLater runs start in the loop. It, or work that it sets going, calls
// answer there. Even a refusal waits for the commits that it was based on.
func changeLater[T any](ctx context.Context, s *Scheduler, start func(l *leader, answer func(T, error))) *Pending[T] {
	p := &Pending[T]{done: make(chan struct{})}
	refuse := func(err error) {
		var none T
		p.settle(none, err)
	}
	s.submit(ctx, request{refuse: refuse, serve: func(l *leader) {
		l.unanswered[p.done] = refuse
		start(l, func(value T, err error) {
			delete(l.unanswered, p.done)
			l.afterCommit(1, func(commitErr error) {
				if commitErr != nil {
					refuse(commitErr)
				} else {
					p.settle(value, err)
				}
			})
		})
	}})
	return p
}

func change[T any](ctx context.Context, s *Scheduler, decide func(*leader) (T, error)) *Pending[T] {
	return changeLater(ctx, s, func(l *leader, answer func(T, error)) { answer(decide(l)) })
}

// read looks at the state, and returns once all that it saw is in the journal.
func read[T any](ctx context.Context, s *Scheduler, look func(*leader) (T, error)) (T, error) {
	return awaitRead(ctx, change(ctx, s, look))
}

func awaitRead[T any](ctx context.Context, p *Pending[T]) (T, error) {
	value, err := p.Wait(ctx)
	if err != nil && payload.AsError(err, "").Code == payload.CodeOutcomeUnknown {
		err = payload.Errorf(payload.CodeUnavailable, "the scheduler could not answer in time, or its leader changed: try again")
	}
	return value, err
}
