package scheduler

import (
	"context"
	"errors"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
)

// Pending is the answer to a change that has been asked for. Changes take
// effect in the order in which they were asked for, however they are awaited.
type Pending[T any] struct {
	done  chan struct{}
	call  *core.Call
	reply func() T
}

// Wait returns once the change is in the journal, or has been refused.
func (p *Pending[T]) Wait(ctx context.Context) (reply T, err error) {
	select {
	case <-p.done:
		if p.call.Err == nil {
			reply = p.reply()
		}
		return reply, p.call.Err
	case <-ctx.Done():
		return reply, payload.Errorf(payload.CodeOutcomeUnknown, "gave up waiting for the journal: %v", context.Cause(ctx))
	}
}

// Refused is the answer to a change that was not even asked for.
func Refused[T any](err error) *Pending[T] {
	p := &Pending[T]{done: make(chan struct{}), call: &core.Call{Err: err}}
	close(p.done)
	return p
}

// ask submits a request, unless it has been found invalid.
func ask[T any](ctx context.Context, s *Scheduler, r core.Request, invalid error, reply func() T) *Pending[T] {
	if invalid != nil {
		return Refused[T](invalid)
	}
	p := &Pending[T]{make(chan struct{}), r.Header(), reply}
	p.call.Done = func() { close(p.done) }
	s.submit(ctx, r)
	return p
}

// at reads a reply once the core has filled it in.
func at[T any](reply *T) func() T { return func() T { return *reply } }

// change waits for a request's answer. After an error, the core may still be using the request.
func (s *Scheduler) change(ctx context.Context, r core.Request) error {
	_, err := ask(ctx, s, r, nil, at(&r)).Wait(ctx)
	return err
}

// read is change for a request that changes nothing, and so is always safe to send again.
func (s *Scheduler) read(ctx context.Context, r core.Request) error {
	err := s.change(ctx, r)
	if errors.Is(err, payload.ErrOutcomeUnknown) {
		return payload.Errorf(payload.CodeUnavailable, "the scheduler could not answer in time, or its leader changed: try again")
	}
	return err
}

func look[T any](ctx context.Context, s *Scheduler, r core.Request, reply *T) (none T, err error) {
	if err := s.read(ctx, r); err != nil {
		return none, err
	}
	return *reply, nil
}
